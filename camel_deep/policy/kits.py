"""Which built-in tools a policy switches on. A rule for "*" speaks only of the tools that are there."""

from __future__ import annotations

from collections.abc import Callable

from camel_deep.policy.builtin import TODO_TOOLS
from camel_deep.policy.patterns import Names
from camel_deep.policy.sandbox import SHELL_TOOLS
from camel_deep.policy.schema import Document

_WEB = ("fetch_url", "http_request")


def switched_on(document: Document) -> frozenset[str]:
    """Return the optional tools that load with no word from the host. "browser_*" stands for those."""
    sandbox = document.sandbox is not None
    kits = {
        tuple(SHELL_TOOLS): sandbox or _named(document, tuple(SHELL_TOOLS)),
        ("run_script",): sandbox or _named(document, ("run_script",)),
        _WEB: _named(document, _WEB),
        ("browser_*",): _named(document, ("browser_navigate",)),
        ("edit_lines",): _spelt_out(document, ("edit_lines",), "lines"),
        ("remember",): _spelt_out(document, ("remember",), "remember"),
        TODO_TOOLS: _spelt_out(document, TODO_TOOLS, "todo"),
    }
    return frozenset(tool for tools, is_on in kits.items() if is_on for tool in tools)


def _spelt_out(document: Document, tools: tuple[str, ...], word: str) -> bool:
    """Say whether a rule grants one of the tools by a pattern with `word`. "read_*" means no todo list."""
    return _granted_by(document, tools, lambda pattern: word in pattern)


def _named(document: Document, tools: tuple[str, ...]) -> bool:
    return _granted_by(document, tools, lambda pattern: pattern != "*")


def _granted_by(document: Document, tools: tuple[str, ...], counts: Callable[[str], bool]) -> bool:
    return any(
        any(map(Names(tuple(filter(counts, rule.tools.include)), rule.tools.exclude).has, tools))
        for rule in document.rules
        if rule.grants and rule.tools
    )
