"""Which built-in tools beyond the file tools a run has. Each kit is imported only if it is wanted."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from camel_deep.policy.builtin import TODO_TOOLS
from camel_deep.policy.patterns import Names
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
    tools = _file_kits(bench)
    if has_shell(document, options.execution, _SHELL):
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


def _file_kits(bench: Workbench) -> list[Tool]:
    document, backend = bench.policy.document, bench.backend
    lines = backend is not None and spelt_out(document, ("edit_lines",), "lines")
    # A recorded run may go on in another process, where a list that was kept in memory would be empty.
    todos = (backend is not None or bench.state_dir is None) and spelt_out(document, TODO_TOOLS, "todo")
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


def has_shell(document: Document, execution: Any, tools: tuple[str, ...]) -> bool:
    """Say whether the policy or the caller asks for these tools, which run in the sandbox."""
    return document.sandbox is not None or execution is not None or _names(document, tools)


def spelt_out(document: Document, tools: tuple[str, ...], word: str) -> bool:
    """Say whether a rule grants one of the tools by a pattern with `word`. "read_*" means no todo list."""
    return _granted_by(document, tools, lambda pattern: word in pattern)


def _names(document: Document, tools: tuple[str, ...]) -> bool:
    """A "*" speaks of the tools that the host gave. It opens no network and no shell."""
    return _granted_by(document, tools, lambda pattern: pattern != "*")


def _granted_by(document: Document, tools: tuple[str, ...], counts: Callable[[str], bool]) -> bool:
    return any(
        any(map(Names(tuple(filter(counts, rule.tools.include)), rule.tools.exclude).has, tools))
        for rule in document.rules
        if rule.grants and rule.tools
    )
