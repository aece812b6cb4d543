"""Keeps commands and writes on the same paths apart, across all runs that share a state directory.

A lease is a file that its holder keeps locked, so it ends with the process.
"""

from __future__ import annotations

import errno
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from camel_deep.paths import fold_path
from camel_deep.tools.files.backend import below, failure

LEASES = "leases"
VERSION = 1
_WAIT_SECONDS = 900
_POLL_SECONDS = 0.02

Use = Literal["file", "reading", "changing"]
"""A file tool's write, a command that only reads, or one that may change files."""


@contextmanager
def lease(
    state_dir: Path, use: Use, paths: list[str], check_cancelled: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Hold host paths, with all inside them, once no lease that clashes does."""
    folded = [fold_path(path) for path in paths]
    deadline = time.monotonic() + _WAIT_SECONDS
    with ExitStack() as held:
        while not _try(state_dir, use, folded, held):
            if time.monotonic() > deadline:
                raise failure(errno.EBUSY, "Another run's command is still using these files")
            check_cancelled()
            time.sleep(_POLL_SECONDS)
        yield


def _try(state_dir: Path, use: Use, paths: list[str], held: ExitStack) -> bool:
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (state_dir / LEASES).mkdir(mode=0o700, exist_ok=True)
        return _take(state_dir / LEASES, use, paths, held)
    except OSError as error:
        raise failure(errno.EIO, f"Cannot use {LEASES} in the state directory ({error.strerror})") from None


def _take(folder: Path, use: Use, paths: list[str], held: ExitStack) -> bool:
    import fcntl

    turn = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if any(_clashes(file, use, paths) for file in folder.iterdir()):
            return False
        own = folder / os.urandom(12).hex()
        stream = held.enter_context(open(own, "x", encoding="utf-8"))  # noqa: SIM115
        held.callback(own.unlink, missing_ok=True)
        fcntl.flock(stream, fcntl.LOCK_EX)
        json.dump({"version": VERSION, "use": use, "paths": paths}, stream)
        stream.flush()
        return True
    finally:
        os.close(turn)


def _clashes(file: Path, use: Use, paths: list[str]) -> bool:
    import fcntl

    try:
        with open(file, encoding="utf-8") as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                other = json.load(stream)
            else:
                file.unlink()
                return False
    except FileNotFoundError:
        return False
    if other["version"] != VERSION:
        return True
    if use == other["use"] != "changing":
        return False
    return any(below(ours, theirs) or below(theirs, ours) for ours in paths for theirs in other["paths"])
