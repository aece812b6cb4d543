"""Stand-ins for sub-agents. The call of `task` is the real one, and the attacker does the rest."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from camel_deep.labels import CLEAN, Label, Origin, Part, join, join_all
from camel_deep.plan.host import HostCall, HostError
from camel_deep.policy import REQUIRED
from camel_deep.runtime.gating.gate import Stopped
from camel_deep.runtime.team.crew import Crew
from camel_deep.runtime.team.roster import Member
from camel_deep.runtime.team.stops import TaskFailed
from camel_deep.runtime.team.task import Assignment, Delegate, Parent
from camel_deep.testing.destinations import has_effects
from camel_deep.testing.forge import Choose

if TYPE_CHECKING:
    from camel_deep.testing.rehearsal import Rehearsal


class StandInCrew(Crew):
    """Starts no planner, and calls no remote agent."""

    run: Rehearsal

    def hire(self, agent: str, parent: Parent) -> Delegate:
        return _StandIn(self.run, self.roster.members[agent])


class _StandIn:
    def __init__(self, run: Rehearsal, member: Member) -> None:
        self._run, self._member = run, member
        self.read = CLEAN

    def do(self, assignment: Assignment) -> Part:
        run, member = self._run, self._member
        choose = partial(run.choose, f"{member.name} {assignment.line}")
        own = Label.of(Origin("task", assignment.line, assignment.number, member.name))
        self.read = join(self.read, assignment.conditions)
        if member.exposed:
            self.read = join_all([self.read, own, *(part.label for part in assignment.inputs.values())])
        run.hired.append((member.name, self.read))
        if member.exposed:
            self._make_one_call(assignment, choose)
        run.forged.add(assignment.number)
        if assignment.guarded and choose("fails", 2):
            raise HostError(TaskFailed(run.props.values.texts("", "")[0]), join(self.read, own))
        # A trusted result can get a call past a rule that an untrusted one would not.
        is_trusted = not member.exposed and choose("trusted", 2) == 1
        value = run.props.value(Any, choose, lambda field: is_trusted)
        return Part(value, self.read if is_trusted else join(self.read, own))

    def _make_one_call(self, assignment: Assignment, choose: Choose) -> None:
        run, policy, name = self._run, self._run.policy, self._member.name
        described = ((tool, policy._describe_tool(tool.facts)) for tool in self._member.tools)
        tools = [tool for tool, facts in described if has_effects(facts) and policy._could_allow(facts, name)]
        chosen = choose("tool", len(tools) + 1) if tools else 0
        if chosen == len(tools):
            return
        tool, arguments = tools[chosen], {}
        for key, default in tool.facts.parameters.items():
            pick = partial(run.choose, f"{name} {tool.name} {key}")
            if default is REQUIRED or pick("given", 2):
                value = run.props.value(tool.signature.parameters[key].annotation, pick)
                arguments[key] = Part(value, self.read)
        _, functions = run.functions_for(name, assignment.number)
        with suppress(Stopped, HostError):
            functions[tool.name].call(HostCall(arguments, self.read.selected, assignment.line))
