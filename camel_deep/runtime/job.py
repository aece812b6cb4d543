"""What a run is to do: one plan, or a task for a planner. New, resumed and replayed runs all start here."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from camel_deep.labels import CLEAN
from camel_deep.runtime import destinations
from camel_deep.runtime.bridge import Bridge, bridged
from camel_deep.runtime.gating.completed import CompletedWrites
from camel_deep.runtime.opened import Models
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.run import Run, Setup
from camel_deep.runtime.usage import Allowance

if TYPE_CHECKING:
    from camel_deep.models import Model
    from camel_deep.runtime.recording.tape import Tape


class Job(NamedTuple):
    source: str | None = None
    task: str | None = None
    instruction: str | None = None
    planner: Model | None = None
    """With a `source`, it plans only for sub-agents."""
    quarantine: Model | None = None


def do(job: Job, setup: Setup, bridge: Bridge, models: Models) -> RunResult:
    """Do a new run, with a journal if it has a state directory."""
    if setup.state_dir is None:
        return prepare(job, setup, bridge, models, None)[1]()
    from camel_deep.runtime.recording.durable import run_recorded

    return run_recorded(job, setup, bridge, models)


def check_setup(setup: Setup) -> Run:
    """Raise what a run would for a mistake in `setup`. Nothing runs and nothing is recorded."""
    with bridged() as bridge:
        return Run(setup, bridge, None)


def prepare(
    job: Job, setup: Setup, bridge: Bridge, models: Models, tape: Tape | None, kind: type[Run] = Run
) -> tuple[Run, Callable[[], RunResult]]:
    """Check the set-up, and return the run with the function that does it."""

    allowance = Allowance(setup.policy._limits, tape.history.tokens if tape and tape.history else (0, 0, 0))

    def for_this_run(model: Model | None) -> Model | None:
        model = destinations.held(setup.policy, model)
        return None if model is None else allowance.applied_to(model)

    def model_of(spec: Any) -> Model | None:
        if spec is None:
            return planner
        own = for_this_run((setup.team.models or models).for_agent(spec, (job.planner, job.quarantine)))
        destinations.check_listed(setup.policy, own)
        return own

    planner, quarantine = for_this_run(job.planner), for_this_run(job.quarantine)
    if planner is not None:
        destinations.check_listed(setup.policy, planner)
    if job.task is not None:
        destinations.check_listed(setup.policy, quarantine)
    completed = None if job.task is None else CompletedWrites()
    run = kind(setup, bridge, quarantine, completed, tape, model_of)
    models.progress, run.allowance, allowance.trace = run.progress, allowance, run.trace
    if tape is not None:
        tape.tokens = allowance.take_unrecorded
    roles = {"planner": planner, "quarantine": quarantine}
    if setup.policy._document.models:
        run.endpoints = {role: list(model.endpoint()) for role, model in roles.items() if model is not None}

    def work() -> RunResult:
        assert job.source is not None
        run.briefing.warn(run.reporter.tell)
        run.reporter.plan_written(job.source, CLEAN, announce=False)
        return run.result(run.attempt(job.source))

    if job.task is None or completed is None:
        return run, run.whole(None, work)
    from camel_deep.models.planner import Planner
    from camel_deep.runtime.structured import instruction_for
    from camel_deep.runtime.threads.turn import RootTurn

    assert planner is not None
    options, start = setup.turn, tape.start if tape else None
    schema = start.output_schema if start else options.schema and options.schema.text
    instruction = run.briefing.after(job.instruction)
    if schema:
        instruction = "\n\n".join(filter(None, [instruction, instruction_for(schema)]))
    writer = Planner(planner, run.stubs, setup.policy.describe(), instruction)
    turn, summariser = RootTurn(job.task, run, bridge, writer, completed), None
    if run.conversation is not None:
        from camel_deep.runtime.threads.compaction import SummarizationConfig
        from camel_deep.runtime.threads.summarising import Summariser

        config = options.summarization or SummarizationConfig()
        now = start.only_compacts if start else options.only_compacts
        summariser = Summariser(run, bridge, config, model_of(config.model) or planner, planner.window, now)
    return run, run.whole(job.task, lambda: turn.conduct(options.schema, bool(schema), summariser))
