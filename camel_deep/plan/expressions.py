"""Compiles choices, look-ups, displays and calls to closures.

Plain look-ups have a shortcut here. Each gives the label that the
general code in `library` would give, and hands over to it for anything else.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from camel_deep.labels import CLEAN, Label, join
from camel_deep.plan.arithmetic import SHORT, Arithmetic
from camel_deep.plan.effects import Effects
from camel_deep.plan.heap import Dict, Frame, List, Record, Set, Value, picked
from camel_deep.plan.library import formatting, mappings, sets
from camel_deep.plan.library.attributes import field_existence, get_attribute
from camel_deep.plan.library.subscripts import get_item
from camel_deep.plan.library.table import METHODS
from camel_deep.plan.plain import WORD, width
from camel_deep.plan.site import Site, truth, type_name
from camel_deep.plan.values import Bound
from camel_deep.plan.variables import Eval


class Expressions(Arithmetic):
    """Compiles the expressions that bind no names."""

    # Choices

    def chosen_by(
        self, label: Label, frame: Frame, chosen: Eval | None, effects: Effects, escapes: bool = False
    ) -> Any:
        """Run code, or none, that data labelled `label` chose from among code with these `effects`."""
        vm = self.vm
        saved = vm.enter()
        vm.depend(label.selected)
        try:
            return None if chosen is None else chosen(frame)
        finally:
            vm.leave(saved, escapes)
            effects.taint(frame, label)

    def on_IfExp(self, node: ast.IfExp) -> Eval:
        test, body, orelse = map(self.expression, (node.test, node.body, node.orelse))
        effects = self.aliases.together((node.body, node.orelse))

        def run(frame: Frame) -> Value:
            outcome, label = truth(test(frame))
            if label is CLEAN:
                return body(frame) if outcome else orelse(frame)
            return picked(self.chosen_by(label, frame, body if outcome else orelse, effects), label)

        return run

    def on_BoolOp(self, node: ast.BoolOp) -> Eval:
        first, *others = map(self.expression, node.values)
        vm, stops_on = self.vm, isinstance(node.op, ast.Or)
        steps = list(zip(others, self.aliases.tails(node.values[1:]), strict=True))

        def run(frame: Frame) -> Value:
            value = first(frame)
            pc, local, decided = vm.pc, vm.local, CLEAN
            try:
                for operand, rest in steps:
                    outcome, label = value if type(value[0]) is bool else truth(value)
                    if label is not CLEAN:
                        decided = label if decided is CLEAN else join(decided, label)
                        if not rest.idle:
                            rest.taint(frame, label)
                        if outcome is not stops_on or vm.guarded:
                            vm.depend(label.selected)
                    if outcome is stops_on:
                        break
                    value = operand(frame)
            finally:
                if not vm.guarded:
                    vm.pc, vm.local = pc, local
            return value if decided is value[1] else picked(value, decided)

        return run

    # Look-ups

    def on_Attribute(self, node: ast.Attribute) -> Eval:
        return self.attribute(node, self.expression(node.value))

    def attribute(self, node: ast.Attribute, owner: Eval) -> Eval:
        """Compile reading an attribute of what `owner` gives."""
        site, vm, name = self.site(node), self.vm, node.attr
        methods = METHODS.get(name, {})

        def run(frame: Frame) -> Value:
            source = value, label = owner(frame)
            kind = type(value)
            if vm.guarded:
                vm.risk(join(label, field_existence(value, name)) if kind is Record else label)
            if kind is Record:
                if name in value.items:
                    item, own = picked(value.get(name), value.shape())
                    return item, label if own is CLEAN else join(own, label)
            elif kind in _WITHOUT_FIELDS and (
                method := methods.get(str if kind is str else list if kind is List else value.kind)
            ):
                return Bound(method, source), label
            return site.evaluate(get_attribute, source, name)

        return run

    def on_Subscript(self, node: ast.Subscript) -> Eval:
        container = self.expression(node.value)
        if (
            not isinstance(node.slice, ast.Constant)
            or type(key := node.slice.value) is not str
            or len(key) > SHORT
        ):
            return self.subscript(node, container, self.expression(node.slice))
        site, vm = self.site(node), self.vm

        def field(frame: Frame) -> Value:
            value, label = container(frame)
            if (
                type(value) is not Dict
                or key not in value.items
                or vm.guarded
                or (vm.fills and site.may_run())
            ):
                return site.evaluate(get_item, (value, label), (key, CLEAN))
            if value.labels:
                label = join(label, value.labels.get(key, CLEAN))
            if value.label is not CLEAN or value.mark.next is not None:
                label = join(label, value.shape().selected)
            return value.items[key], label

        return field

    def subscript(self, node: ast.Subscript, container: Eval, index: Eval) -> Eval:
        """Compile reading an element."""
        site, vm = self.site(node), self.vm

        def run(frame: Frame) -> Value:
            value, label = container(frame)
            key, chooser = index(frame)
            kind = type(value)
            if vm.guarded or (vm.fills and (label is not CLEAN or chooser is not CLEAN) and site.may_run()):
                return site.evaluate(get_item, (value, label), (key, chooser))
            if (
                kind is Dict
                and (len(key) < SHORT if type(key) is str else type(key) is int)
                and key in value.items
            ):
                item = value.items[key]
                own = value.labels.get(key, CLEAN) if value.labels else CLEAN
                shape = value.label if value.mark.next is None else value.shape()
            elif kind is List and type(key) is int and -len(value.items) <= key < len(value.items):
                item, own = value.items[key]
                shape = value.label if value.mark.next is None else value.shape()
            elif kind is tuple and type(key) is int and -len(value) <= key < len(value):
                (item, own), shape = value[key], CLEAN
            else:
                return site.evaluate(get_item, (value, label), (key, chooser))
            if own is not CLEAN and own is not label:
                label = join(label, own)
            if chooser is not shape:
                shape = join(shape, chooser)
            return item, label if shape is CLEAN else join(label, shape.selected)

        return run

    def on_Slice(self, node: ast.Slice) -> Eval:
        site, bounds = (
            self.site(node),
            [self.expression(part) for part in (node.lower, node.upper, node.step)],
        )
        return lambda frame: site.evaluate(_slice, [bound(frame) for bound in bounds])

    # Displays

    def elements(self, nodes: list[ast.expr]) -> Callable[[Frame], tuple[list[Value], Label]]:
        """Compile a row of values. Also gives what decided how many the `*` operands have."""
        parts = [self.expression(node.value if isinstance(node, ast.Starred) else node) for node in nodes]
        stars = [self.site(node) if isinstance(node, ast.Starred) else None for node in nodes]
        if not any(stars):
            if len(parts) == 1:
                return lambda frame: ([parts[0](frame)], CLEAN)
            if len(parts) == 2:
                return lambda frame: ([parts[0](frame), parts[1](frame)], CLEAN)
            return lambda frame: ([part(frame) for part in parts], CLEAN)

        def run(frame: Frame) -> tuple[list[Value], Label]:
            values, shape = [], CLEAN
            for part, star in zip(parts, stars, strict=True):
                if star is None:
                    values.append(part(frame))
                else:
                    items, decided = star.perform(Site.items, part(frame))
                    values += items
                    shape = join(shape, decided)
            return values, shape if len(parts) == 1 else shape.computed

        return run

    def on_List(self, node: ast.List) -> Eval:
        elements, region = self.elements(node.elts), self.site(node).home.containers
        return lambda frame: (List(region, *elements(frame)), CLEAN)

    def on_Tuple(self, node: ast.Tuple) -> Eval:
        if len(node.elts) == 2 and ast.Starred not in map(type, node.elts):
            first, second = map(self.expression, node.elts)
            return lambda frame: ((first(frame), second(frame)), CLEAN)
        elements = self.elements(node.elts)

        def run(frame: Frame) -> Value:
            values, shape = elements(frame)
            return tuple(values), shape

        return run

    def on_Set(self, node: ast.Set) -> Eval:
        site, elements = self.site(node), self.elements(node.elts)
        return lambda frame: site.perform(make_set, *elements(frame))[0]

    def on_Dict(self, node: ast.Dict) -> Eval:
        site, values = self.site(node), [self.expression(value) for value in node.values]
        keys = [key.value for key in node.keys if isinstance(key, ast.Constant)]
        if len(keys) == len(values):
            region, entries = site.home.containers, list(zip(keys, values, strict=True))

            def literal(frame: Frame) -> Value:
                found = [(key, value(frame)) for key, value in entries]
                made = Dict(region, {}, dict)
                for key, item in found:
                    made.put(key, item)
                return made, CLEAN

            return literal
        pairs = [
            (self.expression(key), value) if key else (None, _unpacked(site, value))
            for key, value in zip(node.keys, values, strict=True)
        ]

        def run(frame: Frame) -> Value:
            return site.perform(make_dict, [(key and key(frame), value(frame)) for key, value in pairs])[0]

        return run

    # Text

    def on_JoinedStr(self, node: ast.JoinedStr) -> Eval:
        parts, vm = [self.expression(part) for part in node.values], self.vm

        def run(frame: Frame) -> Value:
            pieces, label, size = [], CLEAN, 0
            for part in parts:
                text, own = part(frame)
                pieces.append(text)
                size += len(text)
                if own is not CLEAN:
                    label = join(label, own)
            if size > SHORT:
                vm.reserve(size * max(map(width, pieces)))
            return "".join(pieces), label.computed

        return run

    def on_FormattedValue(self, node: ast.FormattedValue) -> Eval:
        site, vm, source = self.site(node), self.vm, self.expression(node.value)
        convert = formatting.CONVERSIONS[chr(node.conversion)] if node.conversion > 0 else None
        spec = self.expression(node.format_spec or ast.Constant(""))
        bare = convert is None and node.format_spec is None

        def run(frame: Frame) -> Value:
            value = source(frame)
            if bare and not vm.guarded:
                if type(value[0]) is str:
                    return value
                if type(value[0]) is int and -WORD < value[0] < WORD:
                    return str(value[0]), value[1]
            return site.evaluate(_format_field, value, convert, spec(frame))

        return run

    # Calls

    def on_Call(self, node: ast.Call) -> Eval:
        site, callee, positional = self.site(node), self.expression(node.func), self.elements(node.args)
        keywords = [(keyword.arg, self.expression(keyword.value)) for keyword in node.keywords]
        keywords = [(name, value if name else _unpacked(site, value)) for name, value in keywords]

        def run(frame: Frame) -> Value:
            function = callee(frame)
            args, spread = positional(frame)
            if not keywords:
                return site.call(function, args, {}, spread)
            kwargs, decided = site.perform(_keywords, [(name, value(frame)) for name, value in keywords])
            return site.call(function, args, kwargs, join(spread, decided))

        return run


_WITHOUT_FIELDS = frozenset({str, List, Dict, Set})


def _slice(site: Site, bounds: list[Value]) -> Value:
    return site.computed(slice(*site.plain_each(bounds)))


def _format_field(site: Site, value: Value, convert: Callable[[Any], str] | None, spec: Value) -> Value:
    plain, text = site.plain_each((value, spec))
    return site.computed(formatting.format_plain(site.vm, convert(plain) if convert else plain, text))


def make_set(site: Site, items: list[Value], shape: Label) -> Value:
    """Return a set of `items`, whose number `shape` decided."""
    site.vm.depend(shape)
    return mappings.finish(site, sets.collect(site, items))


def make_dict(site: Site, pairs: list[tuple[Value | None, Value]], shape: Label = CLEAN) -> Value:
    """Return a dict of `pairs`. A pair with no key is a `**` operand."""
    site.vm.depend(shape)
    made = Dict(site.home.containers, {}, dict)
    for key, value in pairs:
        if key is not None:
            mappings.insert(site, made, key, value)
        else:
            mappings.build(site, made, value, {})
            if len(pairs) > 1:
                # This grows a dict, which is computing.
                site.vm.depend(site.vm.local.computed)
    return mappings.finish(site, made)


def _unpacked(site: Site, operand: Eval) -> Eval:
    """Compile a `**` operand. It is read at once, since a later operand may change it."""
    return lambda frame: site.perform(_snapshot, operand(frame))[0]


def _snapshot(site: Site, operand: Value) -> Value:
    source = site.look(operand)
    if not isinstance(source, Dict):
        raise TypeError(f"'{type_name(source)}' object is not a mapping")
    site.vm.spend(len(source.items) >> 2)
    copy = Dict(site.home.containers, dict(source.items), dict, source.shape())
    copy.presence, copy.key_label = source.presence, source.key_label
    copy.labels = dict(source.labels) if source.labels else None
    return copy, operand[1]


def _keywords(site: Site, given: list[tuple[str | None, Value]]) -> dict[str, Value]:
    kwargs: dict[str, Value] = {}
    for name, value in given:
        entries = [(name, value)]
        if name is None:
            source = value[0]
            site.vm.depend(join(join(value[1], source.extent()), source.key_label))
            site.vm.spend(len(source.items))
            entries = [(key, mappings.entry_of(value, key)) for key in source.items]
        for key, item in entries:
            if not isinstance(key, str):
                raise TypeError("keywords must be strings")
            if key in kwargs:
                raise TypeError(f"got multiple values for keyword argument '{key}'")
            kwargs[key] = item
    return kwargs
