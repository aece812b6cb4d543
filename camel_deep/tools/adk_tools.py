"""Makes tools from ADK tools and toolsets. Only a run that is given one imports this."""

from __future__ import annotations

import keyword
import re
from collections.abc import Awaitable, Callable
from inspect import Parameter, Signature
from types import GenericAlias
from typing import Any, Literal, Union

from google.adk.agents import BaseAgent, InvocationContext
from google.adk.sessions import InMemorySessionService, Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_context import ToolContext

from camel_deep.policy import ToolFacts
from camel_deep.tools.base import Tool, ToolRun
from camel_deep.tools.functions import ContextFactory, check_name, defaults_of, function_tool

_JSON_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "object": dict, "null": None}
_NEEDS_CONFIRMATION = (
    "asks for confirmation through ADK, which a plan cannot give: drop require_confirmation, "
    "and name the tool in an [[ask]] rule"
)


def adk_tools(
    given: BaseTool | BaseToolset,
    context: ContextFactory,
    wait: Callable[[Awaitable[Any]], Any],
    bench: Any = None,
) -> list[Tool]:
    """Describe one ADK tool, or all that a toolset holds. Raises ValueError for one that is not safe."""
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


def _refuse_mcp(given: object) -> None:
    for kind in type(given).__mro__:
        if kind.__module__.startswith("google.adk.") and re.search("mcp|toolbox", kind.__module__):
            # Its name is the server's text too, so only the class is named.
            raise ValueError(
                f"{type(given).__name__} is not supported: an MCP server writes its tools' names and "
                "descriptions, and the planner must read nothing that an attacker could write. "
                "Call the server from a typed function of your own"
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
    properties, required = schema.get("properties") or {}, schema.get("required") or ()
    wire_names = {_identifier(name): name for name in properties}
    if len(wire_names) < len(properties):
        raise ValueError(f"two parameters of the tool {tool.name} have the same name in Python: rename one")
    parameters = [
        Parameter(
            name,
            Parameter.POSITIONAL_OR_KEYWORD,
            default=Parameter.empty if wire in required else _default(properties[wire]),
            annotation=_annotation(properties[wire]),
        )
        for name, wire in sorted(wire_names.items(), key=lambda names: names[1] not in required)
    ]

    async def invoke(args: dict[str, Any], tool_context: ToolContext) -> Any:
        if await tool.check_require_confirmation(args, tool_context):
            raise PermissionError(f"the tool {tool.name} {_NEEDS_CONFIRMATION}")
        return await tool.run_async(args=args, tool_context=tool_context)

    def run(call: ToolRun) -> Any:
        args = {wire_names[name]: value for name, value in call.arguments.items()}
        return invoke({k: v for k, v in args.items() if v is not None or k in required}, context())

    facts = ToolFacts(tool.name, defaults_of(parameters))
    return Tool(tool.name, tool.description or "", Signature(parameters, return_annotation=Any), facts, run)


def _identifier(name: str) -> str:
    name = re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_")
    if not name or name[0].isdigit():
        return f"arg_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


def _default(schema: Any) -> Any:
    return schema.get("default") if isinstance(schema, dict) else None


def _annotation(schema: Any) -> Any:
    """Return the Python type for a JSON schema, in its standard spelling or in Gemini's."""
    if not isinstance(schema, dict):
        return Any
    kind = schema.get("type")
    if schema.get("nullable"):
        return _annotation({"anyOf": [{**schema, "nullable": False}, {"type": "null"}]})
    if isinstance(kind, list):
        return _annotation({"anyOf": [{**schema, "type": each} for each in kind]})
    if choices := schema.get("anyOf") or schema.get("any_of") or schema.get("oneOf"):
        return Union[tuple(map(_annotation, choices))]  # noqa: UP007
    kind = str(kind).lower()
    if kind == "string" and schema.get("enum"):
        return Literal[tuple(schema["enum"])]
    if kind == "array":
        return GenericAlias(list, _annotation(schema.get("items")))
    return _JSON_TYPES.get(kind, Any)
