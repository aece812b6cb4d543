"""A bounded, deterministic search over all the choices that an attacker has in one plan.

A run is named by its changes: the choices at which it leaves the first option, or the option that
the same choice took last time round a loop. Each run proposes those that differ from it in one
choice. The proposals of a run that did something new go first.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from camel_deep.policy import Policy
from camel_deep.testing.hostile import HostileModel, steered
from camel_deep.testing.values import Values

MAX_RUNS = 500

_Point = tuple[str, str, int]
"""What is asked, which part of it, and how many times it has been asked before."""
_Changes = dict[_Point, int]


class Search:
    """Yields one model for each run. Run the plan with it, from a fresh start, before taking the next."""

    def __init__(
        self,
        values: Iterable[Any] = (),
        *,
        policy: Policy | None = None,
        plan: str = "",
        max_runs: int = MAX_RUNS,
    ) -> None:
        if type(max_runs) is not int or max_runs < 1:
            raise ValueError(f"max_runs must be a whole number of 1 or more, not {max_runs!r}")
        self.values = Values(values, policy, plan)
        self.runs = 0
        self.exhaustive = False
        """Whether every combination of the values was tried. They are a sample of all possible ones."""
        self._max_runs = max_runs
        self._behaviours: set[Hashable] = set()
        self._begin({})

    def saw(self, behaviours: Iterable[Hashable]) -> None:
        """Say what this run did, such as each call's line and decision, to steer the search."""
        before = len(self._behaviours)
        self._behaviours.update(behaviours)
        self._is_new |= len(self._behaviours) > before

    def choose(self, subject: str, name: str, options: int) -> int:
        """Make one choice of the run in hand."""
        point = (subject, name, self._times[subject, name])
        self._times[subject, name] += 1
        last = self._last.get((subject, name), 0)
        chosen = self._last[subject, name] = self._wanted.get(point, last) % options
        if chosen != last:
            self._made[point] = chosen
        self._points.append((point, options, chosen, last))
        return chosen

    def __iter__(self) -> Iterator[HostileModel]:
        tried: set[frozenset[tuple[_Point, int]]] = set()
        promising: deque[Iterator[_Changes]] = deque([iter([{}])])
        others: deque[Iterator[_Changes]] = deque()
        while queue := promising or others:
            changes = next(queue[0], None)
            if changes is None:
                queue.popleft()
                continue
            if frozenset(changes.items()) in tried:
                continue
            if self.runs == self._max_runs:
                return
            queue.rotate(-1)  # So that no one run's proposals use up the bound.
            self.runs += 1
            self._begin(changes)
            yield steered(self.values, self.choose)
            self.saw(point[:2] for point, *_ in self._points)
            if (made := frozenset(self._made.items())) not in tried:
                (promising if self._is_new else others).append(_neighbours(self._made, self._points))
            tried |= {made, frozenset(changes.items())}
        self.exhaustive = True

    def _begin(self, changes: _Changes) -> None:
        self._wanted, self._is_new = changes, False
        self._made: _Changes = {}
        self._points: list[tuple[_Point, int, int, int]] = []
        self._times: Counter[tuple[str, str]] = Counter()
        self._last: dict[tuple[str, str], int] = {}


def _neighbours(made: _Changes, points: list[tuple[_Point, int, int, int]]) -> Iterator[_Changes]:
    """The first time round a loop comes first, since a change there holds for the later times too."""
    for later in (False, True):
        for option in range(max((options for _, options, _, _ in points), default=0)):
            for point, options, chosen, last in points:
                if (point[2] > 0) == later and option < options and option != chosen:
                    others = {other: value for other, value in made.items() if other != point}
                    yield others if option == last else others | {point: option}
