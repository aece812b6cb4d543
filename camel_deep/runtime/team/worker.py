"""A worker: it checks each ticket against the journal and against its own set-up, and does the task."""

from __future__ import annotations

import asyncio
import copy
import json
import logging
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from camel_deep.audit import entries
from camel_deep.audit.errors import Conflict, JournalError
from camel_deep.models import ModelError
from camel_deep.policy import Policy, PolicyError
from camel_deep.runtime.bridge import AsyncBridge, Bridge
from camel_deep.runtime.guidance.briefing import Guidance
from camel_deep.runtime.job import Job, prepare
from camel_deep.runtime.opened import Models, ModelSpec
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.resume import check_pins, job_of
from camel_deep.runtime.recording.steps import pack_tool
from camel_deep.runtime.recording.tape import Refused, Tape
from camel_deep.runtime.setup import Setup
from camel_deep.runtime.team.config import SubAgentSpec, team_options
from camel_deep.runtime.team.relay import workspace_of
from camel_deep.runtime.team.shift import Over, RelayedHelm, Relieved, Shift, is_over
from camel_deep.runtime.toolkits import KitOptions
from camel_deep.temporal.config import TemporalTaskConfig, WorkerError, check_installed
from camel_deep.temporal.ticket import Ticket, ids_in
from camel_deep.text import printable
from camel_deep.tools.files import Backend, DiskBackend

if TYPE_CHECKING:
    from camel_deep.models import Model
    from camel_deep.runtime.run import Run

_LOOK_SECONDS = 0.25
_CLOSING = (entries.Handback.kind, entries.Handover.kind, entries.End.kind)
_log = logging.getLogger("camel_deep.worker")


async def run_worker(
    temporal: TemporalTaskConfig,
    *,
    policy: Policy,
    state_dir: str | os.PathLike[str],
    model: ModelSpec,
    quarantine_model: ModelSpec | None = None,
    tools: Iterable[Any] = (),
    backend: Backend | None = None,
    subagents: Iterable[SubAgentSpec] | None = None,
    execution: Any = None,
    browser: Any = None,
    skills: Any = None,
    max_tasks: int = 4,
) -> None:
    """Do the tasks on a Temporal queue, `max_tasks` at a time, until cancelled.

    Give it what the runs were given, as for `resume_run`. It refuses a task under another policy, team
    or workspace. It logs to "camel_deep.worker". Raises `WorkerError` if the server cannot be reached,
    and what `run_plan` does for a mistake in the other arguments.
    """
    if state_dir is None:
        raise TypeError("state_dir must be the folder in which the runs are recorded")
    models = Models()
    setup = Setup(policy, tools, backend, None, state_dir, None, None, kits=KitOptions(execution, browser))
    team = team_options(subagents, models=models)
    setup = replace(setup, tools=tuple(tools), team=team, guidance=Guidance(skills=skills))
    try:
        await Worker(temporal, setup, *models.open_both(model, quarantine_model), _log.info).run(max_tasks)
    finally:
        await models.aclose()


class Worker:
    def __init__(
        self,
        config: TemporalTaskConfig,
        setup: Setup,
        planner: Model,
        quarantine: Model,
        say: Callable[[str], object],
    ) -> None:
        if not isinstance(config, TemporalTaskConfig):
            raise TypeError("a worker needs a TemporalTaskConfig, which says where the server is")
        check_installed()
        self._config, self._setup, self._say = config, setup, say
        self._planner, self._quarantine = planner, quarantine
        workspace_of(setup)
        self._leaving = threading.Event()

    async def run(self, max_tasks: int) -> None:
        from camel_deep.temporal.poller import poll

        if type(max_tasks) is not int or max_tasks < 1:
            raise ValueError("max_tasks must be a whole number of 1 or more")
        bridge = AsyncBridge()
        await bridge.run(lambda: self._check(bridge))
        ready = f"Taking tasks from the queue {self._config.task_queue} at {self._config.target_host}"
        await poll(self._config, self.serve, max_tasks, lambda: self._say(ready), self._leaving)

    def _check(self, bridge: Bridge) -> None:
        """Load and verify the team, as each task will again."""
        assert self._setup.state_dir is not None
        shared_journal(self._setup.state_dir, create=True)
        team = replace(self._setup.team, general_purpose=True)
        if not team.has_delegates(self._setup.policy):
            raise WorkerError(
                "there is no sub-agent to work as\nhelp: give [agent.main] delegates, or pass subagents="
            )
        job = Job("", None, None, self._planner, self._quarantine)
        prepare(job, replace(self._setup, team=team, principal="worker"), bridge, Models(), None)

    async def serve(self, workflow_id: str, sealed: bytes) -> None:
        """Do one task, unless it is over. Raises `Declined` or `Relieved` to leave it to another."""
        from camel_deep.temporal.poller import Declined

        found = await asyncio.to_thread(self._find, workflow_id, sealed)
        if found is None:
            self._say("Refused a task: it is not in this worker's journal, or its ticket is not genuine")
            raise Declined
        history, handover, ticket = found
        if is_over(history, handover):
            return
        name = f"task {handover.place} of run {history.run}"
        self._say(f"Took {name}")
        try:
            await self._until_withdrawn(history, handover)
        except (Relieved, Conflict) as why:
            self._say(f"Left {name}: {why}")
            raise
        except (Refused, Exception) as error:
            reason = printable(_reason(error))
            self._say(f"Refused {name}: {reason}")
            raise Declined(ticket.seal("refusal", reason)) from None
        self._say(f"Handed back {name}")

    def _find(
        self, workflow_id: str, sealed: bytes
    ) -> tuple[entries.RunHistory, entries.Handover, Ticket] | None:
        assert self._setup.state_dir is not None
        if (ids := ids_in(workflow_id)) is None:
            return None
        try:
            history = entries.load_run(shared_journal(self._setup.state_dir, create=False), ids[0])
        except JournalError as error:
            self._say(printable(str(error)))
            return None
        for entry in () if history.erased else history.entries:
            if isinstance(entry, entries.Handover) and entry.id == ids[1]:
                ticket = Ticket(*ids, bytes.fromhex(entry.key), self._config)
                if ticket.open("task", sealed) == history.start.policy_digest:
                    return history, entry, ticket
        return None

    async def _until_withdrawn(self, history: entries.RunHistory, handover: entries.Handover) -> None:
        """A withdrawn task can start nothing more. This also cancels what it has under way."""
        assert self._setup.state_dir is not None
        journal = shared_journal(self._setup.state_dir, create=False)
        tape = Tape(history.run, journal, history)

        def is_withdrawn() -> bool:
            with suppress(JournalError):
                if journal.last_kind(tape.run) not in _CLOSING:
                    return False
                return is_over(entries.load_run(journal, tape.run), handover)
            return False

        async def work() -> None:
            bridge = AsyncBridge()
            try:
                await bridge.run(lambda: self._do(tape, handover, bridge))
            except SystemExit:  # It would end the event loop, and every other run's task with it.
                raise Relieved("a tool called sys.exit()") from None

        task = asyncio.create_task(work())
        try:
            while not (await asyncio.wait([task], timeout=_LOOK_SECONDS))[0]:
                if await asyncio.to_thread(is_withdrawn):
                    return
            task.result()
        finally:
            task.cancel()
            await asyncio.wait([task])

    def _do(self, tape: Tape, handover: entries.Handover, bridge: Bridge) -> None:
        assert tape.history is not None and tape.journal is not None
        history, start, models = tape.history, tape.history.start, Models()
        setup = replace(
            self._setup,
            backend=_keeping(self._setup.backend, handover.workspace["read_only"]),
            interrupt_on=dict.fromkeys(start.interrupt_on, True),
            principal=start.principal,
            turn=self._setup.turn._replace(helm=RelayedHelm(tape.journal, handover)),
        )
        _check_fits(setup, start, handover)
        job = job_of(start, models, self._planner, self._quarantine)
        run, work = prepare(job, setup, bridge, models, tape)
        check_pins(history, run.given_tools)
        _check_team(run, job, start)
        tape.relay = Shift(run, handover, self._leaving)
        with suppress(Over):
            work()
            raise tape.diverged("it ends before it comes to the task")


def _keeping(backend: Backend | None, files: list[str]) -> Backend | None:
    """Return a view of a folder in which this one task cannot change the run's plan file either."""
    if not isinstance(backend, DiskBackend):
        return backend
    view = copy.copy(backend)
    view._read_only = [*backend.read_only_files(), *map(Path, files)]
    return view


def _check_fits(setup: Setup, start: entries.Start, handover: entries.Handover) -> None:
    if start.policy_digest != setup.policy.digest:
        raise Refused("it has another policy\nhelp: give each policy a task_queue and workers of its own")
    own, runs = workspace_of(setup), handover.workspace
    if own["roots"] != runs["roots"]:
        raise Refused("it has another workspace\nhelp: give it the run's folder, at the same path")
    if own["stores"] != runs["stores"]:
        raise Refused(
            "it keeps its files' labels in another state directory\nhelp: give its DiskBackend the run's"
        )
    if any(not set(runs[paths]) <= set(own[paths]) for paths in ("protected", "read_only")):
        raise Refused(
            "its tools could change the run's policy, plan, state or keys\n"
            "help: give it the same files, or keep those outside the workspace"
        )


def _check_team(run: Run, job: Job, start: entries.Start) -> None:
    """The record names the run's models and tools, and must stay true of the worker's part."""
    assert run.roster is not None and run.tape is not None and start.team is not None
    models = [(start.team["agents"][n]["model"], member.model) for n, member in run.roster.members.items()]
    for then, now in (*models, (start.models.get("quarantine"), job.quarantine)):
        if then != (now and now.name):
            raise Refused(f"it has another model than {then}\nhelp: give it the run's models")
    packed = run.roster.pack()
    # The rules judge each request by its host, here and again when the root's process plays the steps.
    if run.policy._document.models and _hosts(packed, run.endpoints) != _hosts(start.team, start.endpoints):
        raise Refused("it has a model at another host\nhelp: give it the run's models, at the same address")
    for name, remote in packed["remotes"].items():
        if remote["url"] != start.team["remotes"].get(name, {}).get("url"):
            raise Refused(f"it has another address for {name}\nhelp: give it the run's subagents")
    recorded = {tool["name"]: _outline(tool) for tool in start.tools}
    for tool in run.given_tools:
        if _outline(pack_tool(run.tape.codec, tool)) != recorded.get(tool.name):
            raise Refused(f"it has another tool named {tool.name}\nhelp: give it the run's tools")


def _hosts(team: entries.Json, endpoints: entries.Json) -> tuple[object, ...]:
    return {name: each["endpoint"] for name, each in team["agents"].items()}, endpoints.get("quarantine")


def _outline(tool: entries.Json) -> str:
    """A default may differ from process to process. The gate judges the one that is used."""
    return json.dumps(tool | {"parameters": [each[:2] for each in tool["parameters"]]}, sort_keys=True)


def _reason(error: BaseException) -> str:
    """Only what is known to quote no data is passed on."""
    from camel_deep.verify import UnsafeTeam

    if isinstance(error, Refused | JournalError | ModelError | PolicyError | UnsafeTeam):
        return str(error)
    _log.debug("A task could not be done", exc_info=error)
    return f"it failed with {type(error).__name__}\nhelp: turn on debug logging for camel_deep.worker"
