"""A ledger in format 1 must stay usable. If this fails, fix the code and leave the sample."""

import shutil
import time
from pathlib import Path

import pytest

from camel_deep import Policy, ResumeError, queued_calls
from tests.ledger.sample import QUEUES
from tests.ledger.support import Office


@pytest.fixture
def office(state, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "sample-1", tmp_path, dirs_exist_ok=True)
    for key in (state / "keys").iterdir():
        key.chmod(0o600)  # Git does not keep the mode.
    then = queued_calls(state)[0].queued.timestamp()
    monkeypatch.setattr(time, "time", lambda: then)
    office = Office(state)
    office.options["policy"] = Policy.load(tmp_path / "policy.toml")
    return office


def test_its_budget_and_once_per_are_still_used(office, cli):
    assert cli("budgets").stdout.split()[-3:] == ["60", "100", "40"]
    assert [office.verdicts(f"pay({call})") for call in ("'inv 1', 1", "3, 41", "3, 40")] == [
        ["ask"],
        ["ask"],
        ["allow"],
    ]
    assert cli("audit", "verify").returncode == 0


def test_its_queued_call_can_be_shown_replayed_and_approved(office, state, cli):
    (call,) = queued_calls(state)
    assert [cli(verb, run).returncode for verb in ("show", "replay") for run in (call.run, call.id)] == [
        0
    ] * 4
    with pytest.raises(ResumeError, match="whoever started the run"):
        office.approve(call.id, "bo")
    assert (office.approve(call.id).status, office.paid) == ("done", [("INV-2", 500)])


@pytest.mark.parametrize("invoice", ["12.5", "'12-50'"])
def test_both_forms_of_its_text_are_used_up(office, invoice):
    assert office.verdicts(f"pay({invoice}, 1)") == ["ask"]


@pytest.mark.parametrize(("old", "new"), [("routine", "usual"), ("pay", "settle")])
def test_its_values_are_used_up_under_a_renamed_rule_or_tool(office, old, new):
    def settle(invoice: object, amount: int, to: object = None) -> None: ...

    policy = Policy.parse(office.options["policy"].text.replace(f'"{old}"', f'"{new}"'))
    tool = "settle" if old == "pay" else "pay"
    calls = office.run(
        f"{tool}('INV-3', 1)\n{tool}('INV-1', 1)", policy=policy, tools=[*office.options["tools"], settle]
    ).calls
    assert [call.decision for call in calls] == ["allow", "ask"]


def test_its_queued_call_is_not_queued_again(office, state, monkeypatch):
    monkeypatch.setattr("camel_deep.runtime.gating.approvers._login", lambda: "sample")
    before = [call.id for call in queued_calls(state)]
    assert office.run(QUEUES, principal="bo").status == "done"
    assert [call.id for call in queued_calls(state)] == before
