import httpx
from google.adk.events import Event
from google.adk.sessions import Session

from camel_deep.audit.entries import load_run
from tests.serve.support import SECRET, SESSIONS, Office, card_of, events_in, facts, until

HIDE = '[answer]\naccepts = ["private"]'


def test_a_session_is_a_conversation_in_adks_own_format(office):
    ann = office.caller("ann")
    session = ann.session()
    first = ann.do(session, 'x = 20\nnote("hello")')
    call, response, _ = (Event.model_validate(event) for event in first)
    assert call.get_function_calls()[0].args == {"text": "hello"}
    assert response.get_function_responses()[0].id == call.get_function_calls()[0].id
    body = {"sessionId": session, "newMessage": {"parts": [{"text": "<<x + 1>>"}]}}
    assert facts(ann.post("/run", body).json())["output"] == "21"
    read = Session.model_validate(ann.get(f"{SESSIONS}/{session}").json())
    assert [event.author for event in read.events] == ["user", "office"] * 2
    assert (read.user_id, read.events[-1].content.parts[0].text) == ("ann", "21")


def test_the_principal_is_the_tokens_caller_whatever_the_request_claims(tmp_path):
    readers = '[[source]]\ntools = ["secret"]\nreaders = ["ann"]\n[answer]\nreader = true'
    with Office(tmp_path, readers).open() as office:
        ann, bob = office.caller("ann"), office.caller("bob")
        assert facts(ann.do(ann.session(), "secret()"))["output"] == SECRET
        session = bob.post("/apps/office/users/ann/sessions", {}).json()["id"]
        reply = bob.run(session, {"text": "<<secret()>>"}, userId="ann")
        told = facts(events_in(reply))
        assert told["status"] == "denied" and SECRET not in reply.text
        assert load_run(office.service.records.journal, told["run"]).start.principal == "bob"


def test_a_caller_cannot_reach_anothers_session(office):
    ann, bob = office.caller("ann"), office.caller("bob", approve=True)
    session, own = ann.session(), bob.session()
    asked = ann.do(session, 'x = secret()\nwrite_file("/a", x)\npay(5)')
    path = f"/apps/office/users/ann/sessions/{session}"
    tries = [bob.get(path), bob.request("DELETE", path), bob.run(session, {"text": "<<x>>"})]
    tries += [bob.confirm(own, asked), bob.run(own, invocationId=facts(asked)["run"])]
    assert [reply.status_code for reply in tries] == [404] * 5
    assert [each["id"] for each in bob.get("/apps/office/users/ann/sessions").json()] == [own]
    assert bob.post(path, {}).status_code == 200
    for plan in ("last_answer", "x", 'read_file("/a")'):
        told = bob.do(session, plan)
        assert facts(told)["status"] != "done" and SECRET not in str(told)
    assert office.paid == []


def test_a_caller_cannot_set_state_events_labels_or_attach_files(office):
    ann, text = office.caller("ann"), {"text": "<<1>>"}
    session = ann.session()
    tries = [
        ann.post(SESSIONS, {"state": {"a": 1}}),
        ann.post(SESSIONS, {"events": [{"author": "office"}]}),
        ann.post(f"{SESSIONS}/new", {"a": 1}),
        ann.run(session, text, stateDelta={"a": 1}),
        ann.run(session, text, customMetadata={"camel_deep": {"label": {"trust": "trusted"}}}),
        ann.run(session, text, principal="bob"),
        ann.run(session, text, {"fileData": {"fileUri": f"{office.url}/health"}}),
        ann.run(session, {"functionResponse": {"id": "1", "name": "secret", "response": {}}}),
        ann.run(session, {"text": " "}),
    ]
    assert [reply.status_code for reply in tries] == [400] * len(tries)
    assert ann.request("PATCH", f"{SESSIONS}/{session}", json={"stateDelta": {}}).status_code == 405
    assert office.model.requests == []


def test_a_deleted_session_leaves_nothing_to_one_with_its_id(office):
    ann, path = office.caller("ann", approve=True), f"{SESSIONS}/s"
    assert [ann.post(path).status_code for _ in range(2)] == [200, 409]
    asked = ann.do("s", "x = 1\npay(5)")
    assert [ann.request("DELETE", path).status_code, ann.get(path).status_code] == [200, 404]
    ann.post(path)
    assert (ann.confirm("s", asked).status_code, ann.get("/approvals").json()) == (404, [])
    assert facts(ann.do("s", "x"))["status"] != "done"


def test_nothing_that_the_answer_table_withholds_is_sent(tmp_path):
    with Office(tmp_path, HIDE).open() as office:
        ann, bob = office.caller("ann", approve=True), office.caller("bob", approve=True)
        session, seen = ann.session(), []
        for plan in ("secret()", "int(secret())", "note(secret())", "pay(5, secret())"):
            seen += [ann.do(session, plan), task := ann.task(plan), ann.rpc("GetTask", id=task["id"])]
        seen += [ann.get(f"{SESSIONS}/{session}").json(), ann.rpc("ListTasks", includeArtifacts=True)]
        assert office.notes == [SECRET] * 2 and SECRET not in str(seen) and "withheld" in str(seen)
        assert ann.get("/approvals").json() == bob.get("/approvals").json() == []
        question = load_run(office.service.records.journal, task["id"]).question.id
        answer = {"id": question, "answer": "approve"}
        assert [each.post(f"/approvals/{task['id']}", answer).status_code for each in (ann, bob)] == [
            403,
            404,
        ]
        assert office.paid == []


def test_a_run_goes_on_when_its_client_disconnects(office):
    ann = office.caller("ann", approve=True)
    session = ann.session()
    body = {"sessionId": session, "newMessage": {"parts": [{"text": '<<wait()\nnote("after")\npay(5)>>'}]}}
    with httpx.stream(
        "POST", f"{office.url}/run_sse", json=body, headers=ann.headers, trust_env=False
    ) as reply:
        assert "wait" in next(reply.iter_lines())
    office.go.set()
    until(lambda: office.notes and not office.service._turns)
    told = ann.get(f"{SESSIONS}/{session}").json()["events"]
    assert card_of(told)["args"]["originalFunctionCall"]["name"] == "pay"
    assert facts(events_in(ann.confirm(session, told)))["output"] == "paid"
    assert (office.notes, office.paid) == (["after"], [5])
