"""Starts, follows and stops runs for authenticated callers. Both protocols are fronts for this.

No ADK runner or session is involved, so there is no state or event for a client to forge.
"""

from __future__ import annotations

import asyncio
import logging
import os
import traceback
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from google.adk.agents import BaseAgent

from camel_deep.adk.agent import DeepAgent
from camel_deep.adk.sessions import FILES_KEY
from camel_deep.audit import entries
from camel_deep.audit.errors import JournalError
from camel_deep.models import ModelError
from camel_deep.policy import PolicyError
from camel_deep.runtime import events
from camel_deep.runtime.recording.resume import Reply
from camel_deep.runtime.recording.tape import Choice
from camel_deep.runtime.result import ResumeError, RunResult
from camel_deep.runtime.steering import Steering
from camel_deep.runtime.threads.store import ThreadError
from camel_deep.serve.approvals import Approvals
from camel_deep.serve.files import Workspaces
from camel_deep.serve.limits import Declined, ServiceLimits
from camel_deep.serve.records import CONTEXT_KEY, Records, Report, Session
from camel_deep.serve.sharing import check_shared
from camel_deep.serve.tokens import Caller
from camel_deep.tools.files import Backend
from camel_deep.tools.memory import memory_paths

T = TypeVar("T")
logger = logging.getLogger("camel_deep")

_MOST_UNREAD_STEPS = 256
_REPLAYS_AT_ONCE = 2


class _KeyInReach(ValueError):
    pass


class _Work(NamedTuple):
    request: str | Reply
    noted: entries.Json
    owner: str | None
    inputs: Mapping[str, Any] | None = None
    is_queued: bool = False
    """A queued call is asked about anyway, so it is recorded without `interrupt_on`."""


class Turn:
    """One run at work. It goes on whether or not anybody listens, so a lost connection cuts no call short."""

    task: asyncio.Task[None]

    def __init__(self, caller: str, report: Report) -> None:
        self.caller = caller
        self.report = report
        self.steering = Steering()
        self.declined: Declined | None = None
        self.begun = asyncio.Event()
        """Set once the run has an id and has got past its checks, or has ended."""
        self._steps: deque[events.Event] = deque(maxlen=_MOST_UNREAD_STEPS)
        self._changed = asyncio.Event()

    def note(self, step: events.Event | None) -> None:
        if step is not None:
            self._steps.append(step)
        self.begun.set()
        self._changed.set()

    async def steps(self) -> AsyncIterator[events.Event]:
        """For one listener. If it falls far behind, it misses the oldest."""
        while self._steps or not self.task.done():
            if self._steps:
                yield self._steps.popleft()
            else:
                self._changed.clear()
                await self._changed.wait()

    async def ended(self) -> Report:
        await asyncio.wait([self.task])
        if self.declined is not None:
            raise self.declined
        return self.report


class Service:
    def __init__(self, agent: BaseAgent, limits: ServiceLimits) -> None:
        if not isinstance(agent, DeepAgent):
            raise TypeError("agent must come from create_deep_agent: no other agent is behind a policy")
        settings = agent._settings
        if callable(settings.inputs) or settings.steering is not None or isinstance(settings.principal, str):
            raise ValueError(
                "a service has no ADK context, and each run's principal is its caller\n"
                "help: leave out steering=, a function given as inputs=, and a name given as principal="
            )
        self.name, self.description, self.limits = agent.name, agent.description, limits
        self._talk = settings.talk
        self._talk.planner.check()
        self._talk.quarantine.check()
        self.policy = self._talk.setup.policy
        if settings.files is None:
            check_shared(self.policy, memory_paths(self._talk.setup.guidance.memory))
        self.records = Records(agent.name, Path(self._talk.setup.state_dir or ""))
        self.approvals = Approvals(self.records, self.policy)
        self._files = settings.files and Workspaces(settings.files, limits.file_bytes)
        self._turns: dict[str, Turn] = {}
        """By thread."""
        self._replays = asyncio.Semaphore(_REPLAYS_AT_ONCE)
        self._key_files: list[Path] = []
        self.draining = False

    def out_of_reach(self, key_file: str | os.PathLike[str]) -> Path:
        """Return the path of a private key. Raises ValueError if a plan could read it."""
        path = Path(key_file).expanduser().resolve()
        if not path.is_relative_to(self.records.state_dir.resolve()):
            self._key_files.append(path)
            self._check_keys(self._talk.setup.backend)
        return path

    def _check_keys(self, backend: Backend | None) -> None:
        for path in self._key_files:
            if backend is not None and backend.locate(path):
                raise _KeyInReach(
                    f"the key {path} is in the workspace, where a plan can read it\nhelp: move it"
                )

    async def replaying(self, work: Callable[[], T]) -> T:
        """Do, off the loop, work that may replay a run. It cannot take every thread from the rest."""
        async with self._replays:
            return await asyncio.to_thread(work)

    async def begin(
        self, caller: Caller, session: Session, task: str, inputs: Mapping[str, Any], request: entries.Json
    ) -> Turn:
        """Start a run. `task` is trusted, `inputs` are not, and `request` is recorded with it."""
        noted = self.records.note(session, request)
        inputs = {**inputs, **(self._talk.setup.inputs or {})}
        return await self._start(caller.name, _Work(task, noted, self.records.owner(caller.name), inputs))

    async def answer(
        self, caller: Caller, run: str, question: str, answer: Choice, session: str | None = None
    ) -> Turn:
        """Answer a question. With `session`, only in a run of that session of the caller's."""
        if session is not None:
            await self._own(caller, run, session)
        history = await self.replaying(lambda: self.approvals.check(caller, run, question, answer))
        return await self._carry_on(history, Reply(run, answer, question, caller.name))

    async def resume(self, caller: Caller, run: str, session: str) -> Turn:
        """Carry on a run that was cut off."""
        return await self._carry_on(await self._own(caller, run, session), Reply(run))

    def at_work(self, caller: Caller, run: str) -> Turn | None:
        return next((t for t in self._turns.values() if (t.caller, t.report.run) == (caller.name, run)), None)

    async def report(self, caller: Caller, run: str, *, labelled: bool = True) -> Report:
        if turn := self.at_work(caller, run):
            return turn.report
        history = await asyncio.to_thread(self.records.history, caller.name, run)
        return await self.replaying(lambda: self.records.report(history, labelled=labelled))

    async def cancel(self, caller: Caller, run: str) -> Report:
        """End a run before its next call. One that has begun ends first."""
        if turn := self.at_work(caller, run):
            turn.steering.abort()
            await asyncio.wait([turn.task])
            if turn.report.result is not None and turn.report.result.status != "paused":
                return await self.report(caller, run)
        history = await asyncio.to_thread(self.records.history, caller.name, run)
        if history.end is not None:
            raise Declined(409, "The run has already ended.")
        if history.question is not None:
            await (await self.answer(caller, run, history.question.id, "reject")).ended()
        else:
            await asyncio.to_thread(self.records.abandon, history)
        return await self.report(caller, run)

    async def delete(self, caller: Caller, session: Session) -> None:
        assert session.thread is not None
        if session.thread in self._turns:
            raise Declined(409, "The session is in the middle of a run. Wait for it to end.")
        await asyncio.to_thread(self.records.delete_session, caller.name, session)
        if self._files:
            self._files.drop(caller.name, session.thread)

    async def drain(self) -> None:
        """Take no new run, and give those at work time to end. The rest can be resumed."""
        self.draining = True
        if tasks := [turn.task for turn in self._turns.values()]:
            _, late = await asyncio.wait(tasks, timeout=self.limits.shutdown_seconds)
            for task in late:
                task.cancel()
            await asyncio.wait(tasks)
        await self._talk.aclose()

    async def _own(self, caller: Caller, run: str, session: str) -> entries.RunHistory:
        history = await asyncio.to_thread(self.records.history, caller.name, run)
        if history.start.context[CONTEXT_KEY]["session"] != session:
            raise Declined(404, "This session has no such run.")
        return history

    async def _carry_on(self, history: entries.RunHistory, reply: Reply) -> Turn:
        start = history.start
        work = _Work(reply, start.context[CONTEXT_KEY], start.owner, is_queued=bool(start.deferred))
        return await self._start(str(start.principal), work)

    async def _start(self, caller: str, work: _Work) -> Turn:
        request, noted, thread = work.request, work.noted, work.noted["thread"]
        self._check_room(caller, thread)
        run = "" if isinstance(request, str) else request.run
        turn = self._turns[thread] = Turn(
            caller, Report(run, noted["session"], noted["request"], self.policy.digest, running=True)
        )
        turn.task = asyncio.create_task(self._perform(turn, work))

        def end(_: object) -> None:
            del self._turns[thread]
            turn.report = turn.report._replace(running=False)
            turn.note(None)

        turn.task.add_done_callback(end)
        await turn.begun.wait()
        if turn.declined is not None:
            raise turn.declined
        if not turn.report.run:
            raise _stopping()
        return turn

    def _check_room(self, caller: str, thread: str) -> None:
        limits = self.limits
        if self.draining:
            raise _stopping()
        if thread in self._turns:
            raise Declined(409, "The session is in the middle of a run. Wait for it to end.")
        if sum(turn.caller == caller for turn in self._turns.values()) >= limits.runs_per_caller:
            raise Declined(
                429, f"A caller may have {limits.runs_per_caller} runs at work. Wait for one to end."
            )
        if len(self._turns) >= limits.runs:
            raise Declined(503, "The service is busy. Wait, and try again.")

    async def _perform(self, turn: Turn, work: _Work) -> None:
        try:
            result = await self._converse(turn, work)
            logger.info("Run %s of %s: %s", result.run, turn.caller, result.status)
            if result.status == "done":
                turn.report = turn.report._replace(result=result)
                return
            turn.report = await asyncio.to_thread(self.records.ended, turn.report, result)
            if turn.report.result is None:
                logger.error("Run %s was cut off, since the journal could not be written", result.run)
        except Exception as error:
            turn.declined = declined_for(error, self.records.state_dir)

    async def _converse(self, turn: Turn, work: _Work) -> RunResult:
        loop, thread, given = asyncio.get_running_loop(), work.noted["thread"], self._talk.setup

        def begun(run: str) -> None:
            turn.report = turn.report._replace(run=run)
            turn.note(None)

        backend = self._files.take(turn.caller, thread) if self._files else given.backend
        setup = replace(
            given,
            backend=backend,
            inputs=work.inputs,
            on_event=turn.note,
            on_begin=lambda run: loop.call_soon_threadsafe(begun, run),
            owner=work.owner,
            principal=turn.caller,
            context={CONTEXT_KEY: work.noted} | ({FILES_KEY: thread} if self._files else {}),
            interrupt_on=None if work.is_queued else given.interrupt_on,
        )
        talk = replace(self._talk, id=thread, setup=setup, steering=turn.steering)
        try:
            self._check_keys(backend)  # The host's function may have made it just now.
            async with aclosing(talk.converse(work.request)) as results:
                return await anext(results)
        finally:
            if self._files and backend is not None:
                self._files.put_back(turn.caller, thread, backend)


def _stopping() -> Declined:
    return Declined(503, "The service is shutting down. Try again.")


def declined_for(error: Exception, state_dir: Path) -> Declined:
    """Say what the caller may know of an error. The log gets the rest, but no text that may quote data."""
    if isinstance(error, Declined):
        return error
    if isinstance(error, ResumeError | ThreadError):
        return Declined(409, str(error).replace(str(state_dir), "the state directory"))
    if isinstance(error, ValueError) and str(error).startswith("the input "):
        return Declined(400, "An input has a name that no variable can have, or that a tool has. Rename it.")
    if isinstance(error, JournalError | ModelError | PolicyError | _KeyInReach):
        logger.error("%s", error)
    else:
        logger.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return Declined(500, "The service could not carry out the request. The server's log says why.")
