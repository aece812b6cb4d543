from concurrent.futures import ThreadPoolExecutor

from camel_deep.audit.entries import load_run
from tests.postgres.support import on_both_engines
from tests.serve.support import SECRET, Office, answer_of, events_in, facts, state_of, until

pytestmark = on_both_engines

FOUR_EYES = 'approvers = ["ann", "bob"]\nnot_requester = true\n'


def verdict(caller, question, answer="approve"):
    return caller.post(f"/approvals/{question['run']}", {"id": question["id"], "answer": answer})


def test_approving_takes_the_right_on_the_token_and_refusing_does_not(office):
    ann, with_right = office.caller("ann"), office.caller("ann", approve=True)
    session = ann.session()
    asked = ann.do(session, "pay(5)")
    assert (ann.confirm(session, asked).status_code, ann.get("/approvals").status_code) == (403, 403)
    assert facts(events_in(with_right.confirm(session, asked)))["status"] == "done"
    assert with_right.confirm(session, asked).status_code == 409
    assert facts(events_in(ann.confirm(session, ann.do(session, "pay(6)"), False)))["status"] == "denied"
    assert office.paid == [5]


def test_a_second_person_approves_after_a_restart(tmp_path):
    office = Office(tmp_path, FOUR_EYES)
    ann, bob, cy = (office.caller(name, approve=True) for name in ("ann", "bob", "cy"))
    with office.open():
        session = ann.session()
        asked = ann.do(session, 'note("once")\npay(5)\nsecret()')
        own = ann.confirm(session, asked)
        assert own.status_code == 403 and "whoever started the run may not approve" in own.text
    with office.open():
        (question,) = bob.get("/approvals").json()
        assert (question["caller"], question["args"]) == ("ann", {"amount": 5, "memo": ""})
        assert ann.get("/approvals").json() == cy.get("/approvals").json() == []
        others = [
            verdict(cy, question),
            verdict(cy, question, "reject"),
            verdict(office.caller("bob"), question),
        ]
        assert [reply.status_code for reply in others] == [404] * 3 and office.paid == []
        assert verdict(bob, question).json() == {"run": question["run"], "answer": "approve"}
        assert answer_of(ann.settled(question["run"])) == SECRET
        assert bob.rpc("GetTask", id=question["run"])["error"]["code"] == -32001
        assert load_run(office.service.records.journal, question["run"]).calls[1].answers[0].approver == "bob"
    assert (office.notes, office.paid, len(office.model.requests)) == (["once"], [5], 1)


def test_racing_approvals_run_the_call_once(office):
    ann, bob = office.caller("ann"), office.caller("bob", approve=True)
    task = ann.task("pay(5)")
    (question,) = bob.get("/approvals").json()
    with ThreadPoolExecutor(4) as pool:
        codes = list(pool.map(lambda _: verdict(bob, question).status_code, range(4)))
    assert (codes.count(202), state_of(ann.settled(task["id"])), office.paid) == (1, "COMPLETED", [5])


def test_an_approver_who_may_not_read_the_call_is_not_shown_it(tmp_path):
    readers = '[[source]]\ntools = ["secret"]\nreaders = ["ann", "bob"]\n[answer]\nreader = true'
    with Office(tmp_path, readers).open() as office:
        office.caller("ann").task("pay(5, secret())")
        (question,) = office.caller("bob", approve=True).get("/approvals").json()
        cy = office.caller("cy", approve=True)
        assert question["args"]["memo"] == SECRET
        assert (cy.get("/approvals").json(), verdict(cy, question).status_code) == ([], 404)


def test_a_queued_call_is_approved_in_the_same_way(tmp_path):
    with Office(tmp_path, FOUR_EYES + "defer = true").open() as office:
        ann, bob = office.caller("ann", approve=True), office.caller("bob", approve=True)
        task = ann.task("pay(5)")
        assert state_of(task) == "COMPLETED" and "have not run: 1" in str(task["status"])
        assert "have not run: 1" in str(ann.settled(task["id"])["status"])
        (question,) = bob.get("/approvals").json()
        assert [verdict(each, question).status_code for each in (ann, bob)] == [403, 202]
        assert until(lambda: office.paid) == [5]


def test_listing_reads_only_the_runs_that_wait(office, monkeypatch):
    ann, journal = office.caller("ann", approve=True), office.service.records.journal
    ann.task("1")
    first, cancelled, erased = (ann.task(f"pay({n})")["id"] for n in range(3))
    assert [each["run"] for each in ann.get("/approvals").json()] == [first, cancelled, erased]
    ann.rpc("CancelTask", id=cancelled)
    journal.erase(erased, "ann")
    last, read = ann.task("pay(4)")["id"], []
    for name in ("entries", "last_kind"):
        real = getattr(journal, name)
        monkeypatch.setattr(journal, name, lambda run, real=real: read.append(run) or real(run))
    assert [each["run"] for each in ann.get("/approvals").json()] == [first, last]
    assert set(read) == {first, last}


def test_a_run_that_cannot_be_read_hides_no_other_question(office, caplog):
    ann = office.caller("ann", approve=True)
    newer, other = (ann.task(f"pay({n})")["id"] for n in range(2))
    office.service.records.journal.append(newer, "of-a-later-release", {}, None, durable=False)
    assert [each["run"] for each in ann.get("/approvals").json()] == [other]
    assert f"run {newer} was recorded by a newer" in caplog.text


def test_a_cancelled_run_that_was_cut_off_stays_cancelled(tmp_path):
    office = Office(tmp_path)
    ann = office.caller("ann")
    with office.open(shutdown_seconds=0.1):
        id = ann.task('wait()\nnote("b")', configuration={"returnImmediately": True})["id"]
        assert office.waiting.wait(30)
    office.go.set()
    with office.open():
        assert state_of(ann.settled(id)) == "INPUT_REQUIRED"
        assert state_of(ann.rpc("CancelTask", id=id)["result"]) == state_of(ann.settled(id)) == "CANCELED"
    assert office.notes == []


def test_a_run_that_shutdown_cut_off_is_resumed_with_no_call_repeated(tmp_path):
    office = Office(tmp_path)
    ann = office.caller("ann", approve=True)
    with office.open(shutdown_seconds=0.1):
        task = ann.task('note("a")\nwait()\nnote("b")', configuration={"returnImmediately": True})
        assert office.waiting.wait(30)
    office.go.set()  # The call ends late, as it would not if the process had gone.
    with office.open():
        assert state_of(ann.settled(task["id"])) == "INPUT_REQUIRED" and office.notes == ["a"]
        assert "error" in ann.send("do something else", taskId=task["id"])
        assert state_of(ann.send("resume", taskId=task["id"])["result"]["task"]) == "COMPLETED"
    assert office.notes == ["a", "b"]
