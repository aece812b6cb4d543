"""An interpreter whose variables outlive it.

Two rules keep the labels true across the gap:

1. A plan that stops early is a branch that the cause of the stop chose. All that it might have
   changed gets that label.
2. Variables that might share an object, by the alias analysis, are kept and loaded as one group. So
   a write that a later plan skips labels all that it could have reached, as it would in one plan.

Only the first plan is the same whatever the data, so only it can take a variable out of its group.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from camel_deep.labels import CLEAN, Label, Part, join
from camel_deep.plan.carry.graph import Reader, Unfit, Writer
from camel_deep.plan.carry.names import replaced_by
from camel_deep.plan.check import Checked
from camel_deep.plan.effects import Effects
from camel_deep.plan.flows import Flow, Place
from camel_deep.plan.heap import UNBOUND, Value, picked
from camel_deep.plan.host import Outcome
from camel_deep.plan.interpreter import Interpreter
from camel_deep.plan.meter import Fatal, Meter
from camel_deep.plan.site import NO_FRAME

MOST_BYTES = 64_000_000
"""What one turn may add to its thread, roughly."""
NEVER_SET = "it was deleted, or no plan reached the line that sets it"


class Group(NamedTuple):
    """Variables that may share objects."""

    cells: dict[str, Part]
    unset: dict[str, Part]
    """Why each of the others has no value, with the label of what decided that."""
    rows: list[list[Any]]


class Carrier(Interpreter):
    """Loads only the groups that a plan names, so a turn costs no more as its thread grows."""

    def carry(self, homes: Mapping[str, str], load: Callable[[str], Group]) -> None:
        """Declare earlier variables. `homes` names the group of each, for `load`."""
        self._defined = dict.fromkeys(homes) | self._defined
        self._waiting = {name: home for name, home in homes.items() if name not in self._inputs}
        self._load = load
        self._loaded: dict[str, tuple[Place, dict[str, Value]]] = {}
        self._replaced: set[str] = set()
        """Names that the first plan sets before it reads them. They wait, in case it stops early."""
        self._owed: set[str] = set()
        self._plans = 0
        self._stops: list[tuple[Effects, Label]] = []
        self.unset: dict[str, Part] = {}
        """Why each variable that came with no value has none."""

    def run(self, source: str, conditions: Label = CLEAN) -> Outcome:
        self._changes, self._replaced = None, set()
        self._plans += 1
        outcome = super().run(source, conditions)
        if outcome.status == "done":
            for name in self._replaced:
                del self._waiting[name]
        else:
            self._owed |= self._replaced
        return outcome

    def stopped(self, decided: Label) -> None:
        """Note that data with this label decided where the last plan stopped, or that it ran."""
        if self._changes is not None:
            self._stops.append((self._changes, decided.selected))

    def _bring_in(self, plan: Checked) -> None:
        super()._bring_in(plan)
        named = {node.id for node in plan.names.global_reads} | plan.names.assigned_globals.keys()
        self._replaced = replaced_by(plan) & self._waiting.keys() if self._plans == 1 else set()
        self._restore(named | self._owed, but=self._replaced)

    def _restore(self, names: set[str], but: set[str]) -> None:
        homes = {self._waiting[name] for name in names - but if name in self._waiting}
        for name, home in list(self._waiting.items()):
            if home in homes and name not in but:
                place, values = self._group(home)
                variable = self._global(name)
                assert variable.cell is not None
                held, label = values[name]
                variable.lost = name in self.unset and self.unset[name].value != NEVER_SET
                if variable.cell.value[0] is variable.predefined:
                    old = (variable.predefined if held is UNBOUND else held), label
                    variable.cell.value = picked(old, variable.cell.value[1])
                self._flows.setdefault(variable, Flow(self._solver)).add(place)
                del self._waiting[name]

    def _group(self, home: str) -> tuple[Place, dict[str, Value]]:
        if home not in self._loaded:
            group, place = self._load(home), Place(self._solver)
            place.anywhere.add(place)
            reader = Reader(self._vm, group.rows, place.home)
            values = {name: reader.value(cell) for name, cell in group.cells.items()}
            values |= {name: (UNBOUND, reader.value(why)[1]) for name, why in group.unset.items()}
            self.unset |= group.unset
            self._loaded[home] = place, values
        return self._loaded[home]

    def export(self, names: Iterable[str]) -> list[Group]:
        """Return those of `names` that this interpreter has touched. No plan may run afterwards."""
        self._restore(self._owed, but=set())
        # The run's own allowance may be what stopped it.
        meter = self._solver.ledger.meter = Meter(self._vm.limits)
        meter.start()
        try:
            for changes, decided in self._stops:
                changes.taint(NO_FRAME, decided)
        finally:
            meter.stop()
        try:
            self._vm.start()
            self._import_inputs()  # If no plan passed the check.
        except Fatal:
            pass
        finally:
            self._vm.stop()
        groups, room = [], MOST_BYTES
        for members in self._sharing([name for name in names if name not in self._waiting]):
            writer = Writer(room)
            groups.append(Group({}, {}, writer.rows))
            for name in members:
                self._write(name, writer, groups[-1])
            room = writer.room
        return groups

    def _write(self, name: str, writer: Writer, group: Group) -> None:
        variable = self._global(name)
        assert variable.cell is not None
        held, label = variable.cell.value
        if held is variable.predefined:
            why, told = self.unset.get(name, Part(NEVER_SET, CLEAN))
            group.unset[name] = Part(why, join(label, told).selected)
            return
        if variable.predefined is not UNBOUND:
            # Were it unfit, the name would mean the built-in again, and no error would stop a plan.
            label = join(label, self.given.selected)
        try:
            group.cells[name] = writer.add((held, label))
        except Unfit as unfit:
            group.unset[name] = Part(str(unfit), join(label, self.given).selected)

    @property
    def given(self) -> Label:
        """The label of all that the plans have received, and have run under."""
        return join(self.received, self._vm.base)

    def _sharing(self, names: list[str]) -> list[list[str]]:
        groups: list[tuple[list[str], set[Place]]] = []
        for name in names:
            members, places = [name], self._reach(name)
            for other in [group for group in groups if not group[1].isdisjoint(places)]:
                groups.remove(other)
                members, places = other[0] + members, places | other[1]
            groups.append((members, places))
        return [members for members, _ in groups]

    def _reach(self, name: str) -> set[Place]:
        found: set[Place] = set()
        waiting = [self._flows.get(self._global(name))]
        while waiting:
            flow = waiting.pop()
            new = {thing for thing in (flow.things if flow else ()) if type(thing) is Place} - found
            found |= new
            waiting += [each for place in new for each in (place.contents, place.anywhere)]
        return found
