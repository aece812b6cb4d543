"""Heimdall, an MCP server that runs Bash and Python in WebAssembly and JavaScript.

Its Python can reach Node's own functions, so the server is started inside another sandbox, once for each
command. One request and one reply pass, within that sandbox's limits.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from camel_deep.sandbox.job import TIMED_OUT, WORKSPACE, Capture, Job, Outcome, Runner, SandboxError

PYTHON = ("python3", "-")
"""The command of a job whose input is Python source."""
SHELL = ("/bin/sh", "-c")
INSTALL = "install it with `npm install -g @heimdall-ai/heimdall`, or set [sandbox] heimdall_command"

_FAILED = re.compile(r"Command failed with exit code (\d{1,3})\n?")
_CALL_ID = 2
_ESCAPING = 12
"""JSON takes up to six bytes for one, and a reply may hold the output twice."""
_OPENING = (
    {
        "id": 1,
        "method": "initialize",
        "params": {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "camel-deep", "version": "1"},
        },
    },
    {"method": "notifications/initialized"},
)

RemoteCall = Callable[[str, dict[str, str], Job], dict[str, Any]]
"""Calls one tool, and returns MCP's result object. Raises TimeoutError after the job's seconds."""


class Heimdall:
    def __init__(self, command: tuple[str, ...], outer: Runner) -> None:
        self._command = command
        self._outer = outer

    def run(self, job: Job) -> Outcome:
        tool, arguments = _request(job)
        call = {"id": _CALL_ID, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        served = self._outer.run(
            replace(
                job,
                argv=("env", f"HEIMDALL_WORKSPACE={WORKSPACE}", *self._command),
                input="".join(json.dumps({"jsonrpc": "2.0", **m}) + "\n" for m in (*_OPENING, call)).encode(),
                limits=replace(job.limits, output_kb=job.limits.output_kb * _ESCAPING + 64),
                answered=lambda output: _reply(output) is not None,
            )
        )
        reply = _reply(served.stdout)
        if reply is not None and isinstance(reply.get("result"), dict):
            return _outcome(job, reply["result"])
        if served.stopped or "stdout" in served.cut:
            return served._replace(stdout=b"", stderr=b"")
        said = served.stderr.decode(errors="replace")[-500:].strip() if reply is None else str(reply)[:500]
        raise SandboxError(f"Heimdall gave no result: {said}\nhelp: {INSTALL}")


class RemoteHeimdall:
    """A server that someone else runs, and confines."""

    def __init__(self, call: RemoteCall) -> None:
        self._call = call

    def run(self, job: Job) -> Outcome:
        try:
            return _outcome(job, self._call(*_request(job), job))
        except TimeoutError:
            return Outcome(b"", b"", TIMED_OUT, "seconds")


def _request(job: Job) -> tuple[str, dict[str, str]]:
    if job.argv == PYTHON:
        return "execute_python", {"code": job.input.decode(errors="replace")}
    is_line = job.argv[:-1] == SHELL
    return "execute_bash", {"command": job.argv[-1] if is_line else shlex.join(job.argv)}


def _reply(output: bytes | bytearray) -> dict[str, Any] | None:
    for line in output.split(b"\n")[:-1]:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(message, dict) and message.get("id") == _CALL_ID and "method" not in message:
            return message
    return None


def _outcome(job: Job, result: dict[str, Any]) -> Outcome:
    content, record = result.get("content"), result.get("structuredContent")
    blocks = content if isinstance(content, list) else []
    text = "".join(_text(block, "text") for block in blocks if isinstance(block, dict))
    if job.argv == PYTHON and isinstance(record, dict):
        stdout, stderr = _text(record, "stdout"), _text(record, "stderr") + _text(record, "error")
        code = 0 if record.get("success") is True else 1
    elif not result.get("isError"):
        stdout, stderr, code = text, "", 0
    elif failed := _FAILED.match(text):
        stdout, stderr, code = "", text[failed.end() :], int(failed[1]) or 1
    else:
        stdout, stderr, code = "", text, 1
    capture = Capture(job)
    capture.add("stdout", stdout.encode(errors="replace"))
    capture.add("stderr", stderr.encode(errors="replace"))
    return capture.outcome(code)


def _text(record: dict[str, Any], key: str) -> str:
    value = record.get(key)
    return value if isinstance(value, str) else ""
