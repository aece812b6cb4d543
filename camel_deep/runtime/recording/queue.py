"""Lists the calls that `defer` has queued, and settles them."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from camel_deep.audit import entries
from camel_deep.audit.errors import NoJournal, UnknownRun
from camel_deep.policy import Policy
from camel_deep.runtime.events import OnEvent
from camel_deep.runtime.gating.books import ONCE
from camel_deep.runtime.opened import ModelSpec
from camel_deep.runtime.recording.deferred import QUEUED
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.resume import Reply, reject, resume
from camel_deep.runtime.result import ResumeError, RunResult
from camel_deep.runtime.run import Setup
from camel_deep.runtime.team.config import SubAgentSpec, team_options
from camel_deep.runtime.toolkits import KitOptions
from camel_deep.text import printable

if TYPE_CHECKING:
    from camel_deep.audit.journal import Journal
    from camel_deep.tools.files import Backend

__all__ = ["QueuedCall", "approve_queued", "queued_calls", "reject_queued"]


@dataclass(frozen=True, slots=True)
class QueuedCall:
    """A deferred call that is not settled. It is for an approver, so `[answer]` hides nothing of it."""

    id: str
    run: str
    """The run that first queued it."""
    tool: str
    args: dict[str, Any]
    """What the tool will receive. They may be hostile text."""
    rule: str | None
    text: str
    """The call, each argument with its origins, and why it was not allowed, escaped for a terminal."""
    state: Literal["waiting", "expired", "unknown"]
    """It is "unknown" from its approval until its result is recorded, so for good after a crash."""
    repeats: bool
    """Whether another call with the same `once_per` values has run, by now."""
    queued: datetime
    expires: datetime | None

    def __str__(self) -> str:
        return self.text


def queued_calls(state_dir: str | os.PathLike[str]) -> list[QueuedCall]:
    """Return the queued calls that have been neither run nor rejected, oldest first."""
    try:
        journal = shared_journal(state_dir, create=False)
    except NoJournal:
        return []
    ids = (row["id"] for row in journal.ledger.every(QUEUED))
    histories = [entries.load_run(journal, run) for run in ids if journal.last_kind(run) != entries.End.kind]
    unsettled = (history for history in histories if not (history.erased or history.end))
    return [_described(journal, each) for each in sorted(unsettled, key=lambda history: history.start.seq)]


def _described(journal: Journal, history: entries.RunHistory) -> QueuedCall:
    deferred, call = history.start.deferred, history.calls[0]
    assert deferred is not None
    asked = call.questions[0]
    state: Literal["waiting", "expired", "unknown"] = "unknown"
    if call.state == "waiting":
        state = "expired" if asked.expires is not None and asked.expires <= time.time() else "waiting"
    repeats = state != "unknown" and any(journal.ledger.get(ONCE, name) for name in deferred["once"])
    text = asked.text
    if repeats and not (call.entry.standing or {}).get("repeated"):
        text += "\n  REPEAT: a call with the same once_per values has run since this one was queued"
    return QueuedCall(
        history.run,
        deferred["run"],
        call.entry.tool,
        {name: part.value for name, part in call.arguments.items()},
        call.entry.rule,
        text,
        state,
        repeats,
        datetime.fromtimestamp(asked.time, UTC),
        None if asked.expires is None else datetime.fromtimestamp(asked.expires, UTC),
    )


def approve_queued(
    id: str,
    *,
    policy: Policy,
    state_dir: str | os.PathLike[str],
    approver: str,
    tools: Iterable[Any] = (),
    backend: Backend | None = None,
    repeat: bool = False,
    quarantine_model: ModelSpec | None = None,
    on_event: OnEvent | None = None,
    execution: Any = None,
    browser: Any = None,
    subagents: Iterable[SubAgentSpec] | None = None,
) -> RunResult:
    """Judge a queued call again and run it, once. The result's `value` is what the tool returned.

    Args:
        id: `QueuedCall.id`.
        policy: The one under which it was queued.
        state_dir: Where it is queued.
        approver: Who approves. It is taken as given, so authenticate the person first.
        repeat: Run it even though a call with the same `once_per` values has run.

    The other arguments are those of `resume_run`. Raises `ResumeError`, with nothing run or recorded,
    for an id that is unknown, settled or expired, a changed policy, an approver whom the rule does not
    admit, or a repeat.
    """
    setup = Setup(policy, tools, backend, None, state_dir, None, on_event)
    setup = replace(setup, kits=KitOptions(execution, browser), team=team_options(subagents))
    reply = _reply(id, state_dir, approver)._replace(answer="approve", pending_id=id, repeat=repeat is True)
    return resume(reply, setup, None, quarantine_model)


def reject_queued(id: str, *, state_dir: str | os.PathLike[str], approver: str) -> RunResult:
    """Take a call off the queue for good. Anyone may. Raises `ResumeError` if it is unknown or settled."""
    return reject(_reply(id, state_dir, approver), state_dir, None)


def _reply(id: str, state_dir: str | os.PathLike[str], approver: str) -> Reply:
    if not isinstance(id, str):
        raise TypeError("id must be the text in QueuedCall.id")
    try:
        history = entries.load_run(shared_journal(state_dir, create=False), id)
    except (NoJournal, UnknownRun):
        history = None
    if history is None or (history.start.deferred is None and not history.erased):
        problem = f"no call is queued as {id[:80]!a} in {state_dir}"
        raise ResumeError(printable(f"{problem}\nhelp: list them with queued_calls()"))
    return Reply(id, "reject", history.question.id if history.question else id, approver)
