"""Copies of containers. Each element keeps its own label."""

from __future__ import annotations

import copy
from collections import deque
from enum import Enum
from typing import Any

from camel_deep.plan.heap import Keyed, List, Value
from camel_deep.plan.library.mappings import DICTS, empty_like
from camel_deep.plan.library.table import function, method
from camel_deep.plan.site import Site, type_name
from camel_deep.plan.values import Bound, Does, Iter, Row, View


@function("copy.copy", Does.HOLDS | Does.CALLS | Does.PASSES)
def _copy(site: Site, x: Value) -> Value:
    return shallow_copy(site, x)


@method((list, deque, set, frozenset, *DICTS), "copy", Does.HOLDS | Does.CALLS)
def shallow_copy(site: Site, value: Value, /) -> Value:
    """Copy one container."""
    original = site.look(value)
    if isinstance(original, Iter | View):
        raise TypeError(f"cannot copy a '{type_name(original)}' object: make a list of it")
    if not isinstance(original, List | Keyed):
        return value
    site.vm.spend(len(original.items) >> 2)
    site.vm.reserve(64 * len(original.items))
    if isinstance(original, List):
        return type(original)(site.home.containers, copy.copy(original.items), original.shape()), value[1]
    result = empty_like(site, original)
    result.items.update(original.items)
    result.labels = dict(original.labels) if original.labels else None
    return result, value[1]


@function("copy.deepcopy", Does.CALLS | Does.NESTS | Does.PASSES)
def _deepcopy(site: Site, x: Value) -> Value:
    return deep_copy(site, x)


def deep_copy(site: Site, whole: Value) -> Value:
    """Copy a value and all inside it, keeping what is shared shared."""
    vm = site.vm
    copies: dict[int, Any] = {}

    def duplicate(value: Value, depth: int) -> Value:
        original, label = value
        vm.spend(1)
        vm.risk(label)
        if depth > vm.limits.nesting:
            raise vm.too_nested()
        if id(original) in copies:
            return copies[id(original)], label
        if isinstance(original, List):
            vm.risk(original.shape())
            empty = copy.copy(original.items)
            empty.clear()
            result: Any = type(original)(site.home.containers, empty, original.shape())
            copies[id(original)] = result
            result.items.extend([duplicate(item, depth + 1) for item in original.items])
        elif isinstance(original, Keyed):
            vm.risk(original.extent())
            result = copies[id(original)] = empty_like(site, original)
            for key in original.items:
                result.put(key, duplicate(original.get(key), depth + 1))
        elif isinstance(original, tuple) and not isinstance(original, Enum):
            result = type(original)(duplicate(item, depth + 1) for item in original)
            if isinstance(original, Row):
                result.kind = original.kind
            copies[id(original)] = result
        elif isinstance(original, Iter | View | Bound):
            site.flatten(whole)  # Any label on the way here decided this.
            raise TypeError(f"cannot copy a '{type_name(original)}' object")
        else:
            return value
        return result, label

    return duplicate(whole, 0)
