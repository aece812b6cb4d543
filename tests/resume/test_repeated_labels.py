"""A recorded call has the labels that it was judged with, whatever joined them after the plan's own."""

import pytest

from camel_deep import DiskBackend, resume_run, run_plan
from camel_deep.audit import entries
from camel_deep.audit.journal import Journal
from camel_deep.runtime.recording.replay import replay
from tests.runtime.support import ANY_DATA, Office, allow, policy

ASK = '[[ask]]\nname = "over"\ntools = ["send", "pay", "execute"]\n' + ANY_DATA


def approved_to_the_end(plan, **given):
    result, pauses = run_plan(plan, **given), 0
    while result.status == "paused":
        result = resume_run(
            result.run, answer="approve", pending_id=result.pending.id, approver="bo", **given
        )
        pauses += 1
    with Journal.open_existing(given["state_dir"]) as journal:
        again = replay(entries.load_run(journal, result.run))
    assert (again.result.status, again.result.error, again.changes) == (result.status, result.error, [])
    return result, pauses


@pytest.mark.parametrize("control", ["max_calls = 1", 'once_per = ["to"]'])
def test_an_ask_that_took_over_from_a_stricter_rule_is_resumed_and_replayed(tmp_path, control):
    office = Office()
    routine = allow("send", ANY_DATA, control, 'args.to = { trust = "trusted" }', "args.body = {}")
    rules = policy(allow("secret"), routine, ASK)
    plan = "send(secret(), 'bo')\nsend('second', 'bo')\npay(1)"
    result, pauses = approved_to_the_end(plan, policy=rules, tools=office.tools, state_dir=tmp_path)
    assert (result.status, pauses, office.sent, office.paid) == ("done", 2, ["s3cret", "second"], [1])


def test_the_receipt_for_a_command_keeps_the_label_of_its_mounts(tmp_path):
    (tmp_path / "files").mkdir()
    rules = policy(
        allow("execute", ANY_DATA, "defer = true", kind="ask"),
        allow("send", ANY_DATA, kind="ask"),
        '[sandbox]\nmounts = { "/" = "ro" }',
    )
    office, state = Office(), tmp_path / "state"
    given = {"policy": rules, "tools": office.tools, "backend": DiskBackend(tmp_path / "files", state)}
    result, pauses = approved_to_the_end("send(execute('true'))", state_dir=state, **given)
    assert (result.status, pauses, office.sent) == ("done", 1, ["queued for approval"])
