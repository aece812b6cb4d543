"""Makes tools from ADK tools and toolsets. Only a run that is given one imports this."""

from __future__ import annotations

import re
import sys
from collections.abc import Awaitable, Callable
from inspect import Signature
from typing import Any

from google.adk.agents import BaseAgent, InvocationContext
from google.adk.sessions import InMemorySessionService, Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_context import ToolContext

from camel_deep.policy import ToolFacts
from camel_deep.tools.base import Tool, ToolRun, Workbench
from camel_deep.tools.functions import ContextFactory, check_name, defaults_of, function_tool
from camel_deep.tools.schemas import Schema

_NEEDS_CONFIRMATION = (
    "asks for confirmation through ADK, which a plan cannot give: drop require_confirmation, "
    "and name the tool in an [[ask]] rule"
)


def adk_tools(
    given: BaseTool | BaseToolset,
    context: ContextFactory,
    wait: Callable[[Awaitable[Any]], Any],
    bench: Workbench,
) -> list[Tool]:
    """Describe one ADK tool, or all that a toolset holds. Raises ValueError for one that is not safe."""
    if is_mcp_toolset(given):
        from camel_deep.tools.mcp.server import tools_of
        from camel_deep.tools.mcp.toolset import declared_by

        return tools_of(declared_by(given, bench.policy, context, wait), bench)
    _refuse_mcp(given)
    listed = wait(given.get_tools_with_prefix(context())) if isinstance(given, BaseToolset) else [given]
    return [_tool(tool, context) for tool in listed]


def standalone_context(run: str) -> ContextFactory:
    """Give tools a context outside any ADK runner: an empty session that lasts for the run."""
    invocation = InvocationContext(
        session_service=InMemorySessionService(),
        invocation_id=run,
        agent=BaseAgent(name="main"),
        session=Session(id=run, app_name="camel_deep", user_id="user"),
    )
    return lambda: ToolContext(invocation)


def is_mcp_toolset(given: object) -> bool:
    """Ask without importing `mcp`: if the caller has not, this is no `McpToolset`."""
    module = sys.modules.get("google.adk.tools.mcp_tool.mcp_toolset")
    return isinstance(given, getattr(module, "McpToolset", ()))


def _refuse_mcp(given: object) -> None:
    for kind in type(given).__mro__:
        if kind.__module__.startswith("google.adk.") and re.search("mcp|toolbox", kind.__module__):
            # Its name is the server's text too, so only the class is named.
            raise ValueError(
                f"{type(given).__name__} is not supported: an MCP server writes its tools' names and "
                "descriptions, and the planner must read nothing that an attacker could write. "
                "Name the server in the policy or pass an McpToolset, so that it can be pinned"
            )


def _tool(tool: BaseTool, context: ContextFactory) -> Tool:
    _refuse_mcp(tool)
    name = check_name(tool.name)
    if any(kind.__name__ in ("AgentTool", "TransferToAgentTool") for kind in type(tool).__mro__):
        raise ValueError(
            f"the tool {name} hands work to another agent, whose calls would not pass the gate: "
            "give that agent's tools to this one instead"
        )
    if tool.is_long_running:
        raise ValueError(f"the tool {name} is long-running: use an async function that awaits the result")
    if getattr(tool, "_require_confirmation", False) is not False:
        raise ValueError(f"the tool {name} {_NEEDS_CONFIRMATION}")
    if type(tool) is FunctionTool:
        # Its wrapper would convert arguments after the policy had judged them.
        return function_tool(tool.func, context, name, tool.description)
    return _declared_tool(tool, context)


def _declared_tool(tool: BaseTool, context: ContextFactory) -> Tool:
    declaration = tool._get_declaration()
    if declaration is None:
        raise ValueError(
            f"the tool {tool.name} runs inside a model, where the gate cannot see it: use a function instead"
        )
    schema = declaration.parameters_json_schema or {}
    if not schema and declaration.parameters is not None:
        schema = declaration.parameters.model_dump(mode="json", exclude_none=True)
    declared = Schema(schema, tool.name, records=False)
    parameters = declared.parameters()

    async def invoke(args: dict[str, Any], tool_context: ToolContext) -> Any:
        if await tool.check_require_confirmation(args, tool_context):
            raise PermissionError(f"the tool {tool.name} {_NEEDS_CONFIRMATION}")
        return await tool.run_async(args=args, tool_context=tool_context)

    def run(call: ToolRun) -> Any:
        args = {wire: call.arguments[parameter.name] for wire, parameter in parameters.items()}
        return invoke({k: v for k, v in args.items() if v is not None or k in declared.required}, context())

    signature = Signature(list(parameters.values()), return_annotation=Any)
    facts = ToolFacts(tool.name, defaults_of(parameters.values()))
    return Tool(tool.name, tool.description or "", signature, facts, run)
