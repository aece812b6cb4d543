"""What a backend is asked to run, and what comes back."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from camel_deep.policy.sandbox import CommandLimits

WORKSPACE = "/workspace"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
ENVIRONMENT = {"HOME": "/tmp", "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1", "MPLBACKEND": "Agg"}
USER_NAME = "sandbox"
CONFINED_ENVIRONMENT = ENVIRONMENT | {
    "USER": USER_NAME,
    # git refuses another user's repository for fear of what it would run, which here is confined.
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
}
KILLED = 137
TIMED_OUT = 124


class SandboxError(RuntimeError):
    """A command could not be run. The message names the cause and the fix."""


class Bind(NamedTuple):
    """One path of the workspace, as a command sees it. A later one lies on top of an earlier one."""

    path: str
    """From the workspace's root, in the host's encoding."""
    mode: Literal["rw", "ro", "hidden"]
    is_folder: bool


class User(NamedTuple):
    uid: int
    gid: int


@dataclass(frozen=True)
class Job:
    """One command. Each has a new sandbox, so nothing but the mounts outlasts it."""

    argv: tuple[str, ...]
    limits: CommandLimits
    user: User
    check_cancelled: Callable[[], None]
    input: bytes = b""
    root: str | None = None
    """The workspace on the host."""
    binds: tuple[Bind, ...] = ()
    secret: tuple[str, ...] = ()
    """Host paths that must not show, even if they lie in a system folder."""
    answered: Callable[[bytearray], bool] | None = None
    """For a server: its input stays open, and it is ended once this is true of its output."""

    def on_host(self, bind: Bind) -> str:
        assert self.root is not None
        return self.root + bind.path.rstrip("/")


class Outcome(NamedTuple):
    stdout: bytes
    stderr: bytes
    exit_code: int
    stopped: Literal["seconds", "memory_mb"] | None = None
    """The limit that ended it."""
    cut: tuple[str, ...] = ()
    """The streams that passed `output_kb`."""


class Runner(Protocol):
    """A backend. When `run` returns or raises, no process of the command is left."""

    def run(self, job: Job) -> Outcome: ...


class Capture:
    """Keeps the start of each stream. The rest is read and dropped, so that the command can finish."""

    def __init__(self, job: Job) -> None:
        self._most = job.limits.output_kb * 1024
        self._answered = job.answered
        self._kept = {"stdout": bytearray(), "stderr": bytearray()}
        self._cut: set[str] = set()
        self.is_answered = False

    def add(self, stream: str, data: bytes) -> None:
        kept = self._kept[stream]
        room = self._most - len(kept)
        kept += data[:room]
        if len(data) > room:
            self._cut.add(stream)
        if self._answered is not None and stream == "stdout" and not self.is_answered:
            self.is_answered = stream in self._cut or (b"\n" in data and self._answered(kept))

    def outcome(self, exit_code: int, stopped: Literal["seconds", "memory_mb"] | None = None) -> Outcome:
        code = {None: exit_code, "seconds": TIMED_OUT, "memory_mb": KILLED}[stopped]
        stdout, stderr = map(bytes, self._kept.values())
        return Outcome(stdout, stderr, code, stopped, tuple(sorted(self._cut)))


def is_root() -> bool:
    return os.geteuid() == 0
