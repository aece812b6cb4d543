"""`Thread`: a conversation in a program, with no ADK runner."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from camel_deep.audit.errors import NoJournal
from camel_deep.models.pair import open_pair
from camel_deep.policy import Policy
from camel_deep.runtime.bridge import bridged
from camel_deep.runtime.events import OnEvent
from camel_deep.runtime.guidance.briefing import Guidance
from camel_deep.runtime.opened import Models
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.resume import Reply
from camel_deep.runtime.recording.tape import Choice
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.run import OnAsk, Setup, check_principal
from camel_deep.runtime.steering import Steering
from camel_deep.runtime.structured import OutputSchema
from camel_deep.runtime.team.config import DelegationMode, DynamicTaskConfig, SubAgentSpec, team_options
from camel_deep.runtime.threads import store
from camel_deep.runtime.threads.compaction import SummarizationConfig, checked
from camel_deep.runtime.threads.options import TurnOptions
from camel_deep.runtime.threads.talk import PastTurn, Talk
from camel_deep.runtime.threads.variables import Variable
from camel_deep.runtime.toolkits import KitOptions
from camel_deep.state import default_state_dir

if TYPE_CHECKING:
    from google.adk.models.base_llm import BaseLlm

    from camel_deep.tools.files import Backend

T = TypeVar("T")


class Thread:
    """A conversation whose history and labelled variables outlive the process.

    Args:
        id: A thread to go on with. Without one a new thread begins.
        owner: Whose it is. Only the same `owner` and `principal` can go on with it.
        backend: Holds the files. Without one there are no file tools.
        on_event: Is told of each plan and call.
        summarization: When and how older turns are compacted.

    The others are those of `create_deep_agent`. Raises `ThreadError` if the thread is unknown, erased
    or another's.
    """

    def __init__(
        self,
        model: str | BaseLlm | None = None,
        *,
        policy: Policy | str | os.PathLike[str],
        id: str | None = None,
        owner: str | None = None,
        principal: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        tools: Iterable[Any] | None = (),
        instruction: str | None = None,
        backend: Backend | None = None,
        quarantine_model: str | BaseLlm | None = None,
        base_url: str | None = None,
        interrupt_on: Mapping[str, bool] | None = None,
        on_ask: OnAsk | None = None,
        on_event: OnEvent | None = None,
        execution: Any = None,
        browser: Any = None,
        memory: Any = None,
        skills: Any = None,
        skills_config: Any = None,
        subagents: Iterable[SubAgentSpec] | None = None,
        delegation_mode: DelegationMode = "both",
        dynamic_task_config: DynamicTaskConfig | None = None,
        summarization: SummarizationConfig | None = None,
    ) -> None:
        for name, given in (("id", id), ("owner", owner), ("instruction", instruction)):
            if not isinstance(given, str | None):
                raise TypeError(f"{name} must be a string")
        if isinstance(policy, str | os.PathLike):
            policy = Policy.load(policy)
        tools, models = () if tools is None else tools, Models(base_url)
        setup = Setup(
            policy,
            tools,
            backend,
            None,
            folder_of(state_dir),
            on_ask,
            on_event,
            interrupt_on=interrupt_on,
            owner=owner,
            kits=KitOptions(execution, browser),
            principal=principal,
            team=team_options(
                subagents, delegation_mode, dynamic_task_config, general_purpose=True, models=models
            ),
            guidance=Guidance(memory, skills, skills_config),
            turn=TurnOptions(summarization=checked(summarization)),
        )
        check_principal(policy, principal)
        planner, quarantine = open_pair(model, quarantine_model, base_url, models.report)
        self.steering = Steering()
        """Steers the turn that is running."""
        self.id = store.new_id() if id is None else id
        self._talk = Talk(
            self.id, replace(setup, tools=tuple(tools)), planner, quarantine, instruction, self.steering
        )
        self._talk.check_models()
        if id is not None and self._talk.state() is None:
            raise store.ThreadError(f"there is no thread {id[:80]!a}\nhelp: list them with list_threads()")

    def send(
        self, task: str, *, inputs: Mapping[str, Any] | None = None, output_schema: Any = None
    ) -> RunResult:
        """Do `task`, which is trusted, as the next turn, and then its follow-ups.

        `inputs` become untrusted, private variables, of which the planner reads only the names. With
        `output_schema` the result's `value` is of that type.
        """
        return _wait(self.asend(task, inputs=inputs, output_schema=output_schema))

    async def asend(
        self, task: str, *, inputs: Mapping[str, Any] | None = None, output_schema: Any = None
    ) -> RunResult:
        """Do what `send` does, without blocking the event loop."""
        if not isinstance(task, str):
            raise TypeError("task must be a string: pass data in inputs=")
        return await self._converse(task, inputs, output_schema)

    def resume(
        self,
        run: str,
        *,
        answer: Choice | None = None,
        pending_id: str | None = None,
        approver: str | None = None,
        output_schema: Any = None,
    ) -> RunResult:
        """Carry on a turn that paused or was cut off, as `resume_run` does."""
        return _wait(self._converse(Reply(run, answer, pending_id, approver), None, output_schema))

    async def aresume(
        self,
        run: str,
        *,
        answer: Choice | None = None,
        pending_id: str | None = None,
        approver: str | None = None,
        output_schema: Any = None,
    ) -> RunResult:
        """Do what `resume` does, without blocking the event loop."""
        return await self._converse(Reply(run, answer, pending_id, approver), None, output_schema)

    def compact(self) -> RunResult:
        """Summarise all but the recent turns now."""
        return _wait(self.acompact())

    async def acompact(self) -> RunResult:
        """Do what `compact` does, without blocking the event loop."""
        return await self._talk.compact()

    def variables(self) -> list[Variable]:
        """Return the variables that the next turn can use."""
        return self._talk.variables()

    def turns(self) -> list[PastTurn]:
        """Return the whole history, with the turns that have been compacted."""
        return self._talk.turns()

    def close(self) -> None:
        """Stop the local model, if this started it. The thread can still go on."""
        _wait(self.aclose())

    async def aclose(self) -> None:
        """Do what `close` does, without blocking the event loop."""
        await self._talk.aclose()

    async def _converse(self, request: str | Reply, inputs: Mapping[str, Any] | None, kind: Any) -> RunResult:
        if isinstance(request, Reply):
            self._talk.check_own(request.run)
        setup = self._talk.setup
        turn = setup.turn._replace(schema=None if kind is None else OutputSchema(kind))
        talk = replace(self._talk, setup=replace(setup, inputs=inputs, turn=turn))
        async with aclosing(talk.converse(request)) as turns:
            first, *later = [result async for result in turns]
        return replace(first, follow_ups=later)


def list_threads(
    state_dir: str | os.PathLike[str] | None = None, *, owner: str | None = None
) -> list[store.ThreadInfo]:
    """Return the threads of `owner`, the latest last."""
    try:
        return store.listed(
            shared_journal(folder_of(state_dir), create=False), lambda each: each.owner == owner
        )
    except NoJournal:
        return []


def folder_of(state_dir: str | os.PathLike[str] | None) -> Path:
    if state_dir == "":
        raise ValueError("state_dir is empty: name a folder, or leave it out")
    return default_state_dir() if state_dir is None else Path(state_dir).expanduser().absolute()


def _wait(work: Awaitable[T]) -> T:
    with bridged() as bridge:
        return bridge.wait(work)
