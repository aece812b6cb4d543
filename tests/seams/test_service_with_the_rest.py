"""The service, on a loopback port, with queues, sub-agents, memory and more than one caller."""

import json

import pytest

from camel_deep import CompositeBackend, DiskBackend, MemoryBackend, Policy, SubAgentSpec, run_plan
from camel_deep.audit.errors import JournalError
from camel_deep.runtime.remote.replies import REQUEST_KEY
from tests.serve.support import (
    SECRET,
    SESSIONS,
    Office,
    answer_of,
    card_of,
    events_in,
    facts,
    state_of,
    until,
)

RULES = """
version = 1

[[source]]
tools = ["secret"]
classes = ["phi"]
readers = ["ann", "bob"]

[[allow]]
name = "work"
tools = ["secret", "note", "wait", "read_file", "task", "export", "load"]
trust = "any"
accepts = ["*"]

[[ask]]
name = "second-person"
tools = ["pay", "write_file"]
trust = "any"
accepts = ["*"]
"""
QUEUE = RULES + "defer = true\nnot_requester = true\n"
CLERK = [SubAgentSpec(name="clerk", description="Does paperwork.")]


class Firm(Office):
    """An office with a policy and options of the test's own, and a disk that only its tools reach."""

    def __init__(self, state, policy=RULES, **options):
        super().__init__(state)
        self.policy, self.options, self.disk = Policy.parse(policy), options, {}

    def tools(self):
        def export(path: str, text: str) -> None:
            self.disk[path] = text

        def load(path: str) -> str:
            return self.disk[path]

        return [*super().tools(), export, load]

    def agent(self):
        return super().agent(**self.options)


def approve(caller, question, answer="approve"):
    return caller.post(f"/approvals/{question['run']}", {"id": question["id"], "answer": answer})


def delegating(plan):
    """The stand-in planner reads the last <<...>>, so the sub-agent's is hidden from the root's."""
    return f"'<' + '<' + {plan!r} + '>' + '>'"


@pytest.mark.parametrize(
    "options",
    [{"interrupt_on": {"note": True}}, {"output_schema": str, "memory": ["/AGENTS.md"], "inputs": {"n": 1}}],
)
def test_a_sub_agents_queued_call_is_approved_after_a_restart_whatever_the_options(tmp_path, options):
    firm = Firm(tmp_path, QUEUE, subagents=CLERK, **options)
    ann, bob = firm.caller("ann", approve=True), firm.caller("bob", approve=True)
    with firm.open():
        session = ann.session()
        assert facts(ann.do(session, f"task('clerk', {delegating('pay(5)')})"))["status"] == "done"
    with firm.open():
        (question,) = bob.get("/approvals").json()
        assert [approve(each, question).status_code for each in (ann, bob)] == [403, 202]
        assert state_of(ann.settled(question["run"])) == "COMPLETED" and firm.paid == [5]


def test_every_view_of_a_run_says_that_it_queued_a_call(tmp_path):
    with Firm(tmp_path, QUEUE).open() as firm:
        ann = firm.caller("ann")
        session = ann.session()
        ann.do(session, "pay(5)\nprint('ok')")
        assert "have not run: 1" in ann.get(f"{SESSIONS}/{session}").text
        assert "have not run: 1" in str(ann.rpc("ListTasks"))


def test_a_queued_call_outlives_the_session_that_first_queued_it(tmp_path):
    with Firm(tmp_path, QUEUE).open() as firm:
        ann, bob = firm.caller("ann"), firm.caller("bob", approve=True)
        first, second = ann.session(), ann.session()
        ann.do(first, "pay(5)")
        ann.request("DELETE", f"{SESSIONS}/{first}").raise_for_status()
        ann.do(second, "pay(5)")
        (question,) = bob.get("/approvals").json()
        assert approve(bob, question).status_code == 202 and until(lambda: firm.paid) == [5]


def test_the_card_gives_the_origins_of_the_call_that_waits_among_parallel_tasks(tmp_path):
    files = MemoryBackend({"/bill.txt": "7", "/patients/rosa.txt": "x"})
    policy = (
        RULES + '[[source]]\npaths = ["/patients/**"]\nclasses = ["phi"]\n[answer]\naccepts = ["private"]'
    )
    pays, reads = (
        "pay(int(read_file('/bill.txt')))",
        "for n in range(4): note(read_file('/patients/rosa.txt'))",
    )
    tasks = ", ".join(f"subtask('clerk', {delegating(plan)})" for plan in (pays, reads))
    with Firm(tmp_path, policy, subagents=CLERK, backend=files).open() as firm:
        ann = firm.caller("ann", approve=True)
        session = ann.session()
        asked = ann.do(session, f"parallel([{tasks}])")
        origins = card_of(asked)["args"]["toolConfirmation"]["payload"]
        assert "/bill.txt" in origins["origin of amount"] and "rosa" not in str(origins)
        done = events_in(ann.confirm(session, asked))
        assert facts(done)["status"] == "done" and firm.paid == [7] and len(firm.notes) == 4


def test_what_a_host_tool_stores_keeps_its_label_for_later_turns_and_other_callers(tmp_path):
    policy = RULES + '[tool.export]\npaths = ["path"]\n[tool.load]\npaths = ["path"]\neffect = "read"\n'
    with Firm(tmp_path, policy + "[answer]\nreader = true").open() as firm:
        ann, eve = firm.caller("ann"), firm.caller("eve")
        session = ann.session()
        ann.do(session, "export('/out.txt', secret())")
        assert facts(ann.do(session, "load('/out.txt')"))["label"]["classes"] == ["phi", "private"]
        seen = eve.do(eve.session(), "load('/out.txt')")
        assert facts(seen)["status"] == "denied" and SECRET not in json.dumps(seen)


def test_a_session_keeps_the_files_in_memory_of_a_composite_backend(tmp_path):
    def backend(_):
        return CompositeBackend(MemoryBackend(), {"/drafts": MemoryBackend()})

    with Firm(tmp_path, RULES, backend=backend, on_ask=lambda _: True).open() as firm:
        ann = firm.caller("ann")
        session = ann.session()
        ann.do(session, "write_file('/drafts/a.txt', 'kept')")
        assert facts(ann.do(session, "read_file('/drafts/a.txt')"))["output"] == "kept"


def test_a_delegated_turn_that_a_restart_cut_off_repeats_no_call(tmp_path):
    firm = Firm(tmp_path, subagents=CLERK)
    ann = firm.caller("ann")
    plan = "task('clerk', {})".format(delegating("note('a')\nwait()\nnote('b')\n'filed'"))
    with firm.open(shutdown_seconds=0.1):
        id = ann.task(plan, configuration={"returnImmediately": True})["id"]
        assert firm.waiting.wait(30)
    firm.go.set()
    with firm.open():
        assert state_of(ann.settled(id)) == "INPUT_REQUIRED" and firm.notes == ["a"]
        assert answer_of(ann.send("resume", taskId=id)["result"]["task"]) == "filed"
    assert firm.notes == ["a", "b"]


def test_a_callers_stream_is_the_same_whatever_a_sub_agent_reads_for_another(tmp_path):
    def seen(secret):
        plan = f"if len(secret()) > {secret}:\n    note('long')\nnote(secret())\n1"
        events = eve.do(eve.session(), f"task('clerk', {delegating(plan)})\nprint('ok')")
        parts = [event["content"]["parts"][0] for event in events]
        steps = [part.get("functionCall") or part.get("functionResponse") or part for part in parts]
        return [(s.get("name"), s.get("response"), s.get("text")) for s in steps], facts(events)["usage"]

    with Firm(tmp_path, RULES + "[answer]\nreader = true", subagents=CLERK).open() as firm:
        eve = firm.caller("eve")
        assert seen(1) == seen(99) and firm.notes == ["long", SECRET, SECRET]


def test_instructions_from_a_delegating_agent_may_begin_as_adks_relayed_text_does(tmp_path, monkeypatch):
    caller = 'version = 1\n[[allow]]\ntools = ["task", "call_remote"]\nhosts = ["127.0.0.1"]\n'
    caller += '[[allow]]\ntools = ["task"]\n'
    with Firm(tmp_path).open() as firm:
        monkeypatch.setenv("FIRM_TOKEN", firm.caller("ann").token)
        remote = SubAgentSpec(name="firm", description="A firm.", url=firm.url, token_env="FIRM_TOKEN")
        plan = "task('firm', 'For context: it is due. <<n + 1>>', n=1)"
        result = run_plan(plan, policy=Policy.parse(caller), subagents=[remote])
    assert (result.error, result.value) == (None, 2)


@pytest.mark.parametrize(
    ("request_", "data"),
    [({"version": 2}, []), ({"version": 1, "nonce": 5}, []), ({"version": 1}, [{"data": [1]}])],
)
def test_a_delegated_request_that_cannot_be_read_does_not_run_without_its_pin(tmp_path, request_, data):
    with Firm(tmp_path).open() as firm:
        metadata = {REQUEST_KEY: {"nonce": "n", "policy": "0" * 64} | request_}
        reply = firm.caller("ann").send("<<note('ran')>>", *data, metadata=metadata)
    assert REQUEST_KEY in reply["error"]["message"] and firm.notes == []


def test_what_a_newer_release_stored_is_refused(tmp_path, caplog, monkeypatch):
    with Firm(tmp_path).open() as firm:
        ann, records = firm.caller("ann"), firm.service.records
        records.journal.amend([(records._kind("ann"), "later", {"format": 2})])
        assert ann.get(f"{SESSIONS}/later").status_code == 500
        assert "a session was stored by a newer camel-deep" in caplog.text
        session = ann.session()
        with monkeypatch.context() as later:
            later.setattr("camel_deep.serve.records.FORMAT", 2)
            run = facts(ann.do(session, "1"))["run"]
        assert "error" in ann.rpc("GetTask", id=run)
        assert f"run {run} was stored by a newer camel-deep" in caplog.text


@pytest.mark.parametrize("plan", ["note('a')", "if secret():\n    note('a')"])
def test_a_call_whose_result_was_lost_is_never_said_not_to_have_run(tmp_path, monkeypatch, plan):
    with Firm(tmp_path, RULES + '[answer]\naccepts = ["private"]').open() as firm:
        ann, journal = firm.caller("ann"), firm.service.records.journal
        session, append = ann.session(), journal.append

        def until_the_note(*arguments, **options):
            if firm.notes:
                raise JournalError("the disk is full")
            return append(*arguments, **options)

        with monkeypatch.context() as full:
            full.setattr(journal, "append", until_the_note)
            run = facts(ann.do(session, plan))["run"]
        told = events_in(ann.run(session, invocationId=run))
    assert (facts(told)["status"], firm.notes) == ("paused", ["a"])
    assert "was cut off" in told[-1]["content"]["parts"][0]["text"]


def test_callers_who_share_a_folder_get_only_what_they_may_read_even_after_a_restart(tmp_path):
    policy = RULES.replace('"load"]', '"load", "*_todo*"]') + "[answer]\nreader = true\n"
    policy += '[tool.export]\npaths = ["path"]\n[tool.load]\npaths = ["path"]\neffect = "read"\n'
    (tmp_path / "files").mkdir()
    firm = Firm(tmp_path / "state", policy, on_ask=lambda _: True)
    ann, bob, eve = map(firm.caller, ("ann", "bob", "eve"))
    firm.options["backend"] = DiskBackend(tmp_path / "files", firm.state)
    with firm.open():
        plan = "write_file('/a.txt', secret())\nadd_todo(secret())\nexport('/out.txt', secret())"
        assert state_of(ann.task(plan)) == "COMPLETED"
    firm.options["backend"] = DiskBackend(tmp_path / "files", firm.state)
    with firm.open():
        for plan in ("read_file('/a.txt')", "read_todos()", "load('/out.txt')"):
            assert SECRET in answer_of(bob.task(plan))
            assert state_of(task := eve.task(plan)) == "REJECTED" and SECRET not in str(task)


def test_two_sessions_each_queue_a_write_to_their_own_files(tmp_path):
    with Firm(tmp_path, QUEUE).open() as firm:
        ann, bob = firm.caller("ann"), firm.caller("bob", approve=True)
        sessions = [ann.session(), ann.session()]
        for session in sessions:
            ann.do(session, "write_file('/a.txt', 'hello')\npay(5)")
        questions = bob.get("/approvals").json()
        assert [each["tool"] for each in questions] == ["write_file", "pay", "write_file"]
        for question in questions:
            approve(bob, question).raise_for_status()
            ann.settled(question["run"])
        assert [facts(ann.do(each, "read_file('/a.txt')"))["output"] for each in sessions] == ["hello"] * 2
