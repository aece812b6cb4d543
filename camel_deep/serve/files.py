"""The files of each session, for an agent that has no backend in common."""

from __future__ import annotations

from collections import defaultdict

from camel_deep.adk.sessions import OwnFiles, SessionFiles
from camel_deep.tools.files import Backend, CompositeBackend, MemoryBackend

_FILE_OVERHEAD = 1_000
"""What an empty file counts as, in bytes."""


class Workspaces:
    """A caller who is over the limit loses only files of their own."""

    def __init__(self, files: SessionFiles, most_bytes: int) -> None:
        self._files, self._most = files, most_bytes
        self._idle: dict[str, dict[str, tuple[Backend, int]]] = defaultdict(dict)
        """By caller and thread, the longest idle first."""

    def take(self, caller: str, thread: str) -> Backend:
        """Return the session's files, for one run. The host's factory is told whose they are."""
        if kept := self._idle[caller].pop(thread, None):
            return kept[0]
        return self._files.new({"principal": caller, "thread": thread})

    def put_back(self, caller: str, thread: str, backend: Backend) -> None:
        idle = self._idle[caller]
        if size := _size_in_memory(backend):
            idle[thread] = (backend, size)
        total = sum(size for _, size in idle.values())
        while total > self._most:
            total -= idle.pop(next(iter(idle)))[1]

    def drop(self, caller: str, thread: str) -> None:
        self._idle[caller].pop(thread, None)


def _size_in_memory(backend: Backend) -> int:
    """It is 0 only if nothing is lost with the backend. An empty one of the host's can hold labels."""
    if isinstance(backend, CompositeBackend):
        return sum(map(_size_in_memory, backend._mounts.values()))
    if not isinstance(backend, MemoryBackend):
        return 0
    size = sum(len(data) + _FILE_OVERHEAD for data in backend.files.values())
    return size if isinstance(backend, OwnFiles) else max(size, _FILE_OVERHEAD)
