"""Carries on a run that paused or was cut off, from any process."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from camel_deep.audit import entries
from camel_deep.audit.errors import Busy, Conflict, NoJournal, UnknownRun
from camel_deep.policy import Policy, PolicyError
from camel_deep.runtime.bridge import AsyncBridge, Bridge, bridged
from camel_deep.runtime.events import OnEvent
from camel_deep.runtime.gating.journalled import check_unexpired
from camel_deep.runtime.guidance.briefing import Guidance
from camel_deep.runtime.job import Job, prepare
from camel_deep.runtime.opened import Models, ModelSpec
from camel_deep.runtime.recording.deferred import kind_of
from camel_deep.runtime.recording.durable import folders_of, shared_journal, to_the_end
from camel_deep.runtime.recording.replay import replay
from camel_deep.runtime.recording.tape import Choice, Given, Refused, Tape
from camel_deep.runtime.result import ResumeError, RunResult
from camel_deep.runtime.run import OnAsk, Setup
from camel_deep.runtime.structured import OutputSchema
from camel_deep.runtime.team.config import SubAgentSpec, team_options
from camel_deep.runtime.threads import store
from camel_deep.runtime.threads.options import TurnOptions
from camel_deep.runtime.toolkits import KitOptions
from camel_deep.text import printable

if TYPE_CHECKING:
    from camel_deep.audit.journal import Journal
    from camel_deep.tools.base import Tool
    from camel_deep.tools.files import Backend

__all__ = ["ResumeError", "aresume_run", "resume_run"]

_CHOICES = {"approval": ("approve", "reject"), "outcome": ("retry", "skip", "reject")}


class Reply(NamedTuple):
    """Which run to carry on, and the answer to its question, if there is one."""

    run: str
    answer: Choice | None = None
    pending_id: str | None = None
    approver: str | None = None
    repeat: bool = False
    """Whether to run a queued call even if its `once_per` values have been used."""


def resume_run(
    run: str,
    *,
    policy: Policy,
    state_dir: str | os.PathLike[str],
    answer: Choice | None = None,
    pending_id: str | None = None,
    approver: str | None = None,
    tools: Iterable[Any] = (),
    backend: Backend | None = None,
    model: ModelSpec | None = None,
    quarantine_model: ModelSpec | None = None,
    interrupt_on: Mapping[str, bool] | None = None,
    on_ask: OnAsk | None = None,
    on_event: OnEvent | None = None,
    owner: str | None = None,
    principal: str | None = None,
    execution: Any = None,
    browser: Any = None,
    skills: Any = None,
    output_schema: Any = None,
    subagents: Iterable[SubAgentSpec] | None = None,
) -> RunResult:
    """Carry on a run that paused or was cut off. No effect and no model call is repeated.

    Args:
        run: `RunResult.run`. The task or plan, the instruction and the inputs come from its record.
        policy: The one that the run began with.
        state_dir: Where the run is recorded.
        answer: "approve" or "reject" a call that waits. For one whose outcome a crash left unknown,
            "retry" runs it again, "skip" goes on as if it had returned None, and "reject" ends the run.
        pending_id: `RunResult.pending.id`, which names the one question that `answer` is for.
        approver: Who answered. It is recorded as given, so authenticate the person first.
        model: The planner, if the run had one. It is not loaded unless a new plan is needed.
        interrupt_on: The run's own stays on. Naming a further tool is refused.
        owner: The one that the run began with, if any.
        principal: The run's own stays. Naming another is refused.
        skills: Needed only for ADK `Skill` objects. Memory and skills' folders come from the record.
        output_schema: The one that the run began with, if any.
        subagents: The ones that the run began with. Its mode and bounds for delegation stay.

    The other arguments are those of `run_plan`. Raises `ResumeError`, with nothing run or recorded,
    for an answer that is unknown, used, expired or racing another, a changed policy, or a run that
    does not repeat its record.
    """
    setup = Setup(
        policy, tools, backend, None, state_dir, on_ask, on_event, interrupt_on=interrupt_on, owner=owner
    )
    setup = replace(
        setup, principal=principal, kits=KitOptions(execution, browser), team=team_options(subagents)
    )
    setup = replace(setup, guidance=Guidance(skills=skills), turn=_turn(output_schema))
    return resume(Reply(run, answer, pending_id, approver), setup, model, quarantine_model)


def resume(reply: Reply, setup: Setup, planner: ModelSpec | None, quarantine: ModelSpec | None) -> RunResult:
    models = Models()
    with bridged(models.aclose) as bridge:
        return _resume(reply, setup, bridge, models, planner, quarantine)


async def aresume_run(
    run: str,
    *,
    policy: Policy,
    state_dir: str | os.PathLike[str],
    answer: Choice | None = None,
    pending_id: str | None = None,
    approver: str | None = None,
    tools: Iterable[Any] = (),
    backend: Backend | None = None,
    model: ModelSpec | None = None,
    quarantine_model: ModelSpec | None = None,
    interrupt_on: Mapping[str, bool] | None = None,
    on_ask: OnAsk | None = None,
    on_event: OnEvent | None = None,
    owner: str | None = None,
    principal: str | None = None,
    execution: Any = None,
    browser: Any = None,
    skills: Any = None,
    output_schema: Any = None,
    subagents: Iterable[SubAgentSpec] | None = None,
) -> RunResult:
    """Do what `resume_run` does, without blocking the event loop."""
    setup = Setup(
        policy, tools, backend, None, state_dir, on_ask, on_event, interrupt_on=interrupt_on, owner=owner
    )
    setup = replace(
        setup, principal=principal, kits=KitOptions(execution, browser), team=team_options(subagents)
    )
    setup = replace(setup, guidance=Guidance(skills=skills), turn=_turn(output_schema))
    return await aresume(Reply(run, answer, pending_id, approver), setup, model, quarantine_model)


def _turn(output_schema: Any) -> TurnOptions:
    return TurnOptions(schema=None if output_schema is None else OutputSchema(output_schema))


async def aresume(
    reply: Reply, setup: Setup, planner: ModelSpec | None, quarantine: ModelSpec | None
) -> RunResult:
    bridge, models = AsyncBridge(), Models()
    try:
        return await bridge.run(lambda: _resume(reply, setup, bridge, models, planner, quarantine))
    finally:
        await models.aclose()


def _resume(
    reply: Reply,
    setup: Setup,
    bridge: Bridge,
    models: Models,
    planner: ModelSpec | None,
    quarantine: ModelSpec | None,
) -> RunResult:
    if setup.state_dir is None:
        raise TypeError("state_dir must be the folder in which the run is recorded")
    if reply.answer == "reject":
        return reject(reply, setup.state_dir, setup.owner)
    with (
        _held(reply, setup.state_dir, setup.owner) as (journal, history),
        store.held(journal, history.start.thread if history.start.conversation else None),
    ):
        start, tape = history.start, Tape(history.run, journal, history)
        if setup.policy.digest != start.policy_digest:
            raise Refused(
                f"the policy has changed since run {history.run} began\n"
                "help: restore it, or reject the run and start a new one"
            )
        if reply.answer == "approve":
            check_unexpired(history.run, history.question)
        if reply.answer and reply.approver:
            tape.given, tape.repeat = Given(reply.answer, reply.approver), reply.repeat
        if setup.principal not in (None, start.principal):
            raise Refused(f"run {history.run} began for another principal\nhelp: leave principal out")
        if added := sorted(setup.interrupted - set(start.interrupt_on)):
            raise Refused(
                f"run {history.run} began without interrupt_on for {', '.join(added)}\n"
                "help: leave that out, or reject the run and start a new one"
            )
        if start.output_schema not in (None, setup.turn.schema and setup.turn.schema.text):
            raise Refused(f"run {history.run} began with an output_schema\nhelp: pass the same one")
        interrupt_on = dict.fromkeys(start.interrupt_on, True)
        setup = replace(setup, interrupt_on=interrupt_on, approver=reply.approver or setup.approver)
        job, setup = job_of(start, models, planner, quarantine), replace(setup, principal=start.principal)
        run, work = prepare(job, setup, bridge, models, tape, kind_of(start))
        check_pins(history, run.given_tools)
        _check_folders(history, setup)
        return to_the_end(run, tape, work)


def _check_folders(history: entries.RunHistory, setup: Setup) -> None:
    """An approved path would otherwise name another file. A queued call with no path needs no files."""
    start = history.start
    if start.folders is None or (start.deferred and not history.calls[0].entry.paths):
        return
    if start.folders != folders_of(setup):
        raise Refused(
            f"run {history.run} began with other folders: {', '.join(start.folders) or 'none on disk'}\n"
            "help: pass the backend= that it began with, or reject the run and start a new one"
        )


def check_pins(history: entries.RunHistory, tools: list[Tool]) -> None:
    """An approval is for the tool that had been reviewed when it was asked for."""
    then = {packed["name"]: packed.get("pin") for packed in history.start.tools}
    for tool in tools:
        if tool.name in then and then[tool.name] != getattr(tool, "pin", None):
            raise Refused(
                f"the tool {tool.name} has been pinned anew since run {history.run} began\n"
                "help: restore the pins, or reject the run and start a new one"
            )


def job_of(start: entries.Start, models: Models, planner: ModelSpec | None, reader: ModelSpec | None) -> Job:
    # A recorded name never selects a model: where data is sent is for the caller to say.
    if start.task is not None or "planner" in start.models:
        if planner is None:
            raise Refused("this run has a planner\nhelp: pass model=; it is loaded only if it is needed")
        return Job(start.source, start.task, start.instruction, *models.open_both(planner, reader))
    if "quarantine" not in start.models:
        return Job(start.source)
    if reader is None:
        raise Refused("this run began with a quarantined model\nhelp: pass quarantine_model=")
    return Job(start.source, quarantine=models.open(reader))


def reject(reply: Reply, state_dir: str | os.PathLike[str], owner: str | None) -> RunResult:
    """End a run as denied. It needs no tool, model or policy, so it works whatever became of those."""
    with _held(reply, state_dir, owner) as (journal, history):
        question, tape = history.question, Tape(history.run, journal, history)
        assert question is not None and reply.approver is not None
        answer = entries.Answer(call=question.call, id=question.id, answer="reject", approver=reply.approver)
        tape.append(answer, durable=False)
        result = RunResult(history.run, "denied", error="The waiting call was rejected.")
        with suppress(ResumeError, PolicyError):
            result = replay(entries.load_run(journal, history.run)).result or result
        tape.append(entries.End(status="denied", output=result.answer, error=result.error), durable=True)
        return result


def abandon(run: str, state_dir: str | os.PathLike[str], owner: str | None, approver: str) -> RunResult:
    """End, as denied, a run that was cut off before it asked anything."""
    with _held(Reply(run), state_dir, owner) as (journal, history):
        if history.question is not None:
            raise Refused(f"run {run} has just asked a question\nhelp: give the command again")
        error = printable(f"The run was cut off, and {approver} ended it.", keep_newlines=False)
        Tape(run, journal, history).append(entries.End(status="denied", output="", error=error), durable=True)
        return RunResult(run, "denied", error=error)


@contextmanager
def _held(
    reply: Reply, state_dir: str | os.PathLike[str], owner: str | None
) -> Iterator[tuple[Journal, entries.RunHistory]]:
    """Become the run's one holder, and only then read it and check the answer against it."""
    _check_reply(reply)
    try:
        journal = shared_journal(state_dir, create=False)
        if journal.find(reply.run) != reply.run:
            raise Refused("that is only the start of a run's id\nhelp: give all of it")
        with journal.hold(reply.run):
            history = entries.load_run(journal, reply.run)
            check_open(history, owner)
            if reply.answer is not None:
                _check_answer(history, reply)
            yield journal, history
    except (Refused, Busy, Conflict, NoJournal, UnknownRun, store.ThreadError) as refusal:
        raise ResumeError(printable(str(refusal))) from None


def _check_reply(reply: Reply) -> None:
    if not isinstance(reply.run, str):
        raise TypeError("run must be the id in RunResult.run")
    if reply.approver is not None and not (isinstance(reply.approver, str) and reply.approver.strip()):
        raise ValueError("approver must name who answered")
    if reply.answer is None:
        if reply.pending_id is not None:
            raise ValueError('pending_id needs an answer, such as answer="approve"')
    elif reply.answer not in ("approve", "reject", "retry", "skip"):
        raise ValueError('answer must be "approve", "reject", "retry" or "skip"')
    elif not isinstance(reply.pending_id, str) or reply.approver is None:
        raise ValueError("an answer needs pending_id=result.pending.id, and approver= to say who gave it")


def check_open(history: entries.RunHistory, owner: str | None) -> None:
    """Raise `ResumeError` unless `owner` can carry the run on."""
    if history.erased:
        problem = "was erased, so it cannot go on\nhelp: start a new run"
    elif history.start.owner != owner:
        problem = "belongs to another conversation\nhelp: answer it where it was started"
    elif history.end is not None:
        problem = f"has already ended as {history.end.status}, so nothing was done"
    else:
        return
    raise ResumeError(f"run {history.run} {problem}")


def _check_answer(history: entries.RunHistory, reply: Reply) -> None:
    question = history.question
    if question is None or question.id != reply.pending_id:
        used = any(answer.id == reply.pending_id for call in history.calls for answer in call.answers)
        problem = "that question was already answered" if used else "it asked no such question"
        raise Refused(f"nothing was done in run {history.run}: {problem}")
    if reply.answer not in _CHOICES[question.about]:
        asks = "for approval" if question.about == "approval" else "about a call whose outcome is unknown"
        raise Refused(f"run {history.run} asks {asks}\nhelp: answer {' or '.join(_CHOICES[question.about])}")
