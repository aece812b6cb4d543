"""A recorded run as a reader wants it. Any text here may be hostile: whatever shows it escapes it."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from camel_deep.audit.entries import CallHistory, Claim, RunHistory, load_run
from camel_deep.audit.errors import Busy, JournalError
from camel_deep.labels import Label, Labeled, Part, Shaped
from camel_deep.text import counted

if TYPE_CHECKING:
    from camel_deep.audit.journal import Journal

Mark = Literal["allowed", "approved", "waiting", "queued", "refused", "denied", "unknown"]
MARKS: tuple[Mark, ...] = ("allowed", "approved", "waiting", "queued", "refused", "denied", "unknown")

_HOSTED = "A program started it, and only that program can carry it on."
_ANSWERS = {
    "approve": "Approved",
    "reject": "Refused",
    "retry": "Told to run again",
    "skip": "Told not to run again",
}


class Argument(NamedTuple):
    name: str
    value: Any
    label: Label


class Line(NamedTuple):
    number: int
    source: str
    calls: list[CallView]


class PlanView(NamedTuple):
    attempt: int
    feedback: str | None
    lines: list[Line]
    whose: str = ""
    """For a sub-agent's plan, words that name the agent and its task."""


class CallView:
    def __init__(self, history: CallHistory, running: bool) -> None:
        self.history = history
        self.number, self.attempt = history.entry.call, history.attempt
        self.tool, self.line, self.rule = history.entry.tool, history.entry.line, history.entry.rule
        self.conditions = history.conditions
        self.arguments = [Argument(name, *part) for name, part in history.arguments.items()]
        self._running = running

    @property
    def mark(self) -> Mark:
        state = self.history.state
        if state == "denied" or state == "waiting" or state == "queued":
            return state
        if self.history.aborted or (state == "rejected" and not self._cut_off):
            return "refused"
        if state != "finished" and not self._running and not self.history.entry.delegates:
            return "unknown"
        return "approved" if self.history.entry.decision == "ask" else "allowed"

    @property
    def _cut_off(self) -> bool:
        return any(question.about == "outcome" for question in self.history.questions)

    @property
    def outcome(self) -> str:
        """What the tool did, in a few words."""
        result = self.history.result
        if result is None:
            if self.mark == "queued":
                return f"Queued as {self.history.entry.queued}"
            if self.history.entry.delegates and self.mark in ("allowed", "approved"):
                return "Delegated, with no result"
            if self.mark == "unknown":
                return "Cut off: it may or may not have taken effect"
            return "Running" if self.mark in ("allowed", "approved") else "Did not run"
        if result.outcome == "raised":
            return f"Raised {(result.error or {}).get('name', 'an error')}"
        words = {
            "returned": "Returned",
            "observed": "Shown to the planner",
            "model_failed": "The model failed",
            "tool_changed": "Not called: the tool is not the one that was reviewed",
            "unrecordable": "Ran, but its result could not be recorded",
        }
        return words.get(result.outcome or "", "Ran")

    @cached_property
    def result(self) -> Any:
        """What the tool returned, or the text of its error, without labels."""
        return _plain(self.history.returned)

    @property
    def answers(self) -> list[str]:
        return [
            f"{_ANSWERS[answer.answer]} by {answer.approver} at {moment(answer.time)}"
            for answer in self.history.answers
        ]

    @property
    def reserved(self) -> dict[str, Any] | None:
        """What the call took from the ledger."""
        permits = [self.history.entry.reserved, *(answer.reserved for answer in self.history.answers)]
        return next(filter(None, permits), None)

    @property
    def controls(self) -> list[str]:
        """What the business controls made of the call, a sentence each."""
        entry, result, reserved = self.history.entry, self.history.result, self.reserved or {}
        sources = (entry.standing or {}).get("sources", {})
        lines = [f"{name} is a whole value from {', '.join(held)}" for name, held in sources.items()]
        if entry.decision == "ask":
            lines += (entry.explanation or {}).get("reasons", [])
        lines += [
            f'Reserved {amount} of budget "{name}"' for name, amount in reserved.get("budgets", {}).items()
        ]
        lines += [f'Used up the once_per of rule "{rule}"' for rule in reserved.get("once", [])]
        if released := result and result.released:
            adds = f", and adds {', '.join(released['adds'])}" if released["adds"] else ""
            lines.append(f"Released: removes {', '.join(released['removes'])} and the readers{adds}")
        return lines

    @property
    def reason(self) -> str:
        """What decided the call."""
        entry = self.history.entry
        if entry.by == "interrupt_on":
            return f"rule {self.rule}, and interrupt_on"
        return f"rule {self.rule}" if self.rule else "the gate" if entry.by == "gate" else "no rule"


@dataclass
class RunView:
    history: RunHistory
    status: str
    """The journal's, with "unfinished" told apart into "running" and "interrupted" where possible."""

    @cached_property
    def calls(self) -> list[CallView]:
        last = {call.entry.task: call for call in self.history.calls}
        running = self.status == "running"
        return [CallView(call, running and call is last[call.entry.task]) for call in self.history.calls]

    @cached_property
    def plans(self) -> list[PlanView]:
        """Each plan's lines with their calls. Of an erased plan, only lines with calls are known."""
        calls: dict[int, dict[int, list[CallView]]] = defaultdict(lambda: defaultdict(list))
        for call in self.calls:
            calls[call.attempt][call.line].append(call)
        written = dict(enumerate(self.history.plans, 1))
        plans = []
        for attempt in sorted({*written, *calls}):
            plan = written.get(attempt)
            text = (plan and plan.source) or ""
            source = dict(enumerate(_lines(text), 1)) if text else {}
            numbers = sorted({*source, *calls[attempt]})
            lines = [Line(number, source.get(number, ""), calls[attempt][number]) for number in numbers]
            whose = f", by {plan.agent} for call {plan.task}" if plan and plan.task else ""
            plans.append(PlanView(attempt, plan.feedback if plan else None, lines, whose))
        return plans

    @property
    def tally(self) -> dict[Mark, int]:
        counts = Counter(call.mark for call in self.calls)
        return {mark: counts[mark] for mark in MARKS if counts[mark]}

    @property
    def facts(self) -> dict[str, str]:
        history, start = self.history, self.history.start
        facts = {"Started": moment(start.time)}
        facts["Ended" if history.end else "Last entry"] = moment(history.entries[-1].time)
        facts["Policy"] = ", ".join(filter(None, [start.policy_path, f"digest {start.policy_digest}"]))
        facts |= {role.capitalize(): name for role, name in start.models.items()}
        if start.team is not None:
            facts["Agents"] = ", ".join(start.team["agents"])
        if workers := dict.fromkeys(e.worker for e in history.entries if isinstance(e, Claim)):
            facts["Workers"] = ", ".join(workers)
        requests, read, written = history.tokens
        if requests:
            facts["Tokens"] = f"{read:,} in and {written:,} out, in {counted(requests, 'request')}"
        if start.owner is not None:
            facts["Owner"] = start.owner
        if start.principal is not None:
            facts["Principal"] = start.principal
        if start.deferred is not None:
            facts["Queued by"] = f"run {start.deferred['run']}, as call {start.deferred['call']}"
        return facts

    @property
    def notice(self) -> str | None:
        """Where a run that has not ended stands, and what to do about it."""
        history, question = self.history, self.history.question
        if self.status == "running":
            return "The run is still going."
        if history.end is not None:
            return None
        if history.erased:
            return "The run had not ended when it was erased, and cannot go on."
        hosted = "cli" not in history.start.context
        if question is None or question.about == "outcome":
            how = _HOSTED if hosted else f"Next: camel-deep resume {history.run}"
            return f"The run stopped before its end.\n{how}"
        if question.expires is not None and question.expires <= time.time():
            return f"The request to approve call {question.call} expired at {moment(question.expires)}."
        until = "" if question.expires is None else f", until {moment(question.expires)}"
        how = f"Next: camel-deep approve {history.run}, or camel-deep reject {history.run}"
        return f"Call {question.call} waits for approval{until}.\n{_HOSTED if hosted else how}"


def read_run(journal: Journal, run: str) -> RunView:
    """Raises `JournalError`."""
    history = load_run(journal, run)
    if history.status != "unfinished":
        return RunView(history, history.status)
    try:
        with journal.hold(run):
            pass
    except Busy:
        return RunView(history, "running")
    except JournalError:  # A read-only copy has no locks to ask.
        return RunView(history, history.status)
    history = load_run(journal, run)  # It may have ended just before its holder left.
    return RunView(history, "interrupted" if history.status == "unfinished" else history.status)


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def literal(value: Any, most: int | None = None) -> str:
    """Write a value as Python does, so that its quotes and escapes leave no doubt where it ends."""
    try:
        text = repr(value)
    except ValueError:
        return "<a value with an integer too long to print>"
    if most is None or len(text) <= most:
        return text
    return f"{text[:most]}... ({len(text) - most:,} more)"


def label_words(label: Label) -> str:
    """The classes and readers of a label."""
    words = sorted(label.classes)
    if label.readers is not None:
        words.append(f"readers {sorted(label.readers)}" if label.readers else "no readers")
    return ", ".join(words)


def _lines(source: str) -> list[str]:
    """Split where Python does, so that the numbers are those of the calls."""
    return source.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n").split("\n")


def _plain(value: Any) -> Any:
    if isinstance(value, Part | Shaped | Labeled):
        return _plain(value.value)
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if type(value) is dict:
        return {key: _plain(item) for key, item in value.items()}
    return value
