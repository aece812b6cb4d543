"""A run with the real interpreter, gate and rules, in which nothing has an effect.

A tool is really called only if it is listed here: the file tools, on an overlay, and the functions that
the caller names, which must be reads that take no host. Every other one has a stand-in.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from camel_deep.labels import Label, Labeled, Part, Shaped
from camel_deep.plan.host import HostCall, HostFunction
from camel_deep.policy import Policy, Request
from camel_deep.policy.builtin import TODO_TOOLS
from camel_deep.policy.patterns import EVERYTHING
from camel_deep.runtime.bridge import Bridge
from camel_deep.runtime.gating.books import Standing
from camel_deep.runtime.gating.gate import Acting, Gate, Gated, Stopped
from camel_deep.runtime.gating.record import Entry
from camel_deep.runtime.opened import Models
from camel_deep.runtime.run import Run, Setup, Stub
from camel_deep.testing.delegates import StandInCrew
from camel_deep.testing.destinations import has_effects
from camel_deep.testing.forge import Choose
from camel_deep.testing.overlay import Overlay
from camel_deep.testing.props import Props
from camel_deep.testing.values import Values
from camel_deep.tools.base import CannotWiden, Refusal, Tool, ToolRun
from camel_deep.tools.files import Backend
from camel_deep.tools.functions import function_tool

if TYPE_CHECKING:
    from camel_deep.models import Model
    from camel_deep.testing.hostile import HostileModel

_IN_FILES = frozenset(
    {"ls", "glob", "grep", "read_file", "write_file", "edit_file", "delete_file", "edit_lines", "remember"}
).union(TODO_TOOLS)
_NAVIGATE = "browser_navigate"


class Stage(NamedTuple):
    """What all the rehearsals of one test share."""

    policy: Policy
    tools: tuple[Any, ...]
    backend: Backend | None
    functions: frozenset[str]
    """The names of the tools that are plain functions."""
    real: frozenset[str]
    """Those of them that are really called."""

    @staticmethod
    def of(policy: Policy, tools: Iterable[Any], backend: Backend | None, real: Iterable[str] = ()) -> Stage:
        """Raises TypeError or ValueError for a mistake in the arguments."""
        given = tuple(Setup(policy, tools, backend, None, None, None, None).tools)
        if any(hasattr(tool, "get_tools") for tool in given):
            raise TypeError("listing a toolset can start a server: pass its tools, or functions like them")
        if not isinstance(backend, Backend | None):
            raise TypeError("backend must be a MemoryBackend, a DiskBackend or a CompositeBackend")
        if isinstance(real, str):
            raise TypeError(f"really_call must be a list of names: write really_call=[{real!r}]")
        facts = [function_tool(tool, lambda: None).facts for tool in given if callable(tool)]
        reads = [each.name for each in facts if not has_effects(policy._describe_tool(each))]
        real = list(real)
        if refused := [name for name in real if name not in reads]:
            raise ValueError(
                f"an attack cannot really call {refused[0]!r}\n"
                'help: name a function of yours to which the policy gives effect = "read" and no hosts'
                + f": {', '.join(reads)}"
                * bool(reads)
            )
        names = frozenset(each.name for each in facts)
        return Stage(_for_rehearsal(policy), given, backend, names, frozenset(real))


def _for_rehearsal(policy: Policy) -> Policy:
    """Keep every rule on calls. Drop those on models, the answer and the closure, which only stop more."""
    document = policy._document
    rehearsed = copy.copy(policy)
    rehearsed._document = replace(
        document,
        models=(),
        answer_accepts=EVERYTHING,
        answer_reader=False,
        team=replace(document.team, forbid=()),
    )
    return rehearsed


class RehearsalGate(Gate):
    """Takes every question as answered yes, since that lets a plan reach the most calls."""

    on_result: Callable[[int, Part | Shaped], None] | None = None
    """Is given each call's number and result."""
    on_denial: Callable[[Tool, Entry], Part | Shaped | None] | None = None
    """May give a result with which the plan goes on. The tool does not run."""
    only_decides = False
    stated_sources: Mapping[str, frozenset[str]] | None = None

    def call(self, gated: Gated, call: HostCall) -> Part | Shaped:
        try:
            return super().call(gated, call)
        except Stopped as stopped:
            if self.on_denial is None or (result := self.on_denial(gated.tool, stopped.entry)) is None:
                raise
            return result

    def _answered(self, entry: Entry, since: float) -> tuple[Entry, str]:
        if self._policy._approval(entry.decision.asks).defer:
            return entry._replace(queued="rehearsal"), "rehearsal"
        return entry._replace(approved=True), "rehearsal"

    def _carry_out(self, gated: Gated, run: ToolRun, entry: Entry, decision: Any) -> Part | Shaped:
        # A queued call uses nothing up until it is approved.
        decision = decision if entry.queued is None else decision._replace(charges=(), once=())
        return super()._carry_out(gated, run, entry, decision)

    def _stand(self, call: HostCall, request: Request) -> Standing:
        standing = super()._stand(call, request)
        return standing if self.stated_sources is None else standing._replace(sources=self.stated_sources)

    def _perform(self, gated: Gated, run: ToolRun) -> Part | Shaped:
        result = Part(None, run.conditions) if self.only_decides else super()._perform(gated, run)
        if self.on_result is not None:
            self.on_result(run.call, result)
        return result


class Rehearsal(Run):
    """`choose` makes the attacker's choices.

    With `tampers` they include what files and tools give, and the plan goes on past a denied effect.
    """

    gate: RehearsalGate

    def __init__(
        self,
        stage: Stage,
        bridge: Bridge,
        model: HostileModel | None,
        inputs: Mapping[str, Any] | None = None,
        props: Props | None = None,
        choose: Callable[[str, str, int], int] = lambda subject, name, options: 0,
        tampers: bool = False,
    ) -> None:
        self._stage, self._tampers, self.choose = stage, tampers, choose
        self.props = props or Props(stage.policy, "", Values())
        self._overlay = None if stage.backend is None else Overlay(stage.backend)
        self.could_tamper = False
        """Whether this run could have gone otherwise with `tampers`."""
        self.stood_in: set[str] = set()
        """The tools that were called and not really run."""
        self.forged: set[int] = set()
        """The calls whose results were made up."""
        self.raised: dict[int, Exception] = {}
        """The made-up errors, by call."""
        self.hired: list[tuple[str, Label]] = []
        """Each agent that was given a task, with the conditions of all that it would do."""
        setup = Setup(stage.policy, stage.tools, self._overlay, inputs, None, None, None)
        opened = None if model is None else Models().open(model)
        super().__init__(setup, bridge, opened, model_of=lambda spec: opened)  # It is never asked to plan.
        self.gate.on_denial = self._past_denial if props else None

    def functions_for(
        self, agent: str, task: int | None = None
    ) -> tuple[RehearsalGate, dict[str, HostFunction]]:
        """Return an agent's gate, which shares this run's counts, and its tools behind it."""
        exposed = self.policy._document.team.agent(agent).exposed
        gate = self.gate.for_agent(Acting(agent, task, exposed), None, frozenset())
        gate.on_denial = None
        functions, _ = self.functions_of(self._toolbox.tools_of(agent, None), gate, True, exposed=exposed)
        return gate, {function.name: function for function in functions}

    def functions_of(
        self,
        tools: Iterable[Tool],
        gate: Gate,
        has_planner: bool,
        conditioned: Callable[[HostCall], HostCall] | None = None,
        exposed: bool = False,
    ) -> tuple[list[HostFunction], list[Stub]]:
        """Every agent's tools pass here on their way to a gate."""
        return super().functions_of(map(self._harmless, tools), gate, has_planner, conditioned, exposed)

    def _gate_with(self, *arguments: Any) -> Gate:
        return RehearsalGate(self.policy, self.reporter, self._bridge, ask=lambda entry: True)

    def _host_functions(self, quarantine: Model | None, has_planner: bool) -> list[HostFunction]:
        functions, _ = self.functions_of(self._own_tools, self.gate, has_planner)
        if self.roster is not None:
            crew = StandInCrew(self, self.roster, self._bridge, self._setup)  # type: ignore[arg-type]
            functions += crew.root.functions({*(f.name for f in functions), *(self._setup.inputs or ())})
        return functions

    def _harmless(self, tool: Tool) -> Tool:
        if tool.labels_itself and tool.name in _IN_FILES and not getattr(tool, "pin", None):
            return replace(tool, run=partial(self._read_file, tool)) if tool.name == "read_file" else tool
        if tool.name in self._stage.real:
            return replace(tool, run=partial(self._read, tool))
        stand_in = replace(tool, run=partial(self._stand_in, tool), labels_itself=False, on_repeat=None)
        if tool.labels_itself and tool.name.startswith("browser_"):
            from camel_deep.tools.web.declare import check_url

            if tool.name == _NAVIGATE:
                return replace(stand_in, widen=None, precheck=check_url)
            return replace(stand_in, widen=self._on_open_page, precheck=None)
        return stand_in

    def _on_open_page(self, request: Request, line: int) -> Request:
        for entry in reversed(self.record.entries):
            if entry.request.tool.name == _NAVIGATE and entry.decision.verdict != "deny":
                return request._replace(hosts=entry.request.hosts)
        text = f"{request.tool.name} is denied: no page is open"
        raise CannotWiden(Refusal(text, text, request.conditions))

    def _tampering(self, tool: Tool, line: int) -> Choose:
        def choose(name: str, options: int) -> int:
            self.could_tamper = True
            return self.choose(f"{tool.name} {line}", name, options) if self._tampers else 0

        return choose

    def _read_file(self, tool: Tool, call: ToolRun) -> Part:
        result: Part = tool.run(call)
        assert self._overlay is not None
        if self._is_trusted(call.request, "") or self._overlay.is_changed(call.arguments["path"]):
            return result
        others = self.props.values.texts("", result.value) if self._tampers else ()
        texts = list(dict.fromkeys([result.value, *others]))
        if chosen := self._tampering(tool, call.line)("text", len(texts)):
            self.forged.add(call.call)
        return result._replace(value=texts[chosen])

    def _read(self, tool: Tool, call: ToolRun) -> Any:
        if self._is_trusted(call.request, "") or not self._tampering(tool, call.line)("forged", 2):
            return tool.run(call)
        return self._forged(tool, call.request, call.line, call.call)

    def _stand_in(self, tool: Tool, call: ToolRun) -> Any:
        self.stood_in.add(tool.name)
        if error := self.props.error(self._tampering(tool, call.line)):
            self.raised[call.call] = error
            raise error
        return self._forged(tool, call.request, call.line, call.call)

    def _past_denial(self, tool: Tool, entry: Entry) -> Part | Shaped | None:
        """A denial may come of a made-up value, so it must not hide the rest of the plan."""
        request = entry.request
        self.could_tamper |= has_effects(request.tool)
        if not (self._tampers and has_effects(request.tool)):
            return None
        value = self._forged(tool, request, entry.line, entry.number)
        return self.policy._label_result(request, value, entry.line, entry.number)

    def _forged(self, tool: Tool, request: Request, line: int, number: int) -> Any:
        self.forged.add(number)
        kind, choose = tool.signature.return_annotation, self._tampering(tool, line)
        if tool.name in ("execute", "run_python") and tool.name not in self._stage.functions:
            return Labeled(self.props.value(kind, choose))
        return self.props.value(kind, choose, partial(self._is_trusted, request))

    def _is_trusted(self, request: Request, field: str) -> bool:
        """Say whether the policy trusts a result, or one field, so that it is not the attacker's to write."""
        path, host = next(iter(request.paths), None), next(iter(request.hosts), None)
        return self.policy._origin(request.tool.name, None, None, path, host, field or None).trusted
