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
from decimal import Decimal
from typing import TYPE_CHECKING, Self

from camel_deep.audit import entries
from camel_deep.audit.errors import JournalError
from camel_deep.audit.values import Unrecordable
from camel_deep.labels import CLEAN, Label, Part, Shaped, join
from camel_deep.plan.host import HostCall
from camel_deep.policy import Decision, Explanation, Request
from camel_deep.runtime.gating.arguments import Bound
from camel_deep.runtime.gating.books import Books, Standing
from camel_deep.runtime.gating.controls import least_label
from camel_deep.runtime.gating.gate import Gated, Unrecorded, with_reasons
from camel_deep.runtime.gating.journalled import JournalGate, not_run
from camel_deep.runtime.gating.provenance import label_of
from camel_deep.runtime.gating.record import Entry
from camel_deep.runtime.recording import deferred, steps
from camel_deep.runtime.recording.tape import Refused, Tape
from camel_deep.tools.base import ToolRun

if TYPE_CHECKING:
    from camel_deep.audit.ledger import Change
    from camel_deep.runtime.report import Reporter

_FOR_A_PLANNER = ("observe", "use_skill")
_NOT_QUEUED = "It is not queued: going on would tell the plan of earlier calls that held more restricted data"


class ControlledGate(JournalGate):
    def attach(self, tape: Tape, reporter: Reporter) -> None:
        super().attach(tape, reporter)
        assert tape.journal is not None
        self._journal, self._lock, self._locked = tape.journal, ExitStack(), False
        # A queued call draws on the budgets of the run that queued it.
        run = self._deferred["run"] if self._deferred else tape.run
        self._books = Books(self._policy, self._journal.ledger, run)
        self._queued: set[str] = set()
        """The ids of the calls that this run has queued."""

    def twin(self) -> Self:
        gate = super().twin()
        gate._lock, gate._locked = ExitStack(), False
        return gate

    def call(self, gated: Gated, call: HostCall) -> Part | Shaped:
        self._would_tell = False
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
        self._as_made = request  # Before the label of earlier calls is joined to it.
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
        if not runs:
            return ()
        decision = decision._replace(charges=self._charges(decision))
        if not (decision.charges or decision.once):
            return ()
        charges = {budget: str(amount) for budget, amount in decision.charges}
        permit.reserved = {"budgets": charges, "once": list(decision.once)}
        return self._books.changes(request, decision)

    def _charges(self, decision: Decision) -> tuple[tuple[str, Decimal], ...]:
        """A call that a secret pushed off a budget is charged all the same, if calls can be queued.

        More would be left otherwise than had the secret not been used, and the next call would tell.
        """
        standing, charges = self._standing, dict(decision.charges)
        defers = any(rule.defer for rule in self._policy._document.rules)
        if defers and standing and standing.spent and self._tells(self._as_made, standing.label):
            for budget, amount in self._policy._decide(standing.unused().applied(self._as_made), {}).charges:
                charges[budget] = max(amount, charges.get(budget, amount))
        return tuple(sorted(charges.items()))

    # Deferring

    def _tells(self, request: Request, earlier: Label) -> bool:
        """Say whether earlier calls are more restricted than what the plan or the caller gets of this one."""
        if earlier is CLEAN:
            return False
        hidden = self._reporter.admits(label_of(request)) and not self._reporter.admits(earlier)
        return hidden or not least_label(self._policy, request).covers(earlier.selected)

    def _used_up(self, request: Request, decision: Decision) -> Label:
        """A call that was never made leaves no label, so a result cannot carry why it was not a receipt.

        Hence a plan may go on from a receipt only if the result would have been as restricted.
        """
        used = super()._used_up(request, decision)
        self._would_tell = self._tells(request, used)
        return used

    def _decide_now(self, gated: Gated, call: HostCall, bound: Bound, run: ToolRun) -> Decision:
        decision = super()._decide_now(gated, call, bound, run)
        if self._would_tell and decision.verdict == "ask" and self._policy._approval(decision.asks).defer:
            return with_reasons(decision, _NOT_QUEUED)
        return decision

    def _enter(self, line: int, request: Request, decision: Decision) -> Entry:
        entry = super()._enter(line, request, decision)
        if entry.queued is not None:
            self._queued.add(entry.queued)
        return entry

    def _defers(self, entry: Entry) -> bool:
        # What a planner is to read cannot wait.
        tool = self._gated.tool
        is_for_planner = self._gated.must_trust or (tool.labels_itself and tool.name in _FOR_A_PLANNER)
        can_wait = not (is_for_planner or self._would_tell) and self._can_show(entry)
        return can_wait and self._policy._approval(entry.decision.asks).defer

    def _queue(self, call: entries.Call, entry: Entry) -> str:
        assert self._tape.start is not None and self._bound is not None and self._gated.binder is not None
        self._tape.go_live()
        self._hold()
        once = [name for _, name in self._books.once_names(entry.request)]
        hidden = not self._reporter.admits(label_of(entry.request))
        for name in deferred.names_of(self._tape.start, call, hidden):
            earlier = deferred.still_queued(self._journal, name, time.time())
            if earlier is None:
                break
            # A plan that makes one call twice means two, unless `once_per` says that they are one.
            if once or earlier not in self._queued:
                return earlier
        made = self._call._replace(conditions=self._bound.request.conditions)
        context = {"counts": self._counts, "once": once, "exposed": self.acting.exposed}
        binder, question = self._gated.binder, self._question(entry, "approval")
        return deferred.enqueue(
            self._journal, self._tape, name, made, binder, entry.request, call, question, context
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
