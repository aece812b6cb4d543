"""What the interpreter and its host say to each other."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from camel_deep.labels import CLEAN, Label, Part, Shaped
from camel_deep.plan.diagnostics import Diagnostic


class HostCall(NamedTuple):
    """One call from a plan to a host function."""

    arguments: dict[str, Part]
    """Only what the plan passed, by parameter name, as fresh plain copies. What a `**` parameter
    collects appears under its own keys. The labels do not yet include `conditions`."""
    conditions: Label
    """What decided that this call happens. Never less trusted than `chosen`."""
    line: int
    spread: Label = CLEAN
    """What decided which arguments there are, and their names."""
    guarded: bool = False
    """Whether a `try` could see the call fail."""


@dataclass(frozen=True)
class HostFunction:
    """A function that plans may call. It is the only way for a plan to have an effect.

    `call` returns labelled data, which the interpreter copies, or raises `HostError` or `Halt`.
    The outermost label of the result must cover whatever decided that the call did not raise.
    """

    name: str
    signature: inspect.Signature
    call: Callable[[HostCall], Part | Shaped]
    refusal: str | None = None
    """If set, a plan that names this function is rejected, with this as its line of help."""


class HostError(Exception):
    """A host function failed, and the plan may catch `error`.

    `label` covers what decided the failure. The error's text is always untrusted on top of that.
    """

    def __init__(self, error: Exception, label: Label) -> None:
        super().__init__(type(error).__name__)
        self.error = error
        self.label = label


class Halt(BaseException):
    """Ends the plan at once. No `except` or `finally` of the plan sees it."""


@dataclass(frozen=True)
class Failure:
    """An error that the plan did not catch, or a limit that it reached."""

    kind: str
    """The name of the error's type. It never comes from data."""
    text: Part
    """The error's message. Its label is `CLEAN` only if the plan wrote all of it."""
    decided: Label
    """The conditions and the data that decided the failure."""
    where: Diagnostic
    """The place in the plan, with `kind` as its message. It holds no data."""
    is_limit: bool = False


@dataclass(frozen=True)
class Outcome:
    """How one plan ended."""

    status: Literal["done", "rejected", "failed", "halted"]
    output: Part
    """What this plan printed."""
    value: Part
    """The last expression as plain Python, or None."""
    problems: tuple[Diagnostic, ...] = ()
    """Why the plan was rejected. They quote the plan and nothing else."""
    failure: Failure | None = None
    halt: Halt | None = None
    halted_at: Diagnostic | None = None
    """The call that raised `halt`, with an empty message."""
