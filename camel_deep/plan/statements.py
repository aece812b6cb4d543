"""Compiles the statements that do not branch."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from camel_deep.labels import CLEAN, join
from camel_deep.plan.aliases import parallel_pairs
from camel_deep.plan.functions import Functions
from camel_deep.plan.grammar import member_name
from camel_deep.plan.heap import Frame, Value, picked
from camel_deep.plan.library import classes, imported, operators
from camel_deep.plan.library.attributes import set_attribute
from camel_deep.plan.library.subscripts import delete_item
from camel_deep.plan.plain import AnswerExporter
from camel_deep.plan.site import NO_FRAME, Site

Exec = Callable[[Frame], Any]
"""Gives None, or why the block ends early: `BREAK`, `CONTINUE` or the value to return."""


def _nothing(frame: Frame) -> None:
    return None


class Statements(Functions):
    """See the module."""

    def on_Pass(self, node: ast.stmt) -> Exec:
        return _nothing

    on_Global = on_Nonlocal = on_Pass

    def on_Expr(self, node: ast.Expr) -> Exec:
        source, vm = self.expression(node.value), self.vm

        def run(frame: Frame) -> None:
            source(frame)

        def answer(frame: Frame) -> None:
            vm.answer.value = picked(self.site(node).evaluate(_export, source(frame)), vm.pc)

        return answer if node in self.plan.closing else run

    def assignment(self, store: Callable[[Frame, Value], None], source: Callable[[Frame], Value]) -> Exec:
        """Compile storing a value, which takes on the conditions."""
        vm = self.vm

        def run(frame: Frame) -> None:
            value = source(frame)
            store(frame, value if vm.pc is CLEAN else picked(value, vm.pc))

        return run

    def on_Assign(self, node: ast.Assign) -> Exec:
        vm = self.vm
        if len(node.targets) == 1 and (pairs := parallel_pairs(node.targets[0], node.value)):
            sources = [self.expression(value) for _, value in pairs]
            stores = [self.target(target) for target, _ in pairs]

            def swap(frame: Frame) -> None:
                for store, value in zip(stores, [source(frame) for source in sources], strict=True):
                    store(frame, picked(value, vm.pc))

            return swap
        source, targets = self.expression(node.value), [self.target(target) for target in node.targets]

        def store_all(frame: Frame, value: Value) -> None:
            for store in targets:
                store(frame, value)

        return self.assignment(targets[0] if len(targets) == 1 else store_all, source)

    def on_AnnAssign(self, node: ast.AnnAssign) -> Exec:
        if node.value is None:
            return _nothing
        return self.assignment(self.target(node.target), self.expression(node.value))

    def on_AugAssign(self, node: ast.AugAssign) -> Exec:
        site, vm, op, target = self.site(node), self.vm, type(node.op), node.target
        operand = self.expression(node.value)
        # The operator reads its two operands from a list, in place of a frame.
        apply = self.arithmetic(
            op,
            lambda two: two[0],
            lambda two: two[1],
            lambda a, b: site.evaluate(operators.in_place, op, a, b),
        )

        def update(old: Value, frame: Frame) -> Value:
            new = operand(frame)
            # In another run these may be a list and an iterator, whatever they are in this one.
            if old[1] is not CLEAN or new[1] is not CLEAN:
                site.aim(old[1])
                site.runs.taint(NO_FRAME, join(old[1], new[1]))
            return apply([old, new])

        if isinstance(target, ast.Name):
            load = self.load(target)
            return self.assignment(self.store(target), lambda frame: update(load(frame), frame))
        container, index = self.expression(target.value), self.expression(getattr(target, "slice", None))
        write = self.writer(target)
        if isinstance(target, ast.Attribute):
            read = self.attribute(target, lambda two: two[0])
        else:
            read = self.subscript(target, lambda two: two[0], lambda two: two[1])

        def run(frame: Frame) -> None:
            where = [container(frame), index(frame)]
            write(where[0], where[1], picked(update(read(where), frame), vm.pc))

        return run

    def on_Delete(self, node: ast.Delete | ast.Tuple | ast.List) -> Exec:
        steps = [
            self._delete(target) for target in (node.targets if isinstance(node, ast.Delete) else node.elts)
        ]

        def run(frame: Frame) -> None:
            for step in steps:
                step(frame)

        return run

    def _delete(self, node: ast.expr) -> Exec:
        if isinstance(node, ast.Tuple | ast.List):
            return self.on_Delete(node)
        if isinstance(node, ast.Name):
            load, unbind = self.load(node, may_be_unbound=True), self.unbind(node)
            return lambda frame: load(frame) and unbind(frame)
        assert isinstance(node, ast.Attribute | ast.Subscript)
        site = self.site(node)
        container, index = self.expression(node.value), self.expression(getattr(node, "slice", None))

        def run(frame: Frame) -> None:
            target = container(frame)
            if isinstance(node, ast.Attribute):
                site.perform(set_attribute, target, node.attr, None)
            else:
                position = index(frame)
                site.aim(target[1])
                site.perform(delete_item, target, position)

        return run

    def on_Import(self, node: ast.Import | ast.ImportFrom) -> Exec:
        bindings, vm = [(self.store(alias), imported(node, alias)) for alias in node.names], self.vm

        def run(frame: Frame) -> None:
            for store, member in bindings:
                store(frame, (member, vm.pc))

        return run

    on_ImportFrom = on_Import

    def on_ClassDef(self, node: ast.ClassDef) -> Exec:
        site, bases, doc = (
            self.site(node),
            [self.expression(base) for base in node.bases],
            ast.get_docstring(node),
        )
        lines = [
            self._member(name, getattr(line, "annotation", None), line.value)
            for line in node.body
            if isinstance(line, ast.Assign | ast.AnnAssign) and (name := member_name(line))
        ]

        def define(frame: Frame) -> Value:
            parents, members = [base(frame) for base in bases], [line(frame) for line in lines]
            return site.evaluate(classes.define, node.name, parents, members, doc)

        return self.assignment(self.store(node), define)

    def _member(self, name: str, *parts: ast.expr | None) -> Callable[[Frame], classes.Member]:
        kind, value = (None if part is None else self.expression(part) for part in parts)
        return lambda frame: classes.Member(
            name, kind(frame) if kind else None, value(frame) if value else None
        )


def _export(site: Site, value: Value) -> Value:
    exporter, vm = AnswerExporter(site), site.vm
    plain, _ = exporter.export(value)
    vm.risk(exporter.label)
    # The size is an upper bound. Only a large answer is worth measuring.
    if exporter.size > vm.limits.output_bytes // 2:
        vm.depend(exporter.label.selected)
        vm.count_output(0 if plain is None else len(str(plain)))
    return plain, exporter.label
