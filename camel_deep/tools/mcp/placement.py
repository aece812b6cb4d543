"""Catches a stdio server that is set up to share files with the agent.

This reads only the command. It is a check for mistakes: the server runs with the host's rights.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from camel_deep.policy.errors import quoted
from camel_deep.state import cache_dir, default_state_dir, supplied_key_paths
from camel_deep.tools.base import Workbench
from camel_deep.tools.launch import changeable, fixed_path, folders_of, is_open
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
    workspaces = [] if bench.backend is None else bench.backend.roots()
    for path in _named(server):
        if _reaches(path, _ours(bench)):
            problem = f"it is given {quoted(str(path), 200)}, and with it the policy, its pins or the state"
            raise declared.fail(problem, f"give it another folder. {waiver}")
        if not os.path.isdir(path):
            code += folders_of(path)
        elif _reaches(path, workspaces, around=True) or is_open(bench, path, "read"):
            problem = (
                f"it shares {quoted(str(path), 200)} with the workspace, so files would lose their labels"
            )
            raise declared.fail(
                problem, f"give it another folder, or [[deny]] all paths in this one. {waiver}"
            )
    for folder in code:
        if place := changeable(bench, folder):
            problem = f"it runs from {quoted(str(place), 200)}, where the agent could change its program"
            help = "move its program and cwd out of the workspace, or [[deny]] writes to all of that folder"
            raise declared.fail(problem, f"{help}. {waiver}")
    path_kept = fixed_path(bench, os.get_exec_path(server.env))
    return replace(declared, endpoint=replace(server, env={**server.env, "PATH": path_kept}))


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
        *bench.policy._files,
        *stores,
        default_state_dir(),
        cache_dir(),
        *supplied_key_paths(),
    ]


def _reaches(path: Path, others: list[Path], around: bool = False) -> bool:
    """Say whether `path` holds one of `others` or, unless only `around` counts, lies in one."""
    real = path.resolve()
    return any(
        (real in other.parents) or (not around and real.is_relative_to(other))
        for other in (each.expanduser().resolve() for each in others)
    )
