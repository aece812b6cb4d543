"""Reads an ADK `McpToolset` as a declaration. Its own client is never used, so ours sets the limits."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from google.adk.tools.mcp_tool.mcp_session_manager import SseConnectionParams
from google.adk.tools.mcp_tool.mcp_toolset import McpToolset

from camel_deep.policy import Policy
from camel_deep.policy.servers import Server
from camel_deep.tools.functions import ContextFactory
from camel_deep.tools.mcp.declared import Declared, inherited_environment, server_error, with_program
from camel_deep.tools.mcp.endpoints import Endpoint, Remote, Stdio

_UNSUPPORTED = {
    "require_confirmation": "name its tools in an [[ask]] rule",
    "sampling_callback": "a server may not reach a model",
    "elicitation_callback": "a server may not question the user",
    "use_mcp_resources": "a server's list of resources cannot be pinned",
}


def declared_by(
    toolset: Any, policy: Policy, context: ContextFactory, wait: Callable[[Awaitable[Any]], Any]
) -> Declared:
    """Raises ValueError for a setting that would not be honoured."""
    _check_settings(toolset)
    prefix, connection = toolset.tool_name_prefix or "", toolset.connection_params
    name = prefix or "toolset"
    server = policy._document.servers.get(name, Server())
    if server.command or server.url:
        help = "give the toolset another tool_name_prefix"
        raise server_error(name, server, policy, "it is both in the policy and a toolset", help)
    server = replace(server, prefix=prefix, tools=tuple(toolset.tool_filter or ()) or None)
    if "timeout" in connection.model_fields_set:
        server = replace(server, timeout=max(server.timeout, connection.timeout))
    endpoint: Endpoint | None
    if hasattr(connection, "url"):
        headers = {key: str(value) for key, value in (connection.headers or {}).items()}
        endpoint = Remote(
            connection.url, "sse" if isinstance(connection, SseConnectionParams) else "http", headers
        )
        secrets = tuple(value.rpartition(" ")[2] for value in headers.values())
    else:
        given = getattr(connection, "server_params", connection)
        env, secrets = inherited_environment() | (given.env or {}), tuple((given.env or {}).values())
        endpoint = with_program(Stdio([given.command, *given.args], env, os.path.abspath(given.cwd or ".")))
        if endpoint is None:
            raise ValueError(f"the McpToolset {name} cannot start: there is no program {given.command!r}")

    def late_headers() -> Any:
        return (
            wait(toolset._build_headers(context())) if toolset.header_provider or toolset.auth_scheme else {}
        )

    return Declared(name, server, policy, endpoint, secrets, late_headers, from_host=True)


def _check_settings(toolset: Any) -> None:
    for setting, why in _UNSUPPORTED.items():
        if getattr(toolset, f"_{setting}"):
            raise ValueError(f"an McpToolset cannot have {setting}: {why}")
    if callable(toolset.tool_filter):
        raise ValueError("an McpToolset's tool_filter must be a list of names, since the tools are pinned")
    if any(
        getattr(type(toolset), name) is not getattr(McpToolset, name)
        for name in ("get_tools", "get_tools_with_prefix")
    ):
        raise ValueError(f"{type(toolset).__name__} chooses its own tools: pass a plain McpToolset")
    if "httpx_client_factory" in toolset.connection_params.model_fields_set:
        raise ValueError("an McpToolset cannot have httpx_client_factory: use headers or header_provider")
