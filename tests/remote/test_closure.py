"""A remote delegate counts in the closure, by its pinned policy or as unknown."""

import hashlib

import pytest

from camel_deep import Policy, PolicyError, UnsafeTeam, resume_run, run_plan
from camel_deep.audit.entries import load_run
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.replay import replay
from camel_deep.verify import Inconclusive, Rejected, Verified, verify
from tests.remote.peers import Home, policy_text

FETCHES = 'version = 1\nallow = [{ name = "web", tools = ["fetch_url"], hosts = ["*"] }]\n'
READS = 'version = 1\nallow = [{ name = "files", tools = ["read_file"] }]\n'
NO_LEAK = '[[implies]]\nwhen = ["reads:pii", "calls:fetch_url"]\ngives = "leak"\n[closure]\nforbid = ["leak"]'


def pinning(folder, remote, url="https://far.test", more=NO_LEAK, **options):
    (folder / "far.toml").write_text(remote)
    table = f'policy = "far.toml"\npolicy_digest = "{hashlib.sha256(remote.encode()).hexdigest()}"'
    (folder / "home.toml").write_text(policy_text(url, table, more=more, **options))
    return Policy.load(folder / "home.toml")


def test_an_unknown_delegate_is_inconclusive_and_nothing_starts(peer):
    home = Home(peer.url, more=NO_LEAK)
    assert isinstance(verify(home.policy), Inconclusive)
    with pytest.raises(UnsafeTeam, match="nothing says what the remote agent far can do"):
        home.run('task("far", "Hi")')
    assert peer.requests == []


def test_a_pinned_policy_gives_its_capabilities(tmp_path):
    assert "calls:read_file" in verify(pinning(tmp_path, READS)).capabilities["far (remote)"]
    assert isinstance(verify(pinning(tmp_path, READS)), Verified)
    rejected = verify(pinning(tmp_path, FETCHES))
    assert isinstance(rejected, Rejected)
    assert 'far (remote) has calls:fetch_url, by rule "web"' in str(rejected)


@pytest.mark.parametrize(("accepts", "verdict"), [('["pii"]', Rejected), ("[]", Verified)])
def test_a_class_that_is_sent_may_reach_any_tool_of_the_remote_agent(tmp_path, accepts, verdict):
    rule = ("allow", f'hosts = ["far.test"]\naccepts = {accepts}')
    policy = pinning(tmp_path, FETCHES, more='[closure]\nforbid = ["passes:pii:fetch_url"]', rule=rule)
    assert isinstance(verify(policy), verdict)


@pytest.mark.parametrize(("tool", "verdict"), [("post", Rejected), ("send", Verified)])
def test_a_class_that_it_reads_may_come_back_as_merely_private(tmp_path, tool, verdict):
    more = '[[allow]]\nname = "post"\ntools = ["post"]\ntrust = "any"\naccepts = ["private"]\n'
    more += f'[closure]\nforbid = ["passes:payroll:{tool}"]'
    policy = pinning(tmp_path, READS + 'source = [{ paths = ["/hr/**"], classes = ["payroll"] }]', more=more)
    assert isinstance(verify(policy), verdict)


def test_a_remote_agents_own_remote_delegates_are_unknown(tmp_path):
    assert isinstance(verify(pinning(tmp_path, policy_text("https://farther.test"))), Inconclusive)


def test_a_copy_that_has_changed_or_is_missing_is_refused(tmp_path):
    pinning(tmp_path, READS)
    (tmp_path / "far.toml").write_text(FETCHES)
    with pytest.raises(PolicyError, match="not the one that is pinned"):
        Policy.load(tmp_path / "home.toml")
    (tmp_path / "far.toml").unlink()
    with pytest.raises(PolicyError, match="cannot read the policy"):
        Policy.load(tmp_path / "home.toml")


def test_a_recorded_run_needs_no_copy_to_be_resumed_or_replayed(tmp_path, peer):
    policy, tools, state = pinning(tmp_path, READS, peer.url), Home(peer.url).tools, tmp_path / "state"
    paused = run_plan('pay(1)\ntask("far", "Hi")', policy=policy, tools=tools, state_dir=state)
    (tmp_path / "far.toml").unlink()
    answer = {"answer": "approve", "pending_id": paused.pending.id, "approver": "ana"}
    done = resume_run(paused.run, policy=Policy.parse(policy.text), state_dir=state, tools=tools, **answer)
    assert (
        done.value == replay(load_run(shared_journal(state, create=False), done.run)).result.value == "hello"
    )
