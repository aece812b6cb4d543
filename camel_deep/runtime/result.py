"""What a run hands back to its caller."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Final, Literal

if TYPE_CHECKING:
    from camel_deep.labels import Label
    from camel_deep.models import Usage

Status = Literal["done", "rejected", "denied", "paused", "failed"]

WITHHELD: Final = "<withheld>"
"""Stands for an argument or a text that the policy's `[answer]` table keeps from the caller."""
TOO_LONG: Final = "<a value with an integer too long to print>"
RECEIPT: Final = "queued for approval"
"""What a plan gets from a deferred call. An id would tell it whether the same call was queued before."""


class ResumeError(Exception):
    """A run was not carried on. Nothing ran and nothing was recorded. The message is safe to print."""


@dataclass(frozen=True, slots=True)
class Approved:
    """A yes from `on_ask` that says whose it is. The name is taken as given, so authenticate the person."""

    by: str

    def __post_init__(self) -> None:
        if not (isinstance(self.by, str) and self.by.strip()):
            raise ValueError("Approved(by=...) must name who approved")


@dataclass(frozen=True, slots=True)
class CallRecord:
    """One call that reached the gate."""

    tool: str
    args: dict[str, Any]
    """As the policy judged them, with defaults filled in. They may be hostile text."""
    decision: Literal["allow", "ask", "deny"]
    rule: str | None
    """None for a call denied because no rule matched."""
    line: int
    approved: bool | None = None
    """The answer to an "ask". None if nobody was asked."""
    queued: str | None = None
    """The id under which it waits in the queue, if it was deferred. Withheld if an argument is."""
    agent: str = "main"
    task: int | None = None
    """The place in `RunResult.calls`, from 1, of the `task` that the agent was working on."""

    @property
    def permitted(self) -> bool:
        """Whether the gate let the tool run."""
        return self.decision == "allow" or self.approved is True


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """A call that needs a person's approval. `str()` gives a text that is safe to print."""

    run: str
    tool: str
    args: dict[str, Any]
    """What the tool will receive. They may be hostile text."""
    rule: str | None
    line: int
    text: str
    """The call, each argument with its origins, and the rule, escaped for a terminal."""
    id: str | None = None
    """Names this one question for `resume_run`. None unless the run has paused in a state directory."""
    about: Literal["approval", "outcome"] = "approval"
    """It is "outcome" if the call was cut off, so that nobody knows whether it took effect."""
    expires: datetime | None = None
    agent: str = "main"

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class RunResult:
    """How a run ended. It holds only what the policy's `[answer]` table lets the caller see."""

    run: str
    """The run's unique id."""
    status: Status
    output: str = ""
    """What the last plan printed. It may be hostile text."""
    value: Any = None
    """The last expression, as plain Python."""
    error: str | None = None
    """Why the status is not "done". It is safe to print."""
    calls: list[CallRecord] = field(default_factory=list)
    """The gated calls of all attempts, in order."""
    plans: list[str] = field(default_factory=list)
    """The source of each of the root's attempts."""
    pending: ApprovalRequest | None = None
    """The call that a "paused" run stopped at."""
    label: Label | None = field(default=None, compare=False, repr=False)
    """That of `output` and `value` together. None if either is withheld."""
    usage: Usage | None = None
    """The requests and tokens of all the run's models. None if withheld."""
    structured: bool = False
    """Whether `value` has been validated against an `output_schema`. `output` is then its JSON."""
    follow_ups: list[RunResult] = field(default_factory=list)
    """The results of the turns that followed it in one `Thread.send`."""

    @property
    def queued(self) -> list[CallRecord]:
        """The calls that were deferred. They have not run, whatever the status."""
        return [call for call in self.calls if call.queued is not None]

    @property
    def answer(self) -> str:
        """The printed text, then the last expression unless the plan has just printed it."""
        printed = self.output.removesuffix("\n")
        if self.value is None or self.structured:
            return printed
        try:
            last = str(self.value).removesuffix("\n")
        except ValueError:
            last = TOO_LONG
        if not last or printed == last or printed.endswith("\n" + last):
            return printed
        return f"{printed}\n{last}" if printed else last
