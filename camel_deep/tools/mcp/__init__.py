"""The tools of MCP servers."""

from camel_deep.tools.base import Tool, Workbench


def mcp_tools(bench: Workbench) -> list[Tool]:
    """Return the pinned tools of the policy's servers, none of which starts yet. Raises PolicyError."""
    from camel_deep.tools.mcp.declared import declared_in
    from camel_deep.tools.mcp.server import tools_of

    owners: dict[str, str] = {}
    tools: list[Tool] = []
    for declared in declared_in(bench.policy):
        for tool in tools_of(declared, bench):
            if (owner := owners.setdefault(tool.name, declared.name)) != declared.name:
                problem = f"it has a tool named {tool.name}, and so has the server {owner}"
                raise declared.fail(problem, "give one of them another prefix")
            tools.append(tool)
    return tools
