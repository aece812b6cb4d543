"""What a policy says about the paths that a command can see or change, whether or not they exist."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from camel_deep.labels import CLEAN, Label, join
from camel_deep.paths import fold_path, glob_matches
from camel_deep.policy.patterns import Paths, is_glob
from camel_deep.policy.region import Region, below, glob_within
from camel_deep.policy.sandbox import COMMAND_TOOLS, Mount
from camel_deep.policy.schema import Document, Rule, Source
from camel_deep.policy.sources import Claim

_WRITERS = ("write_file", "edit_file", "delete_file")
_FILE_TOOLS = ("read_file", "ls", "glob", "grep", *_WRITERS)

Restriction = Literal["hidden", "read-only"]


def mounts_of(document: Document, agent: str) -> tuple[Mount, ...]:
    """Return an agent's own mounts, or else those of `[sandbox]`."""
    member = document.team.agents.get(agent)
    if member is not None and member.mounts is not None:
        return member.mounts
    return () if document.sandbox is None else document.sandbox.mounts


def restriction(rule: Rule, tool: str, agent: str) -> Restriction | None:
    """Say what a `deny` or an `always` ask does to its paths inside a sandbox.

    A command can do all that the file tools can, so a rule that names only them binds it too.
    """
    if rule.grants or rule.paths is None or rule.hosts or not (rule.agents is None or rule.agents.has(agent)):
        return None
    named = {name for name in (tool, "read_file", *_WRITERS) if rule.tools is None or rule.tools.has(name)}
    if rule.effect != "write" and named & {tool, "read_file"}:
        return "hidden"
    return "read-only" if rule.effect != "read" and named - {"read_file"} else None


def view_bound(rule: Rule, mounts: Sequence[Mount]) -> Paths | None:
    """Return a grant's `paths` if they may leave out part of a mount. A command sees nothing outside them."""
    paths = rule.paths
    if paths is None or all(
        not paths.exclude and any(map(Region.tree(mount.path).lies_within, paths.include)) for mount in mounts
    ):
        return None
    return paths


def lifts_bounds(rule: Rule, mounts: Sequence[Mount]) -> bool:
    """Say whether a grant that matches shows all of the mounts, whatever other grants leave out.

    A rule that counts, or looks at earlier calls, may or may not be the one that let a call run.
    """
    counts = bool(rule.budgets) or rule.max_calls is not None or rule.once_per is not None
    return rule.kind == "allow" and not counts and view_bound(rule, mounts) is None


def fixed_path(pattern: str) -> str | None:
    """Return the one file or folder that a pattern stands for, unless it could be several."""
    path = pattern.removesuffix("/**") or "/"
    return None if is_glob(path) else path


def mounted_label(
    document: Document,
    mounts: Iterable[Mount],
    tool: str = "execute",
    agent: str = "main",
    line: int | None = None,
) -> Label:
    """Return a label that covers all that `mounts` can hold by path. Stored labels come on top of it."""
    masked = _left_out(document, tool, agent)
    label = CLEAN
    for mount in mounts:
        total = Claim()
        for source in document.sources:
            if source.hosts or not _covers_some(source, mount.path, masked):
                continue
            if _selects(source, "read_file") and _covers_all(source, mount.path, masked):
                total = total.merged(claim_of(source))
            elif _may_label_files(source):
                total = total.merged(claim_of(source).without_grants())
        label = join(label, Label.of(total.origin(tool, line, None, mount.path)))
    return label


def command_sees(document: Document, tool: str, agent: str, mounted: Iterable[str], path: str) -> bool:
    """Say whether `tool` runs a command, and the label of its mounts covers the file at `path`."""
    if tool not in COMMAND_TOOLS or not any(below(path, mount) for mount in mounted):
        return False
    apart = _left_out(document, tool, agent)
    return not any(glob_matches(p, path) or glob_matches(fold_path(p), fold_path(path)) for p in apart)


def writable_floors(
    document: Document, mounts: Sequence[Mount], tool: str = "execute", agent: str = "main"
) -> Iterator[tuple[Mount, Label]]:
    """Yield each `rw` mount with labels that every path a command could make in it is sure to cover."""
    denied = _always_restricted(document, tool, agent, ("hidden", "read-only"))
    # Only a path with no wildcard can be held against a command before it exists.
    fixed = [path for pattern in denied if (path := fixed_path(pattern))]
    for mount in mounts:
        if not mount.writable or any(below(mount.path, path) for path in fixed):
            continue
        inner = [other.path for other in mounts if other != mount and below(other.path, mount.path)]
        kept = [f"{path.rstrip('/')}/**" for path in (*fixed, *inner)]
        for reader in _FILE_TOOLS:
            total = Claim()
            for source in document.sources:
                selects = _selects(source, reader)
                if source.hosts or not (selects or source.paths):
                    continue
                if selects and _covers_all(source, mount.path, kept):
                    total = total.merged(claim_of(source))
                elif _covers_some(source, mount.path, kept):
                    total = total.merged(Claim(source.trusted or None, source.public or None))
            yield mount, Label.of(total.origin(reader, None, None, mount.path))


def _left_out(document: Document, tool: str, agent: str) -> list[str]:
    """A masked file's name still shows, so its source is left out only if the deny spells that name."""
    return [
        pattern
        for pattern in _always_restricted(document, tool, agent, ("hidden",))
        if not is_glob(pattern.removesuffix("/**").rpartition("/")[2])
    ]


def _always_restricted(document: Document, tool: str, agent: str, kinds: tuple[str, ...]) -> list[str]:
    return [
        pattern
        for rule in document.rules
        if rule.kind == "deny" and rule.paths and not (rule.paths.exclude or rule.carrying or rule.args)
        if restriction(rule, tool, agent) in kinds
        for pattern in rule.paths.include
    ]


def _included(source: Source) -> tuple[str, ...]:
    return source.paths.include if source.paths else ("/**",)


def _excluded(source: Source) -> tuple[str, ...]:
    return source.paths.exclude if source.paths else ()


def _selects(source: Source, tool: str) -> bool:
    return source.fields is None and (source.tools is None or source.tools.has(tool))


def _may_label_files(source: Source) -> bool:
    if source.paths is not None:
        return True
    if source.fields is not None:
        return source.tools is not None and any(tool in source.tools.include for tool in _FILE_TOOLS)
    return any(_selects(source, tool) for tool in _FILE_TOOLS)


def _covers_some(source: Source, path: str, apart: list[str]) -> bool:
    met = (p for p in _included(source) if _may_meet(path, p) and not _within(p, apart))
    return any(met) and not any(map(Region.tree(path).lies_within, _excluded(source)))


def _covers_all(source: Source, path: str, apart: list[str]) -> bool:
    holes = (p for p in _excluded(source) if _may_meet(path, p) and not _within(p, apart))
    return any(map(Region.tree(path).lies_within, _included(source))) and not any(holes)


def _may_meet(path: str, pattern: str) -> bool:
    return Region.tree(path).may_meet(pattern) or Region.tree(fold_path(path)).may_meet(fold_path(pattern))


def _within(pattern: str, outers: list[str]) -> bool:
    return any(glob_within(pattern, outer) for outer in outers)


def claim_of(source: Source) -> Claim:
    """A file is no record to look in, so `readers_from` finds nobody."""
    finds_readers = source.reader_fields or source.reader_arguments
    readers = (source.readers or frozenset()) if finds_readers else source.readers
    return Claim(source.trusted, source.public, source.classes, readers)
