"""What a worker refuses. Some tests stand in for a server that lies, and call the worker themselves."""

import asyncio
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import pytest

from camel_deep import (
    DiskBackend,
    DynamicTaskConfig,
    MemoryBackend,
    Policy,
    SubAgentSpec,
    TemporalTaskConfig,
    Thread,
    UnsafeTeam,
    resume_run,
    run_worker,
)
from camel_deep.audit import entries
from camel_deep.models import open_model
from camel_deep.runtime.opened import Models
from camel_deep.runtime.setup import Setup
from camel_deep.runtime.team.shift import Relieved
from camel_deep.runtime.team.worker import Worker
from tests.remote.peers import standing_in
from tests.temporal.support import PATIENCE, Branch, queue_on, until

caller = pytest.importorskip("camel_deep.temporal.caller")
Declined = pytest.importorskip("camel_deep.temporal.poller").Declined

ONE = 'task("helper", "a")'
NOWHERE = "unused.invalid:1"
"""For tests in which nothing connects."""


@pytest.fixture
def liar(monkeypatch):
    """Stands in for the server. Each item is a ticket, and the future by which to say that it closed."""
    tickets = []

    def call(ticket, digest, after=0):
        tickets.append((ticket, Future()))
        return tickets[-1][1]

    monkeypatch.setattr(caller, "call", call)
    monkeypatch.setattr(caller, "recall", lambda ticket: None)
    return tickets


def deliver(branch, ticket, sealed=None):
    setup = Setup(branch.policy, branch.tools, None, None, branch.state, None, None)
    worker = Worker(branch.temporal, setup, *Models().open_both(branch.model, None), lambda line: None)
    sealed = ticket.seal("task", branch.policy.digest) if sealed is None else sealed
    asyncio.run(worker.serve(ticket.workflow_id, sealed))


def test_a_ticket_cannot_be_forged_swapped_or_used_again(liar, tmp_path):
    root = Branch(queue_on(NOWHERE), tmp_path, {"a": 'send("a")'})
    worker, digest = root.colleague(), root.policy.digest
    with ThreadPoolExecutor() as pool:
        running = pool.submit(root.run, f"{ONE}\n{ONE}")
        first = until(lambda: liar)[0][0]
        deliver(worker, first)
        second = until(lambda: liar[1:])[0][0]
        deliver(worker, first)
        genuine = second.seal("task", digest)
        for sealed in (
            first.seal("task", digest),
            second.seal("refusal", digest),
            second._replace(config=replace(second.config, task_queue="other")).seal("task", digest),
            genuine[:-1] + bytes([genuine[-1] ^ 1]),
            b"",
            {"not": "bytes"},
        ):
            with pytest.raises(Declined):
                deliver(worker, second, sealed)
        with pytest.raises(Declined):
            deliver(worker, second._replace(run="0" * 16))
        assert len(worker.done) == 1
        deliver(worker, second)
        assert running.result(PATIENCE).status == "done"
    assert len(worker.done) == 2


def test_the_servers_word_that_a_task_is_done_counts_for_nothing(liar, tmp_path):
    root = Branch(queue_on(NOWHERE), tmp_path, {"a": 'send("a")'})
    worker = root.colleague()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(root.run, f'{ONE}\nsend("after")')
        ticket, closed = until(lambda: liar)[0]
        closed.set_result(caller.Trouble("the server calls it done", "check it"))
        assert running.result(PATIENCE).status == "failed"
    deliver(worker, ticket)
    assert root.done == worker.done == root.model.requests == []


@pytest.mark.parametrize("attempts", [1, 2])
def test_a_slow_worker_cannot_go_on_beside_its_successor(attempts, liar, tmp_path):
    root = Branch(queue_on(NOWHERE, retry_max_attempts=attempts), tmp_path, {"a": 'wait("a")\nsend("a")'})
    slow, heir = root.colleague(scripts={"a": 'send("slow")'}), root.colleague()
    planning, wake, reply = threading.Event(), threading.Event(), slow.model._script
    slow.model._script = lambda request: (planning.set(), wake.wait(PATIENCE), reply(request))[-1]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(root.run, ONE)
        ticket = until(lambda: liar)[0][0]
        stalled = pool.submit(deliver, slow, ticket)
        assert planning.wait(PATIENCE)
        if attempts == 1:
            with pytest.raises(Declined):
                deliver(heir, ticket)
            wake.set()
        else:
            # It wakes while the task is still open, so only the journal's order can stop it.
            heir.on_wait = lambda name: (wake.set(), stalled.exception(PATIENCE))
            deliver(heir, ticket)
            assert isinstance(stalled.exception(), Relieved)
        assert running.result(PATIENCE).status == "done"
    expected = ([("send", "slow")], []) if attempts == 1 else ([], [("wait", "a"), ("send", "a")])
    assert (slow.done, heir.done) == expected


def test_an_abort_needs_no_worker(liar, tmp_path):
    root = Branch(queue_on(NOWHERE), tmp_path, {"Go": ONE})
    thread = Thread(**root.given, dynamic_task_config=root.config())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(thread.send, "Go")
        until(lambda: liar and thread.steering.abort())
        result = running.result(PATIENCE)
    assert "aborted" in result.error and root.history(result.run).status == "failed"
    root.assert_replays(result)


def send(text: str, cc: str = "") -> None:
    raise AssertionError


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda b, _: {"policy": Policy.parse(b.policy.text + "[limits]\nsteps = 999")}, "another policy"),
        (lambda b, _: {"tools": b.tools[:-1]}, "began with the tool wait"),
        (lambda b, _: {"tools": [send if t.__name__ == "send" else t for t in b.tools]}, "tool named send"),
        (lambda b, _: {"model": b.model.model_copy(update={"model": "other"})}, "another model"),
        (lambda b, folder: {"backend": DiskBackend(folder, b.state)}, "another workspace"),
        (lambda b, folder: {"state_dir": folder}, "did not find it in its journal"),
    ],
)
def test_a_worker_that_does_not_fit_refuses_and_the_run_says_why(change, words, pair, tmp_path):
    root, worker = pair({"a": 'send("a")'}, temporal={"retry_max_attempts": 1})
    (folder := tmp_path / "other").mkdir()
    with worker.working(**change(worker, folder)):
        result = root.run(ONE)
    assert result.status == "failed" and words in result.error
    assert worker.done == worker.model.requests == root.recorded(entries.Claim) == []


def test_a_worker_refuses_a_workspace_in_which_it_would_not_guard_the_runs_policy(pair, tmp_path):
    root, worker = pair({"a": "1"}, temporal={"retry_max_attempts": 1})
    (folder := tmp_path / "files").mkdir()
    (folder / "policy.toml").write_text(root.policy.text)
    with worker.working(backend=DiskBackend(folder, root.state)):
        given = {"backend": DiskBackend(folder, root.state), "policy": Policy.load(folder / "policy.toml")}
        assert "could change the run's policy" in root.run(ONE, **given).error


def test_a_worker_that_keeps_its_labels_elsewhere_would_lock_the_run_out_of_its_files(pair, tmp_path):
    root, worker = pair({"a": "1"}, temporal={"retry_max_attempts": 1})
    (folder := tmp_path / "files").mkdir()
    with worker.working(backend=DiskBackend(folder, tmp_path / "other")):
        assert "another state directory" in root.run(ONE, backend=DiskBackend(folder, root.state)).error


def test_a_worker_sends_nothing_to_another_address_than_the_runs(pair):
    calls = '[[allow]]\ntools = ["call_remote"]\nhosts = ["127.0.0.1"]'
    with standing_in() as named, standing_in() as other:
        team = f'[agent.main]\ndelegates = ["far"]\n[agent.far]\nurl = "{named.url}"\n'
        root, worker = pair({}, team=team, more=calls, temporal={"retry_max_attempts": 1})
        with worker.working(subagents=[SubAgentSpec(name="far", description="", url=other.url)]):
            refused = root.run('parallel([subtask("far", "Greet.")])')
        assert "another address for far" in refused.error and other.requests == []
        with worker.working():
            assert resume_run(refused.run, **root.given).value == ["hello"]
        assert len(named.posts) == 1


def test_where_the_policy_names_hosts_a_worker_needs_its_models_at_the_runs(pair):
    rules = '[[model]]\nnames = ["openai/*"]\nhosts = ["127.0.0.1", "localhost"]'
    root, worker = pair({}, more=rules, temporal={"retry_max_attempts": 1})
    with standing_in() as server:
        here, there = (
            open_model("openai/stand-in", base_url=server.url.replace("127.0.0.1", host))
            for host in ("127.0.0.1", "localhost")
        )
        with worker.working(model=there):
            assert "at another host" in root.run(ONE, model=here).error
    assert server.requests == []


def test_a_worker_verifies_its_team_before_it_connects(tmp_path):
    worker = Branch(queue_on(NOWHERE), tmp_path, more='[closure]\nforbid = ["calls:post"]')
    with pytest.raises(UnsafeTeam):
        asyncio.run(run_worker(worker.temporal, **worker.given))


def test_what_workers_cannot_share_is_refused_before_anything_runs(tmp_path):
    root = Branch(queue_on(NOWHERE), tmp_path)
    with pytest.raises(ValueError, match="state_dir="):
        root.run('send("1")', state_dir=None)
    with pytest.raises(ValueError, match="kept in memory"):
        root.run('send("1")', backend=MemoryBackend())
    assert root.done == []


@pytest.mark.parametrize(
    "bad",
    [
        {"target_host": "https://example.com"},
        {"task_queue": ""},
        {"workflow_id_prefix": "a:b"},
        {"retry_max_attempts": 0},
        {"idle_timeout_seconds": float("nan")},
        {"activity_timeout_seconds": -1},
        {"tls": "yes"},
    ],
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        DynamicTaskConfig(temporal=TemporalTaskConfig(**bad))
