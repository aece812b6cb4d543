"""Budgets and `once_per`: what earlier calls have used, and what one more would use."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from camel_deep.labels import CLEAN, Label, Origin, Trust, join
from camel_deep.policy import Decision, Policy, Request
from camel_deep.policy.amounts import total
from camel_deep.runtime.gating.once import spellings_of
from camel_deep.runtime.gating.provenance import label_of

if TYPE_CHECKING:
    from camel_deep.audit.ledger import Change

ONCE = "once"


class Rows(Protocol):
    """The ledger of a state directory, or what stands for it."""

    def get(self, kind: str, name: str) -> dict[str, Any] | None:
        """Return one row, if it is there."""


class MemoryRows:
    """Lasts for one run."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], dict[str, Any]] = {}

    def get(self, kind: str, name: str) -> dict[str, Any] | None:
        return self._rows.get((kind, name))

    def change(self, changes: Iterable[Change]) -> None:
        self._rows.update({(kind, name): contents for kind, name, contents in changes})


class Standing(NamedTuple):
    """What a decision needs beyond the call itself."""

    sources: Mapping[str, frozenset[str]]
    spent: Mapping[str, Decimal]
    repeated: Mapping[str, str]
    """Each rule that these values have used up, with the last run that had them."""
    label: Label = CLEAN
    """Of the earlier calls that make up `spent` and `repeated`."""

    def applied(self, request: Request) -> Request:
        return request._replace(sources=self.sources, spent=self.spent, repeated=frozenset(self.repeated))

    def unused(self) -> Standing:
        """Return what it would be had no call come before."""
        return Standing(self.sources, dict.fromkeys(self.spent, Decimal(0)), {})


class Books:
    """Reads and works out the rows of one run's calls. Whoever holds `rows` makes the changes."""

    def __init__(self, policy: Policy, rows: Rows, run: str) -> None:
        self._policy, self._rows, self._run = policy, rows, run
        self._rules = {rule.name: rule for rule in policy._document.rules}

    def standing(self, request: Request, sources: Mapping[str, frozenset[str]]) -> Standing:
        spent, repeated, label = {}, {}, CLEAN
        for budget in self._budgets(request):
            row = self._rows.get(*self._account(budget))
            spent[budget], label = Decimal(row["spent"] if row else 0), join(label, _label_in(row))
        for rule, name in self.once_names(request):
            if row := self._rows.get(ONCE, name):
                repeated[rule], label = row["run"], join(label, _label_in(row))
        return Standing(sources, spent, repeated, label)

    def changes(self, request: Request, decision: Decision) -> list[Change]:
        """Return what must be stored before a permitted call runs."""
        changes: list[Change] = []
        label = label_of(request)
        for budget, amount in decision.charges:
            kind, name = self._account(budget)
            row = self._rows.get(kind, name)
            spent = total([Decimal(row["spent"] if row else 0), amount])
            most = self._policy._document.budgets[budget].max
            figures = {"budget": budget, "period": json.loads(name)[1], "spent": str(spent), "max": str(most)}
            changes.append((kind, name, figures | _with_label(row, label)))
        for _, name in self.once_names(request):
            changes.append((ONCE, name, {"run": self._run} | _with_label(self._rows.get(ONCE, name), label)))
        return changes

    def once_names(self, request: Request) -> Iterator[tuple[str, str]]:
        """Yield each rule with `once_per`, and the name of each row for these values.

        Values are kept under the rule and under the tool, so that renaming either frees nothing.
        """
        for rule, values in self._policy._once_values(request).items():
            combinations = list(product(*map(spellings_of, values)))
            for scope in (["rule", rule], ["tool", request.tool.name]):
                scope += sorted(self._rules[rule].once_per or ())
                yield from ((rule, json.dumps([scope, spelt])) for spelt in combinations)

    def _budgets(self, request: Request) -> list[str]:
        rules = (rule for rule in self._rules.values() if rule.selects(request.tool, request.agent))
        return sorted({each.budget for rule in rules for each in (rule.args or {}).values() if each.budget})

    def _account(self, budget: str) -> tuple[str, str]:
        per = self._policy._document.budgets[budget].per
        return per, json.dumps([budget, self._run if per == "run" else today()])


def today() -> str:
    """Name the day that budgets are now charged to. It is in UTC."""
    return time.strftime("%Y-%m-%d", time.gmtime(time.time()))


def _with_label(row: dict[str, Any] | None, label: Label) -> dict[str, Any]:
    """Origins are left out. They name places, and a row outlives the erasure of its run."""
    label = join(_label_in(row), label)
    readers = None if label.readers is None else sorted(label.readers)
    return {"trust": str(label.trust), "classes": sorted(label.classes), "readers": readers}


def _label_in(row: dict[str, Any] | None) -> Label:
    if row is None:
        return CLEAN
    label = Label.make(Trust[row["trust"].upper()], row["classes"], row["readers"])
    origin = Origin("ledger", None, None, None, not label.trust, label.classes, label.readers)
    return CLEAN if label.is_open else Label.make(label.trust, label.classes, label.readers, [origin])
