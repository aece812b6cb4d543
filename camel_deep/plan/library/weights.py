"""What validating against a schema can cost. Pydantic cannot be interrupted, so a plan pays first."""

from __future__ import annotations

import types
import typing
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import EnumType
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import EmailStr
from pydantic.fields import FieldInfo

from camel_deep.plan.library.patterns import pattern_size
from camel_deep.plan.machine import Machine
from camel_deep.plan.meter import NANOSECONDS_PER_COLLISION
from camel_deep.plan.site import Site

_MOST_PARTS = 5_000
_NANOSECONDS_PER_PART = 300
_NANOSECONDS_PER_ADDRESS = 150_000
_BYTES_PER_ERROR = 1_000
_MAPPINGS = (dict, defaultdict, Mapping)


@dataclass
class Weight:
    """The size of a schema with all its nested schemas written out."""

    parts: int = 0
    choices: int = 0
    """How many extra types unions may try. With any, one part of a value can change another."""
    addresses: int = 0
    decimals: int = 0
    hashed: int = 0
    """Whether it makes a set or dict of something other than text, whose hashes a plan can make equal."""
    pattern: int = 0
    defaults: int = 0
    """The characters of defaults and listed choices, which each instance or error may copy."""

    def add(self, part: Any) -> None:
        """Add an annotation, a `Field(...)` or a note."""
        self.parts += 1
        if isinstance(part, FieldInfo):
            self.defaults += len(repr(part.default))
            self.pattern += sum(
                pattern_size(note.pattern) for note in part.metadata if hasattr(note, "pattern")
            )
        elif isinstance(part, EnumType):
            self.defaults += len(repr(list(part)))
        elif part is Decimal:
            self.decimals = 1
        elif part is EmailStr:
            self.addresses += 1
        elif isinstance(part, type) and part in WEIGHTS:
            for name, amount in vars(WEIGHTS[part]).items():
                setattr(self, name, getattr(self, name) + amount)
        elif typing.get_origin(part) is typing.Literal:
            # An error lists all the choices.
            self.defaults += len(repr(part))
        else:
            arguments = [item for item in typing.get_args(part) if item is not type(None)]
            if typing.get_origin(part) in (typing.Union, types.UnionType):
                self.choices += len(arguments) - 1
            kind, key = typing.get_origin(part) or part, arguments[0] if arguments else Any
            if key is not str and (kind in (set, frozenset) or (kind in _MAPPINGS and key is not Any)):
                self.hashed = 1
            for argument in arguments:
                self.add(argument)

    def pay(self, vm: Machine, elements: int, size: int, longest_key: int) -> None:
        """Stop the run if validating this much data could pass a limit."""
        tries = elements * (1 + self.choices)
        vm.reserve(
            tries * (_BYTES_PER_ERROR + self.parts * 8 + self.defaults * 2 + longest_key * 4)
            + (12 * size if self.decimals else 0)
        )
        each = (self.parts + self.defaults // 8) * _NANOSECONDS_PER_PART
        each += _NANOSECONDS_PER_ADDRESS if self.addresses else 0
        each += elements * NANOSECONDS_PER_COLLISION if self.hashed else 0
        vm.expect_work(tries * each + size * (4 * self.pattern + (1000 if self.addresses else 0)) // 4)


WEIGHTS: WeakKeyDictionary[type, Weight] = WeakKeyDictionary()


def weigh_schema(site: Site, parents: Iterable[type], fields: Iterable[tuple[Any, Any]]) -> Weight:
    """Return the weight of a new schema, unless it is too large."""
    weight = Weight()
    for parent in parents:
        weight.add(parent)
    for annotation, default in fields:
        site.vm.spend(1)
        weight.add(annotation)
        weight.add(default if isinstance(default, FieldInfo) else FieldInfo(default=default))
        if weight.parts > _MOST_PARTS:
            raise TypeError(f"a schema may have at most {_MOST_PARTS} parts, counting nested ones")
    return weight


def has_choice(annotation: Any) -> bool:
    """Say whether validation picks among several types."""
    weight = Weight()
    weight.add(annotation)
    return weight.choices > 0
