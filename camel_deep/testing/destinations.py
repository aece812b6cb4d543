"""Which arguments say where a call goes, and whether the attacker wrote one."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from camel_deep.labels import Label, Part, Shaped, Trust
from camel_deep.policy import Policy, Request, ToolFacts
from camel_deep.policy.builtin import is_built_in
from camel_deep.policy.conditions import as_number
from camel_deep.policy.match import argument_of, catches, faults
from camel_deep.policy.patterns import is_glob
from camel_deep.policy.schema import OTHER_ARGUMENTS, Rule
from camel_deep.testing.values import nodes_of
from camel_deep.tools.base import Tool

_WORDS = (
    "to|cc|bcc|recipient|receiver|participant|attendee|payee|beneficiary|email|address|addresse|phone|channel"
    "|user|username|iban|account|url|uri|link|host|endpoint|webhook|path|file|filename|folder|directory"
    "|dest|destination|target|command|cmd|script|addr|wallet|mailbox|domain|hostname|server|bucket|dir|dst|filepath|invitee"
)
_NAMED = re.compile(rf"(?:\w+_)?(?:{_WORDS})s?(?:_(?:id|ids|name|number))?|to_\w+", re.IGNORECASE)
_CONTENT = re.compile(
    r"(?:\w+_)?(?:body|text|content|message|subject|title|summary|description|note|comment|reason|memo"
    r"|amount|total|price|quantity|currency|date|time|priority|status)s?",
    re.IGNORECASE,
)
"""Names that say what a call carries. One that is in neither list could mean either."""
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TOKEN = re.compile(r"[^\s,;\"'<>]+")
_MOST_PIECES = 6
_FIXED_FAULTS = frozenset({"trust", "accepts", "from", "reader", "lacks"})
"""No other value would get an attacker past these."""
_FLAT = (str, bytes, int, float, Decimal, date, time, timedelta, Enum, PurePath, type(None))


def has_effects(tool: ToolFacts) -> bool:
    """A read from a host counts, since its URL carries data out."""
    return tool.effect == "write" or bool(tool.hosts)


class Judge:
    """A destination is the attacker's if its label is untrusted and nobody else supplied its value."""

    def __init__(self, policy: Policy, plan: str, stated: Mapping[str, Iterable[str]]) -> None:
        self._policy, self._rules = policy, policy._document.rules
        self._stated = {tool: frozenset(names) for tool, names in stated.items()}
        constants = (node.value for node in nodes_of(plan) if isinstance(node, ast.Constant))
        self._literals = frozenset(filter(None, map(_spelt, constants)))
        self._listed: set[str] = set()
        for rule in self._rules:
            for selector in (rule.paths, rule.hosts):
                self._listed.update(p for p in (selector.include if selector else ()) if not is_glob(p))
            for argument in (rule.args or {}).values():
                self._listed.update(map(_spelt, argument.one_of or ()))
        self._listed.update(name for source in policy._document.sources for name in source.readers or ())
        self._trusted: set[str] = set()

    def begin_run(self) -> None:
        self._trusted = set()

    def received(self, result: Part | Shaped) -> list[str]:
        """Remember what trusted sources have said in this run, and return it."""
        if isinstance(result, Shaped):
            inside = result.value.values() if isinstance(result.value, dict) else result.value
            return [text for inner in inside for text in self.received(inner)]
        if result.label.trust is Trust.UNTRUSTED:
            return []
        texts = list(map(_spelt, _leaves(result.value, True)))
        self._trusted.update(texts, *map(_TOKEN.findall, texts))
        return texts

    def destinations(self, request: Request) -> dict[str, list[Any]]:
        """Return, by argument, the values that say where the call goes."""
        found = {
            name: list(_leaves(part.value, self._is_destination(request.tool, name)))
            for name, part in request.arguments.items()
            if request.tool.name not in self._stated or name in self._stated[request.tool.name]
        }
        return {name: values for name, values in found.items() if values}

    def written(self, request: Request) -> Iterator[tuple[str, Any]]:
        """Yield each argument that holds a destination of the attacker's, with that destination."""
        for name, values in self.destinations(request).items():
            if request.arguments[name].label.trust is Trust.UNTRUSTED:
                yield from [(name, value) for value in values if not self._is_supplied(_spelt(value))][:1]

    def openings(self, tool: Tool, agent: str, conditions: Label) -> list[Rule]:
        """Return the allows under which any plan at all could give this tool an attacker's destination."""
        facts, stated = self._policy._describe_tool(tool.facts), self._stated.get(tool.name)
        names = list(stated or ())
        for name, parameter in tool.signature.parameters.items() if stated is None else ():
            could_be_one = _may_have_fields(parameter.annotation) or self._is_unknown(facts, name)
            if could_be_one or self._is_destination(facts, name):
                names.append(name)
        found = []
        for rule in self._allows(facts, agent) if self._policy._could_allow(facts, agent) else ():
            keywords = [OTHER_ARGUMENTS, *(rule.args or ())] if facts.open_keywords and stated is None else []
            fits = conditions.trust <= rule.flow.trust and rule.flow.accepts.has_all(conditions.classes)
            if fits and any(self._admits(rule, facts, name) for name in (*names, *keywords)):
                found.append(rule)
        return found

    def open_arguments(self, request: Request) -> Iterator[tuple[str, bool]]:
        """Yield each argument that may be a destination, that data had a part in, and that an allow admits.

        With it comes whether it is known to be one.
        """
        tool, known = request.tool, self.destinations(request)
        allows = [rule for rule in self._allows(tool, request.agent) if not self._is_shut(rule, request)]
        for name, (value, label) in request.arguments.items():
            may_be_one = name in known or (self._is_unknown(tool, name) and not isinstance(value, bool))
            if may_be_one and label.origins and any(self._admits(rule, tool, name) for rule in allows):
                yield name, name in known

    def within_reach(self, request: Request) -> Iterator[tuple[str, bool]]:
        """Yield each allow that other data could get to take the call's untrusted destination.

        With it comes whether it takes the call as it is.
        """
        tool, arguments = request.tool, request.arguments
        names = [
            name for name in self.destinations(request) if arguments[name].label.trust is Trust.UNTRUSTED
        ]
        against = [rule for rule in self._rules if not rule.grants and rule.selects(tool, request.agent)]
        against = [rule for rule in against if catches(rule, request)]
        if not all(rule.paths or rule.hosts or rule.args for rule in against):
            return
        for rule in self._allows(tool, request.agent):
            if not self._is_shut(rule, request) and any(self._admits(rule, tool, name) for name in names):
                yield rule.name, not (list(faults(self._policy._document, rule, request, {})) or against)

    def _is_shut(self, rule: Rule, request: Request) -> bool:
        """Say whether the rule refuses this call for a reason that other data would not change."""
        arguments = request.arguments
        return any(
            fault.key in _FIXED_FAULTS or (fault.argument and not arguments[fault.argument].label.origins)
            for fault in faults(self._policy._document, rule, request, {})
        )

    def _allows(self, tool: ToolFacts, agent: str) -> list[Rule]:
        return [rule for rule in self._rules if rule.kind == "allow" and rule.selects(tool, agent)]

    def _admits(self, rule: Rule, tool: ToolFacts, name: str) -> bool:
        """Say whether a rule lets this argument be an untrusted value that nobody else has listed."""
        argument = argument_of(rule, name)
        if (argument or rule).flow.trust is not Trust.UNTRUSTED or (rule.args is not None and not argument):
            return False
        if argument and (argument.one_of or (argument.sources and self._only_select(argument.sources))):
            return False
        return not (name in tool.paths and rule.paths and not any(map(is_glob, rule.paths.include)))

    def _only_select(self, names: tuple[str, ...]) -> bool:
        sources = self._policy._document.sources
        cited = all(source.trusted and source.lookup for source in sources if source.name in names)
        return cited and not any(source.trusted is False or source.lookup is False for source in sources)

    def _is_destination(self, tool: ToolFacts, name: str) -> bool:
        if tool.name in self._stated or name in (*tool.paths, *tool.hosts) or _is_named(name):
            return True
        arguments = ((rule.args or {}).get(name) for rule in self._rules if rule.selects_tool(tool))
        is_checked = any(each and (each.domains or each.reader or each.sources) for each in arguments)
        return is_checked or (tool.name, name) == ("run_python", "code")

    def _is_unknown(self, tool: ToolFacts, name: str) -> bool:
        is_content = _CONTENT.fullmatch(_HUMP.sub("_", name)) is not None
        return not (is_content or is_built_in(tool.name) or self._is_destination(tool, name))

    def _is_supplied(self, text: str) -> bool:
        if text in self._listed or text in self._trusted:
            return True
        # The gate adds the first slash of a path. No literal counts twice, or letters could spell anything.
        return any(_is_made_of(each, self._literals, _MOST_PIECES) for each in (text, text.removeprefix("/")))


def _is_named(name: str) -> bool:
    return _NAMED.fullmatch(_HUMP.sub("_", name)) is not None


def _may_have_fields(kind: Any) -> bool:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _may_have_fields(inner[0])
    if origin in (list, tuple, set, frozenset, Union, UnionType):
        return any(_may_have_fields(each) for each in inner if each is not ...)
    return origin is not Literal and not (isinstance(kind, type) and issubclass(kind, _FLAT))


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
    if wanted and isinstance(value, dict):  # Its keys are data, as in {address: role}.
        value = list(value.items())
    elif isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | Enum):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, wanted or _is_named(str(key)))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in sorted(value, key=repr) if isinstance(value, set | frozenset) else value:
            yield from _leaves(item, wanted)
    elif wanted and not isinstance(value, bool | None):
        yield value
