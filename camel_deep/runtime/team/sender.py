"""The root's side of the relay: it hands a task over, waits, and plays what the worker recorded."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, NoReturn, TypeVar

from camel_deep.audit import entries
from camel_deep.audit.errors import JournalError
from camel_deep.runtime.endings import NOTHING_RAN, Ending
from camel_deep.runtime.events import Notice
from camel_deep.runtime.gating.gate import Unrecorded
from camel_deep.runtime.recording.tape import Refused
from camel_deep.runtime.team.relay import Relay, handback, handovers, workspace_of
from camel_deep.runtime.team.stops import TaskStopped
from camel_deep.temporal.config import check_installed
from camel_deep.temporal.ticket import Ticket

if TYPE_CHECKING:
    from camel_deep.runtime.run import Setup
    from camel_deep.runtime.team.crew import Crew
    from camel_deep.temporal.caller import Trouble

T = TypeVar("T")

ABORT = "abort"
"""The kind of the ledger row by which a handover's worker learns of an abort."""

_POLL_SECONDS = 0.05
_LOOK_SECONDS = 0.5
_NOTICE_SECONDS = 3.0
_WITHOUT_EFFECT = (entries.Answer, entries.Question, entries.Steer, entries.Timeout, entries.Turn)


def use_workers(crew: Crew, setup: Setup) -> None:
    """Raises ValueError if workers could not share the run."""
    tape = crew.run.tape
    if tape is not None and tape.journal is None:
        return  # A replay needs only the record.
    check_installed()
    if setup.state_dir is None:
        raise ValueError("workers take a run from its journal\nhelp: pass the state_dir= that they have")
    workspace = workspace_of(setup)
    if tape is not None:
        tape.relay = Sender(crew, setup, workspace)


class Sender(Relay):
    def __init__(self, crew: Crew, setup: Setup, workspace: entries.Json) -> None:
        super().__init__(crew.run)
        assert crew.roster.config.temporal is not None
        self._config, self._task_seconds = crew.roster.config.temporal, crew.roster.config.timeout_seconds
        self._caller, self._helm, self._workspace = crew.bridge.root, setup.turn.helm, workspace
        self._playing, self._is_resumed = False, self._tape.history is not None
        self._last: entries.Handback | None = None
        self._given_up: Unrecorded | None = None
        self._told: set[str] = set()

    def around(self, work: Callable[[], T]) -> T:
        self._place += 1
        self._have_it_done()
        self._playing = True
        try:
            return work()
        except TaskStopped as stopped:
            if stopped.ending.status == "failed" and self.has_news:
                self._tape.drop_rest()  # The limit on time may strike sooner here than it did there.
            raise
        except Refused as refusal:
            if self._is_resumed:
                raise
            self._give_up(str(refusal).partition("\n")[0], "give the workers the same tools and release")
        finally:
            self._playing = False

    def before(self, step: entries.Entry | None) -> None:
        if self._given_up is not None:
            raise self._given_up
        if self._playing and not isinstance(step, _WITHOUT_EFFECT):
            # The limit on time struck there, and has not here.
            error = (self._last and self._last.error) or "The worker stopped before the end of the task."
            raise TaskStopped(Ending("failed", NOTHING_RAN, error))

    def pass_on(self, answer: entries.Answer) -> entries.Answer | None:
        """A tool runs only in the process that records its permission, after a last look at the world."""
        if not self._playing or answer.answer == "reject":
            return None
        if answer.id is not None:
            self._hand_over([answer.id, answer.answer, answer.approver])
        return self._tape.take(entries.Answer) or self._give_up("no worker took the answer", "give it again")

    def _have_it_done(self) -> None:
        tape, earlier = self._tape, handovers(self._tape, self._place)
        self._last = handback(tape.history, earlier[-1]) if earlier else None
        if earlier and self._last is None:
            asked = tape.question
            self._await(earlier[-1])
            if tape.given is not None and tape.question != asked:
                raise Refused(f"nothing was done in run {tape.run}: that question was already answered")
        if tape.question is None and (self._last is None or self._last.how != "ended"):
            self._hand_over(None)

    def _hand_over(self, reply: list[str] | None) -> None:
        handover = entries.Handover(id=os.urandom(16).hex(), place=self._place, key=os.urandom(32).hex())
        handover.workspace, handover.reply = self._workspace, reply
        self._caller.check_cancelled()
        try:
            self._tape.write_times()
            self._tape.append(handover, durable=False)
        except JournalError as error:
            self._give_up(f"it cannot be recorded: {error}", "put that right")
        if trouble := self._await(handover):
            self._give_up(trouble.cause, trouble.help)

    def _await(self, handover: entries.Handover) -> Trouble | None:
        """Wait until the handover is over, withdrawing it if need be, and take in its steps."""
        from camel_deep.temporal import caller

        ticket = Ticket(self._tape.run, handover.id, bytes.fromhex(handover.key), self._config)
        try:
            try:
                trouble = self._watch(handover, ticket)
            except BaseException:
                with suppress(JournalError):
                    self._withdraw(handover)
                caller.recall(ticket)
                raise
            if handback(self._tape.history, handover) is None:
                self._withdraw(handover)
                caller.recall(ticket)
                self._catch_up()
        except JournalError as error:
            self._give_up(f"its record cannot be used: {error}", "put that right")
        self._last, self.has_news = handback(self._tape.history, handover), True
        assert self._last is not None
        return trouble if self._last.how == "withdrawn" else None

    def _watch(self, handover: entries.Handover, ticket: Ticket) -> Trouble | None:
        """Return when the journal says that it is over, or when it should be withdrawn."""
        from camel_deep.temporal import caller

        config, began = self._config, monotonic()
        closed = caller.call(ticket, self._run.policy.digest)
        moved_at, looked_at, seen, aborted = began, began, 0, False
        self._told.clear()
        try:
            while True:
                futures.wait([closed], _POLL_SECONDS)
                self._caller.check_cancelled()
                trouble, now = closed.result() if closed.done() else None, monotonic()
                if not aborted and self._helm is not None and self._helm.aborted:
                    self._journal.amend([(ABORT, handover.id, {"version": 1})])
                    aborted = True
                elif trouble is None and now < looked_at + _LOOK_SECONDS:
                    continue
                looked_at, kind = now, self._journal.last_kind(ticket.run)
                taken = kind != entries.Handover.kind
                late = now > moved_at + (self._longest_silence() if taken else config.idle_timeout_seconds)
                if trouble or late or kind == entries.Handback.kind or (taken and not seen):
                    if handback(self._catch_up(), handover):
                        return None
                    if taken and self._tape.last != seen:
                        moved_at, seen, late = now, self._tape.last, False
                if aborted and not taken:
                    return None
                if trouble and (trouble.lasting or late or not taken):
                    return trouble
                if late:
                    return caller.SILENT if taken else caller.no_worker(config)
                if trouble:
                    self._tell(f"Still waiting for the worker, though {trouble.cause}")
                    closed = caller.call(ticket, self._run.policy.digest, after=_LOOK_SECONDS * 2)
                elif not taken and now > began + _NOTICE_SECONDS:
                    self._tell(f"Waiting for a worker on the queue {config.task_queue}")
        finally:
            closed.cancel()

    def _tell(self, line: str) -> None:
        if line not in self._told:
            self._told.add(line)
            self.has_news = True
            self._run.reporter.tell(Notice(line), self._run.everything())

    def _longest_silence(self) -> float:
        """The server should report a lost worker well before this, but it need not be honest or up."""
        waits = self._config.heartbeat_timeout_seconds + self._config.idle_timeout_seconds
        return waits + (self._task_seconds or float("inf"))

    def _withdraw(self, handover: entries.Handover) -> None:
        """It names no entry before it, so that a busy worker cannot keep ahead of it."""
        entry = entries.Handback(id=handover.id, how="withdrawn")
        self._journal.append(self._tape.run, entry.kind, *entry.split(), durable=True)

    def _give_up(self, cause: str, help: str) -> NoReturn:
        """Fail, and leave the run unfinished, so that it can be resumed."""
        self._tape.broken = True
        self._given_up = Unrecorded(
            f"A task was not finished: {cause}\nhelp: {help}. Then resume run {self._tape.run}"
        )
        raise self._given_up
