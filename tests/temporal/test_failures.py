"""Workers, roots and servers that die, stall or leave."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import pytest

from camel_deep import WorkerError, resume_run, run_worker
from camel_deep.audit import entries
from camel_deep.audit.verify import verify
from camel_deep.cli import main
from camel_deep.runtime.events import Notice
from camel_deep.runtime.team import sender
from tests.temporal.support import PATIENCE, Branch, queue_on, temporal_server, until

ONE = 'task("helper", "a")'
SECRET = "swordfish"
QUICK = {"heartbeat_timeout_seconds": 2}


@contextmanager
def process(role, branch, folder, **orders):
    """Start tests/temporal/program.py. It notes each effect in `folder`."""
    orders |= {"temporal": asdict(branch.temporal), "state": str(branch.state), "folder": str(folder)}
    command = [sys.executable, "-m", "tests.temporal.program", role, json.dumps(orders)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as started:
        try:
            yield started
        finally:
            started.kill()


def stored_history(root, run):
    from temporalio.client import Client

    async def fetch():
        client = await Client.connect(root.temporal.target_host)
        ids = [f"dynamic-task:{run}:{each.id}" for each in root.recorded(entries.Handover)]
        return [
            event for id in ids for event in (await client.get_workflow_handle(id).fetch_history()).events
        ]

    return b"".join(event.SerializeToString() for event in asyncio.run(fetch()))


@pytest.mark.parametrize("during", ["planning", "a call"])
def test_another_worker_finishes_for_one_that_was_killed(
    during, server, server_folder, workers, tmp_path, capsys
):
    first = f'post(text)\npost("{SECRET} 2")\n' + ('wait("hang")\n' if during == "a call" else "")
    scripts = {f"Handle {SECRET}": [first + 'observe("hang")', f'post("{SECRET} 3")\ntext.upper()']}
    root = Branch(queue_on(server, **QUICK), tmp_path / "root", scripts, inbox=f"{SECRET} 1")
    doomed, heir = root.colleague(state=tmp_path / "doomed"), root.colleague(state=tmp_path / "heir")
    plan = f'task("helper", "Handle {SECRET}", text=mail())'

    with ThreadPoolExecutor() as pool, process("worker", doomed, tmp_path, scripts=scripts) as victim:
        running = pool.submit(root.run, plan)
        until(lambda: (tmp_path / "hanging").exists() or running.done())
        victim.kill()
        assert victim.wait() == -signal.SIGKILL
        with heir.working():
            result = running.result(PATIENCE)
            if during == "a call":
                assert (result.pending.about, result.pending.tool, heir.done) == ("outcome", "wait", [])
                result = root.answer(result, "skip")

    assert (result.status, result.value) == ("done", "SWORDFISH 1")
    assert (tmp_path / "effects").read_text().splitlines() == [f"{SECRET} 1", f"{SECRET} 2"]
    assert (heir.done, len(heir.model.requests), root.done) == ([("post", f"{SECRET} 3")], 1, [])
    assert not list(tmp_path.glob("*/journal.*db")), "the journal is in PostgreSQL"
    verify(root.state)
    root.assert_replays(result)

    history = stored_history(root, result.run)
    stored = history + b"".join(path.read_bytes() for path in server_folder.glob("temporal.db*"))
    assert result.run.encode() in history
    for plain in (SECRET, SECRET.upper(), root.policy.digest, "helper", str(tmp_path), "Traceback"):
        assert plain.encode() not in stored

    def command(*words):
        assert main([*words, "--state-dir", str(root.state)]) == 0
        return "".join(capsys.readouterr())

    command("audit", "verify")
    command("replay", result.run)
    shown = command("show", result.run)
    assert f"{victim.pid}@" in shown and all(f"post(text='{SECRET} {n}')" in shown for n in (1, 2, 3))
    command("audit", "erase", result.run)
    assert SECRET not in command("show", result.run)
    assert {each.key for each in root.recorded(entries.Handover)} == {""}


def test_a_resumed_root_finds_its_task_and_starts_no_other(pair, tmp_path):
    root, worker = pair({"a": 'wait("a")\nsend("a")\n7'})
    began, go = threading.Event(), threading.Event()
    worker.on_wait = lambda name: (began.set(), go.wait(PATIENCE))
    with worker.working(), ThreadPoolExecutor() as pool, process("root", root, tmp_path, plan=ONE) as victim:
        assert began.wait(PATIENCE)
        victim.kill()
        victim.wait()
        running = pool.submit(resume_run, root.only_run(), **root.given)
        threading.Timer(1, go.set).start()
        assert running.result(PATIENCE).value == 7
    assert (worker.done, root.done) == ([("wait", "a"), ("send", "a")], [])
    assert len(root.recorded(entries.Handover)) == len(root.recorded(entries.Claim)) == 1


def test_a_worker_that_is_stopped_leaves_between_two_calls(pair):
    root, leaver = pair({"a": 'wait("a")\nsend("a")'})
    heir, began, go = root.colleague(), threading.Event(), threading.Event()
    leaver.on_wait = lambda name: (began.set(), go.wait(PATIENCE))
    with ThreadPoolExecutor() as pool:
        with leaver.working() as stop:
            running = pool.submit(root.run, ONE)
            assert began.wait(PATIENCE)
            stop()
            threading.Timer(1, go.set).start()
            until(go.is_set)
        with heir.working():
            assert running.result(PATIENCE).status == "done"
    assert (leaver.done, heir.done) == ([("wait", "a")], [("send", "a")])


def test_a_tool_that_exits_does_not_take_the_worker_with_it(pair):
    root, worker = pair({"a": 'wait("a")\n"finished"'}, temporal={"idle_timeout_seconds": 10, **QUICK})
    worker.on_wait = sys.exit
    with worker.working():
        paused = root.run(ONE)
        assert paused.pending.about == "outcome"
        assert root.answer(paused, "skip").value == "finished"


def test_with_no_worker_the_run_says_so_and_can_be_resumed(pair, monkeypatch):
    monkeypatch.setattr(sender, "_NOTICE_SECONDS", 0)
    (root, worker), told = pair({"a": "7"}, temporal={"idle_timeout_seconds": 3}), []
    result = root.run(f'send("1")\n{ONE}', on_event=told.append)
    assert result.status == "failed" and f"no worker on the queue {root.temporal.task_queue}" in result.error
    assert any(isinstance(event, Notice) and "Waiting for a worker" in event.message for event in told)
    with worker.working():
        assert resume_run(result.run, **root.given).value == 7
    assert root.done == [("send", "1")]


def test_a_worker_and_its_root_outlive_the_server(tmp_path):
    with temporal_server(tmp_path) as (address, server):
        root, scripts = Branch(queue_on(address), tmp_path / "state"), {"a": 'wait("hang")\npost("a")\n7'}
        with ThreadPoolExecutor() as pool, process("worker", root, tmp_path, scripts=scripts):
            running = pool.submit(root.run, ONE)
            until(lambda: (tmp_path / "hanging").exists() or running.done())
            server.kill()
            server.wait()
            (tmp_path / "hanging").unlink()
            assert running.result(PATIENCE).value == 7


def test_with_no_server_the_run_and_the_worker_say_so(tmp_path):
    pytest.importorskip("temporalio")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Ours, and not listening.
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        root = Branch(queue_on(address), tmp_path / "state")
        result = root.run(ONE)
        assert result.status == "failed" and f"server at {address} cannot be reached" in result.error
        assert root.history(result.run).status == "unfinished"
        with pytest.raises(WorkerError, match="cannot be reached"):
            asyncio.run(run_worker(root.temporal, **root.given))


def test_the_run_says_so_when_its_last_worker_is_gone(pair, tmp_path):
    scripts = {"a": ['observe("hang")', "7"]}
    root, _ = pair(scripts, temporal={"idle_timeout_seconds": 4, **QUICK})
    with ThreadPoolExecutor() as pool, process("worker", root, tmp_path, scripts=scripts) as victim:
        until((tmp_path / "ready").exists)
        running = pool.submit(root.run, ONE)
        until(lambda: (tmp_path / "hanging").exists() or running.done())
        victim.kill()
        assert "no worker on the queue" in running.result(PATIENCE).error
    assert len(root.recorded(entries.Claim)) == 1
