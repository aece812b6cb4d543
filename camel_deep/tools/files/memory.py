"""Files that live only as long as the backend does."""

from __future__ import annotations

import errno
import io
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from camel_deep.labels import CLEAN, Label, join, join_all
from camel_deep.paths import canonical_path
from camel_deep.tools.files.backend import (
    Backend,
    Entry,
    Kind,
    Opened,
    WorkspaceError,
    below,
    check_name,
    failure,
    names,
    split,
)


@dataclass
class _Node:
    name_label: Label = CLEAN
    data: bytes | None = None
    """None for a folder."""
    label: Label = CLEAN
    children: dict[str, _Node] = field(default_factory=dict)

    @property
    def kind(self) -> Kind:
        return Kind.FOLDER if self.data is None else Kind.FILE


class MemoryBackend(Backend):
    """Holds files and their labels in memory. `files` maps paths to text or bytes."""

    def __init__(self, files: Mapping[str, str | bytes] | None = None) -> None:
        self._root = _Node()
        self._expected: dict[str, Label] = {}
        self._lock = threading.RLock()
        for given, content in (files or {}).items():
            if not isinstance(content, str | bytes):
                raise WorkspaceError(f"{given!r} must hold text or bytes, not {type(content).__name__}")
            try:
                path = canonical_path(given)
                check_name(path)
                data = content.encode() if isinstance(content, str) else content
                self.write(path, data, label=CLEAN, name=CLEAN, overwrite=False)
            except (OSError, ValueError) as error:
                raise WorkspaceError(f"cannot put a file at {given!r}: {error}") from None

    @property
    def files(self) -> dict[str, bytes]:
        """A copy of every file, for the host to look at. It carries no labels."""
        found, waiting = {}, [("", self._root)]
        with self._lock:
            while waiting:
                path, node = waiting.pop()
                if node.data is not None:
                    found[path] = node.data
                waiting += ((f"{path}/{name}", inner) for name, inner in node.children.items())
        return dict(sorted(found.items()))

    def kind(self, path: str) -> Kind | None:
        try:
            return self._find(path).kind
        except FileNotFoundError:
            return None

    def entries(self, path: str) -> list[Entry]:
        with self._lock:
            folder = self._find(path)
            if folder.data is not None:
                raise failure(errno.ENOTDIR)
            return [Entry(name, node.kind, node.name_label) for name, node in folder.children.items()]

    def open(self, path: str) -> AbstractContextManager[Opened]:
        with self._lock:
            node = self._file(path)
            return nullcontext(Opened(io.BytesIO(node.data or b""), node.label))

    def write(self, path: str, data: bytes, *, label: Label, name: Label, overwrite: bool) -> None:
        with self._lock:
            node, missing = self._root, names(path)
            while missing and missing[0] in node.children:
                node = node.children[missing.pop(0)]
            if missing:
                if node.data is not None:
                    raise failure(errno.ENOTDIR)
                branch = _Node(name, data, label)
                for part in reversed(missing[1:]):
                    branch = _Node(name, children={part: branch})
                node.children[missing[0]] = branch
            elif node.data is None:
                raise failure(errno.EISDIR)
            elif not overwrite:
                raise failure(errno.EEXIST)
            else:
                folder, last = split(path)
                self._find(folder).children[last] = _Node(join(node.name_label, name), data, label)

    def tighten(self, path: str, label: Label) -> None:
        with self._lock:
            node = self._file(path)
            node.label = join(node.label, label)

    def stored_label(self, path: str) -> Label:
        with self._lock:
            # A host tool's files are elsewhere, so what it was given as a file may be a folder.
            labels = [label for at, label in self._expected.items() if below(at, path) or below(path, at)]
            waiting = [] if self.kind(path) is None else [self._find(path)]
            while waiting:
                node = waiting.pop()
                labels += [node.label, *(inner.name_label for inner in node.children.values())]
                waiting += node.children.values()
        return join_all(labels)

    def expect(self, path: str, label: Label, if_changed: Label) -> None:
        with self._lock:
            self._expected[path] = join(self._expected.get(path, CLEAN), label)

    def delete(self, path: str) -> None:
        with self._lock:
            self._file(path)
            folder, last = split(path)
            del self._find(folder).children[last]

    def locked(self, path: str) -> AbstractContextManager[object]:
        return self._lock

    def _find(self, path: str) -> _Node:
        node = self._root
        for name in names(path):
            inner = node.children.get(name)
            if inner is None:
                raise failure(errno.ENOENT)
            node = inner
        return node

    def _file(self, path: str) -> _Node:
        node = self._find(path)
        if node.data is None:
            raise failure(errno.EISDIR)
        return node
