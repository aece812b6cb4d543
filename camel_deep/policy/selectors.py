"""Reads lists of patterns and of names. A pattern that would not match what it seems to is refused."""

from __future__ import annotations

import re
from collections.abc import Callable

from camel_deep.paths import canonical_host
from camel_deep.policy.errors import closest, did_you_mean, quoted
from camel_deep.policy.patterns import Names, Paths, is_glob
from camel_deep.policy.table import Table


def argument_names(table: Table, key: str) -> tuple[str, ...]:
    names = table.texts(key, may_be_empty=True) or ()
    for name in names:
        if not re.fullmatch(r"[\w-]+", name):
            help = f"here {key} lists the arguments that hold {key}; patterns go in a rule"
            table.fail(key, f"{quoted(name)} is not the name of an argument", help)
    return names


def class_names(table: Table, key: str = "classes") -> frozenset[str]:
    names = table.texts(key, may_be_empty=True) or ()
    for name in names:
        if is_glob(name) or name.startswith("!") or name != name.strip() or not name.isprintable():
            table.fail(key, f"{quoted(name)} cannot name a class", 'use a plain word, such as "pii"')
    return frozenset(names)


def accepts(table: Table, classes: frozenset[str]) -> Names | None:
    split = _split(table, "accepts", name_pattern, may_be_empty=True)
    if split is None:
        return None
    include, exclude = split
    if exclude and not include:
        help = f'write accepts = ["*", {quoted("!" + exclude[0])}] for every other class'
        table.fail("accepts", "accepts only excludes, so it accepts nothing", help)
    # Host code may add classes of its own, so only a near miss is taken for a mistake.
    for name in exclude:
        if name not in classes and not is_glob(name) and closest(name, classes, cutoff=0.8):
            undeclared(table, "accepts", name, classes)
    return Names(include, exclude)


def carrying(table: Table, classes: frozenset[str]) -> Names | None:
    carrying = selector(table, "carrying", name_pattern)
    for pattern in (*carrying.include, *carrying.exclude) if carrying else ():
        if pattern not in classes and not any(map(Names((pattern,)).has, classes)):
            undeclared(table, "carrying", pattern, classes)
    return carrying


def undeclared(table: Table, key: str, name: str, classes: frozenset[str]) -> None:
    help = f"{did_you_mean(name, classes)}give it to a source, or add classes = [{quoted(name)}] at the top"
    table.fail(key, f"{key} names the class {quoted(name)}, which nothing declares", help)


_Check = Callable[[str], str]
"""Returns a pattern in its canonical form, or raises ValueError with a line of help."""


def _split(
    table: Table, key: str, check: _Check, may_be_empty: bool = False
) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    texts = table.texts(key, may_be_empty)
    if texts is None:
        return None
    include: list[str] = []
    exclude: list[str] = []
    for text in texts:
        try:
            pattern = check(text.removeprefix("!"))
        except ValueError as error:
            table.fail(key, f"{quoted(text)} in {key} would not match what it seems to", str(error))
        (exclude if text.startswith("!") else include).append(pattern)
    return tuple(dict.fromkeys(include)), tuple(dict.fromkeys(exclude))


def selector(table: Table, key: str, check: _Check) -> Names | None:
    split = _split(table, key, check)
    return None if split is None else Names(split[0] or ("*",), split[1])


def path_selector(table: Table) -> Paths | None:
    split = _split(table, "paths", path_pattern)
    return None if split is None else Paths(split[0] or ("/**",), split[1])


def _glob(pattern: str) -> str:
    if not pattern or pattern != pattern.strip() or pattern.startswith("!"):
        raise ValueError("write at most one ! and then the pattern, with no space around it")
    if re.search(r"[\x00-\x1f]", pattern):
        raise ValueError("remove the control character; a backslash in double quotes may have made it")
    if re.search(r"\{[^{}]*,[^{}]*\}", pattern):
        raise ValueError("there are no {a,b} alternatives: list each pattern")
    if "[^" in pattern:
        raise ValueError("write [!...] for any other character")
    return pattern


def name_pattern(pattern: str) -> str:
    if "," in pattern:
        raise ValueError('put each name in quotes of its own: ["a", "b"]')
    return _glob(pattern)


def tool_pattern(pattern: str) -> str:
    return "extract" if pattern == "query_ai_assistant" else name_pattern(pattern)


def path_pattern(pattern: str) -> str:
    if "\\" in _glob(pattern):
        raise ValueError("paths use / on every system, and / is the workspace")
    if pattern == "**" or pattern.startswith("**/"):
        pattern = "/" + pattern
    if not pattern.startswith("/"):
        name = pattern.removeprefix("./")
        raise ValueError(
            f"/ is the workspace: write {quoted('/' + name)}, or {quoted('/**/' + name)} for anywhere"
        )
    if pattern == "/":
        return pattern
    if pattern.endswith("/"):
        raise ValueError(f"write {quoted(pattern + '**')} for the folder and all that is in it")
    for part in pattern[1:].split("/"):
        if part in ("", ".", ".."):
            raise ValueError("write the path with no //, . or .. in it")
        if "**" in part and part != "**":
            raise ValueError('** stands alone between slashes, as in "/**/*.pem"')
    return pattern


def host_pattern(pattern: str) -> str:
    help = 'write only the host, in ASCII, such as "example.com", or "*.example.com" for those under it'
    host = name_pattern(pattern).lower().removesuffix(".")
    if is_glob(host):
        if not re.fullmatch(r"[a-z0-9_*?][a-z0-9_.*?-]*", host):
            raise ValueError(help)
        return host
    if not re.fullmatch(r"[a-z0-9_.-]+|[0-9a-f.]*(:[0-9a-f.]*){2,}", host):
        raise ValueError(help)
    try:
        return canonical_host(host)
    except ValueError:
        raise ValueError(help) from None
