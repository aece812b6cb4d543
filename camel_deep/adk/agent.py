"""The ADK agent. A session is a thread, and each task a run, which an approval carries on later."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from google.adk.agents import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.events import Event
from pydantic import PrivateAttr

from camel_deep.adk import confirmation
from camel_deep.adk.events import Narrator
from camel_deep.adk.sessions import FILES_KEY, SessionFiles, continued, thread_named
from camel_deep.adk.step import Node, Step
from camel_deep.adk.task import NoTask
from camel_deep.adk.upstream import Branching, Ours
from camel_deep.audit.errors import JournalError
from camel_deep.models import ModelError
from camel_deep.runtime import events
from camel_deep.runtime.recording.resume import Reply, ResumeError
from camel_deep.runtime.recording.tape import Choice
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.steering import Steering
from camel_deep.runtime.threads import store
from camel_deep.runtime.threads.talk import Talk
from camel_deep.verify import UnsafeTeam

if TYPE_CHECKING:
    from google.adk.agents.context import Context


logger = logging.getLogger("camel_deep")

_NO_JOURNAL = "The journal cannot be used, and no call runs without it. The server's log says why."
_NO_PRINCIPAL = "This agent cannot tell whom the session is for: its principal= function named nobody."

T = TypeVar("T")
PerTurn: TypeAlias = T | Callable[[ReadonlyContext], T]
"""A setting, or a function that gives it for one turn."""


@dataclass(frozen=True)
class Settings:
    talk: Talk
    """The pattern for each session's."""
    files: SessionFiles | None
    """None if the sessions share a backend."""
    principal: PerTurn[str] | None
    inputs: PerTurn[Mapping[str, Any]] | None
    steering: PerTurn[Steering] | None
    branching: Branching

    def __deepcopy__(self, memo: object) -> Settings:
        """A copy of the agent shares its models, files and handles."""
        return self


class DeepAgent(Ours):
    """Made by `create_deep_agent`."""

    # Private, because `adk web` serialises an agent's fields for its clients.
    _settings: Settings = PrivateAttr()
    _started_as: Node | None = PrivateAttr(default=None)
    rerun_on_resume: bool = True
    """Otherwise a Workflow takes the user's answer for this node's output, and goes on without it."""
    wait_for_output: bool = True
    """So that a Workflow does not go on from a turn that did not finish."""

    @property
    def branching(self) -> Branching:
        return self._settings.branching

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        own = self.model_copy()  # ADK passes neither argument on, and sessions share the agent.
        own._started_as = Node(ctx, node_input)
        async with aclosing(Ours._run_impl(own, ctx=ctx, node_input=node_input)) as turn:
            async for event in turn:
                yield event

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        talk, narrator = self._settings.talk, Narrator(ctx, self.name)
        place = Step(self, ctx, self._started_as)
        try:
            answer = None if place.repeats else confirmation.users_answer(ctx, self.name)
            request = answer or place.task(talk.instruction)
            principal = self._principal(ctx)
            talk.planner.check()
            talk.quarantine.check()
        except confirmation.AnswerForAnother:
            if again := place.still_asking():
                yield again
            return
        except (NoTask, ModelError) as refusal:
            yield place.end(narrator.refusal(str(refusal)))
            return
        folder = Path(talk.setup.state_dir or "")
        steps: asyncio.Queue[events.Event | RunResult | None] = asyncio.Queue()

        async def hand_over(step: events.Event | RunResult) -> None:
            # The run waits, so a tool starts only after the caller has seen its call.
            steps.put_nowait(step)
            await steps.join()

        run = asyncio.create_task(self._perform(request, principal, ctx, narrator, hand_over, place))
        run.add_done_callback(lambda _: steps.put_nowait(None))
        # The user has seen the call that they approved, so its event waits until it has run. A racing
        # answer can make the session refuse that event, which would spend the approval on nothing.
        answered = not isinstance(request, str)
        waiting: list[Event] = []
        try:
            while (step := await steps.get()) is not None:
                told = [narrator.ending(step)] if isinstance(step, RunResult) else list(narrator.step(step))
                waiting += told
                if answered and isinstance(step, events.CallDecided):
                    answered = False
                elif told:
                    while waiting:
                        yield waiting.pop(0)
                steps.task_done()
            for event in waiting:
                yield event
        finally:
            if run.cancel():  # The caller stopped listening.
                await asyncio.wait([run])
        try:
            result, card = run.result(), None
            if result.pending is not None and confirmation.can_be_confirmed(result.pending):
                asking = (result.pending, narrator.last_call, folder)
                card = await asyncio.to_thread(confirmation.confirmation, *asking)
        except (NoTask, ResumeError, ModelError, UnsafeTeam, store.ThreadError) as refusal:
            yield place.end(narrator.refusal(str(refusal).replace(str(folder), "the state directory")))
        except JournalError as error:
            logger.error("%s", error)  # It names the server's paths.
            yield place.end(narrator.ending(RunResult("", "failed", error=_NO_JOURNAL)))
        else:
            yield place.end(narrator.ending(result, card), result)

    async def _perform(
        self,
        request: str | confirmation.Answer,
        principal: str | None,
        ctx: InvocationContext,
        narrator: Narrator,
        hand_over: Callable[[Any], Awaitable[None]],
        place: Step,
    ) -> RunResult:
        """Return the last result. Those that a follow-up comes after are handed over."""
        settings, context = self._settings, ReadonlyContext(ctx)
        talk, inputs, steering = settings.talk, settings.inputs, settings.steering
        owner = confirmation.owner(ctx, self.name)
        setup = replace(
            talk.setup,
            backend=settings.files.of(ctx, self.name, narrator) if settings.files else talk.setup.backend,
            inputs=inputs(context) if callable(inputs) else inputs,
            on_event=hand_over,
            tool_context=narrator.tool_context,
            owner=owner,
            context={FILES_KEY: owner} if settings.files else None,
            principal=principal,
        )
        steering = steering(context) if callable(steering) else steering
        talk = replace(talk, id=store.new_id(), setup=setup, steering=steering or Steering())
        talk = await asyncio.to_thread(place.begin, talk, not isinstance(request, str))
        # Later turns would learn of a branch from this turn's being in their history, or not.
        if place.conditions.is_open:
            talk = await asyncio.to_thread(continued, talk, thread_named(ctx, self.name))
            narrator.thread = talk.id
        asked: str | Reply
        if isinstance(request, str):
            asked = request
        else:
            answer: Choice = "approve" if request.confirmed else "reject"
            asked = Reply(request.run, answer, request.question, f"adk:{ctx.session.user_id}")
            talk = replace(talk, setup=replace(talk.setup, inputs=None))
        results: list[RunResult] = []
        async with aclosing(talk.converse(asked, lambda _: hand_over(results[-1]))) as turns:
            async for result in turns:
                results[:] = [result]
        return results[-1]

    def _principal(self, ctx: InvocationContext) -> str | None:
        given = self._settings.principal
        if not callable(given):
            return given
        try:
            name = given(ReadonlyContext(ctx))
        except Exception:
            logger.exception("The function given as principal= raised an error.")
            raise NoTask(_NO_PRINCIPAL) from None
        if not isinstance(name, str) or not name.strip():
            raise NoTask(_NO_PRINCIPAL)
        return name
