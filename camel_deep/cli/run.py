"""`camel-deep run`."""

from __future__ import annotations

import argparse
import asyncio
import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from camel_deep.cli.approval import account, ask, open_keyboard
from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.policies import load_policy
from camel_deep.cli.questions import finish
from camel_deep.cli.report import Report
from camel_deep.cli.streams import input_is_piped, read_piped_input
from camel_deep.cli.worker import server_of
from camel_deep.models import Model, ModelError
from camel_deep.models.pair import open_pair
from camel_deep.policy import Policy, PolicyError
from camel_deep.runtime.bridge import AsyncBridge
from camel_deep.runtime.destinations import check_listed
from camel_deep.runtime.guidance.briefing import Guidance, guidance_of
from camel_deep.runtime.job import Job, do
from camel_deep.runtime.opened import Models
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.run import Setup, check_principal
from camel_deep.runtime.team.config import DynamicTaskConfig, TeamOptions
from camel_deep.text import decode_source, read_source_text
from camel_deep.tools.files import DiskBackend, WorkspaceError
from camel_deep.verify import UnsafeTeam

_MOST_PIPED_BYTES = 64_000_000
_NO_TASK = "there is nothing to do.\nhelp: give a task in quotes, pipe one in, or name a plan with --plan"


@dataclass(frozen=True)
class _Job:
    """All that a run needs, checked before anything is sent or changed."""

    policy: Policy
    workspace: DiskBackend
    planner: Model
    quarantine: Model
    task: str
    plan: str | None
    inputs: dict[str, str]
    principal: str | None
    models: Models
    guidance: Guidance


def run(options: argparse.Namespace, report: Report) -> Exit:
    try:
        job = prepare_job(options, report)
        if job.plan is not None:
            report.plan(job.plan)
        with quiet_libraries(), open_keyboard(report.screen) as keyboard:
            result = asyncio.run(_perform(job, setup_of(job, options), report, keyboard))
    except UnsafeTeam as error:
        return report.finished(RunResult("", "rejected", error=f"The team is not proved safe.\n{error}"))
    except (ModelError, PolicyError, WorkspaceError) as error:
        # Once a run has begun, it reports these in its result.
        raise UsageError(str(error)) from None
    return finish(report, result, job.workspace.state_dir, options.state_dir)


def open_workspace(root: str, state_dir: str | None, plan_file: str | None) -> DiskBackend:
    """Return the folder, in which no tool can change the plan file."""
    workspace = DiskBackend(root, state_dir)
    if plan_file is not None:
        workspace.keep_read_only(plan_file)
    return workspace


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """The SDKs log tracebacks, and with them data, for failures that the run reports itself."""
    if os.environ.get("CAMEL_DEEP_DEBUG"):
        yield
        return
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def prepare_job(options: argparse.Namespace, report: Report | None) -> _Job:
    """With no `report` there is no task yet, as in a chat."""
    _check_options(options)
    policy = load_policy(options.policy, options.trust_key)
    try:
        check_principal(policy, options.principal)
        guidance = guidance_of(options.memory, options.skills, has_planner=options.plan is None)
    except ValueError as error:
        raise UsageError(str(error)) from None
    plan = None if options.plan is None else read_plan(options.plan)
    workspace = open_workspace(options.workspace, options.state_dir, options.plan)
    task, inputs = ("", {}) if report is None else task_and_inputs(options.task, plan, report)
    models = Models(options.base_url)
    planner, quarantine = open_pair(options.model, options.quarantine_model, options.base_url, models.report)
    if plan is None or _delegates(plan, policy):
        team = policy._document.team
        named = [team.agent(name).model for name in team.members()[1:]]
        for model in [planner, *(models.for_agent(spec, (planner, quarantine)) for spec in named if spec)]:
            check_listed(policy, model)
            if model is not planner or plan is None or None in named:
                model.check()
    if plan is None or _mentions(plan, r"(extract|query_ai_assistant)\s*\("):
        check_listed(policy, quarantine)
        quarantine.check()
    return _Job(
        policy, workspace, planner, quarantine, task, plan, inputs, options.principal, models, guidance
    )


def _delegates(plan: str, policy: Policy) -> bool:
    names = [name.replace("-", "_") for name in policy._document.team.agent("main").delegates]
    return bool(names) and _mentions(plan, rf"({'|'.join(['task', 'subtask', *names])})\b")


def _check_options(options: argparse.Namespace) -> None:
    for name in ("policy", "plan", "workspace", "state_dir", "model", "quarantine_model", "base_url"):
        # Usually an unset shell variable. An empty workspace must not mean the current folder.
        if getattr(options, name) == "":
            raise UsageError(f"--{name.replace('_', '-')} is empty.\nhelp: give it a value, or leave it out")
    if options.principal is not None and not options.principal.strip():
        raise UsageError("--principal is empty.\nhelp: give it a value, or leave it out")
    if options.policy is None:
        # Never picked up from the folder unasked: whoever wrote the files there could have written it.
        fix = "add" if os.path.isfile("policy.toml") else "write one with `camel-deep init`, then add"
        raise UsageError(f"a run needs a policy.\nhelp: {fix} --policy policy.toml")
    if options.task is not None and options.plan is not None:
        raise UsageError("a task and --plan were both given.\nhelp: a plan runs with no planner, so give one")


def read_plan(file: str) -> str:
    try:
        plan = read_source_text(file)
    except OSError as error:
        raise UsageError(f"cannot read the plan {file}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"cannot read the plan {file}: {error}\nhelp: save it as UTF-8 text") from None
    if not plan.strip():
        raise UsageError(f"the plan {file} is empty")
    return plan


def task_and_inputs(task: str | None, plan: str | None, report: Report) -> tuple[str, dict[str, str]]:
    if plan is not None:
        # A plan with no use for it leaves the pipe alone, as `while read` loops and CI runners need.
        wanted = _mentions(plan, r"stdin\b") and input_is_piped()
        return "", {"stdin": _piped_text(report)} if wanted else {}
    if task is not None:
        task = _as_typed(task)
        inputs = {"stdin": _piped_text(report)} if task.strip() and input_is_piped() else {}
    else:
        task, inputs = _piped_text(report) if input_is_piped() else "", {}
    if not task.strip():
        raise UsageError(_NO_TASK)
    return task.strip(), inputs


def _mentions(plan: str, pattern: str) -> bool:
    code = re.sub(r"(?m)^[ \t]*#.*", "", plan)
    return re.search(rf"\b{pattern}", code) is not None


def _as_typed(argument: str) -> str:
    """Undo what Python does to an argument that the locale cannot decode."""
    try:
        argument.encode()
    except UnicodeEncodeError:
        try:
            return decode_source(os.fsencode(argument))
        except ValueError as error:
            raise UsageError(f"cannot read the task: {error}") from None
    return argument


def _piped_text(report: Report) -> str:
    waiting = partial(report.screen.say, "Waiting", "for piped input. If there is none, add </dev/null")
    try:
        return decode_source(read_piped_input(_MOST_PIPED_BYTES, waiting))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the piped input: {error}") from None


def _context(options: argparse.Namespace, job: _Job) -> dict[str, Any]:
    """Return what `approve` needs in another folder or on another day. It holds no key."""
    address = urlsplit(options.base_url or "")
    may_hold_key = "@" in address.netloc or bool(address.query)
    setup = {
        "workspace": str(job.workspace.root),
        "plan_file": options.plan and os.path.abspath(options.plan),
        "trust_keys": options.trust_key and [os.path.abspath(key) for key in options.trust_key],
        "models": [_from_anywhere(model.name) for model in (job.planner, job.quarantine)],
        "base_url": None if may_hold_key else options.base_url,
        "base_url_withheld": may_hold_key,
    }
    return {"cli": setup}


def _from_anywhere(model: str) -> str:
    family, _, file = model.partition(":")
    return f"local:{os.path.abspath(os.path.expanduser(file))}" if family == "local" and file else model


def setup_of(job: _Job, options: argparse.Namespace) -> Setup:
    """Return the set-up, with nobody to ask or to tell."""
    return Setup(
        job.policy,
        (),
        job.workspace,
        job.inputs,
        job.workspace.state_dir,
        None,
        None,
        context=_context(options, job),
        approver=account(),
        principal=job.principal,
        guidance=job.guidance,
        team=TeamOptions(config=DynamicTaskConfig(temporal=server_of(options)), models=job.models),
    )


async def _perform(job: _Job, setup: Setup, report: Report, keyboard: int | None) -> RunResult:
    if job.policy._document.answer_reader:
        keyboard = None  # A question shows all of a call, and this terminal is the principal's.
    on_ask = None if keyboard is None else partial(ask, report.screen, keyboard)
    setup = replace(setup, on_ask=on_ask, on_event=report.event, on_begin=partial(setattr, report, "run"))
    if job.plan is None:
        work = Job(task=job.task, planner=job.planner, quarantine=job.quarantine)
    else:
        planner = job.planner if _delegates(job.plan, job.policy) else None
        work = Job(job.plan, planner=planner, quarantine=job.quarantine)
        report.screen.waiting("Running the plan")
    bridge = AsyncBridge()
    try:
        return await bridge.run(lambda: do(work, setup, bridge, job.models))
    finally:
        await job.planner.aclose()
        await job.quarantine.aclose()
        await job.models.aclose()
