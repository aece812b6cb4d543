"""Runs a recorded run again with no tool and no model, and judges its calls under any policy."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

from camel_deep.audit import entries
from camel_deep.audit.values import unpack_label
from camel_deep.labels import Label, Part, Shaped, join
from camel_deep.models import Model, Usage
from camel_deep.models.provider import Endpoint
from camel_deep.plan.host import HostCall
from camel_deep.policy import Decision, Policy, Request
from camel_deep.runtime.bridge import bridged
from camel_deep.runtime.builtins import OBSERVE
from camel_deep.runtime.endings import Ending
from camel_deep.runtime.gating.arguments import Binder, Bound
from camel_deep.runtime.gating.books import Standing
from camel_deep.runtime.gating.gate import Gate, Gated
from camel_deep.runtime.gating.journalled import JournalGate
from camel_deep.runtime.gating.record import Entry
from camel_deep.runtime.job import Job, prepare
from camel_deep.runtime.opened import Models
from camel_deep.runtime.recording import steps
from camel_deep.runtime.recording.deferred import kind_of
from camel_deep.runtime.recording.relabel import Relabeller, labels_by_reach
from camel_deep.runtime.recording.tape import Refused, Tape, TapeEnded
from camel_deep.runtime.result import WITHHELD, ResumeError, RunResult
from camel_deep.runtime.run import Setup
from camel_deep.runtime.team import roster
from camel_deep.text import printable
from camel_deep.tools.base import Tool, ToolRun


class Change(NamedTuple):
    """A decision that would be another. `call` and `line` are None for the decision to show the answer."""

    call: int | None
    line: int | None
    tool: str
    was: str
    was_rule: str | None
    now: str
    now_rule: str | None
    why: str | None
    """Safe to print."""


@dataclass
class Replay:
    result: RunResult | None = None
    """None if the record stops in the middle of the run."""
    changes: list[Change] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)


def replay(history: entries.RunHistory, candidate: Policy | None = None) -> Replay:
    """Check that the run repeats its record, and list the decisions that `candidate` would change.

    Raises `ResumeError` if it does not repeat it, and `PolicyError` if a policy does not suit its tools.
    """
    if history.erased:
        raise ResumeError(f"run {history.run} was erased, so it cannot be replayed")
    recorded = Policy.parse(history.start.policy_text)
    try:
        found = _play(history, recorded, None)
        _check_ending(history, found.result)
        if candidate is not None and candidate.digest != recorded.digest:
            compared = _play(history, recorded, candidate)
            found.changes, found.not_compared = compared.changes, compared.not_compared
    except Refused as refusal:
        raise ResumeError(printable(str(refusal))) from None
    return found


def _check_ending(history: entries.RunHistory, result: RunResult | None) -> None:
    end = history.end
    if end is None or (result is None and end.status == "failed"):
        return  # A limit on time stops a run at no fixed step.
    if result is None or (result.status, result.answer) != (end.status, end.output):
        raise Refused(f"run {history.run} does not repeat its record: it ends with another status or answer")


def _play(history: entries.RunHistory, recorded: Policy, candidate: Policy | None) -> Replay:
    start, found = history.start, Replay()
    tape = Tape(history.run, None, history)
    tools = [steps.unpack_tool(tape.codec, packed) for packed in start.tools]
    relabeller = None if candidate is None else Relabeller(recorded, candidate, history, tape.codec)
    if candidate is not None:
        candidate._check_tools(tool.facts for tool in tools)

    class Replayed(kind_of(start)):  # type: ignore[misc]
        def _given_tools(self) -> list[Tool]:
            return tools

        def _roster(self, model_of: object) -> roster.Roster:
            assert start.team is not None
            return roster.unpack(recorded, start.team, tools, _NoModel.named)

        def _verified(self) -> Any:
            return super()._verified() if candidate is None else None

        def _gate_with(self, *arguments: Any) -> Gate:
            gate = _ReplayGate(candidate or recorded, *arguments)
            gate.attach(tape, self.reporter)
            gate.found, gate.relabeller, gate.recorded = found, relabeller, recorded
            return gate

        def result(self, ending: Ending, earlier_output: Part | None = None) -> RunResult:
            if candidate is not None and ending.status == "done":
                shown = [ending.outcome.output, ending.outcome.value, *filter(None, [earlier_output])]
                labels = [label for value, label in shown if value is not None and value != ""]
                found.changes += _answer_change(history, labels, candidate)
            result: RunResult = super().result(ending, earlier_output)
            return result

    planner, quarantine = (_no_model(start, role) for role in ("planner", "quarantine"))
    job = Job(start.source, start.task, start.instruction, planner, quarantine)
    interrupt_on = dict.fromkeys(start.interrupt_on, True)
    setup = Setup(recorded, (), None, None, None, None, None, None, interrupt_on, principal=start.principal)
    with bridged() as bridge, suppress(TapeEnded):
        found.result = prepare(job, setup, bridge, Models(), tape, Replayed)[1]()
        if tape.peek() is not None:
            raise tape.diverged("it stopped short of the last recorded step")
    if relabeller is not None:
        found.not_compared += relabeller.not_compared()
    if candidate is not None and (
        candidate._document.team.forbid or candidate._document.team != recorded._document.team
    ):
        found.not_compared.append("which agents are exposed or have delegates, and [closure]")
    if candidate is not None and any(isinstance(entry, entries.Recall) for entry in history.entries):
        found.not_compared.append("variables from earlier turns keep the labels that they were given")
    if candidate is not None and (unknown := _not_recorded(recorded, candidate)):
        found.not_compared.append(f"what other runs had used of {', '.join(unknown)}; only this run counts")
    return found


def _not_recorded(recorded: Policy, candidate: Policy) -> list[str]:
    budgets = [n for n, budget in candidate._document.budgets.items() if budget.per == "day"]
    rules = [rule.name for rule in candidate._document.rules if rule.once_per]
    return [
        *(f'budget "{name}"' for name in budgets if not _same_budget(recorded, candidate, name)),
        *(f'the once_per of "{name}"' for name in rules if not _same_once(recorded, candidate, name)),
    ]


def _same_budget(recorded: Policy, candidate: Policy, name: str) -> bool:
    old = recorded._document.budgets.get(name)
    return old is not None and old.per == candidate._document.budgets[name].per


def _same_once(recorded: Policy, candidate: Policy, name: str) -> bool:
    old, new = (
        {r.name: r.once_per for r in each._document.rules}.get(name) for each in (recorded, candidate)
    )
    return old == new


def _answer_change(history: entries.RunHistory, labels: list[Label], candidate: Policy) -> list[Change]:
    refusals = (candidate._answer_refusal(label, history.start.principal) for label in labels)
    refusal = next(filter(None, refusals), None)
    if (end := history.end) is None:
        return []
    was_shown = end.status == "done" and not (history.start.deferred and end.output == WITHHELD)
    if was_shown == (refusal is None):
        return []
    was, now = ("deny", "allow") if refusal is None else ("allow", "deny")
    return [Change(None, None, "the answer", was, None, now, None, refusal.person if refusal else None)]


def _no_model(start: entries.Start, role: str) -> Model | None:
    if role not in start.models:
        return None
    name, host = start.endpoints.get(role) or (start.models[role], None)
    return _NoModel(Endpoint(name or "", host))


class _NoModel(Model):
    def __init__(self, endpoint: Endpoint) -> None:
        self.name, self.usage, self._endpoint = "recorded", Usage(), endpoint

    @classmethod
    def named(cls, name: str, endpoint: list[Any]) -> Model:
        model = cls(Endpoint(*endpoint))
        model.name = name
        return model

    def endpoint(self) -> Endpoint:
        return self._endpoint

    async def complete(self, prompt: Any) -> NoReturn:
        raise AssertionError("a replay asks no model")


class _ReplayGate(JournalGate):
    """Follows the recorded decisions, and notes where its own policy would decide otherwise."""

    found: Replay
    relabeller: Relabeller | None
    recorded: Policy

    def _bind(self, gated: Gated, call: HostCall) -> Bound:
        past = self._tape.peek()
        if past is None:
            raise TapeEnded
        if not isinstance(past, entries.Bound) or past.arguments is None or past.tool != gated.tool.name:
            raise self._tape.diverged(
                f"it calls {gated.tool.name} on line {call.line}, which is not recorded"
            )
        if gated.binder is None:
            facts, (agent, _, exposed) = self._policy._describe_tool(gated.tool.facts), self.acting
            gated.binder = Binder(gated.tool.signature, facts, agent, exposed)
        # Converting a value takes the tool's own types, so the converted one comes from the record.
        values = self._tape.codec.unpack(past.arguments)
        given = {
            name: Part(values.get(name, part).value, part.label) for name, part in call.arguments.items()
        }
        self._bound = gated.binder.bind(call._replace(arguments=given))._replace(misfit=past.misfit)
        return self._bound

    def _prepare(self, gated: Gated, call: HostCall, bound: Bound) -> ToolRun:
        if self.relabeller is None:
            return super()._prepare(gated, call, bound)
        run, past = Gate._prepare(self, gated, call, bound), self._tape.peek()
        if not labels_by_reach(gated.tool) or gated.facts.paths or not isinstance(past, entries.Bound):
            return run
        # What the call touched beyond its arguments, such as mounts or an open page, is only in the record.
        request = run.request._replace(paths=tuple(past.paths), hosts=tuple(past.hosts))
        assert past.arguments is not None
        then = request._replace(
            arguments=self._tape.codec.unpack(past.arguments), conditions=unpack_label(past.conditions)
        )
        if steps.labels_digest(then) != past.labels:
            arguments = {
                name: Part(value, join(label, request.arguments.get(name, Part(None, label)).label))
                for name, (value, label) in then.arguments.items()
            }
            request = request._replace(
                arguments=arguments, conditions=join(request.conditions, then.conditions)
            )
        return replace(run, request=request)

    def _could_run(self, gated: Gated, call: HostCall, bound: Bound) -> bool:
        """Whatever the candidate says, a call is skipped exactly if it was."""
        could = super()._could_run(gated, call, bound)
        if self.relabeller is None:
            return could
        assert self._completed is not None
        if not isinstance(self._tape.peek(), entries.Skipped):
            return could and not self._completed.holds(bound.request)
        note = f"a retry's call of {gated.tool.name} that got another agent's result, which it now may not"
        if not could and note not in self.found.not_compared:
            self.found.not_compared.append(note)
        return True

    def _stand(self, call: HostCall, request: Request) -> Standing:
        """The ledger is as recorded. What only the candidate has is counted from this run's own calls."""
        then = super()._stand(call, request)
        if self.relabeller is None:
            return then
        now, policies = Gate._stand(self, call, request), (self.recorded, self._policy)
        spent = {
            n: then.spent.get(n, own) if _same_budget(*policies, n) else own for n, own in now.spent.items()
        }
        repeated = {rule: run for rule, run in then.repeated.items() if _same_once(*policies, rule)}
        sources = then.sources if self._deferred else now.sources
        return then._replace(sources=sources, spent=spent, repeated={**now.repeated, **repeated})

    def _enter(self, line: int, request: Request, decision: Decision) -> Entry:
        entry = super()._enter(line, request, decision)
        self._is_queued = entry.queued is not None
        return entry

    def _reserve(self, request: Request, decision: Decision) -> None:
        if not self._is_queued:
            Gate._reserve(self, request, decision)

    def _may_run(self, past: entries.Bound) -> bool:
        return False

    def _decide(self, gated: Gated, call: HostCall, bound: Bound, run: ToolRun) -> Decision:
        recorded, past = super()._decide(gated, call, bound, run), self._tape.peek()
        if not isinstance(past, entries.Call):
            return recorded
        now = Gate._decide(self, gated, call, bound, run)
        self.found.changes = [change for change in self.found.changes if change.call != past.call]
        # What the gate itself refused, such as a write to the state directory, no policy can allow.
        if now.verdict != past.decision and (past.by != "gate" or past.tool == OBSERVE.name):
            why = None if now.explanation is None else now.explanation.person
            self.found.changes.append(
                Change(past.call, past.line, past.tool, past.decision, past.rule, now.verdict, now.rule, why)
            )
        return recorded._replace(counted=now.counted, charges=now.charges, once=now.once)

    def _compare(self, past: entries.Bound, fields: dict[str, Any], same_labels: bool) -> None:
        if self.relabeller is not None:
            self.relabeller.saw(past, same_labels)
        elif not same_labels and getattr(past, "by", None) != "gate":
            raise self._tape.diverged(f"it calls {past.tool} on line {past.line} with other labels")

    def _recorded(self, past: entries.Result, tool: Tool, run: ToolRun) -> Any:
        value: Part | Shaped | None = super()._recorded(past, tool, run)
        if value is None or self.relabeller is None:
            return value
        return self.relabeller.result(past, value, tool, run)
