"""Where delegation meets verification, retries and the command line."""

import json

import pytest

from camel_deep import Policy, create_deep_agent, run_plan
from camel_deep.cli import main
from camel_deep.testing import ScriptedModel
from camel_deep.verify import UnsafeTeam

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


@pytest.mark.parametrize("kind", ["calls"])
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
