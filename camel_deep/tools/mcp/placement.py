"""Catches a stdio server that is set up to share files with the agent.

This reads only the command. It is a check for mistakes: the server runs with the host's rights.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from camel_deep.paths import glob_matches
from camel_deep.policy.errors import quoted
from camel_deep.state import cache_dir, default_state_dir, supplied_key_paths
from camel_deep.tools.base import Workbench
from camel_deep.tools.files import CompositeBackend, DiskBackend
from camel_deep.tools.mcp.declared import Declared
from camel_deep.tools.mcp.endpoints import Stdio

_WAIVER = "To accept the risk, write unsafe_shared_files = true in [mcp.{}]"


def kept_apart(declared: Declared, bench: Workbench) -> Declared:
    """Return the server with no folder on its PATH that the agent can write. Raises PolicyError."""
    server = declared.endpoint
    if not isinstance(server, Stdio) or declared.server.unsafe_shared_files:
        return declared
    waiver = _WAIVER.format(declared.name)
    code = [] if server.cwd is None else [Path(server.cwd)]
    for path in _named(server):
        if _reaches(path, _ours(bench)):
            problem = f"it is given {quoted(str(path), 200)}, and with it the policy, its pins or the state"
            raise declared.fail(problem, f"give it another folder. {waiver}")
        if not os.path.isdir(path):
            code += [path.parent, path.resolve().parent]  # A program imports what lies beside it.
        elif _reaches(path, _workspaces(bench), around=True) or _open_to(bench, path, "read"):
            problem = (
                f"it shares {quoted(str(path), 200)} with the workspace, so files would lose their labels"
            )
            raise declared.fail(
                problem, f"give it another folder, or [[deny]] all paths in this one. {waiver}"
            )
    for folder in code:
        if _open_to(bench, folder, "write"):
            problem = f"it runs from {quoted(str(folder), 200)}, where the agent could change its program"
            help = "move its program and cwd out of the workspace, or [[deny]] writes to all of that folder"
            raise declared.fail(problem, f"{help}. {waiver}")
    path_kept = (each for each in os.get_exec_path(server.env) if not _open_to(bench, Path(each), "write"))
    return replace(declared, endpoint=replace(server, env={**server.env, "PATH": os.pathsep.join(path_kept)}))


def _named(server: Stdio) -> Iterator[Path]:
    for word in server.command:
        word = word.partition("=")[2] if word.startswith("-") else word
        if word.startswith("~"):  # No shell expands it, but a server may.
            word = os.path.expanduser(word)
        if os.path.isabs(word):
            yield Path(word)
        elif word and server.cwd is not None and os.path.lexists(os.path.join(server.cwd, word)):
            yield Path(server.cwd, word)


def _ours(bench: Workbench) -> list[Path]:
    stores = [] if bench.backend is None else bench.backend.state_dirs()
    return [
        *bench.protected,
        *bench.policy.files,
        *stores,
        default_state_dir(),
        cache_dir(),
        *supplied_key_paths(),
    ]


def _workspaces(bench: Workbench) -> list[Path]:
    backend = bench.backend
    parts = backend._mounts.values() if isinstance(backend, CompositeBackend) else [backend]
    return [part.root for part in parts if isinstance(part, DiskBackend)]


def _reaches(path: Path, others: list[Path], around: bool = False) -> bool:
    """Say whether `path` holds one of `others` or, unless only `around` counts, lies in one."""
    real = path.resolve()
    return any(
        (real in other.parents) or (not around and real.is_relative_to(other))
        for other in (each.expanduser().resolve() for each in others)
    )


def _open_to(bench: Workbench, folder: Path, effect: str) -> bool:
    """Say whether a folder is in the workspace with no rule that denies all of it to every tool."""
    covering = (None, "write") if effect == "write" else (None,)
    denied = [
        rule.paths
        for rule in bench.policy.document.rules
        if rule.kind == "deny" and rule.effect in covering and rule.paths and not rule.paths.exclude
        if not (rule.tools or rule.agents or rule.hosts or rule.carrying or rule.args or rule.programs)
    ]
    return not all(
        any(_whole(pattern, place) for paths in denied for pattern in paths.include)
        for place in ([] if bench.backend is None else bench.backend.locate(folder))
    )


def _whole(pattern: str, folder: str) -> bool:
    return pattern.endswith("/**") and glob_matches(pattern, folder)
