"""The models of one run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from google.adk.models.base_llm import BaseLlm

    from camel_deep.models import Model

ModelSpec: TypeAlias = "str | BaseLlm | Model"


class Models:
    """Opens models from their specs, and closes those. One that the caller opened is the caller's."""

    def __init__(self, base_url: str | None = None) -> None:
        """`base_url` is for the `openai/NAME` models of sub-agents."""
        self._base_url = base_url
        self._named: dict[str | int, Model] = {}
        self.opened: list[Model] = []
        self.progress: Callable[[str], None] | None = None

    def open(self, spec: ModelSpec | None) -> Model:
        """Return the model. Nothing is loaded or sent yet. Raises `ModelError` for a bad spec."""
        from camel_deep.models import Model, open_model

        if isinstance(spec, Model):
            return spec
        self.opened.append(open_model(spec, progress=self.report))
        return self.opened[-1]

    def open_both(self, planner: ModelSpec | None, quarantine: ModelSpec | None) -> tuple[Model, Model]:
        """Return the planner and the quarantined model, which is the planner unless another is named."""
        first = self.open(planner)
        same = (
            quarantine is None
            or quarantine is planner
            or (isinstance(planner, str) and quarantine == planner)
        )
        return first, first if same else self.open(quarantine)

    def for_agent(self, spec: ModelSpec, in_use: Iterable[Model | None]) -> Model:
        """Return a sub-agent's own model. One name is one model, which is loaded once."""
        from camel_deep.models import Model, open_model

        if isinstance(spec, Model):
            return spec
        key = spec if isinstance(spec, str) else id(spec)
        if same := next((model for model in in_use if model is not None and model.name == key), None):
            return same
        if key not in self._named:
            own_server = isinstance(spec, str) and spec.startswith("openai/")
            self._named[key] = open_model(spec, self._base_url if own_server else None, self.report)
            self.opened.append(self._named[key])
        return self._named[key]

    def report(self, line: str) -> None:
        """Pass a model's line of progress to the run."""
        if self.progress is not None:
            self.progress(line)

    async def aclose(self) -> None:
        """Stop whatever `open` started."""
        while self.opened:
            await self.opened.pop().aclose()
