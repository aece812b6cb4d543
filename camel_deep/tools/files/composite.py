"""Several backends as one tree."""

from __future__ import annotations

import errno
from collections.abc import Mapping
from contextlib import AbstractContextManager
from itertools import permutations
from pathlib import Path

from camel_deep.labels import Label, join_all
from camel_deep.paths import canonical_path
from camel_deep.tools.files.backend import (
    Backend,
    Entry,
    Kind,
    Opened,
    WorkspaceError,
    below,
    child,
    failure,
    names,
)
from camel_deep.tools.files.disk import DiskBackend


class CompositeBackend(Backend):
    """Sends each path to the backend with the longest matching prefix, or else to `default`.

    A route's backend sees its prefix as `/`, and hides whatever else was at that prefix.
    """

    def __init__(self, default: Backend, routes: Mapping[str, Backend]) -> None:
        mounts = {"/": default}
        for given, backend in routes.items():
            prefix = canonical_path(given)
            if prefix in mounts:
                raise WorkspaceError(f"the route {given!r} is taken: give each backend a folder of its own")
            mounts[prefix] = backend
        self._mounts: dict[str, Backend] = {}
        for prefix, backend in mounts.items():
            if not isinstance(backend, Backend):
                raise WorkspaceError(f"{prefix!r} needs a backend such as DiskBackend(folder)")
            inner = backend._mounts if isinstance(backend, CompositeBackend) else {"/": backend}
            for rest, leaf in inner.items():
                at = child(prefix, rest[1:])
                if max((p for p in mounts if below(at, p)), key=len) == prefix:
                    self._mounts[at] = leaf
        self._refuse_aliases()

    def _refuse_aliases(self) -> None:
        """A file with two names could be read under the one that the policy treats more kindly."""
        for (prefix, backend), (other_prefix, other) in permutations(self._mounts.items(), 2):
            if backend is other:
                aliases = [prefix]
            else:
                aliases = self._visible(prefix, other.root) if isinstance(other, DiskBackend) else []
            if aliases:
                raise WorkspaceError(
                    f"{other_prefix!r} and {aliases[0]!r} would show the same files: "
                    "route only backends that do not overlap"
                )

    def kind(self, path: str) -> Kind | None:
        if self._routes_in(path):
            return Kind.FOLDER
        backend, inner = self.route(path)
        return backend.kind(inner)

    def entries(self, path: str) -> list[Entry]:
        backend, inner = self.route(path)
        routed = self._routes_in(path)
        found = [] if routed and backend.kind(inner) is not Kind.FOLDER else backend.entries(inner)
        return [e for e in found if e.name not in routed] + [Entry(name, Kind.FOLDER) for name in routed]

    def open(self, path: str) -> AbstractContextManager[Opened]:
        backend, inner = self._route_file(path)
        return backend.open(inner)

    def write(self, path: str, data: bytes, *, label: Label, name: Label, overwrite: bool) -> None:
        backend, inner = self._route_file(path)
        backend.write(inner, data, label=label, name=name, overwrite=overwrite)

    def tighten(self, path: str, label: Label) -> None:
        backend, inner = self._route_file(path)
        backend.tighten(inner, label)

    def stored_label(self, path: str) -> Label:
        backend, inner = self.route(path)
        inside = (mounted.stored_label("/") for at, mounted in self._mounts.items() if below(at, path))
        return join_all([backend.stored_label(inner), *inside])

    def folder_label(self, folder: str) -> Label:
        backend, inner = self.route(folder)
        return backend.folder_label(inner)

    def expect(self, path: str, label: Label, if_changed: Label) -> None:
        backend, inner = self._route_file(path)
        backend.expect(inner, label, if_changed)

    def delete(self, path: str) -> None:
        backend, inner = self._route_file(path)
        backend.delete(inner)

    def locked(self, path: str) -> AbstractContextManager[object]:
        backend, inner = self.route(path)
        return backend.locked(inner)

    def locate(self, host_path: Path) -> list[str]:
        return [path for prefix in self._mounts for path in self._visible(prefix, host_path)]

    def between_commands(self, path: str, label: Label) -> AbstractContextManager[object]:
        backend, inner = self.route(path)
        return backend.between_commands(inner, label)

    def disk_holding(self, path: str) -> DiskBackend | None:
        if any(below(path, at) or below(at, path) for at in self._mounts if at != "/"):
            return None
        return self._mounts["/"].disk_holding(path)

    def keeps_labels(self, path: str) -> bool:
        backend, inner = self.route(path)
        return backend.keeps_labels(inner)

    def roots(self) -> list[Path]:
        return [folder for backend in self._mounts.values() for folder in backend.roots()]

    def state_dirs(self) -> list[Path]:
        return [folder for backend in self._mounts.values() for folder in backend.state_dirs()]

    def read_only_files(self) -> list[Path]:
        return [file for backend in self._mounts.values() for file in backend.read_only_files()]

    def _visible(self, prefix: str, host_path: Path) -> list[str]:
        paths = (child(prefix, inner[1:]) for inner in self._mounts[prefix].locate(host_path))
        return [path for path in paths if self._prefix(path) == prefix]

    def _prefix(self, path: str) -> str:
        return max((prefix for prefix in self._mounts if below(path, prefix)), key=len)

    def route(self, path: str) -> tuple[Backend, str]:
        """Return the backend that holds `path`, and its path in there."""
        prefix = self._prefix(path)
        return self._mounts[prefix], below(path, prefix) or "/"

    def _route_file(self, path: str) -> tuple[Backend, str]:
        if self._routes_in(path):
            raise failure(errno.EISDIR)
        return self.route(path)

    def _routes_in(self, folder: str) -> set[str]:
        """Return the names in `folder` that are a route or lead to one."""
        return {name for prefix in self._mounts for name in names(below(prefix, folder) or "")[:1]}
