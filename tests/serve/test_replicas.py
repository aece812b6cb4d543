"""Services with state directories of their own, and one real PostgreSQL."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from camel_deep.cli import main
from tests.postgres.support import cut_connections
from tests.serve.support import SECRET, Client, Office, answer_of, facts, state_of


def test_any_replica_carries_on_a_conversation_and_an_approval_runs_once(workers, tmp_path):
    with Office(tmp_path / "one").open() as one, Office(tmp_path / "two").open() as two:
        ann, bob = one.caller("ann"), one.caller("bob", approve=True)
        assert Client(two, ann.token).get("/list-apps").status_code == 401
        shutil.copy(one.state / "tokens.json", two.state)
        ann_at_two, bob_at_two = Client(two, ann.token), Client(two, bob.token)
        assert bob_at_two.get("/approvals").json() == []
        task = ann.task("kept = secret()\npay(5)")
        (question,) = bob_at_two.get("/approvals").json()
        verdict = f"/approvals/{task['id']}", {"id": question["id"], "answer": "approve"}
        with ThreadPoolExecutor() as pool:
            codes = list(pool.map(lambda each: each.post(*verdict).status_code, [bob, bob_at_two] * 2))
        assert codes.count(202) == 1 and max(codes) < 500
        assert [state_of(each.settled(task["id"])) for each in (ann, ann_at_two)] == ["COMPLETED"] * 2
        assert answer_of(ann_at_two.task("kept", contextId=task["contextId"])) == SECRET
        assert bob_at_two.rpc("GetTask", id=task["id"])["error"]["code"] == -32001
    assert one.paid + two.paid == [5]
    assert main(["audit", "verify", "--state-dir", str(two.state)]) == 0


def test_a_run_that_loses_the_database_is_cut_off_and_names_nothing_of_the_server(workers, tmp_path):
    with Office(tmp_path).open() as office, ThreadPoolExecutor() as pool:
        ann = office.caller("ann", approve=True)
        told = pool.submit(ann.do, ann.session(), 'wait()\nnote("after")')
        assert office.waiting.wait(30)
        cut_connections(workers)
        office.go.set()
        ending = facts(told.result())
        assert "cut off" in ending["error"] and office.notes == []
        assert not any(word in str(told.result()) for word in (str(tmp_path), "PostgreSQL"))
        assert state_of(ann.send("resume", taskId=ending["run"])["result"]["task"]) == "INPUT_REQUIRED"
        (question,) = ann.get("/approvals").json()
        ann.post(f"/approvals/{ending['run']}", {"id": question["id"], "answer": "skip"}).raise_for_status()
        assert (state_of(ann.settled(ending["run"])), office.notes) == ("COMPLETED", ["after"])
