"""The closure, and the smallest unsafe part of a team, in Z3."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from camel_deep.policy.team import Implication
from camel_deep.verify.solver import Solver

MOST_GUESSES = 300


def least_fixed_point(
    solver: Solver, held: Collection[str], implies: Sequence[Implication]
) -> frozenset[str]:
    """Return what is true in every model of the capabilities and the implications.

    That is the least fixed point. One model would not do, since it may hold a cycle that nothing starts.
    """
    names = sorted({name for step in implies for name in (*step.when, step.gives)})
    variable = {name: f"v{number}" for number, name in enumerate(names)}
    facts = [variable[name] for name in names if name in held]
    steps = [f"(=> (and true {' '.join(variable[n] for n in s.when)}) {variable[s.gives]})" for s in implies]
    entailed = set(range(len(names)))
    with solver.session(len(names)) as session:
        session.add(f"(and true {' '.join(facts + steps)})")
        while entailed and (true := session.model()) is not None:
            entailed &= true
            session.add(f"(not (and true {' '.join(f'v{number}' for number in sorted(entailed))}))")
    return frozenset(held).union(names[number] for number in entailed)


def smallest(
    solver: Solver, agents: Sequence[str], is_unsafe: Callable[[Collection[str]], bool]
) -> tuple[list[str], bool]:
    """Return a part of an unsafe team that needs each of its members, and whether none is smaller.

    Each safe part that Z3 proposes is grown as far as it stays safe, and an unsafe one must reach
    outside it. The problem is NP-hard, so the number of proposals is bounded.
    """
    minimal = list(agents)
    for name in reversed(agents):
        if is_unsafe(rest := [other for other in minimal if other != name]):
            minimal = rest
    count = len(agents)
    everyone = " ".join(f"v{number}" for number in range(count))
    with solver.session(count) as session:
        session.add(f"((_ at-most {len(minimal) - 1}) {everyone})")
        for _ in range(MOST_GUESSES):
            if (true := session.model()) is None:
                return minimal, True
            part = [name for number, name in enumerate(agents) if number in true]
            if is_unsafe(part):
                minimal = part
                session.add(f"((_ at-most {len(minimal) - 1}) {everyone})")
                continue
            outside = []
            for number, name in enumerate(agents):
                if number in true:
                    continue
                if is_unsafe([*part, name]):
                    outside.append(f"v{number}")
                else:
                    part.append(name)
            session.add(f"(or false {' '.join(outside)})")
    return minimal, False
