"""Finds the queued call that is meant when `approve` or `reject` names the run that queued it."""

from __future__ import annotations

from camel_deep.audit import entries
from camel_deep.audit.journal import Journal
from camel_deep.runtime.result import ResumeError


def run_to_answer(journal: Journal, history: entries.RunHistory, named: str | None) -> str:
    """Return the run itself, or its queued call if no other can be meant. `named` is the value of --id."""
    queued = list(dict.fromkeys(call.entry.queued for call in history.calls if call.entry.queued))
    if named in queued:
        return named
    if history.end is None or named is not None:
        return history.run
    # After any other question, the command may be a repeat of the one that answered it.
    if len(queued) == 1 and not any(call.questions for call in history.calls):
        return queued[0]
    if waiting := [id for id in queued if journal.last_kind(id) != entries.End.kind]:
        raise ResumeError(
            f"run {history.run} has ended, and nothing was done. It left queued: {', '.join(waiting)}\n"
            "help: see them with camel-deep queue, and give one of those ids in place of the run's"
        )
    return history.run
