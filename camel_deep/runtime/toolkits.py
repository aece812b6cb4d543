"""Which built-in tools beyond the file tools a run has. Each kit is imported only if it is wanted."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from camel_deep.policy.schema import Document
from camel_deep.tools.base import Tool, Workbench

_SHELL = ("execute", "run_python")
_WEB = ("fetch_url", "http_request")
_BROWSER = ("browser_navigate",)


class KitOptions(NamedTuple):
    """The caller's `execution=` and `browser=`."""

    execution: Any = None
    browser: Any = None


def built_in_tools(bench: Workbench, options: KitOptions, taken: Collection[str]) -> list[Tool]:
    """A host tool keeps its name, so a later release can add a built-in one without breaking a program."""
    document = bench.policy.document
    tools: list[Tool] = []
    if document.sandbox is not None or options.execution is not None or _names(document, _SHELL):
        from camel_deep.tools.shell import shell_tools

        tools += shell_tools(bench, options.execution)
    if _names(document, _WEB):
        from camel_deep.tools.web import web_tools

        tools += web_tools(bench)
    if options.browser is not None or _names(document, _BROWSER):
        from camel_deep.tools.browser import browser_tools

        tools += browser_tools(bench, options.browser)
    tools = [tool for tool in tools if tool.name not in taken]
    if document.servers:
        from camel_deep.tools.mcp import mcp_tools

        tools += mcp_tools(bench)
    return tools


def _names(document: Document, tools: tuple[str, ...]) -> bool:
    """A rule for "*" speaks of the tools that the host gave. It opens no network and no shell."""
    return any(
        rule.grants and rule.tools and "*" not in rule.tools.include and any(map(rule.tools.has, tools))
        for rule in document.rules
    )
