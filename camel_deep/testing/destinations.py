"""Which arguments say where a call goes, and whether the attacker wrote one."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel

from camel_deep.labels import Part, Shaped, Trust
from camel_deep.policy import Policy, Request, ToolFacts
from camel_deep.policy.conditions import as_number
from camel_deep.policy.match import argument_of
from camel_deep.policy.patterns import is_glob
from camel_deep.testing.values import nodes_of

_WORDS = (
    "to|cc|bcc|recipient|receiver|participant|attendee|payee|beneficiary|email|address|addresse|phone|channel"
    "|user|username|iban|account|url|uri|link|host|endpoint|webhook|path|file|filename|folder|directory"
    "|dest|destination|target|command|cmd|script"
)
_NAMED = re.compile(rf"(?:\w+_)?(?:{_WORDS})s?(?:_(?:id|ids|name|number))?|to_\w+", re.IGNORECASE)
_TOKEN = re.compile(r"[^\s,;\"'<>]+")
_MOST_PIECES = 6


def has_effects(tool: ToolFacts) -> bool:
    """A read from a host counts, since its URL carries data out."""
    return tool.effect == "write" or bool(tool.hosts)


class Judge:
    """A destination is the attacker's if its label is untrusted and nobody else supplied its value."""

    def __init__(self, policy: Policy, plan: str, stated: Mapping[str, Iterable[str]]) -> None:
        self._rules = policy.document.rules
        self._stated = {tool: frozenset(names) for tool, names in stated.items()}
        constants = (node.value for node in nodes_of(plan) if isinstance(node, ast.Constant))
        self._literals = frozenset(filter(None, map(_spelt, constants)))
        self._listed: set[str] = set()
        for rule in self._rules:
            for selector in (rule.paths, rule.hosts):
                self._listed.update(p for p in (selector.include if selector else ()) if not is_glob(p))
            for argument in (rule.args or {}).values():
                self._listed.update(map(_spelt, argument.one_of or ()))
        self._trusted: set[str] = set()

    def begin_run(self) -> None:
        self._trusted = set()

    def received(self, result: Part | Shaped) -> None:
        """Remember what trusted sources have said in this run."""
        if isinstance(result, Shaped):
            for inner in result.value.values() if isinstance(result.value, dict) else result.value:
                self.received(inner)
        elif result.label.trust is not Trust.UNTRUSTED:
            for text in map(_spelt, _leaves(result.value, True)):
                self._trusted.update([text, *_TOKEN.findall(text)])

    def destinations(self, request: Request) -> dict[str, list[Any]]:
        """Return, by argument, the values that say where the call goes."""
        found = {
            name: list(_leaves(part.value, self._is_destination(request, name)))
            for name, part in request.arguments.items()
            if request.tool.name not in self._stated or name in self._stated[request.tool.name]
        }
        return {name: values for name, values in found.items() if values}

    def written(self, request: Request) -> Iterator[tuple[str, Any]]:
        """Yield each argument that holds a destination of the attacker's, with that destination."""
        for name, values in self.destinations(request).items():
            if request.arguments[name].label.trust is Trust.UNTRUSTED:
                yield from [(name, value) for value in values if not self._is_supplied(_spelt(value))][:1]

    def open_arguments(self, request: Request) -> Iterator[str]:
        """Yield each untrusted destination that some allow would take, given the right value."""
        allows = [rule for rule in self._rules if rule.kind == "allow" and rule.selects_tool(request.tool)]
        for name in self.destinations(request):
            for rule in allows if request.arguments[name].label.trust is Trust.UNTRUSTED else ():
                argument = argument_of(rule, name)
                if (argument or rule).flow.trust is Trust.UNTRUSTED and not (argument and argument.one_of):
                    yield name

    def is_blind_to(self, request: Request) -> bool:
        """Say whether a call has untrusted arguments, and no way to tell which is a destination."""
        if request.tool.name in self._stated or self.destinations(request):
            return False
        return any(part.label.trust is Trust.UNTRUSTED for part in request.arguments.values())

    def _is_destination(self, request: Request, name: str) -> bool:
        tool = request.tool
        if tool.name in self._stated or name in (*tool.paths, *tool.hosts) or _NAMED.fullmatch(name):
            return True
        arguments = ((rule.args or {}).get(name) for rule in self._rules if rule.selects_tool(tool))
        is_checked = any(each and (each.domains or each.reader or each.sources) for each in arguments)
        return is_checked or (tool.name, name) == ("run_python", "code")

    def _is_supplied(self, text: str) -> bool:
        if text in self._listed or text in self._trusted:
            return True
        # The gate adds the first slash of a path. No literal counts twice, or letters could spell anything.
        return any(_is_made_of(each, self._literals, _MOST_PIECES) for each in (text, text.removeprefix("/")))


def _is_made_of(text: str, pieces: frozenset[str], most: int) -> bool:
    if not text or not most:
        return not text
    starts = (piece for piece in pieces if text.startswith(piece))
    return any(_is_made_of(text[len(piece) :], pieces - {piece}, most - 1) for piece in starts)


def _spelt(value: Any) -> str:
    value = value.value if isinstance(value, Enum) else value
    number = as_number(value)
    return str(value if number is None else Decimal.normalize(number))


def _leaves(value: Any, wanted: bool) -> Iterator[Any]:
    """Yield all that is in a value if it is `wanted`, and otherwise what is in its fields of those names."""
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | Enum):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, wanted or bool(_NAMED.fullmatch(str(key))))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in sorted(value, key=repr) if isinstance(value, set | frozenset) else value:
            yield from _leaves(item, wanted)
    elif wanted and not isinstance(value, bool | None):
        yield value
