"""`[[model]]`, with each provider's real SDK. Loopback servers stand in for the providers."""

import asyncio

import pytest

from camel_deep import Labeled, Policy, create_deep_agent, resume_run, run_plan
from camel_deep.audit.entries import load_run
from camel_deep.models import ModelError, open_model
from camel_deep.models.quarantine import extract
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.replay import replay
from camel_deep.testing import ScriptedModel
from tests.models.loopback import Loopback, Response
from tests.models.test_providers import anthropic_reply, failure, gemini_reply, openai_reply
from tests.runtime.support import OPEN, Office, plan_and_run, policy

ANSWER = '{"answerable": true, "answer": "fine"}'
NOTE = {"note": Labeled("Ann has asthma", classes=["health"])}
PROVIDERS = [
    ("openai/m", "OPENAI_BASE_URL", openai_reply),
    ("anthropic/m", "ANTHROPIC_BASE_URL", anthropic_reply),
    ("gemini-m", "GOOGLE_GEMINI_BASE_URL", gemini_reply),
]


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, "made-up-key-0123456789")
    for _, name, _ in PROVIDERS:
        monkeypatch.delenv(name, raising=False)


def only(*lines, rules=OPEN):
    return policy('classes = ["health"]', rules, "[[model]]", *lines)


HERE = only('hosts = ["127.0.0.1"]', 'accepts = ["*"]')


def read(model, rules=HERE, **options):
    return run_plan('extract("How?", note)', policy=rules, quarantine_model=model, inputs=NOTE, **options)


def recorded(folder, result):
    return load_run(shared_journal(folder, create=False), result.run)


@pytest.mark.parametrize(
    ("spec", "url", "environment", "host"),
    [
        ("local", None, {}, "localhost"),
        ("openai/m", None, {}, "api.openai.com"),
        ("openai/m", "http://localhost:pw@LLM.example.com:8/v1", {}, "llm.example.com"),
        ("openai/m", "http://a.example.com", {"OPENAI_BASE_URL": "http://b.example.com"}, "a.example.com"),
        ("openai/m", None, {"OPENAI_BASE_URL": "http://["}, None),
        ("anthropic/m", None, {}, "api.anthropic.com"),
        ("gemini-m", None, {}, "generativelanguage.googleapis.com"),
        (
            "gemini-m",
            None,
            {"GOOGLE_GENAI_USE_VERTEXAI": "1", "GOOGLE_CLOUD_LOCATION": "europe-west4", "GOOGLE_API_KEY": ""},
            "europe-west4-aiplatform.googleapis.com",
        ),
        ("litellm/openai/m", "http://127.0.0.1", {}, None),
    ],
)
def test_the_host_of_a_model(monkeypatch, spec, url, environment, host):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert open_model(spec, url).endpoint() == (spec, host)


@pytest.mark.parametrize(("spec", "variable", "reply"), PROVIDERS)
class TestEachProvider:
    def test_an_address_from_the_environment_is_the_one_judged(
        self, server, monkeypatch, spec, variable, reply
    ):
        monkeypatch.setenv(variable, server.url)
        server.responses = [reply(ANSWER)]
        elsewhere = read(spec, only('hosts = ["*.com"]', 'accepts = ["*"]'))
        assert elsewhere.status == "rejected" and "at 127.0.0.1" in elsewhere.error and not server.requests
        assert read(spec).value == "fine"

    def test_a_redirect_is_not_followed(self, server, spec, variable, reply):
        with Loopback() as other:
            server.responses = [Response({}, 307, {"Location": other.url})]
            result = read(open_model(spec, server.url))
        assert result.status == "failed" and len(server.requests) == 1 and not other.requests

    def test_no_proxy_reads_plain_http(self, server, monkeypatch, spec, variable, reply):
        server.responses = [reply(ANSWER)]
        with Loopback() as proxy:
            monkeypatch.setenv("HTTP_PROXY", proxy.url)
            monkeypatch.setenv("ALL_PROXY", proxy.url)
            assert read(open_model(spec, server.url)).value == "fine"
        assert not proxy.requests

    def test_an_address_that_changes_after_the_check_gets_nothing(
        self, server, monkeypatch, spec, variable, reply
    ):
        model = open_model(spec).pinned()
        monkeypatch.setenv(variable, server.url)
        with pytest.raises(ModelError, match="so it was not sent"):
            asyncio.run(extract(model, "How?", "Ann has asthma"))
        assert not server.requests


@pytest.mark.parametrize("rule", ['names = ["local", "local:*"]', 'hosts = ["localhost"]'])
@pytest.mark.parametrize("name", ["local", "local:/m.gguf"])
def test_a_host_s_own_model_cannot_pass_as_local(rule, name):
    model = ScriptedModel(["fine"], model=name)
    assert read(model, only(rule, 'accepts = ["*"]')).status == "rejected" and not model.requests


def test_a_class_that_the_model_does_not_accept_is_a_recorded_denial(server, tmp_path):
    rules = only('names = ["openai/*"]', 'accepts = ["private"]')
    result = read(open_model("openai/m", server.url), rules, state_dir=tmp_path)
    assert result.status == "denied" and "health" in result.error and "input" in result.error
    assert not server.requests
    history = recorded(tmp_path, result)
    assert [call.state for call in history.calls] == ["denied"]
    assert history.start.endpoints == {"quarantine": ["openai/m", "127.0.0.1"]}
    assert replay(history).result.status == "denied"


@pytest.mark.parametrize(
    "plan",
    [
        "extract(note, 'text')",
        "if 'asthma' in note:\n    extract('Why?', 'text')",
        "query_ai_assistant(note, str)",
    ],
)
def test_the_question_and_the_conditions_count_as_sent(plan):
    model, rules = ScriptedModel(["fine"]), only('names = ["scripted"]', 'accepts = ["private"]')
    assert run_plan(plan, policy=rules, quarantine_model=model, inputs=NOTE).status == "denied"
    assert not model.requests


def test_a_plan_that_asks_no_model_runs_whatever_the_model():
    assert run_plan("1 + 1", policy=HERE, quarantine_model=ScriptedModel()).value == 2


def test_a_rejection_replays(tmp_path):
    result = read(ScriptedModel(), state_dir=tmp_path)
    assert replay(recorded(tmp_path, result)).result.status == result.status == "rejected"


@pytest.mark.parametrize("first", ["int(secret())", "observe(secret())"])
@pytest.mark.parametrize(("accepts", "status", "requests"), [("[]", "denied", 1), ('["private"]', "done", 2)])
def test_a_planner_is_told_only_what_its_model_accepts(tmp_path, first, accepts, status, requests):
    source = '[[source]]\ntools = ["secret"]\ntrusted = true\n'
    rules = only('names = ["scripted"]', f"accepts = {accepts}", rules=OPEN + source)
    result, planner = plan_and_run([first, "print(1)"], rules, tools=Office().tools, state_dir=tmp_path)
    assert (result.status, len(planner.requests)) == (status, requests)
    assert status == "done" or "secret on line 1" in result.error
    assert replay(recorded(tmp_path, result)).result.status == status


@pytest.mark.parametrize("role", ["model", "quarantine_model"])
def test_an_agent_with_a_model_that_no_rule_matches_is_not_made(role):
    models = {"model": ScriptedModel(), role: "anthropic/m"}
    with pytest.raises(ModelError, match=r'"anthropic/m" at api\.anthropic\.com'):
        create_deep_agent(policy=only('names = ["scripted"]'), **models)


def test_a_resumed_run_holds_the_model_that_it_is_given_then(tmp_path):
    asks = '[[ask]]\ntools = ["pay"]\nalways = true'
    rules, office = only('names = ["scripted"]', 'accepts = ["*"]', rules=OPEN + asks), Office()
    shared = {"policy": rules, "tools": office.tools, "state_dir": tmp_path}
    paused = run_plan(
        'pay(1)\nextract("How?", note)', quarantine_model=ScriptedModel(), inputs=NOTE, **shared
    )
    shared |= {"answer": "approve", "pending_id": paused.pending.id, "approver": "ann"}
    other = ScriptedModel(["fine"], model="other")
    with pytest.raises(ModelError, match='"other"'):
        resume_run(paused.run, quarantine_model=other, **shared)
    assert not other.requests and not office.paid
    assert resume_run(paused.run, quarantine_model=ScriptedModel(["fine"]), **shared).value == "fine"


def test_a_replay_shows_what_a_stricter_rule_would_keep_from_the_model(tmp_path):
    rules = only('names = ["scripted"]', 'accepts = ["*"]')
    result = read(ScriptedModel(["fine"]), rules, state_dir=tmp_path)
    stricter = Policy.parse(rules.text.removesuffix('accepts = ["*"]'))
    assert [change.tool for change in replay(recorded(tmp_path, result), stricter).changes] == ["extract"]


@pytest.mark.parametrize("principal", ["ann", "bo"])
def test_a_model_s_progress_does_not_tell_of_a_hidden_request(server, monkeypatch, principal):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.responses = [failure(429, retry_after="0"), openai_reply(ANSWER)]
    events, inputs = [], {"note": Labeled("asthma", readers=["ann"])}
    run_plan(
        "if note:\n    extract('How?', 'text')\nNone",
        policy=policy(OPEN, "[answer]\nreader = true"),
        quarantine_model="openai/m",
        inputs=inputs,
        principal=principal,
        on_event=events.append,
    )
    assert len(server.requests) == 2 and ("is busy" in repr(events)) == (principal == "ann")
