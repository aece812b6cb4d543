"""`fetch_url` and `http_request`."""

from camel_deep.tools.base import Tool, Workbench


def web_tools(bench: Workbench) -> list[Tool]:
    return []
