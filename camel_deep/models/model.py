"""One model: builds each request, bounds its time, retries it, and accepts only a whole reply."""

from __future__ import annotations

import asyncio
import copy
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from camel_deep.models import failures
from camel_deep.models.errors import ModelError, ReplyCutOff
from camel_deep.models.provider import Endpoint, Progress, Prompt, Provider
from camel_deep.models.quiet import quiet_logs

if TYPE_CHECKING:
    from google.adk.models.llm_request import LlmRequest
    from google.adk.models.llm_response import LlmResponse


@dataclass
class Usage:
    """Totals over the replies so far, as the provider counted them."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Model:
    """Made by `open_model`. It can serve as planner and quarantined model at once."""

    window = Provider.window
    _pinned: Endpoint | None = None

    def __init__(self, provider: Provider, timeout: float, progress: Progress) -> None:
        self.name = provider.name
        self.chunk_bytes = provider.chunk_bytes
        self.window = provider.window
        self.usage = Usage()
        self._provider = provider
        self._timeout = timeout
        self._progress = progress

    def check(self) -> None:
        """Raise `ModelError` now for a missing key, extra or file. Loads and sends nothing."""
        self._provider.check()

    def endpoint(self) -> Endpoint:
        """Return its name, and the host that a request would go to now."""
        return self._pinned or self._provider.endpoint()

    def pinned(self) -> Model:
        """Return a view of this model whose requests go to its present host, or fail."""
        view = copy.copy(self)
        view._pinned = self.endpoint()
        return view

    async def aclose(self) -> None:
        """Stop the local model, if this started it. A later request starts it again."""
        self._provider.close()

    async def complete(self, prompt: Prompt) -> str:
        """The text of one whole reply, or `ModelError`."""
        if self._pinned is not None:
            prompt = replace(prompt, only_host=self._pinned.host)
        await self._provider.prepare()
        tries = 0
        while True:
            tries += 1
            try:
                async with asyncio.timeout(self._timeout):
                    response = await self._send(prompt)
            except ModelError:
                raise
            except Exception as error:
                delay = failures.retry_delay(error, tries)
                failure = failures.explain(error, self._provider, tries, self._timeout)
            else:
                return self._read(response)
            # Raised out here so that it has no `__context__`: an SDK's error holds the key.
            if delay is None:
                raise failure
            self._progress(f"{self.name} is busy. Trying again in {delay:.0f} s.")
            await _pause(delay)

    async def _send(self, prompt: Prompt) -> LlmResponse | None:
        last = None
        async with self._provider.connect(prompt) as llm:
            request = self._request(llm.model, prompt)
            with quiet_logs():
                async with aclosing(llm.generate_content_async(request, stream=False)) as responses:
                    async for response in responses:
                        last = response
        return last

    def _request(self, model: str, prompt: Prompt) -> LlmRequest:
        from google.adk.models.llm_request import LlmRequest
        from google.genai import types

        config = types.GenerateContentConfig(system_instruction=prompt.system)
        self._provider.configure(config, prompt)
        contents = [
            types.Content(role=speaker, parts=[types.Part(text=text)]) for speaker, text in prompt.turns
        ]
        return LlmRequest(model=model, contents=contents, config=config)

    def _read(self, response: LlmResponse | None) -> str:
        if response is None or response.partial:
            raise ModelError(f"The model {self.name} ended without a whole reply. Try again.")
        self._count(response)
        reason = response.finish_reason.name if response.finish_reason else "STOP"
        if reason == "MAX_TOKENS":
            raise ReplyCutOff(
                f"The reply of the model {self.name} was cut off at its token limit, so none of it was used. "
                "Ask for less at a time, or choose another model."
            )
        if reason != "STOP" or response.error_code:
            said = failures.quote(response.error_message or response.error_code or reason, self._provider)
            raise ModelError(
                f"The model {self.name} stopped before it finished its reply ({said}). "
                "Reword the task, or choose another model."
            )
        parts = (response.content.parts if response.content else None) or []
        return "".join(part.text for part in parts if part.text and not part.thought)

    def _count(self, response: LlmResponse) -> None:
        self.usage.requests += 1
        if used := response.usage_metadata:
            self.usage.input_tokens += used.prompt_token_count or 0
            self.usage.output_tokens += (used.candidates_token_count or 0) + (used.thoughts_token_count or 0)


async def _pause(seconds: float) -> None:
    await asyncio.sleep(seconds)
