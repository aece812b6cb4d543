"""The ADK agent. Each task is one run, which an approval carries on in a later turn."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.adk.agents import BaseAgent, InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.events import Event
from google.adk.tools.base_toolset import BaseToolset
from pydantic import PrivateAttr

from camel_deep.adk import confirmation
from camel_deep.adk.events import Narrator
from camel_deep.adk.task import NoTask, check_node_input, users_task
from camel_deep.audit.errors import JournalError
from camel_deep.models import Model, ModelError
from camel_deep.models.pair import open_pair
from camel_deep.policy import Policy
from camel_deep.runtime import events
from camel_deep.runtime.briefing import Guidance
from camel_deep.runtime.destinations import check_listed
from camel_deep.runtime.job import check_setup
from camel_deep.runtime.loop import do_task
from camel_deep.runtime.opened import Models
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.resume import Reply, ResumeError, aresume
from camel_deep.runtime.run import OnAsk, Setup
from camel_deep.runtime.tape import Choice
from camel_deep.runtime.team.config import (
    DelegationMode,
    DynamicTaskConfig,
    SubAgentSpec,
    TeamOptions,
    team_options,
)
from camel_deep.runtime.toolkits import KitOptions
from camel_deep.state import default_state_dir
from camel_deep.tools.adk_tools import is_mcp_toolset
from camel_deep.tools.files import Backend, MemoryBackend
from camel_deep.verify import UnsafeTeam

if TYPE_CHECKING:
    from google.adk.agents.context import Context
    from google.adk.models.base_llm import BaseLlm

    from camel_deep.tools.skills import SkillsConfig

logger = logging.getLogger("camel_deep")

_NO_JOURNAL = "The journal cannot be used, and no call runs without it. The server's log says why."
_NO_PRINCIPAL = "This agent cannot tell whom the session is for: its principal= function named nobody."
_UNSUPPORTED = {
    "backend_factory": "pass backend=",
}


def create_deep_agent(
    model: str | BaseLlm | None = None,
    *,
    policy: Policy | str | os.PathLike[str],
    tools: Iterable[Any] | None = (),
    instruction: str | None = None,
    backend: Backend | None = None,
    name: str = "deep_agent",
    quarantine_model: str | BaseLlm | None = None,
    base_url: str | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    interrupt_on: Mapping[str, bool] | None = None,
    on_ask: OnAsk | None = None,
    principal: str | Callable[[ReadonlyContext], str] | None = None,
    execution: Any = None,
    browser: Any = None,
    memory: Sequence[str] | None = None,
    skills: Sequence[Any] | None = None,
    skills_config: SkillsConfig | None = None,
    subagents: Iterable[SubAgentSpec] | None = None,
    delegation_mode: DelegationMode = "both",
    dynamic_task_config: DynamicTaskConfig | None = None,
    **unsupported: Any,
) -> BaseAgent:
    """Make an ADK agent that plans each user's message, and runs the plan behind `policy`.

    Args:
        model: The planner, as a spec such as "gemini-2.5-flash" or as a `BaseLlm`. The default is
            CAMEL_DEEP_MODEL, or else "local".
        policy: A `Policy`, or the path of a policy file.
        tools: Typed functions (sync or async), ADK tools and ADK toolsets.
        instruction: Standing guidance for the planner. It is trusted, and is not a template.
        backend: Holds the files, for all sessions. Without one each session has its own, in memory.
        name: The agent's name, a Python identifier.
        quarantine_model: The model behind `extract`. The default is `model`.
        base_url: The address of your own model server.
        state_dir: Where the journal is kept. The default is the command line's: CAMEL_DEEP_STATE_DIR,
            or else your user state folder. No file tool may read or write it.
        interrupt_on: Tools that need approval even where the policy allows them, as {"send_email": True}.
        on_ask: Decides each call that needs approval. Without it the session's user is asked.
        principal: Whom the answers are for: a name, or a function of ADK's `ReadonlyContext`. There
            is no default, as a client can choose its own user id unless your server checks it.
        execution: Where `execute` and `run_python` run. See docs/sandbox.md.
        browser: The browser behind the browser tools. See docs/web.md.
        memory: Files in the workspace that the planner reads while they are trusted. See docs/memory.md.
        skills: Folders of Agent Skills, or ADK `Skill` objects. Only pinned ones are used.
        skills_config: Their pins and settings. See docs/skills.md.
        subagents: The agents that plans can give tasks to. See docs/subagents.md.
        delegation_mode: Whether plans have `task`, a function for each agent, or both.
        dynamic_task_config: Bounds the depth, parallelism and time of tasks.
        unsupported: Keywords of adk-deepagents that this version lacks. Each must be None or empty.

    A mistake in these raises TypeError, ValueError, `PolicyError`, `ModelError` or `UnsafeTeam`.
    """
    _refuse(unsupported)
    if isinstance(policy, str | os.PathLike):
        policy = Policy.load(policy)
    if not isinstance(tools, Iterable | None) or isinstance(tools, str):
        raise TypeError("tools must be a list of functions, ADK tools or toolsets: write tools=[...]")
    if not isinstance(instruction, str | None):
        raise TypeError("instruction must be a string: session state never reaches the planner")
    tools = tuple(tools or ())
    models = Models(base_url)
    models.progress = logger.info
    team = team_options(subagents, delegation_mode, dynamic_task_config, general_purpose=True, models=models)
    if state_dir == "":
        raise ValueError("state_dir is empty: name a folder, or leave it out")
    folder = default_state_dir() if state_dir is None else Path(state_dir).expanduser().absolute()
    kits, someone = KitOptions(execution, browser), "someone" if callable(principal) else principal
    given = Setup(policy, tools, backend or MemoryBackend(), None, folder, on_ask, None, None, interrupt_on)
    guidance = Guidance(memory, skills, skills_config)
    check_setup(_ready_now(replace(given, kits=kits, principal=someone, team=team, guidance=guidance)))
    planner, quarantine = open_pair(model, quarantine_model, base_url, logger.info)
    check_listed(policy, planner)
    check_listed(policy, quarantine)
    named = (table.model for table in map(policy.document.team.agent, policy.document.team.members()[1:]))
    for spec in filter(None, [*named, *(each.get("model") for each in team.subagents)]):
        check_listed(policy, models.for_agent(spec, (planner, quarantine)))
    agent = DeepAgent(name=name, description="Does a task with tools, under a security policy.")
    agent._setup = _Setup(
        policy,
        planner,
        quarantine,
        tools,
        instruction,
        backend,
        folder,
        on_ask,
        interrupt_on,
        principal,
        kits,
        guidance,
        team,
    )
    return agent


def _ready_now(setup: Setup) -> Setup:
    """Leave out the toolsets that are not pinned. They may connect to a server, so they wait for a turn."""

    def is_late(tool: object) -> bool:
        return isinstance(tool, BaseToolset) and not is_mcp_toolset(tool)

    def ready(tools: Iterable[Any]) -> list[Any]:
        return [tool for tool in tools if not is_late(tool)]

    specs = setup.team.subagents
    if not any(map(is_late, [*setup.tools, *(tool for spec in specs for tool in spec.get("tools", ()))])):
        return setup
    early = tuple(
        {**spec, "interrupt_on": {}, "tools": ready(spec.get("tools", setup.tools))} for spec in specs
    )
    team = replace(setup.team, subagents=early)  # type: ignore[arg-type]
    return replace(setup, tools=ready(setup.tools), interrupt_on=None, team=team)


def _refuse(unsupported: dict[str, Any]) -> None:
    for name, value in unsupported.items():
        if name not in _UNSUPPORTED:
            raise TypeError(f"create_deep_agent() got an unexpected keyword argument {name!r}")
        if value:
            raise ValueError(f"{name} is not supported by this version: {_UNSUPPORTED[name]}")


@dataclass(frozen=True)
class _Setup:
    policy: Policy
    planner: Model
    quarantine: Model
    tools: tuple[Any, ...]
    instruction: str | None
    backend: Backend | None
    state_dir: Path
    on_ask: OnAsk | None
    interrupt_on: Mapping[str, bool] | None
    principal: str | Callable[[ReadonlyContext], str] | None
    kits: KitOptions
    guidance: Guidance
    team: TeamOptions
    session_files: dict[tuple[str, str, str], tuple[str, MemoryBackend]] = field(default_factory=dict)


class DeepAgent(BaseAgent):
    """Made by `create_deep_agent`."""

    # Private, because `adk web` serialises an agent's fields for its clients.
    _setup: _Setup = PrivateAttr()
    rerun_on_resume: bool = True
    """Otherwise a Workflow takes the user's answer for this node's output, and goes on without it."""

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        invocation = ctx.get_invocation_context()
        try:
            check_node_input(invocation, node_input)
        except NoTask as refusal:
            ctx.event_author = self.name
            yield Narrator(invocation, self.name).refusal(str(refusal))
            return
        async with aclosing(super()._run_impl(ctx=ctx, node_input=node_input)) as turn:
            async for event in turn:
                yield event

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        setup, narrator = self._setup, Narrator(ctx, self.name)
        try:
            request = confirmation.users_answer(ctx, self.name) or users_task(ctx, self.name)
            principal = self._principal(ctx)
            setup.planner.check()
            setup.quarantine.check()
        except confirmation.AnswerForAnother:
            return
        except (NoTask, ModelError) as refusal:
            yield narrator.refusal(str(refusal))
            return
        steps: asyncio.Queue[events.Event | None] = asyncio.Queue()

        async def hand_over(step: events.Event) -> None:
            # The run waits, so a tool starts only after the caller has seen its call.
            steps.put_nowait(step)
            await steps.join()

        run = asyncio.create_task(self._perform(request, principal, ctx, narrator, hand_over))
        run.add_done_callback(lambda _: steps.put_nowait(None))
        # The user has seen the call that they approved, so its event waits until it has run. A racing
        # answer can make the session refuse that event, which would spend the approval on nothing.
        answered = not isinstance(request, str)
        waiting: list[Event] = []
        try:
            while (step := await steps.get()) is not None:
                told = list(narrator.step(step))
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
                asking = (result.pending, narrator.last_call, setup.state_dir)
                card = await asyncio.to_thread(confirmation.confirmation, *asking)
        except (ResumeError, ModelError, UnsafeTeam) as refusal:
            yield narrator.refusal(str(refusal).replace(str(setup.state_dir), "the state directory"))
        except JournalError as error:
            logger.error("%s", error)  # It names the server's paths.
            yield narrator.ending(RunResult("", "failed", error=_NO_JOURNAL))
        else:
            yield narrator.ending(result, card)

    async def _perform(
        self,
        request: str | confirmation.Answer,
        principal: str | None,
        ctx: InvocationContext,
        narrator: Narrator,
        on_event: events.OnEvent,
    ) -> RunResult:
        setup = self._setup
        given = Setup(
            setup.policy,
            setup.tools,
            setup.backend or self._files_of_session(ctx, narrator),
            None,
            setup.state_dir,
            setup.on_ask,
            on_event,
            narrator.tool_context,
            setup.interrupt_on,
            confirmation.owner(ctx, self.name),
            kits=setup.kits,
            principal=principal,
            team=setup.team,
            guidance=setup.guidance,
        )
        if isinstance(request, str):
            return await do_task(request, setup.instruction, given, setup.planner, setup.quarantine)
        answer: Choice = "approve" if request.confirmed else "reject"
        reply = Reply(request.run, answer, request.question, f"adk:{ctx.session.user_id}")
        return await aresume(reply, given, setup.planner, setup.quarantine)

    def _principal(self, ctx: InvocationContext) -> str | None:
        given = self._setup.principal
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

    def _files_of_session(self, ctx: InvocationContext, narrator: Narrator) -> MemoryBackend:
        """Return this session's own files.

        A mark in the session's state tells it from a deleted one with the same id. A client can
        change the mark, but the files are found by the session's identity, so it loses only its own.
        """
        session, mark_key = ctx.session, f"camel_deep_files:{self.name}"
        identity = (session.app_name, session.user_id, session.id)
        kept = self._setup.session_files.get(identity)
        if kept is None or session.state.get(mark_key) != kept[0]:
            files = MemoryBackend() if kept is None else kept[1].emptied()
            kept = self._setup.session_files[identity] = (os.urandom(8).hex(), files)
            narrator.actions.state_delta[mark_key] = kept[0]
        return kept[1]
