"""A runtime for tool-using agents, built to withstand prompt injection.

docs/api.md lists what is public. All else is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from camel_deep.adk import create_deep_agent, create_deep_agent_async
    from camel_deep.adk.moving_over import DeepAgentConfig
    from camel_deep.adk.pipeline import verify_pipeline
    from camel_deep.audit.errors import JournalError
    from camel_deep.labels import Label, Labeled, Trust
    from camel_deep.models import ModelError, NotEnoughInformation, Usage
    from camel_deep.policy import Policy, PolicyError
    from camel_deep.runtime.api import arun_plan, run_plan
    from camel_deep.runtime.recording.queue import QueuedCall, approve_queued, queued_calls, reject_queued
    from camel_deep.runtime.recording.resume import aresume_run, resume_run
    from camel_deep.runtime.result import ApprovalRequest, Approved, CallRecord, ResumeError, RunResult
    from camel_deep.runtime.steering import Steering
    from camel_deep.runtime.team.config import DynamicTaskConfig, SubAgentSpec
    from camel_deep.runtime.team.worker import run_worker
    from camel_deep.runtime.threads.api import Thread, list_threads
    from camel_deep.runtime.threads.compaction import SummarizationConfig
    from camel_deep.runtime.threads.store import ThreadError, ThreadInfo
    from camel_deep.runtime.threads.talk import PastTurn
    from camel_deep.runtime.threads.variables import Variable
    from camel_deep.temporal.config import TemporalTaskConfig, WorkerError
    from camel_deep.text import printable
    from camel_deep.tools.browser.config import BrowserConfig
    from camel_deep.tools.files import Backend, CompositeBackend, DiskBackend, MemoryBackend, WorkspaceError
    from camel_deep.tools.files.moving_over import FilesystemBackend, StateBackend
    from camel_deep.tools.skills import SkillsConfig
    from camel_deep.verify import UnsafeTeam

__all__ = [
    "ApprovalRequest",
    "Approved",
    "Backend",
    "BrowserConfig",
    "CallRecord",
    "CompositeBackend",
    "DeepAgentConfig",
    "DiskBackend",
    "DynamicTaskConfig",
    "FilesystemBackend",
    "JournalError",
    "Label",
    "Labeled",
    "MemoryBackend",
    "ModelError",
    "NotEnoughInformation",
    "PastTurn",
    "Policy",
    "PolicyError",
    "QueuedCall",
    "ResumeError",
    "RunResult",
    "SkillsConfig",
    "StateBackend",
    "Steering",
    "SubAgentSpec",
    "SummarizationConfig",
    "TemporalTaskConfig",
    "Thread",
    "ThreadError",
    "ThreadInfo",
    "Trust",
    "UnsafeTeam",
    "Usage",
    "Variable",
    "WorkerError",
    "WorkspaceError",
    "approve_queued",
    "aresume_run",
    "arun_plan",
    "create_deep_agent",
    "create_deep_agent_async",
    "list_threads",
    "printable",
    "queued_calls",
    "reject_queued",
    "resume_run",
    "run_plan",
    "run_worker",
    "verify_pipeline",
]

# Each name loads on first use, so that `camel-deep --help` and `run_plan` pay only for what they need.
_HOMES = {
    "ApprovalRequest": "runtime.result",
    "Approved": "runtime.result",
    "Backend": "tools.files",
    "BrowserConfig": "tools.browser.config",
    "CallRecord": "runtime.result",
    "CompositeBackend": "tools.files",
    "DeepAgentConfig": "adk.moving_over",
    "DiskBackend": "tools.files",
    "DynamicTaskConfig": "runtime.team.config",
    "FilesystemBackend": "tools.files.moving_over",
    "JournalError": "audit.errors",
    "Label": "labels",
    "Labeled": "labels",
    "MemoryBackend": "tools.files",
    "ModelError": "models",
    "NotEnoughInformation": "models",
    "PastTurn": "runtime.threads.talk",
    "Policy": "policy",
    "PolicyError": "policy",
    "QueuedCall": "runtime.recording.queue",
    "ResumeError": "runtime.result",
    "RunResult": "runtime.result",
    "SkillsConfig": "tools.skills",
    "StateBackend": "tools.files.moving_over",
    "Steering": "runtime.steering",
    "SubAgentSpec": "runtime.team.config",
    "SummarizationConfig": "runtime.threads.compaction",
    "TemporalTaskConfig": "temporal.config",
    "Thread": "runtime.threads.api",
    "ThreadError": "runtime.threads.store",
    "ThreadInfo": "runtime.threads.store",
    "Trust": "labels",
    "UnsafeTeam": "verify",
    "Usage": "models",
    "Variable": "runtime.threads.variables",
    "WorkerError": "temporal.config",
    "WorkspaceError": "tools.files",
    "approve_queued": "runtime.recording.queue",
    "aresume_run": "runtime.recording.resume",
    "arun_plan": "runtime.api",
    "create_deep_agent": "adk",
    "create_deep_agent_async": "adk",
    "list_threads": "runtime.threads.api",
    "printable": "text",
    "queued_calls": "runtime.recording.queue",
    "reject_queued": "runtime.recording.queue",
    "resume_run": "runtime.recording.resume",
    "run_plan": "runtime.api",
    "run_worker": "runtime.team.worker",
    "verify_pipeline": "adk.pipeline",
}

if not TYPE_CHECKING:  # Otherwise a type checker would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return list(__all__)
