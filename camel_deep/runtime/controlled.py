"""The gate of a recorded run whose policy has budgets, `once_per` or `defer`.

The ledger is locked from before it is read until the entry that permits the call is written, and the
reservation is in that entry's commit. So there is a reservation exactly when there is a permission,
whatever crashes, and a run that is resumed finds both. It is never locked while a person or a tool works.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from camel_deep.audit import entries
from camel_deep.audit.errors import JournalError
from camel_deep.audit.values import Unrecordable
from camel_deep.labels import Part, Shaped, join
from camel_deep.plan.host import HostCall
from camel_deep.policy import Decision, Explanation, Request
from camel_deep.runtime import deferred, steps
from camel_deep.runtime.books import Books, Standing
from camel_deep.runtime.gate import Gated, Unrecorded
from camel_deep.runtime.journalled import JournalGate, not_run
from camel_deep.runtime.provenance import label_of
from camel_deep.runtime.record import Entry
from camel_deep.runtime.tape import Refused, Tape

if TYPE_CHECKING:
    from camel_deep.audit.ledger import Change
    from camel_deep.runtime.report import Reporter


class ControlledGate(JournalGate):
    def attach(self, tape: Tape, reporter: Reporter) -> None:
        super().attach(tape, reporter)
        assert tape.journal is not None
        self._journal, self._lock, self._locked = tape.journal, ExitStack(), False
        # A queued call draws on the budgets of the run that queued it.
        run = self._deferred["run"] if self._deferred else tape.run
        self._books = Books(self._policy, self._journal.ledger, run)

    def call(self, gated: Gated, call: HostCall) -> Part | Shaped:
        self._gated = gated
        try:
            return super().call(gated, call)
        finally:
            self._unlock()

    def _hold(self) -> None:
        if not self._locked:
            self._lock.enter_context(self._journal.ledger.hold())
            self._locked = True

    def _unlock(self) -> None:
        self._locked = False
        self._lock.close()

    def _stand(self, call: HostCall, request: Request) -> Standing:
        if self._tape.peek() is not None:
            return super()._stand(call, request)
        assert self._controls is not None
        sources = self._controls.sourced.sources(call.arguments)
        self._hold()
        return self._books.standing(request, sources)

    def _write_call(self, call: entries.Call, entry: Entry) -> None:
        try:
            changes = self._reservation(call, entry.request, entry.decision, call.decision == "allow")
            if call.decision == "ask" and self._defers(entry):
                call.queued = self._queue(call, entry)
            durable = call.decision == "allow" or call.queued is not None
            self._tape.write(call, not_run(entry.request), durable, changes)
        except (JournalError, Unrecordable) as error:
            self._tape.broken = True
            raise Unrecorded(f"{not_run(entry.request)}: {error}") from None
        finally:
            self._unlock()

    def _reservation(
        self, permit: entries.Call | entries.Answer, request: Request, decision: Decision, runs: bool
    ) -> Sequence[Change]:
        if not (runs and (decision.charges or decision.once)):
            return ()
        charges = {budget: str(amount) for budget, amount in decision.charges}
        permit.reserved = {"budgets": charges, "once": list(decision.once)}
        return self._books.changes(request, decision)

    # Deferring

    def _defers(self, entry: Entry) -> bool:
        # What a planner is to read cannot wait.
        can_wait = not self._gated.must_trust and self._can_show(entry)
        return can_wait and self._policy.approval(entry.decision.asks).defer

    def _queue(self, call: entries.Call, entry: Entry) -> str:
        assert self._tape.start is not None and self._bound is not None and self._gated.binder is not None
        self._tape.go_live()
        self._hold()
        name = deferred.name_of(self._tape.start, call)
        if earlier := deferred.still_queued(self._journal, name, time.time()):
            return earlier
        made = self._call._replace(conditions=self._bound.request.conditions)
        once = [name for _, _, name in self._books.once_names(entry.request)]
        context = {"counts": self._counts, "once": once}
        question = self._question(entry, "approval")
        return deferred.enqueue(
            self._journal, self._tape, made, self._gated.binder, entry.request, call, question, context
        )

    # Answering

    def _write_answer(self, answer: entries.Answer, entry: Entry, waited: bool) -> None:
        """Other runs have gone on meanwhile, so an approved call is judged against the ledger of now."""
        shown = self._standing
        if shown is None or answer.answer not in ("approve", "retry"):
            return super()._write_answer(answer, entry, waited)
        if answer.answer == "retry":  # It holds its reservation already.
            self._standing = shown.unused()
            try:
                return super()._write_answer(answer, entry, waited)
            finally:
                self._standing = shown
        try:
            self._hold()
            self._standing = now = self._books.standing(entry.request, shown.sources)
            decision = self._decision_now(entry)
            refusal = decision.explanation if decision.verdict == "deny" else self._repeat(entry, shown, now)
            if refusal is None:
                self._check_approver(decision.asks, answer.approver)
            else:
                decided = join(refusal.decided, now.label)
                answer.refusal = steps.pack_explanation(replace(refusal, decided=decided))
            changes = self._reservation(answer, entry.request, decision, refusal is None)
            self._tape.write(answer, not_run(entry.request), True, changes)
        except JournalError as error:
            self._tape.broken = True
            raise Unrecorded(f"{not_run(entry.request)}: {error}") from None
        finally:
            self._standing = shown
            self._unlock()

    def _repeat(self, entry: Entry, shown: Standing, now: Standing) -> Explanation | None:
        """Nobody approves a second payment unknowingly."""
        tool = entry.request.tool.name
        if self._deferred:
            if now.repeated and not self._tape.repeat:
                raise Refused(
                    f"nothing was done: a call to {tool} with the same once_per values has already run, "
                    f"from run {min(now.repeated.values())}\n"
                    "help: reject this one. To do it a second time, approve with --repeat or repeat=True"
                )
        elif now.repeated.items() - shown.repeated.items():
            text = f"{tool} is denied: a call with the same once_per values ran while this one waited"
            return Explanation(
                f"{text}\nhelp: to do it a second time, start a new run",
                text,
                decided=label_of(entry.request),
            )
        return None
