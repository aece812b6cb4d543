"""What the file tools need of a place that holds files: bytes, names and their stored labels."""

from __future__ import annotations

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from camel_deep.labels import CLEAN, Label
from camel_deep.paths import fold_path
from camel_deep.policy.region import below as below
from camel_deep.policy.region import child as child
from camel_deep.policy.region import names as names

if TYPE_CHECKING:
    from camel_deep.tools.files.disk import DiskBackend

MARKER = ".camel-deep-labels"
TEMPORARY = ".camel-deep-tmp-"
NAME_BYTES = 255
PATH_BYTES = 4096


class WorkspaceError(ValueError):
    """A backend cannot be used as it was set up. The message says what to change."""


class Kind(Enum):
    """What a name stands for."""

    FILE = "file"
    FOLDER = "folder"
    OTHER = "other"
    """A symbolic link, a pipe, a socket or a device: listed, and never opened."""


class Entry(NamedTuple):
    """One name in a folder, with the stored label of whatever chose that name."""

    name: str
    kind: Kind
    label: Label = CLEAN


class Opened(NamedTuple):
    """A file's bytes, with the stored label of those very bytes."""

    stream: BinaryIO
    label: Label


class Backend(ABC):
    """Holds files. Its methods are for the file tools, and may change between releases.

    Every path is canonical and has passed `check_name`. Failures are `OSError`s, of which only
    `errno` and `strerror` are shown, so `strerror` never holds a host path.
    """

    @abstractmethod
    def kind(self, path: str) -> Kind | None:
        """Say what is at `path`. None if there is nothing, or no way to it through plain folders."""

    @abstractmethod
    def entries(self, path: str) -> list[Entry]:
        """List a folder, in any order."""

    @abstractmethod
    def open(self, path: str) -> AbstractContextManager[Opened]:
        """Open a file for reading."""

    @abstractmethod
    def write(self, path: str, data: bytes, *, label: Label, name: Label, overwrite: bool) -> None:
        """Put a whole file in place, or change nothing. `name` also labels any new parent folder."""

    @abstractmethod
    def tighten(self, path: str, label: Label) -> None:
        """Add to the stored label of a file, and leave its bytes alone."""

    @abstractmethod
    def stored_label(self, path: str) -> Label:
        """Return the stored label of whatever is or comes to be at `path`, with all that is inside it."""

    @abstractmethod
    def expect(self, path: str, label: Label, if_changed: Label) -> None:
        """Add to the stored label of a file that a host tool is about to change or create.

        `if_changed` applies only once the file differs, which a host tool can bring about only on disk.
        """

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file. Its folder stays."""

    @abstractmethod
    def locked(self, path: str) -> AbstractContextManager[object]:
        """Keep other writers of `path` waiting."""

    def folder_label(self, folder: str) -> Label:
        """Return the label of the host tools that made `folder` or one above it. All inside has it too."""
        return CLEAN

    def locate(self, host_path: Path) -> list[str]:
        """Return the virtual paths at which a path of the host shows, whether or not it exists."""
        return []

    def between_commands(self, path: str, label: Label) -> AbstractContextManager[object]:
        """Keep away the commands that can see `path`, since they were judged without what is written."""
        return nullcontext()

    def disk_holding(self, path: str) -> DiskBackend | None:
        """Return the backend on disk that has `path`, with all inside it, under that same name."""
        return None

    def keeps_labels(self, path: str) -> bool:
        """Say whether the label stored for `path` outlasts the process."""
        return False

    def roots(self) -> list[Path]:
        """Return the host folders that this backend shows."""
        return []

    def state_dirs(self) -> list[Path]:
        """Return the host folders in which this backend keeps labels."""
        return []

    def read_only_files(self) -> list[Path]:
        """Return the host files that tools may read and never change."""
        return []


def failure(code: int, reason: str | None = None) -> OSError:
    """Return the `OSError` subclass for `code`."""
    return OSError(code, reason or os.strerror(code))


def check_name(path: str) -> None:
    """Raise unless every backend can hold `path`, and no other spelling gives the same bytes."""
    try:
        encoded = path.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        encoded = b""
    # Escaped bytes that happen to be valid UTF-8 would name a file that the policy knows by its letters.
    if encoded.decode("utf-8", "surrogateescape") != path:
        raise failure(errno.EINVAL, "The name is not valid text")
    if len(encoded) > PATH_BYTES or any(len(name) > NAME_BYTES for name in encoded.split(b"/")):
        raise failure(errno.ENAMETOOLONG)


def is_reserved(path: str) -> bool:
    """Say whether `path` goes through a name that the disk backend keeps for itself."""
    folded = fold_path(path) + "/"
    return f"/{MARKER}/" in folded or f"/{TEMPORARY}" in folded


def split(path: str) -> tuple[str, str]:
    """Return the folder and the last name. The root's name is empty."""
    folder, _, name = path.rpartition("/")
    return folder or "/", name


def parents(path: str) -> Iterator[str]:
    """Yield the folders on the way to `path`, from the top down, without the root."""
    end = 0
    while (end := path.find("/", end + 1)) > 0:
        yield path[:end]


def native(path: str) -> str:
    """Names on disk are UTF-8 whatever the locale, so that a policy means the same under all of them."""
    return os.fsdecode(path.encode("utf-8", "surrogateescape"))


def virtual(path: str) -> str:
    return os.fsencode(path).decode("utf-8", "surrogateescape")
