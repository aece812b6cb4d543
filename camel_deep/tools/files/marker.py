"""The file that ties a workspace to the store that has its labels."""

from __future__ import annotations

import json
import os
import stat
from contextlib import suppress
from typing import NamedTuple

from camel_deep.tools.files import handles
from camel_deep.tools.files.backend import MARKER

VERSION = 1
IN_DATABASE = "postgresql"
"""Stands for the state directory where the labels are in a database."""
_MOST_BYTES = 32_768


class Marker(NamedTuple):
    """`store` is empty if the file is damaged or from a later release, so that it matches none."""

    store: str = ""
    workspace: str = ""
    state_dir: str = ""
    """Only a hint for error messages. It is never opened, since anyone may have written it."""
    version: int = VERSION

    @property
    def is_newer(self) -> bool:
        return self.version > VERSION


def read_marker(folder: int | str) -> Marker | None:
    """Read the marker in an open folder, or in a host folder above the workspace."""
    name, at = (MARKER, folder) if isinstance(folder, int) else (os.path.join(folder, MARKER), None)
    try:
        if not stat.S_ISREG(os.stat(name, dir_fd=at, follow_symlinks=False).st_mode):
            return Marker()
    except FileNotFoundError:
        return None
    try:
        with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=at), "rb") as stream:
            record = json.loads(stream.read(_MOST_BYTES))
        if record["version"] > VERSION:
            return Marker(version=record["version"])
        fields = record["store"], record["workspace"], record["state_dir"]
        marker = Marker(*fields)
        valid = record["version"] == VERSION and all(isinstance(field, str) for field in fields)
        return marker if valid and marker.workspace.isalnum() else Marker()
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        return Marker()


def write_marker(folder: int, store: str, state_dir: str) -> None:
    """Mark a folder, unless another process has just done so."""
    marker = Marker(store, os.urandom(16).hex(), state_dir)
    data = json.dumps({"version": VERSION, **marker._asdict()}, indent=2) + "\n"
    with handles.draft(folder, data.encode()) as (temporary, _), suppress(FileExistsError):
        handles.publish(folder, temporary, MARKER, replace=False)
