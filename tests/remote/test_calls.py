"""Calling a remote agent is a gated call to its host. The agent here is a stand-in."""

import asyncio
import json
import threading

import pytest

from camel_deep import Policy, PolicyError, SubAgentSpec, resume_run, run_plan
from camel_deep.audit.entries import load_run
from camel_deep.labels import Trust
from camel_deep.runtime.loop import run_task
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.replay import replay
from camel_deep.testing import ScriptedModel
from camel_deep.tools.web.exchange import MAX_BODY_BYTES
from tests.remote.peers import INJECTION, TOKEN, Home, policy_text, standing_in

ASK = 'task("far", "Say hello.")'
WITH_TOKEN = 'token_env = "FAR_TOKEN"'


def test_inputs_go_as_data_and_the_reply_is_untrusted_and_private(peer):
    result = Home(peer.url).run('task("far", "Summarise `text`.", text=inbox(), n=3)')
    parts = [{"text": "Summarise `text`."}, {"data": {"text": INJECTION, "n": 3}}]
    assert peer.posts[0]["params"]["message"]["parts"] == parts
    assert (result.value, result.label.trust, result.label.classes) == ("hello", Trust.UNTRUSTED, {"private"})
    assert [(c.tool, c.agent, c.rule) for c in result.calls][-1] == ("call_remote", "far", "far")


def test_no_source_makes_an_unsigned_reply_trusted(peer):
    home = Home(peer.url, more='[[source]]\ntools = ["call_remote"]\ntrusted = true\npublic = true')
    label = home.run(ASK).label
    assert (label.trust, label.classes) == (Trust.UNTRUSTED, set())


@pytest.mark.parametrize(
    ("plan", "rule", "why"),
    [
        (ASK, 'hosts = ["agents.example.com"]', "host"),
        (ASK, 'hosts = ["*"]', "must name the host"),
        ('task("far", "Read `p`.", p=patient())', 'hosts = ["127.0.0.1"]', "pii"),
        ('task("far", patient())', 'hosts = ["127.0.0.1"]', "pii"),
        (f"if patient():\n    {ASK}", 'hosts = ["127.0.0.1"]', "pii"),
        ('task("far", inbox())', 'hosts = ["127.0.0.1"]\ntrust = "any"\naccepts = ["*"]', "only trusted"),
    ],
)
def test_a_denied_call_sends_nothing_not_even_for_the_card(peer, plan, rule, why):
    result = Home(peer.url, rule=("allow", rule)).run(plan)
    assert (result.status, peer.requests) == ("denied", [])
    assert why in result.error


def test_a_plan_cannot_name_the_tool_and_so_pick_the_address(peer):
    assert Home(peer.url).run(f'call_remote("{peer.url}", "Hi", {{}})').status == "rejected"


def test_a_card_cannot_send_the_task_elsewhere(peer):
    with standing_in() as other:
        peer.card = {"supportedInterfaces": [{"url": other.url, "protocolBinding": "JSONRPC"}]}
        result = Home(peer.url).run(ASK)
    assert (result.status, peer.posts, other.requests) == ("failed", [], [])
    assert "its card points to" in result.error


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ((307, {}), "a redirect is not followed"),
        ((401, {}), "token_env"),
        ((200, b"<html>"), "did not answer with JSON"),
        ((200, b"[" * 100_000), "not in A2A's form"),
        ((200, []), "not in A2A's form"),
        ({"message": {"parts": [{"text": 1}]}}, "not in A2A's form"),
        ((200, b" " * (MAX_BODY_BYTES + 1)), "larger than"),
        ((200, {"error": {"message": "no\x1b[2J"}}), "refused the request: no"),
        ({"task": {"status": {"state": "TASK_STATE_INPUT_REQUIRED"}}}, "waits for an answer"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_answer_is_a_task_that_failed(peer, answer, why):
    peer.answer = lambda _: answer
    result = Home(peer.url).run(ASK)
    assert (result.status, len(peer.requests)) == ("failed", 2)
    assert why in result.error
    assert "TaskFailed" in result.error
    assert "\x1b" not in result.error


@pytest.mark.parametrize("depth", [150, 400])
def test_a_reply_that_is_too_deep_is_a_task_that_failed_too(peer, depth, tmp_path):
    peer.answer = lambda _: {"message": {"parts": [{"data": json.loads("[" * depth + "]" * depth)}]}}
    plan = 'try:\n    task("far", "Go")\nexcept TaskFailed as error:\n    print(error)'
    result = Home(peer.url).run(plan, state_dir=tmp_path / "state")
    assert result.status == "done" and "nested too deeply" in result.output


def test_a_number_that_would_arrive_as_another_is_not_sent(peer):
    assert Home(peer.url).run('task("far", "Go", ids=[2**53])').status == "done"
    assert "pass it as text" in Home(peer.url).run('task("far", "Go", ids=[2**53 + 1])').error
    assert len(peer.posts) == 1


def test_an_error_is_untrusted_and_no_planner_reads_it_or_the_card(peer):
    peer.answer = lambda _: (200, {"error": {"message": INJECTION}})
    home = Home(peer.url)
    planner = ScriptedModel([ASK, f"try:\n    {ASK}\nexcept TaskFailed as e:\n    send(str(e))", "1"])
    result = asyncio.run(run_task("Go", policy=home.policy, model=planner, tools=home.tools))
    assert (result.status, home.effects, len(planner.prompts)) == ("denied", [], 3)
    assert not any(INJECTION in prompt or peer.url in prompt for prompt in planner.prompts)


def test_a_task_under_way_is_polled_until_it_ends_or_time_is_up(peer):
    working = {"id": "t", "status": {"state": "TASK_STATE_WORKING"}}
    done = {"status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [{"parts": [{"data": {"n": 2.0}}]}]}
    peer.answer = lambda request: done if request["method"] == "GetTask" else {"task": working}
    assert repr(Home(peer.url).run(ASK).value) == "{'n': 2}"
    peer.answer = lambda request: working if request["method"] == "GetTask" else {"task": working}
    assert "no answer in timeout = 0.05 s" in Home(peer.url, "timeout = 0.05").run(ASK).error


def test_remote_tasks_run_side_by_side(peer):
    both = threading.Barrier(2, timeout=30)
    peer.answer = lambda request: (both.wait(), {"message": request["params"]["message"]})[1]
    assert Home(peer.url).run('parallel([subtask("far", "a"), subtask("far", "b")])').value == ["a", "b"]


@pytest.mark.parametrize("fails", [False, True])
def test_the_token_is_sent_and_is_not_recorded_even_if_it_is_echoed(peer, monkeypatch, tmp_path, fails):
    monkeypatch.setenv("FAR_TOKEN", TOKEN)
    peer.answer = lambda _: (
        (200, {"error": {"message": TOKEN}}) if fails else {"message": {"parts": [{"text": TOKEN}]}}
    )
    result = Home(peer.url, WITH_TOKEN).run(ASK, state_dir=tmp_path)
    assert peer.requests[-1][0]["authorization"] == f"Bearer {TOKEN}"
    recorded = repr([result, load_run(shared_journal(tmp_path, create=False), result.run).entries])
    assert "<token>" in recorded
    assert TOKEN not in recorded


def test_without_its_token_nothing_is_sent(peer):
    result = Home(peer.url, WITH_TOKEN).run(ASK)
    assert (result.status, peer.requests) == ("denied", [])
    assert "set FAR_TOKEN" in result.error


def test_it_can_need_approval_and_is_not_repeated_by_a_resume_or_a_replay(peer, tmp_path):
    home = Home(peer.url, rule=("ask", 'hosts = ["127.0.0.1"]'))
    result = home.run(f"said = {ASK}\npay(1)\nsaid", state_dir=tmp_path)
    for tool, posts in (("call_remote", 0), ("pay", 1)):
        assert (result.pending.tool, len(peer.posts)) == (tool, posts)
        answer = {"answer": "approve", "pending_id": result.pending.id, "approver": "ana"}
        result = resume_run(result.run, policy=home.policy, state_dir=tmp_path, tools=home.tools, **answer)
    again = replay(load_run(shared_journal(tmp_path, create=False), result.run)).result
    assert (result.value, again.value, len(peer.requests), home.effects) == ("hello", "hello", 2, [1])


def test_the_library_can_name_a_remote_agent_that_the_policy_does_not(peer, tmp_path):
    rules = [
        {"name": "a", "tools": ["task"]},
        {"name": "b", "tools": ["call_remote"], "hosts": ["127.0.0.1"]},
    ]
    tables = "".join("[[allow]]\n" + "".join(f"{k} = {v!r}\n" for k, v in rule.items()) for rule in rules)
    far = SubAgentSpec(name="far", description="Greets.", url=peer.url)
    result = run_plan(ASK, policy=Policy.parse(f"version = 1\n{tables}"), subagents=[far], state_dir=tmp_path)
    again = replay(load_run(shared_journal(tmp_path, create=False), result.run)).result
    assert (result.value, again.value, len(peer.posts)) == ("hello", "hello", 1)


def test_a_remote_task_cannot_be_continued(peer):
    result = Home(peer.url).run('task("far", "a", task_id="t")\ntask("far", "b", task_id="t")')
    assert (result.status, len(peer.posts)) == ("failed", 1)
    assert "leave out task_id" in result.error


@pytest.mark.parametrize(
    ("url", "table", "why"),
    [
        ("ftp://a.test", "", "must start with http"),
        ("https://me:pw@a.test", "", "no user name"),
        ("https://a.test/?key=1", "", "use token_env"),
        ("http://a.test", WITH_TOKEN, "unencrypted"),
        ("https://a.test", 'token_env = "sk-live-123"', "name of an environment variable"),
        ("https://a.test", "exposed = true", "does not go with url"),
        ("https://a.test", 'keys = ["far.pub"]', "between BEGIN and END"),
        ("https://a.test", 'policy = "far.toml"', "go together"),
        ("https://a.test", "timeout = 0", "over 0 seconds"),
    ],
)
def test_a_bad_table_is_refused(url, table, why):
    with pytest.raises(PolicyError, match=why):
        Policy.parse(policy_text(url, table))
