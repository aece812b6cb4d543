"""Visits a tree by descriptor, so that no symbolic link is ever followed."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from camel_deep.tools.files import handles
from camel_deep.tools.files.backend import names

MOST_DEPTH = 128
SET_ID = stat.S_ISUID | stat.S_ISGID
_KIND_AND_ID = 0o170000 | SET_ID


@contextmanager
def opened(folder: int | None, name: str) -> Iterator[int]:
    descriptor = handles.open_folder(folder, name)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def reached(root: str, path: str) -> Iterator[tuple[int, str, os.stat_result | None]]:
    """Give the folder that holds `path`, its name in there, and its status if it exists."""
    *above, last = names(path) or ["."]
    with ExitStack() as stack:
        folder = stack.enter_context(opened(None, root))
        for name in above:
            if (status := handles.look(folder, name)) is not None and stat.S_ISLNK(status.st_mode):
                raise handles.link_failure()
            folder = stack.enter_context(opened(folder, name))
        yield folder, last, os.fstat(folder) if last == "." else handles.look(folder, last)


def listing(folder: int) -> dict[str, os.stat_result]:
    found = {}
    for name in os.listdir(folder):
        try:
            found[name] = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            continue
    return found


def take_plain(entries: dict[str, os.stat_result]) -> dict[str, os.stat_result]:
    """Remove and return the ordinary files with one name and no set-id bit. They are handled in bulk."""
    plain = {n: s for n, s in entries.items() if s.st_mode & _KIND_AND_ID == stat.S_IFREG and s.st_nlink == 1}
    for name in plain:
        del entries[name]
    return plain
