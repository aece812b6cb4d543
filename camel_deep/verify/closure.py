"""What a team comes to hold under `[[implies]]`, by a plain worklist. This needs no Z3."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Sequence

from camel_deep.policy.team import Implication


def derivation(held: Iterable[str], implies: Sequence[Implication]) -> list[Implication]:
    """Return the implications that give something new, each after those that it needs."""
    waiting: dict[str, list[int]] = {}
    unmet = []
    for index, implication in enumerate(implies):
        unmet.append(len(set(implication.when)))
        for name in set(implication.when):
            waiting.setdefault(name, []).append(index)
    known = set(held)
    fired = [implication for implication in implies if not implication.when]
    known.update(implication.gives for implication in fired)
    queue = deque(sorted(known.intersection(waiting)))
    while queue:
        for index in waiting.get(queue.popleft(), ()):
            unmet[index] -= 1
            if not unmet[index] and implies[index].gives not in known:
                fired.append(implies[index])
                known.add(implies[index].gives)
                queue.append(implies[index].gives)
    return fired


def closure(held: Iterable[str], implies: Sequence[Implication]) -> frozenset[str]:
    start = frozenset(held)
    return start.union(step.gives for step in derivation(start, implies))


def chain(
    goal: str, held: Collection[str], implies: Sequence[Implication]
) -> tuple[list[str], list[Implication]]:
    """Return the held capabilities and the implications that lead to `goal`, which must follow."""
    needed = {goal}
    steps = []
    for step in reversed(derivation(held, implies)):
        if step.gives in needed:
            needed.update(step.when)
            steps.append(step)
    return sorted(needed.intersection(held)), steps[::-1]
