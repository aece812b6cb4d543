"""Feeds and drains a child process of the host, within a job's limits."""

from __future__ import annotations

import os
import selectors
import subprocess
import time
from collections.abc import Callable
from typing import Literal

from camel_deep.sandbox.job import Capture, Job, Outcome

POLL_SECONDS = 0.05
_CHUNK = 65_536


def communicate(
    process: subprocess.Popen[bytes],
    job: Job,
    kill: Callable[[], None],
    over_memory: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Wait for `process`. `kill` ends its whole tree, and is called once, however this ends."""
    capture = Capture(job)
    stopped = None
    with process, selectors.DefaultSelector() as selector:
        try:
            stopped = _pump(process, job, capture, selector, over_memory)
        finally:
            kill()
            process.wait()
    code = process.returncode
    return capture.outcome(128 - code if code < 0 else code, stopped)


def _pump(
    process: subprocess.Popen[bytes],
    job: Job,
    capture: Capture,
    selector: selectors.BaseSelector,
    over_memory: Callable[[], bool],
) -> Literal["seconds", "memory_mb"] | None:
    assert process.stdin and process.stdout and process.stderr
    unsent = memoryview(job.input)
    os.set_blocking(process.stdin.fileno(), False)
    selector.register(process.stdin, selectors.EVENT_WRITE, "stdin")
    selector.register(process.stdout, selectors.EVENT_READ, "stdout")
    selector.register(process.stderr, selectors.EVENT_READ, "stderr")
    started = measured = time.monotonic()
    while not capture.is_answered:
        job.check_cancelled()
        now = time.monotonic()
        if now - started > job.limits.seconds:
            return "seconds"
        if now - measured > POLL_SECONDS:
            if over_memory():
                return "memory_mb"
            measured = time.monotonic()
        # A process left in the background may hold the pipes open, so their end is not waited for.
        ended = process.poll() is not None
        ready = selector.select(0 if ended else POLL_SECONDS if selector.get_map() else 0.001)
        if ended and not ready:
            break
        for key, _ in ready:
            if key.data == "stdin":
                try:
                    unsent = unsent[os.write(key.fd, unsent[:_CHUNK]) :]
                except BrokenPipeError:
                    unsent = unsent[:0]
                if not unsent:
                    selector.unregister(process.stdin)
                    if job.answered is None:
                        process.stdin.close()
            elif data := os.read(key.fd, _CHUNK):
                capture.add(key.data, data)
            else:
                selector.unregister(key.fileobj)
    return None
