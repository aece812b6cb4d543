"""A service's records in format 1 must stay usable. If this fails, fix the code and leave the sample."""

import json
import shutil
import time
from pathlib import Path

import pytest

from camel_deep import Policy
from tests.serve.support import SESSIONS, Client, Office, state_of

SAMPLE = Path(__file__).parent / "sample-1"
KNOWN = json.loads((SAMPLE / "known.json").read_text())


@pytest.fixture
def office(tmp_path, monkeypatch):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    state = tmp_path / "state"
    for secret in [*(state / "keys").iterdir(), state / "tokens.json"]:
        secret.chmod(0o600)  # Git does not keep the mode.
    # The clock goes on from when cy's token ran out, while the question is still open.
    (expiry,) = filter(
        None, (t["expires"] for t in json.loads((state / "tokens.json").read_text())["tokens"])
    )
    now, since = time.time, time.time() - expiry
    monkeypatch.setattr(time, "time", lambda: now() - since)
    office = Office(state)
    office.policy = Policy.load(tmp_path / "policy.toml")
    with office.open():
        yield office


def test_its_tokens_keep_their_rights_and_expiry(office):
    answers = [Client(office, KNOWN[name]).get("/approvals").status_code for name in ("ann", "bo", "cy")]
    assert answers == [403, 200, 401]


def test_its_tasks_and_sessions_are_as_they_were_left(office):
    ann = Client(office, KNOWN["ann"])
    states = [state_of(ann.settled(KNOWN[name])) for name in ("done", "paused", "cancelled")]
    assert states == ["COMPLETED", "INPUT_REQUIRED", "CANCELED"]
    assert [ann.get(f"{SESSIONS}/{KNOWN[name]}").status_code for name in ("session", "deleted")] == [200, 404]
    later = ann.task("total + 1", contextId=KNOWN["session"])
    assert later["artifacts"][0]["parts"][0]["text"].strip() == "43"


def test_its_question_can_be_approved(office):
    ann, bo = Client(office, KNOWN["ann"]), Client(office, KNOWN["bo"])
    (question,) = bo.get("/approvals").json()
    bo.post(f"/approvals/{KNOWN['paused']}", {"id": question["id"], "answer": "approve"}).raise_for_status()
    assert state_of(ann.settled(KNOWN["paused"])) == "COMPLETED" and office.paid == [5]
