"""Z3, with a theory outside it.

Z3 chooses truth values. The theory looks for real strings and numbers that have them, and if there
are none, Z3 is told which few cannot hold together. Z3's own theory of strings would be slow, and
would often answer `unknown`.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any, TypeVar

from camel_deep.verify.formula import Formula, Literals, Node, reasons

T = TypeVar("T")
Clashes = dict[Any, list[Literals]]
"""Sets of literals that a theory has proved cannot hold together, each under one of its atoms."""

_TRUE = re.compile(r"\(v(\d+) true\)")


class Missing(Enum):
    """Why a search has no result."""

    NONE = "there is none"
    UNDECIDED = "none was found, but there may be one"


class GaveUp(Exception):
    """No answer was reached. That is never taken for a proof."""


class Solver:
    """Solves formulas until a deadline. For one thread."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._idle: list[Any] = []

    def check_time(self) -> float:
        """Return the seconds that are left. Raises GaveUp if there are none."""
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise GaveUp(f"no answer was reached in {self._seconds:g} seconds")
        return left

    def solve(
        self, formula: Formula, theory: Callable[[Literals], T | Missing], learnt: Clashes
    ) -> T | Missing:
        """Return what the theory makes of some way to satisfy `formula`. `learnt` is that theory's own."""
        self.check_time()
        if isinstance(formula, bool):
            return theory(()) if formula else Missing.NONE
        if (literals := _as_literals(formula)) is not None:
            return theory(literals) if len(dict(literals)) == len(literals) else Missing.NONE
        outcome = Missing.NONE
        numbers: dict[Any, int] = {}
        assertion = _text(formula, numbers)
        with self.session(len(numbers)) as session:
            known = (clash for atom in numbers for clash in learnt.get(atom, ()))
            usable = (_excluded(clash, numbers) for clash in known if all(a in numbers for a, _ in clash))
            session.add(f"(and {assertion} {' '.join(usable)})")
            while (true := session.model()) is not None:
                literals = reasons(formula, {atom: n in true for atom, n in numbers.items()}.__getitem__)
                found = theory(literals)
                if not isinstance(found, Missing):
                    return found
                clash = _fewest(literals, theory, found)
                if found is Missing.UNDECIDED:
                    outcome = found
                elif clash:
                    learnt.setdefault(clash[-1][0], []).append(clash)
                session.add(_excluded(clash, numbers))
        return outcome

    @contextmanager
    def session(self, variables: int) -> Iterator[Session]:
        """Open an empty problem over the Booleans v0, v1 and so on. Sessions may nest."""
        try:
            import z3  # type: ignore[import-untyped, unused-ignore]
        except (ImportError, OSError) as error:
            raise GaveUp(f"Z3 cannot be loaded ({error}); reinstall the package z3-solver") from None
        milliseconds = min(int(self.check_time() * 1000) + 1, 2**31)
        context = self._idle.pop() if self._idle else z3.Context(timeout=milliseconds)

        def send(commands: str) -> str:
            try:
                reply = str(z3.Z3_eval_smtlib2_string(context.ref(), commands))
            except z3.Z3Exception as error:
                reply = f"(error {error})"
            if reply.startswith("(error"):
                raise GaveUp(f"Z3 failed: {reply[:200]}")
            return reply

        declarations = "".join(f"(declare-const v{n} Bool)" for n in range(variables))
        send(f"(push){declarations}")
        yield Session(self, send, variables)
        send("(pop)")
        self._idle.append(context)


class Session:
    """One problem, in SMT-LIB text: Z3's Python objects would cost more than the solving does."""

    def __init__(self, solver: Solver, send: Callable[[str], str], variables: int) -> None:
        self._solver = solver
        self._send = send
        self._values = f"(get-value ({' '.join(f'v{n}' for n in range(variables))}))"

    def add(self, assertion: str) -> None:
        self._send(f"(assert {assertion})")

    def is_satisfiable(self) -> bool:
        """Raises GaveUp unless Z3 says plainly yes or no."""
        self._solver.check_time()
        answer = self._send("(check-sat)").strip()
        if answer not in ("sat", "unsat"):
            raise GaveUp(f"Z3 answered {answer[:80]}")
        return answer == "sat"

    def model(self) -> set[int] | None:
        """Return the variables that are true in some model, or None if there is no model."""
        return set(map(int, _TRUE.findall(self._send(self._values)))) if self.is_satisfiable() else None


def _text(formula: Formula, numbers: dict[Any, int]) -> str:
    if isinstance(formula, Node):
        return f"({formula.operator} {' '.join([_text(part, numbers) for part in formula.parts])})"
    return f"v{numbers.setdefault(formula, len(numbers))}"


def _excluded(clash: Literals, numbers: dict[Any, int]) -> str:
    others = (f"(not v{numbers[atom]})" if value else f"v{numbers[atom]}" for atom, value in clash)
    return f"(or false {' '.join(others)})"


def _as_literals(formula: Formula, wanted: bool = True) -> Literals | None:
    """Return the literals of a formula that leaves no choice."""
    if not isinstance(formula, Node):
        return ((formula, wanted),)
    if formula.operator == "not":
        return _as_literals(formula.parts[0], not wanted)
    if (formula.operator == "and") != wanted:
        return None
    found: dict[tuple[Any, bool], None] = {}
    for part in formula.parts:
        if (literals := _as_literals(part, wanted)) is None:
            return None
        found.update(dict.fromkeys(literals))
    return tuple(found)


def _fewest(literals: Literals, theory: Callable[[Literals], object], outcome: Missing) -> Literals:
    """Shrink a set of literals to a few that have the same outcome, by halving (QuickXplain)."""

    def shrink(kept: Literals, rest: Literals, grew: bool) -> Literals:
        if grew and theory(kept) is outcome:
            return ()
        if len(rest) < 2:
            return rest
        left, right = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        from_right = shrink(kept + left, right, True)
        return shrink(kept + from_right, left, bool(from_right)) + from_right

    few = shrink((), literals, False)
    # Halving assumes that more literals never help, which an undecided theory does not promise.
    return few if theory(few) is outcome else literals
