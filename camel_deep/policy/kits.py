"""Which built-in tools a policy switches on. A rule for "*" opens no network and no shell."""

from __future__ import annotations

from collections.abc import Callable

from camel_deep.policy.builtin import TODO_TOOLS
from camel_deep.policy.patterns import Names
from camel_deep.policy.request import ToolFacts
from camel_deep.policy.sandbox import SHELL_TOOLS
from camel_deep.policy.schema import Document

_WEB = ("fetch_url", "http_request")
_IN_FILES = {("edit_lines",): "lines", ("remember",): "remember", TODO_TOOLS: "todo"}
"""Each kit, and the word by which a pattern names it."""


def switched_on(document: Document, has_files: bool = True) -> frozenset[str]:
    """Return the optional tools that load with no word from the host. "browser_*" stands for those."""
    sandbox = document.sandbox is not None
    kits = {
        tuple(SHELL_TOOLS): sandbox or _named(document, tuple(SHELL_TOOLS)),
        ("run_script",): sandbox or _named(document, ("run_script",)),
        _WEB: _named(document, _WEB),
        ("browser_*",): _named(document, ("browser_navigate",)),
        **{
            tools: spelt_out(document, tools[0]) or (has_files and _starred(document, tools))
            for tools in _IN_FILES
        },
    }
    return frozenset(tool for tools, is_on in kits.items() if is_on for tool in tools)


def spelt_out(document: Document, tool: str) -> bool:
    """Say whether a rule names the kit of this tool, which is kept in a file. "read_*" means no todo list."""
    tools, word = next(kit for kit in _IN_FILES.items() if tool in kit[0])
    return _granted_by(document, tools, lambda pattern: word in pattern)


def with_stand_ins(tools: Names | None) -> Names | None:
    """Make a grant that excludes a plain file tool exclude those that do its work, unless it names them."""
    if tools is None:
        return None
    barred = Names(tools.exclude)
    more = [
        name
        for kit, word in _IN_FILES.items()
        for name in kit
        if tools.has(name) and any(barred.has(plain.name) for _, plain in _with_plain_tools(name))
        if not Names(tuple(pattern for pattern in tools.include if word in pattern)).has(name)
    ]
    return Names(tools.include, (*tools.exclude, *more))


def _starred(document: Document, tools: tuple[str, ...]) -> bool:
    """Say whether a "*" grants tools that are kept in files, and they can do no more than the plain ones.

    A policy that takes `write_file` away, or asks before it, must not gain a way round. No grant can
    make this false, since adding one must only widen.
    """
    writers = tuple(name for name in tools if name != "read_todos")
    if not _granted_by(document, writers, lambda pattern: pattern == "*"):
        return False
    return all(_no_freer(document, *pair) for name in tools for pair in _with_plain_tools(name))


def _with_plain_tools(name: str) -> list[tuple[ToolFacts, ToolFacts]]:
    if name == "read_todos":
        return [(ToolFacts(name, effect="read"), ToolFacts("read_file", effect="read"))]
    return [(ToolFacts(name), ToolFacts(plain)) for plain in ("write_file", "edit_file")]


def _no_freer(document: Document, tool: ToolFacts, plain: ToolFacts) -> bool:
    if any(a.has_tool(tool.name) and not a.has_tool(plain.name) for a in document.team.agents.values()):
        return False
    for rule in (rule for rule in document.rules if not rule.grants):
        own, other = rule.selects_tool(tool), rule.selects_tool(plain)
        # One on a path or a class is inherited. One on another argument would miss these tools' arguments.
        if other and (set(rule.args or ()) - {"path"} or not (own or rule.paths or rule.carrying)):
            return False
    return True


def _named(document: Document, tools: tuple[str, ...]) -> bool:
    return _granted_by(document, tools, lambda pattern: pattern != "*")


def _granted_by(document: Document, tools: tuple[str, ...], counts: Callable[[str], bool]) -> bool:
    return any(
        any(map(Names(tuple(filter(counts, rule.tools.include)), rule.tools.exclude).has, tools))
        for rule in document.rules
        if rule.grants and rule.tools
    )
