"""The ways in which a task ends without a result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from camel_deep.plan.host import Halt

if TYPE_CHECKING:
    from camel_deep.runtime.endings import Ending


class TaskFailed(Exception):
    """A sub-agent's plans failed, and it has no attempts left. A plan may catch this."""


class TaskStopped(Halt):
    """A sub-agent was denied, waits for a person, or reached a limit. Its parent's plan ends too."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending
        """With no feedback, the whole run ends. If there is any, it holds nothing that the child wrote."""


class TimedOut(Halt):
    """A task took too long. The message names the limit, and holds no data."""


class CalledOff(Halt):
    """A task beside this one has ended the run."""
