"""A small office with a team. Its planners are scripted, and stand in for models."""

import re
import threading

import pytest

from camel_deep import Labeled, Policy, resume_run, run_plan
from camel_deep.audit import entries
from camel_deep.audit.journal import Journal
from camel_deep.runtime.recording.replay import replay
from camel_deep.testing import ScriptedModel

PATIENCE = 30
RULES = """
version = 1

[[source]]
tools = ["contact"]
trusted = true
classes = ["pii"]

[[source]]
tools = ["send", "post", "pay", "wait"]
trusted = true
public = true

[tool.mail]
effect = "read"

[[allow]]
name = "think"
tools = ["task", "observe", "extract", "mail", "contact", "marked", "wait"]
trust = "any"
accepts = ["*"]

[[allow]]
name = "send"
tools = ["send"]

[[allow]]
name = "post"
tools = ["post"]
trust = "any"
accepts = ["private"]

[[ask]]
name = "pay"
tools = ["pay"]
trust = "any"
accepts = ["*"]
"""
TEAM = """
[agent.main]
delegates = ["helper", "fixer"]

[agent.helper]
description = "Helps."
delegates = ["helper"]

[agent.fixer]
exposed = true
delegates = ["helper"]
"""


class Crash(BaseException):
    """Stands in for the death of the process."""


def fan(*tasks):
    return f"parallel([subtask('helper', t) for t in {list(tasks)}])"


def by_task(scripts):
    """Answer each task with its own plans, in order. The last is repeated."""

    def reply(request):
        texts = [content.parts[0].text for content in request.contents]
        start = max(n for n, text in enumerate(texts) if text.startswith("Task: "))
        plans = scripts[re.match(r"Task: (.*)", texts[start])[1]]
        plans = [plans] if isinstance(plans, str) else plans
        return plans[min((len(texts) - start) // 2, len(plans) - 1)]

    return ScriptedModel(reply)


class Office:
    def __init__(self, scripts=None, more="", team=TEAM, inbox="hello", state=None, rules=RULES):
        self.policy = Policy.parse(rules + team + more)
        self.model = by_task(scripts or {})
        self.state = state
        self.done = []
        self.on_wait = lambda name: None

        def mail() -> str:
            return inbox

        def contact() -> str:
            return "ann@example.com"

        def marked(kind: str) -> list:
            return [Labeled("x", classes=[kind])]

        def send(text: str) -> None:
            self.done.append(("send", text))

        def post(text: str) -> None:
            self.done.append(("post", text))

        def pay(text: str) -> None:
            self.done.append(("pay", text))

        def wait(name: str) -> None:
            self.on_wait(name)
            self.done.append(("wait", name))

        self.tools = [mail, contact, marked, send, post, pay, wait]

    @property
    def given(self):
        return {"policy": self.policy, "tools": self.tools, "model": self.model, "state_dir": self.state}

    def run(self, plan, **options):
        return run_plan(plan, **(self.given | options))

    def resume_after_crash(self, plan):
        """Cut a run off while two calls of `wait` are in flight, and resume it."""
        both = threading.Barrier(2)

        def die(name):
            both.wait(PATIENCE)
            raise Crash

        self.on_wait = die
        with pytest.raises(Crash):
            self.run(plan)
        with Journal.open_existing(self.state) as journal:
            (run,) = (each.run for each in journal.runs())
        self.on_wait = lambda name: None
        return resume_run(run, **self.given)

    def answer(self, paused, answer="approve", **options):
        asked = {"answer": answer, "pending_id": paused.pending.id, "approver": "bo"}
        return resume_run(paused.run, **(self.given | asked | options))

    def history(self, run):
        with Journal.open_existing(self.state) as journal:
            return entries.load_run(journal, run)

    def assert_replays(self, result):
        done, asked = list(self.done), len(self.model.requests)
        again = replay(self.history(result.run))
        assert (again.result.status, again.result.answer, again.changes) == (result.status, result.answer, [])
        assert [(c.tool, c.agent, c.task) for c in again.result.calls] == [
            (c.tool, c.agent, c.task) for c in result.calls
        ]
        assert (self.done, len(self.model.requests)) == (done, asked)
