"""The alias analysis of calls: what a function may return, hold on to and change."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from camel_deep.plan.effects import Effects
from camel_deep.plan.flows import Flow, Place, Solver, advances, store, writes
from camel_deep.plan.site import CONSTRUCTORS, Site
from camel_deep.plan.values import Builtin, Does


class Summary(NamedTuple):
    """A library function, class or tool. With a `receiver`, a method."""

    does: int
    receiver: Flow | None = None


_LAYERED = Does.HOLDS | Does.KEEPS | Does.DEFERS | Does.CALLS | Does.NESTS | Does.DEEP
ANY_CLASS = Summary(Does.HOLDS | Does.KEEPS)


def summarise(predefined: Any) -> Summary | None:
    """Return the abstract object for a built-in or a module's member."""
    if isinstance(predefined, type):
        predefined = CONSTRUCTORS.get(predefined, predefined)
    if isinstance(predefined, Builtin):
        return Summary(predefined.does)
    return Summary(Does.NOTHING) if isinstance(predefined, type) else None


@dataclass(eq=False)
class Procedure:
    """A `def` or `lambda`."""

    definition: object
    positional: list[str]
    parameters: dict[str, Flow]
    leftovers: Place | None
    """Stands for `*args` and `**kwargs`."""
    returns: Flow
    effects: Effects
    changed_parameters: set[str] = field(default_factory=set)
    """Those whose change each call accounts for, so that one caller's list is not taken for another's."""


class Argument(NamedTuple):
    """One argument. `changed(regions)` adds a change of it to the effects of the calling statement."""

    flow: Flow | None
    changed: Callable[[Effects], None]


class Call:
    """One call, linked to each thing that it may call."""

    def __init__(
        self, solver: Solver, site: Site, effects: Effects, arguments: dict[int | str, Argument]
    ) -> None:
        self.solver = solver
        self.site = site
        self.arguments = arguments
        self.loose: Flow | None = None
        """Arguments whose position or name the source does not show."""
        self.discarded = False
        """Whether the result is thrown away, so that what it holds does not matter."""
        self.result = Flow(solver)
        self.callee = Flow(solver)
        self.callee.watch(self._link)
        self._other_writes = Effects(solver.ledger)
        site.runs = Effects(solver.ledger, self._other_writes)
        site.writes = Effects(solver.ledger, self._other_writes)
        effects.parts.append(site.runs)
        self._layers: list[Place] = []
        self._callback: Call | None = None

    def _link(self, thing: Any) -> None:
        if type(thing) is Procedure:
            self._link_procedure(thing)
        elif type(thing) is Summary:
            self.link_library(thing.does, Argument(thing.receiver, self._other_writes.parts.append))

    def _change(self, argument: Argument) -> Effects:
        regions = Effects(self.solver.ledger)
        writes(argument.flow, regions)
        argument.changed(regions)
        return regions

    def _link_procedure(self, procedure: Procedure) -> None:
        self.site.callees = {*self.site.callees, procedure.definition}
        self.result.take(procedure.returns)
        self.site.runs.calls.append(procedure.effects)
        unmatched = set(procedure.changed_parameters)
        for key, argument in self.arguments.items():
            name = (
                procedure.positional[key] if isinstance(key, int) and key < len(procedure.positional) else key
            )
            if procedure.leftovers is not None:
                procedure.leftovers.anywhere.take(argument.flow)
            if isinstance(name, str) and name in procedure.parameters:
                procedure.parameters[name].take(argument.flow)
                if name in unmatched and (isinstance(key, int) or procedure.leftovers is None):
                    unmatched.remove(name)
                    # With a reference that data picked, the callee labels all that its parameter may be.
                    regions = self._change(argument._replace(flow=procedure.parameters[name]))
                    self.site.changed_arguments = [*self.site.changed_arguments, (key, regions)]
        for parameter in procedure.parameters.values():
            parameter.take(self.loose)
        if procedure.leftovers is not None:
            procedure.leftovers.anywhere.take(self.loose)
        for name in unmatched:
            writes(procedure.parameters[name], self._other_writes)

    def link_library(self, does: int, receiver: Argument) -> None:
        """Link a function that does what `does` says, and may call or advance whatever it is given."""
        solver, site = self.solver, self.site
        site.does = (site.does or 0) | does
        if does & Does.SLICES:
            solver.slices.add(True)
        given = solver.union(self.loose, *(argument.flow for argument in self.arguments.values()))
        everything = solver.union(given, receiver.flow)
        inside = solver.inside(everything)
        advances(everything, site.runs)
        advances(inside, site.runs)
        if does & Does.PICKS:
            self.result.take(given)
            self.result.take(solver.load(everything))
        if does & Does.PASSES and given is not None:
            given.watch(self._pass)
        if does & Does.PRINTS:
            site.runs.targets.append(site.vm.output)
        if does & Does.MAKES_CLASS:
            self.result.add(ANY_CLASS)
        kept = given if does & Does.KEEPS else None
        if does & Does.HOLDS and kept is None:
            kept = solver.union(
                self.loose, *(arg.flow for key, arg in self.arguments.items() if type(key) is str)
            )
        if does & Does.MUTATES:
            store(receiver.flow, solver.union(kept, solver.inside(given) if does & Does.HOLDS else None))
            site.writes.parts.append(self._change(receiver))
            if not does & (Does.HOLDS | Does.CALLS):
                return
        if self.discarded and not does & (Does.DEFERS | Does.CALLS | Does.FILLS):
            return
        self._make(does, solver.union(kept, inside if does & Does.HOLDS else None))
        if does & Does.CALLS:
            self._call_back(solver.union(everything, inside))

    def _make(self, does: int, held: Flow | None) -> None:
        """Account for the containers and iterators that the call makes."""
        site, layers = self.site, self._layers
        if not layers:
            layers.append(Place(self.solver))
            site.home = layers[0].home
            self.result.add(layers[0])
        layered = does & _LAYERED
        if layered and len(layers) == 1:
            layers[:] = self.solver.layers(layers[0])
        for place in layers if layered else layers[:1]:
            place.anywhere.take(held)
            if does & Does.NESTS:
                place.anywhere.add(layers[0])
        if does & Does.DEFERS:
            layers[0].defer(site.runs)
            for place in layers[1:]:
                place.advanced.calls.append(layers[0].advanced)
        if does & Does.FILLS:
            site.vm.fills = True
            layers[0].fill(site.runs)

    def _pass(self, thing: Any) -> None:
        # An iterator needs no rule: advancing the result's place advances all that the call was given.
        if type(thing) is not Place:
            self.result.add(thing)

    def _call_back(self, reachable: Flow | None) -> None:
        """Assume that any function within reach is called on anything within reach."""
        callback = self._callback or self._make_callback()
        assert callback.loose is not None
        callback.loose.take(reachable)
        callback.callee.take(reachable)
        for place in self._layers:
            place.anywhere.take(callback.result)
        if reachable is not None:
            reachable.watch(self._may_copy)

    def _may_copy(self, thing: Any) -> None:
        for place in self._layers:
            if type(thing) is Place:
                thing.fills.watch(lambda _, place=place: place.fill(self.site.runs))  # type: ignore[misc]
            else:
                place.anywhere.add(thing)

    def _make_callback(self) -> Call:
        outer = self.site
        site = outer.callback = Site(outer.vm, outer.source, outer.node, outer.runs)
        site.callback = site
        callback = self._callback = Call(self.solver, site, outer.runs, {})
        callback._callback = callback
        callback.loose = self.solver.flow(*self._layers[1:])
        callback.loose.take(callback.result)
        return callback
