"""Mutable values, and how a label reaches the ones that a skipped branch would have changed.

A plan's value is a pair of a Python object and a label. That label holds for everything inside the
object. A container adds a label for each element, and one for its shape.
"""

from __future__ import annotations

from collections import deque
from typing import Any

from camel_deep.labels import CLEAN, Label, join

Value = tuple[Any, Label]
Frame = list[Any]
"""The enclosing frame, then one `Value` or `Box` for each local variable."""

UNBOUND = object()
NONE: Value = (None, CLEAN)


def picked(value: Value, by: Label) -> Value:
    """Return `value` as selected by data labelled `by`."""
    if by is CLEAN:
        return value
    label = join(value[1], by.selected)
    return value if label is value[1] else (value[0], label)


class _Mark:
    """A point in a region's history. `label` is all that was added between it and `next`."""

    __slots__ = ("label", "next", "region")

    def __init__(self, region: Region) -> None:
        self.region = region
        self.label = CLEAN
        self.next: _Mark | None = None

    def since(self) -> Label:
        path = []
        mark = self
        while mark.next is not None:
            path.append(mark)
            mark = mark.next
        label = CLEAN
        for earlier in reversed(path):
            earlier.label = label = join(label, earlier.label)
            earlier.next = mark
        return label


class Region:
    """The objects made at one place in a plan. All that exist can be labelled in constant time."""

    __slots__ = ("common", "now")

    def __init__(self) -> None:
        self.now = _Mark(self)
        self.common = CLEAN

    def taint(self, label: Label) -> None:
        """Add `label` to the shape of every existing object, and of no later one."""
        common = join(self.common, label)
        if common is not self.common:
            self.common = common
            past = self.now
            past.label = label
            past.next = self.now = _Mark(self)


class Home:
    """The regions for what one expression makes. `inner` is for the containers inside those."""

    __slots__ = ("containers", "filled", "inner", "iterators")

    def __init__(self) -> None:
        self.containers = Region()
        self.iterators: Region | None = None
        self.filled: Region | None = None
        """For `defaultdict`s, which a mere look-up can change."""
        self.inner = self


class Cell:
    """A global variable."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value


class Mutable:
    """An object with a shape label. Read that only through `shape()`."""

    __slots__ = ("label", "mark")

    def __init__(self, region: Region, label: Label) -> None:
        self.label = label
        self.mark = region.now
        region.common = CLEAN

    def shape(self) -> Label:
        """Return what decided which elements are here, and where."""
        mark = self.mark
        if mark.next is not None:
            self.label = join(self.label, mark.since())
            self.mark = mark.region.now
        return self.label

    def extent(self) -> Label:
        """Return what decided the length and the order."""
        return self.shape()


class Box(Mutable):
    """A local variable that other functions or generators assign."""

    __slots__ = ("value",)

    def __init__(self, region: Region, value: Value) -> None:
        super().__init__(region, CLEAN)
        self.value = value


class List(Mutable):
    """A list."""

    __slots__ = ("items",)

    def __init__(self, region: Region, items: Any, label: Label = CLEAN) -> None:
        self.label = label
        self.mark = region.now
        region.common = CLEAN
        self.items: list[Value] = items


class Deque(List):
    """A `collections.deque`."""

    __slots__ = ()

    @property
    def queue(self) -> deque[Value]:
        """The elements, under their real type."""
        items: Any = self.items
        return items  # type: ignore[no-any-return]


class Keyed(Mutable):
    """A dict, set or record. Keys are plain Python, and share one label.

    Finding a key reveals less than missing one, so what only decided that other keys exist is
    kept apart from the shape, in `presence`.
    """

    __slots__ = ("items", "key_label", "kind", "labels", "presence")

    def __init__(self, region: Region, items: dict[Any, Any], kind: type, label: Label = CLEAN) -> None:
        self.label = label
        self.mark = region.now
        region.common = self.key_label = self.presence = CLEAN
        self.items = items
        self.kind = kind
        self.labels: dict[Any, Label] | None = None

    def extent(self) -> Label:
        """Return what decided the length, the order, and that a key is missing."""
        return join(self.shape(), self.presence)

    def get(self, key: Any) -> Value:
        """Return one entry with its own label. The caller adds the shape."""
        return self.items[key], (self.labels.get(key, CLEAN) if self.labels else CLEAN)

    def put(self, key: Any, value: Value) -> None:
        """Set one entry. The caller labels the shape."""
        self.items[key], label = value
        if self.labels is not None:
            self.labels[key] = label
        elif label is not CLEAN:
            self.labels = {key: label}

    def take(self, key: Any) -> Value:
        """Remove one entry and return it. The caller labels the shape."""
        return self.items.pop(key), (self.labels.pop(key, CLEAN) if self.labels else CLEAN)

    def taint_entry(self, key: Any, label: Label) -> None:
        """Note that data labelled `label` decided whether `key` was assigned."""
        if key in self.items:
            self.put(key, picked(self.get(key), label))
        else:
            self.presence = join(self.presence, label.computed)


class Dict(Keyed):
    """A dict, `Counter` or `OrderedDict`, as `kind` says."""

    __slots__ = ()


class DefaultDict(Dict):
    """A `collections.defaultdict`, with the site at which it calls its factory."""

    __slots__ = ("factory", "site")

    factory: Value
    site: Any


class Set(Keyed):
    """A set or frozenset, in insertion order."""

    __slots__ = ()


class Record(Keyed):
    """The public fields of a pydantic model or dataclass. `original` is the tool's own object."""

    __slots__ = ("original",)

    original: Any
