"""What a stretch of a plan might change, whether or not it runs."""

from __future__ import annotations

from copy import copy
from typing import Any, NamedTuple

from camel_deep.labels import CLEAN, Label, Trust, join
from camel_deep.plan.heap import Cell, Dict, Frame, Mutable, Record, Region, Value, picked
from camel_deep.plan.meter import Meter

WHOLE = object()
_PASSED = copy(Label.make(Trust.CHOSEN))
"""Labels a parameter that is chosen, but whose caller names it for sure. A copy, so that no join makes it."""


class NamedWrite(NamedTuple):
    """A change to the very object that a variable names, as in `xs.append(1)` or `d["k"] = 1`."""

    variable: int | Cell
    key: Any
    """The literal key or field that is assigned, or `WHOLE`."""
    fallback: Effects
    """The regions to label when the object is not known for sure."""
    seen_by_callers: bool
    """Whether each call of the enclosing function accounts for this write itself."""


class _Flat(NamedTuple):
    slots: tuple[int, ...]
    cells: tuple[Cell, ...]
    regions: frozenset[Region]
    named: tuple[NamedWrite, ...]


class Ledger:
    """Remembers which effects were flattened, since a later plan can add to them."""

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.flattened: list[Effects] = []

    def reset(self) -> None:
        """Forget every flattened form."""
        for effects in self.flattened:
            effects.flat = None
            effects.idle = False
        self.flattened.clear()


class Effects:
    """Variables and regions that might change. They come from the source alone, never from data."""

    __slots__ = ("calls", "flat", "idle", "ledger", "parts", "targets")

    def __init__(self, ledger: Ledger, *parts: Effects) -> None:
        self.ledger = ledger
        self.targets: list[int | Cell | Region | NamedWrite] = []
        """An int is a slot of the current frame."""
        self.parts = list(parts)
        self.calls: list[Effects] = []
        """Effects of code that runs in another frame."""
        self.flat: _Flat | None = None
        self.idle = False
        """True once known to be empty, so that hot paths can skip `taint`."""

    def taint(self, frame: Frame, label: Label) -> None:
        """Record that data labelled `label` decided whether these changes happened."""
        if self.idle or label is CLEAN:
            return
        slots, cells, regions, named = self.flat or self.flatten()
        for slot in slots:
            frame[slot] = picked(frame[slot], label)
        for cell in cells:
            cell.value = picked(cell.value, label)
        for region in regions:
            region.taint(label.computed)
        # Last, so that a variable which might have been reassigned no longer counts as naming one object.
        for variable, key, fallback, _ in named:
            taint_object(
                variable.value if isinstance(variable, Cell) else frame[variable], fallback, label, key
            )

    def flatten(self) -> _Flat:
        """Collect the targets of all parts and calls."""
        slots: dict[int, None] = {}
        cells: dict[Cell, None] = {}
        regions: set[Region] = set()
        named: dict[NamedWrite, None] = {}
        work = [(self, True)]
        seen = set(work)
        while work:
            effects, own_frame = work.pop()
            self.ledger.meter.check_clock()
            further = [(part, own_frame) for part in effects.parts]
            further += [(call, False) for call in effects.calls]
            for target in effects.targets:
                if isinstance(target, Region):
                    regions.add(target)
                elif isinstance(target, Cell):
                    cells[target] = None
                elif isinstance(target, int):
                    if own_frame:
                        slots[target] = None
                elif own_frame or isinstance(target.variable, Cell):
                    named[target] = None
                elif not target.seen_by_callers:
                    further.append((target.fallback, False))
            for step in further:
                if step not in seen:
                    seen.add(step)
                    work.append(step)
        self.flat = _Flat(tuple(slots), tuple(cells), frozenset(regions), tuple(named))
        self.idle = not any(self.flat)
        self.ledger.meter.reserve(64 * len(seen))
        self.ledger.flattened.append(self)
        return self.flat

    def regions(self) -> frozenset[Region]:
        """Return the regions among these effects."""
        return (self.flat or self.flatten()).regions


def passed_by_name(value: Value, conditions: Label) -> Value:
    """Put `conditions` on an argument that the callee may change, so that it still names one object.

    The caller answers for that object alone, and the conditions go onto it anyway once its branch ends.
    """
    target, reference = value
    if not isinstance(target, Mutable) or not _is_sure(reference):
        return picked(value, conditions)
    target.label = join(target.label, conditions)
    # Which object it is can spell out a text too, through `is` or `type`.
    return (target, _PASSED) if conditions.trust else value


def _is_sure(reference: Label) -> bool:
    return reference.is_open or reference is _PASSED


def taint_object(value: Value, regions: Effects, label: Label, key: Any = WHOLE) -> None:
    """Label one object or entry. If data picked the object, label all in `regions` that it could be."""
    target, reference = value
    if not _is_sure(reference):
        regions.taint([], label)
    elif key is not WHOLE and isinstance(target, Dict | Record):
        target.taint_entry(key, label)
    elif isinstance(target, Mutable):
        target.label = join(target.label, label.computed)
