"""Compiles reads and writes of variables."""

from __future__ import annotations

import ast
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from camel_deep.labels import CLEAN
from camel_deep.plan.aliases import Aliases
from camel_deep.plan.heap import UNBOUND, Box, Frame, Value, picked
from camel_deep.plan.meter import Fatal
from camel_deep.plan.scopes import Scope, Variable

Eval = Callable[[Frame], Value]
Store = Callable[[Frame, Value], None]

_UNSET: Value = (UNBOUND, CLEAN)


def frame_maker(scope: Scope) -> Callable[[Frame, list[Value]], Frame]:
    """Return what makes a frame of `scope` from its parent and its first values."""
    variables = list(scope.variables.values())
    boxed = [(variable.slot, variable.region) for variable in variables if variable.region is not None]
    unset = [_UNSET] * len(variables)

    def make(parent: Frame, values: list[Value]) -> Frame:
        frame: Frame = [parent, *values, *unset[len(values) :]]
        for slot, region in boxed:
            frame[slot] = Box(region, frame[slot])
        return frame

    return make


class Variables:
    """The base of the compiler: it knows the current scope."""

    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.vm = aliases.vm
        self.plan = aliases.plan
        self.site = aliases.site
        self.scope = self.plan.names.top

    def _slot(self, variable: Variable) -> Callable[[Frame], Any]:
        assert variable.scope is not None
        slot, hops = variable.slot, self.scope.depth - variable.scope.depth
        if hops == 0:
            return itemgetter(slot)
        if hops == 1:
            return lambda frame: frame[0][slot]

        def climb(frame: Frame) -> Any:
            for _ in range(hops):
                frame = frame[0]
            return frame[slot]

        return climb

    def _reader(self, variable: Variable) -> Eval:
        if (cell := variable.cell) is not None:
            return lambda frame: cell.value
        read = self._slot(variable)
        if variable.region is None:
            return read

        def unbox(frame: Frame) -> Value:
            box: Box = read(frame)
            return picked(box.value, box.shape())

        return unbox

    def load(self, node: ast.AST, may_be_unbound: bool = False) -> Eval:
        """Compile a read."""
        variable, vm = self.plan.names.variables[node], self.vm
        read = self._reader(variable)
        doubtful = may_be_unbound or node in self.plan.names.doubtful
        # A later plan can delete a global that a function of this one counts on.
        exposed = variable.cell is not None and variable.predefined is UNBOUND and self._in_deferred_code()
        if not doubtful and not exposed:
            return read
        site, message = self.site(node), f"name '{variable.name}' is not defined"
        error = UnboundLocalError if variable.scope is self.scope else NameError

        def checked(frame: Frame) -> Value:
            value = read(frame)
            if doubtful and vm.guarded:
                vm.risk(value[1])
            if value[0] is UNBOUND:
                if not doubtful or (variable.lost and vm.guarded):
                    raise Fatal("NameError", message)
                raise site.error(error(message), CLEAN, decided=value[1])
            return value

        return checked

    def _in_deferred_code(self) -> bool:
        scope: Scope | None = self.scope
        while scope is not None and scope.kind in ("eager", "plan"):
            scope = scope.parent
        return scope is not None

    def store(self, node: ast.AST) -> Store:
        """Compile a write. The caller adds the conditions to the value."""
        variable = self.plan.names.variables[node]
        cell, slot, region = variable.cell, variable.slot, variable.region
        if cell is not None:

            def store_global(frame: Frame, value: Value) -> None:
                cell.value = value

            return store_global
        if region is None:

            def store_local(frame: Frame, value: Value) -> None:
                frame[slot] = value

            return store_local
        read = self._slot(variable)

        def store_boxed(frame: Frame, value: Value) -> None:
            Box.__init__(read(frame), region, value)

        return store_boxed

    def unbind(self, node: ast.AST) -> Callable[[Frame], None]:
        """Compile the unbinding of a variable. That it is unbound is then labelled like any value."""
        store, vm, variable = self.store(node), self.vm, self.plan.names.variables[node]
        return lambda frame: store(frame, (variable.predefined, vm.pc))
