"""Seals what passes through the server, under a key that only the journal holds."""

from __future__ import annotations

import json
import re
from typing import Any, Literal, NamedTuple

from camel_deep.audit.chain import frame
from camel_deep.audit.keys import decrypt, encrypt
from camel_deep.temporal.config import TemporalTaskConfig

Purpose = Literal["task", "refusal"]

_BLOCK = 1024
"""A message is padded to a multiple of this, so that its length does not tell which it is."""


class Ticket(NamedTuple):
    """One handover. Both ids are random."""

    run: str
    id: str
    key: bytes
    config: TemporalTaskConfig

    @property
    def workflow_id(self) -> str:
        return f"{self.config.workflow_id_prefix}:{self.run}:{self.id}"

    def seal(self, purpose: Purpose, message: str) -> bytes:
        plain = json.dumps(message).encode()
        return encrypt(self.key, plain + b" " * (-len(plain) % _BLOCK), self._place(purpose))

    def open(self, purpose: Purpose, sealed: Any) -> str | None:
        """Return None unless it was sealed for this purpose, handover, namespace and queue."""
        plain = decrypt(self.key, sealed, self._place(purpose)) if isinstance(sealed, bytes) else None
        return None if plain is None else str(json.loads(plain))

    def _place(self, purpose: Purpose) -> bytes:
        names = (purpose, self.config.namespace, self.config.task_queue, self.run, self.id)
        return frame(b"camel-deep ticket 1", *(name.encode() for name in names))


def ids_in(workflow_id: str) -> tuple[str, str] | None:
    """Return the run and the handover that the server says a task is for."""
    found = re.fullmatch(r"[^:]+:([0-9a-f]{16}):([0-9a-f]{32})", workflow_id)
    return None if found is None else (found[1], found[2])
