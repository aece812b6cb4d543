"""What format 1 stored stays usable, and a later format is refused. Fix the code, and leave the sample."""

import shutil
from pathlib import Path

import pytest

from camel_deep import JournalError, PolicyError, resume_run
from camel_deep.cli import main
from camel_deep.runtime.guidance import briefing, endorsements
from camel_deep.testing import ScriptedModel
from tests.daily.sample import at_a_fixed_place
from tests.daily.support import rule, source

SAMPLE = Path(__file__).parent / "sample-1"


@pytest.fixture
def sample(desk):
    shutil.copytree(SAMPLE, desk.home, dirs_exist_ok=True)
    for key in (desk.state / "keys").iterdir():
        key.chmod(0o600)  # Git does not keep the mode.
    return desk


def test_the_samples_endorsement_holds(sample, capsys):
    with at_a_fixed_place():
        sample.task("pass", memory=["/AGENTS.md"])
        assert sample.memory("show") == 0
    shown = capsys.readouterr().out
    assert "Be brief." in sample.prompts[0] and (shown.count("endorsed "), shown.count("revoked")) == (2, 1)
    assert main(["audit", "verify", "--state-dir", str(sample.state)]) == 0


def test_the_samples_pin_holds(sample):
    result = sample.task("use_skill('greet')", "read_reference('greet', 'words.txt')", skills=[sample.skills])
    assert (result.answer.strip(), sample.warnings) == ("Bonjour", [])
    assert "Say hello twice." in sample.prompts[1]


def test_the_samples_todos_are_read_and_written_back_as_they_were(sample):
    before = (sample.root / "todo.md").read_text()
    todos = sample.plan("add_todo('New')\n[list(todo.values()) for todo in read_todos()]").value
    assert todos == [
        [1, "Call `Ana`\n\u202e", "completed", "high", "work"],
        [3, "C:\\milk", "in_progress", "low", ""],
        [5, "New", "pending", "medium", ""],
    ]
    after = before.replace("last id 4", "last id 5") + "- [ ] 5. `New` (medium)\n"
    assert (sample.root / "todo.md").read_text() == after


def test_a_later_endorsement_is_neither_believed_nor_overwritten(desk, monkeypatch, capsys):
    desk.policy()
    desk.file("AGENTS.md", "Be brief.")
    with monkeypatch.context() as later:
        later.setattr(endorsements, "VERSION", 2)
        desk.endorse()
    with pytest.raises(JournalError, match="newer camel-deep"):
        desk.task("pass", memory=["/AGENTS.md"])
    assert desk.memory("revoke") == 1 and "newer camel-deep" in capsys.readouterr().err


def test_a_run_with_a_later_briefing_is_not_resumed(desk, monkeypatch):
    desk.policy(source("/AGENTS.md", "trusted = true"), rule("ask", "send"))
    desk.file("AGENTS.md", "Be brief.")
    with monkeypatch.context() as later:
        later.setattr(briefing, "VERSION", 2)
        paused = desk.task("send('x')", memory=["/AGENTS.md"])
    answer = {"answer": "approve", "pending_id": paused.pending.id, "approver": "ann"}
    with pytest.raises(JournalError, match="newer camel-deep"):
        resume_run(paused.run, model=ScriptedModel(), **answer, **desk.options())
    assert desk.sent == []


def test_later_pins_are_refused(sample):
    pins = sample.home / "policy.toml.skills"
    pins.write_text(text := pins.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(PolicyError, match=r"this release|newer camel-deep"):
        sample.task("pass", skills=[sample.skills])
    assert sample.pin() == 2 and pins.read_text() == text


@pytest.mark.parametrize("rest", ["2, last id 0", "2, next id 7, owner ann", "10"])
def test_a_later_todo_list_is_left_alone_whatever_its_header_has(sample, rest):
    file = sample.file("todo.md", text := f"<!-- camel-deep todos, version {rest} -->\n")
    assert "upgrade" in sample.plan("add_todo('a')").error and file.read_text() == text
