"""One run: its tools, gate, interpreter and record, over one plan or several attempts."""

from __future__ import annotations

import keyword
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from inspect import isawaitable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from camel_deep.labels import CLEAN, Label, Labeled, Origin, Part, Shaped, join
from camel_deep.models.errors import NotEnoughInformation
from camel_deep.plan import Interpreter
from camel_deep.plan.host import HostCall, HostFunction
from camel_deep.policy import Policy
from camel_deep.runtime import builtins, destinations
from camel_deep.runtime.advice import with_setup_help
from camel_deep.runtime.bridge import Aborted, Bridge
from camel_deep.runtime.completed import CompletedWrites
from camel_deep.runtime.endings import Ending, ending_of
from camel_deep.runtime.events import Event, OnEvent, Progress
from camel_deep.runtime.gate import Gate, Gated
from camel_deep.runtime.gates import open_gate
from camel_deep.runtime.record import Entry, MemoryRecord
from camel_deep.runtime.report import Reporter
from camel_deep.runtime.result import ApprovalRequest, Approved, RunResult
from camel_deep.runtime.toolkits import KitOptions, built_in_tools
from camel_deep.tools.base import Tool, Workbench
from camel_deep.tools.functions import ContextFactory, function_tool

if TYPE_CHECKING:
    from camel_deep.models import Model
    from camel_deep.runtime.tape import Tape
    from camel_deep.tools.files import Backend

OnAsk = Callable[[ApprovalRequest], bool | Approved | Awaitable[bool | Approved]]

_QUERY = "query_ai_assistant"


@dataclass(frozen=True)
class Setup:
    """What the caller gave."""

    policy: Policy
    tools: Iterable[Any]
    backend: Backend | None
    inputs: Mapping[str, Any] | None
    state_dir: str | os.PathLike[str] | None
    on_ask: OnAsk | None
    on_event: OnEvent | None
    tool_context: Any = None
    """An ADK `ToolContext`, or a function that makes one for each call."""
    interrupt_on: Mapping[str, bool] | None = None
    owner: str | None = None
    context: Mapping[str, Any] | None = None
    approver: str = "on_ask"
    """The name under which the answers of `on_ask` are recorded."""
    on_begin: Callable[[str], object] | None = None
    """Is told the id of a recorded run before its first step."""
    kits: KitOptions = field(default_factory=KitOptions)
    principal: str | None = None
    """Whom the run is for. The host has authenticated them."""

    @property
    def interrupted(self) -> frozenset[str]:
        """The tools that `interrupt_on` turns on."""
        names = (name for name, on in (self.interrupt_on or {}).items() if on)
        return frozenset("extract" if name == _QUERY else name for name in names)

    def __post_init__(self) -> None:
        if not isinstance(self.policy, Policy):
            raise TypeError("policy must be a Policy: use Policy.load(path) or Policy.parse(text)")
        if not isinstance(self.tools, Iterable) or isinstance(self.tools, str | Mapping):
            raise TypeError("tools must be a list of functions, ADK tools or toolsets: write tools=[...]")
        if not (self.inputs is None or isinstance(self.inputs, Mapping)):
            raise TypeError("inputs must be a dict from variable names to values")
        if self.interrupt_on is not None and not (
            isinstance(self.interrupt_on, Mapping)
            and all(isinstance(name, str) and isinstance(on, bool) for name, on in self.interrupt_on.items())
        ):
            raise TypeError('interrupt_on must be a dict from tool names to True or False: {"send": True}')
        for name, handler in (("on_ask", self.on_ask), ("on_event", self.on_event)):
            if handler is not None and not callable(handler):
                raise TypeError(f"{name} must be a function")
        if not isinstance(self.principal, str | None):
            raise TypeError('principal must be a string, such as "ann@example.com"')
        if self.principal is not None and not self.principal.strip():
            raise ValueError("principal is empty: name whom the run is for, or leave it out")


class Run:
    """Everything here is synchronous, and reaches the caller only through the bridge.

    `completed` is given when a planner may try again, and then plans can call `observe`.
    """

    def __init__(
        self,
        setup: Setup,
        bridge: Bridge,
        quarantine: Model | None,
        completed: CompletedWrites | None = None,
        tape: Tape | None = None,
    ) -> None:
        check_principal(setup.policy, setup.principal)
        self.tape = tape
        self.endpoints: dict[str, list[str | None]] = {}
        """The name and host of each model, by its role, if the policy has `[[model]]` rules."""
        self._setup = setup
        self._bridge = bridge
        self.policy = policy = setup.policy
        self._has_planner = completed is not None
        self._sent = CLEAN
        self._standalone: ContextFactory | None = None
        self.record = MemoryRecord()
        emit = None if setup.on_event is None else self._emit
        self.reporter = Reporter(
            tape.run if tape else os.urandom(8).hex(), policy, self.record, emit, setup.principal
        )
        ask = None if setup.on_ask is None else self._ask
        self._gate = self._gate_with(self.reporter, bridge, ask, completed, setup.interrupted)
        if completed is not None:
            completed.on_replay = self.reporter.replayed
        self.given_tools = self._given_tools()
        self.usable: list[Tool] = []
        """The tools that a plan may name."""
        functions = self._host_functions(quarantine, has_planner=completed is not None)
        _check_interrupted(setup.interrupted, functions)
        clock = {} if tape is None else {"clock": tape.clock}
        self.interpreter = Interpreter(
            functions, policy.limits, [NotEnoughInformation], poll=bridge.check_cancelled, **clock
        )
        self.inputs = {name: _label_input(name, value) for name, value in (setup.inputs or {}).items()}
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

    def _gate_with(self, *arguments: Any) -> Gate:
        return open_gate(self._setup, self.tape, self.reporter, *arguments)

    def _emit(self, event: Event) -> None:
        assert self._setup.on_event is not None
        if self.tape is None or self.tape.live:
            self._bridge.deliver(self._setup.on_event, event)

    def _given_tools(self) -> list[Tool]:
        tools = [*self._file_tools(), *self._host_tools()]
        return tools + built_in_tools(self._bench(), self._setup.kits, {tool.name for tool in tools})

    def _bench(self) -> Workbench:
        setup, bridge = self._setup, self._bridge
        state_dir = None if setup.state_dir is None else Path(setup.state_dir).expanduser().absolute()
        protected = (*self._protected(), *self.policy.files)
        return Workbench(
            self.policy,
            setup.backend,
            protected,
            state_dir,
            bridge.wait,
            bridge.check_cancelled,
            bridge.cleanup,
        )

    def _host_functions(self, quarantine: Model | None, has_planner: bool) -> list[HostFunction]:
        policy = self.policy
        extract = builtins.extract_tool(quarantine, self._bridge, self.progress, self.sending)
        tools = [*self.given_tools, extract, builtins.OBSERVE]
        _check_unique([tool.name for tool in tools] + [_QUERY])
        gated = [
            Gated(tool, policy.describe_tool(tool.facts), ("value",) if tool is builtins.OBSERVE else ())
            for tool in tools
        ]
        policy.check_tools([each.facts for each in gated])
        self._watch_paths([each for each in gated if each.facts.paths and not each.tool.labels_itself])
        functions = []
        for each in gated:
            tool, refusal = each.tool, None
            if tool is builtins.OBSERVE and not has_planner:
                refusal = (
                    "observe() shows a value to the planner, and this plan runs without one: use print()"
                )
            elif forbidden := policy.tool_refusal(each.facts):
                refusal = forbidden
            elif tool is extract and quarantine is None:
                refusal = "extract() needs a model: pass quarantine_model="
            elif tool is extract and (unlisted := self._unlisted(quarantine)):
                refusal = f"extract() cannot be used: {unlisted}"
            else:
                self.usable.append(tool)
            functions.append(HostFunction(tool.name, tool.signature, partial(self._gate.call, each), refusal))
            if tool is extract:
                functions.append(
                    HostFunction(_QUERY, builtins.QUERY_SIGNATURE, partial(self._query, each), refusal)
                )
        return functions

    def _unlisted(self, quarantine: Model | None) -> str | None:
        """A plan that never calls `extract` can run whatever the model, so only the others are rejected."""
        history = self.tape.history if self.tape else None
        began_with = history.start.endpoints.get("quarantine") if history else None
        if began_with and self.policy.model_refusal(CLEAN, str(began_with[0]), began_with[1]) is None:
            destinations.check_listed(self.policy, quarantine)  # Leaves the run open for the right model.
        return destinations.unlisted(self.policy, quarantine)

    def _query(self, extract: Gated, call: HostCall) -> Part | Shaped:
        return self._gate.call(extract, builtins.as_extract(call))

    def _file_tools(self) -> list[Tool]:
        if self._setup.backend is None:
            return []
        from camel_deep.tools.files import Backend, file_tools

        if not isinstance(self._setup.backend, Backend):
            raise TypeError("backend must be a MemoryBackend, a DiskBackend or a CompositeBackend")
        return file_tools(self._setup.backend, self._protected())

    def _protected(self) -> list[Path]:
        return [Path(path) for path in (self.policy.path, self._setup.state_dir) if path is not None]

    def _watch_paths(self, tools: list[Gated]) -> None:
        if tools:
            from camel_deep.tools.files.named import NamedFiles

            files = NamedFiles(self.policy, self._setup.backend, self._protected(), [t.facts for t in tools])
            for each in tools:
                each.files = files

    def _host_tools(self) -> list[Tool]:
        tools = []
        for given in self._setup.tools:
            if _is_from_adk(given):
                from camel_deep.tools.adk_tools import adk_tools

                tools += adk_tools(given, self._tool_context, self._bridge.wait, self._bench())
            else:
                tools.append(function_tool(given, self._tool_context))
        return tools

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
        answer = self._setup.on_ask(self.reporter.approval(entry, for_approver=True))
        return self._bridge.wait(answer) if isawaitable(answer) else answer

    def sending(self, label: Label) -> None:
        """Note the label of the model request that is about to be made."""
        self._sent = label

    def progress(self, line: str) -> None:
        """Report a model's slow step, from any thread. Even "Loading" tells that a request was made."""
        self._bridge.post(partial(self.reporter.tell, Progress(line), self._sent))

    def attempt(self, source: str, conditions: Label = CLEAN) -> Ending:
        """Check and run one plan. Raises `Aborted` if the caller gave up or one of its handlers failed."""
        self._bridge.check_cancelled()
        outcome = self.interpreter.run(source, conditions)
        if isinstance(outcome.halt, Aborted):
            raise outcome.halt
        if not self._has_planner:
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
        return RunResult(
            run=reporter.run,
            status=status,
            output="" if no_output else output.value,
            value=None if no_value else value.value,
            error=error,
            calls=reporter.calls,
            plans=reporter.plans,
            pending=ending.pending,
        )


def check_principal(policy: Policy, principal: str | None) -> None:
    """Raise ValueError if the policy needs to know whom the run is for, and nobody is named."""
    if policy.document.answer_reader and principal is None:
        raise ValueError(
            "the policy has [answer] reader = true, so it needs to know whom the run is for\n"
            "help: pass principal=, or --principal on the command line"
        )


def _is_from_adk(given: object) -> bool:
    """Ask without importing ADK: if the caller has not, this is none of its objects."""
    for module, name in (("base_tool", "BaseTool"), ("base_toolset", "BaseToolset")):
        loaded = sys.modules.get(f"google.adk.tools.{module}")
        if loaded is not None and isinstance(given, getattr(loaded, name, ())):
            return True
    return False


def _check_unique(names: list[str]) -> None:
    if len(set(names)) < len(names):
        name = next(name for name in names if names.count(name) > 1)
        raise ValueError(
            f"two tools are named {name}: rename one. The names extract, observe and {_QUERY} are always "
            "taken, and with a backend so are those of the file tools"
        )


def _check_interrupted(names: frozenset[str], functions: list[HostFunction]) -> None:
    if names and (unknown := names - {function.name for function in functions}):
        # A misspelt name would leave the tool that was meant unguarded.
        known = ", ".join(function.name for function in functions)
        raise ValueError(f"interrupt_on names {min(unknown)!r}, which is not a tool. The tools are: {known}")


def _check_input_name(name: object, functions: list[HostFunction]) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name[0] == "_":
        raise ValueError(f"the input {name!r} needs a name that is a Python identifier with no leading _")
    if any(function.name == name for function in functions):
        raise ValueError(f"the input {name!r} has the name of a tool: rename it")


def _label_input(name: str, value: Any) -> Part:
    # A `Labeled`, whole or inside, is applied on top by the interpreter, so it can only tighten this.
    origin = Origin("input", place=name, classes=frozenset({"private"}))
    if isinstance(value, Labeled):
        origin = origin._replace(classes=origin.classes | value.classes, readers=value.readers)
        value = value.value
    return Part(value, Label.of(origin))
