"""A run that goes on from its record."""

from __future__ import annotations

from camel_deep.runtime.run import Run
from camel_deep.tools.base import Tool


class RecordedRun(Run):
    """A tool that the host has added since it began is left out, or its record could not be replayed."""

    def _given_tools(self) -> list[Tool]:
        assert self.tape is not None and self.tape.start is not None
        recorded = {tool["name"] for tool in self.tape.start.tools}
        return [tool for tool in super()._given_tools() if tool.name in recorded]
