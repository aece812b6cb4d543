"""A worker's side of the relay: it plays the run up to one task, does that, and hands it back."""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

from camel_deep.audit import entries
from camel_deep.audit.errors import Conflict
from camel_deep.plan.host import Halt, HostError
from camel_deep.runtime.bridge import Aborted
from camel_deep.runtime.recording.tape import Choice, Given, Refused
from camel_deep.runtime.steering import Helm, Steering
from camel_deep.runtime.team.relay import Relay, handback
from camel_deep.runtime.team.sender import ABORT
from camel_deep.runtime.team.stops import TaskStopped

if TYPE_CHECKING:
    from camel_deep.audit.journal import Journal
    from camel_deep.runtime.run import Run

T = TypeVar("T")


class Over(Halt):
    """The handover is over, so this worker has no more to do in the run."""


class Relieved(Exception):
    """The task goes on without this worker."""


class Shift(Relay):
    def __init__(self, run: Run, handover: entries.Handover, leaving: threading.Event) -> None:
        super().__init__(run)
        self._handover, self._leaving = handover, leaving
        assert run.roster is not None and run.roster.config.temporal is not None
        self._most_claims = run.roster.config.temporal.retry_max_attempts
        self._claimed = False
        self._in_flight: set[int] = set()

    def around(self, work: Callable[[], T]) -> T:
        self._place += 1
        if self._place != self._handover.place:
            return work()
        try:
            self._claim()
            self._do(work)
        except Exception as error:
            raise Aborted(error) from None  # Or the root's plan would take it for the task's failure.
        finally:
            self._claimed = False
        raise Over

    def _do(self, work: Callable[[], object]) -> None:
        back = entries.Handback(id=self._handover.id, how="ended")
        try:
            work()
        except TaskStopped as stopped:
            back.error = stopped.ending.error
        except (Aborted, Refused):
            raise
        except (Halt, HostError):
            pass  # The root's process comes to the same from the record.
        if self._tape.broken:
            raise Aborted(Relieved("another has written to the run, or the journal cannot be written"))
        if self._tape.question is not None:
            back.how = "paused"
        self._tape.write_times()
        self._tape.append(back, durable=True)

    def before(self, step: entries.Entry | None) -> None:
        if not self._claimed:
            raise self._tape.diverged("it goes beyond its record before it comes to the task")
        if isinstance(step, entries.Call) and self._leaving.is_set() and not self._in_flight:
            raise Aborted(Relieved("this worker is shutting down"))
        match step:
            case entries.Call(decision="allow", delegates=False):
                self._in_flight.add(step.call)
            case entries.Answer(answer="approve" | "retry", refusal=None):
                self._in_flight.add(step.call)
            case entries.Result():
                self._in_flight.discard(step.call)

    def _claim(self) -> None:
        tape, claim = self._tape, entries.Claim(id=self._handover.id, worker=_name())
        while not self._claimed:
            if is_over(history := self._catch_up(), self._handover):
                raise Over
            # The server counts attempts too, but it could hand a task out without end.
            earlier = sum(isinstance(e, entries.Claim) and e.id == claim.id for e in history.entries)
            if earlier >= self._most_claims:
                raise Refused(f"it has been taken {earlier} times\nhelp: check retry_max_attempts")
            try:
                tape.append(claim, durable=False)
            except Conflict:
                continue
            self._claimed = True
        if self._handover.reply and tape.question is not None:
            question, choice, approver = self._handover.reply
            if question == tape.question.id:
                tape.given = Given(cast(Choice, choice), approver)


class RelayedHelm(Helm):
    """Reads an abort from the journal, where the Temporal server can neither forge it nor hold it up."""

    def __init__(self, journal: Journal, handover: entries.Handover) -> None:
        super().__init__(Steering())
        self._ledger, self._id = journal.ledger, handover.id

    @property
    def aborted(self) -> bool:
        return self._ledger.get(ABORT, self._id) is not None


def is_over(history: entries.RunHistory, handover: entries.Handover) -> bool:
    return history.end is not None or handback(history, handover) is not None


def _name() -> str:
    return f"{os.getpid()}@{socket.gethostname()}"
