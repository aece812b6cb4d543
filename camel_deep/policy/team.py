"""The tables `[agent.NAME]`, `[[implies]]` and `[closure]`: who is on the team, and what it must not do."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from camel_deep.policy.errors import closest, did_you_mean, quoted
from camel_deep.policy.patterns import NOTHING, Names, is_glob
from camel_deep.policy.remote import CALL_REMOTE, REMOTE_KEYS, Remote, parse_remote
from camel_deep.policy.sandbox import Mount, mount_words, parse_mounts
from camel_deep.policy.selectors import selector, tool_pattern
from camel_deep.policy.table import Table

ROOT = "main"
READS_UNTRUSTED = "reads:untrusted"
MAX_PROMPT_CHARACTERS = 100_000

_FORMS = {
    "calls": "calls:TOOL",
    "reads": "reads:CLASS",
    "passes": "passes:CLASS:TOOL",
    "steered": "steered:TOOL",
    "releases": "releases:CLASS",
}
_AGENT_KEYS = ("tools", "delegates", "exposed", "mounts", "description", "prompt", "model", *REMOTE_KEYS)
_HOSTS_CHOICE = {
    "model": "pass --model or model=; to limit which models may be used, write [[model]]",
    "prompt": "put it in the task, or pass instruction=",
}


@dataclass(frozen=True)
class Agent:
    """One `[agent.NAME]`."""

    tools: Names | None = None
    """None is every tool."""
    delegates: tuple[str, ...] = ()
    exposed: bool = False
    mounts: tuple[Mount, ...] | None = None
    """None is those of `[sandbox]`."""
    description: str | None = None
    prompt: str | None = None
    model: str | None = None
    remote: Remote | None = None
    line: int | None = field(default=None, compare=False, repr=False)

    def has_tool(self, name: str) -> bool:
        """Say whether the agent has this tool. A rule must still allow each call."""
        return self.tools is None or self.tools.has(name)


@dataclass(frozen=True)
class Implication:
    """One `[[implies]]`: a team that holds all of `when` also holds `gives`."""

    when: tuple[str, ...]
    gives: str
    line: int | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Team:
    """The agents, and what they must not be able to do between them."""

    agents: Mapping[str, Agent] = field(default_factory=dict)
    implies: tuple[Implication, ...] = ()
    forbid: tuple[str, ...] = ()

    def agent(self, name: str) -> Agent:
        """Return an agent's table. Without one it has every tool and no delegates."""
        return self.agents.get(name) or Agent()

    def members(self) -> tuple[str, ...]:
        """Return the root and its transitive delegates, nearest first."""
        found = [ROOT]
        for name in found:
            found += [delegate for delegate in self.agent(name).delegates if delegate not in found]
        return tuple(found)

    def mentioned(self) -> frozenset[str]:
        """Return every capability that an implication needs or that is forbidden."""
        return frozenset(self.forbid).union(*(implication.when for implication in self.implies))


class Derived(NamedTuple):
    """The parts of a capability that follows from the rules."""

    kind: str
    data: str | None = None
    """A class, or "untrusted" after `reads`."""
    tool: str | None = None


def derived(capability: str) -> Derived | None:
    """Take a capability apart. None for a name that only an implication can give."""
    kind, colon, rest = capability.partition(":")
    if not colon or kind not in _FORMS:
        return None
    if kind == "passes":
        data, _, tool = rest.partition(":")
        return Derived(kind, data, tool)
    return Derived(kind, tool=rest) if kind in ("calls", "steered") else Derived(kind, data=rest)


def parse_team(top: Table, classes: frozenset[str]) -> Team:
    """Read the three tables. A name that could never hold is refused: it would forbid nothing."""
    tables = top.tables("implies")
    for table in tables:
        table.only(("when", "gives"))
        for key in ("when", "gives"):
            if key not in table.data:
                table.fail(key, f"{quoted(key)} is missing", 'write when = ["a", "b"] and gives = "c"')
        if table.data["when"] == []:
            table.fail("when", "when is empty", 'list what must hold, such as "reads:private"')
    gives = [_capability(table, "gives", table.text("gives") or "", classes) for table in tables]
    given = frozenset(gives)
    implies = [
        Implication(_needed(table, "when", classes, given), name, table.line())
        for table, name in zip(tables, gives, strict=True)
    ]
    forbid: tuple[str, ...] = ()
    if closure := top.table("closure"):
        closure.only(("forbid",))
        if "forbid" not in closure.data:
            closure.fail("forbid", '"forbid" is missing', 'write forbid = ["NAME"], or remove the table')
        forbid = _needed(closure, "forbid", classes, given)
    return Team(_agents(top), tuple(sorted(set(implies), key=lambda i: (i.gives, i.when))), forbid)


def _agents(top: Table) -> dict[str, Agent]:
    tables = top.table("agent")
    agents = {}
    for name in sorted(tables.data) if tables else ():
        assert tables is not None
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
            help = "use up to 64 ASCII letters, digits, _ and -, and start with a letter"
            tables.fail(name, f"{quoted(name)} cannot name an agent", help)
        if name in _AGENT_KEYS and not isinstance(tables.data[name], dict):
            tables.fail(name, "the agent has no name", f"start its table with [agent.{ROOT}] or [agent.NAME]")
        if table := tables.table(name):
            agents[name] = _agent(table, name, {ROOT, *tables.data})
    return agents


def _agent(table: Table, name: str, known: set[str]) -> Agent:
    table.only(_AGENT_KEYS)
    if remote := parse_remote(table, name == ROOT):
        about = _prose(table, "description")
        return Agent(Names((CALL_REMOTE,)), description=about, remote=remote, line=table.line())
    exposed = bool(table.flag("exposed"))
    if exposed and name == ROOT:
        help = "it must never read untrusted data; delegate that work to an agent with exposed = true"
        table.fail("exposed", "the root cannot be exposed", help)
    for key, option in _HOSTS_CHOICE.items() if name == ROOT else ():
        if key in table.data:
            table.fail(key, f"the root's {key} is not the policy's to give", option)
    delegates = table.texts("delegates", may_be_empty=True) or ()
    for delegate in delegates:
        if delegate not in known:
            help = f"{did_you_mean(delegate, known)}each delegate needs an [agent.NAME] table of its own"
            table.fail("delegates", f"there is no agent {quoted(delegate)}", help)
    tools = NOTHING if table.data.get("tools") == [] else selector(table, "tools", tool_pattern)
    if exposed and tools is not None and not Names(tools.include).has("observe"):
        tools = Names((*tools.include, "observe"), tools.exclude)  # It works by observing and acting in turn.
    return Agent(
        tools=tools,
        delegates=delegates,
        exposed=exposed,
        mounts=parse_mounts(table),
        description=_prose(table, "description"),
        prompt=_prose(table, "prompt"),
        model=table.text("model"),
        line=table.line(),
    )


def _prose(table: Table, key: str) -> str | None:
    text = table.data.get(key)
    if text is not None and not (isinstance(text, str) and 0 < len(text.strip()) <= MAX_PROMPT_CHARACTERS):
        problem = f"{key} must be text of 1 to {MAX_PROMPT_CHARACTERS:,} characters"
        table.fail(key, problem, f'write {key} = "...", or """...""" for several lines')
    return text


def _needed(table: Table, key: str, classes: frozenset[str], given: frozenset[str]) -> tuple[str, ...]:
    names = {_capability(table, key, text, classes) for text in table.texts(key, may_be_empty=True) or ()}
    for name in sorted(names - given):
        if derived(name) is None:
            guess = did_you_mean(name, {*given, *(f"reads:{c}" for c in classes), READS_UNTRUSTED})
            help = f"{guess}name what an [[implies]] gives, or write {', '.join(_FORMS.values())}"
            table.fail(key, f"nothing gives {quoted(name)}, so it would never hold", help)
    return tuple(sorted(names))


def _capability(table: Table, key: str, text: str, classes: frozenset[str]) -> str:
    def refuse(help: str) -> None:
        table.fail(key, f"{quoted(text)} in {key} is not a capability", help)

    if is_glob(text) or text.startswith("!") or "," in text:
        refuse("it takes exact names, not patterns: list each one, in quotes of its own")
    if not text.isprintable() or any(part != part.strip() for part in text.split(":")):
        refuse("remove the space or the invisible character")
    parts = derived(text)
    if parts is None:
        kind, colon, _ = text.partition(":")
        if colon and (meant := closest(kind, _FORMS)):
            refuse(f"did you mean {_FORMS[meant]}?")
        return text
    if parts.data == "" or (parts.tool is not None and not re.fullmatch(r"[\w.:-]+", parts.tool)):
        refuse(f"write {_FORMS[parts.kind]}")
    if parts.data is not None and parts.data not in classes and text != READS_UNTRUSTED:
        if parts.data == "untrusted":
            refuse("untrusted is not a class; for a tool that admits untrusted arguments, write steered:TOOL")
        # Host code may add classes of its own, so only a near miss is an error. `verify` warns of the rest.
        known = classes | {"untrusted"} if parts.kind == "reads" else classes
        if guess := did_you_mean(parts.data, known):
            help = f"{guess}if not, give it to a source, or add classes = [{quoted(parts.data)}] at the top"
            table.fail(key, f"{key} names the class {quoted(parts.data)}, which nothing declares", help)
    return text.removesuffix(parts.tool) + tool_pattern(parts.tool) if parts.tool else text


def capability_words(capability: str) -> str:
    """Render a capability, to follow "can"."""
    match derived(capability):
        case Derived("calls", _, tool):
            return f"call {tool}"
        case Derived("reads", data, _):
            return f"read {data} data"
        case Derived("passes", data, tool):
            return f"pass {data} data to {tool}"
        case Derived("steered", _, tool):
            return f"give {tool} untrusted arguments"
        case Derived("releases", data, _):
            return f"release {data} data"
    return f"reach {quoted(capability)}"


def team_words(team: Team) -> list[str]:
    """Render the agents and what is forbidden."""
    members = team.members()
    lines = ["Agents:"] if team.agents else []
    for name in sorted({ROOT, *team.agents}, key=lambda n: (n != ROOT, n)) if team.agents else ():
        facts = _agent_words(team.agent(name))
        facts += [] if name in members else ["no agent of the team delegates to it"]
        lines.append(f"- {name}: {'; '.join(facts)}.")
    for implication in team.implies:
        needs = " and ".join(map(capability_words, implication.when))
        lines.append(f"A team that can {needs} can {capability_words(implication.gives)}.")
    if team.forbid:
        lines.append(f"The team may not start if it can {' or '.join(map(capability_words, team.forbid))}.")
    return lines


def _agent_words(agent: Agent) -> list[str]:
    if agent.remote is not None:
        unless = " unless it signs another label" if agent.remote.keys else ""
        return [f"is remote, so a task goes to it by {CALL_REMOTE}", f"its replies are untrusted{unless}"]
    include, exclude = (agent.tools.include, agent.tools.exclude) if agent.tools else (("*",), ())
    tools = "every tool" if "*" in include else ", ".join(include) or "no tool"
    facts = [f"has {tools} (except {', '.join(exclude)})" if exclude else f"has {tools}"]
    if agent.delegates:
        facts.append(f"delegates to {', '.join(agent.delegates)}")
    if agent.exposed:
        facts.append("is exposed, so it may read untrusted data and all that it does is untrusted")
    if agent.mounts is not None:
        facts.append(f"its commands see {mount_words(agent.mounts)}")
    if agent.model is not None:
        facts.append(f"plans with the model {agent.model}")
    return facts
