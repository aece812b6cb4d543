"""One call to a file tool, and the label of all that it has seen so far."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

from camel_deep.labels import CLEAN, Label, join, join_all
from camel_deep.plan.host import HostError
from camel_deep.policy.region import Region
from camel_deep.tools.base import ToolRun
from camel_deep.tools.files.backend import Backend, Entry, Kind, check_name, child, parents, split
from camel_deep.tools.files.encoding import NotTextError
from camel_deep.tools.files.guard import Guard
from camel_deep.tools.files.sources import Sources, widen

_SHARE_OF_MEMORY = 4
"""A result is held several times over while it is joined and handed to the plan."""


class Found(NamedTuple):
    """One entry of a listing, with the label of its name."""

    path: str
    kind: Kind
    label: Label


class Call:
    """`seen` grows as the call looks at things, and labels both its result and any error."""

    def __init__(self, backend: Backend, guard: Guard, run: ToolRun) -> None:
        self.backend = backend
        self.guard = guard
        self.run = run
        self.sources = Sources(run)
        self.inputs = join_all([run.conditions, *(part.label.computed for part in run.parts.values())])
        self.seen = self.inputs
        self.at: str = run.arguments["path"]
        """The path that an error would be about."""
        self.most_bytes = run.policy._limits.memory_mb * 2**20 // _SHARE_OF_MEMORY

    def see(self, label: Label) -> None:
        """Note that something with this label has a part in the outcome."""
        self.seen = join(self.seen, label)

    def enter(self) -> None:
        """Check the call's path, and see what decided which names are beside it."""
        check_name(self.at)
        try:
            self.see(self.backend.folder_label(split(self.at)[0]).computed)
        except OSError:
            self.see(self.sources.of_path(self.at))
            raise

    @contextmanager
    def open(self, path: str) -> Iterator[tuple[BinaryIO, Label]]:
        """Open a file, and give its stored label."""
        self.at = path
        with self.backend.open(path) as opened:
            self.see(opened.label)
            yield opened

    def list(self, region: Region) -> Iterator[Found]:
        """Yield the entries in `region` that the policy shows, in no set order."""
        region = region.narrowed()
        named = self.run.arguments["path"]
        waiting = [(region.folder, region.start(), CLEAN)]
        while waiting:
            folder, steps, naming = waiting.pop()
            for entry in self._entries(folder, naming, must_exist=folder == named):
                path = child(folder, entry.name)
                after = region.after(steps, entry.name)
                if not after or self.guard.is_sealed(path):
                    continue
                stored = join(naming, entry.label)
                if entry.kind is Kind.FOLDER and min(after) < len(region.steps):
                    waiting.append((path, after, stored))
                if len(region.steps) in after and not self.hides(path):
                    yield Found(path, entry.kind, join(self.sources.of_path(path), stored))

    def hides(self, path: str) -> bool:
        """Say whether this call must act as though `path` were not there."""
        run = self.run
        return self.guard.is_sealed(path) or run.policy._hides(run.request.tool.name, path, run.request)

    def _entries(self, folder: str, naming: Label, *, must_exist: bool) -> Iterator[Entry]:
        if not must_exist and (
            self.guard.is_sealed(folder) or self.sources.is_all_denied(Region.of(folder, "**"))
        ):
            return
        try:
            # A glob can name a folder too, and it must have one spelling like any other path.
            check_name(folder)
            made = self.backend.folder_label(folder).computed
            self.see(made)
            yield from (e._replace(label=join(e.label, made)) for e in self.backend.entries(folder))
        except OSError as error:
            if must_exist or not (error.errno in (errno.ENOENT, errno.ENOTDIR) or self.hides(folder)):
                self.at = folder
                self.seen = widen(self.seen, join(self.sources.of_path(folder), naming))
                raise

    def failed(self, error: Exception) -> HostError:
        """Restate an error with a virtual path and nothing of the host."""
        shown: Exception
        if isinstance(error, OSError):
            if error.errno == errno.ELOOP or (error.errno == errno.ENOTDIR and self.writes):
                self.see(join_all(map(self.sources.of_path, parents(self.at))))
            reason = "File exists: pass overwrite=True to replace it" if error.errno == errno.EEXIST else None
            shown = OSError(
                error.errno or errno.EIO, reason or error.strerror or "Input/output error", self.at
            )
        elif isinstance(error, NotTextError):
            shown = ValueError(
                f"{self.at!r} is not text: it is a binary file, holds a NUL, or is damaged UTF-16"
            )
        elif isinstance(error, ValueError):
            shown = ValueError(f"{error} (path {self.at!r})")
        else:
            shown = RuntimeError(f"{self.run.request.tool.name} failed with {type(error).__name__}")
        return HostError(shown, self.seen.computed)

    @property
    def writes(self) -> bool:
        """Whether this tool changes files."""
        return self.run.request.tool.effect == "write"
