"""The root's turn at a task: the attempts of `Turn`, within a thread, under steering and to a schema."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from camel_deep.labels import CLEAN, Label, Part, join, join_all
from camel_deep.runtime.course import Steered
from camel_deep.runtime.endings import NOTHING_RAN, Ending, aborted
from camel_deep.runtime.events import Notice
from camel_deep.runtime.gating.provenance import in_words
from camel_deep.runtime.loop import Turn
from camel_deep.runtime.result import RunResult
from camel_deep.runtime.structured import FEEDBACK, OutputSchema, judge

if TYPE_CHECKING:
    from camel_deep.runtime.threads.summarising import Summariser

_STEERED = "The plan was ended, since the user has added to the task. What ran before that has taken effect."


class RootTurn(Turn):
    _json: str | None = None
    _steered = False
    _stopped = CLEAN
    """What decided where its plans stopped."""

    def conduct(
        self, schema: OutputSchema | None, has_schema: bool, summariser: Summariser | None
    ) -> RunResult:
        """Do the task, and leave what it made to the thread."""
        run, conversation = self._run, self._run.conversation
        self._schema, self._has_schema = schema, has_schema
        run.briefing.warn(run.reporter.tell)
        if conversation is not None:
            self._take_on(conversation.read)
        try:
            run.course.check(steers=False)
            if summariser is not None:
                said = summariser.compact(self._prompt_tokens, self._read)
                if summariser.now:
                    return self._leave(Ending("done", replace(NOTHING_RAN, output=Part(said, self._read))))
            ending = self._concluded(self._play())
        except Steered:
            self._printed, ending = Part("", CLEAN), aborted()
        if ending.outcome is NOTHING_RAN:
            # It was aborted, or no further plan came. Any data could have used up the models' budget.
            self._stopped = join(self._stopped, run.everything())
        return self._leave(ending)

    def _take_on(self, history: Label) -> None:
        """Mending a memory file or a skill does not clear this label, which a denial would not explain."""
        if not self._read.covers(history):
            text = (
                f"Every plan of this thread is labelled by its earlier turns: {in_words(history)}.\n"
                "help: to be rid of that label, start a new thread"
            )
            self._run.reporter.tell(Notice(text), history)
        self._read = join(self._read, history)

    def _prompt_tokens(self) -> int:
        return self._planner.tokens(self._task, self._interpreter.names)

    def _leave(self, ending: Ending) -> RunResult:
        run, outcome = self._run, ending.outcome
        json = self._json if ending.status == "done" else None
        if json is None:
            result = run.result(ending, self._printed)
        else:
            # As text too, so that `[answer]` judges a result of None.
            text = Part(json, outcome.value.label.computed)
            result = run.result(ending._replace(outcome=replace(outcome, output=text)))
            result = replace(result, structured=result.status == "done")
        if run.conversation is not None:
            parts = (self._printed, outcome.output, outcome.value)
            label = join_all([*(part.label for part in parts), self._read, self._stopped]).computed
            printed = self._printed.value + outcome.output.value
            answer = json or RunResult("", "done", printed, outcome.value.value).answer
            run.conversation.end(self._task, Part(answer, label))
        return result

    def _ask_planner(self) -> str:
        if self._run.conversation is not None:
            self._planner.earlier = self._run.conversation.earlier
        return super()._ask_planner()

    def _attempt(self, source: str) -> Ending:
        run, conversation = self._run, self._run.conversation
        if conversation is not None and self._plans == 1:
            conversation.begin(self._task, source, self._read, run.inputs)
        # Any data so far could have ended an earlier plan another way, and then this one would not exist.
        reached = run.everything() if conversation is not None and self._plans > 1 else CLEAN
        ending = super()._attempt(source)
        if conversation is not None:
            conversation.stopped(reached)
        halt = ending.outcome.halt
        steer = halt if isinstance(halt, Steered) else self._steer_after(ending)
        if conversation is not None and ending.outcome.status != "done":
            decided = self._decided(ending)
            self._stopped = join(self._stopped, decided)
            conversation.stopped(decided)
        self._steered = steer is not None
        if steer is not None:
            return self._after_steer(ending, steer)
        if self._has_schema and ending.status == "done" and ending.feedback is None:
            return self._validated(ending)
        if conversation is not None and ending.error and (note := conversation.explain(ending, run.reporter)):
            return ending._replace(error=f"{ending.error}\n{note}")
        return ending

    def _steer_after(self, ending: Ending) -> Steered | None:
        try:
            if ending.status != "paused":
                self._run.course.check(steers=True)
        except Steered as steer:
            return steer
        return None

    def _decided(self, ending: Ending) -> Label:
        """Where nothing says what ended a plan, anything that the team has been given may have."""
        if ending.feedback is not None:
            return ending.feedback.label
        halt = ending.outcome.halt
        message = getattr(halt, "message", None)
        labels = [getattr(halt, "decided", CLEAN), message.label if isinstance(message, Part) else CLEAN]
        return join_all([self._run.everything(), *labels])

    def _after_steer(self, ending: Ending, steer: Steered) -> Ending:
        if steer.text is None:
            raise steer
        self._task += f"\n\nWhile you worked, the user added: {steer.text}"
        self._denial = None
        text, label = ending.feedback or Part("", CLEAN)
        label = join_all([label, self._decided(ending), self._run.everything()])
        return Ending("failed", ending.outcome, feedback=Part(f"{text}\n{_STEERED}", label))

    def _prepare_next(self, ending: Ending) -> Ending | None:
        if not self._steered:
            return super()._prepare_next(ending)
        self._completed.begin_retry()
        return None

    def _validated(self, ending: Ending) -> Ending:
        value, label = ending.outcome.value
        verdict = judge(self._schema, value, self._run.tape)
        self._json = verdict.json
        outcome = replace(ending.outcome, value=Part(verdict.value, label))
        if verdict.json is not None:
            return ending._replace(outcome=outcome)
        details = f": {verdict.problem}" if self._run.reporter.admits(label) else "."
        return Ending(
            "failed", outcome, f"The result does not fit output_schema{details}", Part(FEEDBACK, label)
        )
