"""The interface between an agent that delegates and whatever does the task."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from camel_deep.labels import Label, Origin, Part

if TYPE_CHECKING:
    from camel_deep.plan import Interpreter
    from camel_deep.plan.host import HostCall
    from camel_deep.runtime.gating.completed import CompletedWrites
    from camel_deep.runtime.gating.gate import Gate
    from camel_deep.runtime.team.roster import Member


class Assignment(NamedTuple):
    """One call of `task` that the gate has permitted."""

    number: int
    """The call's number in the run, which names the task."""
    line: int
    instructions: str
    conditions: Label
    """Those of the call, with the label of the instructions. Every plan of the task runs under them."""
    inputs: Mapping[str, Part]
    guarded: bool
    """Whether the calling plan could catch the task's failure."""
    model: str | None
    continues: bool
    """Whether it has a `task_id`, so that a later task may use its variables."""


class Delegate(Protocol):
    """Does tasks for one parent: one, or each with the same `task_id` in turn."""

    read: Label
    """The label of all that its planner has read."""

    def do(self, assignment: Assignment) -> Part:
        """Return the result. Raises `HostError` around a `TaskFailed`, or a `Halt` such as `TaskStopped`.

        It is called again when the run is resumed or replayed, and must then repeat itself from the
        record. If the assignment is `guarded`, the label must cover all that could have made it fail.
        """


class Parent(Protocol):
    """An agent at work, as its delegates see it."""

    member: Member
    depth: int
    gate: Gate
    completed: CompletedWrites | None
    exposure: Origin | None
    """The call that started the outermost exposed agent, if it is that one or works for it."""
    guarded: bool
    """Whether a plan above it could catch its failure."""

    @property
    def interpreter(self) -> Interpreter:
        """The one that runs its plans."""

    @property
    def carried(self) -> Label:
        """What is among the conditions of every call that it makes from now on."""

    def conditioned(self, call: HostCall) -> HostCall:
        """Return a call of its plan as the gate is to judge it."""
