"""A model that gives the replies it was handed."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import Field, PrivateAttr

from camel_deep.models import ModelError, NotEnoughInformation
from camel_deep.models.answers import write_reply

Reply = str | BaseException | LlmResponse
Responder = Callable[[LlmRequest], Reply]


class ScriptedModel(BaseLlm):
    """Gives `replies` in order, and keeps each request in `requests`.

    A reply is text, an exception to raise, a whole `LlmResponse`, or a function from the request to
    one of those. A function given in place of the list answers every request.

    To a planner's request, the text is the plan. To `extract`, it is the answer, as plain text or as
    JSON, and `NotEnoughInformation()` says that the data holds none. So one script can serve as both:

        ScriptedModel(['print(extract("Total?", read_file("/bill.txt"), float))', "12.5"])
    """

    model: str = "scripted"
    requests: list[LlmRequest] = Field(default_factory=list, exclude=True, repr=False)
    _script: list[Reply | Responder] | Responder = PrivateAttr()
    _asked: int = PrivateAttr(default=0)

    def __init__(self, replies: Iterable[Reply | Responder] | Responder = (), **fields: Any) -> None:
        super().__init__(**fields)
        if isinstance(replies, str):
            replies = [replies]
        self._script = replies if callable(replies) else list(replies)

    @property
    def prompts(self) -> list[str]:
        """All the text of each request, for checking what a model did or did not read."""
        return [
            "\n".join(
                [
                    str(request.config.system_instruction or ""),
                    *(part.text or "" for content in request.contents for part in content.parts or ()),
                ]
            )
            for request in self.requests
        ]

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        self.requests.append(llm_request.model_copy(deep=True))
        step = self._next()
        reply = step(llm_request) if callable(step) else step
        if isinstance(reply, LlmResponse):
            yield reply
            return
        if not isinstance(reply, str | BaseException):
            raise ModelError(f"A ScriptedModel's reply must be text, not {type(reply).__name__}.")
        if llm_request.config.response_mime_type == "application/json":
            reply = _as_answer(reply, llm_request.config.response_schema)
        if isinstance(reply, BaseException):
            raise reply
        content = types.Content(role="model", parts=[types.Part(text=reply)])
        yield LlmResponse(content=content, finish_reason=types.FinishReason.STOP)

    def _next(self) -> Reply | Responder:
        if callable(self._script):
            return self._script
        self._asked += 1
        if self._asked > len(self._script):
            raise ModelError(
                f"The ScriptedModel ran out of replies: it has {len(self._script)}, and this is request "
                f"{self._asked}. Add a reply, or look at its `prompts` to see what was asked."
            )
        return self._script[self._asked - 1]


def _as_answer(reply: str | BaseException, schema: Any) -> str | BaseException:
    if isinstance(reply, NotEnoughInformation):
        return write_reply(None, answerable=False)
    if isinstance(reply, BaseException):
        return reply
    try:
        value = json.loads(reply)
    except ValueError:
        return write_reply(reply)
    choices = schema["properties"]["answer"].get("anyOf", []) if isinstance(schema, dict) else []
    wants_text = {choice.get("type") for choice in choices} == {"string", "null"}
    return write_reply(reply if wants_text and not isinstance(value, str | None) else value)
