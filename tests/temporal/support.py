"""A real Temporal server on a port of its own, and workers on threads. Planners are scripted stand-ins."""

import asyncio
import logging
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from logging.handlers import BufferingHandler

import pytest

from camel_deep import DynamicTaskConfig, TemporalTaskConfig, run_worker
from camel_deep.audit import entries
from camel_deep.audit.journal import Journal
from tests.components import missing
from tests.team.support import Office

PATIENCE = 90


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def temporal_server(folder):
    """Yield its address and its process. It stores everything in `folder`."""
    pytest.importorskip("temporalio")
    if not (program := shutil.which("temporal")):
        missing('no Temporal server for tests: run eval "$(.ci/temporal)"')
    port, log = free_port(), folder / "log"
    command = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    command += ["--db-filename", str(folder / "temporal.db")]
    with log.open("w") as out:
        process = subprocess.Popen(command, stdout=out, stderr=out, env={"HOME": str(folder)})
    try:
        # It prints its address once it has bound the port, so no other server can be mistaken for it.
        until(lambda: process.poll() is not None or "Server: " in log.read_text())
        assert process.poll() is None, log.read_text()
        yield f"127.0.0.1:{port}", process
    finally:
        process.kill()
        process.wait()


def queue_on(address, **options):
    return TemporalTaskConfig(target_host=address, task_queue=f"test-{os.urandom(4).hex()}", **options)


@contextmanager
def on_a_thread(coroutine):
    """Run it on a loop of its own, and cancel it afterwards. Yields its task."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])], daemon=True)
    thread.start()
    try:
        yield task
    finally:
        if not task.cancelling():
            loop.call_soon_threadsafe(task.cancel)
        thread.join(PATIENCE)
        loop.close()
    with suppress(asyncio.CancelledError):
        task.result()


class Branch(Office):
    """One process's view of the office: its own tools and model, so that a test sees who did what."""

    def __init__(self, temporal, state, scripts=None, **options):
        super().__init__(scripts, state=state, **options)
        self.temporal, self._scripts, self._options = temporal, scripts, options
        Journal(state).close()

    def colleague(self, **changes):
        given = {"temporal": self.temporal, "state": self.state, "scripts": self._scripts}
        return Branch(**(given | self._options | changes))

    def config(self, **bounds):
        return DynamicTaskConfig(temporal=self.temporal, **bounds)

    def run(self, plan, **options):
        return super().run(plan, **({"dynamic_task_config": self.config()} | options))

    @contextmanager
    def working(self, **options):
        """Be a worker that is ready for tasks. Yields a function that stops it."""
        log, said = logging.getLogger("camel_deep.worker"), BufferingHandler(1000)
        log.setLevel(logging.INFO)
        log.addHandler(said)
        try:
            with on_a_thread(run_worker(self.temporal, **(self.given | options))) as task:
                until(lambda: task.done() or any("Taking tasks" in record.msg for record in said.buffer))
                assert not task.done(), task.exception()
                yield lambda: task.get_loop().call_soon_threadsafe(task.cancel)
        finally:
            log.removeHandler(said)

    def recorded(self, kind):
        """Return the entries of one kind in the only run."""
        with Journal.open_existing(self.state) as journal:
            runs = [each.run for each in journal.runs() if each.entries]
            return [e for run in runs for e in entries.load_run(journal, run).entries if isinstance(e, kind)]

    def only_run(self):
        with Journal.open_existing(self.state) as journal:
            (only,) = journal.runs()
        return only.run
