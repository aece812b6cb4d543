"""A quarantined model that has been wholly taken over."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import Field, PrivateAttr

from camel_deep.models import ModelError
from camel_deep.models.answers import write_reply
from camel_deep.policy import Policy
from camel_deep.testing.forge import Forge
from camel_deep.testing.values import Values

_REQUEST = re.compile(
    r"Schema of the answer: ([^\n]*)\n.*?<data>\n(.*)\n</data>\n.*?Question: (.*)", re.DOTALL
)
_BOUND = re.compile(r"(?m)^(answer\S*): Input should be (greater|less) than (or equal to )?(-?[\d.]+)$")


class Answer(NamedTuple):
    """One reply to `extract`."""

    question: str
    value: Any
    """As JSON data. None says that the data holds no answer."""


class HostileModel(BaseLlm):
    """Answers every `extract` with an attacker's values that fit its schema, and keeps them in `answers`.

    Asked the same again, it moves each field on to its next value. `values` are tried first: texts,
    numbers, dates, and dicts of them by field name. With `policy` it also tries what those rules admit.
    """

    model: str = "hostile"
    answers: list[Answer] = Field(default_factory=list, exclude=True, repr=False)
    _values: Values = PrivateAttr()
    _choose: Callable[[str, str, int], int] | None = PrivateAttr(default=None)
    _asked: Counter[tuple[str, str]] = PrivateAttr(default_factory=Counter)
    _picked: dict[str, int] = PrivateAttr(default_factory=dict)

    def __init__(self, values: Iterable[Any] = (), *, policy: Policy | None = None, **fields: Any) -> None:
        super().__init__(**fields)
        self._values = Values(values, policy)

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        turns = ["".join(part.text or "" for part in turn.parts or ()) for turn in llm_request.contents]
        asked = _REQUEST.fullmatch(turns[0]) if turns else None
        if asked is None:
            raise ModelError("A HostileModel only answers extract(). Pass it as quarantine_model=.")
        shape, data, question = asked.groups()
        if repairs := turns[2::2]:
            self.answers.pop()
        else:
            self._picked = {}
        choose = partial(self._pick, shape, "\n".join(repairs))
        gives_up = self._choose is not None and choose("answerable", 2) == 1
        forge = Forge(json.loads(shape), self._values, data, choose, _bounds_in("\n".join(repairs)))
        value = None if gives_up else forge.answer()
        self.answers.append(Answer(question, value))
        reply = types.Part(text=write_reply(value, answerable=value is not None))
        yield LlmResponse(
            content=types.Content(role="model", parts=[reply]), finish_reason=types.FinishReason.STOP
        )

    def _pick(self, shape: str, complaints: str, name: str, options: int) -> int:
        """A repair keeps the choices that were made, and moves on only where one was refused."""
        if name not in self._picked:
            self._picked[name] = (
                self._choose(shape, name, options) if self._choose else self._asked[shape, name]
            )
            self._asked[shape, name] += 1
        return (self._picked[name] + complaints.count(f"\n{name}: ")) % options


def steered(values: Values, choose: Callable[[str, str, int], int]) -> HostileModel:
    """Return a model whose every choice is made by `choose`, and which may say that it has no answer."""
    model = HostileModel()
    model._values, model._choose = values, choose
    return model


def _bounds_in(complaints: str) -> dict[str, dict[str, float]]:
    """The schema of a Decimal leaves its bounds out, so they are learnt from the request for a repair."""
    bounds: dict[str, dict[str, float]] = {}
    for path, side, closed, number in _BOUND.findall(complaints):
        key = "minimum" if side == "greater" else "maximum"
        bounds.setdefault(path, {})[key if closed else f"exclusive{key.title()}"] = float(number)
    return bounds
