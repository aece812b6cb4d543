"""A service's sessions and runs, as its journal has them. Everything here blocks.

Each look-up starts from the caller's name, so another caller's session or run is simply not found.
"""

from __future__ import annotations

import hashlib
import json
import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from google.genai import types

from camel_deep.adk import confirmation
from camel_deep.audit import entries
from camel_deep.audit.chain import ERASED
from camel_deep.audit.errors import Busy, JournalError, UnknownRun
from camel_deep.audit.journal import Journal
from camel_deep.policy import PolicyError
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.replay import replay
from camel_deep.runtime.recording.resume import abandon
from camel_deep.runtime.result import ResumeError, RunResult
from camel_deep.runtime.threads import store
from camel_deep.serve.limits import Declined

logger = logging.getLogger("camel_deep")

FORMAT = 1
CONTEXT_KEY = "serve"
CUT_OFF = "The run was cut off before it ended. Resume it to go on: no call is repeated."
_CANCELLED = "serve.cancelled"
_SETTLING = (entries.Answer.kind, entries.End.kind, ERASED)
_SESSION_ID = re.compile(r"[!-~]{1,256}")
_RUN_ID = re.compile(r"[0-9a-z]{16}")


@dataclass(frozen=True)
class Session:
    """An ADK session or an A2A context."""

    id: str
    thread: str | None
    """None once the session is deleted."""
    created: float
    format: int = FORMAT


class Report(NamedTuple):
    """A run as its own caller may see it."""

    run: str
    session: str
    request: entries.Json
    """What the protocol noted of the message that began it."""
    policy: str
    """The digest of the policy that it runs under."""
    result: RunResult | None = None
    """None while it runs, or if it was cut off."""
    card: types.FunctionCall | None = None
    """ADK's request for confirmation, if the run waits for one that the caller can be shown."""
    running: bool = False
    withdrawn: bool = False
    """Whether the caller stopped it."""


def no_such_run() -> Declined:
    return Declined(404, "You have no such run.")


class _Asking:
    """The runs whose last question is open, by reading only what the journal has gained."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self._lock = journal, threading.Lock()
        self._read_to = 0
        self._runs: dict[str, None] = {}

    def runs(self) -> list[str]:
        with self._lock:
            gained = self.journal.kinds_after(self._read_to, (entries.Question.kind, *_SETTLING))
            for seq, run, kind in gained:
                self._read_to = seq
                if kind in _SETTLING:
                    self._runs.pop(run, None)
                else:
                    self._runs[run] = None
            return list(self._runs)


class Records:
    def __init__(self, agent: str, state_dir: Path) -> None:
        self._agent, self.state_dir = agent, state_dir
        self._asking: _Asking | None = None

    @property
    def journal(self) -> Journal:
        return shared_journal(self.state_dir, create=True)

    def owner(self, caller: str) -> str:
        return json.dumps({"service": self._agent, "user": caller})

    def _kind(self, caller: str) -> str:
        return f"serve.{hashlib.sha256(self.owner(caller).encode()).hexdigest()[:32]}"

    def session(self, caller: str, id: str) -> Session | None:
        if not _SESSION_ID.fullmatch(id):
            raise Declined(400, "A session's id is at most 256 ASCII characters, with no spaces.")
        row = self.journal.ledger.get(self._kind(caller), id)
        session = None if row is None else _session_from(row)
        return session if session and session.thread else None

    def sessions(self, caller: str) -> list[Session]:
        """Return the caller's sessions, the latest first."""
        found = map(_session_from, self.journal.ledger.every(self._kind(caller)))
        return sorted((each for each in found if each.thread), key=lambda each: -each.created)

    def open_session(self, caller: str, id: str) -> tuple[Session, bool]:
        """Return the session, and whether it is new."""
        with self.journal.ledger.hold():
            if found := self.session(caller, id):
                return found, False
            session = Session(id, store.new_id(), time.time())
            self.journal.amend([(self._kind(caller), id, asdict(session))], durable=False)
        return session, True

    def delete_session(self, caller: str, session: Session) -> None:
        """Its runs stay in the journal, since a caller may not erase the record of what it did."""
        self.journal.amend([(self._kind(caller), session.id, asdict(Session(session.id, None, 0)))])

    def runs(self, session: Session) -> list[tuple[float, str]]:
        """Return when each run of a session last began a step, and its id, the oldest first."""
        assert session.thread is not None
        return [(row["time"], row["run"]) for row in store.members(self.journal, session.thread)]

    def note(self, session: Session, request: entries.Json) -> entries.Json:
        """Make what is recorded with a run, so that its session can be found again."""
        place = {"service": self._agent, "session": session.id, "thread": session.thread}
        return {"format": FORMAT, **place, "request": request}

    def any_history(self, run: str) -> entries.RunHistory | None:
        """Return a run of this service, whoever's it is, unless it is erased or went with its session."""
        journal = self.journal
        try:
            if not _RUN_ID.fullmatch(run) or journal.find(run) != run:
                return None
        except UnknownRun:
            return None
        history = entries.load_run(journal, run)
        start = history.start
        if history.erased or start.principal is None or CONTEXT_KEY not in start.context:
            return None
        noted = _readable(start.context[CONTEXT_KEY], f"run {run}")
        if start.deferred:  # It has no owner, and the caller's other sessions may have queued it too.
            return history if noted["service"] == self._agent else None
        if start.owner != self.owner(start.principal):
            return None
        session = self.session(start.principal, noted["session"])
        return history if session and session.thread == noted["thread"] else None

    def history(self, caller: str, run: str) -> entries.RunHistory:
        history = self.any_history(run)
        if history is None or history.start.principal != caller:
            raise no_such_run()
        return history

    def waiting(self) -> Iterator[entries.RunHistory]:
        """Give the runs of this service that have an open question, the longest waiting first."""
        journal, asking = self.journal, self._asking
        if asking is None or asking.journal is not journal:
            asking = self._asking = _Asking(journal)
        for run in asking.runs():
            try:
                history = self.any_history(run)
            except JournalError as error:
                logger.error("A question is not listed: %s", error)
                continue
            if history and history.question:
                yield history

    def abandon(self, history: entries.RunHistory) -> None:
        """End a run that was cut off, for its own caller. The note counts only if the end comes next."""
        start, note = history.start, {"format": FORMAT, "after": history.entries[-1].seq}
        self.journal.amend([(_CANCELLED, history.run, note)], durable=False)
        abandon(history.run, self.state_dir, start.owner, str(start.principal))

    def report(self, history: entries.RunHistory, *, labelled: bool) -> Report:
        """Say how a run stands. A question, a queued call or with `labelled` a label takes a replay."""
        noted, end, result = history.start.context[CONTEXT_KEY], history.end, None
        report = Report(history.run, noted["session"], noted["request"], history.start.policy_digest)
        report = report._replace(withdrawn=self._was_withdrawn(history))
        if end is None and history.question is None:
            if self._is_held(history.run):
                return report._replace(running=True)
            now = entries.load_run(self.journal, history.run)  # Its holder may have just ended it.
            return report if now.status == history.status else self.report(now, labelled=labelled)
        if labelled or end is None or any(call.entry.queued for call in history.calls):
            with suppress(ResumeError, PolicyError):
                result = replay(history).result
        if end is not None and (result is None or (result.status, result.answer) != (end.status, end.output)):
            result = RunResult(history.run, end.status, end.output, error=end.error)
        return self._with_result(report, result)

    def ended(self, report: Report, result: RunResult) -> Report:
        """Say how a run stands that this process has just left, as any later look at it will."""
        history = entries.load_run(self.journal, result.run)
        if history.end is None and result.status != "paused":
            # The journal failed. The run can be resumed, and its error names the server's folders and hosts.
            return report._replace(result=None)
        return self._with_result(report._replace(withdrawn=self._was_withdrawn(history)), result)

    def _with_result(self, report: Report, result: RunResult | None) -> Report:
        pending = result and result.pending
        if not pending or not confirmation.can_be_confirmed(pending):
            return report._replace(result=result)
        card = confirmation.confirmation(pending, f"camel-{report.run}", self.state_dir)
        return report._replace(result=result, card=card)

    def _was_withdrawn(self, history: entries.RunHistory) -> bool:
        refused = ("reject", history.start.principal)
        if history.end is None:
            return False
        if history.end.status == "denied":
            note = self.journal.ledger.get(_CANCELLED, history.run)
            if note is not None and _readable(note, "a cancellation")["after"] == history.entries[-2].seq:
                return True
        return any(
            (isinstance(entry, entries.Steer) and entry.action == "abort")
            or (isinstance(entry, entries.Answer) and (entry.answer, entry.approver) == refused)
            for entry in history.entries
        )

    def _is_held(self, run: str) -> bool:
        """Another process that shares the journal may be at work on it."""
        try:
            with self.journal.hold(run):
                return False
        except Busy:
            return True


def _session_from(row: entries.Json) -> Session:
    return Session(**_readable(row, "a session"))


def _readable(stored: entries.Json, what: str) -> entries.Json:
    if stored["format"] > FORMAT:
        raise JournalError(f"{what} was stored by a newer camel-deep. Upgrade to read it.")
    return stored
