import pytest

from camel_deep import CompositeBackend, DiskBackend, Labeled, MemoryBackend, create_deep_agent, resume_run
from camel_deep.cli import main
from camel_deep.testing import ScriptedModel
from tests.daily.support import FILES, allow, rule, source

MEMORY = {"memory": ["./AGENTS.md"]}
TRUSTED = source("/AGENTS.md", "trusted = true")
ALL = allow("send", "remember", *FILES)
NOTE = "Sign as Zoë"


def test_what_is_remembered_reaches_the_next_planner(desk):
    desk.policy(ALL, TRUSTED)
    assert desk.task(f"remember('{NOTE}')\nremember('a\\nb')", **MEMORY).status == "done"
    assert NOTE not in desk.prompts[0]
    desk.task("pass", **MEMORY)
    assert f"## /AGENTS.md\n- {NOTE}\n- a\n  b" in desk.prompts[0] and not desk.warnings


def test_remember_is_gated_and_writes_only_memory(desk):
    desk.policy(allow("remember", more=""), TRUSTED)
    assert desk.plan("remember(x)", inputs={"x": "a"}).status == "denied"
    assert desk.plan("remember('a', path='/b.md')").status == "failed"
    desk.policy(ALL, TRUSTED)
    assert "is trusted" in desk.plan("if x: remember('a')", inputs={"x": "a"}).error
    assert not list(desk.root.iterdir())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_any_editor_is_read_and_extended(desk, encoding):
    desk.policy(ALL, TRUSTED)
    file = desk.file("AGENTS.md", f"# Notes\r\n{NOTE}".encode(encoding))
    desk.task("remember('é')", **MEMORY)
    assert f"/AGENTS.md\n# Notes\n{NOTE}" in desk.prompts[0]
    assert file.read_bytes() == f"# Notes\r\n{NOTE}\r\n- é\r\n".encode(encoding)


def test_classes_become_conditions_and_the_warning_says_what_to_write(desk):
    desk.file("AGENTS.md", NOTE)
    desk.policy(allow("send", more=""), TRUSTED)
    assert desk.task("send('x')", "pass", **MEMORY).status == "denied"
    assert '"allow-send"' in desk.warnings[0] and "public = true" in desk.warnings[0]
    desk.policy(allow("send", more=""), source("/AGENTS.md", "trusted = true\npublic = true"))
    assert (desk.task("send('x')", **MEMORY).status, desk.warnings) == ("done", [])


def test_readers_become_conditions(desk):
    desk.file("AGENTS.md", NOTE)
    desk.policy(
        allow("send") + "args.text.reader = true", source("/AGENTS.md", 'trusted = true\nreaders = ["a"]')
    )
    desk.task("send('a')\nsend('b')", "pass", **MEMORY)
    assert desk.sent == ["a"]


def test_a_model_that_may_not_read_the_memory_is_not_asked(desk):
    desk.file("AGENTS.md", NOTE)
    desk.policy(ALL, TRUSTED, '[[model]]\nnames = ["*"]')
    assert (desk.task("pass", **MEMORY).status, desk.prompts) == ("denied", [])


def test_endorsing_admits_exactly_those_bytes(desk, capsys):
    desk.policy(ALL)
    file = desk.file("AGENTS.md", f"{NOTE}\x1b[2J\u202e\nsha256 0")
    assert desk.conditions(**MEMORY) == ("trusted", [])
    assert NOTE not in desk.prompts[0] and "camel-deep memory endorse /AGENTS.md" in desk.warnings[0]
    assert desk.memory("endorse") == desk.memory("endorse", "--sha256", "0" * 64) == 1
    assert f"| {NOTE}\\x1b[2J\\u202e\n| sha256 0\n" in capsys.readouterr().out
    desk.endorse()
    assert desk.conditions(**MEMORY) == ("trusted", ["private"]) and NOTE in desk.prompts[0]
    file.write_bytes(file.read_bytes() + b" ")
    assert desk.conditions(**MEMORY) == ("chosen", ["private"]) and NOTE not in desk.prompts[0]
    assert "has changed since it was endorsed" in desk.warnings[0]
    file.unlink()
    assert desk.conditions(**MEMORY) == ("chosen", ["private"])
    assert [desk.memory("revoke") for _ in "12"] == [0, 2]
    assert desk.conditions(**MEMORY) == ("trusted", [])
    file.write_text("new")
    capsys.readouterr()
    desk.memory("show")
    *_, endorsed, revoked, state = capsys.readouterr().out.splitlines()
    assert " endorsed " in endorsed and revoked.endswith(" revoked") and "not endorsed" in state
    assert main(["audit", "verify", "--state-dir", str(desk.state)]) == 0


def test_endorsing_keeps_classes_and_lets_a_trusted_file_grow_again(desk):
    desk.policy(ALL, TRUSTED)
    desk.plan("remember(x)", inputs={"x": Labeled(NOTE, classes=["pii"])})
    assert desk.conditions(**MEMORY) == ("trusted", ["pii", "private"]) and NOTE not in desk.prompts[0]
    desk.endorse()
    desk.plan("remember('More')")
    assert desk.conditions(**MEMORY) == ("trusted", ["pii", "private"])
    assert f"{NOTE}\n- More" in desk.prompts[0]


def test_a_routed_file_is_endorsed_in_its_own_folder(desk):
    desk.policy(ALL)
    desk.file("AGENTS.md", NOTE)
    desk.endorse()
    backend = CompositeBackend(MemoryBackend(), {"/memories": DiskBackend(desk.root, desk.state)})
    desk.task("pass", backend=backend, memory=["/memories/AGENTS.md"])
    assert NOTE in desk.prompts[0]


def test_a_missing_file_costs_nothing_unless_a_secret_could_have_made_it(desk):
    desk.policy(allow("send", "read_file"), allow("write_file", more=""), source("/**", "trusted = true"))
    assert desk.conditions(**MEMORY) == ("trusted", [])
    desk.policy(ALL, source("/**", "trusted = true"))
    assert desk.conditions(**MEMORY) == ("trusted", ["private"])


@pytest.mark.parametrize("tools", [(), ("read_file",)])
def test_a_deny_hides_even_an_endorsed_file(desk, tools):
    desk.policy(ALL, TRUSTED, rule("deny", *tools, more='paths = ["/agents.md"]'))
    desk.file("AGENTS.md", NOTE)
    desk.endorse()
    desk.task("pass", **MEMORY)
    assert NOTE not in desk.prompts[0] and "keeps it from being read" in desk.warnings[0]


@pytest.mark.parametrize(
    ("content", "words"), [(b"\0\1\2", "not text"), (b"a" * 200_001, "200,000")], ids=range(2)
)
def test_a_file_that_cannot_be_used_is_skipped(desk, content, words):
    desk.policy(ALL, TRUSTED)
    desk.file("AGENTS.md", content)
    assert desk.task("pass", **MEMORY).status == "done" and words in desk.warnings[0]


def test_a_warning_is_subject_to_the_answer_table(desk):
    desk.policy(ALL, "[answer]\naccepts = []")
    desk.file("AGENTS.md", NOTE)
    assert (desk.task("pass", **MEMORY).status, desk.warnings) == ("done", [])


def test_resume_and_replay_see_what_the_planner_saw(desk):
    desk.policy(rule("ask", "send"), allow("remember"), TRUSTED, source("/b.md", "trusted = true"))
    file = desk.file("b.md", NOTE)
    paused = desk.task("send('x')\n1 / 0", memory=["/b.md"])
    file.write_text("Changed")
    model = ScriptedModel(["remember('Later')"])
    answer = {"answer": "approve", "pending_id": paused.pending.id, "approver": "ann"}
    result = resume_run(paused.run, model=model, **answer, **desk.options())
    assert NOTE in model.prompts[0] and "Changed" not in model.prompts[0]
    assert file.read_text() == "Changed\n- Later\n"
    assert result.status == desk.replayed(result).status == "done"
    assert desk.history(result).calls[-1].conditions.classes == {"private"}


@pytest.mark.parametrize(
    ("memory", "error"), [("/AGENTS.md", TypeError), ([1], TypeError), (["../a"], ValueError)]
)
def test_a_mistake_is_found_when_the_agent_is_made(desk, memory, error):
    desk.policy(ALL)
    with pytest.raises(error, match="memory"):
        create_deep_agent(ScriptedModel(), policy=desk.policy_file, memory=memory)


def test_a_class_stored_with_memory_is_held_to_the_closure(desk):
    desk.policy(allow("remember", "send"))
    desk.plan("remember(note)", inputs={"note": Labeled(NOTE, classes=["secret"])})
    desk.endorse()
    assert desk.task("send('x')", **MEMORY).status == "done" and NOTE in desk.prompts[0]
    desk.policy(allow("send"), '[closure]\nforbid = ["reads:secret"]')
    result = desk.task("send('y')", **MEMORY)
    assert (result.status, desk.prompts, desk.sent) == ("denied", [], ["x"])
    assert "The planner's memory is denied" in result.error
