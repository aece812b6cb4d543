"""Plans, runs and retries. All that the root planner ever reads is put together here."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from camel_deep.labels import CLEAN, Part, join
from camel_deep.models import ModelError
from camel_deep.models.errors import ModelDenied
from camel_deep.models.planner import Attempt, Planner
from camel_deep.policy import Policy
from camel_deep.runtime import destinations
from camel_deep.runtime.advice import READS_FILES, WRITES_FILES, writes_made
from camel_deep.runtime.bridge import AsyncBridge, Bridge
from camel_deep.runtime.endings import NOTHING_RAN, Ending
from camel_deep.runtime.events import AttemptFailed, OnEvent, Progress
from camel_deep.runtime.gating.completed import CompletedWrites
from camel_deep.runtime.guidance.briefing import Guidance
from camel_deep.runtime.job import Job, do
from camel_deep.runtime.opened import Models, ModelSpec
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.run import OnAsk, Run, Setup
from camel_deep.runtime.team.config import DelegationMode, DynamicTaskConfig, SubAgentSpec, team_options
from camel_deep.runtime.toolkits import KitOptions
from camel_deep.text import printable

if TYPE_CHECKING:
    from camel_deep.tools.files import Backend

MAX_RETRIES = 3
"""New plans after one that was rejected, failed or was denied."""
MAX_DENIAL_RETRIES = 1
"""How many of those may follow a denial. More would be a search for a way round the policy."""
MAX_OBSERVATIONS = 8


async def run_task(
    task: str,
    *,
    policy: Policy,
    model: ModelSpec | None,
    quarantine_model: ModelSpec | None = None,
    tools: Iterable[Any] = (),
    backend: Backend | None = None,
    instruction: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    on_ask: OnAsk | None = None,
    on_event: OnEvent | None = None,
    tool_context: Any = None,
    interrupt_on: Mapping[str, bool] | None = None,
    owner: str | None = None,
    context: Mapping[str, Any] | None = None,
    principal: str | None = None,
    execution: Any = None,
    browser: Any = None,
    memory: Any = None,
    skills: Any = None,
    skills_config: Any = None,
    subagents: Iterable[SubAgentSpec] | None = None,
    delegation_mode: DelegationMode = "both",
    dynamic_task_config: DynamicTaskConfig | None = None,
) -> RunResult:
    """Have `model` plan `task`, and run its plans as `arun_plan` does.

    `task` and `instruction` are trusted. `model` also serves `extract` unless `quarantine_model` is
    given. `tool_context` is an ADK `ToolContext`, or a function that makes one for each call. Only
    the same `owner` can resume the run. `context` is JSON that is recorded with it.
    """
    setup = Setup(
        policy,
        tools,
        backend,
        inputs,
        state_dir,
        on_ask,
        on_event,
        tool_context,
        interrupt_on,
        owner,
        context,
        kits=KitOptions(execution, browser),
        principal=principal,
        guidance=Guidance(memory, skills, skills_config),
        team=team_options(subagents, delegation_mode, dynamic_task_config, general_purpose=True),
    )
    return await do_task(task, instruction, setup, model, quarantine_model)


async def do_task(
    task: str,
    instruction: str | None,
    setup: Setup,
    model: ModelSpec | None,
    quarantine_model: ModelSpec | None,
) -> RunResult:
    """Do what `run_task` does, for a front end that has made the set-up."""
    if not isinstance(task, str) or not task.strip():
        raise ValueError("the task is empty: say in words what to do")
    bridge, models = AsyncBridge(), Models()

    def work() -> RunResult:
        job = Job(None, task, instruction, *models.open_both(model, quarantine_model))
        return do(job, setup, bridge, models)

    try:
        return await bridge.run(work)
    finally:
        await models.aclose()


class Turn:
    """The attempts at one task. Its history, and all that the planner read in it, ends with it.

    The root's is the subclass in `threads/turn.py`, and a sub-agent's the one in `team/child.py`.
    """

    def __init__(
        self, task: str, run: Run, bridge: Bridge, planner: Planner, completed: CompletedWrites
    ) -> None:
        self._task = task
        self._run = run
        self._bridge = bridge
        self._planner = planner
        self._completed = completed
        self._acting, self._interpreter = run.gate.acting, run.interpreter
        self._history: list[Attempt] = []
        self._read = join(run.briefing.label, run.began_under)
        """The label of all that the planner has read. It is a condition of every later plan."""
        self._printed = Part("", CLEAN)
        """The output of plans that ended in `observe`. A failed plan's is dropped: its retry prints anew."""
        self._plans = self._retries = self._denials = self._observations = 0
        self._denial: Ending | None = None
        self._denied_at = 0
        """How many calls had been decided when the denied plan ended."""

    def _play(self) -> Ending:
        ending, entries = Ending("failed", NOTHING_RAN), self._run.record.entries
        while True:
            try:
                source = self._write_plan()
            except ModelDenied as denial:
                return self._kept_from_planner(ending, str(denial))
            except ModelError as error:
                # A provider's message can echo the request.
                message = (
                    str(error) if self._run.reporter.admits(self._read) else "The planner's model failed."
                )
                return Ending("failed", NOTHING_RAN, printable(message))
            earlier = len(entries)
            ending = self._attempt(source)
            # To do without reading a value is the usual way to do a task, and not giving up.
            denied = ending.denied
            if denied and not (denied.request.tool.name == "observe" and denied.task == self._acting.task):
                self._denial, self._denied_at = ending, len(entries)
            if ending.feedback is None:
                return ending
            if last := self._prepare_next(ending):
                return last
            self._learn(ending)
            feedback = ending.feedback.value
            if ending.status != "done":
                own = (entry for entry in entries[earlier:] if entry.task == self._acting.task)
                feedback += writes_made(ending.outcome, own, self._read)
            self._history.append(Attempt(source, feedback))

    def _attempt(self, source: str) -> Ending:
        return self._run.attempt(source, self._read)

    def _learn(self, ending: Ending) -> None:
        if ending.feedback is not None:
            self._read = join(self._read, ending.feedback.label.selected)

    def _write_plan(self) -> str:
        tape = self._run.tape
        self._run.course.check(steers=False)
        source = (
            self._ask_planner() if tape is None else tape.plan(self._ask_planner, self._history, self._acting)
        )
        self._plans += 1
        self._announce(source)
        return source

    def _announce(self, source: str) -> None:
        self._run.reporter.plan_written(source, self._read, announce=True)

    def _ask_planner(self) -> str:
        if why := destinations.refusal(self._run.policy, self._planner.model, self._read):
            raise ModelDenied(why.person)
        self._run.sending(self._read)
        self._run.reporter.tell(Progress(self._progress()), self._read)
        trace = self._run.trace
        with trace.planning(self._acting.agent, self._read) if trace else nullcontext():
            source = self._wait_for_plan()
        if not source:
            self._run.course.check(steers=False)
        return source

    def _progress(self) -> str:
        return "Planning again" if self._history else "Planning"

    def _wait_for_plan(self) -> str:
        """Return no text at an abort."""
        plan = partial(self._planner.plan, self._task, self._interpreter.names, self._history)
        return self._bridge.wait(self._run.course.unless_aborted(plan)) or ""

    def _kept_from_planner(self, last: Ending, why: str) -> Ending:
        """End the task, since the planner's model may not be told how the `last` plan ended."""
        lines = [last.error, "The request to the planner is denied."]
        if self._run.reporter.admits(self._read):
            lines.append(why)
        return Ending("denied", NOTHING_RAN, printable("\n".join(filter(None, lines))))

    def _prepare_next(self, ending: Ending) -> Ending | None:
        """Get ready for another plan, or return how the task ends if there may be none."""
        if ending.status == "done":
            if spent := self._out_of_observations():
                return Ending("failed", ending.outcome, spent)
            self._observations += 1
            text, label = ending.outcome.output
            self._printed = Part(self._printed.value + text, join(self._printed.label, label))
            self._completed.forget()
            return None
        self._retries += 1
        self._denials += ending.denied is not None
        if last := (ending if self._denials > MAX_DENIAL_RETRIES else self._out_of_retries(ending)):
            return last
        self._completed.begin_retry()
        failed = AttemptFailed(self._plans, ending.status, ending.error or "", self._acting.agent)
        self._run.reporter.tell(failed, self._read)
        return None

    def _out_of_observations(self) -> str | None:
        if self._observations < MAX_OBSERVATIONS:
            return None
        return f"The planner called observe() over {MAX_OBSERVATIONS} times. Give it a smaller task."

    def _out_of_retries(self, ending: Ending) -> Ending | None:
        return ending if self._retries > MAX_RETRIES else None

    def _concluded(self, ending: Ending) -> Ending:
        denial = self._denial
        if denial is None or ending.status in ("denied", "paused") or self._got_past(denial):
            return ending
        after = f"\nThe planner then found no other way: {ending.error}" if ending.error else ""
        return ending._replace(status="denied", error=f"{denial.error}{after}", denied=denial.denied)

    def _got_past(self, denial: Ending) -> bool:
        """Say whether a later plan did something in place of the denied call, and did not just give up.

        Only the same tool can stand in for it, or another that reads files or writes them as it does.
        """
        assert denial.denied is not None
        name = denial.denied.request.tool.name
        alike = next((tools for tools in (READS_FILES, WRITES_FILES) if name in tools), {name})
        return any(
            entry.request.tool.name in alike
            and (entry.decision.verdict == "allow" or entry.approved)
            and self._is_within(entry.task)
            for entry in self._run.record.entries[self._denied_at :]
        )

    def _is_within(self, task: int | None) -> bool:
        return True
