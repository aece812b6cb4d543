"""Which rules of an old policy are sure to have room left whenever a rule of the new one has.

`max_calls`, `once_per` and budgets make a rule stop matching. An old rule vouches for a new one's
calls only if it cannot run out first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from camel_deep.policy.match import argument_of
from camel_deep.policy.schema import Document, Rule
from camel_deep.verify.encoding import Encoding
from camel_deep.verify.formula import Formula, any_of, both, no
from camel_deep.verify.prover import Prover


class Pair(NamedTuple):
    """The same calls under two policies."""

    old: Encoding
    new: Encoding


def renamed(old: dict[str, object], new: dict[str, object]) -> dict[str, str]:
    """Map each name that is only in `new` to one that is only in `old` and has an equal value."""
    gone = [name for name in old if name not in new]
    found = {}
    for name in new.keys() - old.keys():
        if twin := next((other for other in gone if old[other] == new[name]), None):
            gone.remove(twin)
            found[name] = twin
    return found


class Meters:
    def __init__(self, old: Document, new: Document, pairs: Sequence[Pair], prover: Prover) -> None:
        self._old, self._new, self._prover = old, new, prover
        self._pairs: dict[str, list[Pair]] = {}
        for pair in pairs:
            for rule in pair.old.grants:
                self._pairs.setdefault(rule.name, []).append(pair)
        self._sharers: dict[str, list[Rule]] = {}
        # What was spent today is kept under the budget's name. What one run spends is not.
        per_run = ({n: b.per for n, b in d.budgets.items() if b.per == "run"} for d in (old, new))
        self._budget_was = renamed(*map(dict[str, object], per_run))

    def outlasted(self, old: Rule, new: Rule) -> Iterator[str]:
        """Yield each key by which `old` could be used up while `new` is not. For a budget, its name."""
        if old.max_calls is not None and new not in self._sharing(old):
            yield "max_calls"
        if old.once_per is not None and not self._remembers(old, new):
            yield "once_per"
        for name in sorted({*(old.args or ()), *(new.args or ())}):
            before, after = argument_of(old, name), argument_of(new, name)
            if before is None or before.budget is None:
                continue
            charged = after or new.args is None or self._has_amount(old, name)
            if charged and not self._is_within(after.budget if after else None, before.budget):
                yield f"budget.{before.budget}"

    def _has_amount(self, old: Rule, name: str) -> bool:
        """An argument that must keep its default is charged too, unless that is None."""
        slots = (pair.old.calls.slots.get(name) for pair in self._pairs[old.name])
        return any(slot is None or slot.default is not None for slot in slots)

    def _is_within(self, name: str | None, old_name: str) -> bool:
        if name is None or self._budget_was.get(name, name) != old_name:
            return False
        before, after = self._old.budgets[old_name], self._new.budgets[name]
        return after.max <= before.max and after.per in (before.per, "day")

    def _remembers(self, old: Rule, new: Rule) -> bool:
        """Used values are kept under the rule's name, and any call of its tools uses them."""
        if (new.name, new.once_per) != (old.name, old.once_per):
            return False
        return not self._escapes(old, lambda side: new.selects_tool(side.facts))

    def _sharing(self, old: Rule) -> list[Rule]:
        """Return new rules whose `max_calls` add up to no more than that of `old`, and count all it did."""
        if old.name not in self._sharers:
            overlapping = {
                rule.name: rule
                for before, after in self._pairs[old.name]
                for rule in after.grants
                if rule.max_calls and self._prover.may_hold(both(before.matches(old), after.matches(rule)))
            }
            sharers, room = [], old.max_calls or 0
            for rule in sorted(overlapping.values(), key=lambda rule: self._distance(old, rule)):
                if (rule.max_calls or 0) <= room:
                    sharers.append(rule)
                    room -= rule.max_calls or 0

            def counted(side: Encoding) -> Formula:
                return any_of(side.matches(rule) for rule in side.grants if rule in sharers)

            self._sharers[old.name] = [] if self._escapes(old, counted) else sharers
        return self._sharers[old.name]

    def _distance(self, old: Rule, new: Rule) -> tuple[bool, bool, bool]:
        same = replace(new, name=old.name, max_calls=old.max_calls) == old
        return not same, new.name != old.name, any(rule.name == new.name for rule in self._old.rules)

    def _escapes(self, old: Rule, counted: Callable[[Encoding], Formula]) -> bool:
        """Say whether a call that used `old` up may now run, as freely as before, and use nothing."""
        for before, after in self._pairs[old.name]:
            runs = any_of(after.runs_under(r) for r in after.grants if r.kind in ("allow", old.kind))
            if self._prover.may_hold(both(before.matches(old), runs, no(counted(after)))):
                return True
        return False
