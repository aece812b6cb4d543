"""What the gate asks of a policy, and what it gets back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from types import MappingProxyType
from typing import Any, Final, Literal, NamedTuple

from camel_deep.labels import CLEAN, Label, Part

Effect = Literal["read", "write"]
Verdict = Literal["allow", "ask", "deny"]


_NONE: Mapping[str, Any] = MappingProxyType({})


class _Required(Enum):
    REQUIRED = "required"


REQUIRED: Final = _Required.REQUIRED
"""Stands for the default of a parameter that has none."""


@dataclass(frozen=True)
class ToolFacts:
    """All that a policy knows about a tool."""

    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Each parameter's default, or `REQUIRED`."""
    effect: Effect = "write"
    paths: tuple[str, ...] = ()
    """The arguments that hold a path or a list of paths."""
    hosts: tuple[str, ...] = ()
    """The arguments that hold a host, a URL or a list of them."""
    open_keywords: bool = False
    """Whether the tool takes keywords beyond `parameters`."""
    lists: bool = False
    """Whether the tool asks `Policy._hides` about each entry, so that it may start above an allowed path."""


class Request(NamedTuple):
    """One call, as the tool would receive it."""

    tool: ToolFacts
    arguments: dict[str, Part]
    """With defaults filled in, paths and hosts canonical, and `conditions` joined into each label."""
    conditions: Label = CLEAN
    paths: tuple[str, ...] = ()
    """Every path in the arguments, from `canonical_path`."""
    hosts: tuple[str, ...] = ()
    """Every host in the arguments, from `canonical_host`."""
    agent: str = "main"
    sources: Mapping[str, frozenset[str]] = _NONE
    """For each argument, the named sources that it, or each element of it, is a whole value from."""
    spent: Mapping[str, Decimal] = _NONE
    """How much of each budget is reserved already."""
    repeated: frozenset[str] = frozenset()
    """The rules with `once_per` that have matched these values before."""


@dataclass(frozen=True)
class Explanation:
    """Why something was not simply allowed, in one copy for a person and one for a planner."""

    person: str
    """The rule, the argument, its origins with their places, and a last line of help. Safe to print."""
    planner: str
    """The same with no value and no place. Origins are only a tool and a plan line."""
    by_value: tuple[str, ...] = ()
    """The arguments whose values may have decided it."""
    by_label: tuple[str, ...] = ()
    """The arguments whose labels may have decided it."""
    decided: Label = CLEAN
    """The conditions and the labels of all those arguments. A plan written after reading `planner`
    must carry it."""
    reasons: tuple[str, ...] = ()
    """For an approver: the lines of `person` that say why no allow matched."""


class Decision(NamedTuple):
    """A policy's answer to one request."""

    verdict: Verdict
    rule: str | None
    """The rule that decided. None for a call denied because no rule matched."""
    counted: tuple[str, ...] = ()
    """The rules whose count goes up by one if the call runs."""
    explanation: Explanation | None = None
    """Present unless the verdict is "allow"."""
    charges: tuple[tuple[str, Decimal], ...] = ()
    """What to reserve from each budget before the call runs."""
    once: tuple[str, ...] = ()
    """The rules with `once_per` that the call uses up if it runs, whether or not they match it."""
    asks: tuple[str, ...] = ()
    """The asks whose terms the approval must meet: see `Policy._approval`."""
