"""Starts and ends the record of a run that has a state directory."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from camel_deep.audit import entries
from camel_deep.audit.database import FILE_NAME
from camel_deep.audit.journal import Journal
from camel_deep.audit.values import Unrecordable, pack_label
from camel_deep.models import Model
from camel_deep.runtime.bridge import Bridge
from camel_deep.runtime.gating.approvers import requesters_of
from camel_deep.runtime.gating.gate import Unrecorded
from camel_deep.runtime.job import Job, prepare
from camel_deep.runtime.opened import Models
from camel_deep.runtime.recording import steps
from camel_deep.runtime.recording.tape import Tape
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.run import Run, Setup
from camel_deep.runtime.threads import store
from camel_deep.state import DATABASE_VARIABLE
from camel_deep.state.engine import SHARED_FILE
from camel_deep.text import printable

_MOST_OPEN = 4
_OPEN: dict[tuple[object, ...], Journal] = {}
_OPENING = threading.Lock()


def shared_journal(state_dir: str | os.PathLike[str], create: bool) -> Journal:
    """Return a journal that this process keeps open, since opening one costs several syncs."""
    folder = Path(state_dir).expanduser().absolute()
    with _OPENING:
        journal = _OPEN.pop(_identity(folder), None)
        if journal is None:
            journal = Journal(folder) if create else Journal.open_existing(folder)
        _OPEN[_identity(folder)] = journal
        if len(_OPEN) > _MOST_OPEN:
            del _OPEN[next(iter(_OPEN))]  # It closes once its last run has ended.
        return journal


def _identity(folder: Path) -> tuple[object, ...]:
    """A journal that was deleted or replaced, or that has other keys now, is another one."""
    keys = sorted(item for item in os.environ.items() if item[0].startswith("CAMEL_DEEP_"))
    if DATABASE_VARIABLE in os.environ:
        return folder, (folder / SHARED_FILE).exists(), *keys
    try:
        status = (folder / FILE_NAME).stat()
    except OSError:
        return (object(),)
    return folder, status.st_dev, status.st_ino, *keys


def run_recorded(job: Job, setup: Setup, bridge: Bridge, models: Models) -> RunResult:
    """Do a new run. Raises `JournalError` if its record cannot be begun."""
    assert setup.state_dir is not None
    journal = shared_journal(setup.state_dir, create=True)
    with store.held(journal, thread := setup.turn.thread):
        tape = Tape(os.urandom(8).hex(), journal)
        if thread is not None:
            state = store.next_turn(journal, thread, setup.owner, setup.principal, setup.policy)
            tape.conversation = asdict(state)
        return _begin(job, setup, bridge, models, journal, tape)


def _begin(job: Job, setup: Setup, bridge: Bridge, models: Models, journal: Journal, tape: Tape) -> RunResult:
    run, work = prepare(job, setup, bridge, models, tape)
    start = tape.start = _start_of(job, setup, run, tape)
    with journal.hold(tape.run):
        journal.begin(tape.run)
        member = [] if start.thread is None else [store.member(start.thread, tape.run)]
        tape.append(start, durable=False, changes=member)
        if setup.on_begin is not None:
            setup.on_begin(tape.run)
        return to_the_end(run, tape, work)


def _start_of(job: Job, setup: Setup, run: Run, tape: Tape) -> entries.Start:
    try:
        inputs, copies = tape.codec.snapshot(run.inputs)
    except Unrecordable as error:
        raise ValueError(f"an input cannot be recorded: {error}") from None
    for name, value in copies.items():
        run.interpreter.bind(name, value)
    policy = setup.policy
    named = {"planner": job.planner, "quarantine": job.quarantine}
    return entries.Start(
        policy_digest=policy.digest,
        policy_text=policy.text,
        policy_path=None if policy.path is None else str(policy.path),
        task=job.task,
        instruction=job.instruction,
        source=job.source,
        models={role: model.name for role, model in named.items() if isinstance(model, Model)},
        tools=[steps.pack_tool(tape.codec, tool) for tool in run.given_tools],
        inputs=inputs,
        interrupt_on=sorted(setup.interrupted),
        owner=setup.owner,
        context=dict(setup.context or {}),
        principal=setup.principal,
        requesters=requesters_of(setup),
        endpoints=run.endpoints,
        thread=setup.turn.thread,
        conversation=tape.conversation,
        conditions=pack_label(setup.conditions),
        only_compacts=setup.turn.only_compacts,
        output_schema=setup.turn.schema.text if setup.turn.schema else None,
        briefings=tape.briefings,
        team=None if run.roster is None else run.roster.pack(),
        folders=folders_of(setup),
    )


def folders_of(setup: Setup) -> dict[str, list[str]]:
    """Say where a run's files are on disk. Those in memory have no name that outlasts the process."""
    backend = setup.backend
    return {} if backend is None else {str(root): sorted(backend.locate(root)) for root in backend.roots()}


def to_the_end(run: Run, tape: Tape, work: Callable[[], RunResult]) -> RunResult:
    """Do `work`, and record how it ended. A run that is cancelled or cannot write stays unfinished."""
    result = RunResult(tape.run, "failed", calls=run.reporter.calls, plans=run.reporter.plans)
    try:
        result = work()
        if result.status != "paused" and not tape.broken:
            end = entries.End(status=result.status, output=result.answer, error=result.error)
            tape.write(end, f"the run ended as {result.status}, but that cannot be recorded", durable=True)
    except Unrecorded as failure:
        return replace(result, status="failed", error=printable(str(failure)))
    return result
