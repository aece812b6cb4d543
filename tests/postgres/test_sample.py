"""A shared journal in format 1 must stay usable. If this fails, fix the code and leave the sample."""

import json
import shutil
import time
from pathlib import Path

import pytest

from camel_deep import Policy
from camel_deep.audit.entries import load_run
from camel_deep.audit.journal import Journal
from camel_deep.state import SIGNING_KEY_VARIABLE, STORAGE_KEY_VARIABLE
from tests.ledger.support import Office
from tests.postgres.support import query

SAMPLE = Path(__file__).parent / "sample-1"
RUNS = json.loads((SAMPLE / "runs.json").read_text())
VERIFY = ("audit", "verify", "--public-key", SAMPLE / "journal.pub")


@pytest.fixture(autouse=True)
def _loaded(database, tmp_path, monkeypatch):
    query(database, (SAMPLE / "postgres.sql").read_text())
    for variable, name in {SIGNING_KEY_VARIABLE: "signing.pem", STORAGE_KEY_VARIABLE: "storage.key"}.items():
        key = Path(shutil.copy(SAMPLE / name, tmp_path))
        key.chmod(0o600)  # Git does not keep the mode.
        monkeypatch.setenv(variable, str(key))


def test_it_verifies_and_its_runs_are_shown_and_replayed(cli):
    record = json.loads(cli(*VERIFY, "--json").stdout)
    assert (record["status"], record["runs"], record["erased"]) == ("verified", 2, 1)
    paused, erased = (cli("show", RUNS[name]).stdout for name in ("paused", "erased"))
    assert ("INV-2" in paused, "pay" in erased, "INV-1" in erased) == (True, True, False)
    assert cli("replay", RUNS["paused"]).returncode == 0


def test_a_new_worker_keeps_to_its_ledger_and_approves_its_paused_run(cli, tmp_path, monkeypatch):
    office = Office(tmp_path / "state")
    with Journal(office.state) as journal:
        paused = load_run(journal, RUNS["paused"])
    monkeypatch.setattr(time, "time", lambda: paused.question.time)
    office.options["policy"] = Policy.parse(paused.start.policy_text)
    assert [office.verdicts(f"pay({call})") for call in ("'inv 1', 1", "3, 41")] == [["ask"], ["ask"]]
    result = office.resume(paused.run, answer="approve", pending_id=paused.question.id, approver="ana")
    assert (result.status, office.paid) == ("done", [("INV-2", 500)])
    assert cli(*VERIFY).returncode == 0
