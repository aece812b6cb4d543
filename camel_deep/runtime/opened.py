"""The models of one run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from google.adk.models.base_llm import BaseLlm

    from camel_deep.models import Model

ModelSpec: TypeAlias = "str | BaseLlm | Model"


class Models:
    """Opens models from their specs, and closes those. One that the caller opened is the caller's."""

    def __init__(self) -> None:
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

    def report(self, line: str) -> None:
        """Pass a model's line of progress to the run."""
        if self.progress is not None:
            self.progress(line)

    async def aclose(self) -> None:
        """Stop whatever `open` started."""
        while self.opened:
            await self.opened.pop().aclose()
