"""The tables `[agent.NAME]`, `[[implies]]` and `[closure]`: who is on the team, and what it must not do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from camel_deep.policy.patterns import Names
from camel_deep.policy.sandbox import Mount
from camel_deep.policy.table import Table

ROOT = "main"


@dataclass(frozen=True)
class Agent:
    """One `[agent.NAME]`."""

    tools: Names | None = None
    """None is every tool."""
    delegates: tuple[str, ...] = ()
    exposed: bool = False
    mounts: tuple[Mount, ...] | None = None
    """None is those of `[sandbox]`."""


@dataclass(frozen=True)
class Implication:
    when: tuple[str, ...]
    gives: str


@dataclass(frozen=True)
class Team:
    agents: Mapping[str, Agent] = field(default_factory=dict)
    implies: tuple[Implication, ...] = ()
    forbid: tuple[str, ...] = ()


def parse_team(top: Table, classes: frozenset[str]) -> Team:
    later = ("agent", "implies", "closure")
    top.only([key for key in top.data if key not in later], later)
    return Team()


def team_words(team: Team) -> list[str]:
    return []
