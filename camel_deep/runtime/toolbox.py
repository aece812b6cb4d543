"""Loads the tools of a run's agents. The policy knows a tool by its name, so a name is one tool for all."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from inspect import ismethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from camel_deep.policy.team import ROOT
from camel_deep.runtime.bridge import Bridge
from camel_deep.runtime.guidance.briefing import Briefing, Briefings
from camel_deep.runtime.setup import Setup
from camel_deep.runtime.toolkits import built_in_tools
from camel_deep.tools.base import Tool, Workbench
from camel_deep.tools.functions import ContextFactory, function_tool

if TYPE_CHECKING:
    from camel_deep.tools.files.named import NamedFiles

_WEB = ("fetch_url", "http_request")


class Toolbox:
    def __init__(
        self, setup: Setup, bridge: Bridge, tool_context: ContextFactory, briefings: Briefings
    ) -> None:
        self._briefings = briefings
        self._setup, self._bridge, self._tool_context = setup, bridge, tool_context
        self._loaded: list[tuple[Any, list[Tool]]] = []
        """What the host gave, each with the tools that it came to."""
        self._roots: list[Tool] | None = None
        self._given = tuple(setup.tools)
        self._files = self._file_tools()

    def tools_of(self, agent: str, given: Iterable[Any] | None) -> list[Tool]:
        """Return an agent's tools, with the root's host tools unless it is `given` its own."""
        if agent == ROOT and self._roots is not None:
            return self._roots
        tools = [
            *self._files,
            *(t for each in (self._given if given is None else given) for t in self._load(each)),
        ]
        tools += self.briefing(agent).tools({tool.name for tool in tools}, self._setup.kits.execution)
        kits = built_in_tools(self._bench(agent), self._setup.kits, {tool.name for tool in tools})
        if self._roots is None:
            self._roots = tools + kits
            return self._roots
        # Each agent has a sandbox and a browser of its own. An MCP server is started once.
        roots = {tool.name: tool for tool in self._roots}
        tools += [roots[tool.name] if _is_pinned(tool) else tool for tool in kits]
        hosts = {tool.name: tool for _, loaded in self._loaded for tool in loaded}
        for tool in (*tools, *self._roots, *(t for _, loaded in self._loaded for t in loaded)):
            if hosts.get(tool.name, tool) is not tool:
                raise ValueError(f"two agents have different tools named {tool.name}: rename one")
        return tools

    def briefing(self, agent: str) -> Briefing:
        """Return an agent's memory and skills."""
        return self._briefings.of(self._bench(agent))

    def _load(self, given: Any) -> list[Tool]:
        for earlier, tools in self._loaded:
            if earlier is given or (ismethod(given) and earlier == given):
                return tools
        if _is_from_adk(given):
            from camel_deep.tools.adk_tools import adk_tools

            tools = adk_tools(given, self._tool_context, self._bridge.wait, self._bench(ROOT))
        else:
            tools = [function_tool(given, self._tool_context)]
        self._loaded.append((given, tools))
        return tools

    def is_reentrant(self, tool: Tool) -> bool:
        """Say whether parallel tasks may be in a tool at once. Files, a sandbox and a server have state."""
        if _is_pinned(tool):
            return False
        return tool.name in _WEB or any(tool is each for _, tools in self._loaded for each in tools)

    def named_files(self, tools: Iterable[Tool]) -> NamedFiles | None:
        """Return what watches the paths that host tools take, if any does."""
        policy = self._setup.policy
        facts = [policy._describe_tool(tool.facts) for tool in tools if not tool.labels_itself]
        if not any(each.paths for each in facts):
            return None
        from camel_deep.tools.files.named import NamedFiles

        return NamedFiles(policy, self._setup.backend, self._protected(), [f for f in facts if f.paths])

    def _bench(self, agent: str) -> Workbench:
        setup, bridge = self._setup, self._bridge
        state_dir = None if setup.state_dir is None else Path(setup.state_dir).expanduser().absolute()
        protected = (*self._protected(), *setup.policy._files)
        waiting = bridge.wait, bridge.check_cancelled, bridge.cleanup
        return Workbench(setup.policy, setup.backend, protected, state_dir, *waiting, agent)

    def _file_tools(self) -> list[Tool]:
        if self._setup.backend is None:
            return []
        from camel_deep.tools.files import Backend, file_tools

        if not isinstance(self._setup.backend, Backend):
            raise TypeError("backend must be a MemoryBackend, a DiskBackend or a CompositeBackend")
        return file_tools(self._setup.backend, self._protected())

    def _protected(self) -> list[Path]:
        return [Path(path) for path in (self._setup.policy.path, self._setup.state_dir) if path is not None]


def _is_pinned(tool: Tool) -> bool:
    return bool(getattr(tool, "pin", None))


def _is_from_adk(given: object) -> bool:
    """Ask without importing ADK: if the caller has not, this is none of its objects."""
    for module, name in (("base_tool", "BaseTool"), ("base_toolset", "BaseToolset")):
        loaded = sys.modules.get(f"google.adk.tools.{module}")
        if loaded is not None and isinstance(given, getattr(loaded, name, ())):
            return True
    return False
