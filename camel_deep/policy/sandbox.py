"""The `[sandbox]` table: where `execute` and `run_python` run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from camel_deep.policy.table import Table


class Mount(NamedTuple):
    path: str
    writable: bool


@dataclass(frozen=True)
class Sandbox:
    backend: str = "auto"
    mounts: tuple[Mount, ...] = ()


def parse_mounts(parent: Table) -> tuple[Mount, ...] | None:
    """Read the `mounts` of `[sandbox]` or of an agent."""
    parent.only([key for key in parent.data if key != "mounts"], later=("mounts",))
    return None


def parse_sandbox(top: Table) -> Sandbox | None:
    top.only([key for key in top.data if key != "sandbox"], later=("sandbox",))
    return None


def sandbox_words(sandbox: Sandbox | None) -> list[str]:
    return []
