"""Runs the real command in a subprocess, on pipes or on a pseudo-terminal."""

import json
import os
import pty
import re
import select
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest

from tests.models.loopback import Response

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "camel_deep"]
PATIENCE = 120
"""Seconds before a test gives up on a process that hangs."""

POLICY = """\
version = 1

[[allow]]
name = "files"
tools = ["ls", "glob", "grep", "read_file", "write_file", "edit_file", "extract"]
trust = "any"
accepts = ["private"]

[[ask]]
name = "deleting"
tools = ["delete_file"]
trust = "any"
accepts = ["private"]
"""


def plan_arguments(source: str) -> list[str]:
    """Save a plan in the current folder, and return the arguments that run it."""
    Path("job.plan").write_text(source, encoding="utf-8")
    return ["run", "--plan", "job.plan", "--policy", "policy.toml"]


def server_arguments(url: str) -> list[str]:
    return ["--policy", "policy.toml", "--model", "openai/stand-in", "--base-url", url]


def camel_deep(*arguments, **options) -> subprocess.CompletedProcess:
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    done = subprocess.run([*COMMAND, *arguments], timeout=PATIENCE, check=False, **options)
    done.stdout, done.stderr = (done.stdout or b"").decode(), (done.stderr or b"").decode()
    assert "Traceback" not in done.stderr
    return done


def one_object(text: str) -> dict:
    record = json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not strict JSON"))
    assert list(record) == ["run", "status", "output", "error", "calls", "usage"]
    return record


def completion(text: str) -> Response:
    """What a stand-in for an OpenAI-compatible server replies."""
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    return Response({"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]})


def snapshot(folder: Path) -> dict[str, bytes]:
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


class Terminal:
    """The command, with a pseudo-terminal as its controlling terminal."""

    def __init__(self, arguments: list[str], stdin=None, typed_ahead: bytes = b"") -> None:
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (40, 80))
        os.write(self._master, typed_ahead)
        adopt = "import fcntl, os, sys, termios; fcntl.ioctl(2, termios.TIOCSCTTY, 0); "
        self.process = subprocess.Popen(
            [sys.executable, "-c", adopt + "os.execv(sys.argv[1], sys.argv[1:])", *COMMAND, *arguments],
            stdin=slave if stdin is None else stdin,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            env=os.environ | {"TERM": "xterm"},
        )
        os.close(slave)
        self.raw = b""

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *details: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    @property
    def lines(self) -> list[str]:
        """What stays on the screen, without colours or the spinner."""
        text = self.raw.decode().replace("\r\n", "\n")
        text = re.sub(r"[^\n]*\n(\x1b\[\?25h)?\r\x1b\[1A\x1b\[2K", "", text)
        return [re.sub(r"\x1b\[[?\d;]*[mlh]", "", line.rpartition("\x1b[2K")[2]) for line in text.split("\n")]

    def type(self, keys: bytes) -> None:
        os.write(self._master, keys)

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in self.raw:
            assert self._read(deadline), f"it ended without showing {text!r}:\n{self.raw.decode()}"

    def finish(self) -> int:
        deadline = time.monotonic() + PATIENCE
        while self._read(deadline):
            pass
        assert b"Traceback" not in self.raw
        return self.process.wait(PATIENCE)

    def _read(self, deadline: float) -> bool:
        ready = select.select([self._master], [], [], max(0, deadline - time.monotonic()))[0]
        assert ready, f"it hangs:\n{self.raw.decode()}"
        try:
            chunk = os.read(self._master, 65536)
        except OSError:
            return False
        self.raw += chunk
        return bool(chunk)
