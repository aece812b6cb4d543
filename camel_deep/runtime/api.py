"""Runs a plan that is already written, with no planner."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from camel_deep.policy import Policy
from camel_deep.runtime.bridge import AsyncBridge, Bridge, bridged
from camel_deep.runtime.events import OnEvent
from camel_deep.runtime.job import Job, do
from camel_deep.runtime.opened import Models, ModelSpec
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.run import OnAsk, Setup
from camel_deep.runtime.team.config import DelegationMode, DynamicTaskConfig, SubAgentSpec, team_options
from camel_deep.runtime.toolkits import KitOptions

if TYPE_CHECKING:
    from camel_deep.tools.files import Backend


def run_plan(
    source: str,
    *,
    policy: Policy,
    tools: Iterable[Any] = (),
    backend: Backend | None = None,
    quarantine_model: ModelSpec | None = None,
    inputs: Mapping[str, Any] | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    on_ask: OnAsk | None = None,
    on_event: OnEvent | None = None,
    interrupt_on: Mapping[str, bool] | None = None,
    principal: str | None = None,
    execution: Any = None,
    browser: Any = None,
    model: ModelSpec | None = None,
    subagents: Iterable[SubAgentSpec] | None = None,
    delegation_mode: DelegationMode = "both",
    dynamic_task_config: DynamicTaskConfig | None = None,
) -> RunResult:
    """Check `source`, and run it with every call behind `policy`.

    Args:
        source: The plan, in the subset of Python that docs/language.md describes.
        policy: From `Policy.load` or `Policy.parse`.
        tools: Typed functions (sync or async), ADK tools and ADK toolsets.
        backend: Holds the files of the file tools. Without one there are no file tools.
        quarantine_model: The model behind `extract`. Without one a plan cannot call it.
        inputs: Variables for the plan. They are untrusted and private.
        state_dir: Where the run is recorded, so that it can be resumed. No file tool can reach it.
        on_ask: Decides each call that needs approval. Without it such a call pauses the run.
        on_event: Is told of each call as it is decided and as it ends.
        interrupt_on: Tool names set to True need approval for each call that the policy allows.
        principal: Whom the run is for. It is taken as given, so authenticate the person first.
        execution: Where `execute` and `run_python` run. See docs/sandbox.md.
        browser: The browser behind the browser tools. See docs/web.md.
        model: Plans for sub-agents, and serves `extract` unless `quarantine_model` is given.
        subagents: The agents that the plan can give tasks to. See docs/subagents.md.
        delegation_mode: Whether a plan has `task`, a function for each agent, or both.
        dynamic_task_config: Bounds the depth, parallelism and time of tasks.

    Whatever the plan does is reported in the result. A mistake in the other arguments raises
    TypeError, ValueError, `PolicyError`, `ModelError`, `JournalError` or `UnsafeTeam` before anything runs.
    """
    setup = Setup(policy, tools, backend, inputs, state_dir, on_ask, on_event, interrupt_on=interrupt_on)
    team = team_options(subagents, delegation_mode, dynamic_task_config, general_purpose=model is not None)
    setup = replace(setup, principal=principal, kits=KitOptions(execution, browser), team=team)
    models = Models()
    with bridged(models.aclose) as bridge:
        return _run(source, setup, bridge, models, model, quarantine_model)


async def arun_plan(
    source: str,
    *,
    policy: Policy,
    tools: Iterable[Any] = (),
    backend: Backend | None = None,
    quarantine_model: ModelSpec | None = None,
    inputs: Mapping[str, Any] | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    on_ask: OnAsk | None = None,
    on_event: OnEvent | None = None,
    interrupt_on: Mapping[str, bool] | None = None,
    principal: str | None = None,
    execution: Any = None,
    browser: Any = None,
    model: ModelSpec | None = None,
    subagents: Iterable[SubAgentSpec] | None = None,
    delegation_mode: DelegationMode = "both",
    dynamic_task_config: DynamicTaskConfig | None = None,
) -> RunResult:
    """Do what `run_plan` does, without blocking the event loop.

    Async tools run on this loop, and synchronous ones on the run's own thread. Cancelling stops the
    plan before its next call.
    """
    setup = Setup(policy, tools, backend, inputs, state_dir, on_ask, on_event, interrupt_on=interrupt_on)
    team = team_options(subagents, delegation_mode, dynamic_task_config, general_purpose=model is not None)
    setup = replace(setup, principal=principal, kits=KitOptions(execution, browser), team=team)
    bridge, models = AsyncBridge(), Models()
    try:
        return await bridge.run(lambda: _run(source, setup, bridge, models, model, quarantine_model))
    finally:
        await models.aclose()


def _run(
    source: str,
    setup: Setup,
    bridge: Bridge,
    models: Models,
    planner: ModelSpec | None,
    quarantine: ModelSpec | None,
) -> RunResult:
    if not isinstance(source, str):
        raise TypeError(f"source must be the text of a plan, not {type(source).__name__}")
    if planner is None:
        job = Job(source, quarantine=None if quarantine is None else models.open(quarantine))
    else:
        job = Job(source, None, None, *models.open_both(planner, quarantine))
    return do(job, setup, bridge, models)
