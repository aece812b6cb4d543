"""Advice that needs more than the interpreter knows: how the run was set up, and what it has done."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from camel_deep.labels import Label
from camel_deep.plan.host import Outcome
from camel_deep.policy.builtin import TODO_TOOLS
from camel_deep.runtime.gating.record import Entry

READS_FILES = frozenset({"ls", "glob", "grep", "read_file"})
WRITES_FILES = frozenset({"write_file", "edit_file", "edit_lines"})

_NO_BACKEND = "The file tools need a place for files: pass backend=MemoryBackend() or DiskBackend(folder)."
_NOT_SET_UP = {
    "use_skill is not defined": "It shows a skill to the planner, and this plan runs without one: use "
    "read_reference() or run_script().",
    "stdin is not defined": 'Pipe something in, or from Python pass inputs={"stdin": text}.',
    **{f"{name} is not defined": _NO_BACKEND for name in (*READS_FILES, *WRITES_FILES, "delete_file")},
    **{
        f"{name} is not defined": f"It needs a backend, and an [[allow]] that has {name} in its tools."
        for name in ("edit_lines", "remember", *TODO_TOOLS)
    },
    **{f"open() needs the tool {n}, which is not loaded": _NO_BACKEND for n in ("read_file", "write_file")},
}


def with_setup_help(outcome: Outcome) -> Outcome:
    """Tell whoever ran a plan with no planner how to supply what it lacks."""
    if not outcome.problems:
        return outcome
    problems = (replace(each, help=_NOT_SET_UP.get(each.message, each.help)) for each in outcome.problems)
    return replace(outcome, problems=tuple(problems))


def writes_made(outcome: Outcome, entries: Iterable[Entry], read: Label) -> str:
    """Tell the planner which of an attempt's writes have run, so that it does not append twice.

    Only writes whose conditions the planner has `read` already are listed. Adding a write's conditions
    would not do: where its branch was not taken, the gap in the list would tell of them with no label.
    """
    where = outcome.failure.where if outcome.failure else outcome.halted_at
    ran = dict.fromkeys(
        f"{entry.request.tool.name} on line {entry.line}"
        for entry in entries
        if entry.request.tool.effect == "write"
        and (entry.decision.verdict == "allow" or entry.approved)
        and (where is None or entry.line != where.line)
        and read.covers(entry.request.conditions)
    )
    if not ran:
        return ""
    return f"\nThese calls already ran, so do not redo them: {', '.join(ran)}. Some in branches may have too."
