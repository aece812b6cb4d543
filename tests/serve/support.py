"""A small office behind a real server on a loopback port."""

import json
import threading
import time
from contextlib import contextmanager

import httpx

from camel_deep import Policy, create_deep_agent
from camel_deep.serve import ServiceLimits, create_app, create_token
from camel_deep.serve.server import Server, listen
from camel_deep.testing import ScriptedModel

SECRET = "diagnosis-7731"
POLICY = """
version = 1

[[source]]
tools = ["secret"]
classes = ["phi"]

[[allow]]
name = "work"
tools = ["secret", "note", "wait", "read_file", "write_file", "extract"]
trust = "any"
accepts = ["*"]

[[ask]]
name = "payments"
tools = ["pay"]
trust = "any"
accepts = ["*"]
"""
SESSIONS = "/apps/office/users/anyone/sessions"
CONFIRM = "adk_request_confirmation"


def plan_in_task(request):
    """Stands in for a planner: the plan is what the latest task has between << and >>."""
    return request.contents[-1].parts[0].text.rpartition("<<")[2].partition(">>")[0]


@contextmanager
def serving(app):
    """Give the address of `app`, and at the end stop it as a signal would."""
    server = Server(app)
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(30)
    assert not thread.is_alive()


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


class Office:
    def __init__(self, state, more_policy=""):
        self.state, self.policy = state, Policy.parse(POLICY + more_policy)
        self.paid, self.notes = [], []
        self.waiting, self.go = threading.Event(), threading.Event()
        self.model = ScriptedModel(plan_in_task)
        self.url = None

    def tools(self):
        def secret() -> str:
            return SECRET

        def note(text: str) -> None:
            self.notes.append(text)

        def pay(amount: int, memo: str = "") -> str:
            self.paid.append(amount)
            return "paid"

        def wait() -> None:
            self.waiting.set()
            assert self.go.wait(30)

        return [secret, note, pay, wait]

    def agent(self, **options):
        options = {"policy": self.policy, "tools": self.tools(), "state_dir": self.state, **options}
        options.setdefault("principal", lambda context: context.user_id)
        return create_deep_agent(self.model, name="office", **options)

    @contextmanager
    def open(self, url=None, reply_key=None, **limits):
        app = create_app(self.agent(), url=url, limits=ServiceLimits(**limits), reply_key=reply_key)
        self.service = app.state.service
        with serving(app) as self.url:
            yield self

    def caller(self, name, approve=False):
        return Client(self, create_token(name, approve=approve, state_dir=self.state))


class Client:
    def __init__(self, office, token):
        self.office, self.token = office, token
        self.headers = {"Authorization": f"Bearer {token}", "A2A-Version": "1.0"}

    def request(self, method, path, headers=None, **options):
        return request(method, self.office.url + path, headers=self.headers | (headers or {}), **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, json=body, **options)

    def session(self):
        return self.post(SESSIONS, {}).raise_for_status().json()["id"]

    def run(self, session, *parts, **more):
        body = {"appName": "office", "userId": "anyone", "sessionId": session, **more}
        return self.post(
            "/run_sse", body | ({"newMessage": {"role": "user", "parts": parts}} if parts else {})
        )

    def do(self, session, plan):
        """Return the events of one turn."""
        return events_in(self.run(session, {"text": f"<<{plan}>>"}))

    def confirm(self, session, asked, confirmed=True):
        response = {"id": card_of(asked)["id"], "name": CONFIRM, "response": {"confirmed": confirmed}}
        return self.run(session, {"functionResponse": response})

    def rpc(self, method, **params):
        return self.post("/a2a", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).json()

    def send(self, *parts, configuration=None, **fields):
        parts = [{"text": part} if isinstance(part, str) else part for part in parts]
        message = {"messageId": "m", "role": "ROLE_USER", "parts": parts, **fields}
        return self.rpc("SendMessage", message=message, configuration=configuration or {})

    def task(self, plan, **fields):
        return self.send(f"<<{plan}>>", **fields)["result"]["task"]

    def settled(self, id):
        def fetch():
            task = self.rpc("GetTask", id=id)["result"]
            return task if state_of(task) != "WORKING" else None

        return until(fetch)


def request(method, url, **options):
    # No certificates are loaded, which would take longer than the request.
    return httpx.request(method, url, verify=False, trust_env=False, timeout=60, **options)


def events_in(response):
    lines = response.raise_for_status().text.splitlines()
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


def facts(events):
    return events[-1]["customMetadata"]["camel_deep"]


def card_of(events):
    return events[-1]["content"]["parts"][-1]["functionCall"]


def state_of(task):
    return task["status"]["state"].removeprefix("TASK_STATE_")


def answer_of(task):
    return task["artifacts"][0]["metadata"]["camel_deep"]["output"]
