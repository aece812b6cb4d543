"""An approval is bound to its run, call, arguments and policy, works once, and expires."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from camel_deep import DiskBackend, JournalError, ResumeError, aresume_run, arun_plan, run_plan
from camel_deep.audit.journal import Journal
from camel_deep.labels import Labeled
from camel_deep.runtime.events import CallDecided
from tests.resume.support import Host, asks_to_pay, history
from tests.runtime.support import ANY_DATA, OPEN, Office, allow, policy

TWICE = 'n = send(secret())\npay(5)\npay(7)\nprint("sent", n)'


def test_a_run_pauses_at_each_ask_and_repeats_nothing(host, office):
    first = host.run(TWICE)
    assert (first.status, first.pending.args, office.paid) == ("paused", {"amount": 5}, [])
    assert abs(first.pending.expires - datetime.now(UTC) - timedelta(days=7)) < timedelta(hours=1)
    events = []
    second = host.answer(first, on_event=events.append)
    assert [event.number for event in events if isinstance(event, CallDecided)] == [3, 4]
    done = host.answer(second, approver="ben")
    assert (done.run, done.status, done.output) == (first.run, "done", "sent 1\n")
    assert (office.sent, office.paid) == (["s3cret"], [5, 7])
    assert [call.approved for call in done.calls] == [None, None, True, True]
    record = history(host.state, done.run)
    assert [answer.approver for call in record.calls for answer in call.answers] == ["ana", "ben"]
    assert record.calls[1].arguments["body"].label.origins[0][:3] == ("secret", 1, 1)


def test_a_used_unknown_or_foreign_answer_does_nothing(host, office):
    first, other = host.run(TWICE), host.run(TWICE)
    second = host.answer(first)
    before = history(host.state, first.run).entries
    for answer in ("approve", "reject"):
        with pytest.raises(ResumeError, match="already answered"):
            host.answer(first, answer)
        with pytest.raises(ResumeError, match="no such question"):
            host.answer(second, answer, pending_id=other.pending.id)
    with pytest.raises(ResumeError, match="answer approve or reject"):
        host.answer(second, "retry")
    with pytest.raises(ResumeError, match="another conversation"):
        host.answer(second, owner="mallory")
    with pytest.raises(ResumeError, match="no run"):
        host.resume("0123456789abcdef")
    with pytest.raises(ValueError, match="pending_id"):
        host.resume(first.run, answer="approve", approver="ana")
    assert host.resume(first.run).pending == second.pending
    assert (office.paid, history(host.state, first.run).entries) == ([5], before)


def test_of_racing_approvers_one_wins_and_none_approves_the_next_call(host, office):
    paused, start = host.run(TWICE), threading.Barrier(8)

    def approve(_):
        start.wait()
        try:
            return host.answer(paused).status
        except ResumeError:
            return "refused"

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(approve, range(8))) == ["paused"] + ["refused"] * 7
    assert office.paid == [5]


def test_rejecting_needs_no_tools_and_is_final(host, office):
    paused = host.run(TWICE)
    denied = host.answer(paused, "reject", tools=[], policy=policy(OPEN))
    assert (denied.status, denied.calls[-1].approved) == ("denied", False)
    with pytest.raises(ResumeError, match="already ended as denied"):
        host.answer(paused)
    assert office.paid == []


def test_a_changed_policy_refuses_and_spends_no_approval(host, office):
    paused = host.run("pay(5)")
    with pytest.raises(ResumeError, match="policy has changed"):
        host.answer(paused, policy=asks_to_pay("# edited"))
    assert (host.answer(paused).status, office.paid) == ("done", [5])


def test_an_expired_question_can_only_be_rejected(host, office, monkeypatch):
    paused = host.run("pay(5)")
    monkeypatch.setattr(time, "time", lambda: paused.pending.expires.timestamp() + 1)
    with pytest.raises(ResumeError, match="expired"):
        host.answer(paused)
    with pytest.raises(ResumeError, match="expired"):
        host.resume(paused.run, on_ask=lambda request: True)
    assert (host.answer(paused, "reject").status, office.paid) == ("denied", [])


def test_the_tool_gets_only_the_arguments_that_were_shown(state):
    paid = []

    def tools(account):
        def pay(amount: int, to: str = account) -> None:
            paid.append(to)

        return [pay]

    paused = Host(state, tools("ours")).run("pay(5)")
    for other in (tools("theirs"), []):
        with pytest.raises(ResumeError, match="does not repeat its record"):
            Host(state, other).answer(paused)
    assert (Host(state, tools("ours")).answer(paused).status, paid) == ("done", ["ours"])


def test_answers_of_on_ask_are_recorded_and_not_asked_again(host, office):
    def stop_at_second(request):
        if request.args["amount"] == 7:
            raise KeyboardInterrupt
        return True

    with pytest.raises(KeyboardInterrupt):
        host.run(TWICE, on_ask=stop_at_second)
    with Journal.open_existing(host.state) as journal:
        (summary,) = journal.runs()
    asked = []
    result = host.resume(summary.run, on_ask=lambda request: asked.append(request.args))
    assert (result.status, asked, office.paid) == ("denied", [{"amount": 7}], [5])
    answers = [(a.answer, a.approver) for call in history(host.state, result.run).calls for a in call.answers]
    assert answers == [("approve", "on_ask"), ("reject", "on_ask")]


@pytest.mark.parametrize("recorded", [False, True])
def test_interrupt_on_only_turns_an_allow_into_an_ask(state, office, recorded):
    rules = policy(allow("send", 'args.body = { one_of = ["hi"] }'), allow("pay", kind="ask"))

    def decisions(source, **names):
        options = {"state_dir": state if recorded else None, "interrupt_on": names}
        return [call.decision for call in run_plan(source, policy=rules, tools=office.tools, **options).calls]

    assert decisions('send("hi")', send=True) == ["ask"]
    assert decisions('send("no")', send=True) == ["deny"]
    assert decisions("pay(1)", pay=False) == ["ask"]
    assert (office.sent, office.paid) == ([], [])
    assert decisions('send("hi")', send=False) == ["allow"]
    with pytest.raises(ValueError, match="'sned', which is not a tool"):
        decisions("1", sned=True)
    with pytest.raises(TypeError, match="True or False"):
        decisions("1", send={"allowed_decisions": []})


def test_interrupt_on_outlives_a_resume(host, office):
    paused = host.run('send("a")\nsend("b")', interrupt_on={"send": True})
    again = host.answer(paused, interrupt_on={"send": False})
    assert (again.status, office.sent) == ("paused", ["a"])


@pytest.mark.parametrize(
    ("rules", "status"),
    [
        (policy(allow("send", "max_calls = 2"), allow("pay", kind="ask")), "denied"),
        (asks_to_pay("[limits]\ntool_calls = 3"), "failed"),
    ],
)
def test_counts_carry_over_a_pause(state, office, rules, status):
    host = Host(state, office.tools, rules)
    result = host.answer(host.run('send("a")\npay(1)\nsend("b")\nsend("c")'))
    assert (result.status, office.sent) == (status, ["a", "b"])


def test_the_file_check_is_fresh_for_the_approved_call_and_not_for_past_ones(state, tmp_path):
    root = tmp_path / "workspace"
    (root / "safe").mkdir(parents=True)
    (root / "name.txt").write_text("x")
    rules = policy(OPEN, '[[source]]\npaths = ["/safe"]\ntrusted = true')
    host = Host(state, [Office().pay], rules, backend=DiskBackend(root, state))
    # Such a write may go into the trusted folder, but may not be what creates it.
    write = 'if read_file("/name.txt"):\n    write_file("/safe/a.txt", "a")\n'
    waiting = host.run(write, interrupt_on={"write_file": True})
    past = host.run(write + "pay(1)", interrupt_on={"pay": True})
    (root / "safe" / "a.txt").unlink()
    (root / "safe").rmdir()
    refused = host.answer(waiting)
    assert (refused.status, "the new folder" in refused.error) == ("denied", True)
    assert host.answer(past).status == "done"
    assert not (root / "safe").exists()


def test_the_answer_table_governs_a_resumed_run(state, office):
    host = Host(state, office.tools, asks_to_pay("[answer]\naccepts = []"))
    paused = host.run("send(secret())\npay(len(secret()))\nprint(secret())")
    assert paused.pending.args == {"amount": "<withheld>"}
    result = host.answer(paused)
    assert (result.status, office.paid) == ("denied", [6])
    assert "s3cret" not in repr(result)


def test_a_call_that_cannot_be_shown_is_denied(host, office):
    result = host.run("pay(10**5000)")
    assert (result.status, "too long to show" in result.error, office.paid) == ("denied", True, [])


@pytest.mark.parametrize(("kind", "sent"), [("call", []), ("result", ["a"])])
def test_nothing_runs_once_the_journal_cannot_be_written(host, office, monkeypatch, kind, sent):
    append = Journal.append

    def full(journal, run, entry_kind, *arguments, **options):
        if entry_kind == kind:
            raise JournalError("the disk is full")
        return append(journal, run, entry_kind, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", full)
        failed = host.run('try:\n    send("a")\nfinally:\n    send("b")')
    assert (failed.status, "the disk is full" in failed.error, office.sent) == ("failed", True, sent)
    result = host.resume(failed.run)
    if sent:
        assert (result.pending.about, office.sent) == ("outcome", ["a"])
        result = host.answer(result, "skip")
    assert (result.status, office.sent) == ("done", ["a", "b"])


def test_each_call_is_synced_once_and_before_it_runs(state, monkeypatch):
    order, append = [], Journal.append

    def noted(journal, run, kind, *arguments, durable, **options):
        order.extend([kind] if durable else [])
        return append(journal, run, kind, *arguments, durable=durable, **options)

    def look() -> None:
        order.append("ran")

    def pay() -> None:
        order.append("ran")

    monkeypatch.setattr(Journal, "append", noted)
    Host(state, [look, pay]).run("look()\npay()", on_ask=lambda request: True)
    assert order == ["call", "ran", "answer", "ran", "end"]


def test_a_hundred_conversations_share_no_variable_label_or_approval(state):
    count, paid, looked = 100, [], []
    classes = f"classes = {[f'c{n}' for n in range(count)]}"
    rules = policy(classes, allow("look", ANY_DATA), allow("pay", ANY_DATA, kind="ask"))

    async def everyone():
        together = asyncio.Barrier(count)

        async def look(n: int):
            looked.append(n)
            await together.wait()  # So all hundred are in the middle of a call at once.
            return Labeled(f"note {n}", classes=[f"c{n}"], readers=[f"user {n}"])

        def pay(note: str) -> None:
            paid.append(note)

        shared = {"policy": rules, "tools": [look, pay], "state_dir": state}
        source = "seen = []\nseen.append(look(n))\npay(seen[0])\nseen"
        paused = await asyncio.gather(*(arun_plan(source, inputs={"n": n}, **shared) for n in range(count)))

        async def answer(n):
            with pytest.raises(ResumeError, match="no such question"):
                theirs = paused[n - 1].pending.id
                await aresume_run(paused[n].run, answer="approve", pending_id=theirs, approver="x", **shared)
            own = {"answer": "reject" if n % 2 else "approve", "pending_id": paused[n].pending.id}
            return await aresume_run(paused[n].run, approver=f"user {n}", **own, **shared)

        return await asyncio.gather(*map(answer, range(count)))

    results = asyncio.run(everyone())
    assert sorted(looked) == list(range(count))
    assert sorted(paid) == sorted(f"note {n}" for n in range(0, count, 2))
    for n, result in enumerate(results):
        assert (result.status, result.value) == (("denied", None) if n % 2 else ("done", [f"note {n}"]))
        call = history(state, result.run).calls[1]
        label = call.arguments["note"].label
        assert (label.classes, label.readers) == ({"private", f"c{n}"}, {f"user {n}"})
        assert [answer.approver for answer in call.answers] == [f"user {n}"]
