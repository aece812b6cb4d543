"""A runtime for tool-using agents that prompt injection cannot hijack."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from camel_deep.adk import create_deep_agent
    from camel_deep.audit.errors import JournalError
    from camel_deep.labels import Labeled
    from camel_deep.policy import Policy, PolicyError
    from camel_deep.runtime.api import arun_plan, run_plan
    from camel_deep.runtime.queue import QueuedCall, approve_queued, queued_calls, reject_queued
    from camel_deep.runtime.result import ApprovalRequest, Approved, ResumeError, RunResult
    from camel_deep.runtime.resume import aresume_run, resume_run
    from camel_deep.runtime.team.config import DynamicTaskConfig, SubAgentSpec
    from camel_deep.tools.browser.config import BrowserConfig
    from camel_deep.tools.files import CompositeBackend, DiskBackend, MemoryBackend
    from camel_deep.tools.skills import SkillsConfig
    from camel_deep.verify import UnsafeTeam

__all__ = [
    "ApprovalRequest",
    "Approved",
    "BrowserConfig",
    "CompositeBackend",
    "DiskBackend",
    "DynamicTaskConfig",
    "JournalError",
    "Labeled",
    "MemoryBackend",
    "Policy",
    "PolicyError",
    "QueuedCall",
    "ResumeError",
    "RunResult",
    "SkillsConfig",
    "SubAgentSpec",
    "UnsafeTeam",
    "approve_queued",
    "aresume_run",
    "arun_plan",
    "create_deep_agent",
    "queued_calls",
    "reject_queued",
    "resume_run",
    "run_plan",
]

# Each name loads on first use, so that `camel-deep --help` and `run_plan` pay only for what they need.
_HOMES = {
    "ApprovalRequest": "runtime.result",
    "Approved": "runtime.result",
    "BrowserConfig": "tools.browser.config",
    "CompositeBackend": "tools.files",
    "DiskBackend": "tools.files",
    "DynamicTaskConfig": "runtime.team.config",
    "JournalError": "audit.errors",
    "Labeled": "labels",
    "MemoryBackend": "tools.files",
    "Policy": "policy",
    "PolicyError": "policy",
    "QueuedCall": "runtime.queue",
    "ResumeError": "runtime.result",
    "RunResult": "runtime.result",
    "SkillsConfig": "tools.skills",
    "SubAgentSpec": "runtime.team.config",
    "UnsafeTeam": "verify",
    "approve_queued": "runtime.queue",
    "aresume_run": "runtime.resume",
    "arun_plan": "runtime.api",
    "create_deep_agent": "adk",
    "queued_calls": "runtime.queue",
    "reject_queued": "runtime.queue",
    "resume_run": "runtime.resume",
    "run_plan": "runtime.api",
}

if not TYPE_CHECKING:  # Otherwise a type checker would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
