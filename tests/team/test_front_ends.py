"""A team behind the ADK agent, the command line and the docs page."""

import json
import re
from pathlib import Path

import pytest

from camel_deep import create_deep_agent
from camel_deep.cli import main
from tests.adk.support import Chat, facts, question, reply
from tests.cli.support import completion
from tests.models.loopback import Loopback
from tests.team.support import Office

ROOT = Path(__file__).parents[2]
POLICY = """
version = 1
[agent.main]
tools = ["task"]
delegates = ["note-taker"]
[agent.note-taker]
prompt = "Keep it short."
model = "openai/small"
tools = ["write_file"]
[[allow]]
tools = ["task"]
[[ask]]
tools = ["write_file"]
"""


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    (tmp_path / "workspace").mkdir()
    monkeypatch.chdir(tmp_path / "workspace")
    monkeypatch.setattr("sys.stdin", None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return lambda *arguments: (main(arguments), *capsys.readouterr())


def test_the_agent_asks_its_user_about_a_childs_call():
    scripts = {
        "Root": "print(parallel([subtask('own', 'A'), subtask('own', 'B')]))",
        "A": "pay('a')\n1",
        "B": "2",
    }
    office = Office(scripts, team="")
    chat = Chat(create_deep_agent(**office.given, subagents=[{"name": "own", "description": "Pays bills."}]))
    first = chat.say("Root")
    assert "Pays bills." in office.model.prompts[0] and "general_purpose" in office.model.prompts[0]
    second = chat.say(reply(question(first)))
    assert (facts(second[-1])["output"], office.done, len(office.model.requests)) == (
        "[1, 2]",
        [("pay", "a")],
        3,
    )
    calls = {call.id for event in first + second for call in event.get_function_calls()}
    assert {response.id for event in first + second for response in event.get_function_responses()} <= calls


def test_the_command_line_runs_approves_shows_and_replays_a_team(cli):
    Path("policy.toml").write_text(POLICY)
    Path("job.plan").write_text('print(note_taker("Save it", text="hi"))')
    with Loopback() as server:
        server.responses = [completion('write_file("/a.txt", text)\n"saved"')]
        start = ("run", "--plan", "job.plan", "--policy", "policy.toml", "--json")
        code, out, err = cli(*start, "--model", "openai/large", "--base-url", server.url)
        paused = json.loads(out)
        assert (code, paused["calls"][1]["agent"], paused["calls"][1]["task"]) == (4, "note-taker", 1), err
        assert "Plan of note-taker" in err
        run = paused["run"]
        assert "Delegated" in cli("show", run)[1]
        assert cli("approve", run)[:2] == (0, "saved\n")
        (request,) = server.requests
    assert request.body["model"] == "small" and "Keep it short." in json.dumps(request.body)
    assert Path("a.txt").read_text() == "hi"
    assert "Plan 2, by note-taker for call 1" in cli("show", run)[1]
    assert [call["agent"] for call in json.loads(cli("show", run, "--json")[1])["calls"]] == [
        "main",
        "note-taker",
    ]
    assert (
        cli("show", run, "--html", "page.html")[0] == 0 and "by note-taker" in Path("page.html").read_text()
    )
    assert cli("replay", run)[:2] == (0, "saved\n")
    Path("other.toml").write_text(POLICY.replace("[[ask]]\n", '[[ask]]\nagents = ["main"]\n'))
    assert "call 2, write_file on line 1: ask" in cli("replay", run, "--policy", "other.toml")[1]
    assert cli("audit", "verify")[0] == 0


def test_the_command_line_refuses_an_unsafe_team(cli):
    Path("job.plan").write_text("print(1)")
    code, out, _ = cli(
        "run", "--plan", "job.plan", "--policy", str(ROOT / "examples/team/policy.toml"), "--json"
    )
    assert (code, json.loads(out)["status"], json.loads(out)["output"]) == (1, "rejected", "")


def test_the_page_prints_what_it_shows(capsys):
    page = (ROOT / "docs" / "subagents.md").read_text(encoding="utf-8")
    code, shown = (re.findall(rf"^```{kind}\n(.*?)^```", page, re.M | re.S) for kind in ("python", "text"))
    exec("\n".join(code), {"__name__": "example"})
    assert capsys.readouterr().out == "".join(shown)
