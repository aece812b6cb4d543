"""Starts and stops the child process. A crash in llama.cpp, and all its logging, stay in there."""

from __future__ import annotations

import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import camel_deep
from camel_deep.models.errors import ModelError
from camel_deep.models.provider import Progress
from camel_deep.text import printable

_START = "import sys; sys.path.append(sys.argv[1]); from camel_deep.models.local.worker import main; main()"


class Server:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.key = secrets.token_urlsafe(32)
        self.address: str | None = None
        self._file = settings["file"]
        self._failure: str | None = None
        self._starting = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # -P: the current folder may be the workspace, and nothing in it may be imported.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(Path(camel_deep.__file__).parent.parent)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=_environment(),
            start_new_session=True,  # Ctrl-C goes to the parent alone, which then stops this.
            bufsize=0,
        )
        self.stop = weakref.finalize(self, _stop, self._process, self._log)
        assert self._process.stdin is not None
        # Through the pipe, since other users can read a command line.
        self._process.stdin.write(json.dumps({**settings, "key": self.key}).encode() + b"\n")

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self, progress: Progress) -> None:
        with self._starting:
            while self.address is None and self._failure is None:
                message = self._next_message()
                if "progress" in message:
                    progress(message["progress"])
                self.address, self._failure = message.get("address"), message.get("error")
        if self._failure is not None:
            self.stop()
            raise ModelError(self._failure)

    def _next_message(self) -> dict[str, str]:
        assert self._process.stdout is not None
        with suppress(ValueError, OSError):  # `stop` closed the pipe.
            for line in self._process.stdout:
                if line.startswith(b'{"'):  # Python's own start-up hooks can print too.
                    return dict(json.loads(line))
        return {"error": self._why_it_ended()}

    def _why_it_ended(self) -> str:
        if not self.stop.alive:
            return "The local model was stopped while it was loading."
        code = self._process.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").replace(self.key, "[hidden]").strip().splitlines()
        reason = next(
            (line for line in lines if "error" in line), lines[-1] if lines else f"exit code {code}"
        )
        return printable(
            f"The local model {self._file} could not be loaded ({reason.strip()[:300]}). Check that about "
            "4 GB of memory is free. If the file is damaged, delete it and get it again."
        )


def _environment() -> dict[str, str]:
    # llama.cpp's own variables could open the server up, or log what it reads.
    kept = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    # Threads that spin while they wait are many times slower on a busy machine.
    defaults = {"GOMP_SPINCOUNT": "2000", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
    return defaults | kept


def _stop(process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
    process.kill()
    process.wait()
    for stream in (process.stdin, process.stdout, log):
        if stream is not None:
            stream.close()
