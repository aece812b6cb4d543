"""Holds all the models of a run to `[limits]`, and counts what they use."""

from __future__ import annotations

import copy
from dataclasses import astuple
from typing import TYPE_CHECKING

from camel_deep.models.errors import ModelError
from camel_deep.models.model import Model, Usage
from camel_deep.models.summary import tokens_in

if TYPE_CHECKING:
    from camel_deep.limits import Limits
    from camel_deep.models.provider import Prompt
    from camel_deep.runtime.tracing.spans import Trace

_HELP = "Do less, or raise the limit in the policy."


class Allowance:
    """One for a whole team. `used` starts from what the run's record holds."""

    def __init__(self, limits: Limits, used: tuple[int, int, int] = (0, 0, 0)) -> None:
        self._limits = limits
        self.trace: Trace | None = None
        self.used = Usage(*used)
        self._unrecorded = Usage()
        self._under_way = 0
        """The estimated tokens of the requests that await a reply."""

    def applied_to(self, model: Model) -> Model:
        """Return a view of `model` whose requests count here. Other runs may share the model itself."""
        view = copy.copy(model)

        async def complete(prompt: Prompt) -> str:
            return await self._complete(model, prompt)

        view.complete = complete  # type: ignore[method-assign]
        return view

    def take_unrecorded(self) -> list[int] | None:
        """Return the requests, input tokens and output tokens since this was last called."""
        used, self._unrecorded = self._unrecorded, Usage()
        return list(astuple(used)) if any(astuple(used)) else None

    async def _complete(self, model: Model, prompt: Prompt) -> str:
        limits, used = self._limits, self.used
        size = tokens_in(prompt.system, *(turn.text for turn in prompt.turns))
        if used.requests >= limits.model_calls:
            raise ModelError(f"Too many model calls (limits.model_calls = {limits.model_calls}). {_HELP}")
        if used.input_tokens + used.output_tokens + self._under_way + size > limits.tokens:
            raise ModelError(
                f"The next request needs too many tokens (limits.tokens = {limits.tokens}). {_HELP}"
            )
        own, reply = copy.copy(model), ""
        own.usage = counted = Usage()
        self._add(Usage(1))
        self._under_way += size
        try:
            reply = await (own.complete(prompt) if self.trace is None else self.trace.chat(own, prompt))
            return reply
        finally:
            self._under_way -= size
            _add_to(model.usage, counted)
            if counted.requests and not counted.input_tokens:  # A server need not count.
                counted = Usage(1, size, tokens_in(reply))
            self._add(Usage(0, counted.input_tokens, counted.output_tokens))

    def _add(self, more: Usage) -> None:
        _add_to(self.used, more)
        _add_to(self._unrecorded, more)


def _add_to(total: Usage, more: Usage) -> None:
    total.requests += more.requests
    total.input_tokens += more.input_tokens
    total.output_tokens += more.output_tokens
