"""A path that does not exist cannot be masked, so an empty folder stands there while a command runs."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from camel_deep.tools.files import handles
from camel_deep.tools.mounts.walk import opened, reached

_MODE = stat.S_ISVTX | stat.S_IRWXU
"""Marks one, so that a later command clears it away after a crash."""


def is_placeholder(status: os.stat_result) -> bool:
    return status.st_mode == stat.S_IFDIR | _MODE


@contextmanager
def placeholder(root: str, path: str) -> Iterator[None]:
    """Make one, or share that of another run. The last to leave removes it.

    Removing a folder also removes every mask on it, which would free the path for a running command.
    """
    import fcntl

    with reached(root, path) as (folder, name, _):
        while True:
            with suppress(FileExistsError):
                os.mkdir(name, _MODE, dir_fd=folder)
            with ExitStack() as stack:
                try:
                    held = stack.enter_context(opened(folder, name))
                except FileNotFoundError:
                    continue
                fcntl.flock(held, fcntl.LOCK_SH)
                if (found := handles.look(folder, name)) and os.path.samestat(found, os.fstat(held)):
                    try:
                        yield
                    finally:
                        with suppress(OSError):
                            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                            os.rmdir(name, dir_fd=folder)
                    return
