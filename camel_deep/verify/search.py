"""Finds one value that passes some tests and fails others, or shows that there is none.

"None" is said only on a proof. A value is returned only after the real matching functions have
tested it. In between is `UNDECIDED`, which arises when several views of one string are constrained
in ways that fit each view alone.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Context, Decimal
from itertools import chain, pairwise
from typing import Literal, NamedTuple

from camel_deep.paths import canonical_address, canonical_path, fold_path
from camel_deep.policy.patterns import is_glob
from camel_deep.verify.automata import Pattern, find_text
from camel_deep.verify.formula import Literals
from camel_deep.verify.solver import Missing
from camel_deep.verify.values import Between, Is, Matches, Short, View, seen

Domain = Literal["value", "name", "path", "address"]
"""Anything at all; any text; a canonical path; a canonical host or URL."""

LONGEST_EXAMPLE = 2_000_000

_EXACT = Context(prec=500)
_USUAL = {
    "value": ("x", "x@example.org", ""),
    "name": ("other",),
    "path": ("/x", "/"),
    "address": ("https://example.org/",),
}
_WHOLE_HOST = re.compile(r"[a-z]+://[^/?#]+[/?#]")
_IN_HOST = re.compile(r"[a-z0-9_.:-]").match
_IN_DOMAIN = re.compile(r"[a-z0-9.-]").match


class Found(NamedTuple):
    value: object


def _globs(*texts: str) -> list[Pattern]:
    return [Pattern("name", text) for text in texts]


def find_value(domain: Domain, literals: Literals) -> Found | Missing:
    """Return a value of `domain` for which each test has the outcome that it is paired with."""

    def fits(value: object) -> bool:
        return all(test.holds(value) == wanted for test, wanted in literals) and _is_in(domain, value)

    wanted = [test for test, outcome in literals if outcome]
    outcome = Missing.NONE
    if not any(isinstance(test, Between | Is) for test in wanted):
        text = _Text(domain, literals)
        for candidate in text.candidates():
            if fits(candidate):
                return Found(candidate)
        outcome = Missing.NONE if text.is_impossible else Missing.UNDECIDED
    if domain == "value" and not any(isinstance(test, Matches) for test in wanted):
        least = _least_length(literals)
        for value in chain(_numbers(literals), [True, False, {}, b"x" * min(least, LONGEST_EXAMPLE)]):
            if fits(value):
                return Found(value)
    return outcome


def _is_in(domain: Domain, value: object) -> bool:
    if domain == "value" or not isinstance(value, str):
        return domain == "value"
    with suppress(ValueError):
        return domain == "name" or value == (canonical_path if domain == "path" else canonical_address)(value)
    return False


def _lengths(literals: Literals) -> list[tuple[int | None, bool]]:
    return [(test.most, outcome) for test, outcome in literals if isinstance(test, Short) and not test.folded]


def _least_length(literals: Literals) -> int:
    return max((most + 1 for most, holds in _lengths(literals) if most is not None and not holds), default=0)


def _numbers(literals: Literals) -> Iterator[int | Decimal]:
    """Yield each bound, and a number from each gap between them. Whole ones come first."""
    ends = (end for test, _ in literals if isinstance(test, Between) for end in (test.least, test.most))
    bounds = sorted({end for end in ends if end is not None})
    near = [_EXACT.add(bound, step) for step in (1, 0, -1) for bound in bounds]
    between = [_EXACT.divide(_EXACT.add(low, high), 2) for low, high in pairwise(bounds)]
    for number in sorted([*near, *between, Decimal(1)], key=lambda n: n != int(n)):
        yield int(number) if number == int(number) else number


class _Text:
    """The search among strings."""

    def __init__(self, domain: Domain, literals: Literals) -> None:
        self.is_impossible = False
        """Set once it is proved that no string fits, unless one of the candidates does."""
        self._domain = domain
        self._wanted: dict[View, list[tuple[Pattern, ...]]] = {"text": []}
        self._unwanted: dict[View, dict[Pattern, None]] = {"text": {}}
        self._least = _least_length(literals)
        lengths = _lengths(literals)
        self._most = min((most for most, outcome in lengths if outcome and most is not None), default=None)
        self._never = (None, False) in lengths or (self._most is not None and self._least > self._most)
        for test, outcome in literals:
            if isinstance(test, Matches):
                wanted = self._wanted.setdefault(test.view, [])
                unwanted = self._unwanted.setdefault(test.view, {})
                if outcome:
                    wanted.append(test.patterns)
                else:
                    unwanted.update(dict.fromkeys(test.patterns))

    def candidates(self) -> Iterator[str]:
        if self._never:
            self.is_impossible = True
            return
        for group in self._wanted["text"]:
            if all(pattern.is_one_string for pattern in group):
                yield from (pattern.text for pattern in group)
                self.is_impossible = True
                return
        for view, groups in self._wanted.items():
            for pattern in chain.from_iterable(group[:4] for group in groups[:4]):
                if pattern.text != "*":
                    yield self._holding(view, pattern.example())
        yield from _USUAL[self._domain]
        found = {view: self._find(view) for view in self._wanted}
        shortest = {view: text for view, text in found.items() if text is not None}
        if len(shortest) < len(found) or self._is_too_long(shortest) or self._is_no_address():
            self.is_impossible = True
            return
        for text in self._combined(shortest):
            yield text
            if len(text) < self._least <= LONGEST_EXAMPLE:
                for at in range(len(text), -1, -1):
                    yield text[:at] + "x" * (self._least - len(text)) + text[at:]

    def _is_too_long(self, shortest: dict[View, str]) -> bool:
        address = len(shortest["domain"]) + 2 if self._wanted.get("domain") else 0
        return self._most is not None and max(len(shortest["text"]), address) > self._most

    def _is_no_address(self) -> bool:
        """Say whether it must be a mail address, though no text with an @ in it will do."""
        if not self._wanted.get("domain"):
            return False
        return find_text([*self._wanted["text"], _globs("*@[A-Za-z0-9-]*")], self._unwanted["text"]) is None

    def _holding(self, view: View, text: str) -> str:
        """Return a string of which `text` is this view."""
        if view == "host":
            return f"https://[{text}]/" if ":" in text else f"https://{text}/"
        return f"x@{text}" if view == "domain" else text

    def _find(self, view: View) -> str | None:
        """Search one view alone. The root path is left to the usual candidates."""
        wanted, unwanted = [*self._wanted[view], *self._implied(view)], dict(self._unwanted[view])
        if view == "domain" and not wanted:
            return ""  # Most text is no address at all.
        if view in ("host", "domain"):
            unwanted |= dict.fromkeys(_globs("", ".*", "*.", "*..*"))
            usable = _IN_HOST if view == "host" else _IN_DOMAIN
            return find_text(wanted, unwanted, lambda char: usable(char) is not None)
        if view == "folded":
            return find_text(wanted, unwanted | dict.fromkeys(_globs("[!/]*", "*//*", "*/")))
        if view == "text" and self._domain == "path":
            unwanted |= dict.fromkeys(_globs("", "[!/]*", "*//*", "*/", "*/.", "*/./*", "*/..", "*/../*"))
        return find_text(wanted, unwanted)

    def _implied(self, view: View) -> Iterator[tuple[Pattern, ...]]:
        """Yield what must be true of a view, given what is true of the text."""
        for group in self._wanted["text"]:
            if view == "folded" and all(pattern.style in ("path", "prefix") for pattern in group):
                yield tuple(map(_after_folding, group))
            if view == "host" and all(p.style == "prefix" and _WHOLE_HOST.match(p.text) for p in group):
                yield tuple(Pattern("exact", seen("host", pattern.text) or "") for pattern in group)

    def _combined(self, shortest: dict[View, str]) -> Iterator[str]:
        text = shortest["text"]
        if self._domain == "path":
            yield from self._paths(shortest)
            return
        yield text
        for view, part in shortest.items():
            if view == "host":
                yield from (self._holding(view, part), part, text + part, f"{text}://{part}")
                yield from (f"{text}.{part}", f"{text}{part}/")
            if view == "person":
                yield from (part, part.upper(), part.capitalize(), part + "\u200b")
            if view == "domain":
                yield from (f"x@{part}", f"{text}@{part}", f"{text}x@{part}", text + part, f"{text}.{part}")
                yield from (f"{text} ", f"y@{part}", f"{text.partition('@')[0]}@{part}")

    def _paths(self, shortest: dict[View, str]) -> Iterator[str]:
        """Try a path that folding leaves as it is, and then other spellings."""
        plain = _Text("path", ())
        plain._wanted["text"] = [group for groups in self._wanted.values() for group in groups]
        plain._unwanted["text"] = {p: None for patterns in self._unwanted.values() for p in patterns}
        starts = list(filter(None, [plain._find("text"), *shortest.values()]))
        yield from starts
        for path in starts:
            yield from _respellings(path)


def _after_folding(pattern: Pattern) -> Pattern:
    """Return a glob for what a match can fold to. A name may hold backslashes, and so become several."""
    names = pattern.text.split("/")
    if pattern.style == "prefix":
        names[-1] = "*"
    return Pattern("path", "/".join("**" if is_glob(name) else fold_path(name) for name in names))


def _respellings(path: str) -> Iterable[str]:
    yield from (path.upper(), path + ".", "/" + "/".join(name + "." for name in path.split("/") if name))
    for at in range(len(path), 0, -1):
        yield path[: at - 1] + path[at - 1].upper() + path[at:]
        for extra in ("\u200b", ".", "\\x", "x\\x", "\u0301"):
            yield path[:at] + extra + path[at:]
