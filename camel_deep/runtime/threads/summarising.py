"""Compacts a thread's history at the start of a turn, before any data has been read."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from camel_deep.audit import entries
from camel_deep.labels import Label
from camel_deep.models.errors import ModelError
from camel_deep.models.summary import Earlier, outline, summarise, tokens_in
from camel_deep.runtime import destinations
from camel_deep.runtime.events import Notice, Progress
from camel_deep.runtime.threads.compaction import SummarizationConfig, turns_to_fold
from camel_deep.text import printable

if TYPE_CHECKING:
    from collections.abc import Callable

    from camel_deep.models import Model
    from camel_deep.runtime.bridge import Bridge
    from camel_deep.runtime.run import Run

_LONGEST_SUMMARY_TOKENS = 2_000
_SUMMARIES_IN_A_WINDOW = 16


class Summariser:
    def __init__(
        self, run: Run, bridge: Bridge, config: SummarizationConfig, model: Model, window: int, now: bool
    ) -> None:
        """`window` is the planner's. With `now`, it does not wait for the trigger."""
        self._run, self._bridge, self._config, self._model = run, bridge, config, model
        self._window = config.context_window or window
        self._most = max(min(self._window // _SUMMARIES_IN_A_WINDOW, _LONGEST_SUMMARY_TOKENS), 1)
        self.now = now

    def compact(self, fixed: Callable[[], int], read: Label) -> str:
        """Say what was done. `fixed` counts the tokens of a prompt with no history."""
        assert self._run.conversation is not None
        summary = self._run.conversation.compact(partial(self._summary, fixed, read), read)
        if summary is None:
            return "There is nothing to compact."
        return f"{summary.turns} earlier turn{' is' if summary.turns == 1 else 's are'} now in the summary."

    def _summary(self, fixed: Callable[[], int], read: Label, earlier: Earlier) -> entries.Summary | None:
        if not earlier.turns:
            return None
        others = fixed() + max(self._most, tokens_in(earlier.summary))
        count = turns_to_fold(self._config, earlier.turns, others, self._window, self.now)
        if not count:
            return None
        folded = Earlier(earlier.summary, earlier.turns[:count])
        text = self._by_model(folded, read) if self._config.use_llm_summary else None
        self._run.course.check(steers=False)
        return entries.Summary(
            text=text or outline(folded, self._most),
            by="model" if text else "outline",
            turns=count,
            tokens=self._run.allowance.take_unrecorded(),
        )

    def _by_model(self, folded: Earlier, read: Label) -> str | None:
        run, model = self._run, self._model
        try:
            if why := destinations.refusal(run.policy, model, read):
                raise ModelError(why.person)
            run.sending(read)
            run.reporter.tell(Progress("Summarising the earlier turns"), read)
            window = self._window if self._config.model is None else model.window
            return self._bridge.wait(
                run.course.unless_aborted(partial(summarise, model, folded, self._most, window))
            )
        except ModelError as error:
            told = printable(f"The summary is an outline, since its model was not used: {error}")
            run.reporter.tell(Notice(told), read)
            return None
