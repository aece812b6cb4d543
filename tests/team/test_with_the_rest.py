"""Where delegation meets verification, retries and the command line."""

import asyncio
import json

import pytest

from camel_deep import Policy, create_deep_agent, run_plan
from camel_deep.cli import main
from camel_deep.cli.report import _place_of
from camel_deep.runtime.loop import run_task
from camel_deep.testing import ScriptedModel
from camel_deep.verify import UnsafeTeam
from tests.team.support import Office, fan

NEVER_LOADED = 'version = 1\n[[allow]]\ntools = ["%s"]\n[closure]\nforbid = ["calls:post"]\n'


def test_a_run_refuses_what_verify_does_though_the_tool_is_not_loaded(tmp_path, monkeypatch, capsys):
    policy = Policy.parse(NEVER_LOADED % "post")
    with pytest.raises(UnsafeTeam, match="calls:post"):
        run_plan("1", policy=policy)
    with pytest.raises(UnsafeTeam, match="calls:post"):
        create_deep_agent(policy=policy, model=ScriptedModel(lambda request: "1"))
    (tmp_path / "workspace").mkdir()
    monkeypatch.chdir(tmp_path / "workspace")
    monkeypatch.setattr("sys.stdin", None)
    (tmp_path / "policy.toml").write_text(policy.text)
    (tmp_path / "job.plan").write_text("print(1)")
    assert main(["run", "--plan", "../job.plan", "--policy", "../policy.toml", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["status"] == "rejected"


def test_a_glob_counts_only_the_tools_that_are_loaded():
    assert run_plan("1", policy=Policy.parse(NEVER_LOADED % "p*")).status == "done"


LIKE_THE_SHELL = """
version = 1
[sandbox]
mounts = { "/src" = "ro" }
[[allow]]
tools = ["execute"]
trust = "any"
[[allow]]
tools = ["news"]
[[source]]
tools = ["news"]
public = true
[closure]
forbid = ["%s:execute"]
"""


@pytest.mark.parametrize("kind", ["calls", "steered"])
def test_a_hosts_tool_that_is_taken_for_a_built_in_one_is_still_held_to_the_closure(kind):
    """No real command could run under this rule, which does not accept the mount's class."""
    ran = []

    def news() -> str:
        return "x"

    def execute(command: str) -> None:
        ran.append(command)

    result = run_plan("execute(news())", policy=Policy.parse(LIKE_THE_SHELL % kind), tools=[news, execute])
    assert (result.status, ran) == ("denied", [])
    assert f"{kind}:execute" in result.error


TOKENS = """
[[allow]]
tools = ["token"]
agents = ["main"]
[[allow]]
tools = ["token"]
trust = "any"
accepts = ["*"]
args.who = { one_of = ["guest"] }
"""


@pytest.mark.parametrize(("who", "status", "value"), [("admin", "denied", None), ("guest", "done", "guest")])
def test_a_completed_write_gives_another_agent_only_what_its_rules_would(who, status, value):
    made, call = [], f"token({who!r})"

    def token(who: str) -> str:
        made.append(who)
        return who

    office = Office({"Go": [f"{call}\n1 / 0", "fixer('Get')"], "Get": call}, TOKENS)
    result = asyncio.run(run_task("Go", **office.given | {"tools": [token]}))
    assert (result.status, result.value, made) == (status, value, [who])


def test_a_completed_task_gives_no_result_to_an_agent_without_that_delegate():
    call = "task('fixer', 'Tell')"
    office = Office({"Go": [f"{call}\n1 / 0", "helper('Get')"], "Get": call, "Tell": "'told'"})
    assert asyncio.run(run_task("Go", **office.given)).status == "denied"


def test_the_root_as_its_own_delegate_needs_a_model_too():
    policy = Policy.parse('version = 1\n[[allow]]\ntools = ["task"]\n[agent.main]\ndelegates = ["main"]')
    result = run_plan("task('main', 'Go')", policy=policy)
    assert result.status == "rejected" and "needs a model" in result.error


@pytest.mark.parametrize("selector", ['tools = ["read_file"]', 'tools = ["read_*"]', ""])
def test_an_attachment_has_the_classes_of_every_source_that_read_file_has(selector):
    def send(file: str) -> None:
        pass

    text = f'version = 1\n[[source]]\n{selector}\nclasses = ["pii"]\n[tool.send]\npaths = ["file"]\n'
    policy = Policy.parse(text + '[[allow]]\ntools = ["send"]')
    assert run_plan("send('/a')", policy=policy, tools=[send]).status == "denied"


def test_a_question_after_a_crash_is_listed_under_its_own_call(tmp_path):
    office = Office({"A": "wait('a')", "B": "wait('b')"}, state=tmp_path)
    first = office.resume_after_crash(fan("A", "B"))
    for paused in (first, office.answer(first, "skip")):
        assert paused.calls[_place_of(paused.pending, paused.calls)].args == paused.pending.args
