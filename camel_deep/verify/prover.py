"""Decides formulas about a call: free flags, and bags of values such as an argument's elements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from camel_deep.verify.formula import Formula, Literals, Node, all_of, any_of, both, no
from camel_deep.verify.search import Domain, Found, find_value
from camel_deep.verify.solver import Clashes, Missing, Solver


class Flag(NamedTuple):
    """A free Boolean: `what` is true of `subject`."""

    what: str
    subject: str = ""


class Bag(NamedTuple):
    """Any number of values, or with `one` exactly one."""

    name: str
    domain: Domain
    one: bool = False

    def some(self, test: Formula) -> Formula:
        """Say that a value in the bag passes a formula over the atoms of `values`."""
        if test is False or (self.one and test is True):
            return test
        if not (self.one and isinstance(test, Node)):
            return _Some(self, test)
        parts = map(self.some, test.parts)
        if test.operator == "not":
            return no(next(parts))
        return all_of(parts) if test.operator == "and" else any_of(parts)

    def every(self, test: Formula) -> Formula:
        return no(self.some(no(test)))

    @property
    def is_single(self) -> Formula:
        """Say that it holds exactly one value. This must not be negated."""
        return self.one or Flag("single", self.name)


class _Some(NamedTuple):
    bag: Bag
    test: Formula


class Model:
    """One way to make a formula true. What the formula leaves open is as plain as it can be."""

    def __init__(self, prover: Prover, literals: Literals) -> None:
        self._prover = prover
        self._flags = {atom for atom, value in literals if isinstance(atom, Flag) and value}
        self._tests: dict[Bag, tuple[list[Formula], list[Formula]]] = {}
        for atom, value in literals:
            if isinstance(atom, _Some):
                self._tests.setdefault(atom.bag, ([], []))[not value].append(atom.test)

    def has(self, flag: Formula) -> bool:
        return flag is True or flag in self._flags

    def values(self, bag: Bag, at_least_one: bool = False) -> list[object]:
        """Return as few values as will do."""
        some, none = self._tests.get(bag, ([], []))
        needed = self._needed(bag)
        if needed or at_least_one:
            together = self._prover.find(bag.domain, both(*some, *map(no, none)))
            if isinstance(together, Found):
                return [together.value]
        found = (self._prover.find(bag.domain, test) for test in needed)
        return [each.value for each in found if isinstance(each, Found)]

    def lack(self) -> Missing | None:
        """Say why no real values fit, or None if some do."""
        lack = None
        for bag in self._tests:
            for test in self._needed(bag):
                found = self._prover.find(bag.domain, test)
                if found is Missing.NONE:
                    return found
                if found is Missing.UNDECIDED:
                    lack = found
        return lack

    def _needed(self, bag: Bag) -> list[Formula]:
        """Return a test for each value that the bag must hold."""
        some, none = self._tests.get(bag, ([], []))
        avoided = all_of(map(no, none))
        return [both(*some, avoided)] if self.has(bag.is_single) else [both(test, avoided) for test in some]


class Prover:
    """Answers are kept, since many tools and agents share a rule. For one thread."""

    def __init__(self, seconds: float) -> None:
        self.solver = Solver(seconds)
        self._learnt: dict[Domain | None, Clashes] = defaultdict(dict)
        self._values: dict[tuple[Domain, Formula], Found | Missing] = {}
        self._models: dict[Formula, Model | Missing] = {}

    def find(self, domain: Domain, test: Formula) -> Found | Missing:
        """Return one value that passes a test."""
        if (domain, test) not in self._values:
            self._values[domain, test] = self.solver.solve(
                test, partial(find_value, domain), self._learnt[domain]
            )
        return self._values[domain, test]

    def solve(self, formula: Formula) -> Model | Missing:
        if formula not in self._models:
            self._models[formula] = self.solver.solve(formula, self._theory, self._learnt[None])
        return self._models[formula]

    def may_hold(self, formula: Formula) -> bool:
        """Say False only on a proof that the formula cannot be true."""
        return self.solve(formula) is not Missing.NONE

    def example(self, formula: Formula, wishes: Iterable[Formula]) -> Model | Missing:
        """Solve a formula, with as many of the wishes as will fit, the earlier ones first."""
        best = self.solve(formula)
        if best is Missing.NONE:
            return best
        for wish in wishes:
            if isinstance(model := self.solve(both(formula, wish)), Model):
                best, formula = model, both(formula, wish)
        return best

    def _theory(self, literals: Literals) -> Model | Missing:
        model = Model(self, literals)
        return model.lack() or model
