"""A recorded command has the label of its mounts, when it is approved later or replayed."""

import pytest

from camel_deep import Policy, resume_run, run_plan
from camel_deep.audit import entries
from camel_deep.audit.journal import Journal
from camel_deep.runtime.recording.replay import replay
from tests.sandbox.support import ALLOW, source

HEALTH = source("/src/**", 'classes = ["health"]')
WIDE, NARROW = ALLOW + HEALTH, ALLOW.replace('"*"', '"private"') + HEALTH


@pytest.mark.parametrize(
    ("then", "now", "changes"),
    [
        (WIDE, NARROW, [("allow", "deny")]),
        (NARROW, WIDE, [("deny", "allow")]),
        (NARROW, NARROW + "[limits]\nseconds = 59", []),
    ],
    ids=["narrowed", "widened", "neither"],
)
def test_what_was_mounted_counts(bubblewrap, then, now, changes):
    mounts = {"/src": "ro"}
    result = run_plan("execute('true')", state_dir=bubblewrap.state, **bubblewrap.given(then, mounts))
    with Journal.open_existing(bubblewrap.state) as journal:
        history = entries.load_run(journal, result.run)
    found = replay(history, Policy.parse(bubblewrap.text(now, mounts)))
    assert [(change.was, change.now) for change in found.changes] == changes


@pytest.mark.parametrize(("text", "status"), [("'plain'", "done"), ("secret()", "denied")])
def test_an_approval_covers_no_stricter_file_than_was_mounted_then(bubblewrap, text, status):
    given = bubblewrap.given(ALLOW.replace("allow", "ask"), {"/src": "ro"}) | {"state_dir": bubblewrap.state}
    paused = run_plan("execute('cat src/a').stdout", **given)
    assert run_plan(f"write_file('/src/a', {text})", **given).status == "done"
    result = resume_run(paused.run, answer="approve", pending_id=paused.pending.id, approver="bo", **given)
    assert (result.status, result.value) == (status, "plain" if status == "done" else None)
