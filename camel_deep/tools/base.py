"""The one shape of tool that the gate runs."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from camel_deep.labels import Label, Part

if TYPE_CHECKING:
    from camel_deep.policy import Policy, Request, ToolFacts
    from camel_deep.tools.files import Backend


@dataclass(frozen=True)
class ToolRun:
    """One call, as the gate checked it."""

    arguments: Mapping[str, Any]
    """Validated plain values, with defaults filled in and paths and hosts canonical."""
    parts: Mapping[str, Part]
    """The same arguments with their labels, which include `conditions`."""
    conditions: Label
    line: int
    call: int
    """The call's number in its run."""
    policy: Policy
    request: Request


class Refusal(NamedTuple):
    """Why a tool will not take a call that the rules allow. The gate treats it as a denial."""

    person: str
    planner: str
    """The same reason with no value and no file name."""
    decided: Label
    """The label of whatever decided the refusal."""


class CannotWiden(Exception):
    """Raised by `Tool.widen` when there is nothing to call, such as no open page. It is a denial."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.person)
        self.refusal = refusal


@dataclass(frozen=True)
class Tool:
    """A function that plans may call, with what the planner and the policy need to know of it."""

    name: str
    description: str
    signature: inspect.Signature
    """With real annotations, not strings, and the return type."""
    facts: ToolFacts
    run: Callable[[ToolRun], Any]
    """Does the work, and may return an awaitable."""
    labels_itself: bool = False
    """If true, `run` returns a `Part` or `Shaped` and fails with `HostError`, and the gate keeps
    those labels. Otherwise the gate labels the result. Only built-in tools set this."""
    precheck: Callable[[ToolRun], Refusal | None] | None = None
    """Called before the decision is recorded, unless the rules deny the call. It has no effect."""
    widen: Callable[[Request, int], Request] | None = None
    """Adds what a call on a plan line touches beyond its arguments, such as mounts or an open page,
    before the policy sees it. It has no effect."""
    on_repeat: Callable[[Request, Any], None] | None = None
    """Is told of a write that a retry does not make again, and of the value that the plan gets instead."""


class Workbench(NamedTuple):
    """What a kit of built-in tools is given for one agent in one run."""

    policy: Policy
    backend: Backend | None
    protected: tuple[Path, ...]
    """What no tool may reach: the policy, its pins and keys, and the state directory."""
    state_dir: Path | None
    wait: Callable[[Awaitable[Any]], Any]
    """Runs a coroutine on the run's event loop, and blocks until it is done or the run is cancelled."""
    check_cancelled: Callable[[], None]
    cleanup: ExitStack
    """Unwound on the run's thread when the run ends, however it ends. `wait` may fail by then."""
    agent: str = "main"
