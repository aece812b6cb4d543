"""Which built-in tools beyond the file tools a run has. Each kit is imported only if it is wanted."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from camel_deep.policy.kits import switched_on
from camel_deep.tools.base import Tool, Workbench


class KitOptions(NamedTuple):
    """The caller's `execution=` and `browser=`."""

    execution: Any = None
    browser: Any = None


def built_in_tools(bench: Workbench, options: KitOptions, taken: Collection[str]) -> list[Tool]:
    """A host tool keeps its name, so a later release can add a built-in one without breaking a program."""
    document = bench.policy._document
    on = switched_on(document, has_files=bench.backend is not None)
    tools = _file_kits(bench, on)
    if options.execution is not None or "execute" in on:
        from camel_deep.tools.shell import shell_tools

        tools += shell_tools(bench, options.execution)
    if "fetch_url" in on:
        from camel_deep.tools.web import web_tools

        tools += web_tools(bench)
    if options.browser is not None or "browser_*" in on:
        from camel_deep.tools.browser import browser_tools

        tools += browser_tools(bench, options.browser)
    tools = [tool for tool in tools if tool.name not in taken]
    if document.servers:
        from camel_deep.tools.mcp import mcp_tools

        tools += mcp_tools(bench)
    return tools


def _file_kits(bench: Workbench, on: Collection[str]) -> list[Tool]:
    backend = bench.backend
    lines = backend is not None and "edit_lines" in on
    # A recorded run may go on in another process, where a list that was kept in memory would be empty.
    todos = (backend is not None or bench.state_dir is None) and "read_todos" in on
    if not (lines or todos):
        return []
    from camel_deep.tools.files import MemoryBackend
    from camel_deep.tools.files.guard import Guard
    from camel_deep.tools.files.lines import EDIT_LINES
    from camel_deep.tools.files.rewriting import make_tool
    from camel_deep.tools.todos import TODOS

    backend = backend or MemoryBackend()
    guard = Guard(backend, bench.protected)
    return [make_tool(spec, backend, guard) for spec in [EDIT_LINES] * lines + [*TODOS] * todos]
