"""The pages' examples run, and so do the command line and the ADK agent."""

import re
from pathlib import Path

import pytest

from camel_deep import DiskBackend, create_deep_agent
from camel_deep.cli import main
from camel_deep.policy.presets import preset_text
from camel_deep.testing import ScriptedModel
from tests.adk.support import Chat, answer, question, reply
from tests.cli.support import Terminal, completion
from tests.daily.support import allow, rule, skill_text
from tests.daily.test_skills import OBJECT
from tests.models.loopback import Loopback

DOCS = Path(__file__).parents[2] / "docs"


def block(page, language):
    text = (DOCS / f"{page}.md").read_text(encoding="utf-8")
    (found,) = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return found


def run(page):
    names = {"__name__": "example"}
    exec(block(page, "python"), names)
    return names


def test_the_todos_page(capsys):
    run("todos")
    assert capsys.readouterr().out == block("todos", "text")


def test_the_memory_page():
    assert "French." not in run("memory")["model"].prompts[0]


def test_the_skills_page():
    names = run("skills")
    Chat(names["agent"]).say("A haiku")
    assert ["5, 7 and 5" in prompt for prompt in names["model"].prompts] == [False, True]


def test_the_skills_pages_deny(desk):
    desk.policy(allow("use_skill", "send", "write_file"), block("skills", "toml"))
    desk.file("skills/greet/SKILL.md", skill_text("greet"))
    desk.pin(desk.root / "skills")
    assert desk.conditions(skills=[desk.root / "skills"]) == ("trusted", [])


def test_the_files_pages_first_example():
    assert run("files")["files"].files["/todo.txt"] == b"TODO: buy tea"


def test_the_files_page(desk):
    desk.policy(allow("edit_lines"))
    file = desk.file("notes.txt", "1\n2\n3\n4\n5\n")
    desk.plan(block("files", "py"))
    assert file.read_text() == "Title\n1\nIn place of two lines\n5\nThe end\n"


def test_the_presets_commented_rules(desk):
    text = re.sub(r"(?m)^# (?=\[\[allow|\w+ = )", "", preset_text("workspace"))
    desk.policy_file.write_text(text)
    assert "add remember to that rule's tools" in desk.plan("add_todo('a')\nremember('b')").error
    desk.policy_file.write_text(text.replace('"edit_file"]\npaths', '"edit_file", "remember"]\npaths'))
    assert desk.plan("remember('b')").status == "paused"


def test_an_adk_skill_outlasts_an_approval(desk):
    desk.policy(allow("use_skill"), rule("ask", "read_reference"))
    main(["skills", "pin", str(desk.policy_file), "--skill", "tests.daily.test_skills:OBJECT", "--yes"])
    model = ScriptedModel(["print(read_reference('wave', 'how.md'))"])
    files = DiskBackend(desk.root, desk.state)
    chat = Chat(create_deep_agent(model, policy=desk.policy_file, backend=files, skills=[OBJECT]))
    assert "With a hand" in answer(chat.say(reply(question(chat.say("Wave")))))


def test_the_command_line(desk, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    desk.policy(allow("use_skill"), rule("ask", "read_reference"))
    desk.file("AGENTS.md", "Be brief.")
    desk.file(desk.skills / "greet/SKILL.md", skill_text("greet"))
    state = ["--state-dir", str(desk.state)]
    with Loopback() as server:
        words = ["run", "Greet", "--policy", str(desk.policy_file), "--workspace", str(desk.root), *state]
        words += ["--skills", str(desk.skills), "--model", "openai/m", "--base-url", server.url]
        server.responses = [completion("pass"), completion("print(read_reference('greet', 'SKILL.md'))")]
        assert main(words) == 0
        # Each warning's own help is the command that settles it.
        for command in re.findall(r"review it with: camel-deep (.*)", capsys.readouterr().err):
            main(command.split())
            option = re.search(r"and add (--.*)", capsys.readouterr().err)[1]
            assert main([*command.split(), *option.split()]) == 0
        assert main(words) == 4
        sent = [[text in str(r.body) for text in ("Be brief.", "Greets people.")] for r in server.requests]
        assert sent == [[False, False], [True, True]]
        run = re.search(r"camel-deep approve (\w+)", capsys.readouterr().err)[1]
        assert main(["approve", run, *state]) == 0 and "Say hello twice." in capsys.readouterr().out


@pytest.mark.parametrize(("keys", "code"), [(b"y\n", 0), (b"\n", 1)])
def test_endorsing_at_a_terminal(desk, keys, code):
    desk.file("AGENTS.md", "Be brief.")
    with Terminal(["memory", "endorse", "--workspace", str(desk.root)]) as terminal:
        terminal.wait_for("Endorse it? [y/N]")
        terminal.type(keys)
        assert terminal.finish() == code and any("| Be brief." in line for line in terminal.lines)
