"""A reply keeps its label only if a trusted key signed it for this request."""

import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from camel_deep import Policy, RunResult, create_deep_agent
from camel_deep.audit.keys import private_pem, public_pem, write_file
from camel_deep.labels import CLEAN, Label, Trust
from camel_deep.runtime.remote.replies import REPLY_KEY, Asked, reply_metadata
from camel_deep.serve import create_app, create_token
from camel_deep.testing import ScriptedModel
from tests.remote.peers import INJECTION, Home
from tests.serve.support import plan_in_task, serving

KEY = Ed25519PrivateKey.generate()
TRUSTS = f'keys = ["{public_pem(KEY.public_key().public_bytes_raw()).decode().split()[3]}"]'
ASK = 'task("far", "Look it up.")'
UNSIGNED = (Trust.UNTRUSTED, {"private"}, None)


def signing(label=CLEAN, key=KEY, policy="0" * 64, **other):
    """Make a stand-in's answer. `other` changes the request that it signs for."""

    def answer(request):
        message = request["params"]["message"]
        text, *data = message["parts"]
        asked = Asked.received(text["text"], data[0]["data"] if data else {}, message["metadata"])
        result = RunResult("run", "done", value="ana@example.com", label=label)
        metadata = reply_metadata(asked._replace(**other), result, policy, key)
        return {"message": {"parts": [{"text": "something else"}], "metadata": metadata}}

    return answer


def summary(result):
    assert result.status == "done", result.error
    return result.label.trust, result.label.classes, result.label.readers


@pytest.mark.parametrize("trust", list(Trust))
@pytest.mark.parametrize(("classes", "readers"), [(set(), None), ({"private", "phi"}, {"bo"})])
def test_a_signed_label_is_the_replys_label(peer, trust, classes, readers):
    peer.answer = signing(Label.make(trust, classes, readers))
    result = Home(peer.url, TRUSTS).run(ASK)
    assert (result.value, summary(result)) == ("ana@example.com", (trust, classes, readers))


@pytest.mark.parametrize(
    "wrong",
    [
        {"key": None},
        {"key": Ed25519PrivateKey.generate()},
        {"nonce": "an earlier request's"},
        {"instructions": "Something else."},
        {"inputs": {"added": "on the way"}},
    ],
)
def test_any_other_signature_counts_for_nothing(peer, wrong):
    peer.answer = signing(**wrong)
    assert summary(Home(peer.url, TRUSTS).run(ASK)) == UNSIGNED


def test_a_key_counts_only_if_the_policy_lists_it(peer):
    peer.answer = signing()
    assert summary(Home(peer.url).run(ASK)) == UNSIGNED


@pytest.mark.parametrize("change", [{"value": "eve@evil.example"}, {"label": {"trust": "trusted"}}])
def test_an_altered_statement_is_unsigned(peer, change):
    def altered(request):
        answer = signing()(request)
        said = answer["message"]["metadata"][REPLY_KEY]
        said["statement"] = json.dumps(json.loads(said["statement"]) | change)
        return answer

    peer.answer = altered
    assert summary(Home(peer.url, TRUSTS).run(ASK)) == UNSIGNED


@pytest.mark.parametrize(
    ("plan", "label"),
    [
        ('task("far", "Read `p`.", p=patient())', (Trust.TRUSTED, {"pii"}, {"ana"})),
        ('task("far", patient())', (Trust.TRUSTED, {"pii"}, {"ana"})),
        ('task("far", "Read `m`.", m=inbox())', UNSIGNED),
        (
            f"try:\n    said = {ASK}\nexcept TaskFailed:\n    said = ''\nsaid",
            (Trust.CHOSEN, {"private"}, None),
        ),
    ],
)
def test_a_signed_label_drops_nothing_that_was_sent_nor_that_the_call_could_have_failed(peer, plan, label):
    peer.answer = signing()
    assert summary(Home(peer.url, TRUSTS).run(plan)) == label


def test_our_own_sources_still_restrict_a_signed_reply(peer):
    peer.answer = signing()
    home = Home(peer.url, TRUSTS, more='[[source]]\nhosts = ["127.0.0.1"]\ntrusted = false\nclasses = ["hr"]')
    assert summary(home.run(ASK)) == (Trust.UNTRUSTED, {"hr"}, None)


def test_a_reply_signed_under_another_policy_than_the_pinned_one_is_refused(peer):
    peer.answer = signing(policy="1" * 64)
    result = Home(peer.url, f'{TRUSTS}\npolicy = "far.toml"\npolicy_digest = "{"0" * 64}"').run(ASK)
    assert result.status == "failed"
    assert "another policy" in result.error


def test_against_the_real_service(tmp_path, monkeypatch, peer):
    def contact() -> str:
        return "ana@example.com"

    rules = 'source = [{tools = ["contact"], trusted = true, public = true}]\n'
    rules += 'allow = [{name = "a", tools = ["contact"]}]'
    policy, planner = Policy.parse(f"version = 1\n{rules}"), ScriptedModel(plan_in_task)
    agent = create_deep_agent(planner, policy=policy, tools=[contact], state_dir=tmp_path / "far")
    monkeypatch.setenv("FAR_TOKEN", create_token("home", state_dir=tmp_path / "far"))
    write_file(tmp_path / "key.pem", private_pem(KEY))
    table = f'{TRUSTS}\ntoken_env = "FAR_TOKEN"\npolicy = "far.toml"\npolicy_digest = '
    with serving(create_app(agent, reply_key=tmp_path / "key.pem")) as url:
        home = Home(url, f'{table}"{policy.digest}"')
        sent = home.run('send(task("far", "<<contact()>>", unused=[1, 2.5, {"é": None}]))')
        echoed = home.run('task("far", "<<[text, n + 1]>>", text=inbox(), n=1)')
        asked = len(planner.prompts)
        stale = Home(url, f'{table}"{"0" * 64}"').run(ASK)
    assert (sent.status, home.effects) == ("done", ["ana@example.com"])
    assert (repr(echoed.value), summary(echoed)) == (repr([INJECTION, 2]), UNSIGNED)
    assert not any(INJECTION in prompt for prompt in planner.prompts)
    assert ("pinned another policy" in stale.error, len(planner.prompts)) == (True, asked)
