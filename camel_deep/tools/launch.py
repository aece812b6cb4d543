"""Says whether the agent could change a program that is about to start on the host."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from camel_deep.paths import glob_matches
from camel_deep.policy import Effect
from camel_deep.tools.base import Workbench

_MOST_LINKS = 40


def changeable(bench: Workbench, folder: Path) -> Path | None:
    """Return `folder`, or a link on the way to it, if the agent could change what is found there."""
    if bench.backend is None:
        return None
    for link in _links_to(folder):
        places = [f"{place.rstrip('/')}/{link.name}" for place in bench.backend.locate(link.parent)]
        if not _denied(bench, places, "write"):
            return link
    return folder if is_open(bench, folder, "write") else None


def folders_of(program: Path) -> list[Path]:
    """A program imports what lies beside it, and so does each link on the way from its name to its file."""
    folders = [program.parent]
    while os.path.islink(program) and len(folders) < _MOST_LINKS:
        program = program.parent / os.readlink(program)
        folders.append(program.parent)
    return folders


def fixed_path(bench: Workbench, folders: Iterable[str]) -> str:
    """Return a PATH of those folders that the agent cannot change."""
    return os.pathsep.join(
        each for each in folders if os.path.isabs(each) and changeable(bench, Path(each)) is None
    )


def is_open(bench: Workbench, folder: Path, effect: Effect) -> bool:
    """Say whether a folder is in the workspace with no rule that denies all of it to every tool."""
    return bench.backend is not None and not _denied(bench, bench.backend.locate(folder), effect)


def _denied(bench: Workbench, places: list[str], effect: Effect) -> bool:
    covering = (None, "write") if effect == "write" else (None,)
    patterns = [
        pattern
        for rule in bench.policy._document.rules
        if rule.kind == "deny" and rule.effect in covering and rule.paths and not rule.paths.exclude
        if not (rule.tools or rule.agents or rule.hosts or rule.carrying or rule.args or rule.programs)
        for pattern in rule.paths.include
        if pattern.endswith("/**")
    ]
    return all(any(glob_matches(pattern, place) for pattern in patterns) for place in places)


def _links_to(path: Path) -> Iterator[Path]:
    """Yield each link that the system follows to find `path`."""
    waiting, count = [path.absolute()], 0
    while waiting and count < _MOST_LINKS:
        path = waiting.pop()
        for link in filter(os.path.islink, (path, *path.parents)):
            yield link
            count += 1
            waiting.append(Path(os.path.realpath(link.parent), os.readlink(link)))
