"""What a host says about sub-agents."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Required, TypedDict, cast, get_args

from camel_deep.policy import REQUIRED, Policy, ToolFacts
from camel_deep.policy.team import ROOT
from camel_deep.temporal.config import TemporalTaskConfig

if TYPE_CHECKING:
    from camel_deep.runtime.opened import Models

DelegationMode = Literal["static", "dynamic", "both"]

GENERAL_PURPOSE = "general_purpose"
MOST_DEPTH = 16
"""Each level nests an interpreter on the host's stack."""

TASK_FACTS = ToolFacts(
    "task", {"agent": REQUIRED, "instructions": REQUIRED, "task_id": None}, "write", open_keywords=True
)


class SubAgentSpec(TypedDict, total=False):
    """One sub-agent. It cannot be exposed or be given delegates here: only the policy does that."""

    name: Required[str]
    description: Required[str]
    """Tells the parent's planner what the agent is for."""
    system_prompt: str
    tools: Sequence[Any]
    """Its host tools, in place of the root's. The policy decides which built-in tools it has."""
    model: Any
    skills: Sequence[Any]
    interrupt_on: Mapping[str, bool]
    """On top of the root's."""
    url: str
    """Makes it a remote A2A agent. See docs/remote.md."""
    token_env: str


@dataclass(frozen=True, kw_only=True)
class DynamicTaskConfig:
    """Bounds on delegation. A plan cannot catch reaching one."""

    max_parallel: int = 4
    """How many tasks of one `parallel()` run at a time."""
    concurrency_policy: Literal["error", "wait"] = "wait"
    """Whether further tasks wait for a place, or the call fails before any starts."""
    queue_timeout_seconds: float | None = None
    """How long a task may wait for a place."""
    max_depth: int = 2
    """The root's delegates are at depth 1."""
    timeout_seconds: float | None = 1800
    """How long one task may take, leaving out the time that a person takes to answer."""
    allow_model_override: bool = False
    """Whether `task(..., model=NAME)` may pick another of the team's planner models."""
    max_steps: int = 20
    """How many plans an exposed agent may write for one task."""
    temporal: TemporalTaskConfig | None = None
    """Has workers do the tasks. See docs/temporal.md."""

    def __post_init__(self) -> None:
        for name in ("max_parallel", "max_depth", "max_steps"):
            if type(value := getattr(self, name)) is not int or value < 1:
                raise ValueError(f"{name} must be a whole number of 1 or more, not {value!r}")
        if self.max_depth > MOST_DEPTH:
            raise ValueError(f"max_depth can be at most {MOST_DEPTH}")
        for name in ("queue_timeout_seconds", "timeout_seconds"):
            value = getattr(self, name)
            if value is not None and (type(value) not in (int, float) or not 0 < value < float("inf")):
                raise ValueError(f"{name} must be a number above 0, or None for no limit, not {value!r}")
        if self.concurrency_policy not in ("error", "wait"):
            raise ValueError('concurrency_policy must be "error" or "wait"')
        if not isinstance(self.allow_model_override, bool):
            raise TypeError("allow_model_override must be True or False")
        if not isinstance(self.temporal, TemporalTaskConfig | None):
            raise TypeError("temporal must be a TemporalTaskConfig")


@dataclass(frozen=True)
class TeamOptions:
    """The caller's `subagents=`, `delegation_mode=` and `dynamic_task_config=`."""

    subagents: tuple[SubAgentSpec, ...] = ()
    mode: DelegationMode = "both"
    config: DynamicTaskConfig = field(default_factory=DynamicTaskConfig)
    general_purpose: bool = False
    """Whether to add that agent if the policy has no `[agent]` table."""
    models: Models | None = None
    """Opens the agents' own models, for a front end that keeps or closes them itself."""

    def has_delegates(self, policy: Policy) -> bool:
        """Say whether the root has anyone to delegate to."""
        team = policy._document.team
        if self.subagents or team.agent(ROOT).delegates:
            return True
        return self.general_purpose and not team.agents and policy._could_allow(TASK_FACTS)


def team_options(
    subagents: Iterable[SubAgentSpec] | None,
    mode: DelegationMode = "both",
    config: DynamicTaskConfig | None = None,
    *,
    general_purpose: bool = False,
    models: Models | None = None,
) -> TeamOptions:
    """Check what the caller gave. Raises TypeError or ValueError."""
    if not isinstance(subagents, Iterable | None) or isinstance(subagents, str | Mapping):
        raise TypeError("subagents must be a list: write subagents=[SubAgentSpec(name=..., description=...)]")
    if mode not in get_args(DelegationMode):
        raise ValueError('delegation_mode must be "static", "dynamic" or "both"')
    if not isinstance(config, DynamicTaskConfig | None):
        raise TypeError("dynamic_task_config must be a DynamicTaskConfig")
    specs = tuple(map(_checked, subagents or ()))
    names = [spec["name"] for spec in specs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two sub-agents are named {twice[0]}: rename one")
    return TeamOptions(specs, mode, config or DynamicTaskConfig(), general_purpose, models)


def _checked(given: SubAgentSpec) -> SubAgentSpec:
    if not isinstance(given, Mapping):
        raise TypeError(
            f"a sub-agent must be a SubAgentSpec, not {type(given).__name__}\n"
            "help: a ready-made agent would act outside the gate; give its prompt and tools in a SubAgentSpec"
        )
    spec: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    name = spec.get("name")
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) or name == ROOT:
        raise ValueError(
            f"{name!r} cannot name a sub-agent\n"
            f"help: use up to 64 ASCII letters, digits, _ and -, start with a letter, and avoid {ROOT!r}"
        )
    for key in spec.keys() - SubAgentSpec.__annotations__.keys():
        help = f"the keys are {', '.join(SubAgentSpec.__annotations__)}"
        if key in ("exposed", "delegates", "mounts"):
            help = f"only the policy can say that, under [agent.{name}]"
        raise ValueError(f"the sub-agent {name} has the unknown key {key!r}\nhelp: {help}")
    if not isinstance(spec.get("description"), str) or not isinstance(spec.get("system_prompt", ""), str):
        raise TypeError(f"the sub-agent {name} needs a description, and it and system_prompt must be text")
    if "tools" in spec:
        if not isinstance(spec["tools"], Iterable) or isinstance(spec["tools"], str | Mapping):
            raise TypeError(f"the tools of {name} must be a list of functions, ADK tools or toolsets")
        spec["tools"] = tuple(spec["tools"])
    asks = spec.get("interrupt_on", {})
    if not isinstance(asks, Mapping) or not all(type(k) is str and type(v) is bool for k, v in asks.items()):
        raise TypeError(f"the interrupt_on of {name} must be a dict from tool names to True or False")
    return cast(SubAgentSpec, spec)
