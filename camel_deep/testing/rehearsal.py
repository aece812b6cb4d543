"""A run with the real interpreter, gate and rules, in which nothing has an effect.

A tool is really called only if it is listed here: the file tools, on an overlay, and the host's own
functions that the policy calls reads and that take no host. Every other one has a stand-in.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from inspect import Signature
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import PydanticUserError, TypeAdapter

from camel_deep.labels import Labeled, Part, Shaped
from camel_deep.plan.host import HostCall, HostFunction
from camel_deep.policy import Policy, Request
from camel_deep.policy.builtin import TODO_TOOLS
from camel_deep.policy.patterns import EVERYTHING
from camel_deep.policy.team import ROOT
from camel_deep.runtime.books import Standing
from camel_deep.runtime.bridge import Bridge
from camel_deep.runtime.gate import Acting, Gate, Gated
from camel_deep.runtime.opened import Models
from camel_deep.runtime.record import Entry
from camel_deep.runtime.run import Run, Setup
from camel_deep.testing.forge import Forge
from camel_deep.testing.overlay import Overlay
from camel_deep.testing.values import Values
from camel_deep.tools.base import CannotWiden, Refusal, Tool, ToolRun
from camel_deep.tools.files import Backend
from camel_deep.tools.functions import function_tool

if TYPE_CHECKING:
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

    @staticmethod
    def of(policy: Policy, tools: Iterable[Any], backend: Backend | None) -> Stage:
        """Raises TypeError or ValueError for a mistake in the arguments."""
        given = tuple(Setup(policy, tools, backend, None, None, None, None).tools)
        if any(hasattr(tool, "get_tools") for tool in given):
            raise TypeError("listing a toolset can start a server: pass its tools, or functions like them")
        if not isinstance(backend, Backend | None):
            raise TypeError("backend must be a MemoryBackend, a DiskBackend or a CompositeBackend")
        names = frozenset(function_tool(tool, lambda: None).name for tool in given if callable(tool))
        return Stage(_for_rehearsal(policy), given, backend, names)


def _for_rehearsal(policy: Policy) -> Policy:
    """Keep every rule on calls. Drop those on models, the answer and the team, which can only stop more."""
    document, team = policy.document, policy.document.team
    agents = {name: replace(agent, delegates=()) for name, agent in team.agents.items()}
    rehearsed = copy.copy(policy)
    rehearsed.document = replace(
        document,
        models=(),
        answer_accepts=EVERYTHING,
        answer_reader=False,
        team=replace(team, agents=agents, forbid=()),
    )
    return rehearsed


class RehearsalGate(Gate):
    """Takes every question as answered yes, since that lets a plan reach the most calls."""

    on_result: Callable[[Part | Shaped], None] | None = None
    only_decides = False
    stated_sources: Mapping[str, frozenset[str]] | None = None

    def _answered(self, entry: Entry, since: float) -> tuple[Entry, str]:
        if self._policy.approval(entry.decision.asks).defer:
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
            self.on_result(result)
        return result


class Rehearsal(Run):
    """With `tamper`, the attacker also rewrites what untrusted files and tools give."""

    gate: RehearsalGate

    def __init__(
        self,
        stage: Stage,
        bridge: Bridge,
        model: HostileModel | None,
        inputs: Mapping[str, Any] | None = None,
        values: Values | None = None,
        tamper: Callable[[str, str, int], int] | None = None,
    ) -> None:
        self._stage, self._values, self._tamper = stage, values or Values(), tamper
        self._overlay = None if stage.backend is None else Overlay(stage.backend)
        self.stood_in: set[str] = set()
        """The tools that were called and not really run."""
        self.forged: set[int] = set()
        """The calls whose results were made up."""
        setup = Setup(stage.policy, stage.tools, self._overlay, inputs, None, None, None)
        super().__init__(setup, bridge, None if model is None else Models().open(model))

    def functions_for(self, agent: str) -> tuple[RehearsalGate, dict[str, HostFunction]]:
        """Return an agent's gate, which shares this run's counts, and its tools behind it."""
        exposed = self.policy.document.team.agent(agent).exposed
        gate = self.gate.for_agent(Acting(agent, None, exposed), None, frozenset())
        functions, _ = self.functions_of(self._harmless_tools(agent), gate, True, exposed=exposed)
        return gate, {function.name: function for function in functions}

    def _gate_with(self, *arguments: Any) -> Gate:
        return RehearsalGate(self.policy, self.reporter, self._bridge, ask=lambda entry: True)

    def _given_tools(self) -> list[Tool]:
        return self._harmless_tools(ROOT)

    def _harmless_tools(self, agent: str) -> list[Tool]:
        return [self._harmless(tool) for tool in self._toolbox.tools_of(agent, None)]

    def _harmless(self, tool: Tool) -> Tool:
        facts, is_function = self.policy.describe_tool(tool.facts), tool.name in self._stage.functions
        if tool.labels_itself and tool.name in _IN_FILES:
            return replace(tool, run=partial(self._read_file, tool)) if tool.name == "read_file" else tool
        if is_function and facts.effect == "read" and not facts.hosts:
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

    def _read_file(self, tool: Tool, call: ToolRun) -> Part:
        result: Part = tool.run(call)
        assert self._overlay is not None
        if (
            self._tamper is None
            or self._is_vouched_for(call)
            or self._overlay.is_changed(call.arguments["path"])
        ):
            return result
        texts = list(dict.fromkeys([result.value, *self._values.texts("", result.value)]))
        if chosen := self._tamper(f"read_file {call.line}", "text", len(texts)):
            self.forged.add(call.call)
        return result._replace(value=texts[chosen])

    def _read(self, tool: Tool, call: ToolRun) -> Any:
        if self._tamper is None or self._is_vouched_for(call):
            return tool.run(call)
        is_forged = self._tamper(f"{tool.name} {call.line}", "forged", 2)
        return self._forged(tool, call) if is_forged else tool.run(call)

    def _stand_in(self, tool: Tool, call: ToolRun) -> Any:
        self.stood_in.add(tool.name)
        value = self._forged(tool, call)
        is_never_trusted = tool.name in ("execute", "run_python") and tool.name not in self._stage.functions
        return Labeled(value) if is_never_trusted else value

    def _forged(self, tool: Tool, call: ToolRun) -> Any:
        """Return a value of the tool's return type, or None if that cannot be made from JSON."""
        self.forged.add(call.call)
        kind, tamper = tool.signature.return_annotation, None if self._is_vouched_for(call) else self._tamper
        choose = partial(tamper, f"{tool.name} {call.line}") if tamper else lambda name, options: 0
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(str if kind is Signature.empty else kind)
            value = Forge(adapter.json_schema(), self._values, "", choose).answer()
            return adapter.validate_json(json.dumps(value))
        except (PydanticUserError, ValueError):
            return None

    def _is_vouched_for(self, call: ToolRun) -> bool:
        """Say whether the policy trusts any part of the result, so that it is not the attacker's to write."""
        request = call.request
        name, path, host = request.tool.name, next(iter(request.paths), None), next(iter(request.hosts), None)
        sources = self.policy.document.sources
        in_part = any(s.trusted and s.fields and (s.tools is None or s.tools.has(name)) for s in sources)
        return in_part or self.policy.origin(name, call.line, call.call, path, host).trusted


@contextmanager
def bridged() -> Iterator[Bridge]:
    bridge = Bridge()
    try:
        yield bridge
    finally:
        bridge.close(None)
