"""One run: its tools, gate, interpreter and record, over one plan or several attempts."""

from __future__ import annotations

import keyword
import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from inspect import Signature, isawaitable
from typing import TYPE_CHECKING, Any

from camel_deep.labels import CLEAN, Label, Labeled, Origin, Part, Shaped, join, join_all
from camel_deep.models.errors import NotEnoughInformation
from camel_deep.plan import Interpreter
from camel_deep.plan.host import HostCall, HostFunction
from camel_deep.plan.interpreter import check_input
from camel_deep.plan.meter import Spent
from camel_deep.policy import Policy, ToolFacts
from camel_deep.policy.team import ROOT
from camel_deep.runtime import builtins, destinations, tracing
from camel_deep.runtime.advice import with_setup_help
from camel_deep.runtime.bridge import Aborted, Bridge
from camel_deep.runtime.course import Course, Steered
from camel_deep.runtime.endings import NOTHING_RAN, Ending, ending_of, unsafe_ending
from camel_deep.runtime.events import Event, Progress
from camel_deep.runtime.gating.closure import Unsafe, Watch
from camel_deep.runtime.gating.completed import CompletedWrites
from camel_deep.runtime.gating.gate import Gate, Gated
from camel_deep.runtime.gating.gates import open_gate
from camel_deep.runtime.gating.provenance import label_of
from camel_deep.runtime.gating.record import Entry, MemoryRecord
from camel_deep.runtime.guidance.briefing import Briefings
from camel_deep.runtime.handing import Handed
from camel_deep.runtime.report import Reporter
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.setup import QUERY, OnAsk, Setup
from camel_deep.runtime.team.stops import TaskFailed
from camel_deep.runtime.toolbox import Toolbox
from camel_deep.runtime.usage import Allowance
from camel_deep.tools.base import Tool
from camel_deep.tools.functions import ContextFactory

if TYPE_CHECKING:
    from camel_deep.models import Model
    from camel_deep.runtime.recording.tape import Tape
    from camel_deep.runtime.team.roster import Roster
    from camel_deep.runtime.team.turns import Turns
    from camel_deep.runtime.threads.conversation import Conversation

__all__ = ["OnAsk", "Run", "Setup", "check_principal"]

Stub = tuple[str, Signature, str]
_Call = Callable[[HostCall], Part | Shaped]


class Run:
    """Everything here is synchronous, and reaches the caller only through the bridge.

    `completed` is given when a planner may try again, and then plans can call `observe`. `model_of`
    gives a sub-agent's planner from its spec, or from None the one that they have by default.
    """

    def __init__(
        self,
        setup: Setup,
        bridge: Bridge,
        quarantine: Model | None,
        completed: CompletedWrites | None = None,
        tape: Tape | None = None,
        model_of: Callable[[Any], Model | None] = lambda spec: None,
    ) -> None:
        check_principal(setup.policy, setup.principal)
        self.tape = tape
        self.trace = tracing.trace_of(self, setup.policy, tape)
        self.endpoints: dict[str, list[str | None]] = {}
        """The name and host of each model, by its role, if the policy has `[[model]]` rules."""
        self._setup = setup
        self.policy = policy = setup.policy
        self.completed = completed
        self.conditions = self._sent = CLEAN
        """Those of the root's plan in hand."""
        self.began_under = setup.conditions
        if tape is not None and tape.history is not None:
            from camel_deep.audit.values import unpack_label

            self.began_under = unpack_label(tape.history.start.conditions)
        self._quarantine = quarantine
        self._turns: Turns | None = None
        if setup.team.has_delegates(policy) if tape is None or tape.start is None else tape.start.team:
            from camel_deep.runtime.team.waiting import TeamBridge

            bridge = TeamBridge(bridge, tape)
            self._turns = bridge.turns
        self._bridge = bridge
        self._standalone: ContextFactory | None = None
        self.record = MemoryRecord()
        emit = None if setup.on_event is None else self._emit
        self.reporter = Reporter(
            tape.run if tape else os.urandom(8).hex(), policy, self.record, emit, setup.principal
        )
        ask = None if setup.on_ask is None else self._ask
        self.gate = self._gate_with(self.reporter, bridge, ask, completed, setup.interrupted)
        self.gate.turns = self._turns
        self.course = self.gate.course = Course(setup.turn.helm, tape)
        self.allowance = Allowance(policy._limits)
        self._delegates: list[Interpreter] = []
        self._retired = CLEAN
        """All that the delegates whose tasks are over had been given."""
        if completed is not None:
            completed.on_replay = self.reporter.replayed
        briefings = Briefings(setup.guidance, setup.team.subagents, tape, completed is not None)
        self._toolbox = Toolbox(setup, bridge, self._tool_context, briefings)
        self.briefing_of = self._toolbox.briefing
        self.briefing = self.briefing_of(ROOT)
        self._own_tools = self._given_tools()
        self.roster = None if self._turns is None else self._roster(model_of)
        if self.roster is not None:
            self._own_tools = list(self.roster.members[ROOT].tools)
        self.given_tools = self._own_tools if self.roster is None else self.roster.tools
        """Those of every agent, one of each name."""
        self._extract = builtins.extract_tool(quarantine, bridge, self.progress, self.sending)
        self._check_tools()
        self._spent = Spent()
        self.stubs: list[Stub] = []
        """What the root's plans may call."""
        functions = self._host_functions(quarantine, has_planner=completed is not None)
        self.interpreter = self._interpreter(functions, self._root_kind())
        self.inputs = {name: _label_input(name, value) for name, value in (setup.inputs or {}).items()}
        for name, value in self.inputs.items():
            check_input(name, value, policy._limits)
        if tape is not None:
            for tool in self.given_tools:
                signature = tool.signature
                for kind in (
                    signature.return_annotation,
                    *(p.annotation for p in signature.parameters.values()),
                ):
                    tape.codec.classes.learn(kind)
            if tape.history is not None and tape.history.start.inputs is not None:
                self.inputs = tape.codec.unpack(tape.history.start.inputs)
        for name, value in self.inputs.items():
            _check_input_name(name, functions)
            self.interpreter.bind(name, value)
        self.conversation = self._conversation(functions)
        self.gate.watch = self._verified()

    def _root_kind(self) -> type[Interpreter]:
        if self.tape is None or self.tape.conversation is None:
            return Interpreter
        from camel_deep.plan.carry.carrier import Carrier

        return Carrier

    def _conversation(self, functions: list[HostFunction]) -> Conversation | None:
        if self.tape is None or self.tape.conversation is None:
            return None
        from camel_deep.runtime.threads.conversation import Conversation

        return Conversation(self, [function.name for function in functions])

    def new_interpreter(self, functions: list[HostFunction]) -> Interpreter:
        """Return one with variables of its own, under the limits that the whole team shares."""
        self._spent.reclaim(self.policy._limits)
        self._delegates.append(self._interpreter(functions, Interpreter))
        return self._delegates[-1]

    def retire(self, interpreter: Interpreter) -> None:
        """Let go of a delegate's variables, which count against `memory_mb` until then."""
        self._delegates.remove(interpreter)
        self._retired = join(self._retired, interpreter.received)

    def everything(self) -> Label:
        """Return the label of all that the team has been given or has acted on.

        A planner may be told its origins, so none of them is one that a sub-agent's plan picked.
        """
        own = join(self.interpreter.received, self.conditions)
        calls = (label_of(entry.request) for entry in self.record.entries)
        rest = join_all([*(each.received for each in self._delegates), self._retired, *calls, self._sent])
        if own.covers(rest):
            return own
        origin = Origin("this run", None, None, None, not rest.trust, rest.classes, rest.readers)
        return join(own, Label.make(rest.trust, rest.classes, rest.readers, [origin]))

    def _interpreter(self, functions: list[HostFunction], kind: type[Interpreter]) -> Interpreter:
        errors = [NotEnoughInformation] if self.roster is None else [NotEnoughInformation, TaskFailed]
        clock = {} if self.tape is None else {"clock": self.tape.clock}
        poll = self._bridge.check_cancelled
        return kind(functions, self.policy._limits, errors, poll=poll, spent=self._spent, **clock)

    def _gate_with(self, *arguments: Any) -> Gate:
        return open_gate(self._setup, self.tape, self.reporter, *arguments, trace=self.trace)

    def _emit(self, event: Event) -> None:
        assert self._setup.on_event is not None
        if self.tape is None or self.tape.live or (self.tape.relay and self.tape.relay.has_news):
            self._bridge.deliver(self._setup.on_event, event)

    def _given_tools(self) -> list[Tool]:
        return self._toolbox.tools_of(ROOT, None)

    def _roster(self, model_of: Callable[[Any], Model | None]) -> Roster | None:
        from camel_deep.runtime.team.roster import roster_for

        start = self.tape.start if self.tape else None
        return roster_for(self.policy, self._setup.team, self._toolbox.tools_of, model_of, start)

    def _check_tools(self) -> None:
        policy, roster = self.policy, self.roster
        for tools in [self._own_tools] if roster is None else (m.tools for m in roster.members.values()):
            _check_unique([tool.name for tool in tools] + ["extract", "observe", QUERY])
        facts = [tool.facts for tool in (*self.given_tools, self._extract, builtins.OBSERVE)]
        facts += [] if roster is None else [roster.task_facts]
        policy._check_tools(facts)
        names = [each.name for each in facts] + [QUERY]
        for member in roster.members.values() if roster else ():
            _check_interrupted(member.interrupted, names)
        _check_interrupted(self._setup.interrupted, names)
        self._named_files = self._toolbox.named_files(self.given_tools)

    def _verified(self) -> Watch | None:
        """Prove the team safe with the tools that it has now. Raises `UnsafeTeam`."""
        if not self.policy._document.team.forbid:
            return None
        from camel_deep.verify.api import require_safe

        holdings = require_safe(self.policy, self.loaded(), self.roster.team if self.roster else None)
        return Watch(holdings) if holdings.watched else None

    def loaded(self) -> dict[str, list[ToolFacts]]:
        """Return each agent's tools, as the verifier takes them."""
        shared, roster = [self._extract.facts, builtins.OBSERVE.facts], self.roster
        loaded = {ROOT: [tool.facts for tool in self._own_tools] + shared}
        for name, member in roster.members.items() if roster else ():
            loaded[name] = [tool.facts for tool in member.tools] + shared
            loaded[name] += [roster.task_facts] if roster and member.delegates else []
        return loaded

    def whole(self, task: str | None, work: Callable[[], RunResult]) -> Callable[[], RunResult]:
        """Return the function that checks the inputs and then does `work`, in the run's span."""

        def checked() -> RunResult:
            return self.refused_inputs() or work()

        return checked if self.trace is None else partial(self.trace.whole_run, task, checked)

    def refused_inputs(self) -> RunResult | None:
        """Return the run's result if its team may not hold its inputs."""
        try:
            for name, value in self.inputs.items() if self.gate.watch else ():
                assert self.gate.watch is not None
                self.gate.watch.receive(f"The input {name}", value)
            if self.gate.watch is not None:
                self.gate.watch.receive("The planner's memory", Part(None, self.briefing.label))
                if self.conversation is not None:
                    self.gate.watch.receive("The thread's history", Part(None, self.conversation.read))
        except Unsafe as halt:
            return self.result(unsafe_ending(NOTHING_RAN, halt, self.reporter))
        return None

    def _host_functions(self, quarantine: Model | None, has_planner: bool) -> list[HostFunction]:
        functions, self.stubs = self.functions_of(self._own_tools, self.gate, has_planner)
        if self.roster is not None:
            from camel_deep.runtime.team.crew import Crew

            delegation = Crew(self, self.roster, self._bridge, self._setup).root  # type: ignore[arg-type]
            functions += delegation.functions({*(f.name for f in functions), *self._input_names()})
            self.stubs += delegation.stubs
        return functions

    def _input_names(self) -> Iterable[str]:
        recorded = self.tape.start.inputs if self.tape and self.tape.start else None
        return self.tape.codec.unpack(recorded) if self.tape and recorded else self._setup.inputs or ()

    def functions_of(
        self,
        tools: Iterable[Tool],
        gate: Gate,
        has_planner: bool,
        conditioned: Callable[[HostCall], HostCall] | None = None,
        exposed: bool = False,
    ) -> tuple[list[HostFunction], list[Stub]]:
        """Put one agent's tools behind its gate, and list for its planner those that it may name."""
        policy, extract, quarantine = self.policy, self._extract, self._quarantine
        observe = builtins.OBSERVE_ANYTHING if exposed else builtins.OBSERVE
        functions, stubs = [], []
        for tool in (*tools, extract, observe):
            gated = Gated(
                tool, policy._describe_tool(tool.facts), ("value",) if tool is builtins.OBSERVE else ()
            )
            if gated.facts.paths and not tool.labels_itself:
                gated.files = self._named_files
            else:
                gated.overlaps = tool is extract or self._toolbox.is_reentrant(tool)
            refusal = None
            if tool is observe and not has_planner:
                refusal = (
                    "observe() shows a value to the planner, and this plan runs without one: use print()"
                )
            elif forbidden := policy._tool_refusal(gated.facts, gate.acting.agent):
                refusal = forbidden
            elif tool is extract and quarantine is None:
                refusal = "extract() needs a model: pass quarantine_model="
            elif tool is extract and (unlisted := self._unlisted(quarantine)):
                refusal = f"extract() cannot be used: {unlisted}"
            else:
                stubs.append((tool.name, tool.signature, tool.description))
            call: _Call = partial(gate.call, gated)
            call = call if conditioned is None else _after(conditioned, call)
            functions.append(HostFunction(tool.name, tool.signature, call, refusal))
            if tool is extract:
                query = _after(builtins.as_extract, call)
                functions.append(HostFunction(QUERY, builtins.QUERY_SIGNATURE, query, refusal))
        return functions, stubs

    def _unlisted(self, quarantine: Model | None) -> str | None:
        """A plan that never calls `extract` can run whatever the model, so only the others are rejected."""
        history = self.tape.history if self.tape else None
        began_with = history.start.endpoints.get("quarantine") if history else None
        if began_with and self.policy._model_refusal(CLEAN, str(began_with[0]), began_with[1]) is None:
            destinations.check_listed(self.policy, quarantine)  # Leaves the run open for the right model.
        return destinations.unlisted(self.policy, quarantine)

    def _tool_context(self) -> Any:
        given = self._setup.tool_context
        if given is not None:
            return given() if callable(given) else given
        if self._standalone is None:
            from camel_deep.tools.adk_tools import standalone_context

            self._standalone = standalone_context(self.reporter.run)
        return self._standalone()

    def _ask(self, entry: Entry) -> object:
        assert self._setup.on_ask is not None
        with self._turns.asking_a_person() if self._turns else nullcontext():
            answer = self._setup.on_ask(self.reporter.approval(entry, for_approver=True))
            return self._bridge.wait(answer) if isawaitable(answer) else answer

    def sending(self, label: Label) -> None:
        """Note the label of the model request that is about to be made."""
        self._sent = join(self._sent, label) if self._turns and self._turns.in_parallel else label

    def progress(self, line: str) -> None:
        """Report a model's slow step, from any thread. Even "Loading" tells that a request was made."""
        self._bridge.post(partial(self.reporter.tell, Progress(line), self._sent))

    def attempt(self, source: str, conditions: Label = CLEAN) -> Ending:
        """Check and run one plan. Raises `Aborted` if the caller gave up or one of its handlers failed."""
        self._bridge.check_cancelled()
        self.conditions = conditions.selected
        outcome = self.interpreter.run(source, conditions)
        if isinstance(outcome.halt, Aborted):
            raise outcome.halt
        if isinstance(outcome.halt, Steered):
            return Ending("failed", outcome)
        if self.completed is None:
            outcome = with_setup_help(outcome)
        return ending_of(outcome, conditions, self.reporter)

    def result(self, ending: Ending, earlier_output: Part | None = None) -> RunResult:
        """Make the run's result from its last ending, keeping back what `[answer]` does not accept."""
        status, error, reporter = ending.status, ending.error, self.reporter
        output, value = ending.outcome.output, ending.outcome.value
        if earlier_output is not None:
            output = Part(earlier_output.value + output.value, join(earlier_output.label, output.label))
        # Refusing to show nothing would fail each plan that ends in a call such as send(private).
        no_output = None if output.value == "" else reporter.refusal(output.label)
        no_value = None if value.value is None else reporter.refusal(value.label)
        if status == "done" and (refusal := no_output or no_value):
            status, error = "denied", refusal.person
        label = join(output.label, value.label)
        # How much was sent to models tells of the data.
        shows_usage = not self.policy._limits_answer or reporter.admits(self.everything())
        return RunResult(
            run=reporter.run,
            status=status,
            output="" if no_output else output.value,
            value=None if no_value else value.value,
            error=error,
            calls=reporter.calls,
            plans=reporter.plans,
            pending=ending.pending,
            label=label if reporter.admits(label) else None,
            usage=replace(self.allowance.used) if shows_usage else None,
        )


def check_principal(policy: Policy, principal: str | None) -> None:
    """Raise ValueError if the policy needs to know whom the run is for, and nobody is named."""
    if policy._document.answer_reader and principal is None:
        raise ValueError(
            "the policy has [answer] reader = true, so it needs to know whom the run is for\n"
            "help: pass principal=, or --principal on the command line"
        )


def _after(restate: Callable[[HostCall], HostCall], call: _Call) -> _Call:
    return lambda made: call(restate(made))


def _check_unique(names: list[str]) -> None:
    if len(set(names)) < len(names):
        name = next(name for name in names if names.count(name) > 1)
        raise ValueError(
            f"two tools are named {name}: rename one. The names extract, observe and {QUERY} are always "
            "taken, and with a backend so are those of the file tools"
        )


def _check_interrupted(names: frozenset[str], tools: list[str]) -> None:
    if unknown := names.difference(tools):
        # A misspelt name would leave the tool that was meant unguarded.
        known = ", ".join(tools)
        raise ValueError(f"interrupt_on names {min(unknown)!r}, which is not a tool. The tools are: {known}")


def _check_input_name(name: object, functions: list[HostFunction]) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name[0] == "_":
        raise ValueError(f"the input {name!r} needs a name that is a Python identifier with no leading _")
    if any(function.name == name for function in functions):
        raise ValueError(f"the input {name!r} has the name of a tool: rename it")


def _label_input(name: str, value: Any) -> Part | Shaped:
    if isinstance(value, Handed):
        return value.data
    # A `Labeled`, whole or inside, is applied on top by the interpreter, so it can only tighten this.
    origin = Origin("input", place=name, classes=frozenset({"private"}))
    if isinstance(value, Labeled):
        origin = origin._replace(classes=origin.classes | value.classes, readers=value.readers)
        value = value.value
    return Part(value, Label.of(origin))
