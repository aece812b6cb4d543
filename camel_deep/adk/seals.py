"""Proves that an event holds what one of our agents handed on, with its label, in this invocation.

A client can seed any event, and a plugin can edit one. So the label travels in the event under a MAC,
whose key is in the journal. It is there when another process carries the pipeline on.
"""

from __future__ import annotations

import hashlib
import hmac
import json
import os
from pathlib import Path
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.events import Event

from camel_deep.adk.events import METADATA_KEY, METADATA_VERSION
from camel_deep.adk.task import NoTask
from camel_deep.labels import Label, Part, label_as_json
from camel_deep.runtime.handing import coming_from, label_from_json
from camel_deep.runtime.recording.durable import shared_journal

HANDED = "handed"
"""Among the facts of a step's last event."""

_ROW = ("secret", "pipeline seals 1")
_KEYS: dict[str, bytes] = {}
"""Each key that this process has read, by its digest. Agents with different journals can share a pipeline."""


def facts_of(event: Event) -> dict[str, Any]:
    """Return what an event says of a run. Anyone may have written it."""
    facts = (event.custom_metadata or {}).get(METADATA_KEY)
    return facts if isinstance(facts, dict) else {}


def load_key(state_dir: Path) -> str:
    """Return the name of a journal's key, made on first use. It blocks, and raises `JournalError`."""
    journal = shared_journal(state_dir, create=True)
    if (row := journal.ledger.get(*_ROW)) is None:
        with journal.ledger.hold():
            if (row := journal.ledger.get(*_ROW)) is None:
                row = {"key": os.urandom(32).hex()}
                journal.amend([(*_ROW, row)])
    key = bytes.fromhex(row["key"])
    name = hashlib.sha256(key).hexdigest()[:16]
    _KEYS[name] = key
    return name


def seal(ctx: InvocationContext, event: Event, handed: Part, key: str) -> None:
    """Add to a step's last event what it hands on. The value is text, which every session store keeps."""
    said = {"json": json.dumps(handed.value), "label": label_as_json(handed.label), "key": key}
    facts_of(event)[HANDED] = said | {"seal": _mac(ctx, event, said)}


def opened(ctx: InvocationContext, event: Event) -> Part | None:
    """Return what a step handed on, or None unless the seal holds."""
    said = facts_of(event).get(HANDED)
    if not isinstance(said, dict) or (label := label_from_json(said.get("label"))) is None:
        return None
    if str(said.get("key")) not in _KEYS or not isinstance(said.get("json"), str):
        return None
    if not hmac.compare_digest(_mac(ctx, event, said).encode(), ascii(said.get("seal")).strip("'").encode()):
        return None
    return Part(json.loads(said["json"]), coming_from(label, "upstream", event.author))


def claimed(event: Event) -> Label | None:
    """Return the label that an event claims for its answer. It is good only for tightening another.

    Raises `NoTask` for a later release's event, since to pass over its label would lose classes.
    """
    facts = facts_of(event)
    if isinstance(version := facts.get("version"), int | float) and version > METADATA_VERSION:
        raise NoTask("This session has events from a newer camel-deep. Upgrade, or start a new session.")
    return label_from_json(facts.get("label"))


def _mac(ctx: InvocationContext, event: Event, said: dict[str, Any]) -> str:
    session, label = ctx.session, said["label"]
    where = [session.app_name, session.user_id, session.id, ctx.invocation_id, event.author, event.id]
    text = json.dumps([where, said["json"], label["trust"], label["classes"], label["readers"]])
    return hmac.new(_KEYS[said["key"]], text.encode(), hashlib.sha256).hexdigest()
