"""The values of a plan that are neither containers nor plain Python scalars."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from camel_deep.labels import Label, join
from camel_deep.plan.heap import Dict, Mutable, Region, Value

if TYPE_CHECKING:
    from camel_deep.plan.site import Site


_MOST_NESTED_ITERATORS = 1_000
"""These nest on the C stack, whose size no policy can raise."""


class Does:
    """What the alias analysis must know about a library function, as bits."""

    NOTHING = 0
    HOLDS = 1
    """Its result holds things from inside its arguments."""
    KEEPS = 2
    """Its result holds its arguments themselves."""
    PICKS = 4
    """Its result may be an argument, or an element of one."""
    MUTATES = 8
    """It changes its receiver, which then holds and keeps as a result would."""
    DEFERS = 16
    """It makes an iterator, which does its work later."""
    PRINTS = 32
    FILLS = 64
    """It makes a `defaultdict`."""
    MAKES_CLASS = 128
    CALLS = 256
    """It calls a function that it is given, or copies a `defaultdict` that will."""
    PASSES = 512
    """Given a function or a class, it returns that."""
    NESTS = 1024
    """All that it makes, at any depth, is in one region."""
    DEEP = 2048
    """Its result is new and nested, and worth telling apart by depth."""
    SLICES = 4096
    """It makes a slice, so that any index might be one."""


@dataclass(frozen=True, slots=True, eq=False)
class Builtin:
    """A library function or tool. `run` takes the calling site, then values."""

    name: str
    run: Callable[..., Value]
    does: int = Does.NOTHING


class Bound:
    """A method with its receiver."""

    __slots__ = ("method", "receiver")

    def __init__(self, method: Builtin, receiver: Value) -> None:
        self.method = method
        self.receiver = receiver


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    """A function that a plan defined."""

    name: str
    definition: object
    invoke: Callable[[list[Value], dict[str, Value]], Value]


@dataclass(frozen=True, slots=True, eq=False)
class Module:
    """The allowed part of a module."""

    name: str
    members: dict[str, Any]


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """The live `keys`, `values` or `items` of a dict."""

    source: Dict
    part: str


class Row(tuple[Value, ...]):
    """A named tuple. `kind` is the class of its plain copy."""

    kind: Any


class Iter(Mutable):
    """An iterator. Its shape label covers how far it has got.

    With one reader it only gives its elements in turn. Between several, conditions can deal them out and
    so spell a text. Each step is then a change like any other, and takes on the conditions at once.
    """

    __slots__ = ("name", "readers", "site", "source")

    def __init__(self, region: Region, label: Label, site: Site, name: str, source: Iterator[Value]) -> None:
        super().__init__(region, label)
        self.site = site
        self.name = name
        self.source = source
        self.readers = 0

    def __iter__(self) -> Iter:
        return self

    def __next__(self) -> Value:
        vm = self.site.vm
        if self.readers > 1:
            self.label = join(self.label, vm.pc)
        vm.depend(self.shape())
        vm.depth += 1
        vm.open_iterators += 1
        try:
            if vm.open_iterators > _MOST_NESTED_ITERATORS:
                raise vm.too_deep()
            if vm.depth > vm.safe_depth:
                vm.deepen()
            vm.fuel -= 1
            if vm.fuel < 0:
                vm.refuel()
            return next(self.source)
        except StopIteration:
            raise
        except Exception as error:
            raise self.site.error(error) from None
        finally:
            vm.depth -= 1
            vm.open_iterators -= 1
            self.label = join(self.label, vm.local)


class Inert:
    """Stands in for a function, iterator or module in plain data, where it can only be shown or compared."""

    __slots__ = ("_original", "_text")

    def __init__(self, original: object, text: str) -> None:
        self._original = original
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Inert) and other._original is self._original

    def __hash__(self) -> int:
        return id(self._original)
