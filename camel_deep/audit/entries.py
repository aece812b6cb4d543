"""What a run writes in the journal, and `load_run`, which reads it back as one history.

Each kind of entry names its `public` fields, which stay readable once the run is erased. The others
are encrypted, and have their defaults in an erased run. Nothing here is filtered by `[answer]`, and
any text may be hostile.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from camel_deep.audit.errors import JournalError
from camel_deep.audit.values import Codec, Packed, unpack_label
from camel_deep.labels import Label, Part, Shaped

if TYPE_CHECKING:
    from camel_deep.audit.journal import Journal

FORMAT = 1
Json = dict[str, Any]
Outcome = Literal["returned", "raised", "observed", "model_failed", "tool_changed", "unrecordable"]


@dataclass(kw_only=True)
class Entry:
    kind: ClassVar[str]
    public: ClassVar[tuple[str, ...]] = ()
    seq: int = 0
    time: float = 0.0
    """Both are the journal's. The time is in seconds since 1970."""

    def split(self) -> tuple[Json, Json | None]:
        """Return the public fields and the private ones."""
        private = {name: getattr(self, name) for name in self.__dataclass_fields__}
        for name in ("kind", "public", "seq", "time"):
            del private[name]
        return {name: private.pop(name) for name in self.public}, private or None


@dataclass(kw_only=True)
class Start(Entry):
    kind = "start"
    public = ("format", "policy_digest", "thread")
    format: int = FORMAT
    policy_digest: str
    policy_text: str = ""
    policy_path: str | None = None
    task: str | None = None
    """None for a plan that ran with no planner."""
    instruction: str | None = None
    source: str | None = None
    """The plan, if it ran with no planner."""
    models: dict[str, str] = field(default_factory=dict)
    """The name of the "planner" and of the "quarantine" model, where there is one."""
    tools: list[Json] = field(default_factory=list)
    inputs: Packed | None = None
    interrupt_on: list[str] = field(default_factory=list)
    owner: str | None = None
    """The conversation that the run belongs to. No other can carry it on."""
    context: Json = field(default_factory=dict)
    """What the front end needs in order to carry on, such as the command line's workspace."""
    principal: str | None = None
    requesters: list[str] = field(default_factory=list)
    """Every name of whoever asked for the run. Empty if that is not known."""
    endpoints: dict[str, list[str | None]] = field(default_factory=dict)
    """Each model's own name and its host, by role."""
    deferred: Json | None = None
    """Set if the run is one call that another run queued: which, and the call as its plan made it."""
    briefings: dict[str, Json] = field(default_factory=dict)
    """The memory and the list of skills that each agent's planner was given, with their label."""
    thread: str | None = None
    conversation: Json | None = None
    """The thread as this turn found it."""
    conditions: Json | None = None
    """The label of what decided that the task was run at all."""
    only_compacts: bool = False
    output_schema: str | None = None
    """The JSON Schema that the result must fit."""
    team: Json | None = None
    """Set if the root has delegates: each agent's tools and model, and the bounds on delegation."""
    folders: dict[str, list[str]] | None = None
    """Each folder of the host that its backend shows, and at which paths."""


@dataclass(kw_only=True)
class Plan(Entry):
    """One reply of the planner, or its failure."""

    kind = "plan"
    public = ("tokens", "denied", "agent", "task")
    agent: str = "main"
    task: int | None = None
    """The call of `task` that it is for. None for the root's."""
    source: str | None = None
    error: str | None = None
    denied: bool = False
    """Whether the error is that no `[[model]]` accepts the request."""
    feedback: str | None = None
    """What the planner was told of the plan before this one."""
    tokens: list[int] | None = None
    """Requests, input tokens and output tokens."""


@dataclass(kw_only=True)
class Clock(Entry):
    """The times that the plan read since the last entry."""

    kind = "clock"
    times: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Turn(Entry):
    """Among tasks that run side by side, the steps from here on are another's."""

    kind = "turn"
    public = ("lane",)
    lane: int


@dataclass(kw_only=True)
class Timeout(Entry):
    """A task ran out of time, in place of its next step."""

    kind = "timeout"
    public = ("message",)
    message: str


@dataclass(kw_only=True)
class Bound(Entry):
    """A plan's call, with its arguments as the policy sees them."""

    tool: str
    line: int
    agent: str = "main"
    task: int | None = None
    """The call of `task` that the agent is working on. None for the root."""
    given: str = ""
    """A digest of the values as the plan passed them, before defaults and conversions."""
    labels: str = ""
    """A digest of the labels that the plan gave them, and of its conditions."""
    arguments: Packed | None = None
    conditions: Json | None = None
    paths: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    misfit: str | None = None


@dataclass(kw_only=True)
class Skipped(Bound):
    """A call that needed no decision: an argument had the wrong type, or a retry repeated a write."""

    kind = "skipped"
    public = ("tool", "line", "agent", "task")


@dataclass(kw_only=True)
class Call(Bound):
    """A decision. If it is "allow", the tool runs next."""

    kind = "call"
    public = ("call", "tool", "line", "decision", "rule", "queued", "agent", "task", "delegates")
    call: int
    decision: Literal["allow", "ask", "deny"]
    rule: str | None
    by: Literal["policy", "gate", "interrupt_on"] = "policy"
    """The gate itself denies what no rule can allow, such as a write to the policy's own file."""
    counted: list[str] = field(default_factory=list)
    explanation: Json | None = None
    asks: list[str] = field(default_factory=list)
    """The rules whose terms an approval must meet."""
    standing: Json | None = None
    """What was known of the arguments' sources, the budgets and `once_per` when it was decided."""
    reserved: Json | None = None
    """What it took from the ledger, in the same commit."""
    queued: str | None = None
    """The run that holds the call, if it was deferred. It does not run in this one."""
    delegates: bool = False
    """Whether it is the built-in `task`, whose own steps are recorded between it and its result."""


@dataclass(kw_only=True)
class Question(Entry):
    """The run stopped until a person answers: may this call run, or did it?"""

    kind = "question"
    public = ("call", "id", "about", "expires")
    call: int
    id: str
    about: Literal["approval", "outcome"]
    expires: float | None = None
    text: str = ""
    """The whole call with its origins, escaped for a terminal."""


@dataclass(kw_only=True)
class Shown(Entry):
    """The command line printed the question in full."""

    kind = "shown"
    public = ("id",)
    id: str


@dataclass(kw_only=True)
class Answer(Entry):
    """A person's answer. After "approve" or "retry" the tool runs next, unless there is a `refusal`."""

    kind = "answer"
    public = ("call", "id", "answer", "approver")
    call: int
    id: str | None = None
    """The question's. None if `on_ask` answered before the run had paused."""
    answer: Literal["approve", "reject", "retry", "skip"]
    approver: str
    refusal: Json | None = None
    """Why the call was denied all the same."""
    reserved: Json | None = None
    """What the approved call took from the ledger, in the same commit."""


@dataclass(kw_only=True)
class Result(Entry):
    kind = "result"
    public = ("call", "tokens")
    call: int
    outcome: Outcome | None = None
    value: Packed | None = None
    """A `Part` or `Shaped`. For an error it is a `Part` that holds the error's text."""
    error: Json | None = None
    unlabelled: Packed | None = None
    """What the tool returned, if labelling it changed its form."""
    released: Json | None = None
    """The classes that a `[[release]]` `removes` from the result, and `adds`."""
    tokens: list[int] | None = None


@dataclass(kw_only=True)
class Steer(Entry):
    """The user or the host ended a plan, in place of its next step."""

    kind = "steer"
    public = ("action", "call", "tokens")
    action: Literal["abort", "steer"]
    call: int | None = None
    """The permitted call that an abort kept from starting."""
    text: str | None = None
    tokens: list[int] | None = None


@dataclass(kw_only=True)
class Validated(Entry):
    """The last expression was held to `output_schema`."""

    kind = "validated"
    json: str | None = None
    problem: str | None = None


@dataclass(kw_only=True)
class Summary(Entry):
    """It stands for the summary before it, and for the oldest `turns` of a thread's history."""

    kind = "summary"
    public = ("turns", "by", "tokens")
    turns: int
    by: Literal["model", "outline"]
    text: str = ""
    kept: list[str] = field(default_factory=list)
    """The `Exchange` entries that stay."""
    tokens: list[int] | None = None


@dataclass(kw_only=True)
class Exchange(Entry):
    """What later turns' planners read of this one. A run's last one counts."""

    kind = "exchange"
    task: str = ""
    plan: str = ""


@dataclass(kw_only=True)
class Variables(Entry):
    """A group of variables that this turn leaves to later ones."""

    kind = "variables"
    group: Packed | None = None


@dataclass(kw_only=True)
class Recall(Entry):
    """A copy of the `Variables` at `home`, which a plan of this turn named. None if they are gone."""

    kind = "recall"
    home: str = ""
    group: Packed | None = None


@dataclass(kw_only=True)
class Handover(Entry):
    """A worker is to take the next steps. `place` counts the root's tasks and `parallel` calls."""

    kind = "handover"
    public = ("id", "place")
    id: str
    place: int
    key: str = ""
    """Seals all that goes through the Temporal server for this handover."""
    workspace: Json = field(default_factory=dict)
    reply: list[str] | None = None
    """The open question's id, the answer to it, and the approver."""


@dataclass(kw_only=True)
class Claim(Entry):
    """A worker took a handover. No earlier one can write after this."""

    kind = "claim"
    public = ("id", "worker")
    id: str
    worker: str


@dataclass(kw_only=True)
class Handback(Entry):
    """A handover is over. No worker can write after this."""

    kind = "handback"
    public = ("id", "how")
    id: str
    how: Literal["ended", "paused", "withdrawn"]
    error: str | None = None


@dataclass(kw_only=True)
class End(Entry):
    """How the run ended, as its caller was told."""

    kind = "end"
    public = ("status",)
    status: Literal["done", "rejected", "denied", "failed"]
    output: str = ""
    error: str | None = None


_KINDS: dict[str, type[Entry]] = {
    kind.kind: kind
    for kind in (
        *(Start, Plan, Clock, Turn, Timeout, Skipped, Call, Question, Shown, Answer, Result, End),
        *(Handover, Claim, Handback),
        *(Steer, Validated, Summary, Exchange, Variables, Recall),
    )
}


@dataclass
class CallHistory:
    """One decided call, and all that followed from it."""

    entry: Call
    attempt: int
    """Its plan's place in `RunHistory.plans`, counting from 1."""
    questions: list[Question] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    result: Result | None = None
    aborted: bool = False
    """Whether an abort came between its permission and its start."""

    @cached_property
    def arguments(self) -> dict[str, Part]:
        """Each value with its label. `label.origins[n].call` is the number of the call it came from."""
        return {} if self.entry.arguments is None else Codec().unpack(self.entry.arguments)

    @cached_property
    def conditions(self) -> Label:
        return unpack_label(self.entry.conditions)

    @cached_property
    def returned(self) -> Part | Shaped | None:
        """The result, or the text of the error, with its labels."""
        return Codec().unpack(self.result.value) if self.result and self.result.value else None

    @property
    def explanation(self) -> str | None:
        """Why it was not simply allowed, for a person."""
        found = (self.answers[-1].refusal if self.answers else None) or self.entry.explanation
        return None if found is None else found["person"]

    @property
    def state(self) -> Literal["finished", "skipped", "denied", "rejected", "waiting", "queued", "unknown"]:
        """A call is "unknown" from its permission until its result, so also while it runs."""
        if self.result is not None:
            return "finished"
        if self.aborted:
            return "skipped"
        if self.entry.queued is not None:
            return "queued"
        if self.answers:
            last = self.answers[-1]
            if last.refusal is not None:
                return "denied"
            return (
                "rejected" if last.answer == "reject" else "skipped" if last.answer == "skip" else "unknown"
            )
        decision = self.entry.decision
        return "denied" if decision == "deny" else "waiting" if decision == "ask" else "unknown"


@dataclass
class RunHistory:
    """All that the journal holds of one run."""

    run: str
    start: Start
    entries: list[Entry]
    erased: bool
    plans: list[Plan] = field(default_factory=list)
    calls: list[CallHistory] = field(default_factory=list)
    end: End | None = None
    question: Question | None = None
    """The one that is still open."""

    @property
    def status(self) -> Literal["done", "rejected", "denied", "failed", "paused", "unfinished"]:
        """An "unfinished" run is still going, or was cut off."""
        return self.end.status if self.end else "paused" if self.question else "unfinished"

    @property
    def tokens(self) -> tuple[int, int, int]:
        """Model requests, input tokens and output tokens, over the whole run."""
        counts = [
            e.tokens for e in self.entries if isinstance(e, Plan | Result | Summary | Steer) and e.tokens
        ]
        return sum(c[0] for c in counts), sum(c[1] for c in counts), sum(c[2] for c in counts)


def load_run(journal: Journal, run: str) -> RunHistory:
    """Read one run. Raises `JournalError`."""
    stored = journal.entries(run)
    if not stored or stored[0].kind != Start.kind:
        raise JournalError(f"run {run} was cut off before it began, so nothing ran. Start it again.")
    if stored[0].public["format"] > FORMAT or any(each.kind not in _KINDS for each in stored):
        raise JournalError(f"run {run} was recorded by a newer camel-deep. Upgrade to read it.")
    entries = [
        _KINDS[each.kind](seq=each.seq, time=each.time.timestamp(), **each.public, **(each.private or {}))
        for each in stored
    ]
    assert isinstance(entries[0], Start)
    history = RunHistory(run, entries[0], entries, erased=stored[0].erased)
    if history.start.source is not None:
        history.plans.append(
            Plan(seq=history.start.seq, time=history.start.time, source=history.start.source)
        )
    for entry in entries:
        _add(history, entry)
    return history


def _add(history: RunHistory, entry: Entry) -> None:
    match entry:
        case Plan(error=None):
            history.plans.append(entry)
        case Call():
            plans = history.plans
            own = (n for n in range(len(plans), 0, -1) if plans[n - 1].task == entry.task)
            # A remote agent has no plan here, so its call goes with the one that delegated.
            delegating = 1 if entry.task is None else history.calls[entry.task - 1].attempt
            history.calls.append(CallHistory(entry, next(own, delegating)))
        case Question():
            history.calls[entry.call - 1].questions.append(entry)
            history.question = entry
        case Answer():
            history.calls[entry.call - 1].answers.append(entry)
            history.question = None
        case Result():
            history.calls[entry.call - 1].result = entry
        case Steer(action="abort", call=int(call)):
            history.calls[call - 1].aborted = True
        case End():
            history.end, history.question = entry, None
