"""The files of each session, for an agent that has no backend in common."""

from __future__ import annotations

from collections import defaultdict

from camel_deep.adk.sessions import BackendFactory
from camel_deep.tools.files import Backend, MemoryBackend

_FILE_OVERHEAD = 1_000
"""What an empty file counts as, in bytes."""


class Workspaces:
    """A caller who is over the limit loses only files of their own."""

    def __init__(self, factory: BackendFactory | None, most_bytes: int) -> None:
        self._factory, self._most = factory, most_bytes
        self._idle: dict[str, dict[str, tuple[MemoryBackend, int]]] = defaultdict(dict)
        """By caller and thread, the longest idle first."""

    def take(self, caller: str, thread: str) -> Backend:
        """Return the session's files, for one run. The host's factory is told whose they are."""
        if kept := self._idle[caller].pop(thread, None):
            return kept[0]
        if self._factory is None:
            return MemoryBackend()
        made = self._factory({"principal": caller, "thread": thread})
        if not isinstance(made, Backend):
            raise TypeError(f"the function given as backend= returned a {type(made).__name__}, not a backend")
        return made

    def put_back(self, caller: str, thread: str, backend: Backend) -> None:
        if not isinstance(backend, MemoryBackend):
            return
        idle = self._idle[caller]
        if size := sum(len(data) + _FILE_OVERHEAD for data in backend.files.values()):
            idle[thread] = (backend, size)
        total = sum(size for _, size in idle.values())
        while total > self._most:
            total -= idle.pop(next(iter(idle)))[1]

    def drop(self, caller: str, thread: str) -> None:
        self._idle[caller].pop(thread, None)
