"""Checks, compiles and runs plans that share their variables."""

from __future__ import annotations

import decimal
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime

from camel_deep.labels import CLEAN, Label, Origin, Part, Shaped, join
from camel_deep.limits import Limits
from camel_deep.plan.aliases import Aliases
from camel_deep.plan.check import Checked, check
from camel_deep.plan.control import Compiler
from camel_deep.plan.diagnostics import Diagnostic
from camel_deep.plan.effects import Effects, Ledger
from camel_deep.plan.flows import Flow, Solver
from camel_deep.plan.grammar import Rejected, too_nested
from camel_deep.plan.heap import NONE, UNBOUND, Home, Value
from camel_deep.plan.host import Failure, Halt, HostFunction, Outcome
from camel_deep.plan.hostcalls import Crash, as_builtin
from camel_deep.plan.library import BUILTINS
from camel_deep.plan.lift import InputImporter
from camel_deep.plan.machine import Machine, PlanError
from camel_deep.plan.meter import Fatal, LimitError, Spent
from camel_deep.plan.scopes import Variable
from camel_deep.plan.site import NO_FRAME, Site

_LONGEST_ERROR_TEXT = 2_000
_ARITHMETIC = decimal.Context(
    prec=28,
    rounding=decimal.ROUND_HALF_EVEN,
    traps=[decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow],
)


def _now() -> datetime:
    return datetime.now(UTC)


def check_input(name: str, value: Part | Shaped, limits: Limits) -> None:
    """Raise TypeError if no plan could be given this value. One that is over a limit is left to the run."""
    vm = Machine(limits, {}, _now)
    vm.start()
    with suppress(Fatal, RecursionError, MemoryError):
        InputImporter(vm, Origin(name)).lift(value, Home())


class Interpreter:
    """Runs one plan after another, on the calling thread. Variables and limits carry over."""

    def __init__(
        self,
        functions: Iterable[HostFunction],
        limits: Limits,
        exceptions: Iterable[type[Exception]] = (),
        clock: Callable[[], datetime] = _now,
        poll: Callable[[], None] | None = None,
        spent: Spent | None = None,
    ) -> None:
        """Plans may name `exceptions`. `poll` is called every few steps, and may raise a `Halt`."""
        self._vm = Machine(limits, {function.name: function for function in functions}, clock, spent)
        self._vm.poll = poll
        self._exceptions = {kind.__name__: kind for kind in exceptions}
        self._vm.own_classes.update(self._exceptions.values())
        self._solver = Solver(Ledger(self._vm))
        self._flows: dict[Variable, Flow] = {}
        self._globals: dict[str, Variable] = {}
        self._defined: dict[str, None] = {}
        self._inputs: dict[str, Part | Shaped] = {}
        self._changes: Effects | None = None
        """All that the last plan to start might have changed."""

    @property
    def names(self) -> list[str]:
        """The inputs, and the globals that earlier plans' source assigns, whether or not that ran."""
        return list(self._defined)

    @property
    def received(self) -> Label:
        """The label of all that the host has handed to its plans."""
        return self._vm.received

    def count_tool_call(self) -> None:
        """Count a further call that a host function makes for a plan. It may raise a limit."""
        self._vm.count_tool_call()

    def bind(self, name: str, value: Part | Shaped) -> None:
        """Set a variable for the plans to come."""
        self._defined[name] = None
        self._inputs[name] = value

    def run(self, source: str, conditions: Label = CLEAN) -> Outcome:
        """Run one plan under `conditions`."""
        vm = self._vm
        vm.base = conditions.selected
        vm.pc = vm.local = CLEAN
        vm.printed, vm.stopped_at = [], None
        vm.output.value = vm.answer.value = NONE
        vm.start()
        try:
            with decimal.localcontext(_ARITHMETIC):
                self._run(source)
        except Rejected as rejection:
            return Outcome("rejected", Part("", vm.base), Part(None, vm.base), tuple(rejection.problems))
        except PlanError as error:
            return Outcome("failed", *self._answer(), failure=self._failure(error))
        except Crash as crash:
            raise crash.error from None
        except (RecursionError, MemoryError) as error:
            limit = vm.too_deep() if isinstance(error, RecursionError) else vm.out_of_memory()
            return Outcome("failed", *self._answer(), failure=self._stop(limit))
        except Fatal as stop:
            return Outcome("failed", *self._answer(), failure=self._stop(stop))
        except Halt as halt:
            return Outcome("halted", *self._answer(), halt=halt, halted_at=_where(vm.stopped_at, ""))
        finally:
            vm.stop()
        return Outcome("done", *self._answer(finished=True))

    def _run(self, source: str) -> None:
        vm = self._vm
        try:
            plan = check(source, vm, self._global, self._defined)
            self._bring_in(plan)
            aliases = Aliases(vm, plan, self._solver, self._flows)
            program = Compiler(aliases).compile()
        except RecursionError:
            raise too_nested(vm.limits) from None
        self._defined.update(dict.fromkeys(plan.names.assigned_globals))
        self._changes = aliases.whole
        try:
            program([None])
        finally:
            # The plan as a whole is a branch, which its conditions chose.
            aliases.whole.taint(NO_FRAME, vm.base)

    def _bring_in(self, plan: Checked) -> None:
        """Give the variables that come from outside their values, before `plan` is analysed."""
        self._import_inputs()

    def _global(self, name: str) -> Variable:
        if name not in self._globals:
            host = self._vm.host.get(name)
            predefined = (
                as_builtin(host) if host else self._exceptions.get(name) or BUILTINS.get(name, UNBOUND)
            )
            self._globals[name] = Variable(name, None, predefined)
        return self._globals[name]

    def _import_inputs(self) -> None:
        for name in list(self._inputs):
            variable, layers = self._global(name), self._solver.layers()
            assert variable.cell is not None
            try:
                variable.cell.value = InputImporter(self._vm, Origin(name)).lift(
                    self._inputs[name], layers[0].home
                )
            except (TypeError, ValueError) as error:
                raise Fatal("TypeError", str(error), quotes_data=True) from None
            self._flows.setdefault(variable, Flow(self._solver)).add(layers[0])
            del self._inputs[name]

    def _answer(self, finished: bool = False) -> tuple[Part, Part]:
        vm = self._vm
        value: Value = vm.answer.value if finished else NONE
        return Part("".join(vm.printed), join(vm.output.value[1], vm.base)), Part(
            value[0], join(value[1], vm.base)
        )

    def _failure(self, failure: PlanError) -> Failure:
        kind = type(failure.error).__name__
        try:
            text = str(failure.error)
        except Exception:
            text = ""
        if len(text) > _LONGEST_ERROR_TEXT:
            text = f"{text[:_LONGEST_ERROR_TEXT]}... (cut)"
        return Failure(
            kind, Part(text, failure.label), join(failure.decided, self._vm.base), _where(failure.site, kind)
        )

    def _stop(self, stop: Fatal) -> Failure:
        vm = self._vm
        text = Part(str(stop), vm.received.untrusted if stop.quotes_data else CLEAN)
        decided = join(vm.received.selected, vm.base)
        return Failure(
            stop.kind, text, decided, _where(vm.stopped_at, stop.kind), isinstance(stop, LimitError)
        )


def _where(site: Site | None, message: str) -> Diagnostic:
    return Diagnostic(message, 1) if site is None else site.source.at(site.node, message)
