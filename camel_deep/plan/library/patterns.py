"""The `re` module. Matching runs in the `regex` package, which can be stopped when time is up."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

from camel_deep.labels import CLEAN
from camel_deep.plan.heap import NONE, Value
from camel_deep.plan.library.formatting import joined
from camel_deep.plan.library.table import function, members, method, native, native_functions, properties
from camel_deep.plan.machine import Machine
from camel_deep.plan.site import Site
from camel_deep.plan.values import Bound, Builtin, Does, Function

_LONGEST_PATTERN = 5_000
_MOST_UNROLLED_PARTS = 10_000
_BYTES_PER_PART = 256
_LONGEST_TEMPLATE = 200_000
_FLAGS = ("ASCII", "IGNORECASE", "MULTILINE", "DOTALL", "VERBOSE", "UNICODE")
_ZERO: Value = (0, CLEAN)


@dataclass(frozen=True, slots=True)
class Pattern:
    """A compiled regular expression."""

    pattern: str
    flags: int
    groups: int
    compiled: Any = field(compare=False)
    original: re.Pattern[str] = field(compare=False)
    bytes_per_character: int
    parts: int

    def __repr__(self) -> str:
        return repr(self.original)


class Match:
    """One match."""

    __slots__ = ("_found", "_pattern")

    def __init__(self, pattern: Pattern, found: Any) -> None:
        self._pattern = pattern
        self._found = found

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "lastgroup":
            numbered = {index: group for group, index in self._found.re.groupindex.items()}
            return numbered.get(self._found.lastindex)
        return getattr(self._found, name)

    def __getitem__(self, group: Any) -> Any:
        if not isinstance(group, int | str) or (isinstance(group, int) and group < 0):
            raise IndexError("no such group")
        return self._found.group(group)

    def __repr__(self) -> str:
        start, end = self._found.span()
        text = self._found.string[start : min(end, start + 50)]
        return f"<re.Match object; span={start, end}, match={text!r:.50}>"


def _size(parts: Any) -> int:
    """Estimate the compiled size, with the required rounds of each repeat and wide ranges written out."""
    if isinstance(parts, _parser.SubPattern):
        return sum(
            _size(argument[2]) * max(1, argument[0] + (argument[1] > argument[0]))
            if "REPEAT" in str(code)
            else 1 + _size(argument)
            for code, argument in parts.data
        )
    if not isinstance(parts, list | tuple):
        return 0
    if parts and parts[0] is _parser.RANGE:
        return int(min(parts[1][1], 0xFFFF) - min(parts[1][0], 0xFFFF)) // 64
    return len(parts) // 4 + sum(map(_size, parts))


def _repeats_a_group(parts: Any) -> bool:
    """Say whether matching keeps a way back, and captures, for each round of some repeat."""
    if isinstance(parts, _parser.SubPattern):
        for code, argument in parts.data:
            if "REPEAT" in str(code) and argument[1] > 100:
                inner = argument[2].data
                if len(inner) != 1 or str(inner[0][0]) not in ("LITERAL", "NOT_LITERAL", "IN", "ANY"):
                    return True
        parts = [argument for _, argument in parts.data]
    return isinstance(parts, list | tuple) and any(map(_repeats_a_group, parts))


def pattern_size(text: Any) -> int:
    """Estimate the work for each character that pydantic's engine matches against a pattern."""
    if not isinstance(text, str) or len(text) > _LONGEST_PATTERN:
        raise TypeError(f"a pattern is a string of at most {_LONGEST_PATTERN} characters")
    size = len(text)
    for count in re.findall(r"(\d{1,9})\s*\}", text):
        size = min(size * max(1, int(count)), _MOST_UNROLLED_PARTS)
    return size


@lru_cache(maxsize=16)
def _compile(text: str, flags: int) -> Pattern:
    import regex

    if len(text) > _LONGEST_PATTERN:
        raise re.error(f"a pattern may have at most {_LONGEST_PATTERN} characters")
    if flags & ~sum(getattr(re, name) for name in _FLAGS):
        raise ValueError("unsupported flags")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Python's own parser decides what is valid, and what it means.
        parsed = _parser.parse(text, flags)
        if _size(parsed) > _MOST_UNROLLED_PARTS:
            raise re.error("the pattern is too large: use smaller counts and ranges")
        original = _compiler.compile(text, flags)
    translated = sum(getattr(regex, name) for name in _FLAGS if flags & getattr(re, name))
    try:
        compiled = regex.compile(_portable(text), translated | regex.VERSION0, cache_pattern=False)
    except regex.error as error:
        raise re.error(str(error)) from None
    kept = 16 * (1 + original.groups) if _repeats_a_group(parsed) else 0
    return Pattern(text, original.flags, original.groups, compiled, original, kept, _size(parsed))


_TOKEN = re.compile(
    r"\\N\{[^}]*+\}|\\.|\[\^?+\]?+(?:\\.|[^\]\\])*+\]|\{(?:\d++,?+\d*+|,\d*+)\}|\{", re.DOTALL
)


def _portable(text: str) -> str:
    """Escape what is literal to `re` but syntax to `regex`: fuzzy `{e}` and POSIX `[[:alpha:]]`."""

    def escape(token: re.Match[str]) -> str:
        if token[0].startswith("["):
            return "[" + re.sub(r"\\.|\[", lambda part: part[0] if part[0] != "[" else r"\[", token[0][1:])
        return r"\{" if token[0] == "{" else token[0]

    return _TOKEN.sub(escape, text)


def _pattern(site: Site, pattern: Value, flags: Value = _ZERO) -> Pattern:
    text, bits = site.plain_each((pattern, flags))
    if isinstance(text, Pattern):
        if bits:
            raise ValueError("cannot process flags argument with a compiled pattern")
        return text
    if not isinstance(text, str) or not isinstance(bits, int):
        raise TypeError("first argument must be string or compiled pattern")
    compiled = _compile(str.__str__(text), int(bits))
    site.vm.reserve(_BYTES_PER_PART * compiled.parts)
    return compiled


def _timed(vm: Machine, search: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return search(*arguments, timeout=vm.seconds_left())
    except TimeoutError:
        raise vm.out_of_time() from None


def _check_subject(vm: Machine, pattern: Pattern, text: Any) -> None:
    if not isinstance(text, str):
        raise TypeError(f"expected string or bytes-like object, got '{type(text).__name__}'")
    vm.reserve(len(text) * pattern.bytes_per_character)
    # The search for a pattern's literal part does not look at the clock.
    vm.expect_work(len(text) * len(pattern.pattern))


def _matches(vm: Machine, pattern: Pattern, text: Any, *bounds: Any) -> Iterator[Match]:
    _check_subject(vm, pattern, text)
    scanner = _timed(vm, pattern.compiled.finditer, text, *bounds)

    def scan() -> Iterator[Match]:
        while (found := _timed(vm, lambda timeout: next(scanner, None))) is not None:
            vm.spend(1 + pattern.groups)
            vm.reserve(2 * (found.end() - found.start()))
            yield Match(pattern, found)

    return scan()


def _groups(vm: Machine, match: Match, default: Any) -> tuple[Any, ...]:
    vm.reserve(sum(match.end(index) - match.start(index) for index in range(1, match.re.groups + 1)))
    return tuple(match.groups(default))


def _searching(name: str) -> Callable[..., Value]:
    def run(site: Site, self: Value, string: Value, pos: Value = NONE, endpos: Value = NONE) -> Value:
        pattern, text, *bounds = site.plain_each((self, string, pos, endpos))
        _check_subject(site.vm, pattern, text)
        found = _timed(site.vm, getattr(pattern.compiled, name), text, *bounds)
        return site.computed(found and Match(pattern, found))

    return run


def _findall(site: Site, self: Value, string: Value, pos: Value = NONE, endpos: Value = NONE) -> Value:
    pattern, *rest = site.plain_each((self, string, pos, endpos))
    rows = [_groups(site.vm, match, "") or (match[0],) for match in _matches(site.vm, pattern, *rest)]
    return site.computed([row[0] for row in rows] if pattern.groups < 2 else rows)


def _finditer(site: Site, self: Value, string: Value, pos: Value = NONE, endpos: Value = NONE) -> Value:
    matches = list(_matches(site.vm, *site.plain_each((self, string, pos, endpos))))
    return site.new_iterator("callable_iterator", map(site.computed, matches))


def _first(site: Site, self: Value, string: Value, count: Value) -> Iterator[Match]:
    pattern, text, most = site.plain_each((self, string, count))
    return islice(_matches(site.vm, pattern, text), max(most, 0) if most else None)


def _split(site: Site, self: Value, string: Value, maxsplit: Value = _ZERO) -> Value:
    pieces, position = [], 0
    for match in _first(site, self, string, maxsplit):
        pieces += [string[0][position : match.start()], *_groups(site.vm, match, None)]
        position = match.end()
    return site.computed([*pieces, string[0][position:]])


def _expander(vm: Machine, pattern: Pattern, template: Any) -> Callable[[Match], str]:
    """Parse a replacement by `re`'s rules."""
    if not isinstance(template, str):
        raise TypeError("the replacement must be a string or a function")
    if "\\" not in template:
        return lambda match: template
    if len(template) > _LONGEST_TEMPLATE:
        raise re.error(f"a replacement with backslashes may have at most {_LONGEST_TEMPLATE} characters")
    vm.spend(len(template) >> 2)
    parsed = _parser.parse_template(template, pattern.original)
    if isinstance(parsed, tuple):  # Python 3.11 gives the groups and the literals apart.
        groups = dict(parsed[0])
        parsed = [groups.get(index, literal) for index, literal in enumerate(parsed[1])]

    def expand(match: Match) -> str:
        vm.spend(len(parsed))
        vm.reserve(sum(match.end(part) - match.start(part) for part in parsed if isinstance(part, int)))
        return "".join(match[part] or "" if isinstance(part, int) else part for part in parsed)

    return expand


def _substitute(site: Site, self: Value, repl: Value, string: Value, count: Value) -> tuple[str, int]:
    def call(match: Match) -> Any:
        return site.plain(site.invoke(repl, site.computed(match))) or ""

    calls = isinstance(site.look(repl), Function | Builtin | Bound | type)
    replace = call if calls else _expander(site.vm, site.plain(self), site.plain(repl))
    pieces, position = [], 0
    for match in _first(site, self, string, count):
        pieces += [string[0][position : match.start()], replace(match)]
        site.vm.reserve(2 * len(pieces[-1]))
        position = match.end()
    return joined(site.vm, [*pieces, string[0][position:]]), len(pieces) // 2


def _sub(site: Site, self: Value, repl: Value, string: Value, count: Value = _ZERO) -> Value:
    return site.computed(_substitute(site, self, repl, string, count)[0])


def _subn(site: Site, self: Value, repl: Value, string: Value, count: Value = _ZERO) -> Value:
    return site.computed(_substitute(site, self, repl, string, count))


def _register(name: str, run: Callable[..., Value], before_flags: int, does: int = Does.NOTHING) -> None:
    """Register a method of patterns, and the module's function that compiles one first."""

    def compile_first(
        site: Site, pattern: Value, *args: Value, flags: Value = _ZERO, **named: Value
    ) -> Value:
        if len(args) > before_flags + 1 or "pos" in named or "endpos" in named:
            raise TypeError(f"{name}() got an unexpected argument")
        compiled = _pattern(site, pattern, args[before_flags] if len(args) > before_flags else flags)
        return run(site, (compiled, CLEAN), *args[:before_flags], **named)

    method(Pattern, name, does)(run)
    function(f"re.{name}", does)(compile_first)


for _name in ("search", "match", "fullmatch"):
    _register(_name, _searching(_name), 1)
_register("findall", _findall, 1)
_register("finditer", _finditer, 1, Does.DEFERS)
_register("split", _split, 2)
_register("sub", _sub, 3, Does.CALLS)
_register("subn", _subn, 3, Does.CALLS)


@function("re.compile")
def _re_compile(site: Site, pattern: Value, flags: Value = _ZERO) -> Value:
    return site.computed(_pattern(site, pattern, flags))


@method(Match, "group")
def _group(site: Site, self: Value, /, *groups: Value) -> Value:
    match, *wanted = site.plain_each((self, *groups))
    found = tuple(site.computed(match[group]) for group in wanted or [0])
    return found[0] if len(found) == 1 else site.new_tuple(found)


@method(Match, "groups", Does.NESTS)
def _all_groups(site: Site, self: Value, default: Value = NONE) -> Value:
    return site.computed(_groups(site.vm, *site.plain_each((self, default))))


@method(Match, "groupdict", Does.NESTS)
def _groupdict(site: Site, self: Value, default: Value = NONE) -> Value:
    match, missing = site.plain_each((self, default))
    groups = _groups(site.vm, match, missing)
    return site.computed({name: groups[index - 1] for name, index in match.re.groupindex.items()})


@method(Match, "expand")
def _expand(site: Site, self: Value, template: Value) -> Value:
    match, text = site.plain_each((self, template))
    return site.computed(_expander(site.vm, match._pattern, text)(match))


method(Match, "start")(native(lambda match, group=0, /: match.start(group)))
method(Match, "end")(native(lambda match, group=0, /: match.end(group)))
method(Match, "span")(native(lambda match, group=0, /: match.span(group)))
properties(Match, "lastindex lastgroup string pos endpos")
properties(Pattern, "pattern flags groups")
native_functions(re, "escape")
members("re").update({alias: int(getattr(re, alias)) for alias in (*_FLAGS, *"AIMSXU")}, error=re.error)
members("re").update(Match=Match, Pattern=Pattern)
Match.__module__ = Pattern.__module__ = "re"
