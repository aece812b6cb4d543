"""A person's word that the planner may read exactly these bytes of a memory file. It is in the journal."""

from __future__ import annotations

import hashlib
import json
import time
from pathlib import Path
from typing import Any, NamedTuple

from camel_deep.audit.errors import JournalError, NoJournal
from camel_deep.tools.files import Backend, CompositeBackend, DiskBackend

KIND = "endorsed"
VERSION = 1


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Endorsements(NamedTuple):
    """Those of one file on disk. Every failure is a JournalError."""

    disk: DiskBackend
    path: str

    @staticmethod
    def of(backend: Backend, path: str) -> Endorsements | None:
        """Return None for a file that is not on disk."""
        if isinstance(backend, CompositeBackend):
            backend, path = backend.route(path)
        return Endorsements(backend, path) if isinstance(backend, DiskBackend) else None

    @property
    def file(self) -> Path:
        return self.disk.root / self.path[1:]

    def history(self) -> list[dict[str, Any]]:
        """Return each `time`, `by` and `sha256`, oldest first. A revocation has no digest."""
        from camel_deep.runtime.recording.durable import shared_journal

        try:
            row = shared_journal(self.disk.state_dir, create=False).ledger.get(KIND, self._name)
        except NoJournal:
            return []
        if row is not None and row["version"] > VERSION:
            raise JournalError(f"{self.path} was endorsed with a newer camel-deep. Upgrade to use it.")
        return [] if row is None else list(row["history"])

    def current(self) -> str | None:
        """Return the digest that is endorsed, whatever the file holds now."""
        history = self.history()
        return history[-1]["sha256"] if history else None

    def record(self, digest: str | None, by: str) -> None:
        """Durably endorse the bytes with this digest in place of any others, or with None revoke."""
        from camel_deep.runtime.recording.durable import shared_journal

        journal = shared_journal(self.disk.state_dir, create=True)
        with journal.ledger.hold():
            history = [*self.history(), {"time": time.time(), "by": str(by), "sha256": digest}]
            journal.amend(
                [(KIND, self._name, {"version": VERSION, "file": str(self.file), "history": history})]
            )

    @property
    def _name(self) -> str:
        return json.dumps(str(self.file))
