"""The one place where a plan's call becomes an effect: bind, decide, record, run, label."""

from __future__ import annotations

import copy
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

from camel_deep.labels import CLEAN, Label, Part, Shaped, Trust, join, join_all
from camel_deep.plan.host import Halt, HostCall, HostError
from camel_deep.policy import Decision, Explanation, Policy, Request, ToolFacts
from camel_deep.policy.mounts import command_sees
from camel_deep.runtime.gating.approvers import People
from camel_deep.runtime.gating.arguments import Binder, Bound
from camel_deep.runtime.gating.books import Standing
from camel_deep.runtime.gating.completed import CompletedWrites
from camel_deep.runtime.gating.controls import Controls, has_controls, joined
from camel_deep.runtime.gating.provenance import in_words, label_of, marked_on
from camel_deep.runtime.gating.record import Entry, Record
from camel_deep.runtime.result import RECEIPT, Approved
from camel_deep.text import printable
from camel_deep.tools.base import CannotWiden, Refusal, Tool, ToolRun

if TYPE_CHECKING:
    from camel_deep.runtime.course import Course
    from camel_deep.runtime.gating.closure import Watch
    from camel_deep.runtime.team.turns import Turns
    from camel_deep.tools.files.named import NamedFiles

_PLAIN = frozenset({str, int, float, bool, list, dict, type(None)})


class Stopped(Halt):
    """The gate did not let a call run: it was denied, refused by a person, or awaits one."""

    def __init__(self, entry: Entry, decided: Label) -> None:
        self.entry = entry
        self.decided = decided
        """All that had a part in it."""


class Unrecorded(Halt):
    """The record could not be written."""


class Caller(Protocol):
    """How the gate reaches the program that started the run."""

    def check_cancelled(self) -> None:
        """Raise a `Halt` if the caller has given up."""

    def wait(self, awaitable: Awaitable[Any]) -> Any:
        """Block until `awaitable` is done, and return its result."""


class Acting(NamedTuple):
    """Whose calls a gate is judging."""

    agent: str = "main"
    task: int | None = None
    """The number of the call of `task` that the agent is working on."""
    exposed: bool = False
    """Whether it is exposed or works for one that is. All that it does is then untrusted."""


@dataclass(slots=True)
class _Tally:
    calls: int = 0


class Gated:
    """A tool, with what the policy says about it."""

    def __init__(
        self, tool: Tool, facts: ToolFacts, must_trust: tuple[str, ...] = (), delegates: bool = False
    ) -> None:
        self.delegates = delegates
        """It is `task`: it has no effect of its own, and the names of its arguments must be trusted."""
        self.overlaps = False
        """Whether other tasks may go on while it runs."""
        self.tool = tool
        self.facts = facts
        self.must_trust = must_trust
        """The arguments that a planner will read. No policy can admit untrusted data to them."""
        self.binder: Binder | None = None
        self.files: NamedFiles | None = None
        """Set for a host tool that takes paths."""


class Gate:
    """Mediates every call of one run. Each agent at work has a twin of it, and they keep one count."""

    def __init__(
        self,
        policy: Policy,
        record: Record,
        caller: Caller,
        ask: Callable[[Entry], object] | None = None,
        completed: CompletedWrites | None = None,
        interrupted: frozenset[str] = frozenset(),
    ) -> None:
        """A call of a tool in `interrupted` needs approval even if the policy allows it."""
        self._interrupted = interrupted
        self._policy = policy
        self._record = record
        self._caller = caller
        self._ask = ask
        self._completed = completed
        self.acting = Acting()
        self.turns: Turns | None = None
        self.watch: Watch | None = None
        self.course: Course | None = None
        self._tally = _Tally()
        self._counts: dict[str, int] = {}
        self._counted: dict[str, Label] = {}
        """What decided each count, and so has a part in any denial."""
        self.people = People()
        self._controls = Controls(policy) if has_controls(policy) else None
        self._standing: Standing | None = None
        """That of the call in hand, if a control applies to its tool."""

    @property
    def _calls(self) -> int:
        return self._tally.calls

    def twin(self) -> Self:
        """Return a gate with the same counts, books and record, which can have another call in hand."""
        return copy.copy(self)

    def for_agent(
        self, acting: Acting, completed: CompletedWrites | None, interrupted: frozenset[str]
    ) -> Self:
        """Return the twin for a delegate. What needs approval here does there too."""
        gate = self.twin()
        gate.acting, gate._completed, gate._interrupted = acting, completed, self._interrupted | interrupted
        return gate

    def allows_freely(self, request: Request) -> bool:
        """Say whether a call would run with nobody asked and nothing used up. Nothing is recorded."""
        if request.tool.name in self._interrupted or self._policy._is_stateful(request.tool):
            return False
        decision = self._policy._decide(request, {})
        return decision.verdict == "allow" and not decision.counted

    def call(self, gated: Gated, call: HostCall) -> Part | Shaped:
        """Run one call if the policy permits it. Raises `Stopped` if not, and `HostError` if it fails."""
        self._caller.check_cancelled()
        if self.course is not None:
            # Tasks that run side by side cannot be called off and then planned again.
            self.course.check(steers=self.turns is None or not self.turns.in_parallel)
        controls, self._standing = self._controls, None
        completed = self._completed if gated.facts.effect == "write" else None
        is_store = gated.tool.labels_itself and bool(gated.facts.paths)
        try:
            bound = self._bind(gated, call)
            if completed is not None and not (bound.misfit or bound.unusable):
                could_run = cache(partial(self._could_run, gated, call, bound))
                is_free = partial(self.allows_freely, bound.request)
                stores = is_store or gated.files is not None
                earlier, compared = completed.take(self._policy, bound.request, stores, could_run, is_free)
                if earlier is not None:
                    if gated.tool.on_repeat is not None:
                        gated.tool.on_repeat(bound.request, earlier.value)
                    return earlier
                if compared is not CLEAN:
                    call = call._replace(conditions=join(call.conditions, compared))
                    bound = self._bind(gated, call)
            run = self._prepare(gated, call, bound)
            if controls is not None and self._policy._is_stateful(gated.facts):
                self._standing = self._stand(call, run.request)
                run = self._informed(run)
            decision = self._decide(gated, call, bound, run)
            asks = decision.verdict == "ask" and not bound.misfit
            if asks and (used_up := self._used_up(run.request, decision)) is not CLEAN:
                bound = self._bind(gated, call._replace(conditions=join(call.conditions, used_up)))
                run = self._informed(self._prepare(gated, call, bound))
                decision = self._decide(gated, call, bound, run)
            request = run.request
        except Exception as error:
            parts = {
                name: Part(v, join(label, call.conditions)) for name, (v, label) in call.arguments.items()
            }
            request = Request(gated.facts, parts, call.conditions, agent=self.acting.agent)
            raise self._stop(self._enter(call.line, request, undecidable(request, error))) from None
        if bound.misfit and decision.verdict != "deny":
            raise HostError(TypeError(bound.misfit), label_of(request).computed)
        entry = self._enter(call.line, request, decision)
        if entry.decision.verdict != "allow" and entry.approved is not True and entry.queued is None:
            raise self._stop(entry)
        for rule in decision.counted:
            self._counts[rule] = self._counts.get(rule, 0) + 1
            self._counted[rule] = join(self._counted.get(rule, CLEAN), label_of(request))
        self._caller.check_cancelled()
        if self.watch is None:
            result = self._carry_out(gated, run, entry, decision)
        else:
            result = self.watch.around(request, partial(self._carry_out, gated, run, entry, decision))
        if completed is not None:
            changes_files = is_store and entry.queued is None
            document = self._policy._document
            sees = partial(command_sees, document, request.tool.name, request.agent, request.paths)
            completed.add(bound.request, call.arguments, result, changes_files, sees)
        return result

    def _could_run(self, gated: Gated, call: HostCall, bound: Bound) -> bool:
        """Say whether the rules let this agent make a call, if nothing were used up."""
        if gated.delegates:
            return False  # Agents have different delegates. The task's own writes are still not repeated.
        request = self._prepare(gated, call, bound).request
        sources = dict.fromkeys(request.arguments, self._policy._document.cited_sources)
        return self._policy._decide(request._replace(sources=sources), {}).verdict != "deny"

    def _carry_out(self, gated: Gated, run: ToolRun, entry: Entry, decision: Decision) -> Part | Shaped:
        if self._controls is None:
            return self._run(gated, run, entry)
        self._reserve(run.request, decision)
        return self._run_or_queue(self._controls, gated, run, entry)

    def _bind(self, gated: Gated, call: HostCall) -> Bound:
        if gated.binder is None:
            gated.binder = Binder(gated.tool.signature, gated.facts, self.acting.agent, self.acting.exposed)
        return gated.binder.bind(call)

    def _prepare(self, gated: Gated, call: HostCall, bound: Bound) -> ToolRun:
        given = bound.request
        request = given if gated.files is None else gated.files.carrying(given, call.line)
        if gated.tool.widen is not None:
            request = gated.tool.widen(request, call.line)
        return ToolRun(
            bound.values, given.arguments, given.conditions, call.line, self._calls + 1, self._policy, request
        )

    def _stand(self, call: HostCall, request: Request) -> Standing:
        assert self._controls is not None
        return self._controls.books.standing(request, self._controls.sourced.sources(call.arguments))

    def _informed(self, run: ToolRun) -> ToolRun:
        return run if self._standing is None else replace(run, request=self._standing.applied(run.request))

    def _reserve(self, request: Request, decision: Decision) -> None:
        if self._controls is not None and (decision.charges or decision.once):
            self._controls.rows.change(self._controls.books.changes(request, decision))

    def _used_up(self, request: Request, decision: Decision) -> Label:
        """Return the label of the earlier calls without which nobody, or someone else, would be asked."""
        standing = self._standing
        fresh = self._policy._decide(request if standing is None else standing.unused().applied(request), {})
        changed = fresh.verdict == "allow" or fresh.asks != decision.asks
        label = join_all(self._counted.get(rule, CLEAN) for rule in (fresh.counted if changed else ()))
        return join(label, standing.label) if standing and (changed or standing.repeated) else label

    def _decide(self, gated: Gated, call: HostCall, bound: Bound, run: ToolRun) -> Decision:
        request = run.request
        if bound.unusable:
            return bad_argument(request, *bound.unusable, "no rule can allow it; pass a plain path or host")
        if gated.delegates and call.spread.trust is not Trust.TRUSTED:
            text = "task is denied: data gave its inputs their names, and a planner reads those"
            text += "\nhelp: name each input in the plan, as in task(agent, instructions, rows=rows)"
            return refused(Refusal(text, text, call.spread))
        for name in gated.must_trust:
            if call.arguments[name].label.trust is not Trust.TRUSTED:
                help = "no rule can allow it; work on the data in the plan, and print the result"
                if gated.delegates:
                    help = "write it as literal text, and pass data as an input: task(agent, text, mail=mail)"
                return bad_argument(request, name, "a planner may read only trusted data", help)
        decision = self._policy._decide(request, self._counts)
        if decision.verdict == "allow" and request.tool.name in self._interrupted:
            decision = decision._replace(verdict="ask")
        if decision.verdict != "deny" and self.watch is not None and (unsafe := self.watch.refusal(request)):
            return refused(unsafe)
        precheck = gated.tool.precheck if gated.files is None else gated.files.check
        if decision.verdict == "deny" or bound.misfit or precheck is None:
            return decision
        refusal = precheck(run)
        return decision if refusal is None else refused(refusal)

    def _enter(self, line: int, request: Request, decision: Decision) -> Entry:
        """Ask a person if the decision needs one, and record the outcome."""
        self._tally.calls += 1
        entry = Entry(self._calls, line, request, decision, task=self.acting.task)
        if decision.verdict == "ask" and self._ask is not None:
            entry, _ = self._answered(entry, time.time())
        try:
            self._record.decided(entry)
        except Exception as error:
            raise Unrecorded(f"{request.tool.name} was not run: the record cannot be written") from error
        return entry

    def _answered(self, entry: Entry, since: float) -> tuple[Entry, str]:
        """Ask `on_ask`, and say who answered. A yes from someone who may not give it is no answer."""
        assert self._ask is not None
        people, asks = self.people, entry.decision.asks
        approver = people.answering
        # The account at a terminal is known beforehand, so nobody is asked in vain.
        why = people.refusal(self._policy, asks, approver, time.time() - since) if people.is_known else None
        if why is None:
            try:
                answer = self._ask(entry)
            except Exception as error:
                failed = undecidable(entry.request, error, "on_ask")._replace(rule=entry.decision.rule)
                return entry._replace(decision=failed, approved=False), approver
            if isinstance(answer, Approved):
                approver = answer.by
            elif answer is not True:
                return entry._replace(approved=False), approver
            why = people.refusal(self._policy, asks, approver, time.time() - since)
        if why is None:
            return entry._replace(approved=True), approver
        return entry._replace(decision=with_reasons(entry.decision, *why.splitlines())), approver

    def _stop(self, entry: Entry) -> Stopped:
        explanation = entry.decision.explanation
        decided = label_of(entry.request) if explanation is None else explanation.decided
        earlier = CLEAN if self._standing is None else self._standing.label
        return Stopped(entry, join_all([decided, entry.request.conditions, earlier, *self._counted.values()]))

    def _run_or_queue(self, controls: Controls, gated: Gated, run: ToolRun, entry: Entry) -> Part | Shaped:
        told = controls.told(run.request)
        if entry.queued is not None:
            return Part(RECEIPT, join(label_of(run.request), told).selected)
        try:
            result = joined(self._run(gated, run, entry), told)
        except HostError as failure:
            failure.label = join(failure.label, told)
            raise
        return controls.sourced.remember(run.request, result, run.call)

    def _run(self, gated: Gated, run: ToolRun, entry: Entry) -> Part | Shaped:
        if self.course is not None:
            self.course.check(steers=False, call=entry.number)
        try:
            result = self._perform(gated, run)
        except HostError as failure:
            self._finish(entry, failure.error, failure.label)
            raise
        self._finish(entry, None, result.label)
        return result

    def _perform(self, gated: Gated, run: ToolRun) -> Part | Shaped:
        tool, files, request = gated.tool, gated.files, run.request
        if gated.delegates:
            answer: Part = tool.run(run)
            return answer
        try:
            if files is not None:
                request = files.before(run)
            try:
                if self.turns is not None and gated.overlaps:
                    value = self.turns.away(partial(self._invoke, tool, run), is_tool=True)
                else:
                    value = self._invoke(tool, run)
            finally:
                if files is not None:
                    request = files.after(run, request)
            if not tool.labels_itself:
                value = self._label(request, value, run)
        except Exception as error:
            if tool.labels_itself and isinstance(error, HostError):
                failure = error
            else:
                label = self._policy._label_error(request, run.line, run.call)
                failure = HostError(error, join(label, marked_on(error, tool.name, run.line, run.call)))
            raise failure from None
        result: Part | Shaped = value
        return result

    def _invoke(self, tool: Tool, run: ToolRun) -> Any:
        value = tool.run(run)
        return self._caller.wait(value) if type(value) not in _PLAIN and isawaitable(value) else value

    def _label(self, request: Request, value: Any, run: ToolRun) -> Part | Shaped:
        return self._policy._label_result(request, value, run.line, run.call)

    def _finish(self, entry: Entry, error: Exception | None, label: Label) -> None:
        try:
            self._record.finished(entry, error, label)
        except Exception as cause:
            raise Unrecorded(f"{entry.request.tool.name} ran, but the record cannot be written") from cause


def bad_argument(request: Request, name: str, problem: str, help: str) -> Decision:
    label = request.arguments[name].label
    text = f"{request.tool.name} is denied.\n- argument `{name}`: {problem}"
    origins = f"\n- it is {in_words(label)}" if label.origins else ""
    explanation = Explanation(f"{text}{origins}\nhelp: {help}", f"{text}\nhelp: {help}", decided=label)
    return Decision("deny", None, (), explanation)


def refused(refusal: Refusal) -> Decision:
    return Decision("deny", None, (), Explanation(refusal.person, refusal.planner, decided=refusal.decided))


def with_reasons(decision: Decision, *reasons: str) -> Decision:
    """Add lines that the approver is shown."""
    if (said := decision.explanation) is None:
        return decision
    return decision._replace(explanation=replace(said, reasons=(*said.reasons, *reasons)))


def undecidable(request: Request, error: Exception, step: str = "checking it") -> Decision:
    if isinstance(error, CannotWiden):
        return refused(error.refusal)
    text = f"{request.tool.name} is denied: {step} raised an error"
    person = printable(f"{text}: {type(error).__name__}: {error}", keep_newlines=False)
    return Decision("deny", None, (), Explanation(person, text, decided=label_of(request)))
