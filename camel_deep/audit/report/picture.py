"""Lays out the flow of data: sources on the left, calls on the right, and a curve for each flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from camel_deep.audit.report.flow import CONDITIONS, Inlet, Sink, Source, flows
from camel_deep.audit.report.view import CallView
from camel_deep.labels import Trust
from camel_deep.text import counted, printable

WIDTH, SOURCE_WIDTH, CALL_WIDTH = 960, 320, 420
_TOP, _GAP, _HEAD, _ROW = 28, 12, 50, 22
_CALL_X = WIDTH - CALL_WIDTH
_MOST_PLACES = 2


@dataclass(frozen=True)
class Row:
    y: int
    """From the top of its box."""
    text: str
    note: str = ""
    kind: str = ""


@dataclass(frozen=True)
class Edge:
    path: str
    kind: str


@dataclass
class Box:
    title: str
    subtitle: str
    badge: str
    kind: str
    call: int | None
    """The first call that the box stands for."""
    rows: list[Row]
    x: int
    width: int
    y: int = 0
    edges: list[Edge] = field(default_factory=list)
    """The curves that end here."""

    @property
    def height(self) -> int:
        return _HEAD + _ROW * len(self.rows) + (4 if self.rows else 0)


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    sources: list[Box]
    calls: list[Box]
    grouped: bool


def draw(calls: Sequence[CallView]) -> Picture:
    sources, sinks = flows(calls)
    several_plans = any(call.attempt > 1 for call in calls)
    attempts = {call.number: call.attempt for call in calls} if several_plans else {}
    right = [_call_box(sink, several_plans) for sink in sinks]
    bottom = _stack(right, [_TOP] * len(right))
    ends: dict[Source, list[tuple[Box, Inlet, int]]] = defaultdict(list)
    for sink, box in zip(sinks, right, strict=True):
        for inlet, row in zip(sink.inlets, box.rows, strict=True):
            for source in inlet.sources:
                ends[source].append((box, inlet, box.y + row.y))
    # Each source sits level with the middle of what it feeds, so that few curves cross.
    middle = {source: fmean(y for _, _, y in ends[source]) for source in sources}
    sources.sort(key=middle.__getitem__)
    left = [_source_box(source, attempts) for source in sources]
    wishes = [round(middle[source]) - box.height // 2 for source, box in zip(sources, left, strict=True)]
    bottom = max(bottom, _stack(left, wishes, bottom))
    for source, box in zip(sources, left, strict=True):
        for target, inlet, y in ends[source]:
            supplies = inlet.trust is not Trust.CHOSEN or source.origins[0].trusted
            kind = box.kind if supplies and CONDITIONS not in inlet.names else f"{box.kind} picks"
            target.edges.append(Edge(_curve(box.y + box.height // 2, y), kind))
    return Picture(WIDTH, bottom, left, right, grouped=len(sinks) < len(calls))


def _stack(boxes: list[Box], wishes: list[int], floor: int = 0) -> int:
    """Put each box as near its wish as the others and `floor` allow, and return where they end."""
    y, below = _TOP, sum(box.height + _GAP for box in boxes)
    for box, wish in zip(boxes, wishes, strict=True):
        box.y = max(y, min(wish, floor - below))
        y = box.y + box.height + _GAP
        below -= box.height + _GAP
    return y


def _curve(start: int, end: int) -> str:
    middle = (SOURCE_WIDTH + _CALL_X) // 2
    return f"M{SOURCE_WIDTH} {start}C{middle} {start} {middle} {end} {_CALL_X - 8} {end}"


def _call_box(sink: Sink, several_plans: bool) -> Box:
    first = sink.calls[0]
    times = f" \N{MULTIPLICATION SIGN}{len(sink.calls)}" if len(sink.calls) > 1 else ""
    rules = list(dict.fromkeys(call.rule for call in sink.calls))
    rule = (
        counted(len(rules), "rule") if len(rules) > 1 else f"rule {first.rule}" if first.rule else "no rule"
    )
    where = _where([(call.attempt if several_plans else None, call.line) for call in sink.calls])
    rows = [
        Row(
            _row_y(index),
            _fit(", ".join(inlet.names), 30),
            f"{inlet.trust!s}{', more sources' if inlet.incomplete else ''}",
            str(inlet.trust),
        )
        for index, inlet in enumerate(sink.inlets)
    ]
    places = {
        place for call in sink.calls for place in (*call.history.entry.paths, *call.history.entry.hosts)
    }
    target = [counted(len(places), "place")] if len(places) > 1 else places
    title = _fit(first.tool, 30 - len(times)) + times
    subtitle = _fit(" · ".join([where, rule, *target]), 58)
    return Box(title, subtitle, first.mark, first.mark, first.number, rows, _CALL_X, CALL_WIDTH)


def _source_box(source: Source, attempts: dict[int, int]) -> Box:
    first = source.origins[0]
    places = list(dict.fromkeys(origin.place for origin in source.origins if origin.place is not None))
    if len(places) > _MOST_PLACES + 1:
        places[_MOST_PLACES:] = [f"and {len(places) - _MOST_PLACES} more"]
    where = _where([(attempts.get(o.call or 0), o.line) for o in source.origins if o.line is not None])
    subtitle = " · ".join([where or "given to the run", ", ".join(sorted(first.classes)) or "public"])
    rows = [Row(_row_y(index), _fit(place, 40)) for index, place in enumerate(places)]
    trust = "trusted" if first.trusted else "untrusted"
    return Box(_fit(first.tool, 22), _fit(subtitle, 40), trust, trust, first.call, rows, 0, SOURCE_WIDTH)


def _row_y(index: int) -> int:
    return _HEAD + _ROW * index + _ROW // 2 - 2


def _where(spots: Iterable[tuple[int | None, int]]) -> str:
    distinct = list(dict.fromkeys(spots))
    plans = {plan for plan, _ in distinct}
    if len(plans) != 1:
        return f"{counted(len(distinct), 'line')} in {len(plans)} plans" if plans else ""
    plan, lines = plans.pop(), sorted(line for _, line in distinct)
    if len(lines) > 3:
        words = f"{len(lines)} lines, {lines[0]} to {lines[-1]}"
    else:
        words = f"line{'s' if len(lines) > 1 else ''} {', '.join(map(str, lines))}"
    return words if plan is None else f"plan {plan}, {words}"


def _fit(text: str, columns: int) -> str:
    """Shorten from the middle, since a path's end says as much as its start."""
    text = printable(text, keep_newlines=False)
    if not text.isascii():  # The font decides how wide the rest is, so the widest is assumed.
        columns -= min(sum(char > "\u052f" for char in text), columns // 2)
    if len(text) <= columns:
        return text
    return f"{text[: (columns - 1) // 2]}…{text[-(columns // 2) :]}"
