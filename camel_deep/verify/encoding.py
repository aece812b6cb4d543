"""`policy/match.py` and `policy/decide.py` as formulas. Property tests hold the two together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property

from camel_deep.labels import Trust
from camel_deep.policy.match import argument_of
from camel_deep.policy.schema import COMMAND, OTHER_ARGUMENTS, Argument, Document, Flow, Rule
from camel_deep.verify import values
from camel_deep.verify.calls import Calls, cited
from camel_deep.verify.formula import Formula, all_of, any_of, both, either, no
from camel_deep.verify.shapes import BUILT_IN, KEPT_IN_FILES, arguments_named
from camel_deep.verify.slots import Holder, Slot, lies_under, meets, trips


def selecting(rules: Sequence[Rule], agent: str) -> list[Rule]:
    return [rule for rule in rules if rule.agents is None or rule.agents.has(agent)]


def some(holders: Sequence[Holder], test: Formula) -> Formula:
    return any_of(holder.some(test) for holder in holders)


class Encoding:
    """What one policy decides about the calls of one tool by one agent, before anything is used up."""

    def __init__(
        self,
        calls: Calls,
        document: Document,
        rules: Sequence[Rule],
        *,
        entry: bool = False,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        """`rules` select the tool by name, and the agent.

        With `entry`, the path of a listing is one of the entries that it returns.
        """
        self.calls = calls
        self.document = document
        self.facts = calls.shape.under(document)
        self.paths = calls.path_holders(document)
        self.hosts = calls.host_holders(document)
        self.mounted = calls.mounted(document)
        self.entry = entry
        self.aliases = aliases or {}
        self._matches: dict[str, Formula] = {}
        rules = [rule for rule in rules if rule.effect in (None, self.facts.effect)]
        if entry and self.facts.name == "grep":
            rules += [rule for rule in self._of_read_file() if rule not in rules]
        self.grants = [rule for rule in rules if rule.grants]
        self.denies = [rule for rule in rules if rule.kind == "deny"]
        self.always = [rule for rule in rules if rule.kind == "always"]

    def of_entries(self) -> Encoding:
        """Return the same for a listing's entries."""
        rules = [*self.grants, *self.denies, *self.always]
        return Encoding(self.calls, self.document, rules, entry=True, aliases=self.aliases)

    def _of_read_file(self) -> Iterator[Rule]:
        """grep shows contents, so what keeps a path from read_file keeps it from grep."""
        for rule in selecting(self.document.rules, self.calls.agent):
            selects = (rule.tools is None or rule.tools.has("read_file")) and rule.effect != "write"
            if selects and not rule.grants and (rule.paths or "path" in (rule.args or ())):
                yield rule

    def inherited(self) -> Formula:
        """`policy.stores.inherited`: a tool that keeps a file refuses what the file tools would."""
        shape = self.calls.shape
        if not (shape.is_built_in and shape.facts in KEPT_IN_FILES):
            return False
        names = ("write_file", "edit_file") if self.facts.effect == "write" else ("read_file",)
        return any_of(
            all_of(
                self._catches(replace(rule, args={n: a for n, a in (rule.args or {}).items() if n == "path"}))
            )
            for rule in selecting(self.document.rules, self.calls.agent)
            if not rule.grants and (rule.paths or rule.carrying or "path" in (rule.args or ()))
            if not rule.selects_tool(self.facts) and any(rule.selects_tool(BUILT_IN[name]) for name in names)
        )

    @cached_property
    def denied(self) -> Formula:
        return any_of(map(self.matches, self.denies))

    @cached_property
    def held_back(self) -> Formula:
        """An ask with `always = true` matches."""
        return any_of(map(self.matches, self.always))

    @cached_property
    def made(self) -> Formula:
        """The call is one that this agent's plans can make, whatever the rules say."""
        calls = self.calls
        agent = self.document.team.agent(calls.agent)
        if agent.exposed:
            return both(calls.possible, calls.exposed)
        if calls.shape.is_built_in and calls.shape.name == "observe":
            return both(calls.possible, calls.slots["value"].mark.within(Trust.TRUSTED))
        return calls.possible

    def runs_under(self, rule: Rule) -> Formula:
        """A granting rule lets the call run, at once or on approval."""
        return both(self.matches(rule), no(self.denied), self.made)

    def carries(self, test: Formula) -> Formula:
        """Data of a class that passes the test flows into the call."""
        return any(values.passes(test, name) for name in self.mounted.classes) or self.calls.carries(test)

    def masks(self, rule: Rule) -> Formula:
        """`tools.mounts.restrictions`: a deny or an `always` ask keeps its paths from this command."""
        if not rule.selects_tool(self.facts):
            return rule.carrying is None or self.carries(values.named(rule.carrying))
        approved = rule.kind == "always" and self.matches(rule)
        return both(no(approved), *self._catches(replace(rule, paths=None)))

    def matches(self, rule: Rule) -> Formula:
        if rule.name not in self._matches:
            self._matches[rule.name] = all_of(self._admits(rule) if rule.grants else self._catches(rule))
        return self._matches[rule.name]

    def _admits(self, rule: Rule) -> Iterator[Formula]:
        calls = self.calls
        if rule.max_calls == 0 or not all(name in calls.slots for name in arguments_named(rule)):
            yield False
            return
        if rule.paths is not None:
            inside = values.surely_in(rule.paths)
            if self.facts.lists and not self.entry:
                inside = either(inside, values.leading_in(rule.paths))
            yield both(some(self.paths, True), no(some(self.paths, no(inside))))
        if rule.hosts is not None:
            yield both(some(self.hosts, True), no(some(self.hosts, no(values.named(rule.hosts, "host")))))
        yield self.mounted.trust <= rule.flow.trust and rule.flow.accepts.has_all(self.mounted.classes)
        yield calls.conditions.admitted(rule.flow)
        for slot in calls.slots.values():
            argument = argument_of(rule, slot.name)
            flows = self._flows(slot, rule.flow if argument is None else argument.flow)
            if argument is not None:
                yield either(slot.absent, both(flows, *self._value_meets(slot, argument)))
            elif self.entry and slot.name in self.facts.paths:
                yield flows
            else:
                yield either(slot.absent, both(flows, rule.args is None or slot.at_default))
        if rule.programs is not None:
            command = calls.slots[COMMAND]
            first = command.program.some(values.exactly(*rule.programs))
            yield both(command.is_argv, first, command.every(values.TEXT), no(command.absent))
            yield not self.calls.shape.known or no(command.at_default)

    def _flows(self, slot: Slot, flow: Flow) -> Formula:
        """The conditions join each argument as a selection."""
        conditions = self.calls.conditions
        selected = flow.trust > Trust.TRUSTED or conditions.within(Trust.TRUSTED)
        return both(slot.mark.admitted(flow), selected, conditions.accepted(flow))

    def _value_meets(self, slot: Slot, argument: Argument) -> Iterator[Formula]:
        if self.entry and slot.name in self.facts.paths:
            yield slot.every(lies_under(argument))
            return
        yield slot.every(meets(argument))
        empty = no(slot.some(True))
        if argument.reader:
            yield either(no(slot.outsider), empty)
        if argument.sources:
            yield either(*(cited(slot.name, self.aliases.get(s, s)) for s in argument.sources), empty)
        if argument.budget is not None:
            # Each element fits. Their sum is left to the evaluator, and to the comparison of budgets.
            yield slot.every(values.Between(Decimal(0), self.document.budgets[argument.budget].max))

    def _catches(self, rule: Rule) -> Iterator[Formula]:
        if rule.paths is not None:
            yield some(self.paths, values.maybe_in(rule.paths))
        if rule.hosts is not None:
            yield some(self.hosts, values.named(rule.hosts, "host"))
        if rule.carrying is not None:
            yield self.carries(values.named(rule.carrying))
        args = rule.args or {}
        for listed, argument in args.items():
            yield any_of(
                slot.some(trips(argument, name in self.facts.paths))
                for name, slot in self.calls.slots.items()
                if name == listed or (listed == OTHER_ARGUMENTS and name not in args)
            )
