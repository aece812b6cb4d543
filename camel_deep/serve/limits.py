"""What the service takes from its callers. The policy's `[limits]` bound each run besides."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields


@dataclass(frozen=True, kw_only=True)
class ServiceLimits:
    """Bounds on requests, on runs, and on what is kept in memory."""

    header_seconds: float = 10
    """How long a request's headers may take to arrive. Only `camel-deep serve` can keep to it."""
    body_bytes: int = 1_000_000
    body_seconds: float = 10
    """How long a request's body may take to arrive."""
    requests_per_minute: int = 600
    """For one caller, who may use a minute's worth at once."""
    open_requests: int = 64
    """For one caller, streams included."""
    runs_per_caller: int = 16
    runs: int = 256
    file_bytes: int = 32_000_000
    """The files in memory of one caller's sessions. Beyond it, those of the longest idle are dropped."""
    shutdown_seconds: float = 20
    """How long runs get to end before they are cut off."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
                raise ValueError(f"{field.name} must be a number above 0, not {value!r}")


class Declined(Exception):
    """A request is not carried out. The message is for the caller, and holds no data of a run."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
