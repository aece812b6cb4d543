"""`DeepAgentConfig`, in which adk-deepagents groups its rarer settings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Mapping

    from camel_deep.runtime.team.config import DelegationMode, DynamicTaskConfig
    from camel_deep.runtime.threads.compaction import SummarizationConfig
    from camel_deep.tools.skills import SkillsConfig

_REFUSED = {
    "callbacks": "a callback could change a call after the gate has judged it: use a policy rule, or on_ask=",
    "message_queue": "a client or a tool can write session state: pass steering=Steering()",
    "message_queue_provider": "pass steering=Steering(), and call its steer() or follow_up()",
    "multimodal": "the planner may not read an image that it finds at an address",
}


@dataclass(frozen=True, kw_only=True)
class DeepAgentConfig:
    """The first six are keywords of `create_deep_agent` too, and a keyword wins."""

    output_schema: Any = None
    summarization: SummarizationConfig | None = None
    delegation_mode: DelegationMode | None = None
    dynamic_task_config: DynamicTaskConfig | None = None
    skills_config: SkillsConfig | None = None
    interrupt_on: Mapping[str, bool] | None = None
    error_handling: bool = True
    http_tools: bool = False
    """These two change nothing: a tool's error is an exception in the plan, and the policy grants the web."""
    callbacks: None = None
    message_queue: bool = False
    message_queue_provider: None = None
    multimodal: bool = False
    """These four are refused."""

    def __post_init__(self) -> None:
        for name, why in _REFUSED.items():
            if getattr(self, name):
                raise ValueError(f"{name} is not supported: {why}")
