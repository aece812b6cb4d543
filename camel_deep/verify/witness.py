"""A concrete call, as it is shown to a person or a program."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from camel_deep.labels import Label, Part, Trust, label_as_json
from camel_deep.paths import canonical_host
from camel_deep.policy import REQUIRED, Policy, Request
from camel_deep.policy.conditions import elements, is_default

_LONG = 60


@dataclass(frozen=True)
class Witness:
    """A call that the real evaluator has been asked about, and permits."""

    request: Request
    verdict: str
    """"allow" or "ask"."""
    rule: str | None
    entry: str | None = None
    """An entry that the listing would return."""
    assumed: bool = False
    """The tool was not loaded, so its arguments and their defaults are inferred from the rules."""

    def __str__(self) -> str:
        shown = ", ".join(f"{name}={_literal(part.value)}" for name, part in self._shown().items())
        return "; ".join([f"{self.request.tool.name}({shown})", *self._notes()])

    def as_json(self) -> dict[str, Any]:
        request = self.request
        return {
            "agent": request.agent,
            "tool": request.tool.name,
            "args": {name: _plain(part.value) for name, part in self._shown().items()},
            "labels": {name: label_as_json(part.label) for name, part in self._shown().items()},
            "conditions": label_as_json(request.conditions),
            "paths": list(request.paths),
            "hosts": list(request.hosts),
            "entry": self.entry,
            "decision": self.verdict,
            "rule": self.rule,
            "text": str(self),
        }

    def _keeps_default(self, name: str, part: Part) -> bool:
        default = self.request.tool.parameters.get(name, REQUIRED)
        return default is not REQUIRED and is_default(part.value, default)

    def _shown(self) -> dict[str, Part]:
        request = self.request
        return {
            name: part
            for name, part in request.arguments.items()
            if not (self._keeps_default(name, part) and request.conditions.covers(part.label))
            or (part.value is not None and (self.assumed or name in request.tool.paths))
        }

    def _notes(self) -> Iterator[str]:
        request, shown = self.request, self._shown()
        if self.entry is not None:
            yield f"it lists {self.entry!r}"
        texts = {t for part in request.arguments.values() for t in elements(part.value) if isinstance(t, str)}
        yield from (f"it acts on {path!r}" for path in request.paths if path not in texts)
        urls = (url for name in request.tool.hosts for url in elements(request.arguments[name].value))
        named = {canonical_host(url) for url in urls if isinstance(url, str)}
        yield from (f"it goes to {host}" for host in request.hosts if host not in named)
        for name, part in shown.items():
            if words := _label_words(part.label):
                yield f"{name} is {words}"
            if sources := request.sources.get(name):
                yield f"{name} is from {' and '.join(sorted(sources))}"
            if self.assumed and part.value is not None and self._keeps_default(name, part):
                yield f"that is the default of {name}"
        if words := _label_words(request.conditions):
            yield f"the call depends on data that is {words}"
        if (readers := request.conditions.readers) is not None:
            yield f"its data may be read by {' and '.join(sorted(map(_literal, readers))) or 'nobody'} only"


def permitted(policy: Policy, request: Request, entry: bool, assumed: bool) -> Iterator[Witness]:
    """Ask the real evaluator. With `entry`, the request's path is an entry of some folder above it."""
    path = request.paths[0] if entry and request.paths else None
    for call in [request] if path is None else _listings(request, path):
        decision = policy._decide(call, {})
        if decision.verdict != "deny" and not (path and policy._hides(call.tool.name, path, call)):
            yield Witness(call, decision.verdict, decision.rule, path, assumed)


def _listings(request: Request, path: str) -> Iterator[Request]:
    folders = [path[:at] or "/" for at in range(len(path) - 1, -1, -1) if path[at] == "/"]
    for folder in (*folders, path):
        moved = {n: Part(folder, p.label) for n, p in request.arguments.items() if n in request.tool.paths}
        yield request._replace(arguments=request.arguments | moved, paths=(folder,))


def _label_words(label: Label) -> str:
    trust = [] if label.trust is Trust.TRUSTED else [str(label.trust)]
    classes = [f"of class {', '.join(sorted(label.classes))}"] if label.classes else []
    return " and ".join(trust + classes)


def _literal(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if (
        isinstance(value, str | bytes)
        and len(value) > _LONG
        and len(set(value[_LONG // 2 : -_LONG // 2])) == 1
    ):
        return f"{value[: _LONG // 2]!r}... ({len(value):,} long)"
    return f"{value:f}" if isinstance(value, Decimal) else getattr(value, "__name__", None) or ascii(value)


def _plain(value: object) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, Decimal):
        return float(value) if Decimal(repr(float(value))) == value else f"{value:f}"
    return value if value is None or isinstance(value, str | int | dict) else _literal(value)
