"""How a run passes between its own process and a worker.

There is one record. A worker plays it up to the task, as a resumed run would, and adds the task's steps.
The root's process then plays those. So both hold the same labels, counts and limits without sending any.
Every write names the entry before it, so whoever else writes to the run has shut a worker out.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from camel_deep.audit import entries
from camel_deep.state import supplied_key_paths

if TYPE_CHECKING:
    from camel_deep.runtime.recording.tape import Tape
    from camel_deep.runtime.run import Run, Setup
    from camel_deep.tools.files import Backend

T = TypeVar("T")


class Relay(ABC):
    """One side of it."""

    has_news = False
    """Whether the steps being played are ones that the caller has not been told of."""

    def __init__(self, run: Run) -> None:
        assert run.tape is not None and run.tape.journal is not None
        self._run, self._tape, self._journal = run, run.tape, run.tape.journal
        self._place = 0

    @abstractmethod
    def around(self, work: Callable[[], T]) -> T:
        """Stand in for one task of the root, or for one of its `parallel` calls."""

    @abstractmethod
    def before(self, step: entries.Entry | None) -> None:
        """Raise a `Halt` unless this process may write `step`, or with None, run a tool or a model."""

    def pass_on(self, answer: entries.Answer) -> entries.Answer | None:
        """Return the answer as a worker recorded it, or None if it is for this process to record."""
        return None

    def _catch_up(self) -> entries.RunHistory:
        history, used = entries.load_run(self._journal, self._tape.run), self._run.allowance.used
        used.requests, used.input_tokens, used.output_tokens = history.tokens
        self._tape.catch_up(history)
        return history


def handovers(tape: Tape, place: int) -> list[entries.Handover]:
    past = tape.history.entries if tape.history else ()
    return [entry for entry in past if isinstance(entry, entries.Handover) and entry.place == place]


def handback(history: entries.RunHistory | None, handover: entries.Handover) -> entries.Handback | None:
    past = history.entries if history else ()
    return next((e for e in past if isinstance(e, entries.Handback) and e.id == handover.id), None)


def workspace_of(setup: Setup) -> entries.Json:
    """Say where the files and their labels are, and what no tool may change. Raises ValueError."""
    from camel_deep.tools.files import CompositeBackend, DiskBackend

    roots: dict[str, str] = {}
    stores: dict[str, str | None] = {}
    read_only: set[str] = set()
    kept = [setup.policy.path, setup.state_dir, *setup.policy._files, *supplied_key_paths()]

    def add(at: str, backend: Backend) -> None:
        if isinstance(backend, CompositeBackend):
            for mount, part in backend._mounts.items():
                add(f"{at}{mount}", part)
        elif isinstance(backend, DiskBackend):
            roots[at] = str(backend.root)
            stores[at] = None if backend._store.shared else str(backend.state_dir)
            kept.append(backend.state_dir)
            read_only.update(map(str, backend.read_only_files()))
        else:
            raise ValueError(
                "a worker cannot see files that are kept in memory\n"
                "help: pass backend=DiskBackend(...), on a folder that every worker has at the same path"
            )

    if setup.backend is not None:
        add("", setup.backend)
    real = {Path(os.path.realpath(os.path.expanduser(path))) for path in kept if path is not None}
    inside = (str(path) for path in real if any(map(path.is_relative_to, roots.values())))
    return {"roots": roots, "stores": stores, "protected": sorted(inside), "read_only": sorted(read_only)}
