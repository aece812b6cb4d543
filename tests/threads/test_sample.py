"""A thread in format 1 must stay usable. If this fails, fix the code and leave the sample."""

import shutil
import time
from pathlib import Path

import pytest

from camel_deep import JournalError, Thread, list_threads
from camel_deep.cli import main
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.state import default_state_dir
from tests.threads.support import World, history_of

SAMPLE = Path(__file__).parent / "sample-1"


def test_it_is_listed_shown_replayed_resumed_and_continued(monkeypatch, capsys):
    shutil.copytree(SAMPLE / "state", default_state_dir())
    for key in (default_state_dir() / "keys").iterdir():
        key.chmod(0o600)  # Git does not keep the mode.
    (listed,) = list_threads(owner="ann")
    assert (listed.title, listed.turns) == ("Read my mail.", 3)
    world = World(policy=(SAMPLE / "policy.toml").read_text(), owner="ann")
    world.thread = Thread(world.model, id=listed.id, **world.options)
    runs = [turn.run for turn in world.thread.turns()]
    assert [main([verb, run]) for verb in ("show", "replay") for run in runs] == [0] * 6
    assert "Steer\n    Only count it." in capsys.readouterr().out

    asked = history_of(runs[-1]).question
    monkeypatch.setattr(time, "time", lambda: asked.time + 60)  # The request has long expired.
    assert world.thread.resume(runs[-1], answer="approve", pending_id=asked.id, approver="a").status == "done"
    answer = world.done("send(job['to'], job['mail'].body)\nprint(paid, job['mail'] is mail[0], kinds)")
    assert answer == (
        "True True (Counter({'a': 2, 'b': 1}), deque([1], maxlen=2), P(x=1), Bill(total=Decimal('4.20')))"
    )
    assert world.effects == [("pay", 1), ("send", "ana@example.com", "Lunch at one.")]
    assert all(words in world.prompts[-1] for words in ("Ann has read her mail.", "Only count it."))
    assert world.say("send(job['mail'].sender, 'x')").status == "denied"
    assert main(["audit", "verify"]) == 0


def test_a_later_format_is_refused_and_left_alone():
    world = World()
    world.done("x = 1")
    journal = shared_journal(default_state_dir(), create=False)
    later = journal.ledger.get("thread", world.thread.id) | {"format": 2, "more": True}
    journal.amend([("thread", world.thread.id, later)])
    for use in (world.reopen, list_threads, lambda: world.say("x")):
        with pytest.raises(JournalError, match="newer camel-deep"):
            use()
    assert journal.ledger.get("thread", world.thread.id) == later
