"""A sub-agent in this process: its own planner and variables, behind the run's one gate and record."""

from __future__ import annotations

from typing import TYPE_CHECKING

from camel_deep.labels import CLEAN, Label, Origin, Part, join, join_all
from camel_deep.models.delegate import DelegatePlanner
from camel_deep.plan.host import HostCall, HostError, Outcome
from camel_deep.policy import Request
from camel_deep.runtime import builtins
from camel_deep.runtime.endings import Ending, ending_of
from camel_deep.runtime.events import PlanWritten
from camel_deep.runtime.gating.completed import CompletedWrites
from camel_deep.runtime.gating.gate import Acting
from camel_deep.runtime.loop import MAX_OBSERVATIONS, MAX_RETRIES, Turn
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.team.calls import Delegation
from camel_deep.runtime.team.stops import TaskFailed, TaskStopped
from camel_deep.runtime.team.task import Assignment, Parent

if TYPE_CHECKING:
    from camel_deep.runtime.team.crew import Crew
    from camel_deep.runtime.team.roster import Member

_DENIED = "a call that the sub-agent made was denied"


class Child:
    """It is a `Delegate`, and the `Parent` of its own delegates."""

    def __init__(self, crew: Crew, member: Member, parent: Parent) -> None:
        run = crew.run
        self.crew, self.member, self.depth = crew, member, parent.depth + 1
        briefing = run.briefing_of(member.name)
        briefing.warn(lambda notice, label: run.reporter.tell(notice, join(label, run.conditions)))
        self.read = briefing.label
        self.exposure: Origin | None = None
        self.guarded = False
        self._parent = parent
        self._exposed = member.exposed or parent.exposure is not None
        self.completed: CompletedWrites | None = CompletedWrites(parent.completed, self._exposed)
        self.completed.on_replay = run.reporter.replayed
        acting = Acting(member.name, None, self._exposed)
        self.gate = parent.gate.for_agent(acting, self.completed, member.interrupted)
        functions, stubs = run.functions_of(member.tools, self.gate, True, self.conditioned, member.exposed)
        if member.delegates:
            delegation = Delegation(crew, self)
            functions += delegation.functions({function.name for function in functions})
            stubs += delegation.stubs
        self.interpreter = run.new_interpreter(functions)
        assert member.model is not None
        words = run.policy.describe()
        self._planner = DelegatePlanner(
            member.model, stubs, words, briefing.after(member.prompt) or "", member.exposed
        )

    def do(self, assignment: Assignment) -> Part:
        assert self.completed is not None and self.member.model is not None
        own = Origin("task", assignment.line, assignment.number, self.member.name)
        self.exposure = self._parent.exposure or (own if self._exposed else None)
        self.guarded = assignment.guarded or self._parent.guarded
        self.gate.acting = self.gate.acting._replace(task=assignment.number)
        self.read = join(self.read, assignment.conditions)
        if self.exposure is not None:
            self.read = join(self.read, Label.of(self.exposure).selected)
        self._planner.model = self.crew.models[assignment.model] if assignment.model else self.member.model
        self.completed.begin_task()
        for name, part in assignment.inputs.items():
            self.interpreter.bind(name, part)
        try:
            return _Attempts(self, assignment, self._planner, self.completed).result()
        finally:
            if not assignment.continues:
                self.crew.run.retire(self.interpreter)

    @property
    def carried(self) -> Label:
        """If it is exposed or guarded, any data that it has been given may have decided that it got here.

        Elsewhere that is learnt only from a plan's ending early, which the team can do only a few times.
        """
        floats = self.guarded or self.exposure is not None
        return join(self.read, self.interpreter.received.selected) if floats else self.read

    def conditioned(self, call: HostCall) -> HostCall:
        conditions = join(call.conditions, self.carried)
        if self.exposure is None:
            return call._replace(conditions=conditions)
        arguments = {name: Part(v, self.masked(label)) for name, (v, label) in call.arguments.items()}
        return call._replace(
            arguments=arguments, conditions=self.masked(conditions), spread=self.masked(call.spread)
        )

    def masked(self, label: Label) -> Label:
        """Planners are told each origin's tool and line, which an exposed agent's plans must not pick."""
        mask = self.exposure
        if mask is None or not label.origins:
            return label
        origins = dict.fromkeys(
            origin
            if origin[:2] == mask[:2]
            else origin._replace(
                tool=mask.tool,
                line=mask.line,
                place=f"{mask.place}: {origin.tool} {origin.place or ''}".strip(),
            )
            for origin in label.origins
        )
        return Label.make(label.trust, label.classes, label.readers, origins, label.more_origins)


class _Attempts(Turn):
    """The plans for one task."""

    def __init__(
        self, child: Child, assignment: Assignment, planner: DelegatePlanner, completed: CompletedWrites
    ) -> None:
        super().__init__(assignment.instructions, child.crew.run, child.crew.bridge, planner, completed)
        self._child, self._crew, self._writer = child, child.crew, planner
        self._acting, self._interpreter = child.gate.acting, child.interpreter
        self._read = self._start = child.carried
        self._source = ""

    def result(self) -> Part:
        child = self._child
        played = self._play()
        ending = self._concluded(played)
        self._learn(played)
        child.read = self._read
        self._writer.close(self._task, self._history, self._source)
        if played.status != "done" and played.feedback is None:
            raise TaskStopped(ending._replace(error=self._placed(ending.error)))
        self._bridge.check_cancelled()
        if ending.status == "done":
            answer = _answer(self._printed, ending.outcome)
            return Part(answer.value, self._as_parent_sees(answer.label))
        if ending.status == "denied":
            feedback = Part(_DENIED, self._as_parent_sees(CLEAN))
            raise TaskStopped(
                Ending("denied", ending.outcome, self._placed(ending.error), feedback, ending.denied)
            )
        failure = ending.outcome.failure
        label = self._as_parent_sees(failure.text.label if failure else CLEAN)
        raise HostError(TaskFailed(self._placed(ending.error)), label)

    def _as_parent_sees(self, label: Label) -> Label:
        label = join(label, self._read)
        return label if self._child.exposure is None else self._child.masked(label).untrusted

    def _placed(self, error: str | None) -> str | None:
        return f"In agent {self._acting.agent}: {error}" if self._run.reporter.admits(self._start) else error

    def _attempt(self, source: str) -> Ending:
        child, self._source = self._child, source
        child.read = self._read
        ending = ending_of(self._interpreter.run(source, self._read), self._read, self._run.reporter)
        self._read = child.carried
        failure, feedback = ending.outcome.failure, ending.feedback
        if child.member.exposed and failure and feedback and self._may_observe(failure.text):
            text = f"{feedback.value}\nThe error says: {failure.text.value}"
            return ending._replace(feedback=Part(text, join(feedback.label, failure.text.label)))
        return ending

    def _may_observe(self, text: Part) -> bool:
        """An error's text reaches the planner only where `observe` would be allowed, with no strings."""
        label = join(text.label, self._read).untrusted
        facts = self._run.policy._describe_tool(builtins.OBSERVE.facts)
        request = Request(facts, {"value": Part(text.value, label)}, label, agent=self._acting.agent)
        return self._child.gate.allows_freely(request)

    def _write_plan(self) -> str:
        self._bridge.check_cancelled()
        self._crew.bridge.turns.follow()
        return super()._write_plan()

    def _wait_for_plan(self) -> str:
        return self._crew.bridge.turns.away(super()._wait_for_plan, is_tool=False)

    def _progress(self) -> str:
        return f"Agent {self._acting.agent} is planning"

    def _announce(self, source: str) -> None:
        self._run.reporter.tell(PlanWritten(self._plans, source, self._acting.agent), self._read)

    def _is_within(self, task: int | None) -> bool:
        return self._crew.is_part_of(task, self._acting.task)

    def _out_of_observations(self) -> str | None:
        if self._child.member.exposed:
            return self._out_of_steps()
        if self._read.covers(self._run.record.entries[-1].request.conditions.selected):
            return super()._out_of_observations()
        self._crew.observations += 1
        if self._crew.observations > MAX_OBSERVATIONS:
            return f"The sub-agents called observe() over {MAX_OBSERVATIONS} times in branches on data."
        return super()._out_of_observations()

    def _out_of_steps(self) -> str | None:
        most = self._crew.roster.config.max_steps
        if self._plans < most:
            return None
        return f"The task was not done in max_steps = {most} plans. Give the agent a smaller task."

    def _out_of_retries(self, ending: Ending) -> Ending | None:
        assert ending.feedback is not None
        if self._child.member.exposed:
            spent = self._out_of_steps()
            return None if spent is None else Ending("failed", ending.outcome, f"{spent}\n{ending.error}")
        # Each retry shows that a plan ended early. With a fresh allowance, each task could tell more.
        if not self._read.covers(ending.feedback.label.selected):
            self._crew.retries += 1
            if self._crew.retries > MAX_RETRIES:
                return ending
        return super()._out_of_retries(ending)


def _answer(earlier: Part, outcome: Outcome) -> Part:
    """The last expression as it is, or with anything printed, the text that a caller would be shown."""
    printed, value = earlier.value + outcome.output.value, outcome.value
    label = join(earlier.label, outcome.output.label)
    if not printed:
        return Part(value.value, join(value.label, label.selected))
    return Part(RunResult("", "done", printed, value.value).answer, join_all([label, value.label]).computed)
