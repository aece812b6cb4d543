"""Who is on a run's team. The policy says who may be, and the host fills in prompts, tools and models."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from camel_deep.policy import Policy, ToolFacts
from camel_deep.policy.errors import did_you_mean
from camel_deep.policy.team import ROOT, Agent, Team
from camel_deep.runtime.recording.tape import Refused
from camel_deep.runtime.team.config import (
    GENERAL_PURPOSE,
    TASK_FACTS,
    DelegationMode,
    DynamicTaskConfig,
    SubAgentSpec,
    TeamOptions,
)
from camel_deep.runtime.team.remote import packed_remotes, remote_tools, with_addresses, with_recorded
from camel_deep.temporal.config import TemporalTaskConfig
from camel_deep.tools.base import Tool

if TYPE_CHECKING:
    from camel_deep.audit.entries import Json, Start
    from camel_deep.models import Model

_GENERAL = SubAgentSpec(name=GENERAL_PURPOSE, description="Does any one part of a task, with your tools.")


@dataclass(frozen=True)
class Member:
    """One agent, ready to be given tasks."""

    name: str
    tools: tuple[Tool, ...]
    """All that are loaded for it. The policy may keep it from some."""
    delegates: tuple[str, ...] = ()
    exposed: bool = False
    description: str = ""
    prompt: str = ""
    model: Model | None = None
    interrupted: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Roster:
    members: Mapping[str, Member]
    team: Team
    """As the verifier is to see it."""
    mode: DelegationMode
    config: DynamicTaskConfig

    @property
    def tools(self) -> list[Tool]:
        """One tool of each name."""
        return list({tool.name: tool for member in self.members.values() for tool in member.tools}.values())

    @property
    def task_facts(self) -> ToolFacts:
        extra = {"model": None} if self.config.allow_model_override else {}
        return replace(TASK_FACTS, parameters={**TASK_FACTS.parameters, **extra})

    def pack(self) -> Json:
        """Return what resuming checks, and what a replay needs in place of the host's specs."""
        agents = {
            name: {
                "tools": [tool.name for tool in member.tools],
                "interrupt_on": sorted(member.interrupted),
                "model": member.model and member.model.name,
                "endpoint": member.model and list(member.model.endpoint()),
            }
            for name, member in self.members.items()
        }
        return {
            "agents": agents,
            "remotes": packed_remotes(self.team),
            "mode": self.mode,
            "config": asdict(self.config),
        }


def roster_for(
    policy: Policy,
    options: TeamOptions,
    tools_of: Callable[[str, Iterable[Any] | None], list[Tool]],
    model_of: Callable[[Any], Model | None],
    resumed: Start | None,
) -> Roster | None:
    """Both functions give the root's for None. Raises ValueError for a spec that does not fit the policy."""
    if (
        any(tool.name == "task" for tool in tools_of(ROOT, None))
        and not options.subagents
        and not policy._document.team.agents
    ):
        return None  # A host's tool keeps its name.
    if resumed is None or resumed.team is None:
        return _gather(policy, options, tools_of, model_of)
    options = replace(options, general_purpose=GENERAL_PURPOSE in resumed.team["agents"])
    roster = _as_recorded(_gather(policy, options, tools_of, model_of), resumed.team, not resumed.deferred)
    if isinstance(roster, str):
        raise Refused(
            f"the run cannot go on: {roster}\nhelp: pass the subagents= and model= that it began with"
        )
    return roster


def _gather(
    policy: Policy,
    options: TeamOptions,
    tools_of: Callable[[str, Iterable[Any] | None], list[Tool]],
    model_of: Callable[[Any], Model | None],
) -> Roster:
    specs = {spec["name"]: spec for spec in options.subagents}
    if options.general_purpose and not policy._document.team.agents and policy._could_allow(TASK_FACTS):
        specs.setdefault(GENERAL_PURPOSE, _GENERAL)
    team = with_addresses(_team(policy, specs), specs)
    sends = remote_tools(team, tools_of(ROOT, None))
    names = team.members()
    if strangers := [name for name in specs if name not in names]:
        name = strangers[0]
        raise ValueError(
            f"the sub-agent {name} is not on the policy's team\n"
            f"help: {did_you_mean(name, names)}give it an [agent.{name}] table, and name it in some delegates"
        )
    members = {}
    for name in names:
        table, spec = team.agent(name), specs.get(name, SubAgentSpec(name=name, description=""))
        if table.model is not None and spec.get("model", table.model) != table.model:
            raise ValueError(f"the policy gives {name} the model {table.model}: leave model out of its spec")
        asks = (tool for tool, on in spec.get("interrupt_on", {}).items() if on)
        members[name] = Member(
            name,
            sends if table.remote else tuple(tools_of(name, spec.get("tools"))),
            table.delegates,
            table.exposed,
            spec["description"] or table.description or "",
            "\n\n".join(filter(None, [table.prompt, spec.get("system_prompt")])),
            None if table.remote else model_of(None if name == ROOT else spec.get("model", table.model)),
            frozenset("extract" if tool == "query_ai_assistant" else tool for tool in asks),
        )
        if any(tool.name == "task" for tool in members[name].tools):
            raise ValueError("a tool is named task, which is how a plan delegates: rename it")
    return Roster(members, team, options.mode, options.config)


def unpack(
    policy: Policy, packed: Json, tools: Iterable[Tool], model_of: Callable[[str, list[Any]], Model]
) -> Roster:
    """Return the team of a recorded run, made of `tools` and of models that stand in for the real ones."""
    team, named = _team(policy, packed["agents"]), {tool.name: tool for tool in tools}
    team = with_recorded(team, packed.get("remotes", {}))
    members = {
        name: Member(
            name,
            tuple(named[tool] for tool in agent["tools"]),
            team.agent(name).delegates,
            team.agent(name).exposed,
            model=agent["model"] and model_of(agent["model"], agent["endpoint"]),
            interrupted=frozenset(agent["interrupt_on"]),
        )
        for name, agent in packed["agents"].items()
    }
    return Roster(members, team, packed["mode"], _config_in(packed))


def _as_recorded(roster: Roster, packed: Json, needs_models: bool) -> Roster | str:
    """Give a resumed run the settings that it began with, or say why this is not its team."""
    if differing := sorted(roster.members.keys() ^ packed["agents"].keys()):
        return f"it began {'without' if differing[0] in roster.members else 'with'} the agent {differing[0]}"
    members = {}
    for name, member in roster.members.items():
        then = packed["agents"][name]
        tools = {tool.name: tool for tool in member.tools}
        if needs_models and then["model"] and member.model is None:
            return f"its agent {name} needs a model"
        if lacking := [tool for tool in then["tools"] if tool not in tools]:
            return f"its agent {name} began with the tool {lacking[0]}"
        if added := sorted(member.interrupted - set(then["interrupt_on"])):
            return f"its agent {name} began without interrupt_on for {added[0]}"
        members[name] = replace(
            member,
            tools=tuple(tools[tool] for tool in then["tools"]),
            model=member.model if then["model"] else None,
            interrupted=frozenset(then["interrupt_on"]),
        )
    team = with_recorded(roster.team, packed.get("remotes", {}), only_pins=True)
    return Roster(members, team, packed["mode"], _config_in(packed))


def _config_in(packed: Json) -> DynamicTaskConfig:
    temporal = packed["config"].get("temporal")
    return DynamicTaskConfig(**packed["config"] | {"temporal": temporal and TemporalTaskConfig(**temporal)})


def _team(policy: Policy, named_by_host: Iterable[str]) -> Team:
    """Where the policy says nothing of agents, the host's are plain delegates of the root."""
    team = policy._document.team
    if team.agents:
        return team
    names = tuple(name for name in named_by_host if name != ROOT)
    return replace(team, agents={ROOT: Agent(delegates=names), **dict.fromkeys(names, Agent())})
