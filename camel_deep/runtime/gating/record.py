"""Where the gate writes each decision before it acts on it."""

from __future__ import annotations

from typing import Literal, NamedTuple, Protocol

from camel_deep.labels import Label
from camel_deep.policy import Decision, Request


class Pending(NamedTuple):
    """The recorded question at which a run has stopped."""

    id: str
    about: Literal["approval", "outcome"]
    expires: float | None


class Entry(NamedTuple):
    """One decided call, with its values and their labels."""

    number: int
    """Counts the run's gated calls from 1."""
    line: int
    request: Request
    decision: Decision
    approved: bool | None = None
    """The person's answer to an "ask". None if nobody was asked."""
    pending: Pending | None = None
    queued: str | None = None
    """The id of the call in the queue, if it was deferred."""
    task: int | None = None
    """The number of the call of `task` that the agent is working on. None for the root."""


class Record(Protocol):
    """The record of one run."""

    def decided(self, entry: Entry) -> None:
        """Keep a decision. If this raises, the tool does not run and the run stops."""

    def finished(self, entry: Entry, error: Exception | None, label: Label) -> None:
        """Note that the tool returned, or raised `error`. `label` covers which of the two it was."""


class MemoryRecord:
    """Keeps the decisions for as long as the run lasts."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []

    def decided(self, entry: Entry) -> None:
        self.entries.append(entry)

    def finished(self, entry: Entry, error: Exception | None, label: Label) -> None:
        """Nothing outlives the process, so no later reader needs to know how a call ended."""
