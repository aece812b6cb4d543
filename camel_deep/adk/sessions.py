"""What belongs to one ADK session: its thread and its files. Neither is kept in the session."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from camel_deep.adk.events import METADATA_KEY, Narrator
from camel_deep.labels import Label, join
from camel_deep.runtime.threads import store
from camel_deep.tools.files import Backend, MemoryBackend

if TYPE_CHECKING:
    from google.adk.agents import InvocationContext

    from camel_deep.runtime.threads.talk import Talk

BackendFactory = Callable[[dict[str, Any]], Backend]

FILES_KEY = "session_files"
"""In a run's recorded context: names the session, if the run's files are that session's own."""


def thread_named(ctx: InvocationContext, agent: str) -> object:
    """Return what the agent's last answer in this session calls its thread. A client may have forged it."""
    for event in reversed(ctx.session.events):
        facts = (event.custom_metadata or {}).get(METADATA_KEY) if event.author == agent else None
        if isinstance(facts, dict) and facts.get("thread") is not None:
            return facts["thread"]
    return None


def continued(talk: Talk, named: object) -> Talk:
    """Go on with the thread that is `named`, if it is this session's own and has not been erased."""
    if store.is_id(named):
        with suppress(store.ThreadError):
            if (earlier := replace(talk, id=str(named))).state() is not None:
                return earlier
    return talk


class OwnFiles(MemoryBackend):
    """One session's files. What host tools write lies elsewhere, within reach of every session."""

    def __init__(self, elsewhere: MemoryBackend) -> None:
        super().__init__()
        self._elsewhere = elsewhere

    def expect(self, path: str, label: Label, if_changed: Label) -> None:
        self._elsewhere.expect(path, label, if_changed)

    def stored_label(self, path: str) -> Label:
        return join(super().stored_label(path), self._elsewhere.stored_label(path))


class SessionFiles:
    """Gives each session a backend of its own, for as long as the process lasts."""

    def __init__(self, factory: BackendFactory | None) -> None:
        self._factory, self._elsewhere = factory, MemoryBackend()
        self._kept: dict[tuple[str, str, str], tuple[str, Backend]] = {}

    def of(self, ctx: InvocationContext, agent: str, narrator: Narrator) -> Backend:
        """Return this session's own files.

        A mark in the session's state tells it from a deleted one with the same id. A client can
        change the mark, but the files are found by the session's identity, so it loses only its own.
        """
        session, mark_key = ctx.session, f"camel_deep_files:{agent}"
        identity = (session.app_name, session.user_id, session.id)
        kept = self._kept.get(identity)
        if kept is None or session.state.get(mark_key) != kept[0]:
            kept = self._kept[identity] = (os.urandom(8).hex(), self.new(dict(session.state)))
            narrator.actions.state_delta[mark_key] = kept[0]
        return kept[1]

    def new(self, state: dict[str, Any]) -> Backend:
        """Make a session's backend. `state` is for the host's function."""
        if self._factory is None:
            return OwnFiles(self._elsewhere)
        made = self._factory(state)
        if not isinstance(made, Backend):
            raise TypeError(f"the function given as backend= returned a {type(made).__name__}, not a backend")
        return made
