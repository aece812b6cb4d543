"""One look at all that is mounted: what to bind, what to mask, and the stored labels of the rest."""

from __future__ import annotations

import os
import stat
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Literal

from camel_deep.labels import CLEAN, Label, join
from camel_deep.policy.sandbox import Mount
from camel_deep.sandbox.job import Bind, SandboxError
from camel_deep.tools.files import DiskBackend
from camel_deep.tools.files.backend import MARKER, below, native, parents, split, virtual
from camel_deep.tools.files.store import stamp_of
from camel_deep.tools.mounts.restrictions import Restrictions
from camel_deep.tools.mounts.walk import MOST_DEPTH, listing, opened, reached, take_plain

MOST_BINDS = 1_000

Mode = Literal["rw", "ro", "hidden"]
OnShown = Callable[[int, dict[str, os.stat_result], bool], None]
"""Is given a folder, some of its entries that the command sees, and whether it may change them."""


class View:
    """Paths in here are spelt as on the host. `label` is what stored labels add to `known`."""

    def __init__(
        self,
        disk: DiskBackend,
        mounts: tuple[Mount, ...],
        restrictions: Restrictions,
        known: Label,
        on_shown: OnShown | None = None,
    ) -> None:
        self.label = CLEAN
        self.kept_links: dict[str, tuple[int, int]] = {}
        """The restricted paths that are symbolic links, which no mount can cover."""
        self._disk, self._restrictions, self._on_shown = disk, restrictions, on_shown
        self._mounts = {native(path): writable for path, writable in mounts}
        self._names, self._stamps = disk.stricter_than(known)
        self._notable = self._names | {split(path)[1] for path in self._mounts}
        self._name_labels = cache(lambda folder: disk.name_labels(virtual(folder)))
        self._binds: dict[str, Bind] = {}
        self._linked: dict[tuple[int, int, int], list[tuple[str, Mode]]] = defaultdict(list)

    def scan(self) -> None:
        for path in self._mounts:
            if not any(other != path and below(path, other) for other in self._mounts):
                with reached(str(self._disk.root), path) as (folder, name, status):
                    if status is not None:
                        self._name_labels(path if stat.S_ISDIR(status.st_mode) else split(path)[0])
                        self._visit(folder, name, path, status, None, False, status.st_dev)
        for (_, _, links), found in self._linked.items():
            # Another name may be denied, or outside, or open to changes that this one is not.
            if len(found) < links or len({mode for _, mode in found}) > 1:
                self._binds |= {path: Bind(path, "hidden", False) for path, _ in found}

    def binds(self) -> tuple[Bind, ...]:
        """Every folder on the way to a bind becomes one too, since a mount point cannot be renamed."""
        binds = dict(self._binds)
        for path in self._binds:
            mode = binds["/"].mode if "/" in binds else None
            for folder in parents(path):
                if folder in binds:
                    mode = binds[folder].mode
                elif mode == "rw":
                    binds[folder] = Bind(folder, "rw", True)
        if len(binds) > MOST_BINDS:
            raise SandboxError(
                f"over {MOST_BINDS:,} paths in the mounts are denied or have a hard link, so need a mask"
                "\nhelp: mount less, or [[deny]] whole folders, such as /**/.venv/** and /**/node_modules/**"
            )
        return tuple(sorted(binds.values()))

    def _visit(
        self,
        folder: int,
        name: str,
        path: str,
        status: os.stat_result,
        around: Mode | None,
        locked: bool,
        device: int,
    ) -> None:
        """`locked` is set inside a read-only restriction, which no inner mount can lift."""
        kind = stat.S_IFMT(status.st_mode)
        is_folder = kind == stat.S_IFDIR
        restricted = self._restrictions.of(path if path.isascii() else virtual(path))
        if name in self._names or name == MARKER:
            self.label = join(self.label, self._name_labels(split(path)[0]).get(name, CLEAN))
        if kind == stat.S_IFLNK:
            if restricted:
                self.kept_links[path] = (status.st_ino, status.st_ctime_ns)
            return
        mounted = self._mounts.get(path)
        locked = locked or restricted == "read-only"
        mode: Mode = "rw" if not locked and (around == "rw" if mounted is None else mounted) else "ro"
        if is_folder:
            # Another file system may be an alias of any folder on the host.
            foreign = mounted is None and status.st_dev != device
            unsafe = foreign or path.count("/") > MOST_DEPTH or not _can_list(folder, name)
        else:
            unsafe = kind != stat.S_IFREG  # A socket or a pipe leads to a program on the host.
        if unsafe or restricted == "hidden":
            mode = "hidden"
        if mode != around or mounted is not None:
            self._binds[path] = Bind(path, mode, is_folder)
        if mode == "hidden":
            return
        if not is_folder and status.st_nlink > 1:
            self._linked[status.st_dev, status.st_ino, status.st_nlink].append((path, mode))
        elif self._on_shown is not None:
            self._on_shown(folder, {name: status}, mode == "rw")
        if name in self._names or (mounted is not None and self._names):
            made = self._disk.folder_label(virtual(path if is_folder else split(path)[0]))
            self.label = join(self.label, made)
        if is_folder:
            start = path.rstrip("/") + "/"
            with opened(folder, name) as inner:
                entries = listing(inner)
                if self._is_unremarkable(path, entries):
                    plain = take_plain(entries)
                    if self._on_shown is not None:
                        self._on_shown(inner, plain, mode == "rw")
                for entry, found in entries.items():
                    self._visit(inner, entry, start + entry, found, mode, locked, status.st_dev)
        elif name in self._names or (self._stamps and stamp_of(status) in self._stamps):
            self.label = join(self.label, self._disk.stored_label(virtual(path)))

    def _is_unremarkable(self, folder: str, entries: dict[str, os.stat_result]) -> bool:
        """Say whether no entry is restricted, a mount, or has a stored label to add."""
        if self._stamps and not self._stamps.isdisjoint(map(stamp_of, entries.values())):
            return False
        return self._notable.isdisjoint(entries) and self._restrictions.spares(folder, entries)


def _can_list(folder: int, name: str) -> bool:
    return os.access(name, os.R_OK | os.X_OK, dir_fd=folder)
