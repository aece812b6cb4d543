"""`create_deep_agent`: checks the host's arguments, and makes the agent."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from google.adk.agents import BaseAgent
from google.adk.tools.base_toolset import BaseToolset

from camel_deep.adk.agent import DeepAgent, PerTurn, Settings, logger
from camel_deep.adk.moving_over import DeepAgentConfig
from camel_deep.adk.sessions import BackendFactory, SessionFiles
from camel_deep.adk.upstream import Branching
from camel_deep.models.pair import open_pair
from camel_deep.policy import Policy
from camel_deep.runtime.guidance.briefing import Guidance
from camel_deep.runtime.job import check_setup
from camel_deep.runtime.opened import Models
from camel_deep.runtime.run import OnAsk, Setup
from camel_deep.runtime.steering import Steering
from camel_deep.runtime.structured import OutputSchema
from camel_deep.runtime.team.config import DelegationMode, DynamicTaskConfig, SubAgentSpec, team_options
from camel_deep.runtime.threads.api import folder_of
from camel_deep.runtime.threads.compaction import SummarizationConfig, checked
from camel_deep.runtime.threads.options import TurnOptions
from camel_deep.runtime.threads.talk import Talk
from camel_deep.runtime.toolkits import KitOptions
from camel_deep.tools.adk_tools import is_mcp_toolset
from camel_deep.tools.files import Backend, MemoryBackend

if TYPE_CHECKING:
    from google.adk.models.base_llm import BaseLlm

    from camel_deep.tools.skills import SkillsConfig


def create_deep_agent(
    model: str | BaseLlm | None = None,
    *,
    policy: Policy | str | os.PathLike[str],
    tools: Iterable[Any] | None = (),
    instruction: str | None = None,
    backend: Backend | BackendFactory | None = None,
    name: str = "deep_agent",
    quarantine_model: str | BaseLlm | None = None,
    base_url: str | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    interrupt_on: Mapping[str, bool] | None = None,
    on_ask: OnAsk | None = None,
    principal: PerTurn[str] | None = None,
    execution: Any = None,
    browser: Any = None,
    subagents: Iterable[SubAgentSpec] | None = None,
    delegation_mode: DelegationMode | None = None,
    dynamic_task_config: DynamicTaskConfig | None = None,
    memory: Sequence[str] | None = None,
    skills: Sequence[Any] | None = None,
    skills_config: SkillsConfig | None = None,
    summarization: SummarizationConfig | None = None,
    output_schema: Any = None,
    inputs: PerTurn[Mapping[str, Any]] | None = None,
    steering: PerTurn[Steering] | None = None,
    route: Callable[[Any], Any] | None = None,
    exit_loop: Callable[[Any], object] | None = None,
    config: DeepAgentConfig | None = None,
    backend_factory: BackendFactory | None = None,
) -> BaseAgent:
    """Make an ADK agent that plans each user's message, and runs the plan behind `policy`.

    Args:
        model: The planner, as a spec such as "gemini-2.5-flash" or as a `BaseLlm`. The default is
            CAMEL_DEEP_MODEL, or else "local".
        policy: A `Policy`, or the path of a policy file.
        tools: Typed functions (sync or async), ADK tools and ADK toolsets.
        instruction: Standing guidance for the planner. It is trusted, and is not a template.
        backend: Holds the files, for all sessions. Or a function that makes one for a session, from a
            copy of its state. Without either each session has its own files, in memory.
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
        subagents: The agents that plans can give tasks to. See docs/subagents.md.
        delegation_mode: Whether plans have `task`, a function for each agent, or both, the default.
        dynamic_task_config: Bounds the depth, parallelism and time of tasks.
        memory: Files in the workspace that the planner reads while they are trusted. See docs/memory.md.
        skills: Folders of Agent Skills, or ADK `Skill` objects. Only pinned ones are used.
        skills_config: Their pins and settings. See docs/skills.md.
        summarization: When and how a session's older turns are compacted.
        output_schema: A type that each turn's result must have. The answer is then its JSON.
        inputs: Untrusted variables for each turn, or a function of the `ReadonlyContext` that gives them.
            The planner reads their names, so a client must not choose those.
        steering: A `Steering`, or a function of the `ReadonlyContext` that gives the session's own.
        route: Gives a `Workflow` the route to take, from the turn's result. See docs/pipelines.md.
        exit_loop: Says from the turn's result whether to leave the `LoopAgent` above.
        config: Some of the above, grouped as adk-deepagents does.
        backend_factory: An earlier name for a function given as `backend`.

    A mistake in these raises TypeError, ValueError, `PolicyError`, `ModelError` or `UnsafeTeam`.
    """
    if isinstance(policy, str | os.PathLike):
        policy = Policy.load(policy)
    if not isinstance(tools, Iterable | None) or isinstance(tools, str):
        raise TypeError("tools must be a list of functions, ADK tools or toolsets: write tools=[...]")
    if not isinstance(instruction, str | None):
        raise TypeError("instruction must be a string: session state never reaches the planner")
    if not (isinstance(steering, Steering | None) or callable(steering)):
        raise TypeError("steering must be a Steering, or a function that gives one")
    if not all(each is None or callable(each) for each in (route, exit_loop)):
        raise TypeError("route and exit_loop must be functions of a turn's result")
    if not isinstance(config, DeepAgentConfig | None):
        raise TypeError("config must be a DeepAgentConfig, from camel_deep")
    if backend is not None and backend_factory is not None:
        raise ValueError("backend and backend_factory were both given: give one")
    config, backend = config or DeepAgentConfig(), backend_factory if backend is None else backend
    factory = backend if callable(backend) else None
    models = Models(base_url)
    models.progress = logger.info
    mode, bounds = (
        delegation_mode or config.delegation_mode,
        dynamic_task_config or config.dynamic_task_config,
    )
    schema = config.output_schema if output_schema is None else output_schema
    setup = Setup(
        policy,
        tuple(tools or ()),
        MemoryBackend() if backend is None or callable(backend) else backend,
        None if callable(inputs) else inputs,
        folder_of(state_dir),
        on_ask,
        None,
        interrupt_on=config.interrupt_on if interrupt_on is None else interrupt_on,
        kits=KitOptions(execution, browser),
        principal="someone" if callable(principal) else principal,
        team=team_options(subagents, mode or "both", bounds, general_purpose=True, models=models),
        guidance=Guidance(memory, skills, skills_config or config.skills_config),
        turn=TurnOptions(
            schema=None if schema is None else OutputSchema(schema),
            summarization=checked(summarization or config.summarization),
        ),
    )
    check_setup(ready_now(setup))
    talk = Talk("", setup, *open_pair(model, quarantine_model, base_url, logger.info), instruction)
    talk.check_models()
    agent = DeepAgent(name=name, description="Does a task with tools, under a security policy.")
    files = SessionFiles(factory) if backend is None or factory else None
    agent._settings = Settings(talk, files, principal, inputs, steering, Branching(route, exit_loop))
    return agent


async def create_deep_agent_async(
    model: str | BaseLlm | None = None, **options: Any
) -> tuple[BaseAgent, Callable[[], Awaitable[None]]]:
    """Do what `create_deep_agent` does, off the event loop, and give with the agent its clean-up.

    Awaiting that stops the local model. Sandboxes, browsers and MCP servers end with each run.
    """
    agent = await asyncio.to_thread(create_deep_agent, model, **options)
    assert isinstance(agent, DeepAgent)
    return agent, agent._settings.talk.aclose


def ready_now(setup: Setup) -> Setup:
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
