"""Compiles the statements that branch: the rules for conditions are all here and in `Machine`."""

from __future__ import annotations

import ast
from typing import Any

from camel_deep.labels import CLEAN, join
from camel_deep.plan.effects import Effects
from camel_deep.plan.heap import Frame, Value, picked
from camel_deep.plan.host import Halt
from camel_deep.plan.library import files
from camel_deep.plan.machine import PlanError
from camel_deep.plan.site import Site, truth
from camel_deep.plan.statements import Exec, Statements

BREAK, CONTINUE = object(), object()
Jumps = frozenset[type]
_NO_JUMPS: Jumps = frozenset()


class Compiler(Statements):
    """Turns one checked plan into closures. Nothing is handed to `eval`, `exec` or `compile`."""

    def compile(self) -> Exec:
        """Return the whole plan."""
        self._jumps: dict[ast.stmt, Jumps] = {}
        self._handling: list[list[PlanError]] = []
        return self.block(self.plan.tree.body)

    def jumps(self, statements: list[ast.stmt]) -> Jumps:
        """Return the kinds of `break`, `continue` and `return` that can leave these statements."""
        return _NO_JUMPS.union(*map(self._jumps_of, statements))

    def _jumps_of(self, node: ast.stmt) -> Jumps:
        if isinstance(node, ast.Break | ast.Continue | ast.Return):
            return frozenset({type(node)})
        if not isinstance(node, ast.If | ast.For | ast.While | ast.Try | ast.With):
            return _NO_JUMPS
        if node not in self._jumps:
            inside = self.jumps(node.body)
            if isinstance(node, ast.For | ast.While):
                inside &= {ast.Return}
            others = [getattr(node, "orelse", []), getattr(node, "finalbody", [])]
            others += [handler.body for handler in getattr(node, "handlers", ())]
            self._jumps[node] = inside.union(*map(self.jumps, others))
        return self._jumps[node]

    def block(self, nodes: list[ast.stmt]) -> Exec:
        """Compile statements in a row."""
        vm, can_jump = self.vm, bool(self.jumps(nodes))
        statements = [(getattr(self, f"on_{type(node).__name__}")(node), node) for node in nodes]
        steps = sum(self.plan.steps[node] for node in nodes)
        rests: dict[ast.stmt, Effects] = {}

        def run(frame: Frame) -> Any:
            vm.fuel -= steps
            if vm.fuel < 0:
                vm.refuel()
            try:
                if not can_jump and not vm.guarded:
                    for statement, node in statements:  # noqa: B007
                        statement(frame)
                    return None
                for statement, node in statements:
                    before = vm.pc
                    try:
                        jump = statement(frame)
                    finally:
                        # A condition that outlives its statement decides whether the rest runs.
                        if vm.pc is not before:
                            if not rests:
                                rests.update(zip(nodes, self.aliases.tails(nodes), strict=True))
                            rests[node].taint(frame, vm.pc)
                    if jump is not None:
                        return jump
                return None
            except Halt:
                vm.stopped_at = vm.stopped_at or self.site(node)
                raise

        return run

    def on_Break(self, node: ast.Break) -> Exec:
        return lambda frame: BREAK

    def on_Continue(self, node: ast.Continue) -> Exec:
        return lambda frame: CONTINUE

    def on_Return(self, node: ast.Return) -> Exec:
        return self.expression(node.value)

    def on_FunctionDef(self, node: ast.FunctionDef) -> Exec:
        return self.assignment(
            self.store(node), self.function(node, node.name, lambda: self.block(node.body))
        )

    def on_If(self, node: ast.If) -> Exec:
        test, body = self.expression(node.test), self.block(node.body)
        orelse = self.block(node.orelse) if node.orelse else None
        effects, escapes = self.aliases.together(node.body + node.orelse), bool(self.jumps([node]))

        def run(frame: Frame) -> Any:
            outcome, label = truth(test(frame))
            chosen = body if outcome else orelse
            if label is not CLEAN:
                return self.chosen_by(label, frame, chosen, effects, escapes)
            return chosen and chosen(frame)

        return run

    def _loop_body(self, node: ast.For | ast.While) -> Exec:
        body, vm = self.block(node.body), self.vm
        if self.jumps(node.body) != {ast.Continue}:
            return body

        def run(frame: Frame) -> Any:
            # Whether this round was cut short says nothing about the next.
            saved = vm.enter()
            try:
                return body(frame)
            finally:
                vm.leave(saved)

        return run

    def on_For(self, node: ast.For) -> Exec:
        site, vm, iterable = self.site(node), self.vm, self.expression(node.iter)
        store, body, orelse = self.target(node.target), self._loop_body(node), self.block(node.orelse)
        effects = self.aliases.together([(node, "inside"), *node.body, *node.orelse])
        escapes = bool(self.jumps([node]))

        def run(frame: Frame) -> Any:
            source = iterable(frame)
            saved = vm.enter()
            try:
                for item in site.iterate(source):
                    store(frame, item if vm.pc is CLEAN else picked(item, vm.pc))
                    jump = body(frame)
                    if jump is not None and jump is not CONTINUE:
                        return None if jump is BREAK else jump
                return orelse(frame)
            except Exception as error:
                raise site.error(error) from None
            finally:
                effects.taint(frame, vm.leave(saved, escapes))

        return run

    def on_While(self, node: ast.While) -> Exec:
        vm, test, body, orelse = (
            self.vm,
            self.expression(node.test),
            self._loop_body(node),
            self.block(node.orelse),
        )
        effects, escapes, steps = (
            self.aliases.effects[node],
            bool(self.jumps([node])),
            self.plan.steps[node] - 1,
        )

        def run(frame: Frame) -> Any:
            saved = vm.enter()
            try:
                while True:
                    vm.fuel -= steps
                    outcome, label = truth(test(frame))
                    vm.depend(label.selected)
                    if not outcome:
                        return orelse(frame)
                    jump = body(frame)
                    if jump is not None and jump is not CONTINUE:
                        return None if jump is BREAK else jump
            finally:
                effects.taint(frame, vm.leave(saved, escapes))

        return run

    def on_With(self, node: ast.With) -> Exec:
        body, vm = self.block(node.body), self.vm
        items = [
            (
                self.site(item.context_expr),
                self.expression(item.context_expr),
                item.optional_vars and self.target(item.optional_vars),
            )
            for item in node.items
        ]

        def run(frame: Frame) -> Any:
            opened = []
            for site, context, store in items:
                opened.append((site, context(frame)))
                site.perform(files.enter, opened[-1][1])
                if store:
                    store(frame, picked(opened[-1][1], vm.pc))
            jump = body(frame)
            for site, file in reversed(opened):
                site.perform(files.close, file)
            return jump

        return run

    # Exceptions

    def on_Assert(self, node: ast.Assert) -> Exec:
        site, vm, test = self.site(node), self.vm, self.expression(node.test)
        message = [self.expression(node.msg)] if node.msg else []

        def run(frame: Frame) -> None:
            outcome, label = truth(test(frame))
            vm.risk(label)
            if not outcome:
                vm.depend(label.selected)
                args, text = site.perform(Site.plain_each, [part(frame) for part in message])
                raise site.error(AssertionError(*args), text)

        return run

    def on_Raise(self, node: ast.Raise) -> Exec:
        site, vm = self.site(node), self.vm
        if node.exc is None:
            return self._reraise(site, self._handling[-1])
        source, cause = self.expression(node.exc), self.expression(node.cause)

        def run(frame: Frame) -> None:
            value = source(frame)
            reason, reason_label = cause(frame)
            if isinstance(value[0], type) and issubclass(value[0], BaseException):
                value = site.call(value, [], {})
            vm.risk(reason_label)
            if not isinstance(value[0], BaseException) or not isinstance(reason, BaseException | type | None):
                error = TypeError("exceptions must derive from BaseException")
                raise site.error(error, CLEAN, decided=join(value[1], reason_label))
            # Not `site.error`, which takes a RecursionError for the interpreter's own.
            vm.depend(value[1].selected)
            raise PlanError(value[0].with_traceback(None), value[1].computed, site)

        return run

    def _reraise(self, site: Site, handling: list[PlanError]) -> Exec:
        def run(frame: Frame) -> None:
            failure = handling[-1]
            failure.decided = join(failure.decided, site.vm.pc)
            raise failure.with_traceback(None)

        return run

    def on_Try(self, node: ast.Try) -> Exec:
        body = self._handled(node) if node.handlers else self.block(node.body)
        if not node.finalbody:
            return body
        vm, final = self.vm, self.block(node.finalbody)
        escapes = bool(self.jumps(node.body + node.orelse + [s for h in node.handlers for s in h.body]))

        def run(frame: Frame) -> Any:
            saved, jump, failure = vm.enter(), None, None
            vm.guarded += 1
            try:
                jump = body(frame)
            except PlanError as error:
                failure = error
            finally:
                vm.guarded -= 1
            # The last block runs whatever happened before it.
            decided = vm.local
            vm.pc, vm.local = saved
            try:
                override = final(frame)
            finally:
                if escapes or vm.guarded:
                    vm.depend(decided.selected)
            if override is None and failure is not None:
                raise failure
            return override or jump

        return run

    def _handled(self, node: ast.Try) -> Exec:
        vm, body, orelse = self.vm, self.block(node.body), self.block(node.orelse)
        handlers = [self._handler(handler) for handler in node.handlers]
        effects = self.aliases.together([*node.handlers, *node.orelse])
        escapes = bool(self.jumps(node.body + node.orelse + [s for h in node.handlers for s in h.body]))

        def run(frame: Frame) -> Any:
            saved, failure = vm.enter(), None
            try:
                vm.guarded += 1
                try:
                    jump = body(frame)
                except PlanError as error:
                    failure = error
                finally:
                    vm.guarded -= 1
                if failure is None:
                    return jump or orelse(frame)
                for matches, handle in handlers:
                    if matches(frame, failure):
                        return handle(frame, failure)
                failure.decided = join(failure.decided, vm.pc)
                raise failure
            finally:
                effects.taint(frame, vm.leave(saved, escapes))

        return run

    def _handler(self, node: ast.ExceptHandler) -> tuple[Any, Any]:
        site, vm, kinds = self.site(node), self.vm, self.expression(node.type)
        store, unbind = (self.store(node), self.unbind(node)) if node.name else (None, None)
        handling: list[PlanError] = []
        self._handling.append(handling)
        body = self.block(node.body)
        self._handling.pop()

        def matches(frame: Frame, failure: PlanError) -> bool:
            if node.type is None:
                return True
            found, decided = site.perform(_catches, kinds(frame), failure.error)
            vm.depend(decided)
            return found

        def handle(frame: Frame, failure: PlanError) -> Any:
            if store:
                store(frame, picked((failure.error, failure.label), vm.pc))
            handling.append(failure)
            try:
                return body(frame)
            finally:
                handling.pop()
                if unbind:
                    unbind(frame)

        return matches, handle


def _catches(site: Site, kinds: Value, error: BaseException) -> bool:
    plain = site.plain(kinds)
    classes = plain if type(plain) is tuple else (plain,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in classes):
        raise TypeError("catching classes that do not inherit from BaseException is not allowed")
    return isinstance(error, classes)
