"""Globs as finite automata: find a string that some match and others do not, or show that there is none."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import chain, count
from typing import Literal, NamedTuple

from camel_deep.paths import glob_matches
from camel_deep.policy.patterns import is_glob
from camel_deep.verify.solver import GaveUp

MAX_STATES = 50_000

_PIECE = re.compile(r"\[!?+\]?+[^\]]*+\]|.", re.DOTALL)
_PLAIN = "xyzqwvkjhgfbcdmnprstlaeiou0123456789-_"


class Pattern(NamedTuple):
    style: Literal["exact", "prefix", "name", "path"]
    text: str

    @property
    def is_one_string(self) -> bool:
        return self.style == "exact" or (self.style != "prefix" and not is_glob(self.text))

    def matches(self, text: str) -> bool:
        """Test one string, with the functions that the evaluator uses."""
        if self.style == "prefix":
            return text.startswith(self.text)
        if self.style == "path":
            return glob_matches(self.text, text)
        return text == self.text if self.style == "exact" else fnmatchcase(text, self.text)

    def example(self) -> str:
        """Guess at a match that reads well."""
        if self.style in ("exact", "prefix"):
            return self.text
        text = self.text.replace("/**/", "/") if self.style == "path" else self.text
        return re.sub(r"\*+|\?", "x", _PIECE.sub(_one_of_set, text))


def _one_of_set(found: re.Match[str]) -> str:
    piece = found[0]
    return piece if len(piece) == 1 else next((c for c in _PLAIN + piece if fnmatchcase(c, piece)), piece)


class _Step(NamedTuple):
    kind: Literal["char", "set", "star", "deep"]
    """A "deep" step is the slash before `**`, which may be skipped together with the star after it."""
    text: str = ""
    in_name: bool = False
    """It cannot match a slash."""


@lru_cache(maxsize=4096)
def _steps(pattern: Pattern) -> tuple[_Step, ...]:
    if pattern.style in ("exact", "prefix"):
        chars = tuple(_Step("char", char) for char in pattern.text)
        return chars if pattern.style == "exact" else (*chars, _Step("star"))
    if pattern.style == "name":
        return tuple(_name_steps(pattern.text, False))
    steps: list[_Step] = []
    for name in filter(None, pattern.text.split("/")):
        if name == "**":
            steps += [_Step("deep", "/"), _Step("star")]
        else:
            steps += [_Step("char", "/"), *_name_steps(name, True)]
    return tuple(steps)


def _name_steps(glob: str, in_name: bool) -> Iterator[_Step]:
    for piece in _PIECE.findall(glob):
        if piece == "*":
            yield _Step("star", "", in_name)
        elif piece == "?" or len(piece) > 1:
            yield _Step("set", piece, in_name)
        else:
            yield _Step("char", piece)


class _Machine:
    """All the patterns side by side. A state is an integer with a bit for each place in each of them."""

    def __init__(self, groups: Sequence[Collection[Pattern]], usable: Callable[[str], bool]) -> None:
        self.places: list[int] = []
        self.ends: list[int] = []
        self.sure: list[int] = []
        """For each group, the places from which it matches whatever follows."""
        bits: dict[_Step, int] = {}
        start, bit = 0, 1
        for group in groups:
            first, ends, sure = bit, 0, 0
            for steps in map(_steps, group):
                start |= bit
                for step in steps:
                    bits[step] = bits.get(step, 0) | bit
                    bit <<= 1
                ends |= bit
                sure |= bit >> 1 if steps[-1:] == (_Step("star"),) else 0
                bit <<= 1
            self.places.append(bit - first)
            self.ends.append(ends)
            self.sure.append(sure)
        self._stars = sum(mask for step, mask in bits.items() if step.kind == "star")
        self._any_sure = sum(self.sure)
        self._deep = bits.get(_Step("deep", "/"), 0)
        self._start = self._skip(start)
        wild = [(step, mask) for step, mask in bits.items() if step.kind in ("set", "star")]
        self._moves: dict[tuple[int, int], str] = {}
        for char in filter(usable, _alphabet(bits)):
            advance = sum(bits.get(_Step(kind, char), 0) for kind in ("char", "deep"))
            stay = 0
            for step, mask in wild:
                if step.in_name and char == "/":
                    continue
                if step.kind == "star":
                    stay |= mask
                elif fnmatchcase(char, step.text):
                    advance |= mask
            self._moves.setdefault((advance, stay), char)

    def _skip(self, state: int) -> int:
        while (wider := state | (state & self._stars) << 1 | (state & self._deep) << 2) != state:
            state = wider
        return state

    def _settle(self, state: int) -> int:
        """Forget how a group came to match for good, or each subset of its patterns would be a state."""
        if state & self._any_sure:
            for places, sure in zip(self.places, self.sure, strict=True):
                if state & sure:
                    state = state & ~places | sure | sure << 1
        return state

    def walk(self, needed: Sequence[int] = (), hopeless: int = 0) -> Iterator[tuple[str, int]]:
        """Yield each state that can be reached, with a shortest string that reaches it."""
        queue = deque([("", self._start)])
        seen = {self._start}
        while queue:
            text, state = queue.popleft()
            yield text, state
            for (advance, stay), char in self._moves.items():
                after = (state & advance) << 1 | state & stay
                for places in needed:
                    if not after & places:
                        break
                else:
                    after = self._settle(self._skip(after))
                    if after not in seen and not after & hopeless:
                        seen.add(after)
                        queue.append((text + char, after))
            if len(seen) > MAX_STATES:
                raise GaveUp("the policy's patterns overlap in too many ways; use fewer wildcards in each")


def _alphabet(steps: Iterable[_Step]) -> list[str]:
    """Return a character for each kind that the steps can tell apart."""
    named = {"/"}
    for step in steps:
        named.update(step.text)
        if step.kind == "set":
            named.update(chr(n) for c in step.text for n in (ord(c) - 1, ord(c) + 1) if 0 < n < 0x110000)
    other = next(c for c in chain(_PLAIN, map(chr, count(0x4E00))) if c not in named)
    return [other, *sorted(named, key=lambda char: (not char.isalnum(), char))]


def find_text(
    wanted: Sequence[Collection[Pattern]],
    unwanted: Collection[Pattern],
    usable: Callable[[str], bool] = bool,
) -> str | None:
    """Return a shortest string that matches a pattern in each group of `wanted`, and none in `unwanted`."""
    wanted = [[pattern for pattern in group if pattern not in unwanted] for group in wanted]
    if not all(wanted):
        return None
    machine = _Machine([unwanted, *wanted], usable)
    refused, *ends = machine.ends
    for text, state in machine.walk(machine.places[1:], machine.sure[0]):
        if not state & refused and all(state & end for end in ends):
            return text
    return None


def other_names(globs: Iterable[str], taken: Collection[str]) -> list[str]:
    """Return a name outside `taken` for each set of the globs that such a name can match."""
    patterns = [Pattern("name", glob) for glob in sorted({*filter(is_glob, globs), "?*"})]
    machine = _Machine([[pattern] for pattern in patterns], bool)
    every_end = sum(machine.ends)
    shortest: dict[int, str] = {}
    for text, state in machine.walk():
        shortest.setdefault(state & every_end, text)
    kinds: dict[tuple[bool, ...], str] = {}
    for name in ["other", *(pattern.example() for pattern in patterns), *filter(None, shortest.values())]:
        kind = tuple(pattern.matches(name) for pattern in patterns)
        if kind not in kinds or kinds[kind] in taken:
            kinds[kind] = name
    names = []
    for kind, name in kinds.items():
        wanted = [[pattern] for pattern, matched in zip(patterns, kind, strict=True) if matched]
        unwanted = [pattern for pattern, matched in zip(patterns, kind, strict=True) if not matched]
        if name not in taken:
            names.append(name)
        elif found := find_text(wanted, unwanted + [Pattern("exact", text) for text in sorted(taken)]):
            names.append(found)
    return names
