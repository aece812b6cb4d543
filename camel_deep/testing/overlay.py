"""A throwaway view of a workspace. Reads go through, with their stored labels, and changes stay in memory."""

from __future__ import annotations

import errno
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from camel_deep.labels import Label, join
from camel_deep.tools.files import Backend, MemoryBackend
from camel_deep.tools.files.backend import Entry, Kind, Opened, child, failure, parents, split


class Overlay(Backend):
    """Never calls a method of `base` that changes it, and follows a link no more than `base` does."""

    def __init__(self, base: Backend) -> None:
        self._base, self._top = base, MemoryBackend()
        self._deleted: set[str] = set()

    def is_changed(self, path: str) -> bool:
        """Say whether the run has written this file."""
        return self._top.kind(path) is Kind.FILE

    def kind(self, path: str) -> Kind | None:
        return self._top.kind(path) or (None if path in self._deleted else self._base.kind(path))

    def entries(self, path: str) -> list[Entry]:
        if self._top.kind(path) is None:
            found = {entry.name: entry for entry in self._below(path).entries(path)}
        else:
            below = self._base.entries(path) if self._base.kind(path) is Kind.FOLDER else []
            found = {entry.name: entry for entry in below}
        found = {name: entry for name, entry in found.items() if child(path, name) not in self._deleted}
        for entry in self._top.entries(path) if self._top.kind(path) else ():
            if (old := found.get(entry.name)) is None:
                found[entry.name] = entry
            elif old.kind is Kind.FILE:
                found[entry.name] = entry._replace(label=join(old.label, entry.label))
        return list(found.values())

    def open(self, path: str) -> AbstractContextManager[Opened]:
        return (self._top if self._top.kind(path) else self._below(path)).open(path)

    def write(self, path: str, data: bytes, *, label: Label, name: Label, overwrite: bool) -> None:
        if any(self.kind(folder) in (Kind.FILE, Kind.OTHER) for folder in parents(path)):
            raise failure(errno.ENOTDIR)
        kind = self.kind(path)
        if kind in (Kind.FOLDER, Kind.OTHER):
            raise failure(errno.EISDIR if kind is Kind.FOLDER else errno.ELOOP)
        if kind is Kind.FILE and not overwrite:
            raise failure(errno.EEXIST)
        self._top.write(path, data, label=label, name=name, overwrite=True)

    def tighten(self, path: str, label: Label) -> None:
        with self.open(path) as (stream, old):
            data = stream.read()
        folder, last = split(path)
        name = next(entry.label for entry in self.entries(folder) if entry.name == last)
        self._top.write(path, data, label=join(old, label), name=name, overwrite=True)

    def stored_label(self, path: str) -> Label:
        return join(self._top.stored_label(path), self._base.stored_label(path))

    def expect(self, path: str, label: Label, if_changed: Label) -> None:
        self._top.expect(path, label, if_changed)

    def delete(self, path: str) -> None:
        if (kind := self.kind(path)) is not Kind.FILE:
            raise failure({None: errno.ENOENT, Kind.FOLDER: errno.EISDIR}.get(kind, errno.ELOOP))
        if self.is_changed(path):
            self._top.delete(path)
        self._deleted.add(path)

    def locked(self, path: str) -> AbstractContextManager[object]:
        return nullcontext()

    def locate(self, host_path: Path) -> list[str]:
        return self._base.locate(host_path)

    def state_dirs(self) -> list[Path]:
        return self._base.state_dirs()

    def read_only_files(self) -> list[Path]:
        return self._base.read_only_files()

    def _below(self, path: str) -> Backend:
        if path in self._deleted:
            raise failure(errno.ENOENT)
        return self._base
