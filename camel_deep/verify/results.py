"""`policy/sources.py` as formulas: what the sources say of a tool's result."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Literal

from camel_deep.paths import fold_path
from camel_deep.policy.patterns import is_glob
from camel_deep.policy.release import release_of
from camel_deep.policy.schema import PRIVATE, Document, Rule, Source
from camel_deep.policy.team import READS_UNTRUSTED
from camel_deep.verify import values
from camel_deep.verify.encoding import Encoding, some
from camel_deep.verify.formula import Formula, any_of, both, either, no
from camel_deep.verify.shapes import FILE_TOOLS, Shape
from camel_deep.verify.slots import Holder

Grant = Literal["trusted", "public", "lookup"]
Holds = Callable[[Formula], Formula]
"""Says that there is a path, or a host, and that it passes a test."""

_OWN_SOURCES_ONLY = ("read_file", "ls", "glob", "write_file", "delete_file")
_GREP_FIELDS = ("path", "line", "text")


class Place:
    """One path and one host, either of which may be missing."""

    def __init__(self, path: Holds, host: Holds) -> None:
        self._path = path
        self._host = host

    def may_be_in(self, source: Source) -> Formula:
        """The source's restrictions apply."""
        return both(self._at_host(source), source.paths is None or self._path(values.maybe_in(source.paths)))

    def is_surely_in(self, source: Source) -> Formula:
        """Its grants apply."""
        return both(self._at_host(source), source.paths is None or self._path(values.surely_in(source.paths)))

    def _at_host(self, source: Source) -> Formula:
        return source.hosts is None or self._host(values.named(source.hosts, "host"))

    def granted(self, key: Grant, whole: Iterable[Source], partly: Iterable[Source]) -> Formula:
        """Some source that covers all of the data says yes, and none that covers any of it says no."""
        said_yes = any_of(self.is_surely_in(source) for source in whole if getattr(source, key))
        return both(said_yes, no(any_of(self.may_be_in(s) for s in partly if getattr(s, key) is False)))


def labelling_tools(encoding: Encoding) -> tuple[str, ...]:
    """Return the tools whose sources label this one's results. Most with a path show what the file holds."""
    shape = encoding.calls.shape
    reads_files = encoding.facts.paths and not (shape.is_built_in and shape.name in _OWN_SOURCES_ONLY)
    return (shape.name, "read_file") if reads_files else (shape.name,)


def _sources_of(document: Document, shape: Shape, tool: str) -> list[Source]:
    sources = [source for source in document.sources if source.tools is None or source.tools.has(tool)]
    if shape.facts not in FILE_TOOLS and tool == shape.name:
        return sources
    # A file has no fields, so a source that says only `fields` is about other tools.
    return [
        source
        for source in sources
        if source.fields is None
        or source.paths
        or (source.tools and not source.tools.is_everything)
        or (tool == "grep" and any(field[0] in _GREP_FIELDS for field in source.fields))
    ]


def _lie_apart(encoding: Encoding, rule: Rule, source: Source) -> bool:
    """Say, from how the patterns start or end, that no call under a rule is at a source's places.

    The solver would find the same, but a large policy has thousands of such pairs.
    """
    if (source.paths and not encoding.paths) or (source.hosts and not encoding.hosts):
        return True
    if rule.paths and source.paths:
        ours, theirs = _folders(rule.paths.include), _folders(source.paths.include)
        if not any(a.startswith(b) or b.startswith(a) for a in ours for b in theirs):
            return True
    if rule.hosts and source.hosts:
        ours, theirs = (
            [re.split(r"[*?]", glob)[-1] for glob in t.include] for t in (rule.hosts, source.hosts)
        )
        return not any(a.endswith(b) or b.endswith(a) for a in ours for b in theirs)
    return False


@lru_cache(maxsize=4096)
def _folders(globs: tuple[str, ...]) -> list[str]:
    """Return the folder that each glob spells out, folded, and ending in a slash."""
    spelt = ("/".join(takewhile(lambda name: not is_glob(name), glob.split("/"))) for glob in globs)
    return ["".join(f"{name}/" for name in fold_path(folder).split("/") if name) for folder in spelt]


def _places(holders: Sequence[Holder]) -> Iterator[tuple[Formula, Holds]]:
    """Yield the ways to have one place or none. Dropping a list's other elements stops no call."""
    for holder in holders:
        yield both(holder.is_single, holder.some(True)), holder.some
    yield no(some(holders, True)), lambda _: False


def reads(encoding: Encoding, rule: Rule) -> dict[str, Formula]:
    """Return, for each `reads:` capability, when a call under `rule` gives it in its result or error."""
    document, shape = encoding.document, encoding.calls.shape
    if shape.name == "task" or (shape.is_built_in and shape.name in ("extract", "observe")):
        delegates = document.team.agent(encoding.calls.agent).delegates
        exposed = shape.name == "task" and any(document.team.agent(name).exposed for name in delegates)
        return {READS_UNTRUSTED: True} if exposed or shape.name == "extract" else {}
    ways: dict[str, list[Formula]] = {}
    release = release_of(document, shape.name)
    for name in (*sorted(encoding.mounted.classes), *sorted(release.adds if release else ())):
        ways[f"reads:{name}"] = [True]
    if shape.is_shell:
        ways[READS_UNTRUSTED] = [True]
    for tool in labelling_tools(encoding):
        sources = [s for s in _sources_of(document, shape, tool) if not _lie_apart(encoding, rule, s)]
        whole = [source for source in sources if source.fields is None]
        paths = list(_places(encoding.paths if any(source.paths for source in sources) else ()))
        hosts = list(_places(encoding.hosts if any(source.hosts for source in sources) else ()))
        for has_path, path in paths:
            for has_host, host in hosts:
                place = Place(path, host)
                found = [(f"reads:{name}", place.may_be_in(s)) for s in sources for name in sorted(s.classes)]
                found.append((f"reads:{PRIVATE}", no(place.granted("public", whole, sources))))
                found.append((READS_UNTRUSTED, no(place.granted("trusted", whole, sources))))
                for capability, when in found:
                    ways.setdefault(capability, []).append(both(has_path, has_host, when))
    return {capability: either(*formulas) for capability, formulas in ways.items()}
