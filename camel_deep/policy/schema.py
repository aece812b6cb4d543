"""The parsed form of a policy: plain data, which the evaluator and the plain words both read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Literal

from camel_deep.labels import Readers, Trust
from camel_deep.limits import Limits
from camel_deep.policy.patterns import EVERYTHING, NOTHING, Names, Paths
from camel_deep.policy.request import Effect, ToolFacts
from camel_deep.policy.sandbox import Sandbox
from camel_deep.policy.servers import Server
from camel_deep.policy.team import Team

PRIVATE = "private"
"""The class of every result that no source calls public."""

OTHER_ARGUMENTS = "*"
COMMAND = "command"
"""The argument of `execute` that `programs` tests."""

EFFECTS = ("read", "write")
TRUST_LEVELS = {"trusted": Trust.TRUSTED, "chosen": Trust.CHOSEN, "any": Trust.UNTRUSTED}

Scalar = str | bool | Decimal
FieldPath = tuple[str, ...]


@dataclass(frozen=True)
class Flow:
    """The data that may go somewhere."""

    trust: Trust = Trust.TRUSTED
    accepts: Names = NOTHING


@dataclass(frozen=True)
class Argument:
    """One `args.X` table. `flow` already has the rule's own settings where X states none."""

    flow: Flow
    one_of: tuple[Scalar, ...] | None = None
    min: Decimal | None = None
    max: Decimal | None = None
    max_length: int | None = None
    starts_with: tuple[str, ...] | None = None
    domains: Names | None = None
    has_link: bool | None = None
    reader: bool = False
    sources: tuple[str, ...] | None = None
    """`from`: the names of sources."""
    budget: str | None = None

    @cached_property
    def tests_value(self) -> bool:
        """Whether any condition looks at the value, and not only at its label."""
        return self != Argument(self.flow)


@dataclass(frozen=True)
class Rule:
    """An `allow`, `ask` or `deny`. An `ask` with `always = true` has the kind "always"."""

    kind: Literal["allow", "ask", "always", "deny"]
    name: str
    tools: Names | None = None
    agents: Names | None = None
    effect: Effect | None = None
    paths: Paths | None = None
    hosts: Names | None = None
    carrying: Names | None = None
    flow: Flow = Flow()
    args: Mapping[str, Argument] | None = None
    max_calls: int | None = None
    once_per: tuple[str, ...] | None = None
    programs: tuple[str, ...] | None = None
    approvers: Names | None = None
    not_requester: bool = False
    expires: int | None = None
    """In seconds."""
    defer: bool = False
    line: int | None = field(default=None, compare=False, repr=False)

    @property
    def grants(self) -> bool:
        """Whether matching can only widen what runs. The other kinds can only narrow it."""
        return self.kind in ("allow", "ask")

    @cached_property
    def budgets(self) -> frozenset[str]:
        """The budgets that its arguments name."""
        return frozenset(a.budget for a in (self.args or {}).values() if a.budget is not None)

    @cached_property
    def cited_sources(self) -> frozenset[str]:
        """The sources that its arguments name in `from`."""
        return frozenset(name for a in (self.args or {}).values() for name in a.sources or ())

    @cached_property
    def is_stateful(self) -> bool:
        """Whether earlier calls have a part in whether it matches."""
        return self.max_calls is not None or bool(self.once_per or self.budgets or self.cited_sources)

    @property
    def limits_approval(self) -> bool:
        """Whether it would refuse some approval."""
        return self.approvers is not None or self.not_requester or self.expires is not None

    def selects_tool(self, tool: ToolFacts) -> bool:
        """Say whether it selects this tool for some agent."""
        return (self.tools is None or self.tools.has(tool.name)) and self.effect in (None, tool.effect)

    def selects(self, tool: ToolFacts, agent: str) -> bool:
        """Apply the selectors that do not depend on a call's arguments."""
        return self.selects_tool(tool) and (self.agents is None or self.agents.has(agent))


@dataclass(frozen=True)
class Source:
    """One `[[source]]`. `trusted`, `public` and `lookup` are None where it says nothing."""

    name: str | None = None
    tools: Names | None = None
    paths: Paths | None = None
    hosts: Names | None = None
    fields: tuple[FieldPath, ...] | None = None
    trusted: bool | None = None
    public: bool | None = None
    classes: frozenset[str] = frozenset()
    readers: Readers = None
    reader_fields: tuple[FieldPath, ...] = ()
    reader_arguments: tuple[FieldPath, ...] = ()
    """The `args.NAME` entries of `readers_from`, without `args`."""
    lookup: bool | None = None
    line: int | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class ToolNote:
    """One `[tool.X]`."""

    paths: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    effect: Effect | None = None
    line: int | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Budget:
    """One `[budget.NAME]`."""

    max: Decimal
    per: Literal["run", "day"]
    line: int | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class ModelRule:
    """One `[[model]]`."""

    names: Names | None = None
    hosts: Names | None = None
    accepts: Names = NOTHING
    line: int | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Release:
    """One `[[release]]`."""

    tools: Names
    removes: frozenset[str]
    adds: frozenset[str] = frozenset()
    line: int | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Document:
    """A whole policy. Rules are sorted by name, so their order in the file cannot matter."""

    rules: tuple[Rule, ...]
    sources: tuple[Source, ...]
    tools: Mapping[str, ToolNote]
    classes: frozenset[str]
    """Every class that the file declares, and `private`."""
    limits: Limits
    answer_accepts: Names = EVERYTHING
    answer_reader: bool = False
    budgets: Mapping[str, Budget] = field(default_factory=dict)
    models: tuple[ModelRule, ...] = ()
    releases: tuple[Release, ...] = ()
    sandbox: Sandbox | None = None
    servers: Mapping[str, Server] = field(default_factory=dict)
    team: Team = field(default_factory=Team)
    skills_digest: str | None = None
    """That of the skills' pins, through which a signature covers them."""

    @cached_property
    def cited_sources(self) -> frozenset[str]:
        """The sources that some `from` names."""
        return frozenset(name for rule in self.rules for name in rule.cited_sources)
