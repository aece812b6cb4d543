"""Reading, assigning and deleting `container[index]`."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable
from enum import Enum, EnumType
from typing import Any

from camel_deep.labels import CLEAN, join
from camel_deep.plan import typeforms
from camel_deep.plan.heap import DefaultDict, Dict, List, Value, picked
from camel_deep.plan.library import mappings
from camel_deep.plan.library.patterns import Match
from camel_deep.plan.site import Site, type_name, within


def get_item(site: Site, container: Value, index: Value) -> Value:
    """Return `container[index]`. The index only selects, unless it cuts up a string or a range."""
    value, label = site.look(container), container[1]
    if isinstance(value, Dict):
        return _look_up(site, container, index)
    position = site.plain(index)
    if isinstance(value, List | tuple) and not isinstance(value, Enum):
        items = value.items if isinstance(value, List) else value
        shape = value.shape() if isinstance(value, List) else CLEAN
        if not isinstance(position, slice):
            site.vm.depend(shape.selected)
            item, own = items[position]
            return item, join(own, label)
        site.vm.depend(join(shape, label))
        part = within(items[position], label)
        site.vm.spend(len(part) >> 3)
        site.vm.reserve(64 * len(part))
        return site.new_list(part) if isinstance(value, List) else site.new_tuple(part)
    if isinstance(value, str | bytes | range | Match):
        return site.computed(value[position])
    if isinstance(value, EnumType):
        return value[position], label
    if typeforms.is_type(value):
        return site.computed(typeforms.parameterize(value, position))
    raise TypeError(f"'{type_name(value)}' object is not subscriptable")


def _look_up(site: Site, container: Value, index: Value) -> Value:
    vm, target = site.vm, container[0]
    key, key_label = site.key(index)
    fills = isinstance(target, DefaultDict)
    vm.risk(target.extent())
    vm.depend((target.shape() if key in target.items and not fills else target.extent()).selected)
    if fills:
        # Hit or miss, the look-up decided whether this key exists.
        target.key_label = join(target.key_label, key_label)
    if key in target.items:
        return mappings.entry_of(container, key)
    if target.kind is Counter:
        return 0, CLEAN
    if not fills:
        raise KeyError(key)
    if site.look(target.factory) is None:
        raise KeyError(key)
    if vm.pc is not CLEAN and target.mark.region not in site.runs.regions():
        raise site.unforeseen()
    target.put(key, target.site.invoke(target.factory))
    target.label = join(target.label, vm.pc.computed)
    return mappings.entry_of(container, key)


def set_item(site: Site, container: Value, index: Value, item: Value) -> None:
    """Run `container[index] = item`."""
    target = site.look(container)
    if isinstance(target, Dict):
        key, key_label = site.key(index)
        if key_label.is_open and container[1].is_open:
            store_known(site, target, key, item)
        else:
            site.mutate(target)
            target.key_label = join(target.key_label, key_label)
            target.put(key, item)
    elif isinstance(target, List):
        position = site.plain(index)
        site.vm.risk(target.shape())
        new = site.items(item) if isinstance(position, slice) else item
        _change_at(site, target, operator.setitem, position, new)
    else:
        raise TypeError(f"'{type_name(target)}' object does not support item assignment")


def _change_at(site: Site, target: List, change: Callable[..., None], *arguments: Any) -> None:
    """Change a part of a list. If that fails, the length decided it, and the error may quote the length."""
    site.mutate(target)
    try:
        change(target.items, *arguments)
    except Exception:
        site.vm.depend(target.shape().selected)
        raise


def store_known(site: Site, target: Dict, key: object, item: Value) -> None:
    """Assign a key that no data chose. The conditions then touch only this entry, not its siblings."""
    pc = site.vm.pc
    if pc is not CLEAN:
        site.check_foreseen(target)
        if key not in target.items:
            target.presence = join(target.presence, pc.computed)
    target.put(key, picked(item, pc))


def delete_item(site: Site, container: Value, index: Value) -> None:
    """Run `del container[index]`."""
    target = site.look(container)
    if isinstance(target, Dict):
        mappings.pop(site, container, index, (None, CLEAN) if target.kind is Counter else None)
    elif isinstance(target, List):
        position = site.plain(index)
        site.vm.risk(target.shape())
        _change_at(site, target, operator.delitem, position)
    else:
        raise TypeError(f"'{type_name(target)}' object doesn't support item deletion")
