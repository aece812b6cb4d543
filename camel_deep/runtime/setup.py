"""What the caller of a run gave."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from camel_deep.labels import CLEAN, Label
from camel_deep.policy import Policy
from camel_deep.runtime.events import OnEvent
from camel_deep.runtime.guidance.briefing import Guidance
from camel_deep.runtime.result import ApprovalRequest, Approved
from camel_deep.runtime.team.config import TeamOptions
from camel_deep.runtime.threads.options import TurnOptions
from camel_deep.runtime.toolkits import KitOptions

if TYPE_CHECKING:
    from camel_deep.tools.files import Backend

OnAsk = Callable[[ApprovalRequest], bool | Approved | Awaitable[bool | Approved]]

QUERY = "query_ai_assistant"


@dataclass(frozen=True)
class Setup:
    """What the caller gave."""

    policy: Policy
    tools: Iterable[Any]
    backend: Backend | None
    inputs: Mapping[str, Any] | None
    state_dir: str | os.PathLike[str] | None
    on_ask: OnAsk | None
    on_event: OnEvent | None
    tool_context: Any = None
    """An ADK `ToolContext`, or a function that makes one for each call."""
    interrupt_on: Mapping[str, bool] | None = None
    owner: str | None = None
    context: Mapping[str, Any] | None = None
    approver: str = "on_ask"
    """The name under which the answers of `on_ask` are recorded."""
    on_begin: Callable[[str], object] | None = None
    """Is told the id of a recorded run before its first step."""
    kits: KitOptions = field(default_factory=KitOptions)
    principal: str | None = None
    """Whom the run is for. The host has authenticated them."""
    team: TeamOptions = field(default_factory=TeamOptions)
    turn: TurnOptions = field(default_factory=TurnOptions)
    guidance: Guidance = field(default_factory=Guidance)
    conditions: Label = CLEAN
    """What decided that the task is run at all, such as a branch in a pipeline."""

    @property
    def interrupted(self) -> frozenset[str]:
        """The tools that `interrupt_on` turns on."""
        names = (name for name, on in (self.interrupt_on or {}).items() if on)
        return frozenset("extract" if name == QUERY else name for name in names)

    def __post_init__(self) -> None:
        if not isinstance(self.policy, Policy):
            raise TypeError("policy must be a Policy: use Policy.load(path) or Policy.parse(text)")
        if not isinstance(self.tools, Iterable) or isinstance(self.tools, str | Mapping):
            raise TypeError("tools must be a list of functions, ADK tools or toolsets: write tools=[...]")
        if not (self.inputs is None or isinstance(self.inputs, Mapping)):
            raise TypeError("inputs must be a dict from variable names to values")
        if self.interrupt_on is not None and not (
            isinstance(self.interrupt_on, Mapping)
            and all(isinstance(name, str) and isinstance(on, bool) for name, on in self.interrupt_on.items())
        ):
            raise TypeError('interrupt_on must be a dict from tool names to True or False: {"send": True}')
        for name, handler in (("on_ask", self.on_ask), ("on_event", self.on_event)):
            if handler is not None and not callable(handler):
                raise TypeError(f"{name} must be a function")
        if not isinstance(self.principal, str | None):
            raise TypeError('principal must be a string, such as "ann@example.com"')
        if self.principal is not None and not self.principal.strip():
            raise ValueError("principal is empty: name whom the run is for, or leave it out")
