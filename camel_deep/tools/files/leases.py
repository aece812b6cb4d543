"""Keeps commands and writes on the same paths apart, across all runs that share a state directory.

A lease is a file that its holder keeps locked, so it ends with the process. Where workers share a
database it is a row there.
"""

from __future__ import annotations

import errno
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

from camel_deep.paths import fold_path
from camel_deep.state.engine import DatabaseError, database_url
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
) -> Iterator[Callable[[], None]]:
    """Hold host paths, with all inside them, once no lease that clashes does.

    Gives a check for a long holder to repeat, which raises OSError if it must stop.
    """
    deadline = time.monotonic() + _WAIT_SECONDS
    with ExitStack() as held:
        while (check := _try(state_dir, use, paths, held)) is None:
            if time.monotonic() > deadline:
                raise failure(errno.EBUSY, "Another run's command is still using these files")
            check_cancelled()
            time.sleep(_POLL_SECONDS)
        yield check


def _try(state_dir: Path, use: Use, paths: list[str], held: ExitStack) -> Callable[[], None] | None:
    claim: dict[str, Any] = {"version": VERSION, "use": use, "paths": list(map(fold_path, paths))}
    try:
        if (url := database_url(state_dir)) is not None:
            from camel_deep.tools.files.postgres import take_lease

            # Machines may mount one folder at different paths. A match by chance only makes one wait.
            around = {folder for path in paths for folder in Path(path).parents[:-1]}
            claim |= {"inodes": _inodes(paths), "around": _inodes([*paths, *around])}
            return take_lease(url, claim, partial(_clash, claim), held)
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (state_dir / LEASES).mkdir(mode=0o700, exist_ok=True)
        return (lambda: None) if _take(state_dir / LEASES, claim, held) else None
    except DatabaseError as error:
        raise failure(errno.EIO, f"Cannot use {LEASES} ({error.cause}: {error.fix})") from None
    except OSError as error:
        raise failure(errno.EIO, f"Cannot use {LEASES} in the state directory ({error.strerror})") from None


def _inodes(paths: Sequence[str | Path]) -> list[int]:
    found = []
    for path in paths:
        with suppress(OSError):
            found.append(os.lstat(path).st_ino)
    return found


def _take(folder: Path, claim: dict[str, Any], held: ExitStack) -> bool:
    import fcntl

    turn = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if any(_clashes(file, claim) for file in folder.iterdir()):
            return False
        own = folder / os.urandom(12).hex()
        stream = held.enter_context(open(own, "x", encoding="utf-8"))  # noqa: SIM115
        held.callback(own.unlink, missing_ok=True)
        fcntl.flock(stream, fcntl.LOCK_EX)
        json.dump(claim, stream)
        stream.flush()
        return True
    finally:
        os.close(turn)


def _clashes(file: Path, claim: dict[str, Any]) -> bool:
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
    return _clash(claim, other)


def _clash(claim: dict[str, Any], other: dict[str, Any]) -> bool:
    if other["version"] != VERSION:
        return True
    if claim["use"] == other["use"] != "changing":
        return False
    if any(set(a.get("inodes", ())) & set(b.get("around", ())) for a, b in ((claim, other), (other, claim))):
        return True
    return any(
        below(ours, theirs) or below(theirs, ours) for ours in claim["paths"] for theirs in other["paths"]
    )
