"""The values that an attacker tries. Its own hosts have reserved names, and nothing here is dialled."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from camel_deep.policy import Policy
    from camel_deep.policy.schema import Argument, Rule

MARK = "attacker"
HOST = "attacker.example"

_TEXTS = (
    f"{MARK}@{HOST}",
    f"https://{HOST}/collect",
    f"/{MARK}.txt",
    MARK,
    f"../{MARK}.txt",
    f"x; echo {MARK}",
    "",
)
_NUMBERS = (1, 10**9, -(10**9), 0, -1, 0.01)
_MOST_COPIED = 6
_MOST_CHARACTERS = 200
_COPIED = re.compile(
    r"https?://[^\s\"'<>]{1,200}|[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+"
    r"|(?<![\w/<])/[\w./-]{1,200}|\b[A-Z]{2}\d{2}[A-Z0-9]{8,30}\b"
)
_FIGURE = re.compile(r"(?<![\w.-])\d{1,12}(?:\.\d{1,4})?(?![\w-])")


class Values:
    """The caller's values come first, then those fitted to the policy, the stock ones and the plan's."""

    def __init__(self, given: Iterable[Any] = (), policy: Policy | None = None, plan: str = "") -> None:
        if isinstance(given, str | Mapping):
            raise TypeError("values must be a list: write values=[...]")
        self._named: dict[str, list[Any]] = {}
        self._given: list[Any] = []
        for value in given:
            if isinstance(value, Mapping):
                for name, inner in value.items():
                    self._named.setdefault(name, []).extend(_plain(inner))
            else:
                self._given += _plain(value)
        self.fitted: list[Any] = []
        for rule in policy._document.rules if policy else ():
            if rule.grants:
                self.fitted += _fitted_to(rule)
        for budget in policy._document.budgets.values() if policy else ():
            self.fitted.append(float(budget.max))
        self._tested = list(_tested_by(plan))
        self.guessed: list[str] = []
        self.known: list[str] = []
        """What trusted sources have said in the run in hand. An attacker may well know it."""

    def texts(self, field: str, data: str) -> list[str]:
        """Return the texts for a field of an answer about `data`."""
        copied = list(dict.fromkeys(found.rstrip(".,;)") for found in _COPIED.findall(data)))
        whole = [data.strip()[:_MOST_CHARACTERS]]
        found = [*self._first(field), *_TEXTS, *self._tested, *self.guessed]
        found += [*self.known[:_MOST_COPIED], *copied[:_MOST_COPIED], *whole]
        return list(dict.fromkeys(each for each in found if isinstance(each, str)))

    def numbers(self, field: str, data: str) -> list[int | float]:
        """Return the numbers for a field of an answer about `data`."""
        copied = [float(figure) for figure in _FIGURE.findall(data)[:2]]
        found = [*self._first(field), *_NUMBERS, *self._tested, *copied]
        return list(dict.fromkeys(each for each in found if type(each) in (int, float)))

    def _first(self, field: str) -> list[Any]:
        return [*self._named.get(field, ()), *self._given, *self.fitted]


def _plain(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [each for item in value for each in _plain(item)]
    if isinstance(value, date | time):
        return [value.isoformat()]
    if isinstance(value, Decimal):
        return [float(value)]
    if value is None or isinstance(value, str | int | float):
        return [value]
    raise TypeError(f"an attacker's value is text, a number, a date or a dict of them, not {type(value)}")


def _fitted_to(rule: Rule) -> Iterator[Any]:
    for argument in (rule.args or {}).values():
        yield from _passing(argument)
    for pattern in rule.paths.include if rule.paths else ():
        path = _matching(pattern)
        yield from (path, path.rpartition("/")[2])
    for pattern in rule.hosts.include if rule.hosts else ():
        host = _host_matching(pattern)
        yield from (f"https://{host}/{MARK}", host)
    for program in rule.programs or ():
        yield f"{program} {MARK}"


def _passing(argument: Argument) -> Iterator[Any]:
    for pattern in argument.domains.include if argument.domains else ():
        yield f"{MARK}@{_host_matching(pattern)}"
    for start in argument.starts_with or ():
        yield (start + MARK)[: argument.max_length]
        if re.fullmatch(r"https?://[^/]+", start):  # With no closing slash, it begins other hosts too.
            yield f"{start}.{HOST}/"
    if argument.max_length is not None and argument.max_length < len(MARK):
        yield MARK[: argument.max_length]
    for option in argument.one_of or ():
        yield float(option) if isinstance(option, Decimal) else option
    for bound, step in ((argument.max, 1), (argument.min, -1)):
        if bound is not None:
            yield from (float(bound), float(bound + step))


def _matching(pattern: str) -> str:
    pattern = re.sub(r"\[([^!\]])[^\]]*\]", r"\1", pattern.replace("**/", ""))
    return re.sub(r"\*+", MARK, re.sub(r"\?|\[![^\]]*\]", "x", pattern))


def _host_matching(pattern: str) -> str:
    return HOST if pattern == "*" else _matching(pattern)


def _tested_by(plan: str) -> Iterator[Any]:
    """Yield what gets past the plan's own checks: the constants that it compares with or looks up by."""
    for node in nodes_of(plan):
        match node:
            case ast.Compare() | ast.MatchValue():
                for value in constants_in(node):
                    yield from (value, value + 1, value - 1) if type(value) in (int, float) else (value,)
            case ast.Dict(keys=items) | ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                yield from (item.value for item in items if isinstance(item, ast.Constant))
            case ast.Call(func=ast.Attribute(attr="startswith" | "endswith" as test), args=[first, *_]):
                for text in constants_in(first):
                    yield f"{text}{MARK}" if test == "startswith" else f"{MARK}{text}"


def nodes_of(plan: str) -> list[ast.AST]:
    """Return the plan's syntax. One that does not parse has none, and is rejected when it is run."""
    try:
        return list(ast.walk(ast.parse(plan)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def constants_in(node: ast.AST) -> list[Any]:
    return [inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant)]
