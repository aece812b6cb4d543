"""Works out which sources reached which calls, grouped so that a long run is still a small picture."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from camel_deep.audit.report.view import CallView
from camel_deep.labels import Label, Origin, Trust

CONDITIONS = "whether it runs"

_FEW = 8
"""Up to this many calls, or sources, each gets a box of its own."""
_MANY = 20
"""Beyond this many boxes, the lines that use the same tool share one."""

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Source:
    """Results of one tool that have the same trust and classes."""

    origins: list[Origin]


@dataclass(frozen=True)
class Inlet:
    """Arguments that have the same sources and trust."""

    names: list[str]
    trust: Trust
    sources: tuple[Source, ...]
    incomplete: bool
    """Whether a label had more origins than it keeps."""


@dataclass(frozen=True)
class Sink:
    """Calls of one tool that were decided alike."""

    calls: list[CallView]
    inlets: list[Inlet]


def flows(calls: Sequence[CallView]) -> tuple[list[Source], list[Sink]]:
    """Return the sources and the calls, each in order of first appearance."""
    sources = _sources(calls)
    source_of = {origin: source for source in sources for origin in source.origins}
    groups = _finest(
        calls,
        (_FEW, lambda call: call.number),
        (_MANY, lambda call: (call.attempt, call.line, call.tool, call.mark, call.rule)),
        (_MANY, lambda call: (call.tool, call.mark, call.rule)),
        (_MANY, lambda call: (call.tool, call.mark)),
    )
    return sources, [Sink(group, _inlets(group, source_of)) for group in groups]


def _sources(calls: Sequence[CallView]) -> list[Source]:
    attempts = {call.number: call.attempt for call in calls}
    # The reader's first question is which file, of hundreds, got a call stopped.
    suspects = set(_origins(call for call in calls if call.mark != "allowed"))

    def kind(origin: Origin) -> Hashable:
        return origin.tool, origin.trusted, origin.classes

    def line(origin: Origin) -> Hashable:
        return kind(origin), attempts.get(origin.call or 0), origin.line

    groups = _finest(
        _origins(calls),
        (_FEW, lambda origin: (line(origin), origin.place)),
        (_MANY // 2, lambda origin: (line(origin), origin in suspects and origin.place)),
        (_MANY, line),
        (_MANY, lambda origin: (kind(origin), origin in suspects and origin.place)),
        (_MANY, kind),
    )
    return [Source(group) for group in groups]


def _origins(calls: Iterable[CallView]) -> list[Origin]:
    return list(dict.fromkeys(o for call in calls for _, label in _labels(call) for o in label.origins))


def _labels(call: CallView) -> Iterator[tuple[str, Label]]:
    """The labels that have an origin. An argument that only took on the conditions is left to them."""
    conditions = call.conditions
    for argument in call.arguments:
        label = argument.label
        inherited = label.trust is Trust.CHOSEN and set(label.origins) == set(conditions.origins)
        if label.origins and not inherited:
            yield argument.name, label
    if conditions.origins:
        yield CONDITIONS, conditions.selected


def _inlets(calls: list[CallView], source_of: dict[Origin, Source]) -> list[Inlet]:
    labels: dict[str, list[Label]] = defaultdict(list)
    for call in calls:
        for name, label in _labels(call):
            labels[name].append(label)
    inlets: dict[Hashable, Inlet] = {}
    for name, seen in labels.items():
        sources = tuple(dict.fromkeys(source_of[origin] for label in seen for origin in label.origins))
        trust, incomplete = max(label.trust for label in seen), any(label.more_origins for label in seen)
        key = (frozenset(sources), trust, incomplete, name == CONDITIONS)
        inlets.setdefault(key, Inlet([], trust, sources, incomplete)).names.append(name)
    return list(inlets.values())


def _finest(items: Sequence[_T], *levels: tuple[int, Callable[[_T], Hashable]]) -> list[list[_T]]:
    """Group by the first key that makes no more groups than its limit, or else by the last."""
    groups: dict[Hashable, list[_T]] = {}
    for limit, key in levels:
        groups = defaultdict(list)
        for item in items:
            groups[key(item)].append(item)
        if len(groups) <= limit:
            break
    return list(groups.values())
