"""Threads in the journal.

A thread's words and values are entries of its turns' runs, so they are encrypted, signed and erased as
those are. One row of the ledger says which entries make up the thread now.
"""

from __future__ import annotations

import hashlib
import os
import re
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypeVar

from camel_deep.audit import entries
from camel_deep.audit.errors import Busy, JournalError
from camel_deep.audit.ledger import Change
from camel_deep.audit.values import canonical

if TYPE_CHECKING:
    from camel_deep.audit.journal import Journal
    from camel_deep.policy import Policy

E = TypeVar("E", bound=entries.Entry)

FORMAT = 1
LOST = "lost"
"""Stands for the entry of a variable whose turn has not ended."""
_ROW = "thread"
_ID = re.compile(r"t[0-9a-f]{15}")
_SHORTEST_PREFIX = 4
_LABELLING_TABLES = ("source", "release", "tool", "mcp")


class ThreadError(Exception):
    """A thread cannot take a turn. Nothing ran and nothing was recorded. The message is safe to print."""


@dataclass(frozen=True)
class State:
    """A thread between two turns. An entry is named as `RUN:SEQ`."""

    id: str
    format: int = FORMAT
    owner: str | None = None
    principal: str | None = None
    erased: bool = False
    started: float = 0.0
    updated: float = 0.0
    turns: int = 0
    first: str | None = None
    last_run: str | None = None
    sources: str = ""
    """A digest of the policy's tables that gave the labels."""
    read: entries.Json | None = None
    """The label of all that the planner had read when it wrote the plans in the history."""
    summary: str | None = None
    recent: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    """The entry that holds each, the longest unused first."""

    def as_change(self) -> Change:
        return _ROW, self.id, asdict(self)


@dataclass(frozen=True)
class ThreadInfo:
    """A line of the list of threads."""

    id: str
    title: str
    """The first task."""
    turns: int
    started: datetime
    updated: datetime


def new_id() -> str:
    """Make a thread's id. No run's id starts with a t."""
    return "t" + os.urandom(8).hex()[:15]


def is_id(text: object) -> bool:
    return isinstance(text, str) and _ID.fullmatch(text) is not None


def state_from(row: entries.Json) -> State:
    if row["format"] > FORMAT:
        raise JournalError(f"thread {row['id']} was stored by a newer camel-deep. Upgrade to read it.")
    return State(**row)


def stored(journal: Journal, thread: str) -> State | None:
    row = journal.ledger.get(_ROW, thread)
    return None if row is None else state_from(row)


def member(thread: str, run: str, exchange: str | None = None) -> Change:
    """Note that a run is part of a thread. A turn never reads these rows, so they cost it nothing."""
    return f"{_ROW}.{thread}", run, {"run": run, "exchange": exchange, "time": time.time()}


def members(journal: Journal, thread: str) -> list[entries.Json]:
    return sorted(journal.ledger.every(f"{_ROW}.{thread}"), key=lambda row: row["time"])


def owned(journal: Journal, thread: str, owner: str | None, principal: str | None) -> State | None:
    """Return a thread, or None if it has had no turn. Raises `ThreadError` unless the caller may use it."""
    state = stored(journal, thread)
    if state is not None and state.erased:
        raise ThreadError(f"thread {thread} was erased\nhelp: start a new one")
    if state is not None and (state.owner, state.principal) != (owner, principal):
        raise ThreadError(
            f"thread {thread} belongs to another owner or principal\nhelp: name those that it began with"
        )
    return state


def next_turn(
    journal: Journal, thread: str, owner: str | None, principal: str | None, policy: Policy
) -> State:
    """Return what a new turn starts from. Labels that other sources gave may be too lax now, so they go."""
    sources = _sources_digest(policy)
    state = owned(journal, thread, owner, principal)
    if state is None:
        return State(thread, owner=owner, principal=principal, started=time.time(), sources=sources)
    if state.sources == sources:
        return state
    state = replace(state, sources=sources, variables={})
    return state if state.read is None else replace(state, read=None, summary=None, recent=[])


def sources_changed(state: State, policy: Policy) -> bool:
    return state.sources != _sources_digest(policy)


def _sources_digest(policy: Policy) -> str:
    document = tomllib.loads(policy.text)
    tables = [document.get(name) for name in _LABELLING_TABLES]
    # A remote agent's reply has the label that one of these keys signed.
    tables += [{name: agent["keys"]} for name, agent in document.get("agent", {}).items() if "keys" in agent]
    return hashlib.sha256(canonical(repr(tables)).encode()).hexdigest()


@contextmanager
def held(journal: Journal, thread: str | None) -> Iterator[None]:
    """Be the one turn of a thread that runs, among all processes."""
    with ExitStack() as stack:
        try:
            if thread is not None:
                stack.enter_context(journal.hold(thread))
        except Busy:
            raise ThreadError(
                f"thread {thread} is in the middle of a turn\nhelp: wait for it to end, or steer it"
            ) from None
        yield


def entry_at(journal: Journal, name: str | None, kind: type[E]) -> E | None:
    """Read one entry. It is None if its run was erased."""
    if name is None or name == LOST:
        return None
    run, _, seq = name.partition(":")
    found = journal.entry(run, int(seq))
    if found.kind != kind.kind:
        raise JournalError(f"entry {seq} is not the {kind.kind} that its thread takes it for")
    return None if found.erased else kind(**found.public, **(found.private or {}))


def listed(journal: Journal, wanted: Callable[[State], bool]) -> list[ThreadInfo]:
    """Return the threads that are `wanted`, the latest last."""
    found = []
    for state in sorted(map(state_from, journal.ledger.every(_ROW)), key=lambda state: state.updated):
        if state.turns and wanted(state):
            first = entry_at(journal, state.first, entries.Exchange)
            started, updated = (datetime.fromtimestamp(at, UTC) for at in (state.started, state.updated))
            found.append(ThreadInfo(state.id, first.task if first else "", state.turns, started, updated))
    return found


def find(journal: Journal, prefix: str) -> str:
    """Return the one thread whose id starts with `prefix`."""
    if is_id(prefix) and (stored(journal, prefix) or members(journal, prefix)):
        return prefix
    ids = [row["id"] for row in journal.ledger.every(_ROW) if row["id"].startswith(prefix)]
    if len(prefix) < _SHORTEST_PREFIX or len(ids) > 1:
        raise ThreadError(f"{prefix[:80]!a} does not tell which thread is meant\nhelp: give more of its id")
    if not ids:
        raise ThreadError(f"there is no thread {prefix[:80]!a}\nhelp: list them with: camel-deep threads")
    return str(ids[0])


def erase(journal: Journal, thread: str, by: str) -> int:
    """Erase every run of a thread, its queued calls among them, and say how many there are."""
    with held(journal, thread):
        # First, since erasing a run also clears the old row, with its names, out of SQLite's log.
        journal.amend([State(thread, erased=True).as_change()])
        runs = [row["run"] for row in members(journal, thread)]
        for run in runs:
            queued = filter(None, (entry.public.get("queued") for entry in journal.entries(run)))
            for each in (*queued, run):
                journal.erase(each, by)
    return len(runs)
