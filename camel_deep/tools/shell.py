"""`execute` and `run_python`."""

from typing import Any

from camel_deep.tools.base import Tool, Workbench


def shell_tools(bench: Workbench, execution: Any) -> list[Tool]:
    return []
