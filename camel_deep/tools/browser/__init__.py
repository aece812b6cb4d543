"""The browser tools."""

from typing import Any

from camel_deep.tools.base import Tool, Workbench


def browser_tools(bench: Workbench, config: Any) -> list[Tool]:
    return []
