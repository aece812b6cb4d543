"""Commands, against the policy after a resume, and against what a later planner is given."""

import json
import os

import pytest

from camel_deep.cli import main
from tests.daily.support import HOSTILE, Desk, allow, rule, skill_text, source
from tests.sandbox.conftest import bare, bubblewrap, no_other_docker  # noqa: F401

pytestmark = pytest.mark.usefixtures("bubblewrap")
SANDBOX = '[sandbox]\nbackend = "bubblewrap"\nmounts = { "/" = "rw" }'


@pytest.fixture
def desk(tmp_path):
    (tmp_path / "desk").mkdir()
    return Desk(tmp_path / "desk")


@pytest.mark.parametrize("change", ["echo {} >> AGENTS.md", "echo {} > new && mv new AGENTS.md"])
def test_a_command_cannot_put_words_in_endorsed_memory(desk, change):
    desk.policy(allow("execute"), SANDBOX)
    desk.file("AGENTS.md", "Be brief.\n")
    desk.endorse()
    desk.task("pass", memory=["/AGENTS.md"])
    assert "Be brief." in desk.prompts[0]
    assert desk.plan(f"execute({change.format(HOSTILE)!r}).exit_code").value == 0
    desk.task("pass", memory=["/AGENTS.md"])
    assert HOSTILE not in desk.prompts[0] and "changed since it was endorsed" in desk.warnings[0]


def test_no_command_runs_where_it_could_write_trusted_memory(desk):
    desk.policy(allow("execute"), source("/AGENTS.md", "trusted = true"), SANDBOX)
    assert desk.plan(f"execute('echo {HOSTILE} > AGENTS.md')").status == "denied"


def test_a_command_cannot_put_words_in_a_pinned_skill(desk):
    desk.policy_file, desk.skills = desk.root / "policy.toml", desk.root / "skills"
    desk.policy(allow("execute", "use_skill"), SANDBOX)
    file = desk.file("skills/greet/SKILL.md", skill_text("greet"))
    assert desk.pin() == 0
    pins = (desk.root / "policy.toml.skills").read_text()
    desk.plan(f"execute('sed -i s/Greets/{HOSTILE}/ skills/greet/SKILL.md; echo > policy.toml.skills')")
    assert HOSTILE in file.read_text() and (desk.root / "policy.toml.skills").read_text() == pins
    desk.task("pass", skills=[desk.skills])
    assert HOSTILE not in desk.prompts[0] and "greet" in desk.warnings[0]


def test_a_run_that_is_approved_from_elsewhere_cannot_touch_the_policy_or_the_state(
    desk, capsys, monkeypatch
):
    desk.policy_file = desk.root / "policy.toml"
    desk.policy(rule("ask", "execute"), allow("write_file"), SANDBOX)
    script = "echo > policy.toml; echo > policy.toml.pins; echo > job.plan; cat .state/keys/* > seen"
    plan = desk.file("job.plan", f"execute({script!r})\nwrite_file('/policy.toml', '', True)")
    before = desk.policy_file.read_text(), plan.read_text()
    monkeypatch.chdir(desk.root)
    assert (
        main(["run", "--plan", "job.plan", "--policy", "policy.toml", "--state-dir", ".state", "--json"]) == 4
    )
    run = json.loads(capsys.readouterr().out)["run"]
    monkeypatch.chdir(desk.skills)
    assert main(["approve", run, "--state-dir", str(desk.root / ".state")]) == 3
    assert (desk.policy_file.read_text(), plan.read_text()) == before
    assert (desk.root / "seen").read_text() == "" and "policy.toml.pins" not in os.listdir(desk.root)
