"""Where the Temporal server is, and how long to wait for workers. This module loads no Temporal code."""

from __future__ import annotations

import re
from dataclasses import dataclass
from importlib.util import find_spec

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,199}"


class WorkerError(Exception):
    """A worker cannot start or go on. The text names the cause and the fix."""


@dataclass(frozen=True, kw_only=True)
class TemporalTaskConfig:
    """Has workers do a run's tasks. A worker reads only the server's address, namespace, queue and `tls`."""

    target_host: str = "localhost:7233"
    namespace: str = "default"
    task_queue: str = "camel-deep-tasks"
    workflow_id_prefix: str = "dynamic-task"
    activity_timeout_seconds: float | None = None
    """How long one worker may keep a task before another takes over."""
    retry_max_attempts: int = 5
    """How many times workers may take a task. Each goes on from the journal, and repeats no call."""
    idle_timeout_seconds: float = 60
    """How long a task may wait for a worker."""
    heartbeat_timeout_seconds: float = 30
    """How long a worker may be silent before another takes over."""
    tls: bool = False

    def __post_init__(self) -> None:
        host = self.target_host
        if not isinstance(host, str) or not re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:]+\]):\d{1,5}", host):
            raise ValueError('target_host must be HOST:PORT, such as "localhost:7233"')
        for name in ("namespace", "task_queue", "workflow_id_prefix"):
            if not isinstance(value := getattr(self, name), str) or not re.fullmatch(_NAME, value):
                raise ValueError(f"{name} must be up to 200 letters, digits, '-', '_' and '.', not {value!r}")
        if type(self.retry_max_attempts) is not int or not 1 <= self.retry_max_attempts < 2**31:
            raise ValueError("retry_max_attempts must be a whole number of 1 or more")
        optional = () if self.activity_timeout_seconds is None else ("activity_timeout_seconds",)
        for name in ("idle_timeout_seconds", "heartbeat_timeout_seconds", *optional):
            if type(value := getattr(self, name)) not in (int, float) or not 0 < value < 1e9:
                raise ValueError(f"{name} must be a number above 0, not {value!r}")
        if not isinstance(self.tls, bool):
            raise TypeError("tls must be True or False")


def check_installed() -> None:
    """Raise ValueError without the extra."""
    if find_spec("temporalio") is None:
        raise ValueError("workers need Temporal's SDK\nhelp: run: pip install 'camel-deep[temporal]'")
