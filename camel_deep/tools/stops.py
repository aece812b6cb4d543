"""How a tool ends a run."""

from __future__ import annotations

from camel_deep.labels import Part
from camel_deep.plan.host import Halt


class ToolChanged(Halt):
    """A tool is no longer the one that was reviewed, and was not called. No planner may try again."""

    def __init__(self, message: Part) -> None:
        self.message = message
        """For the person only."""
