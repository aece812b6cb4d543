"""The tools of MCP servers."""

from camel_deep.tools.base import Tool, Workbench


def mcp_tools(bench: Workbench) -> list[Tool]:
    return []
