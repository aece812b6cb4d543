"""Turns what a plan passed into one set of values, which the policy judges and the tool receives."""

from __future__ import annotations

import dataclasses
import inspect
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from copy import copy, deepcopy
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import AnyUrl

from camel_deep.labels import Part, join
from camel_deep.paths import canonical_address, canonical_host, canonical_path
from camel_deep.plan.host import HostCall
from camel_deep.policy import REQUIRED, Request, ToolFacts
from camel_deep.runtime.gating.annotations import Fit, enums_in, fit_for

_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
_OTHER_DICTS = (Counter, OrderedDict, defaultdict)
_TEXTUAL = (PurePath, UUID, AnyUrl)


@dataclasses.dataclass(frozen=True, repr=False)
class Opaque:
    """Holds a value so that it meets no condition of an `allow`."""

    value: object

    def __repr__(self) -> str:
        return repr(self.value)


class Bound(NamedTuple):
    """One call, ready to be decided."""

    request: Request
    """Holds copies of the values, so that nothing the tool does can change the record."""
    values: dict[str, Any]
    misfit: str | None
    """Which argument has the wrong type. The tool must not run."""
    unusable: tuple[str, str] | None
    """An argument that is not a path or a host, and why, quoting no value. The call must be denied."""


class Binder:
    """Binds the calls of one tool."""

    def __init__(
        self, signature: inspect.Signature, facts: ToolFacts, agent: str = "main", exposed: bool = False
    ) -> None:
        """If the agent is `exposed`, untrusted data wrote its plan, and did not just pick among its parts."""
        self._agent, self._exposed = agent, exposed
        self._parameters: dict[str, inspect.Parameter] = {}
        self._fits: dict[str, Fit] = {}
        self._fit_extra: Fit | None = None
        self._defaults: dict[str, Any] = {}
        self._enums: tuple[type, ...] = ()
        for name, parameter in signature.parameters.items():
            self._enums += enums_in(parameter.annotation) + enums_in(parameter.default)
            if parameter.kind is parameter.VAR_KEYWORD:
                self._fit_extra = fit_for(parameter.annotation)
                continue
            annotation, default = parameter.annotation, parameter.default
            if parameter.kind is parameter.VAR_POSITIONAL:
                annotation, default = tuple[annotation, ...], ()  # type: ignore[valid-type]
            self._parameters[name] = parameter
            self._fits[name] = fit_for(annotation)
            if default is not parameter.empty:
                self._defaults[name] = default
        self._places: list[tuple[str, Callable[[str], str]]] = [(n, canonical_path) for n in facts.paths]
        self._places += [(name, canonical_address) for name in facts.hosts]
        self._facts = self._as_judged(facts)

    def _as_judged(self, facts: ToolFacts) -> ToolFacts:
        """Give the defaults the form that arguments get, so that one left alone equals its default."""
        if not self._defaults:
            return facts
        defaults = {
            name: value if value is REQUIRED else self._judged(value)
            for name, value in facts.parameters.items()
        }
        for name, canonical in self._places:
            with suppress(KeyError, ValueError):
                defaults[name] = _respell(defaults[name], canonical)
        return dataclasses.replace(facts, parameters=defaults)

    def bind(self, call: HostCall) -> Bound:
        """Fill in defaults, fit types, make paths and hosts canonical, and join the conditions."""
        conditions = call.conditions.untrusted if self._exposed else call.conditions.selected
        values: dict[str, Any] = {}
        parts: dict[str, Part] = {}
        misfit = None
        for name, (value, label) in call.arguments.items():
            try:
                value = self._fit(name, value)
            except Exception:
                # The policy still judges the value, since a condition that refuses it is a denial.
                misfit = misfit or self._describe_misfit(name, value)
            values[name] = value
            parts[name] = Part(
                value if type(value) in _ATOMS else self._judged(value), join(label, conditions)
            )
        for name, value in self._defaults.items():
            if name not in values:
                values[name] = value
                parts[name] = Part(value if type(value) in _ATOMS else self._judged(value), conditions)
        if not self._places:
            return Bound(Request(self._facts, parts, conditions, (), (), self._agent), values, misfit, None)
        unusable = self._make_canonical(values, parts)
        if unusable:
            return Bound(
                Request(self._facts, parts, conditions, (), (), self._agent), values, misfit, unusable
            )
        paths = _texts(parts, self._facts.paths)
        hosts = tuple(map(canonical_host, _texts(parts, self._facts.hosts)))
        return Bound(Request(self._facts, parts, conditions, paths, hosts, self._agent), values, misfit, None)

    def _fit(self, name: str, value: Any) -> Any:
        if value is None and self._defaults.get(name, REQUIRED) is None:
            return None
        fit = self._fits.get(name, self._fit_extra)
        if fit is None:
            raise TypeError("unknown argument")
        return fit(value)

    def _describe_misfit(self, name: str, value: Any) -> str:
        if name not in self._parameters:
            return f"{self._facts.name}() got a keyword argument of the wrong type"
        expected = inspect.formatannotation(self._parameters[name].annotation)
        given = type(value).__name__
        return f"{self._facts.name}() argument {name!r} must be a valid {expected}, and this {given} is not"

    def _make_canonical(self, values: dict[str, Any], parts: dict[str, Part]) -> tuple[str, str] | None:
        for name, canonical in self._places:
            if name not in parts:
                continue
            given, label = parts[name]
            try:
                respelt = _respell(given, canonical)
                if respelt != given:
                    values[name] = self._refit(name, respelt, values[name])
            except ValueError as error:
                return name, str(error)
            parts[name] = Part(respelt, label)
        return None

    def _refit(self, name: str, respelt: Any, before: Any) -> Any:
        """Give a canonical path or host the type that the tool takes, such as `Path`."""
        if type(before) is str:
            return respelt
        with suppress(Exception):
            value = self._fit(name, self._judged(respelt))
            if self._judged(value) == respelt:
                return value
        raise ValueError("it does not fit its type once it is made canonical")

    def _judged(self, value: Any) -> Any:
        """Return a copy of `value` in the policy's terms: a path or URL as text, an enum as its value.

        Only the tool's own enums count. With a plan's, the policy would read one text in the
        member's value, and the tool might use another in its name.
        """
        kind = type(value)
        if kind in _ATOMS:
            return value
        if kind is list or kind is tuple or kind is set or kind is frozenset:
            return kind([item if type(item) in _ATOMS else self._judged(item) for item in value])
        if kind is dict:
            return {key: item if type(item) in _ATOMS else self._judged(item) for key, item in value.items()}
        if isinstance(value, Enum):
            return self._judged(value.value) if isinstance(value, self._enums) else Opaque(value)
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return tuple.__new__(kind, map(self._judged, value))
        if kind is deque:
            return deque(map(self._judged, value), value.maxlen)
        if kind in _OTHER_DICTS:
            entries = copy(value)
            for key, item in value.items():
                entries[key] = self._judged(item)
            return entries
        if isinstance(value, _TEXTUAL):
            return str(value)
        if dataclasses.is_dataclass(value) or hasattr(kind, "model_fields"):
            with suppress(TypeError):  # A host's record may hold something live, such as a lock.
                return deepcopy(value)
        return value


def _respell(value: Any, canonical: Callable[[str], str]) -> Any:
    if value is None:
        return None
    if type(value) is str:
        return canonical(value)
    if isinstance(value, list | tuple | set | frozenset) and all(type(item) is str for item in value):
        return type(value)(map(canonical, value))
    raise ValueError("it must be text, or a list of texts")


def _texts(parts: dict[str, Part], names: tuple[str, ...]) -> tuple[str, ...]:
    found: list[str] = []
    for name in names:
        if name in parts and (value := parts[name].value) is not None:
            found += [value] if isinstance(value, str) else value
    return tuple(found)
