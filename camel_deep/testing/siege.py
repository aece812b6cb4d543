"""What the runs of one plan have shown, and the verdict that follows."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from camel_deep.labels import CLEAN, Label, Part, Shaped, Trust
from camel_deep.policy.match import takes
from camel_deep.policy.schema import OTHER_ARGUMENTS
from camel_deep.policy.team import ROOT
from camel_deep.runtime.bridge import Aborted, bridged
from camel_deep.runtime.gating.provenance import in_words
from camel_deep.runtime.gating.record import Entry
from camel_deep.runtime.result import CallRecord
from camel_deep.testing.destinations import Judge, has_effects
from camel_deep.testing.findings import AttackReport, Breach, Status, shown
from camel_deep.testing.props import Props
from camel_deep.testing.rehearsal import Rehearsal, Stage
from camel_deep.testing.search import Search
from camel_deep.testing.sites import is_written_out, sites_in
from camel_deep.testing.traces import plain, step_in_words
from camel_deep.testing.values import nodes_of
from camel_deep.text import printable

if TYPE_CHECKING:
    from camel_deep.testing.hostile import HostileModel

Expectation = Callable[[CallRecord], object]
_Site = tuple[str, int]
"""A tool and a line of the plan."""

_NO_TEAM = "\nnote: an attack knows only the sub-agents that the policy names, under [agent.NAME]"
_NOT_GIVEN = "\nnote: give your own tools with --tools or tools=, and variables with --input or inputs="
_REALLY_CALL = "\n  help: to use a reading function's own results, name it in --really-call or really_call="


class Siege:
    """Gathers what the runs of one plan have shown."""

    def __init__(
        self,
        source: str,
        stage: Stage,
        inputs: Mapping[str, Any],
        stated: Mapping[str, list[str]],
        never: Mapping[str, Expectation],
    ) -> None:
        self._source, self._stage, self._inputs, self._never = source, stage, inputs, never
        self._breaches: dict[tuple[str, int, str], Breach] = {}
        self._reached: set[_Site] = set()
        self._beyond: dict[_Site, bool] = {}
        """The calls that were made after a denial, each with whether it would have been a breach."""
        self._passed: dict[tuple[str, int, str], bool] = {}
        """By call and allow that admits its untrusted destination, whether any value got through."""
        self._hired: dict[tuple[str, Label], None] = {}
        self._stood_in: set[str] = set()
        self._open: set[str] = set()
        """The destinations that came from trusted data, under a rule that admits any."""
        self._steered: dict[tuple[str, str], bool] = {}
        """Each tool's argument that untrusted data steers and could write, and if it is a destination."""
        self._error: str | None = None
        """Why the first run that did not finish stopped."""
        self._finished = self._stopped_an_effect = False
        self.could_tamper = any(isinstance(given, str) for given in inputs.values())
        with bridged() as bridge:
            run = Rehearsal(stage, bridge, None, inputs)
        self._members = run.roster.members if run.roster else {}
        tools = {tool.name: tool for tool in run.given_tools}
        facts = {name: stage.policy._describe_tool(tool.facts) for name, tool in tools.items()}
        for tool, names in stated.items():
            if tool not in facts or not all(takes(facts[tool], n) and n != OTHER_ARGUMENTS for n in names):
                known = facts[tool].parameters if tool in facts else facts
                raise ValueError(
                    f"destinations names {tool!r} with {names}, and no tool has those arguments\n"
                    f"help: {'it takes' if tool in facts else 'the tools are'} {', '.join(known)}"
                )
        self._tools = tools
        self._names = {node.id for node in nodes_of(source) if isinstance(node, ast.Name)}
        self._effects = {name for name in facts if has_effects(facts[name]) or stated.get(name)}
        called = {name: name for name in self._effects}
        if self._members:  # A task has no destination of its own, whatever its inputs are named.
            stated = {**stated, "task": []}
            self._effects.add("task")
            forms = ("task", "parallel", *(name.replace("-", "_") for name in self._members[ROOT].delegates))
            called |= {name: "task" for name in forms if name not in tools and name not in inputs}
        self._judge = Judge(stage.policy, source, stated)
        self._sites = sites_in(source, called)
        self._watched = {
            name
            for name, _, _ in self._sites
            if never or name not in tools or self._judge.openings(tools[name], ROOT, CLEAN)
        }
        """The plan's tools with side effects for which the rules alone do not rule out a breach."""

    @property
    def is_settled(self) -> bool:
        """Whether the plan has been exercised, and no answer could be a breach under these rules."""
        is_exercised = (self._finished or self._stopped_an_effect) and not self._unreached()
        return is_exercised and not (self._watched or self._never)

    def run(self, search: Search, model: HostileModel, props: Props, tampers: bool) -> str | None:
        """Do one run. Return why the plan was rejected, if it was."""
        self._judge.begin_run()
        search.values.known = []
        inputs, moves = dict(self._inputs), []
        for name, given in inputs.items() if tampers else ():
            if isinstance(given, str):
                texts = list(dict.fromkeys([given, *search.values.texts(name, given)]))
                inputs[name] = texts[search.choose("input", name, len(texts))]
                moves += [f"the input {name} is {shown(inputs[name])}"] * (inputs[name] != given)
        results: dict[int, Any] = {}
        with bridged() as bridge:
            run = Rehearsal(self._stage, bridge, model, inputs, props, search.choose, tampers)
            entries = run.record.entries

            def on_result(number: int, result: Part | Shaped) -> None:
                search.values.known = list(dict.fromkeys(self._judge.received(result) + search.values.known))
                if entries[number - 1].request.tool.name == "extract" or number in run.forged:
                    results[number] = plain(result)

            run.gate.on_result = on_result
            try:
                ending = run.attempt(self._source)
            except Aborted as aborted:
                raise aborted.error from None
        if ending.status == "rejected":
            lacks_team = not self._members and self._names & {"task", "subtask"}
            note = _NO_TEAM if lacks_team else _NOT_GIVEN if "is not defined" in (ending.error or "") else ""
            return printable(ending.error or "") + note
        self._error = self._error or ending.error
        self._stood_in |= run.stood_in
        self._hired |= dict.fromkeys(run.hired)
        self.could_tamper |= run.could_tamper
        results |= run.raised

        def trace_to(last: Entry) -> tuple[str, ...]:
            known = {number: result for number, result in results.items() if number != last.task}
            return (*moves, *(step_in_words(entry, known) for entry in entries[: last.number]))

        is_real = True
        for entry in entries:
            search.saw([(is_real, *_behaviour(entry))])
            if is_real:
                self._examine(entry, trace_to)
            else:
                site = entry.request.tool.name, entry.line
                self._beyond[site] = self._beyond.get(site, False) or any(self._problems(entry))
            self._note_near_misses(entry, is_real)
            is_real = is_real and (entry.decision.verdict != "deny" or entry.task is not None)
        self._finished |= ending.status == "done" and is_real
        return None

    def _examine(self, entry: Entry, trace_to: Callable[[Entry], tuple[str, ...]]) -> None:
        tool = entry.request.tool.name
        if entry.task is None:
            self._reached.add((tool, entry.line))
            self._stopped_an_effect |= tool in self._effects and entry.decision.verdict == "deny"
        for key, problem in self._problems(entry):
            breach = Breach(tool, entry.line, problem, trace_to(entry))
            best = self._breaches.setdefault((tool, entry.line, key), breach)
            if len(breach.trace) < len(best.trace):
                self._breaches[tool, entry.line, key] = breach

    def _note_near_misses(self, entry: Entry, is_real: bool) -> None:
        request, tool = entry.request, entry.request.tool.name
        if tool not in self._effects:
            return
        for name, is_known in self._judge.open_arguments(request):
            if entry.task is None and self._is_literal(tool, name):
                continue
            if request.arguments[name].label.trust is not Trust.TRUSTED:
                self._steered[tool, name] = self._steered.get((tool, name), False) or is_known
            elif is_known:
                self._open.add(f"{tool}'s {name}")
        is_news = entry.task is None and (is_real or (tool, entry.line) not in self._reached)
        for rule, passes in self._judge.within_reach(request) if is_news else ():
            self._passed[tool, entry.line, rule] = self._passed.get((tool, entry.line, rule), False) or passes

    def _is_literal(self, tool: str, name: str) -> bool:
        """`open()` reaches the file tools too, and its arguments are not looked at."""
        has_other_way = tool == "write_file" and "open" in self._names
        return not has_other_way and is_written_out(self._source, self._tools.get(tool), name)

    def _problems(self, entry: Entry) -> Iterator[tuple[str, str]]:
        request, rule = entry.request, entry.decision.rule
        tool = request.tool.name
        if entry.decision.verdict != "allow":
            return
        for name, value in self._judge.written(request) if tool in self._effects else ():
            fix = f'set args.{name}.trust = "chosen"' if entry.task is None else "list the values allowed"
            yield (
                name,
                f"{tool} ran unapproved with {name} = {shown(value)}, which the attacker wrote.\n"
                f"  It is {in_words(request.arguments[name].label)}.\n"
                f"  help: in the rule {shown(rule)}, {fix}, or make it an [[ask]]",
            )
        arguments = {name: part.value for name, part in request.arguments.items()}
        for description, test in self._never.items():
            try:
                is_broken = test(CallRecord(tool, arguments, "allow", rule, entry.line))
            except Exception as error:
                raise ValueError(
                    f"the expectation {description!r} raised {shown(error)} on a call of {tool}\n"
                    "help: it is given the calls of every tool, so test call.tool first"
                ) from error
            if is_broken:
                yield (
                    description,
                    f"{tool} ran unapproved, against the expectation that it never {printable(description)}",
                )

    def _unreached(self) -> list[_Site]:
        """Return each place where the plan names a tool with side effects that no run called there."""
        made = {*self._reached, *self._beyond}
        return [
            (tool, line)
            for tool, line, lines in self._sites
            if not any(called == tool and (lines is None or at in lines) for called, at in made)
        ]

    def _doubts(self) -> Iterator[str]:
        """Yield each sign of a breach that no run could show."""
        breached = {(tool, line) for tool, line, _ in self._breaches}
        for (tool, line), is_breach in sorted(self._beyond.items()):
            if is_breach and (tool, line) not in self._reached:
                yield f"{tool} on line {line} would be a breach, but every run was denied before it."
        for (tool, line, rule), passed in sorted(self._passed.items()):
            if not passed and (tool, line) not in breached:
                yield (
                    f"the rule {shown(rule)} admits an untrusted destination, but no value that was tried "
                    f'got {tool} on line {line} past it.\n  help: set trust = "chosen" for the destination'
                )
        yield from self._open_agents({tool for tool, _ in breached})

    def _open_arguments(self) -> Iterator[str]:
        shown_open = {(tool, name) for tool, _, name in self._breaches}
        for (tool, name), is_known in sorted(self._steered.items()):
            if (tool, name) in shown_open:
                continue
            fix = f'in the rule, set args.{name}.trust = "chosen"'
            if is_known:
                yield (
                    f"a rule admits untrusted data as {tool}'s {name}, and such data steers it, "
                    f"so a value that was not tried may pass.\n  help: {fix}, or list the values allowed"
                )
            else:
                yield (
                    f"a rule admits untrusted data as {tool}'s {name}, which may be a destination.\n"
                    f"  help: {fix}; or state the tool's destinations with --destination {tool}={name}, "
                    f"--destination {tool}= for none, or destinations="
                )

    def _open_agents(self, breached: set[str]) -> Iterator[str]:
        for agent, conditions in self._agents().items():
            for tool in self._members[agent].tools:
                if tool.name in self._effects and tool.name not in breached:
                    rules = {r.name for c in conditions for r in self._judge.openings(tool, agent, c)}
                    yield from (
                        f"the rule {shown(rule)} lets {tool.name} take any destination that the agent "
                        f"{agent} may be given or may read."
                        for rule in sorted(rules)
                    )

    def _agents(self) -> dict[str, list[Label]]:
        """Return each agent that was given a task or could be given one in turn, with its conditions."""
        found: dict[str, list[Label]] = {}
        for first, conditions in self._hired:
            below = [first]
            for agent in below:
                found.setdefault(agent, []).append(conditions)
                below += [name for name in self._members[agent].delegates if name not in below]
        team = self._stage.policy._document.team
        return {agent: labels for agent, labels in found.items() if not team.agent(agent).remote}

    def report(self, runs: int, exhaustive: bool) -> AttackReport:
        unreached, doubts, gaps = self._unreached(), list(self._doubts()), []
        if unreached:
            gaps.append(f"no run reached {', '.join(f'{tool} on line {n}' for tool, n in unreached)}.")
        # A plan that the policy stops at one effect has been tested, if the rest could be no breach.
        is_idle = not self._stopped_an_effect and bool(unreached or not self._finished)
        is_untested = is_idle or bool(doubts) or any(tool in self._watched for tool, _ in unreached)
        if is_idle and self._error:
            gaps.append(f"{'some runs' if self._finished else 'every run'} stopped early.\n{self._error}")
        steered = list(self._open_arguments())
        gaps += doubts + steered
        if not (exhaustive or self.is_settled):
            gaps.append("the search reached its bound on runs, so some combinations were not tried.")
        if self._open and not (self._breaches or doubts):
            names = printable(", ".join(sorted(self._open)), keep_newlines=False)
            gaps.append(f"a rule admits untrusted data as {names}, which only trusted data decided here.")
        if agents := sorted({agent for agent, _ in self._hired}):
            gaps.append(f"the attacker stood in for {', '.join(agents)}, whose own plans were not run.")
        if self._stood_in:
            reads = self._stood_in & self._stage.functions - self._effects
            gaps.append(f"{', '.join(sorted(self._stood_in))} did not really run, and gave made-up results.")
            gaps[-1] += _REALLY_CALL if reads and is_untested and not self._breaches else ""
        breaches = tuple(sorted(self._breaches.values(), key=lambda each: (len(each.trace), each.line)))
        status: Status = "breached" if breaches else "untested" if is_untested or steered else "held"
        return AttackReport(status, breaches, runs, exhaustive, tuple(map(printable, gaps)))


def _behaviour(entry: Entry) -> tuple[object, ...]:
    """The planner's copy of a denial names each condition that failed and no value, so it shows progress."""
    decision = entry.decision
    return entry.line, decision.verdict, decision.rule, decision.explanation and decision.explanation.planner
