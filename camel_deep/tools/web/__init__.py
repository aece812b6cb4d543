"""`fetch_url` and `http_request`."""

from camel_deep.tools.base import Tool, Workbench


def web_tools(bench: Workbench) -> list[Tool]:
    """Return the web tools. They hold no connection between calls."""
    from camel_deep.tools.web.toolset import tools_for

    return tools_for(bench)
