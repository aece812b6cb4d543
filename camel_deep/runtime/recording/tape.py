"""A run's place in its journal: it reads what is recorded, and writes once that is used up.

Resuming, replaying and recovering from a crash all run the plans again from the start with one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from camel_deep.audit import entries
from camel_deep.audit.errors import JournalError
from camel_deep.audit.values import Codec
from camel_deep.models import ModelError
from camel_deep.models.errors import ModelDenied
from camel_deep.plan.host import Halt
from camel_deep.runtime.gating.gate import Acting, Unrecorded

if TYPE_CHECKING:
    from camel_deep.audit.journal import Journal
    from camel_deep.audit.ledger import Change
    from camel_deep.models.planner import Attempt
    from camel_deep.runtime.team.relay import Relay

E = TypeVar("E", bound=entries.Entry)
Choice = Literal["approve", "reject", "retry", "skip"]

_NOT_STEPS = (
    entries.Handover,
    entries.Claim,
    entries.Handback,
    entries.Start,
    entries.Question,
    entries.Shown,
    entries.End,
    entries.Exchange,
    entries.Variables,
    entries.Recall,
)


class Refused(Halt):
    """The run cannot go on from its record. Nothing was written or run. The message quotes no data."""


class TapeEnded(Halt):
    """A replay reached the end of the record."""


class Given(NamedTuple):
    """A person's answer to the run's open question."""

    choice: Choice
    approver: str


class _Moment(datetime):
    """Its own zone stands in for the machine's, which may be another when the run goes on."""

    def astimezone(self, tz: tzinfo | None = None) -> datetime:  # type: ignore[override]
        plain = datetime.combine(self.date(), self.timetz())
        return plain if tz is None else plain.astimezone(tz)


class Tape:
    """With no `journal` it only replays. With no `history` it is a new run's."""

    def __init__(self, run: str, journal: Journal | None, history: entries.RunHistory | None = None) -> None:
        self.run = run
        self.history = history
        self.codec = Codec()
        self.live = history is None
        """Whether the run has gone beyond its record. Until then it has no effect and reports nothing."""
        self.broken = False
        """Whether a write failed. The run is then left unfinished, so that it can be resumed."""
        self.question = history.question if history else None
        self.given: Given | None = None
        self.repeat = False
        """Whether `given` approves a queued call even if its `once_per` values have been used."""
        self.start = history.start if history else None
        self.briefings: dict[str, entries.Json] = {}
        """For the start of a new run."""
        self.journal = journal
        self.relay: Relay | None = None
        """Set if workers do the run's tasks."""
        self._last = history.entries[-1].seq if history else 0
        self._past = deque(e for e in (history.entries if history else ()) if not isinstance(e, _NOT_STEPS))
        self._past_times: deque[str] = deque()
        self._times: list[str] = []
        self.tokens: Callable[[], list[int] | None] = lambda: None
        """Gives the requests, input tokens and output tokens since it was last called."""
        self.conversation = self.start.conversation if self.start else None
        """The thread as this turn found it."""

    @property
    def last(self) -> int:
        """The number of the run's last entry."""
        return self._last

    def peek(self) -> entries.Entry | None:
        """Return the next recorded step, or None if the next is a new one."""
        if self._past_times:
            raise self.diverged("it read the clock less often")
        return self._past[0] if self._past else None

    @property
    def head(self) -> entries.Entry | None:
        """The next recorded step, with no check that the run has come to it."""
        return self._past[0] if self._past else None

    def timeout(self) -> entries.Timeout | None:
        """Use up the next step if it is a timeout, which struck at no fixed place."""
        if not isinstance(self.head, entries.Timeout):
            return None
        self._past_times.clear()
        return self.take(entries.Timeout)

    def take(self, kind: type[E]) -> E | None:
        """Use up the next recorded step, which must be of this kind."""
        step = self.peek()
        if step is None:
            return None
        if not isinstance(step, kind):
            raise self.diverged(f"it came to a {kind.kind} step where the record has a {step.kind} step")
        self._past.popleft()
        return step

    def diverged(self, how: str) -> Refused:
        """Say that running again did not repeat what is recorded."""
        return Refused(
            f"run {self.run} does not repeat its record: {how}\n"
            "help: use the tools and the release of camel-deep that it began with, or start a new run"
        )

    def catch_up(self, history: entries.RunHistory) -> None:
        """Take in what another process has added, as steps that are still to be repeated."""
        self._past += (e for e in history.entries if e.seq > self._last and not isinstance(e, _NOT_STEPS))
        self.history, self.question, self._last = history, history.question, history.entries[-1].seq
        self.live = False

    def drop_rest(self) -> None:
        """Pass over the steps that are left, for a run that has reached a limit before them."""
        self._past.clear()
        self._past_times.clear()

    def go_live(self, step: entries.Entry | None = None) -> None:
        """Leave the record. An answer is for the call that was asked about, so it must be used by now."""
        if self.journal is None:
            raise TapeEnded
        if self.peek() is not None or self.given is not None:
            raise self.diverged("it stopped short of the last recorded step")
        if self.relay is not None:
            self.relay.before(step)
        self.live = True

    def write(
        self, entry: entries.Entry, failure: str, durable: bool = False, changes: Sequence[Change] = ()
    ) -> None:
        """Add a step. Raises `Unrecorded`, which starts with the words `failure`."""
        self.go_live(entry)
        try:
            self.write_times()
            self.append(entry, durable, changes)
        except JournalError as error:
            self.broken = True
            raise Unrecorded(f"{failure}: {error}") from None

    def write_times(self) -> None:
        """Record the readings of the clock since the last step. Raises `JournalError`."""
        if self._times:
            self.append(entries.Clock(times=self._times), durable=False)
            self._times = []

    def append(self, entry: entries.Entry, durable: bool, changes: Sequence[Change] = ()) -> None:
        """Raises `JournalError`, also if another writer has added to the run."""
        assert self.journal is not None
        public, private = entry.split()
        self._last = self.journal.append(
            self.run, entry.kind, public, private, durable=durable, expect_last=self._last, changes=changes
        )

    def clock(self) -> datetime:
        """Return the time. A reading is written with the next step, as only a step can act on it."""
        if not self._past_times and (recorded := self.take(entries.Clock)):
            self._past_times += recorded.times
        if self._past_times:
            return _Moment.fromisoformat(self._past_times.popleft())
        if self.journal is None:
            raise TapeEnded
        self._times.append(datetime.now(UTC).astimezone().isoformat())
        return _Moment.fromisoformat(self._times[-1])

    def plan(self, ask: Callable[[], str], history: list[Attempt], acting: Acting) -> str:
        """Return the planner's next plan, or raise its `ModelError`."""
        plan = self.take(entries.Plan)
        if plan is None:
            self.go_live()
            plan = entries.Plan(agent=acting.agent, task=acting.task)
            plan.feedback = history[-1].feedback if history else None
            try:
                plan.source = ask()
            except ModelError as error:
                plan.error, plan.denied = str(error), isinstance(error, ModelDenied)
            plan.tokens = self.tokens()
            self.write(plan, "the plan was not run, since it cannot be recorded")
        elif plan.task != acting.task:
            raise self.diverged("it plans for another task")
        elif history and plan.feedback is not None:
            # What the planner read, even if this release would word it otherwise.
            history[-1] = history[-1]._replace(feedback=plan.feedback)
        if plan.source is None:
            raise (ModelDenied if plan.denied else ModelError)(plan.error)
        return plan.source
