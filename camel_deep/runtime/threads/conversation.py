"""One turn's part in its thread: what it is given of the earlier turns, and what it leaves to later ones.

Nothing that a later planner reads may depend on data. So the history gets the user's words and the first
plan, the names come from that plan's source, and both are the same however the turn ends.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from camel_deep.audit import entries
from camel_deep.audit.errors import JournalError
from camel_deep.audit.values import pack_label, unpack_label
from camel_deep.labels import CLEAN, Label, Part, join, join_all
from camel_deep.models.summary import Earlier, Exchange
from camel_deep.plan.carry.carrier import Carrier, Group
from camel_deep.plan.carry.names import Names, names_in
from camel_deep.runtime.gating.gate import Unrecorded
from camel_deep.runtime.threads import store
from camel_deep.runtime.threads.variables import codec_for, pack_group, unpack_group

if TYPE_CHECKING:
    from camel_deep.audit.ledger import Change
    from camel_deep.runtime.endings import Ending
    from camel_deep.runtime.report import Reporter
    from camel_deep.runtime.run import Run

LAST_ANSWER = "last_answer"
MOST_VARIABLES = 60
"""Beyond this many, those that no first plan has named for longest are dropped."""


class Conversation:
    def __init__(self, run: Run, taken: Iterable[str]) -> None:
        """`taken` are the names of the host's functions, which no earlier variable may hide."""
        tape, carrier, tools = run.tape, run.interpreter, run.given_tools
        assert tape is not None and tape.conversation is not None and isinstance(carrier, Carrier)
        self._tape, self._carrier, self._limits = tape, carrier, run.policy._limits
        self._state = self._before = store.state_from(tape.conversation)
        self._taken = set(taken)
        self._first: tuple[str, Names] | None = None
        self._inputs: list[str] = []
        self._run, self._ending = run, False
        self._codec = codec_for(tools)
        self._homes = {name: home for name, home in self._state.variables.items() if name not in self._taken}
        carrier.carry(self._homes, self._load)

    @property
    def read(self) -> Label:
        """The label of the history."""
        return unpack_label(self._state.read)

    @cached_property
    def earlier(self) -> Earlier:
        """The history. An erased turn is left out. A replay never asks for it."""
        journal = self._tape.journal
        assert journal is not None
        summary = store.entry_at(journal, self._state.summary, entries.Summary)
        turns = {name: store.entry_at(journal, name, entries.Exchange) for name in self._state.recent}
        self._state = replace(self._state, recent=[name for name, turn in turns.items() if turn])
        return Earlier(
            summary.text if summary else "", [Exchange(t.task, t.plan) for t in turns.values() if t]
        )

    def compact(
        self, summarise: Callable[[Earlier], entries.Summary | None], read: Label
    ) -> entries.Summary | None:
        """Put a summary in place of the oldest turns, if `summarise` gives one or the record has one."""
        tape = self._tape
        step = tape.peek()
        if isinstance(step, entries.Summary):
            summary = tape.take(entries.Summary)
        elif step is None and tape.journal is not None and (summary := summarise(self.earlier)):
            summary.kept = self._state.recent[summary.turns :]
            tape.write(summary, "the summary cannot be recorded")
            summary.seq = tape.last
        else:
            return None
        assert summary is not None
        self._state = replace(self._state, summary=f"{tape.run}:{summary.seq}", recent=summary.kept)
        self._having_read(read)
        self.__dict__.pop("earlier", None)
        return summary

    def _having_read(self, read: Label) -> None:
        # One origin of each kind, or the label would grow with every turn.
        label = join(self.read, read)
        origins = dict.fromkeys(origin._replace(line=None, call=None) for origin in label.origins)
        if label is not CLEAN:
            label = Label.make(label.trust, label.classes, label.readers, origins, label.more_origins)
        self._state = replace(self._state, read=pack_label(label))

    def begin(self, task: str, plan: str, read: Label, inputs: Iterable[str]) -> None:
        """Note the first plan. Should the process die now, what that plan could reach has no value."""
        self._first, self._inputs = (plan, names_in(plan, self._limits)), list(inputs)
        self._having_read(read)
        if self._tape.live and self._is_latest():
            names = self._first[1]
            reached = {self._homes.get(name) for name in (*names.used, *self._inputs, LAST_ANSWER)}
            homes = {name: home for name, home in self._homes.items() if home not in reached}
            self._commit(task, {name: homes.get(name, store.LOST) for name in self._names()})

    def stopped(self, decided: Label) -> None:
        """Note that data with this label decided where the last plan stopped, or that it ran."""
        self._carrier.stopped(decided)

    def explain(self, ending: Ending, reporter: Reporter) -> str | None:
        """Tell the person why an earlier turn's variable is not defined."""
        failure = ending.outcome.failure
        if failure is None or failure.kind != "NameError":
            return None
        for name, (why, label) in self._carrier.unset.items():
            named = failure.text.value == f"name '{name}' is not defined"
            if named and reporter.admits(join(label, failure.decided)):
                return f"  help: {name} came from an earlier turn with no value: {why}"
        return None

    def end(self, task: str, answer: Part) -> None:
        """Leave the variables to the next turn. A turn that pauses does so too, and again at its end."""
        diverged = self._tape.head is not None or self._tape.given is not None
        if diverged or not self._is_latest():
            return
        if self._first is None:
            if self._state.summary != self._before.summary:
                # It is no turn, so one that has paused stays the latest.
                self._record(None, [replace(self._state, updated=time.time()).as_change()])
            return
        names, homes, self._ending = self._names(), dict(self._homes), True
        groups = self._carrier.export(name for name in names if name != LAST_ANSWER)
        for group in (*groups, Group({LAST_ANSWER: answer}, {}, [])):
            packed = pack_group(self._codec, group, self._carrier.given)
            home = self._record(entries.Variables(group=packed))
            homes |= dict.fromkeys((*group.cells, *group.unset), home)
        self._commit(task, {name: homes[name] for name in names})

    def _names(self) -> list[str]:
        assert self._first is not None
        plan = self._first[1]
        fresh = [*(name for name in plan.used if name in self._homes), *self._inputs, *plan.assigned]
        latest = [*fresh, LAST_ANSWER]
        names = dict.fromkeys(reversed([*self._homes, *latest]))
        dropped = (plan.passing | self._taken) - {LAST_ANSWER}
        return [name for name in names if name not in dropped][:MOST_VARIABLES][::-1]

    def _is_latest(self) -> bool:
        """A run that is resumed after its thread has moved on ends alone. A replay leaves nothing."""
        if self._tape.journal is None:
            return False
        now = store.stored(self._tape.journal, self._state.id)
        if now is None or now.erased:
            return now is None
        # The run before may have been resumed since, and then only the time has changed.
        as_found = (now.last_run, now.updated) == (self._before.last_run, self._before.updated)
        return as_found or now.last_run == self._tape.run

    def _commit(self, task: str, variables: dict[str, str]) -> None:
        assert self._first is not None
        state, turn = self._state, self._record(entries.Exchange(task=task, plan=self._first[0]))
        state = replace(
            state,
            updated=time.time(),
            turns=state.turns + 1,
            first=state.first or turn,
            last_run=self._tape.run,
            recent=[*state.recent, turn],
            variables=variables,
        )
        self._record(None, [state.as_change(), store.member(state.id, self._tape.run, turn)])

    def _record(self, entry: entries.Entry | None, changes: Sequence[Change] = ()) -> str:
        tape = self._tape
        assert tape.journal is not None
        try:
            if entry is None:
                tape.journal.amend(changes, durable=False)
            else:
                tape.append(entry, durable=False)
        except JournalError as error:
            tape.broken = True
            raise Unrecorded(f"the thread cannot be recorded: {error}") from None
        return f"{tape.run}:{tape.last}"

    def _load(self, home: str) -> Group:
        """The run keeps a copy of what it loads, so that it can be replayed whatever becomes of the rest."""
        tape = self._tape
        past = tape.history.entries if tape.history else []
        recall = next((e for e in past if isinstance(e, entries.Recall) and e.home == home), None)
        if recall is None:
            if tape.journal is None:
                tape.go_live()  # Ends the replay of a run that was cut off here.
            assert tape.journal is not None
            kept = store.entry_at(tape.journal, home, entries.Variables)
            recall = entries.Recall(home=home, group=kept.group if kept else None)
            self._record(recall)
        if recall.group is not None and (watch := self._run.gate.watch) is not None and not self._ending:
            label = join_all(map(unpack_label, recall.group.get("labels", ())))
            watch.receive("A variable of an earlier turn", Part(None, label))
        return unpack_group(self._codec, recall.group, self._homes)
