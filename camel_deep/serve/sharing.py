"""Refuses a shared backend in which one caller could write what another's run trusts.

A caller's text is trusted, so no label would set it apart from the host's own files.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from camel_deep.policy import Policy, ToolFacts
from camel_deep.policy.builtin import TODO_TOOLS
from camel_deep.policy.errors import quoted
from camel_deep.policy.patterns import Paths, is_glob
from camel_deep.policy.region import Region, glob_within
from camel_deep.policy.schema import Document, Rule
from camel_deep.tools import memory, todos

_READERS = ("read_file", "ls", "glob", "grep", TODO_TOOLS[0])
_WRITERS = ("write_file", "edit_file", "edit_lines", "delete_file")
_EVERYWHERE = Paths(("/**",))


def check_shared(policy: Policy, memory_files: tuple[str, ...]) -> None:
    """Raise ValueError, which names the rule. A command cannot write a trusted path under any rule."""
    document = policy._document
    own = (name for name, note in document.tools.items() if note.paths and note.effect != "read")
    places = dict.fromkeys([*_WRITERS, *own], _EVERYWHERE.include)
    places |= dict.fromkeys(TODO_TOOLS[1:], (todos.PATH,))
    places["remember"] = memory_files or (memory.DEFAULT_PATH,)
    for (name, reach), rule, trusted in product(places.items(), document.rules, _trusted(document)):
        tool = ToolFacts(name)
        is_reviewed = rule.not_requester or rule.approvers is not None
        if not (rule.grants and rule.selects_tool(tool)) or is_reviewed:
            continue
        granted = rule.paths or _EVERYWHERE
        spared = [*trusted.exclude, *granted.exclude, *_denied(document, tool)]
        for globs in product(trusted.include, granted.include, reach):
            if _may_meet(globs) and not any(glob_within(*pair) for pair in product(globs, spared)):
                raise ValueError(_refusal(rule, name, globs[0]))


def _trusted(document: Document) -> Iterator[Paths]:
    readers = [*_READERS, *(name for name, note in document.tools.items() if note.paths)]
    distrusted = [
        pattern
        for source in document.sources
        if source.trusted is False and source.paths and not source.paths.exclude
        if not (source.tools or source.hosts or source.fields)
        for pattern in source.paths.include
    ]
    for source in document.sources:
        if source.trusted and not source.hosts and (not source.tools or any(map(source.tools.has, readers))):
            paths = source.paths or _EVERYWHERE
            yield Paths(paths.include, (*paths.exclude, *distrusted))


def _denied(document: Document, tool: ToolFacts) -> Iterator[str]:
    for rule in document.rules:
        always = rule.kind == "deny" and not (rule.agents or rule.hosts or rule.carrying or rule.args)
        if always and rule.selects_tool(tool) and not (paths := rule.paths or _EVERYWHERE).exclude:
            yield from paths.include


def _may_meet(globs: tuple[str, ...]) -> bool:
    regions = (Region.of("/", glob) if is_glob(glob) else Region.only(glob) for glob in globs)
    return all(region.may_meet(glob) for region, glob in product(regions, globs))


def _refusal(rule: Rule, tool: str, trusted: str) -> str:
    return (
        f"rule {quoted(rule.name)} lets one caller change {quoted(trusted)} with {tool}, and every caller's "
        "run trusts that path in the shared workspace\n"
        'help: add a [[deny]] with that path and effect = "write", or make it an [[ask]] with approvers\n'
        "help: or give backend= a function, which picks each caller's files"
    )
