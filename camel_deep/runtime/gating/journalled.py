"""The gate of a run that has a journal. A past call is checked against it, and a new one written to it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from camel_deep.audit import entries
from camel_deep.audit.values import Packed, Unrecordable, unpack_label
from camel_deep.labels import CLEAN, Label, Part, Shaped
from camel_deep.plan.host import HostCall, HostError
from camel_deep.policy import Decision, Explanation, Request
from camel_deep.runtime.builtins import OBSERVE
from camel_deep.runtime.gating.arguments import Bound
from camel_deep.runtime.gating.books import Standing
from camel_deep.runtime.gating.gate import Gated, Unrecorded, bad_argument, refused, undecidable, with_reasons
from camel_deep.runtime.gating.outcomes import OutcomeGate
from camel_deep.runtime.gating.provenance import label_of
from camel_deep.runtime.gating.record import Entry, Pending
from camel_deep.runtime.recording import steps
from camel_deep.runtime.recording.tape import Choice, Refused, Tape
from camel_deep.tools.base import CannotWiden, Refusal, ToolRun

if TYPE_CHECKING:
    from camel_deep.runtime.report import Reporter

APPROVAL_SECONDS = 7 * 24 * 3600
"""How long a paused call can be approved, unless its rule says."""

_About = Literal["approval", "outcome"]


class _NotTheirs(Refused):
    """The rules do not admit this approver, so the question stays open."""

    def __init__(self, why: str) -> None:
        super().__init__(f"nothing was done, and the call still waits: {why}")
        self.why = why


def check_unexpired(run: str, question: entries.Question | None) -> None:
    """Raise `Refused` if it is too late to approve."""
    if question is not None and question.expires is not None and time.time() >= question.expires:
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(question.expires))
        raise Refused(
            f"the request for approval in run {run} expired at {when}\nhelp: reject it, and start a new run"
        )


class JournalGate(OutcomeGate):
    """A tool runs only straight after this process has durably written the entry that permits it."""

    def attach(self, tape: Tape, reporter: Reporter) -> None:
        self._tape = tape
        self._reporter = reporter
        self._deferred = tape.start and tape.start.deferred
        """Set if the run is one queued call."""
        if self._deferred:
            self._counts = dict(self._deferred["counts"])

    def call(self, gated: Gated, call: HostCall) -> Part | Shaped:
        self._call, self._gated = call, gated
        self._decided_here = self._permitted_here = self._reported = False
        """Whether this process wrote the call's decision, or its permission."""
        self._bound: Bound | None = None
        self._recalled: entries.Bound | None = None
        """The entry that the request in hand was taken from."""
        self._judge: Callable[[], Decision] | None = None
        self._skip_tool = False
        self._lost: Refusal | None = None
        self._raw: Packed | None = None
        decided = self._calls
        try:
            result = super().call(gated, call)
        except HostError:
            if self._calls == decided:
                self._note_skipped()
            raise
        if self._calls == decided:
            self._note_skipped()
        return result

    # Deciding

    def _bind(self, gated: Gated, call: HostCall) -> Bound:
        self._bound = super()._bind(gated, call)
        return self._bound

    def _prepare(self, gated: Gated, call: HostCall, bound: Bound) -> ToolRun:
        past, self._recalled = self._tape.peek(), None
        if not isinstance(past, entries.Bound):
            return super()._prepare(gated, call, bound)
        if self._may_run(past):
            try:
                return super()._prepare(gated, call, bound)
            except CannotWiden as error:  # What it was to act on, such as a page, ended with its process.
                self._lost = error.refusal
        # What the plan passed is checked. The rest of a past call, such as a default that is a fresh
        # id each time, is history.
        assert past.arguments is not None
        given = bound.request
        arguments, places = self._tape.codec.unpack(past.arguments), (tuple(past.paths), tuple(past.hosts))
        conditions, self._recalled = unpack_label(past.conditions), past
        if steps.labels_digest(given) != past.labels:
            # The record has the label of earlier calls too. The gate has yet to find that it must join it.
            conditions = given.conditions
            arguments = {n: Part(p.value, given.arguments.get(n, p).label) for n, p in arguments.items()}
        request = given._replace(arguments=arguments, conditions=conditions, paths=places[0], hosts=places[1])
        return ToolRun(
            bound.values, given.arguments, given.conditions, call.line, self._calls + 1, self._policy, request
        )

    def _stand(self, call: HostCall, request: Request) -> Standing:
        past = self._tape.peek()
        return steps.unpack_standing(past.standing if isinstance(past, entries.Call) else None)

    def _reserve(self, request: Request, decision: Decision) -> None:
        """It was done in the commit that permitted the call."""

    def _used_up(self, request: Request, decision: Decision) -> Label:
        if self._deferred:
            return CLEAN  # Its conditions have it.
        if self._recalled is not None:
            assert self._bound is not None
            if steps.labels_digest(self._bound.request) == self._recalled.labels:
                return CLEAN
        return super()._used_up(request, decision)

    def _decide(self, gated: Gated, call: HostCall, bound: Bound, run: ToolRun) -> Decision:
        self._judge = partial(self._decide_now, gated, call, bound, run)
        past = self._tape.peek()
        if past is None:
            return self._judge()
        # A tool's own check looks at the world, which has moved on since, so it is not repeated.
        return steps.decision_of(past) if isinstance(past, entries.Call) else Decision("allow", None)

    def _decide_now(self, gated: Gated, call: HostCall, bound: Bound, run: ToolRun) -> Decision:
        decision = super()._decide(gated, call, bound, self._informed(run))
        if decision.verdict == "ask" and self._standing is not None and self._standing.repeated:
            earlier = min(self._standing.repeated.values())
            warning = f"REPEAT: a call with the same once_per values has already run, from run {earlier}"
            decision = with_reasons(decision, warning)
        if decision.verdict == "deny" or self._tape.history is None or gated.tool.labels_itself:
            return decision
        for name, value in bound.values.items():
            if steps.stand_in_within(value, self._tape.codec.classes.stand_ins):
                problem = (
                    "it holds an object from before the run was resumed, which the record cannot restore"
                )
                help = "have tools return plain data, or classes that their signatures name"
                return bad_argument(bound.request, name, problem, help)
        return decision

    def _fields(self, request: Request) -> dict[str, Any]:
        try:
            fields = steps.bound_fields(self._tape.codec, self._call, self._bound, request)
            return fields | {"task": self.acting.task}
        except Unrecordable as error:
            raise Unrecorded(
                f"{request.tool.name} was not run: an argument cannot be recorded: {error}"
            ) from None

    def _check(self, past: entries.Bound, fields: dict[str, Any]) -> None:
        """Stop unless the plan has made the recorded call."""
        call = f"it calls {fields['tool']} on line {fields['line']}"
        if (past.tool, past.line) != (fields["tool"], fields["line"]):
            raise self._tape.diverged(f"{call}, where the record has {past.tool} on line {past.line}")
        if (past.agent, past.task) != (fields["agent"], fields["task"]):
            raise self._tape.diverged(f"{call} in another task")
        if past.given != fields["given"] and not self._deferred:  # Those come from the record itself.
            raise self._tape.diverged(f"{call} with other arguments")
        self._compare(past, fields, past.labels == fields["labels"])

    def _compare(self, past: entries.Bound, fields: dict[str, Any], same_labels: bool) -> None:
        assert past.arguments is not None
        call = f"it calls {past.tool} on line {past.line}"
        if not same_labels or past.misfit != fields["misfit"]:
            raise self._tape.diverged(f"{call} with other parameters or labels")
        shown = (steps.values_in(past.arguments), past.paths, past.hosts)
        if shown != (
            steps.values_in(fields["arguments"]),
            fields["paths"],
            fields["hosts"],
        ) and self._may_run(past):
            raise self._tape.diverged(f"{call}, and the tool would not get the arguments that were shown")

    def _may_run(self, past: entries.Bound) -> bool:
        assert self._tape.history is not None
        calls = self._tape.history.calls
        return isinstance(past, entries.Call) and calls[past.call - 1].state in ("waiting", "unknown")

    def _note_skipped(self) -> None:
        assert self._bound is not None
        fields = self._fields(self._bound.request)
        if past := self._tape.take(entries.Skipped):
            self._check(past, fields)
        else:
            self._tape.write(entries.Skipped(**fields), "the run stopped, since it cannot be recorded")

    def _enter(self, line: int, request: Request, decision: Decision) -> Entry:
        self._tally.calls += 1
        fields = self._fields(request)
        if past := self._tape.take(entries.Call):
            self._check(past, fields)
            call, decision, self._decided_at = past, steps.decision_of(past), past.time
        else:
            self._decided_at = time.time()
            call = entries.Call(
                call=self._calls,
                decision=decision.verdict,
                rule=decision.rule,
                by=self._decider(request, decision),
                counted=list(decision.counted),
                explanation=steps.pack_explanation(decision.explanation),
                asks=list(decision.asks),
                delegates=self._gated.delegates,
                standing=steps.pack_standing(self._standing),
                **fields,
            )
            self._write_call(call, Entry(self._calls, line, request, decision))
            self._decided_here = self._permitted_here = True
        entry = Entry(self._calls, line, request, decision, queued=call.queued, task=self.acting.task)
        if decision.verdict == "ask" and call.queued is None:
            entry = self._settle(entry, "approval")
        while not self._in_parallel and self._is_in_doubt(entry):
            entry = self._settle(entry, "outcome")
        self._report(entry)
        if entry.pending is not None:
            raise self._stop(entry)
        return entry

    def _report(self, entry: Entry) -> None:
        if not self._reported:
            self._reported = True
            self._reporter.decided(entry)

    @property
    def _in_parallel(self) -> bool:
        return self.turns is not None and self.turns.in_parallel

    def _run(self, gated: Gated, run: ToolRun, entry: Entry) -> Part | Shaped:
        # Other tasks took turns while the tool ran, with the call counted. Only then can a doubt show.
        while self.turns is not None and not gated.delegates:
            self.turns.follow()
            if not self._is_in_doubt(entry):
                break
            if (entry := self._settle(entry, "outcome")).pending is not None:
                raise self._stop(entry)
        return super()._run(gated, run, entry)

    def _write_call(self, call: entries.Call, entry: Entry) -> None:
        # An "ask" is synced with its answer, so that no call costs two syncs.
        self._tape.write(call, not_run(entry.request), durable=call.decision == "allow")

    def _decider(self, request: Request, decision: Decision) -> Literal["policy", "gate", "interrupt_on"]:
        if decision.verdict == "deny":
            with suppress(Exception):
                if self._judge is not None and self._policy._decide(request, self._counts).verdict == "deny":
                    return "policy"
            return "gate"
        return "interrupt_on" if decision.verdict == "ask" and decision.explanation is None else "policy"

    # Asking

    def _is_in_doubt(self, entry: Entry) -> bool:
        """Say whether an earlier process permitted this call, and left no result."""
        return (
            (entry.decision.verdict == "allow" or entry.approved is True)
            and not (self._permitted_here or self._skip_tool or entry.pending or self._gated.delegates)
            and not isinstance(self._tape.head, entries.Timeout)
            and not (isinstance(step := self._tape.head, entries.Steer) and step.call == entry.number)
            and not isinstance(self._tape.peek(), entries.Result)
            # It has no effect: it only ends the plan.
            and not (entry.request.tool.name == OBSERVE.name and self._tape.peek() is None)
        )

    def _settle(self, entry: Entry, about: _About) -> Entry:
        """Apply the recorded answer, or a new one. With neither, leave the call pending."""
        if self.turns is not None:
            self.turns.follow()
        answer = self._tape.take(entries.Answer) or self._new_answer(entry, about)
        if isinstance(answer, Entry):
            return self._pause(answer, about)
        self._skip_tool = answer.answer == "skip"
        refusal = steps.unpack_explanation(answer.refusal)
        if about == "outcome" and (refusal or answer.answer == "reject"):
            self._report(entry)  # It stays in the list as permitted, since it may have run.
            text = f"{entry.request.tool.name} was cut off, and the run was ended with its outcome unknown"
            refusal = refusal or Explanation(text, text, decided=label_of(entry.request))
            raise self._stop(entry._replace(decision=Decision("deny", None, (), refusal), approved=False))
        if refusal is not None:
            return entry._replace(decision=Decision("deny", entry.decision.rule, (), refusal), approved=False)
        return entry._replace(approved=answer.answer == "approve") if about == "approval" else entry

    def _new_answer(self, entry: Entry, about: _About) -> entries.Answer | Entry:
        """Record an answer if there is one. If not, return the entry to pause at."""
        tape, question = self._tape, self._tape.question
        waited, asked, given = not self._decided_here, entry, tape.given
        choice: Choice
        refusal = None
        if question is not None and question.call != entry.number:
            raise tape.diverged("it stopped at another call than the one that it asked about")
        if tape.given is not None:
            (choice, approver), tape.given = tape.given, None
            if choice in ("approve", "retry"):
                self._check_approver(entry.decision.asks, approver, timed=choice == "approve")
        elif about == "approval" and (self._ask is not None or not self._can_show(entry)):
            check_unexpired(tape.run, question)
            if self._ask is None:
                entry, approver = _unshowable(entry), self.people.answering
            else:
                entry, approver = self._answered(entry, self._decided_at)
            if entry.approved is None:
                return entry
            choice = "approve" if entry.approved else "reject"
            refusal = entry.decision.explanation if entry.decision.verdict == "deny" else None
        else:
            return entry
        if choice == "approve":
            check_unexpired(tape.run, question)
        self._caller.check_cancelled()
        answer = entries.Answer(
            call=entry.number,
            id=question.id if question else None,
            answer=choice,
            approver=approver,
            refusal=steps.pack_explanation(refusal),
        )
        if tape.relay is not None and (recorded := tape.relay.pass_on(answer)):
            return recorded
        try:
            self._write_answer(answer, entry, waited)
        except _NotTheirs as error:
            if given is not None:
                raise
            return asked._replace(decision=with_reasons(asked.decision, *error.why.splitlines()))
        tape.question, self._permitted_here = None, True
        return answer

    def _check_approver(self, asks: Sequence[str], approver: str, timed: bool = True) -> None:
        waited = time.time() - self._decided_at if timed else 0
        if why := self.people.refusal(self._policy, asks, approver, waited):
            raise _NotTheirs(why)

    def _write_answer(self, answer: entries.Answer, entry: Entry, waited: bool) -> None:
        if waited and answer.answer in ("approve", "retry"):
            decision = self._decision_now(entry)
            if decision.verdict == "deny":
                answer.refusal = steps.pack_explanation(decision.explanation)
            else:
                self._check_approver(decision.asks if answer.answer == "approve" else (), answer.approver)
        self._tape.write(answer, not_run(entry.request), durable=True)

    def _can_show(self, entry: Entry) -> bool:
        with suppress(ValueError):
            return bool(self._reporter.approval(entry, for_approver=True))
        return False

    def _decision_now(self, entry: Entry) -> Decision:
        """Judge a call that has waited as if it were new. An answer never exceeds the rules or the record."""
        if self._lost is not None:
            return refused(self._lost)
        request, past = entry.request, self._tape.history.calls if self._tape.history else []
        for name, (_, label) in request.arguments.items() if entry.number <= len(past) else ():
            if not past[entry.number - 1].arguments[name].label.covers(label):
                problem = "a file that it names has got a stricter label since the call was decided"
                return bad_argument(request, name, problem, "start a new run")
        if entry.number <= len(past) and not past[entry.number - 1].conditions.covers(request.conditions):
            text = f"{request.tool.name} is denied: what it can see has got a stricter label since the call "
            text += "was decided\nhelp: start a new run"
            return refused(Refusal(text, text, label_of(request)))
        shared = self._counts
        if self._reported:  # It has been counted, and must not stand in its own way.
            self._counts = {rule: n - (rule in entry.decision.counted) for rule, n in shared.items()}
        try:
            assert self._judge is not None
            return self._judge()
        except Exception as error:
            return undecidable(request, error)
        finally:
            self._counts = shared

    def _question(self, entry: Entry, about: _About) -> entries.Question:
        expires = None
        if about == "approval":
            lasts = self._policy._approval(entry.decision.asks).expires
            expires = time.time() + APPROVAL_SECONDS if lasts is None else self._decided_at + lasts
        question = entries.Question(call=entry.number, id=os.urandom(16).hex(), about=about, expires=expires)
        asked = entry._replace(pending=Pending(question.id, about, expires))
        question.text = self._reporter.approval(asked, for_approver=self._can_show(asked)).text
        return question

    def _pause(self, entry: Entry, about: _About) -> Entry:
        tape = self._tape
        if tape.question is None:
            if self.turns is not None:
                self.turns.let_others_finish()
            question = self._question(entry, about)
            tape.write(question, not_run(entry.request), durable=True)
            tape.question = question
        return entry._replace(pending=Pending(tape.question.id, about, tape.question.expires))


def not_run(request: Request) -> str:
    return f"{request.tool.name} was not run, since the decision cannot be recorded"


def _unshowable(entry: Entry) -> Entry:
    text = f"{entry.request.tool.name} is denied: it needs approval, and an argument is too long to show"
    explanation = Explanation(text, text, decided=label_of(entry.request))
    return entry._replace(decision=Decision("deny", entry.decision.rule, (), explanation), approved=False)
