"""The calls that a new policy lets run, or lets run more easily, than an old one did."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from camel_deep.policy import Decision, Policy, Request
from camel_deep.policy.errors import quoted
from camel_deep.policy.match import argument_of
from camel_deep.policy.mounts import mounts_of
from camel_deep.policy.patterns import Names, is_glob
from camel_deep.policy.schema import Document, Rule
from camel_deep.verify import values
from camel_deep.verify.calls import Calls
from camel_deep.verify.encoding import Encoding, selecting
from camel_deep.verify.findings import Finding, undecided
from camel_deep.verify.formula import Formula, all_of, any_of, both, either, no
from camel_deep.verify.meters import Meters, Pair
from camel_deep.verify.prover import Bag, Flag, Model, Prover
from camel_deep.verify.shapes import KEPT_IN_FILES, Index, Shape, acting_agents, rules_by_tool
from camel_deep.verify.slots import judged
from camel_deep.verify.solver import Missing
from camel_deep.verify.witness import Witness, permitted

_APPROVER = Bag("the approver", "name", one=True)
_NAMED = Flag("the approver gave a name")
_SOMEONE_ELSE = Flag("the approver is known not to be the requester")
_WAITED = Bag("the seconds waited", "value", one=True)


class _Answer(NamedTuple):
    """The arguments of `Approval.refusal`."""

    approver: str | None
    requester: str | None
    waited: float


def widened_calls(
    old: Policy, new: Policy, shapes: Sequence[Shape], aliases: Mapping[str, str], prover: Prover
) -> Iterator[Finding]:
    """Yield at most one finding for each new rule. `aliases` gives the old name of a renamed source."""
    pairs = list(_pairs(old._document, new._document, shapes, aliases))
    meters = Meters(old._document, new._document, pairs, prover)
    doubts: dict[str, Finding] = {}
    shown: set[str] = set()
    for pair in pairs:
        for side in [pair, *([_entries(pair)] if pair.new.facts.lists else [])]:
            for rule in (rule for rule in side.new.grants if rule.name not in shown):
                for finding in _Comparison(old, new, side, rule, meters, prover).findings():
                    if finding.severity == "wider":
                        shown.add(rule.name)
                        yield finding
                        break
                    doubts.setdefault(rule.name, finding)
    yield from (finding for name, finding in doubts.items() if name not in shown)


def _pairs(
    old: Document, new: Document, shapes: Sequence[Shape], aliases: Mapping[str, str]
) -> Iterator[Pair]:
    """Yield each tool for each agent, but only one of the agents that are alike for that tool."""
    documents = (old, new)
    names = [shape.name for shape in shapes]
    index = Index(names)
    by_tool = [rules_by_tool(document, names) for document in documents]
    seen = set()
    for agent in acting_agents(old, new):
        had, has = (set(index.selected(document.team.agent(agent).tools)) for document in documents)
        traits = [(d.team.agent(agent).exposed, mounts_of(d, agent)) for d in documents]
        for number, shape in enumerate(shapes):
            after = selecting(by_tool[1][shape.name], agent) if shape.name in has else []
            if not any(rule.grants for rule in after):
                continue
            before = selecting(by_tool[0][shape.name], agent) if shape.name in had else []
            # Some file tools are bound by the rules of others, which may differ by agent.
            borrows = shape.name == "grep" or shape.facts in KEPT_IN_FILES
            key = (number, *traits, *map(id, before), None, *map(id, after), borrows and agent)
            if key not in seen:
                seen.add(key)
                calls = Calls(shape, agent, documents, before + after)
                yield Pair(Encoding(calls, old, before), Encoding(calls, new, after, aliases=aliases))


def _entries(pair: Pair) -> Pair:
    return Pair(pair.old.of_entries(), pair.new.of_entries())


def _admits(rule: Rule) -> Formula:
    """The approver and the moment meet a rule's terms."""
    return both(
        rule.approvers is None or both(_NAMED, _APPROVER.some(values.named(rule.approvers))),
        *(no(_excluded(pattern)) for pattern in (rule.approvers.exclude if rule.approvers else ())),
        not rule.not_requester or both(_NAMED, _SOMEONE_ELSE),
        rule.expires is None or no(_WAITED.some(values.Between(Decimal(rule.expires)))),
    )


def _excluded(pattern: str) -> Formula:
    """An exclusion also catches other spellings of a name."""
    return _APPROVER.some(values.matching("person", "name", [values.seen("person", pattern) or ""]))


class _Comparison:
    """One rule of the new policy against all of the old one, for one tool and agent."""

    def __init__(
        self, old: Policy, new: Policy, pair: Pair, rule: Rule, meters: Meters, prover: Prover
    ) -> None:
        self._old, self._new, self._pair, self._rule, self._prover = old, new, pair, rule, prover
        self._outlasted = {each.name: list(meters.outlasted(each, rule)) for each in pair.old.grants}

    def findings(self) -> Iterator[Finding]:
        before, after = self._pair
        runs = both(after.runs_under(self._rule), no(after.inherited()))
        for used_up in (False, True) if any(self._outlasted.values()) else (False,):
            for goal in self._goals(used_up):
                if self._prover.may_hold(both(runs, goal)):
                    yield self._finding(both(runs, goal), used_up)
        agent = after.calls.agent
        if before.document.team.agent(agent).exposed and not self._prover.may_hold(both(runs, before.made)):
            yield from self._other_gain(runs, f"could not be used while {agent} was exposed")
        freed = both(runs, before.inherited())
        yield from self._other_gain(freed, "lets this call run; a rule on the file tools stopped it")
        for host in self._local_hosts():
            there = any_of(h.some(values.named(Names((host,)), "host")) for h in after.hosts)
            goal = both(runs, there, no(self._was_named(host)))
            yield from self._other_gain(goal, f"names {host}, which no wildcard opens")

    def _goals(self, used_up: bool) -> Iterator[Formula]:
        """Yield the ways in which a call that the rule lets run can be easier than it was."""
        before, after = self._pair
        matching = [(rule, self._matched(rule, used_up)) for rule in before.grants]
        allowed = any_of(matches for rule, matches in matching if rule.kind == "allow")
        yield either(before.denied, no(any_of(matches for _, matches in matching)))
        if self._rule.kind == "allow":
            yield both(no(after.held_back), either(no(allowed), before.held_back))
        if any(rule.limits_approval for rule in (*before.grants, *before.always)):
            offered = any_of(both(matches, _admits(rule)) for rule, matches in matching)
            now = both(_admits(self._rule), _binding(after), _WAITED.some(values.Between(Decimal(0))))
            yield both(now, no(both(offered, _binding(before))))
        if any(rule.defer for rule in (*after.grants, *after.always)):
            asks_now = after.held_back if self._rule.kind == "allow" else self._rule.defer
            offered = any_of(matches for rule, matches in matching if rule.defer)
            went_on = both(either(allowed, offered), _all_defer(before))
            yield both(asks_now, _all_defer(after), no(went_on))

    def _matched(self, rule: Rule, used_up: bool) -> Formula:
        before = self._pair.old
        keys = self._outlasted[rule.name] if used_up else []
        if "max_calls" in keys or "once_per" in keys:
            return False
        nothing = values.Between(Decimal(0), Decimal(0))
        charged = (
            slot
            for name, slot in before.calls.slots.items()
            if (argument := argument_of(rule, name)) and f"budget.{argument.budget}" in keys
        )
        return both(before.matches(rule), *(slot.every(nothing) for slot in charged))

    def _finding(self, formula: Formula, used_up: bool) -> Finding:
        after, rule = self._pair.new, self._rule
        model = self._prover.example(formula, self._wishes())
        if not isinstance(model, Missing):
            for call in self._calls(model):
                if words := self._gain(call, model, used_up):
                    return Finding("wider", "call", words, line=rule.line, rule=rule.name, call=call)
        doubt = f"rule {quoted(rule.name)} lets a new call to {after.facts.name} run"
        return undecided("call", doubt, rule.line)

    def _wishes(self) -> Iterator[Formula]:
        """A sum that is too large says more than one that is no number."""
        before = self._pair.old
        for rule in (*before.grants, *before.denies):
            for name, slot in before.calls.slots.items():
                if (argument := argument_of(rule, name)) and (kind := judged(argument)) is not True:
                    yield both(slot.every(kind), slot.some(True))
        yield from before.calls.wishes()
        yield both(_NAMED, _SOMEONE_ELSE)

    def _calls(self, model: Model) -> Iterator[Witness]:
        after = self._pair.new
        request = after.calls.request(model, after.document, after.aliases)
        return permitted(self._new, request, after.entry, not after.calls.shape.known)

    def _gain(self, call: Witness, model: Model, used_up: bool) -> str | None:
        """Put the call to the real evaluator under both policies, and say what differs."""
        request, counts, state = self._old_request(call, model, used_up)
        was, now = self._old._decide(request, counts), self._new._decide(call.request, {})
        lets = f"rule {quoted(self._rule.name)} lets this call run{' on approval' * (now.verdict == 'ask')}"
        if was.verdict == "deny":
            why = f"rule {quoted(was.rule)} denied it" if was.rule else "it was denied"
            return f"{lets}; {why}{state}"
        if call.entry is not None and self._old._hides(request.tool.name, call.entry, request):
            return f"{lets}; {quoted(call.entry)} was left out of the listing"
        if was.verdict == "ask" and now.verdict == "allow":
            return f"{lets}; it needed approval{state}"
        words = self._easier_approval(was, now, _answer(model)) if was.verdict == "ask" else None
        return words and words + state

    def _easier_approval(self, was: Decision, now: Decision, answer: _Answer) -> str | None:
        before, after = self._old._approval(was.asks), self._new._approval(now.asks)
        if after.refusal(*answer) is None and (refusal := before.refusal(*answer)):
            who = "someone who gives no name" if answer.approver is None else quoted(answer.approver)
            who += ", who started the run," if answer.approver and answer.approver == answer.requester else ""
            when = f" after {answer.waited:,.0f} seconds" if answer.waited else ""
            return f"{who} may approve this call{when}; before, {refusal.splitlines()[0]}"
        if after.defer and not before.defer:
            return "this call is queued while the plan goes on; the plan used to wait for approval"
        return None

    def _old_request(self, call: Witness, model: Model, used_up: bool) -> tuple[Request, dict[str, int], str]:
        before = self._pair.old
        request = before.calls.request(model, before.document)
        if call.entry is not None:
            request = request._replace(arguments=call.request.arguments, paths=call.request.paths)
        counts, repeated, spent, words = {}, set(), {}, []
        for rule in before.grants if used_up else ():
            for key in self._outlasted[rule.name]:
                if key == "max_calls":
                    counts[rule.name] = rule.max_calls or 0
                    words.append(f"rule {quoted(rule.name)} had counted its max_calls = {rule.max_calls}")
                elif key == "once_per":
                    repeated.add(rule.name)
                    words.append(f"rule {quoted(rule.name)} had seen these values (once_per)")
                else:
                    budget = before.document.budgets[name := key.removeprefix("budget.")]
                    spent[name] = budget.max
                    words.append(f"budget {quoted(name)} ({budget.max:f} per {budget.per}) was spent")
        state = f" once {' and '.join(dict.fromkeys(words))}" if words else ""
        return request._replace(spent=spent, repeated=frozenset(repeated)), counts, state

    def _other_gain(self, formula: Formula, words: str) -> Iterator[Finding]:
        rule, model = self._rule, self._prover.example(formula, self._pair.new.calls.wishes())
        if model is not Missing.NONE:
            call = None if isinstance(model, Missing) else next(self._calls(model), None)
            message = f"rule {quoted(rule.name)} {words}"
            yield Finding("wider", "call", message, line=rule.line, rule=rule.name, call=call)

    def _local_hosts(self) -> list[str]:
        """The web tools go to this machine or its network only under a rule that spells the host out."""
        shape = self._pair.new.calls.shape
        if self._rule.hosts is None or not shape.is_built_in:
            return []
        return list(filter(_is_local, self._rule.hosts.include))

    def _was_named(self, host: str) -> Formula:
        """An old rule that spelt the host out let this call run, as freely and as often."""
        before = self._pair.old
        return any_of(
            self._matched(rule, used_up=True)
            for rule in before.grants
            if rule.kind in ("allow", self._rule.kind) and rule.hosts and host in rule.hosts.include
        )


def _binding(side: Encoding) -> Formula:
    return all_of(either(no(side.matches(rule)), _admits(rule)) for rule in side.always)


def _all_defer(side: Encoding) -> Formula:
    return no(any_of(side.matches(rule) for rule in side.always if not rule.defer))


def _answer(model: Model) -> _Answer:
    approver = str(model.values(_APPROVER, at_least_one=True)[0]) if model.has(_NAMED) else None
    waited = model.values(_WAITED, at_least_one=True)[0]
    requester = f"not {approver}" if model.has(_SOMEONE_ELSE) else approver
    return _Answer(
        approver, requester, float(waited) if isinstance(waited, int | Decimal) and waited > 1 else 0
    )


def _is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return not is_glob(host) and ("." not in host or host.endswith((".localhost", ".local", ".internal")))
