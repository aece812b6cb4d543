"""Typed reading of TOML tables, with errors that say where the problem is."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NoReturn

from camel_deep.policy.errors import PolicyError, did_you_mean, quoted

MAX_CHARACTERS = 1_000_000
MAX_KEY_PARTS = 32
LARGEST_INTEGER = 2**63 - 1

_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|#.*""")
_KEY = r"""(?:[\w-]++|"[^"]*+"|'[^']*+')"""
_DOTTED = rf"{_KEY}(?:\s*+\.\s*+{_KEY})*"
_HEADER = re.compile(rf"\s*+(\[\[?)\s*+({_DOTTED})\s*+\]\]?\s*+(?:#.*)?")
_ASSIGNMENT = re.compile(rf"\s*+({_DOTTED})\s*+=")

Address = tuple[str | int, ...]


def read_toml(text: str, file: str) -> Table:
    """Return the top-level table of `text`."""
    if len(text) > MAX_CHARACTERS:
        raise PolicyError(f"it is longer than {MAX_CHARACTERS:,} characters", "is it the right file?", file)
    # tomllib takes quadratic time and memory in the parts of one dotted key.
    for piece in re.split(r"[,=\n]", _STRING_OR_COMMENT.sub("", text)):
        if piece.count(".") > MAX_KEY_PARTS:
            raise PolicyError("a dotted key has too many parts", "no key is deeper than args.NAME.KEY", file)
    try:
        data = tomllib.loads(text, parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(str(error), text, file) from None
    except RecursionError:
        raise PolicyError("it is nested too deeply", "a policy has no list inside a list", file) from None
    except (ValueError, ArithmeticError):
        raise PolicyError("a number in it is too large", "use a smaller one", file) from None
    return Table(data, file, _key_lines(text))


def _syntax_error(message: str, text: str, file: str) -> PolicyError:
    found = re.search(r"\(at line (\d+), column \d+\)$", message)
    lines = text.split("\n")
    number = int(found[1]) if found else len(lines)
    line = lines[number - 1]
    if "\\" in line:
        help = "paths use / on every system; for a real backslash, put the text in 'single quotes'"
    elif re.search("[\u2018\u2019\u201c\u201d]", line):
        help = 'replace the curly quotes with straight ones: "'
    elif "twice" in message or "overwrite" in message:
        help = "give each key once, and start each rule with double brackets, such as [[allow]]"
    else:
        help = 'text needs "quotes", a list needs [brackets], and true and false are lower case'
    return PolicyError(f"not valid TOML: {message[:200]}", help, file, number)


def _key_lines(text: str) -> dict[Address, int]:
    """Find the line of each table and key. tomllib keeps none, and only messages depend on this."""
    lines: dict[Address, int] = {}
    latest: dict[str, int] = {}
    table: Address = ()
    for number, line in enumerate(text.split("\n"), 1):
        if header := _HEADER.fullmatch(line):
            first, *rest = _key_parts(header[2])
            if header[1] == "[[" and not rest:
                latest[first] = latest.get(first, -1) + 1
            address = table = (first, latest[first], *rest) if first in latest else (first, *rest)
        elif assignment := _ASSIGNMENT.match(line):
            address = (*table, *_key_parts(assignment[1]))
        else:
            continue
        for length in range(1, len(address) + 1):
            lines.setdefault(address[:length], number)
    return lines


def _key_parts(dotted: str) -> list[str]:
    return [part.strip("\"'") for part in re.findall(_KEY, dotted)[:MAX_KEY_PARTS]]


class Table:
    """One TOML table. Each reader returns None for an absent key, and fails on a wrong type."""

    def __init__(
        self, data: dict[str, Any], file: str, lines: dict[Address, int], at: Address = (), title: str = ""
    ) -> None:
        self.data = data
        self._file = file
        self._lines = lines
        self._at = at
        self._title = title

    def line(self, key: str = "") -> int | None:
        """Return the line of `key`, or of the nearest thing around it."""
        address = (*self._at, key)
        while address and address not in self._lines:
            address = address[:-1]
        return self._lines.get(address)

    def fail(self, key: str, problem: str, help: str) -> NoReturn:
        """Raise the error for a problem with `key`."""
        problem = f"in {self._title}: {problem}" if self._title else problem
        raise PolicyError(problem, help, self._file, self.line(key))

    def only(self, known: Collection[str]) -> None:
        """Refuse every key outside `known`."""
        for key in self.data:
            if key not in known:
                help = f"{did_you_mean(key, known)}the keys here are {', '.join(known)}"
                if self._at and key in ("version", "classes"):
                    help = f"move {key} to the top of the file, above the first table"
                self.fail(key, f"unknown key {quoted(key)}", help)

    def table(self, key: str) -> Table | None:
        """Read a table."""
        if key not in self.data:
            return None
        name = key if re.fullmatch(r"[\w-]{1,80}", key) else quoted(key)
        if not self._at:
            title, example = f"[{name}]", f"[{name}] with single brackets, and its keys below it"
        elif len(self._at) == 1:
            title = example = f"[{self._at[0]}.{name}]"
        elif key == "args" and len(self._at) == 2:
            title, example = f"{self._title}, args", "args.NAME = { ... }"
        else:
            title, example = f"{self._title}.{name}", f'args.{name} = {{ one_of = ["a", "b"] }}, or {{}}'
        if not isinstance(self.data[key], dict):
            self.fail(key, f"{name} must be a table", f"write {example}")
        return Table(self.data[key], self._file, self._lines, (*self._at, key), title)

    def tables(self, key: str) -> list[Table]:
        """Read an array of tables."""
        items = self.data.get(key, [])
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            self.fail(
                key, f"{key} must be a list of tables", f"start each with [[{key}]], in double brackets"
            )
        tables = []
        for index, item in enumerate(items):
            name = item.get("name")
            title = f"[[{key}]] " + (quoted(name) if isinstance(name, str) else f"number {index + 1}")
            tables.append(Table(item, self._file, self._lines, (key, index), title))
        return tables

    def flag(self, key: str) -> bool | None:
        """Read true or false."""
        value = self.data.get(key)
        if value is not None and not isinstance(value, bool):
            self.fail(key, f"{key} must be true or false", f"write {key} = true, with no quotes")
        return value

    def text(self, key: str) -> str | None:
        """Read one short line of text."""
        value = self.data.get(key)
        if value is not None and not (
            isinstance(value, str) and value.strip() and value.isprintable() and len(value) <= 200
        ):
            self.fail(key, f"{key} must be one short line of text", f'write {key} = "..."')
        return value

    def choice(self, key: str, options: Collection[str]) -> Any:
        """Read one of a few words."""
        value = self.data.get(key)
        if value is not None and not (isinstance(value, str) and value in options):
            guess = did_you_mean(value, options) if isinstance(value, str) else ""
            help = f"{guess}write {key} = {' or '.join(map(quoted, options))}"
            self.fail(key, f"{key} cannot be {quoted(value) if isinstance(value, str) else 'that'}", help)
        return value

    def texts(self, key: str, may_be_empty: bool = False) -> tuple[str, ...] | None:
        """Read a list of strings, none of them empty."""
        value = self.data.get(key)
        if value is None:
            return None
        if isinstance(value, str):
            self.fail(key, f"{key} must be a list", f"write {key} = [{quoted(value)}]")
        if not isinstance(value, list) or not all(isinstance(v, str) and 0 < len(v) <= 1000 for v in value):
            help = f'write {key} = ["a", "b"], each of 1 to 1,000 characters'
            self.fail(key, f"{key} must be a list of strings", help)
        if not value and not may_be_empty:
            self.fail(key, f"{key} is empty, so it would match nothing", "list something, or remove it")
        return tuple(dict.fromkeys(value))

    def integer(self, key: str, least: int) -> int | None:
        """Read a whole number."""
        value = self.data.get(key)
        if value is not None and not (type(value) is int and least <= value <= LARGEST_INTEGER):
            help = f"write it with no quotes and no decimal point, such as {key} = 100"
            self.fail(key, f"{key} must be a whole number from {least} up to 2^63 - 1", help)
        return value

    def number(self, key: str) -> Decimal | None:
        """Read a number, exactly as it is written."""
        return self.as_number(key, self.data[key]) if key in self.data else None

    def as_number(self, key: str, value: object) -> Decimal:
        """Check a number that was found under `key`."""
        if type(value) is int and abs(value) < 10**100:
            return Decimal(value)
        if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < 100:
            return value
        help = "write it with no quotes and under 100 digits, such as 500 or 0.25"
        self.fail(key, f"{key} needs a finite number", help)
