"""The tools and agents to reason about: those that are known, and one to stand for each kind of other."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import translate
from typing import Any

from camel_deep.policy import REQUIRED, Effect, ToolFacts
from camel_deep.policy.match import takes
from camel_deep.policy.patterns import Names, is_glob
from camel_deep.policy.sandbox import SHELL_TOOLS
from camel_deep.policy.schema import COMMAND, OTHER_ARGUMENTS, Document, Rule, Source, ToolNote
from camel_deep.policy.team import derived
from camel_deep.verify.automata import other_names


def _tool(name: str, effect: Effect, required: str, **defaults: Any) -> ToolFacts:
    parameters = dict.fromkeys(required.split(), REQUIRED) | defaults
    paths, hosts = ((key,) if key in parameters else () for key in ("path", "url"))
    return ToolFacts(name, parameters, effect, paths, hosts, lists=name in ("ls", "glob", "grep"))


COMMAND_TOOLS = (*SHELL_TOOLS, "run_script")
_TODOS = "/todo.md"
KEPT_IN_FILES = (
    _tool("edit_lines", "write", "path edits"),
    _tool("remember", "write", "text", path="/AGENTS.md"),
    _tool("read_todos", "read", "", path=_TODOS),
    _tool("write_todos", "write", "todos", path=_TODOS),
    _tool("add_todo", "write", "content", priority="medium", category="", path=_TODOS),
    _tool("update_todo", "write", "id", content=None, status=None, priority=None, category=None, path=_TODOS),
    _tool("complete_todo", "write", "id", path=_TODOS),
    _tool("clear_todos", "write", "", completed_only=False, path=_TODOS),
)
FILE_TOOLS = (
    _tool("read_file", "read", "path", offset=0, limit=None),
    _tool("ls", "read", "", path="/"),
    _tool("glob", "read", "pattern", path="/"),
    _tool("grep", "read", "pattern", path="/", glob=None),
    _tool("write_file", "write", "path content", overwrite=False),
    _tool("edit_file", "write", "path old_string new_string", replace_all=False),
    _tool("delete_file", "write", "path"),
    *KEPT_IN_FILES,
)
BUILT_IN = {
    facts.name: facts
    for facts in (
        *FILE_TOOLS,
        _tool("extract", "read", "question data", schema=str),
        _tool("observe", "read", "value"),
        _tool("execute", "write", "command"),
        _tool("run_python", "write", "code"),
        _tool("run_script", "write", "skill script", args=None),
        _tool("use_skill", "read", "name", file="SKILL.md"),
        _tool("read_reference", "read", "skill reference"),
        _tool("browser_navigate", "write", "url"),
        _tool("browser_navigate_back", "write", ""),
        _tool("browser_click", "write", "target"),
        _tool("browser_type", "write", "target text", submit=False),
        _tool("browser_select_option", "write", "target values"),
        _tool("browser_fill_form", "write", "fields"),
        _tool("browser_snapshot", "read", ""),
        _tool("browser_take_screenshot", "read", "", full_page=False),
        _tool("call_remote", "write", "url instructions inputs"),
        _tool("fetch_url", "read", "url", raw=False),
        _tool("http_request", "write", "url", method="GET", headers=None, params=None, data=None, json=None),
    )
}
"""A copy, since loading the tools would load a browser and a sandbox. A test holds it to the real ones."""


@dataclass(frozen=True)
class Shape:
    """What is known of a tool."""

    facts: ToolFacts
    """Without what `[tool.NAME]` adds."""
    known: bool = True
    """If not, the tool has whichever arguments the rules name, with any defaults, and maybe more."""
    stands_in: bool = False
    """Its name is an example of the names that no table spells out."""
    loose_paths: bool = False
    """A call may have paths that are in none of its arguments."""
    loose_hosts: bool = False

    @property
    def name(self) -> str:
        return self.facts.name

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of `BUILT_IN`, and not a host's tool with the same name."""
        ours = BUILT_IN.get(self.name)
        return self.known and ours is not None and self.facts == ours

    @property
    def is_shell(self) -> bool:
        return self.is_built_in and self.name in COMMAND_TOOLS

    def under(self, document: Document) -> ToolFacts:
        """Return the facts as `Policy._describe_tool` gives them."""
        facts, note = self.facts, document.tools.get(self.name)
        if note is None:
            return facts
        paths, hosts = (tuple(dict.fromkeys(n)) for n in (facts.paths + note.paths, facts.hosts + note.hosts))
        return replace(facts, effect=note.effect or facts.effect, paths=paths, hosts=hosts)


def loaded_shape(facts: ToolFacts) -> Shape:
    """Describe a tool whose facts are known."""
    # A browser's call has the host of the page that is open.
    return Shape(
        facts,
        loose_hosts=facts.name.startswith("browser_")
        and facts == BUILT_IN.get(facts.name)
        and not facts.hosts,
    )


def arguments_named(rule: Rule) -> list[str]:
    names = [*(rule.args or ()), *(rule.once_per or ()), *([COMMAND] if rule.programs else [])]
    return [name for name in names if name != OTHER_ARGUMENTS]


class Index:
    """Finds the names that a selector selects, without trying each."""

    def __init__(self, names: Iterable[str]) -> None:
        self._places = {name: place for place, name in enumerate(dict.fromkeys(names))}
        self._globs: dict[str, list[str]] = {}

    def selected(self, selector: Names | None) -> list[str]:
        if selector is None:
            return list(self._places)
        found = self._matching(selector.include) - self._matching(selector.exclude)
        return sorted(found, key=self._places.__getitem__)

    def _matching(self, patterns: tuple[str, ...]) -> set[str]:
        for glob in patterns:
            if is_glob(glob) and glob not in self._globs:
                self._globs[glob] = list(filter(re.compile(translate(glob)).match, self._places))
        return {name for glob in patterns for name in self._globs.get(glob, [glob]) if name in self._places}


def rules_by_tool(document: Document, names: Iterable[str]) -> dict[str, list[Rule]]:
    """Return the rules whose `tools` select each name."""
    found: dict[str, list[Rule]] = {name: [] for name in names}
    index = Index(found)
    for rule in document.rules:
        for name in index.selected(rule.tools):
            found[name].append(rule)
    return found


def every_name(selectors: Iterable[Names | None], spelt: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return the names that are spelt out, and one for each kind of other that the selectors tell apart."""
    patterns = [p for selector in selectors if selector for p in (*selector.include, *selector.exclude)]
    names = dict.fromkeys([*spelt, *sorted(pattern for pattern in patterns if not is_glob(pattern))])
    return list(names), other_names(patterns, names)


def every_agent(documents: Sequence[Document]) -> list[str]:
    """Return the agents that are named, and one for each kind of other that the rules tell apart."""
    spelt = [name for document in documents for name in (*document.team.members(), *document.team.agents)]
    named, others = every_name((rule.agents for document in documents for rule in document.rules), spelt)
    return named + others


def acting_agents(old: Document, new: Document) -> list[str]:
    """Return who can act under `new`. A host can add agents only to a policy with no `[agent]` table."""
    return list(new.team.members()) if new.team.agents else every_agent([old, new])


def every_shape(documents: Sequence[Document]) -> list[Shape]:
    """Return shapes that between them cover every tool that a host could load."""
    named, others = every_name(
        (selector for document in documents for selector in _tool_selectors(document)),
        [*BUILT_IN, "task", *(name for document in documents for name in _tools_spelt(document))],
    )
    by_tool = [rules_by_tool(document, named + others) for document in documents]
    return [
        shape
        for name in named + others
        for shape in _shapes(name, name in others, documents, [r for rules in by_tool for r in rules[name]])
    ]


def _tool_selectors(document: Document) -> Iterator[Names | None]:
    yield from (rule.tools for rule in document.rules)
    yield from (source.tools for source in document.sources)
    yield from (release.tools for release in document.releases)
    yield from (agent.tools for agent in document.team.agents.values())


def _tools_spelt(document: Document) -> Iterator[str]:
    yield from document.tools
    yield from sorted(p.tool for p in map(derived, document.team.mentioned()) if p and p.tool)


def _singles_out(tools: Names | None, name: str) -> bool:
    return tools is not None and "*" not in tools.include and tools.has(name)


def _shapes(name: str, stands_in: bool, documents: Sequence[Document], rules: list[Rule]) -> Iterator[Shape]:
    notes = [document.tools.get(name, ToolNote()) for document in documents]
    ours = BUILT_IN.get(name)
    if ours is not None and all(takes(ours, n) for note in notes for n in note.paths + note.hosts):
        yield loaded_shape(ours)
        # An argument that the built-in tool lacks means that a host's tool has its name.
        if all(takes(ours, n) for rule in rules if rule.tools for n in arguments_named(rule)):
            return
    # A rule that speaks of a tool's paths or hosts is taken at its word, though no [tool.NAME] backs it.
    sources = [source for document in documents for source in document.sources]
    tables: list[Rule | Source] = [rule for rule in rules if rule.grants or _singles_out(rule.tools, name)]
    tables += [source for source in sources if _singles_out(source.tools, name)]
    paths = any(table.paths for table in tables) and not any(note.paths for note in notes)
    hosts = any(table.hosts for table in tables) and not any(note.hosts for note in notes)
    yield Shape(ToolFacts(name), False, stands_in, paths, hosts)
