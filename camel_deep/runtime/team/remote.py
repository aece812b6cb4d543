"""A delegate that runs elsewhere. Its whole work here is one gated call, which sends the task."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from camel_deep.labels import CLEAN, Part, join, join_all
from camel_deep.paths import canonical_host
from camel_deep.plan.host import HostCall, HostError
from camel_deep.plan.meter import Fatal
from camel_deep.policy import Request
from camel_deep.policy.remote import CALL_REMOTE, Remote, address_problem
from camel_deep.policy.team import Team
from camel_deep.runtime.gating.completed import CompletedWrites
from camel_deep.runtime.gating.gate import Acting, Gated
from camel_deep.runtime.team.stops import TaskFailed

if TYPE_CHECKING:
    from camel_deep.runtime.team.crew import Crew
    from camel_deep.runtime.team.roster import Member
    from camel_deep.runtime.team.task import Assignment, Parent
    from camel_deep.tools.base import Tool

_LOCAL_KEYS = ("system_prompt", "tools", "model", "skills")


def with_addresses(team: Team, specs: Mapping[str, Any]) -> Team:
    """Apply the `url` and `token_env` of the host's specs. Only the policy can give keys or a pin."""
    agents = dict(team.agents)
    for name, spec in specs.items():
        table = team.agent(name)
        given = {key: spec[key] for key in ("url", "token_env") if key in spec}
        if table.remote is None and not given:
            continue
        remote = replace(table.remote or Remote(""), **given)
        if problem := address_problem(remote.url, remote.token_env):
            raise ValueError(f"in the sub-agent {name}: {problem[1]}\nhelp: {problem[2]}")
        if local := [key for key in _LOCAL_KEYS if key in spec]:
            raise ValueError(f"the sub-agent {name} is remote, so it cannot be given {local[0]}")
        if table.exposed or table.delegates:
            raise ValueError(f"the policy has {name} exposed or delegating, so it cannot be given a url")
        agents[name] = replace(table, remote=remote)
    return replace(team, agents=agents)


def remote_tools(team: Team, taken: list[Tool]) -> tuple[Tool, ...]:
    """Return what each remote agent has, given the root's tools."""
    remotes = {name: agent.remote for name, agent in team.agents.items() if agent.remote}
    if not remotes:
        return ()
    if any(tool.name == CALL_REMOTE for tool in taken):
        raise ValueError(f"a tool is named {CALL_REMOTE}, which is how a remote agent is called: rename it")
    from camel_deep.runtime.remote.tool import remote_tool

    return (remote_tool(remotes),)


def packed_remotes(team: Team) -> dict[str, Any]:
    """A run's record has the policy's text, but not the host's specs nor the files that the policy pins."""
    return {name: asdict(agent.remote) for name, agent in team.agents.items() if agent.remote}


def with_recorded(team: Team, packed: Mapping[str, Any], only_pins: bool = False) -> Team:
    """Undo `packed_remotes`. A resumed run takes `only_pins`: where data goes is for its caller to say."""
    agents = dict(team.agents)
    for name, then in packed.items():
        table = team.agent(name)
        if not only_pins:
            agents[name] = replace(table, remote=Remote(**{**then, "keys": tuple(then["keys"])}))
        elif table.remote is not None and table.remote.policy_digest == then["policy_digest"]:
            agents[name] = replace(table, remote=replace(table.remote, policy_text=then["policy_text"]))
    return replace(team, agents=agents)


class RemoteChild:
    """It is a `Delegate`."""

    def __init__(self, crew: Crew, member: Member, parent: Parent) -> None:
        self.read = CLEAN
        self._member, self._parent, self._policy = member, parent, crew.run.policy
        self._on_replay = crew.run.reporter.replayed
        remote = crew.roster.team.agent(member.name).remote
        assert remote is not None
        self._url, self._is_used = remote.url, False

    def do(self, assignment: Assignment) -> Part:
        name, (tool,) = self._member.name, self._member.tools
        if self._is_used:
            raise Fatal("ValueError", "a remote agent cannot continue a task: leave out task_id")
        self._is_used = True
        conditions = self.read = assignment.conditions
        values = {key: part.value for key, part in assignment.inputs.items()}
        sent = join_all(part.label for part in assignment.inputs.values())
        arguments = {
            "url": Part(self._url, CLEAN),
            "instructions": Part(assignment.instructions, conditions),
            "inputs": Part(values, sent),
        }
        call = HostCall(arguments=arguments, conditions=conditions, spread=CLEAN, line=assignment.line)
        acting = Acting(name, assignment.number, self._parent.exposure is not None)
        completed = CompletedWrites(self._parent.completed, acting.exposed)
        completed.on_replay = self._on_replay
        gate = self._parent.gate.for_agent(acting, completed, self._member.interrupted)
        gated = Gated(tool, self._policy._describe_tool(tool.facts))
        gated.overlaps = True
        try:
            value, label = gate.call(gated, call)[:2]
        except HostError as failure:
            raise HostError(TaskFailed(f"In agent {name}: {failure.error}"), failure.label) from None
        if assignment.guarded or self._parent.guarded:
            # That it did not fail is news too, and a failure is never signed.
            request = Request(
                gated.facts, arguments, conditions, hosts=(canonical_host(self._url),), agent=name
            )
            failed = self._policy._label_error(request, assignment.line, assignment.number).untrusted
            label = join(label, failed.selected)
        return Part(value, label)
