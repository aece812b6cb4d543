"""A run's team at work: what its agents share, and where each delegate comes from."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from camel_deep.labels import Label, Origin, Part
from camel_deep.policy.team import ROOT
from camel_deep.runtime.team.calls import Delegation
from camel_deep.runtime.team.remote import RemoteChild
from camel_deep.runtime.team.roster import Member, Roster
from camel_deep.runtime.team.task import Assignment, Delegate, Parent

if TYPE_CHECKING:
    from camel_deep.plan import Interpreter
    from camel_deep.plan.host import HostCall
    from camel_deep.runtime.run import Run, Setup
    from camel_deep.runtime.team.waiting import TeamBridge

T = TypeVar("T")


class Crew:
    def __init__(self, run: Run, roster: Roster, bridge: TeamBridge, setup: Setup) -> None:
        self.run, self.roster, self.bridge = run, roster, bridge
        self.task_facts = roster.task_facts
        self.models = {each.model.name: each.model for each in roster.members.values() if each.model}
        self.retries = self.observations = 0
        """How often delegates planned again because of data that their conditions did not cover."""
        self._started_by: dict[int, int | None] = {}
        self.root = Delegation(self, _Root(run, roster.members[ROOT]))
        if roster.config.temporal is not None:
            from camel_deep.runtime.team.sender import use_workers

            use_workers(self, setup)

    def placed(self, parent: Parent, work: Callable[[], T]) -> T:
        """Do a task or a `parallel`, on a worker if it is the root's and the run has workers."""
        tape = self.run.tape
        if parent.depth or self.bridge.turns.in_parallel or self.roster.config.temporal is None:
            return work()
        return work() if tape is None or tape.relay is None else tape.relay.around(work)

    def names_taken(self, member: Member) -> set[str]:
        """Return the names that an input to this agent cannot have."""
        built_in = ("extract", "observe", "query_ai_assistant", *(("task",) if member.delegates else ()))
        return {*built_in, *(tool.name for tool in member.tools)}

    def hire(self, agent: str, parent: Parent) -> Delegate:
        """Return a delegate that has done nothing yet."""
        if self.roster.team.agent(agent).remote is not None:
            return RemoteChild(self, self.roster.members[agent], parent)
        from camel_deep.runtime.team.child import Child

        return Child(self, self.roster.members[agent], parent)

    def oversee(self, delegate: Delegate, assignment: Assignment, parent: Parent) -> Part:
        """Have a task done within its time."""
        self._started_by[assignment.number] = parent.gate.acting.task
        seconds = self.roster.config.timeout_seconds
        with self.bridge.turns.within(seconds, f"a task ran for over {seconds} s (timeout_seconds)"):
            return delegate.do(assignment)

    def is_part_of(self, task: int | None, outer: int | None) -> bool:
        """Say whether a task is `outer`, or was delegated from within it. None is the root's."""
        while task is not None and task != outer:
            task = self._started_by[task]
        return task == outer


class _Root:
    depth = 0
    guarded = False

    def __init__(self, run: Run, member: Member) -> None:
        self._run = run
        self.member, self.gate, self.completed = member, run.gate, run.completed
        self.exposure: Origin | None = None

    @property
    def interpreter(self) -> Interpreter:
        return self._run.interpreter

    @property
    def carried(self) -> Label:
        return self._run.conditions

    def conditioned(self, call: HostCall) -> HostCall:
        return call
