import json
import logging
import socket
import time
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from google.adk.agents import LlmAgent

from camel_deep.audit.keys import write_key_pair
from camel_deep.serve import ServiceLimits, create_app, create_token
from camel_deep.serve.tokens import TokenError, Tokens
from camel_deep.tools.files import CompositeBackend, DiskBackend, MemoryBackend
from tests.serve.support import SECRET, SESSIONS, Client, Office, facts, request, serving, until

CARD = "/.well-known/agent-card.json"


def test_every_route_but_health_and_the_card_needs_a_token(office):
    token = office.caller("ann").token
    wrong = ["Bearer", f"Bearer {token}x", f"Bearer {token[:-1]}", f"Basic {token}", token]
    wrong.append(f"Bearer {Tokens(office.state).all()[0].sha256}")
    for path in ("/run", "/run_sse", "/a2a", "/approvals", "/list-apps", SESSIONS, "/health/", "/nothing"):
        reply = request("POST", f"{office.url}{path}?access_token={token}", json={})
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
    for header in wrong:
        assert request("GET", f"{office.url}/list-apps", headers={"Authorization": header}).status_code == 401
    assert request("GET", f"{office.url}/health").json() == {"status": "ok"}
    card = request("GET", office.url + CARD)
    assert card.json()["supportedInterfaces"][0]["url"] == f"{office.url}/a2a"
    assert "pay" not in card.text


def test_only_a_hash_is_stored_and_revoking_takes_effect_at_once(office):
    ann, bob, tokens = office.caller("ann"), office.caller("bob"), Tokens(office.state)
    assert ann.get("/list-apps").json() == ["office"]
    assert ann.token not in tokens.path.read_text() and tokens.path.stat().st_mode & 0o777 == 0o600
    assert tokens.revoke("ann") == 1
    assert (ann.get("/list-apps").status_code, bob.get("/list-apps").status_code) == (401, 200)


def test_a_token_stops_working_when_it_expires(office, monkeypatch):
    ann = Client(office, create_token("ann", expires=timedelta(hours=1), state_dir=office.state))
    lasting = office.caller("ann")
    assert ann.get("/list-apps").status_code == 200
    monkeypatch.setattr("camel_deep.serve.tokens.time", SimpleNamespace(time=lambda: time.time() + 3601))
    assert (ann.get("/list-apps").status_code, lasting.get("/list-apps").status_code) == (401, 200)


def test_the_stored_form_of_tokens_is_kept(tmp_path):
    sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    row = {"caller": "ann", "approve": True, "expires": 60_000_000_000, "sha256": sha256}
    (tmp_path / "tokens.json").touch(0o600)
    (tmp_path / "tokens.json").write_text(json.dumps({"format": 1, "tokens": [row]}))
    create_token("bob", state_dir=tmp_path)
    assert Tokens(tmp_path).caller(b"abc") == ("ann", True)
    assert json.loads((tmp_path / "tokens.json").read_text())["tokens"][0] == row


def expiring(text):
    return lambda path: path.write_text(path.read_text().replace('"expires": null', f'"expires": {text}'))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_text("[]"),
        lambda path: path.chmod(0o666),
        expiring("NaN"),
        expiring('null, "only_from": "office"'),
    ],
)
def test_a_token_file_that_cannot_be_relied_on_admits_nobody(office, spoil):
    ann = office.caller("ann")
    assert ann.get("/list-apps").status_code == 200
    spoil(office.state / "tokens.json")
    reply = ann.get("/list-apps")
    assert reply.status_code == 503 and str(office.state) not in reply.text
    with pytest.raises(TokenError):
        office.caller("bob")


@pytest.mark.parametrize("name", ["", "Ann", "adk:ann", "ann\n", "an\u200bn", "on_ask", "*"])
def test_a_name_that_could_pass_for_another_is_refused(name, tmp_path):
    with pytest.raises(TokenError, match="cannot name a caller"):
        create_token(name, state_dir=tmp_path)


def test_a_rebound_name_and_a_web_page_are_refused_even_with_a_token(tmp_path):
    with Office(tmp_path).open(url="https://agent.example.com/office") as office:
        ann = office.caller("ann")
        for host in ("evil.example", "localhost.evil.example", "evil.example@localhost", "localhost/x", "["):
            assert {ann.get(p, headers={"Host": host}).status_code for p in ("/list-apps", CARD)} == {421}
        for origin in ("https://evil.example", "null", office.url):
            reply = ann.request("OPTIONS", "/run_sse", headers={"Origin": origin})
            assert reply.status_code == 403 and "access-control-allow-origin" not in reply.headers
        assert ann.get("/list-apps", headers={"Host": "agent.example.com"}).status_code == 200
        assert ann.get(CARD).json()["supportedInterfaces"][0]["url"] == "https://agent.example.com/office/a2a"
        assert ann.request("POST", SESSIONS, {"Content-Type": "text/plain"}, content="{}").status_code == 415


def test_a_body_that_is_too_large_or_too_slow_is_refused(tmp_path):
    with Office(tmp_path).open(body_bytes=500, body_seconds=0.3) as office:
        ann, kind = office.caller("ann"), {"Content-Type": "application/json"}
        assert ann.request("POST", "/a2a", kind, content=b" " * 501).status_code == 413
        assert ann.request("POST", "/run", kind, content=iter([b" " * 300] * 2)).status_code == 413
        with socket.create_connection(("127.0.0.1", urlsplit(office.url).port), 30) as slow:
            head = f"POST /run HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ann.token}\r\n"
            slow.sendall(f"{head}Content-Length: 9\r\n\r\n{{".encode())
            assert slow.recv(100).startswith(b"HTTP/1.1 408")


def is_dropped(connection, trickle):
    try:
        connection.sendall(trickle)
        return connection.recv(4096) == b""
    except TimeoutError:
        return False
    except ConnectionError:
        return True


HEAD = b"GET /list-apps HTTP/1.1\r\nHost: localhost\r\n"


@pytest.mark.parametrize(
    ("first", "trickle"),
    [
        (b"", b""),
        (HEAD, b"a"),
        (HEAD + b"\r\n" + HEAD, b"a"),
        (HEAD + b"Content-Length: 99999\r\n\r\n", b"a"),
    ],
    ids=["nothing", "headers", "the next request's headers", "a refused body"],
)
def test_a_client_that_trickles_is_dropped(tmp_path, first, trickle):
    with (
        Office(tmp_path).open(header_seconds=0.3) as office,
        socket.create_connection(("127.0.0.1", urlsplit(office.url).port), 30) as slow,
    ):
        slow.sendall(first)
        slow.settimeout(0.05)
        until(lambda: is_dropped(slow, trickle), 20)


def test_a_run_may_outlast_the_time_for_headers(tmp_path):
    office = Office(tmp_path)
    office.go = SimpleNamespace(wait=lambda _: time.sleep(2.2) or True)
    with office.open(header_seconds=2):
        ann = office.caller("ann")
        assert facts(ann.do(ann.session(), "wait()"))["status"] == "done"


def test_no_kind_of_workspace_may_show_the_reply_key(tmp_path, caplog):
    office, files = Office(tmp_path / "state"), tmp_path / "files"
    files.mkdir()
    write_key_pair(files / "key", files / "key.pub")
    routed = CompositeBackend(MemoryBackend(), {"/disk": DiskBackend(files, office.state)})
    with pytest.raises(ValueError, match="in the workspace"):
        create_app(office.agent(backend=routed), reply_key=files / "key")
    with serving(create_app(office.agent(backend=lambda _: routed), reply_key=files / "key")) as office.url:
        assert office.caller("ann").send('<<read_file("/disk/key")>>')["error"]["code"] == -32603
    assert "in the workspace" in caplog.text and not office.model.requests


def test_one_callers_rate_does_not_touch_anothers(tmp_path):
    with Office(tmp_path).open(requests_per_minute=2) as office:
        ann, second, bob = office.caller("ann"), office.caller("ann"), office.caller("bob")
        assert [each.get("/list-apps").status_code for each in (ann, ann, second, bob)] == [
            200,
            200,
            429,
            200,
        ]


def test_runs_are_bounded_for_a_session_a_caller_and_the_service(tmp_path):
    with Office(tmp_path).open(runs_per_caller=1, runs=2) as office:
        ann, bob, cy = map(office.caller, ("ann", "bob", "cy"))
        at_once = {"configuration": {"returnImmediately": True}}
        first = ann.task("wait()", **at_once)
        assert ann.run(first["contextId"], {"text": "<<1>>"}).status_code == 409
        assert ann.run(ann.session(), {"text": "<<1>>"}).status_code == 429
        second = bob.task("wait()", **at_once)
        assert cy.run(cy.session(), {"text": "<<1>>"}).status_code == 503
        office.go.set()
        ann.settled(first["id"]), bob.settled(second["id"])
        until(lambda: not office.service._turns)
        assert facts(cy.do(cy.session(), "1"))["output"] == "1"


def test_open_requests_are_bounded(tmp_path):
    with Office(tmp_path).open(open_requests=1) as office:
        ann = office.caller("ann")
        with socket.create_connection(("127.0.0.1", urlsplit(office.url).port), 30) as held:
            head = f"POST /run HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ann.token}\r\n"
            held.sendall(f"{head}Content-Length: 9\r\n\r\n".encode())
            until(lambda: ann.get("/list-apps").status_code == 429)
        until(lambda: ann.get("/list-apps").status_code == 200)


def test_files_in_memory_are_bounded_and_a_caller_loses_only_their_own(tmp_path):
    with Office(tmp_path).open(file_bytes=5_000) as office:
        ann, bob = office.caller("ann"), office.caller("bob")
        sessions = [(bob, bob.session()), (ann, ann.session()), (ann, ann.session())]
        for caller, session in sessions:
            assert facts(caller.do(session, 'write_file("/a", "x" * 2000)'))["status"] == "done"
        plan = 'try:\n    print(len(read_file("/a")))\nexcept FileNotFoundError:\n    print("gone")'
        assert [facts(caller.do(session, plan))["output"] for caller, session in sessions] == [
            "2000",
            "gone",
            "2000",
        ]


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff", b"[" * 50_000, b'{"sessionId": "\\ud800"}'])
def test_a_malformed_body_is_the_callers_error(office, body):
    ann, kind = office.caller("ann"), {"Content-Type": "application/json"}
    assert ann.request("POST", "/run_sse", kind, content=body).status_code == 400
    assert ann.request("POST", "/a2a", kind, content=body).json()["error"]["code"] in (-32700, -32600)


def test_a_fault_shows_its_text_to_neither_the_caller_nor_the_log(office, monkeypatch, caplog):
    def broken(*_):
        raise RuntimeError(SECRET)

    ann = office.caller("ann")
    monkeypatch.setattr(office.service.records, "session", broken)
    over_sse, over_a2a = ann.run("s", {"text": "x"}), ann.send("x")
    assert (over_sse.status_code, over_a2a["error"]["code"]) == (500, -32603)
    assert "RuntimeError" in caplog.text and SECRET not in f"{over_sse.text}{over_a2a}{caplog.text}"


def test_no_log_holds_a_token_a_task_or_an_answer(office, caplog):
    caplog.set_level(logging.DEBUG)
    ann = office.caller("ann")
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "zebra <<secret()>>"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": {"message": message}}
    assert SECRET in ann.post("/a2a", body).text
    assert "of ann: done" in caplog.text
    assert not any(text in caplog.text for text in (ann.token, "zebra", SECRET))


def test_what_cannot_be_served_is_refused_at_the_start(tmp_path):
    office = Office(tmp_path)
    with pytest.raises(TypeError, match="create_deep_agent"):
        create_app(LlmAgent(name="plain"))
    with pytest.raises(ValueError, match="principal is its caller"):
        create_app(office.agent(principal="ann"))
    with pytest.raises(ValueError, match="https"):
        create_app(office.agent(), url="http://agent.example.com")
    with pytest.raises(ValueError, match="runs must be"):
        ServiceLimits(runs=0)
