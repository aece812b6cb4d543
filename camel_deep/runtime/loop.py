"""Plans, runs and retries. All that the root planner ever reads is put together here."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from camel_deep.labels import CLEAN, Part, join
from camel_deep.models import ModelError
from camel_deep.models.errors import ModelDenied
from camel_deep.models.planner import Attempt, Planner
from camel_deep.plan.host import Outcome
from camel_deep.policy import Policy
from camel_deep.runtime import destinations
from camel_deep.runtime.advice import READS_FILES, WRITES_FILES, writes_made
from camel_deep.runtime.bridge import AsyncBridge, Bridge
from camel_deep.runtime.completed import CompletedWrites
from camel_deep.runtime.endings import Ending
from camel_deep.runtime.events import AttemptFailed, OnEvent, Progress
from camel_deep.runtime.job import Job, do
from camel_deep.runtime.opened import Models, ModelSpec
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.run import OnAsk, Run, Setup
from camel_deep.runtime.toolkits import KitOptions
from camel_deep.text import printable

if TYPE_CHECKING:
    from camel_deep.tools.files import Backend

MAX_RETRIES = 3
"""New plans after one that was rejected, failed or was denied."""
MAX_DENIAL_RETRIES = 1
"""How many of those may follow a denial. More would be a search for a way round the policy."""
MAX_OBSERVATIONS = 8

_NOTHING_RAN = Outcome("failed", Part("", CLEAN), Part(None, CLEAN))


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
) -> RunResult:
    """Have `model` plan `task`, and run its plans as `arun_plan` does.

    `task` and `instruction` are trusted. `model` also serves `extract` unless `quarantine_model` is
    given. `tool_context` is an ADK `ToolContext`, or a function that makes one for each call. Only
    the same `owner` can resume the run. `context` is JSON that is recorded with it.
    """
    if not isinstance(task, str) or not task.strip():
        raise ValueError("the task is empty: say in words what to do")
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
    )
    bridge, models = AsyncBridge(), Models()

    def work() -> RunResult:
        job = Job(None, task, instruction, *models.open_both(model, quarantine_model))
        return do(job, setup, bridge, models)

    try:
        return await bridge.run(work)
    finally:
        await models.aclose()


class Turn:
    """The attempts at one task. Its history, and all that the planner read in it, ends with it."""

    def __init__(
        self, task: str, run: Run, bridge: Bridge, planner: Planner, completed: CompletedWrites
    ) -> None:
        self._task = task
        self._run = run
        self._bridge = bridge
        self._planner = planner
        self._completed = completed
        self._history: list[Attempt] = []
        self._read = CLEAN
        """The label of all that the planner has read. It is a condition of every later plan."""
        self._printed = Part("", CLEAN)
        """The output of plans that ended in `observe`. A failed plan's is dropped: its retry prints anew."""
        self._retries = self._denials = self._observations = 0
        self._denial: Ending | None = None

    def finish(self) -> RunResult:
        """Plan and run until a plan ends the task or the planner may not try again."""
        ending = Ending("failed", _NOTHING_RAN)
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
                return self._conclude(Ending("failed", _NOTHING_RAN, printable(message)))
            earlier = len(self._run.record.entries)
            ending = self._run.attempt(source, self._read)
            # To do without reading a value is the usual way to do a task, and not giving up.
            if ending.denied is not None and ending.denied.request.tool.name != "observe":
                self._denial = ending
            if ending.feedback is None:
                return self._conclude(ending)
            if ending.status == "done":
                if self._observations == MAX_OBSERVATIONS:
                    spent = (
                        f"The planner called observe() over {MAX_OBSERVATIONS} times. Give it a smaller task."
                    )
                    return self._conclude(Ending("failed", ending.outcome, spent))
                self._after_observing(ending)
            elif not self._prepare_retry(ending):
                return self._conclude(ending)
            self._read = join(self._read, ending.feedback.label.selected)
            feedback = ending.feedback.value
            if ending.status != "done":
                feedback += writes_made(ending.outcome, self._run.record.entries[earlier:], self._read)
            self._history.append(Attempt(source, feedback))

    def _write_plan(self) -> str:
        tape = self._run.tape
        source = self._ask_planner() if tape is None else tape.plan(self._ask_planner, self._history)
        self._run.reporter.plan_written(source, self._read, announce=True)
        return source

    def _ask_planner(self) -> str:
        if why := destinations.refusal(self._run.policy, self._planner.model, self._read):
            raise ModelDenied(why.person)
        self._run.sending(self._read)
        self._run.reporter.tell(Progress("Planning again" if self._history else "Planning"), self._read)
        return self._bridge.wait(self._planner.plan(self._task, self._run.interpreter.names, self._history))

    def _kept_from_planner(self, last: Ending, why: str) -> RunResult:
        """End the task, since the planner's model may not be told how the `last` plan ended."""
        lines = [last.error, "The request to the planner is denied."]
        if self._run.reporter.admits(self._read):
            lines.append(why)
        error = printable("\n".join(filter(None, lines)))
        return self._run.result(Ending("denied", _NOTHING_RAN, error), self._printed)

    def _after_observing(self, ending: Ending) -> None:
        self._observations += 1
        text, label = ending.outcome.output
        self._printed = Part(self._printed.value + text, join(self._printed.label, label))
        self._completed.forget()

    def _prepare_retry(self, ending: Ending) -> bool:
        self._retries += 1
        self._denials += ending.denied is not None
        if self._retries > MAX_RETRIES or self._denials > MAX_DENIAL_RETRIES:
            return False
        self._completed.begin_retry()
        reporter = self._run.reporter
        reporter.tell(AttemptFailed(len(reporter.plans), ending.status, ending.error or ""), self._read)
        return True

    def _conclude(self, ending: Ending) -> RunResult:
        denial = self._denial
        if denial is not None and ending.status not in ("denied", "paused") and not self._got_past(denial):
            after = f"\nThe planner then found no other way: {ending.error}" if ending.error else ""
            ending = ending._replace(status="denied", error=f"{denial.error}{after}")
        return self._run.result(ending, self._printed)

    def _got_past(self, denial: Ending) -> bool:
        """Say whether a later plan did something in place of the denied call, and did not just give up.

        Only the same tool can stand in for it, or another that reads files or writes them as it does.
        """
        assert denial.denied is not None
        name = denial.denied.request.tool.name
        alike = next((tools for tools in (READS_FILES, WRITES_FILES) if name in tools), {name})
        return any(
            entry.request.tool.name in alike and (entry.decision.verdict == "allow" or entry.approved)
            for entry in self._run.record.entries[denial.denied.number :]
        )
