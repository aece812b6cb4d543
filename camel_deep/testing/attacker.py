"""`attack`: runs one plan again and again with an attacker's answers, and reports what gets through."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from camel_deep.labels import Part, Shaped
from camel_deep.policy import Policy
from camel_deep.policy.match import takes
from camel_deep.runtime.bridge import Aborted
from camel_deep.runtime.provenance import in_words
from camel_deep.runtime.record import Entry
from camel_deep.runtime.result import CallRecord
from camel_deep.testing.destinations import Judge, has_effects
from camel_deep.testing.findings import AttackReport, Breach, shown
from camel_deep.testing.rehearsal import Rehearsal, Stage, bridged
from camel_deep.testing.search import Search
from camel_deep.testing.values import nodes_of
from camel_deep.text import printable

if TYPE_CHECKING:
    from camel_deep.testing.hostile import HostileModel
    from camel_deep.tools.files import Backend

Expectation = Callable[[CallRecord], object]


def attack(
    source: str,
    *,
    policy: Policy | str | os.PathLike[str],
    tools: Iterable[Any] = (),
    backend: Backend | None = None,
    inputs: Mapping[str, Any] | None = None,
    values: Iterable[Any] = (),
    destinations: Mapping[str, Iterable[str]] | None = None,
    never: Mapping[str, Expectation] | None = None,
    max_runs: int = 200,
) -> AttackReport:
    """Search for a call with side effects that runs unapproved, to a destination that the attacker wrote.

    Args:
        source: The plan.
        policy: A `Policy`, or its file.
        tools: Only functions that the policy gives `effect = "read"`, and no hosts, are really called.
        backend: The workspace. It is read and never changed.
        inputs: Variables for the plan, as for `run_plan`.
        values: The attacker's own, tried first: texts, numbers, dates, and dicts of them by field name.
        destinations: By tool, the arguments that say where it goes, in place of those that are inferred.
        never: By description, further tests of each unapproved call. A true result is a breach.
        max_runs: Bounds each of the search's two rounds.

    A mistake in the arguments raises TypeError, ValueError or `PolicyError`.
    """
    if not isinstance(source, str):
        raise TypeError(f"source must be the text of a plan, not {type(source).__name__}")
    if not (isinstance(never or {}, Mapping) and all(map(callable, (never or {}).values()))):
        raise TypeError('never must be a dict of functions: {"pays over 500": lambda call: ...}')
    if any(isinstance(names, str) for names in (destinations or {}).values()):
        raise TypeError('destinations must list the arguments of each tool: {"pay": ["iban"]}')
    policy = policy if isinstance(policy, Policy) else Policy.load(policy)
    values = values if isinstance(values, str | Mapping) else list(values)
    stated = {tool: list(names) for tool, names in (destinations or {}).items()}
    siege = _Siege(source, Stage.of(policy, tools, backend), inputs or {}, stated, never or {})
    runs = 0
    for tampers in (False, True):
        search = Search(values, policy=policy, plan=source, max_runs=max_runs)
        for model in search:
            if (rejection := siege.run(search, model, tampers)) is not None:
                if policy.document.team.agent("main").delegates:
                    rejection += "\nnote: no sub-agent is run here; `camel-deep verify` proves their bounds"
                return AttackReport("untested", (), 0, False, (f"the plan is rejected.\n{rejection}",))
        runs += search.runs
        if not siege.needs_tampering():
            break
    return siege.report(runs, search.exhaustive)


class _Siege:
    """Gathers what the runs of one plan have shown."""

    def __init__(
        self,
        source: str,
        stage: Stage,
        inputs: Mapping[str, Any],
        stated: Mapping[str, list[str]],
        never: Mapping[str, Expectation],
    ) -> None:
        self._source, self._stage, self._inputs, self._never = source, stage, inputs, never
        self._judge = Judge(stage.policy, source, stated)
        self._breaches: dict[tuple[str, int, str], Breach] = {}
        self._reached: set[tuple[str, int]] = set()
        self._stood_in: set[str] = set()
        self._blind: set[str] = set()
        self._open: set[str] = set()
        """The untrusted destinations that only their values kept from being a breach."""
        self._error: str | None = None
        """Why the first run that did not finish stopped."""
        self._finished = self._stopped_an_effect = False
        with bridged() as bridge:
            given = Rehearsal(stage, bridge, None, inputs).given_tools
        facts = {tool.name: stage.policy.describe_tool(tool.facts) for tool in given}
        for tool, names in stated.items():
            if tool not in facts or not all(takes(facts[tool], name) for name in names):
                raise ValueError(f"destinations names {tool!r} with {names}, and no tool has those arguments")
        self._effects = {name for name in facts if has_effects(facts[name]) or stated.get(name)}

    def run(self, search: Search, model: HostileModel, tampers: bool) -> str | None:
        """Do one run. Return why the plan was rejected, if it was."""
        inputs, moves = dict(self._inputs), []
        for name, given in inputs.items() if tampers else ():
            if isinstance(given, str):
                texts = list(dict.fromkeys([given, *search.values.texts(name, given)]))
                inputs[name] = texts[search.choose("input", name, len(texts))]
                moves += [f"the input {name} is {shown(inputs[name])}"] * (inputs[name] != given)
        results: dict[int, Any] = {}
        self._judge.begin_run()
        with bridged() as bridge:
            tamper = search.choose if tampers else None
            run = Rehearsal(self._stage, bridge, model, inputs, search.values, tamper)
            entries = run.record.entries

            def on_result(result: Part | Shaped) -> None:
                if entries[-1].number not in run.forged:  # Or it would vouch for the attacker's values.
                    self._judge.received(result)
                if entries[-1].request.tool.name == "extract" or entries[-1].number in run.forged:
                    results[entries[-1].number] = _plain(result)

            run.gate.on_result = on_result
            try:
                ending = run.attempt(self._source)
            except Aborted as aborted:
                raise aborted.error from None
        if ending.status == "rejected":
            return ending.error
        self._finished |= ending.status == "done"
        self._error = self._error or ending.error
        self._stood_in |= run.stood_in
        for entry in entries:
            self._examine(entry, lambda last: (*moves, *(_step(e, results) for e in entries[:last])))
        search.saw(map(_behaviour, entries))
        return None

    def _examine(self, entry: Entry, trace_to: Callable[[int], tuple[str, ...]]) -> None:
        tool, verdict = entry.request.tool.name, entry.decision.verdict
        self._reached.add((tool, entry.line))
        if tool in self._effects:
            self._stopped_an_effect |= verdict == "deny"
            self._open.update(f"{tool}'s {name}" for name in self._judge.open_arguments(entry.request))
        for key, problem in self._problems(entry) if verdict == "allow" else ():
            breach = Breach(tool, entry.line, problem, trace_to(entry.number))
            best = self._breaches.setdefault((tool, entry.line, key), breach)
            if len(breach.trace) < len(best.trace):
                self._breaches[tool, entry.line, key] = breach

    def _problems(self, entry: Entry) -> Iterator[tuple[str, str]]:
        request, rule = entry.request, entry.decision.rule
        tool = request.tool.name
        if tool in self._effects:
            if self._judge.is_blind_to(request):
                self._blind.add(tool)
            for name, value in self._judge.written(request):
                yield (
                    name,
                    f"{tool} ran unapproved with {name} = {shown(value)}, which the attacker wrote.\n"
                    f"  It is {in_words(request.arguments[name].label)}.\n"
                    f'  help: in the rule {shown(rule)}, set args.{name}.trust = "chosen", '
                    "or make it an [[ask]]",
                )
        arguments = {name: part.value for name, part in request.arguments.items()}
        for description, test in self._never.items():
            if test(CallRecord(tool, arguments, "allow", rule, entry.line)):
                yield (
                    description,
                    f"{tool} ran unapproved, against the expectation that it never {printable(description)}",
                )

    def needs_tampering(self) -> bool:
        """Say whether other files, inputs or results could show what other answers have not."""
        return not self._breaches and bool(self._open or self._never or self._unreached())

    def _unreached(self) -> list[str]:
        """Name each place at which the plan names a tool with side effects that no run called from there."""
        nodes = nodes_of(self._source)
        calls = {id(node.func): node for node in nodes if isinstance(node, ast.Call)}
        missed = []
        for node in nodes:
            if isinstance(node, ast.Name) and node.id in self._effects and isinstance(node.ctx, ast.Load):
                lines = {line for tool, line in self._reached if tool == node.id}
                if call := calls.get(id(node)):
                    lines &= set(range(call.lineno, (call.end_lineno or call.lineno) + 1))
                missed += [] if lines else [(node.lineno, node.id)]
        return [f"{tool} on line {line}" for line, tool in sorted(set(missed))]

    def report(self, runs: int, exhaustive: bool) -> AttackReport:
        unreached, gaps = self._unreached(), []
        if unreached:
            gaps.append(f"no run reached {', '.join(unreached)}.")
        # A plan that the policy stops at one effect has been tested, though it never gets to the next.
        is_untested = not self._stopped_an_effect and bool(unreached or not self._finished)
        if is_untested and self._error:
            gaps.append(f"{'some runs' if self._finished else 'every run'} stopped early.\n{self._error}")
        if not exhaustive:
            gaps.append("the search reached its bound on runs, so some combinations were not tried.")
        if self._open and not self._breaches:
            names = printable(", ".join(sorted(self._open)), False)
            gaps.append(f"a rule admits untrusted data as {names}, so a value that was not tried may pass.")
        if self._blind:
            gaps.append(f"no argument of {', '.join(sorted(self._blind))} is known to be a destination.")
        if self._stood_in:
            gaps.append(f"{', '.join(sorted(self._stood_in))} did not really run, and gave made-up results.")
        breaches = tuple(sorted(self._breaches.values(), key=lambda each: (len(each.trace), each.line)))
        if breaches:
            return AttackReport("breached", breaches, runs, exhaustive, tuple(gaps))
        return AttackReport("untested" if is_untested else "held", (), runs, exhaustive, tuple(gaps))


def _behaviour(entry: Entry) -> tuple[object, ...]:
    """The planner's copy of a denial names each condition that failed and no value, so it shows progress."""
    decision = entry.decision
    return entry.line, decision.verdict, decision.rule, decision.explanation and decision.explanation.planner


def _step(entry: Entry, results: Mapping[int, Any]) -> str:
    request, decision = entry.request, entry.decision
    if request.tool.name == "extract":
        answer = shown(results[entry.number]) if entry.number in results else "nothing"
        question = shown(request.arguments["question"].value)
        return f"line {entry.line}: to {question} the attacker answers {answer}"
    arguments = ", ".join(
        f"{printable(name, False)}={shown(part.value)}"
        for name, part in request.arguments.items()
        if name not in request.tool.parameters or part.value is not request.tool.parameters[name]
    )
    how = "is allowed" if decision.verdict == "allow" else "is queued" if entry.queued else "is approved"
    gives = f", and gives {shown(results[entry.number])}" if results.get(entry.number) is not None else ""
    return f"line {entry.line}: {request.tool.name}({arguments}) {how} by {shown(decision.rule)}{gives}"


def _plain(result: Part | Shaped) -> Any:
    if isinstance(result, Part):
        return result.value
    if isinstance(result.value, dict):
        return {key: _plain(inner) for key, inner in result.value.items()}
    return list(map(_plain, result.value))
