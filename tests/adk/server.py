"""The real `adk web` on a loopback port."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ADK = [sys.executable, "-m", "google.adk.cli"]
PATIENCE = 180


@contextmanager
def adk_web(agents: Path) -> Iterator[str]:
    """Give the server's address, and afterwards kill it with SIGKILL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = agents.parent / "web.log"
    command = [*ADK, "web", "--host", "127.0.0.1", "--port", str(port), "--no-reload", agents]
    with log.open("w") as stream:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream, cwd=agents)
    try:
        deadline = time.monotonic() + PATIENCE
        while "Uvicorn running" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()
