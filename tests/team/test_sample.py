"""A team's runs in format 1 must stay usable. If this fails, fix the code and leave the sample."""

import json
import shutil
import time
from pathlib import Path

import pytest

from camel_deep import Policy, resume_run
from camel_deep.audit.verify import verify
from camel_deep.cli import main
from camel_deep.labels import Trust
from camel_deep.runtime.recording.replay import replay
from camel_deep.runtime.remote.replies import REPLY_KEY, Asked, read_reply
from tests.team.support import Office

SAMPLE = Path(__file__).parent / "sample-1"
RUNS = json.loads((SAMPLE / "runs.json").read_text())


@pytest.fixture
def office(tmp_path):
    shutil.copytree(SAMPLE / "state", tmp_path / "state")
    for key in (tmp_path / "state" / "keys").iterdir():
        key.chmod(0o600)  # Git does not keep the mode.
    return Office(state=tmp_path / "state")


@pytest.mark.parametrize(
    ("name", "kind", "status", "value"),
    [
        ("crashed", "turn", "paused", None),
        ("paused", "skipped", "paused", None),
        ("remote", "result", "done", "ana@example.com"),
        ("workers", "handback", "done", 2),
    ],
)
def test_each_run_is_shown_and_replayed(office, name, kind, status, value):
    history = office.history(RUNS[name])
    assert kind in {entry.kind for entry in history.entries}
    result = replay(history).result
    assert (result.status, result.value) == (status, value)
    assert main(["show", RUNS[name], "--state-dir", str(office.state)]) == 0


@pytest.mark.parametrize(
    ("name", "answers", "effects"),
    [("paused", ["approve"], [("pay", "ann@example.com")]), ("crashed", ["skip", "skip"], [])],
)
def test_a_run_that_waits_can_be_answered(office, name, answers, effects, monkeypatch):
    history = office.history(RUNS[name])
    monkeypatch.setattr(time, "time", lambda: history.question.time + 60)  # The request has long expired.
    office.policy = Policy.parse(history.start.policy_text)
    result = resume_run(history.run, **office.given)
    for answer in answers:
        result = office.answer(result, answer)
    assert (result.status, result.value, office.done) == ("done", [1, 2], effects)
    verify(office.state)


def test_its_signed_reply_keeps_its_label_and_a_later_version_gets_none():
    said = json.loads((SAMPLE / "reply.json").read_text())
    asked = Asked("Look it up.", {"n": 1, "text": "é"}, "nonce")
    stated = read_reply(said[REPLY_KEY], asked, [said["key"]])
    assert stated.value == "found"
    assert (stated.label.trust, stated.label.classes, stated.label.readers) == (
        Trust.CHOSEN,
        {"pii"},
        {"ana"},
    )
    assert read_reply(said[REPLY_KEY] | {"version": 2}, asked, [said["key"]]) is None
