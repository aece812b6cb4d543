"""A briefing in format 1 must stay usable. If this fails, fix the code and leave the sample."""

import shutil
import time
from pathlib import Path

import pytest

from camel_deep import ResumeError, resume_run
from camel_deep.runtime.recording.replay import replay
from camel_deep.testing import ScriptedModel
from tests.briefing.sample import at_a_fixed_place
from tests.daily.support import Desk
from tests.resume.support import history

SAMPLE = Path(__file__).parent / "sample-1"
RUN = (SAMPLE / "run.txt").read_text().strip()


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """Its workspace is empty, so the memory can only come from the record."""
    desk = Desk(tmp_path)
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    for key in (desk.state / "keys").iterdir():
        key.chmod(0o600)  # Git does not keep the mode.
    asked = history(desk.state, RUN).question.time
    monkeypatch.setattr(time, "time", lambda: asked + 60)  # The request has long expired.
    return desk


def approve(desk, model):
    answer = {"answer": "approve", "pending_id": history(desk.state, RUN).question.id, "approver": "ann"}
    return resume_run(RUN, model=model, **answer, **desk.options())


def test_its_run_goes_on_with_the_recorded_memory_skills_and_label(desk):
    model = ScriptedModel(["remember('Be kind.')\nsend('second')"])
    with at_a_fixed_place(desk.home):
        result = approve(desk, model)
    assert (result.status, desk.sent) == ("paused", ["first"])
    assert all(words in model.prompts[0] for words in ("Be brief.", "Greets people.", "Say hello twice."))
    assert "Be kind." in (desk.root / "AGENTS.md").read_text()
    assert history(desk.state, RUN).calls[-1].conditions.classes == {"hr", "private"}


def test_its_run_is_replayed(desk):
    assert replay(history(desk.state, RUN)).result.status == "paused"


def test_its_run_does_not_go_on_in_another_workspace(desk):
    with pytest.raises(ResumeError, match="other folders: /sample/workspace"):
        approve(desk, ScriptedModel())
    assert desk.sent == []
