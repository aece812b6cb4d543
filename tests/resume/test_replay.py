"""A replay under another policy lists exactly the decisions that would change, or says what it left out."""

from inspect import Signature

import pytest

from camel_deep import Labeled, MemoryBackend, ResumeError, run_plan
from camel_deep.labels import CLEAN, Label, Origin, Part
from camel_deep.policy import ToolFacts
from camel_deep.runtime.recording.replay import replay
from camel_deep.tools.base import Tool
from tests.resume.support import Host, history
from tests.runtime.support import ANY_DATA, OPEN, allow, policy, trusted


def changes(host, result, *tables):
    found = replay(history(host.state, result.run), policy(*tables))
    return [(change.call, change.was, change.now) for change in found.changes], found.not_compared


def test_rules_counts_and_the_answer(state, office):
    host = Host(state, office.tools, policy(OPEN))
    result = host.run('send("a")\nsend("b")\npay(5)\nprint(secret())')
    stricter = [
        allow("send", "max_calls = 1"),
        allow("pay", kind="ask"),
        allow("secret"),
        "[answer]\naccepts = []",
    ]
    expected = [(2, "allow", "deny"), (3, "allow", "ask"), (None, "allow", "deny")]
    assert changes(host, result, *stricter) == (expected, [])
    assert changes(host, result, OPEN, "# the same rules") == ([], [])
    assert (office.sent, office.paid) == (["a", "b"], [5])


def test_a_denial_that_would_be_allowed(state, office):
    host = Host(state, office.tools, policy(allow("secret"), allow("send")))
    assert changes(host, host.run("send(secret())"), OPEN) == ([(2, "deny", "allow")], [])


def test_sources_relabel_results_and_keep_what_the_host_marked(state, office):
    def contact() -> dict:
        return {"name": "bo", "note": Labeled("x", classes=["pii"])}

    by_field = '[[source]]\ntools = ["contact"]\nfields = ["name", "note"]\ntrusted = true\npublic = true'
    host = Host(state, [*office.tools, contact], policy(OPEN, trusted("secret"), by_field))
    result = host.run('send(secret().upper())\nc = contact()\nsend(c["name"])\nsend(c["note"])')
    rules = [allow("secret"), allow("contact"), allow("send")]
    assert changes(host, result, *rules, by_field) == ([(2, "allow", "deny"), (5, "allow", "deny")], [])
    assert changes(host, result, *rules, trusted("secret", "contact")) == ([(5, "allow", "deny")], [])


def test_newly_declared_paths_are_judged(state, office):
    host = Host(state, office.tools, policy(OPEN))
    result = host.run('send("a", to="/keys/../keys/x")\nsend("a", to="/y")')
    tables = ['[tool.send]\npaths = ["to"]', '[[deny]]\nname = "keys"\npaths = ["/keys/**"]']
    assert changes(host, result, OPEN, *tables) == ([(1, "allow", "deny")], [])


def test_a_read_is_relabelled_and_a_listing_is_said_not_to_be(state, office):
    host = Host(state, office.tools, policy(OPEN), backend=MemoryBackend({"/hr/a.txt": "a"}))
    tables = [allow(tool, ANY_DATA) for tool in ("read_file", "grep")]
    tables += [
        allow("send", 'trust = "any"\naccepts = ["private"]'),
        '[[source]]\npaths = ["/hr/**"]\nclasses = ["pii"]',
    ]
    assert changes(host, host.run('send(read_file("/hr/a.txt"))'), *tables) == ([(2, "allow", "deny")], [])
    found, notes = changes(host, host.run('send(grep("a"))'), *tables)
    assert (found, "call 1 keep their recorded labels" in notes[0]) == ([], True)


@pytest.mark.parametrize(
    "source", ['send("other")\nprint(1)', "print(1)", 'send("a")\nprint(2)', 'send("a")\npay(1)']
)
def test_a_plan_that_does_not_repeat_the_record_is_reported(host, source):
    record = history(host.state, host.run('send("a")\nprint(1)').run)
    record.start.source = source
    with pytest.raises(ResumeError, match="does not repeat its record"):
        replay(record)


def test_a_paused_run_replays_as_far_as_it_went(host):
    paused = host.run("print(1)\npay(5)")
    assert replay(history(host.state, paused.run)).result.pending.id == paused.pending.id


def test_a_call_keeps_the_host_and_label_that_its_tool_added(state, monkeypatch):
    page = Label.of(Origin("page", classes=frozenset({"private"}))).selected
    click = Tool(  # A stand-in for a browser's tool.
        "click",
        "",
        Signature(),
        ToolFacts("click"),
        lambda _: Part(None, CLEAN),
        labels_itself=True,
        widen=lambda request, _: request._replace(hosts=("a.example",), conditions=page),
    )
    monkeypatch.setattr("camel_deep.runtime.toolbox.built_in_tools", lambda *_: [click])

    def rules(host="a.example", accepts='"private"', trust="any"):
        return policy(allow("click", f'hosts = ["{host}"]', f'trust = "{trust}"', f"accepts = [{accepts}]"))

    recorded = history(state, run_plan("click()", policy=rules(), state_dir=state).run)
    others = (rules(trust="chosen"), rules(host="b.example"), rules(accepts=""))
    assert [len(replay(recorded, other).changes) for other in others] == [0, 1, 1]
