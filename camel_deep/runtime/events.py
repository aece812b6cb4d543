"""What a run reports as it goes. Events hold only what the policy's `[answer]` table lets out.

`on_event` may be async. It is called one event at a time and in order: on the caller's event
loop in an async run, and on the caller's thread otherwise. The run waits for it, so a tool starts
only after its `CallDecided` was handled. If it raises, the run stops with that exception.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from camel_deep.runtime.result import CallRecord, Status


@dataclass(frozen=True, slots=True)
class PlanWritten:
    """The planner wrote a plan, which is about to be checked and run."""

    attempt: int
    """Counts from 1, in each task."""
    source: str
    agent: str = "main"


@dataclass(frozen=True, slots=True)
class CallDecided:
    """The gate decided a call. For an "ask" this comes after the person's answer."""

    number: int
    """The call's place in `RunResult.calls`, counting from 1."""
    call: CallRecord


@dataclass(frozen=True, slots=True)
class CallFinished:
    """A permitted call ended. Its result stays inside the plan."""

    number: int
    tool: str
    outcome: Literal["returned", "raised", "withheld"]
    error: str | None = None
    """The name of the exception's type, if it raised."""


@dataclass(frozen=True, slots=True)
class AttemptFailed:
    """A plan was rejected, denied or failed, and the planner will try again."""

    attempt: int
    status: Status
    error: str
    """The person's copy of the diagnostic. It is safe to print."""
    agent: str = "main"


@dataclass(frozen=True, slots=True)
class Progress:
    """A line about a slow step, such as a model at work."""

    message: str


@dataclass(frozen=True, slots=True)
class Replayed(Progress):
    """A call in a retry got the result of an identical earlier one, and did not run."""


@dataclass(frozen=True, slots=True)
class Notice(Progress):
    """A warning for the person, such as that a memory file or a skill was skipped. It is safe to print."""


Event = PlanWritten | CallDecided | CallFinished | AttemptFailed | Progress
OnEvent = Callable[[Event], object]
