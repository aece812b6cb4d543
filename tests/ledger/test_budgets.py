"""Budgets and `once_per`."""

import json
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from camel_deep import Policy
from camel_deep.audit.journal import Journal
from camel_deep.runtime.gating.once import spelling_of
from camel_deep.runtime.recording.replay import replay
from tests.audit.support import every_byte, sql
from tests.ledger.support import ASK, BASE, DEFER, ROUTINE, Office
from tests.postgres.support import on_both_engines, sqlite_only
from tests.resume.support import history

pytestmark = on_both_engines

DAY = 86_400
PER_RUN = ROUTINE.replace('"day"', '"run"').replace('once_per = ["invoice"]', "")


def used(cli) -> list[str]:
    return [row["used"] for row in json.loads(cli("budgets", "--json").stdout)["budgets"]]


def test_a_budget_is_exact_and_holds_across_runs_until_the_next_day(state, cli, later):
    office = Office(state, ROUTINE)
    assert office.verdicts("pay(1, 99.7)\npay(2, 0.1)") == ["allow", "allow"]
    assert office.verdicts("pay(3, 0.2)\npay(4, Decimal('1e-40'))") == ["allow", "deny"]
    assert cli("budgets").stdout.split()[-3:] == ["100.0", "100", "0.0"]
    later(DAY)
    assert used(cli) == []
    assert office.verdicts("pay(4, 100)") == ["allow"]
    assert len(cli("budgets", "--all").stdout.splitlines()) == 3


@pytest.mark.parametrize("recorded", [False, True])
def test_a_budget_per_run_starts_afresh(state, recorded):
    office = Office(state if recorded else None, PER_RUN)
    for _ in range(2):
        assert office.verdicts("pay(1, 60)\npay(2, 40)\npay(3, 1)") == ["allow", "allow", "deny"]


@pytest.mark.parametrize("table", [ROUTINE, DEFER])
def test_a_policy_that_needs_the_state_directory_does_not_run_without(table):
    office = Office(None, table)
    with pytest.raises(ValueError, match=r"needs a state directory(.|\n)*state_dir="):
        office.run("note(1)")
    assert office.notes == []


def test_neither_an_error_nor_an_erase_frees_anything(state, cli):
    office = Office(state, ROUTINE)
    failed = office.run("pay('INV-77123', 61.25, 'broken')")
    assert failed.status == "failed"
    assert cli("audit", "erase", failed.run).returncode == cli("audit", "rotate").returncode == 0
    assert office.verdicts("pay(2, 40)") == office.verdicts("pay('INV-77123', 1)") == ["deny"]
    assert cli("audit", "verify").returncode == 0
    assert not any(text in every_byte(state).lower() for text in (b"77123", b"61.25"))


@sqlite_only
def test_the_name_of_a_row_depends_on_a_key(tmp_path):
    names = []
    for folder in (tmp_path / "a", tmp_path / "b"):
        Office(folder, ROUTINE).run("pay(1, 1)")
        names.append(set(sql(folder, "SELECT name FROM ledger WHERE kind != 'key'")))
    assert names[0] and names[0].isdisjoint(names[1])


@pytest.mark.parametrize(
    "change",
    ["DELETE FROM ledger WHERE kind = 'day'", "DROP TABLE ledger", "UPDATE ledger SET sealed = 'x'"],
)
def test_verify_finds_an_altered_ledger(state, cli, change):
    Office(state, ROUTINE).run("pay(1, 1)")
    sql(state, change)
    assert json.loads(cli("audit", "verify", "--json").stdout)["status"] == "tampered"


def test_an_edited_row_denies(state):
    office = Office(state, ROUTINE)
    office.run("pay(1, 1)")
    sql(state, "UPDATE ledger SET sealed = ? WHERE kind = 'day'", bytes(92))
    assert "altered or damaged" in office.run("pay(2, 1)").error
    assert len(office.paid) == 1


@pytest.mark.parametrize(
    "spellings",
    [
        [5, 5.0, Decimal("5.00"), "5", "005", " 5.0 ", "\u0665", [5], b"5"],
        ["INV-7", "inv 7", "\uff29\uff2e\uff36\uff0d\uff17", "INV\u200b-7\u3164", "I\u0301NV#7"],
        [0, -0.0, Decimal("0E+9"), False],
        [date(2027, 1, 2), "2027-01-02"],
        [datetime(2027, 1, 2, 1, tzinfo=UTC), datetime(2027, 1, 2, 2, tzinfo=timezone(timedelta(hours=1)))],
        [["a", "b"], ("B", "a", "a"), {"a", "b"}],
    ],
)
def test_spellings_of_one_value_are_one(spellings):
    assert len(set(map(spelling_of, spellings))) == 1


def test_other_values_stay_apart():
    values = [
        5,
        -5,
        50,
        0.5,
        10**40,
        10**40 + 1,
        "INV-7",
        "INV-70",
        "INV-8",
        "",
        ["a", "b"],
        "ab",
        {"a": "b"},
    ]
    assert len(set(map(spelling_of, values))) == len(values)


def test_once_per_outlives_the_day_and_a_renamed_rule(state, later):
    assert Office(state, ROUTINE).verdicts("pay(5, 1)\npay(5.0, 2)") == ["allow", "deny"]
    later(DAY)
    assert Office(state, ROUTINE.replace("routine", "renamed")).verdicts("pay('5', 1)") == ["deny"]


def test_a_resumed_run_reserves_once(state, cli):
    office = Office(state, ROUTINE)
    done = office.answer(office.run("pay(1, 60)\nnote(1)\npay(2, 40)", interrupt_on={"note": True}))
    assert (done.status, len(office.paid), used(cli)) == ("done", 2, ["100"])
    assert replay(history(state, done.run)).changes == []


def test_a_call_that_waited_is_judged_when_it_runs(state, cli):
    office = Office(state, ROUTINE)
    first, second = (office.run(f"pay({n}, 60)", interrupt_on={"pay": True}) for n in (1, 2))
    assert used(cli) == []
    assert office.answer(second).status == "done"
    late = office.answer(first)
    assert (late.status, "daily" in late.error, office.paid) == ("denied", True, [(2, 60)])
    assert replay(history(state, late.run)).result.status == "denied"


def test_the_ledger_is_free_while_a_person_thinks_and_is_read_again_after(state):
    office = Office(state, ROUTINE)

    def slow(_):
        return office.run("pay(2, 60)").status == "done"

    result = office.run("pay(1, 60)", interrupt_on={"pay": True}, on_ask=slow)
    assert (result.status, office.paid) == ("denied", [(2, 60)])


def test_a_repeat_is_approved_only_by_someone_who_was_told(state):
    office = Office(state, ROUTINE, ASK)
    first, second = office.run("pay(1, 500)"), office.run("pay(1, 500)")
    assert "REPEAT" not in second.pending.text
    assert office.answer(first).status == "done"
    assert "ran while this one waited" in office.answer(second).error
    told = office.run("pay(1, 500)")
    assert f"REPEAT: a call with the same once_per values has already run, from run {first.run}" in told.error
    assert (office.answer(told).status, len(office.paid)) == ("done", 2)


@pytest.mark.parametrize(
    ("first", "probe"), [("pay(1, secret())", "pay(2, 50)"), ("pay(secret(), 0)", "pay(60, 1)")]
)
def test_what_a_secret_used_up_in_another_run_is_not_told(state, first, probe):
    answer = '[answer]\naccepts = ["private"]'
    Office(state, ROUTINE, answer).run(first)
    denied = Office(state, ROUTINE, answer).run(probe)
    assert (denied.status, "withheld" in denied.error) == ("denied", True)
    public_ask = ASK.replace('accepts = ["*"]', 'accepts = ["private"]')
    assert Office(state, ROUTINE, public_ask).verdicts(probe) == ["deny"]


def test_replay_under_another_policy_uses_what_was_spent_then(state):
    office = Office(state, ROUTINE)
    office.run("pay(1, 50)")
    run = office.run("pay(2, 20)\npay(3, 20)").run
    office.run("pay(4, 10)")

    def changed(text):
        found = replay(history(state, run), Policy.parse(BASE + text))
        return [change.line for change in found.changes], len(found.not_compared)

    assert changed(ROUTINE.replace("100", "80")) == ([2], 0)
    assert changed(ROUTINE.replace("100", "30").replace("daily", "new")) == ([2], 1)
    assert changed(ROUTINE.replace('["invoice"]', '["amount"]')) == ([2], 1)


def test_a_reservation_costs_no_second_sync(state, monkeypatch):
    durable, append = [], Journal.append

    def watched(self, run, kind, *rest, **options):
        durable.extend([(kind, bool(options["changes"]))] * options["durable"])
        return append(self, run, kind, *rest, **options)

    monkeypatch.setattr(Journal, "append", watched)
    Office(state, ROUTINE, DEFER).run("pay(1, 1)\npay(2, 500)")
    assert durable == [("call", True), ("call", False), ("end", False)]


def test_the_record_shows_each_control(state, cli, tmp_path):
    release = '[[release]]\ntools = ["note"]\nremoves = ["secret"]'
    on_file = ROUTINE + 'args.to = { from = ["vendors"] }'
    result = Office(state, on_file, DEFER, release).run("pay(1, 7, vendors()[0].iban)\npay(2, 500)\nnote(1)")
    cli("show", result.run, "--html", tmp_path / "page.html")
    for text in (cli("show", result.run).stdout, (tmp_path / "page.html").read_text()):
        for words in ("Reserved 7 of budget", "Used up the once_per", "to is a whole value from vendors"):
            assert words in text
        assert f"Queued as {result.queued[0].queued}" in text and "Released: removes secret" in text
    reserved = {"budgets": {"daily": "7"}, "once": ["routine"]}
    assert json.loads(cli("show", result.run, "--json").stdout)["calls"][1]["reserved"] == reserved
    exported = [json.loads(line)["private"] or {} for line in cli("audit", "export").stdout.splitlines()]
    assert reserved in [entry.get("reserved") for entry in exported]
