import sqlite3

import pytest

from camel_deep import MemoryBackend, SummarizationConfig
from camel_deep.audit.journal import Journal
from camel_deep.models import ModelError
from camel_deep.models.summary import tokens_in
from camel_deep.state import default_state_dir
from camel_deep.testing import ScriptedModel
from tests.threads.support import POLICY, World, assert_replays

BY_COUNT = {"trigger": ("turns", 3), "keep": ("messages", 2)}


def three_turns(world: World) -> None:
    for number in (1, 2, 3):
        world.done(f"v{number} = {number}", task=f"Task number {number}.")


def test_older_turns_become_a_summary_and_stay_on_record():
    world = World(summarization=SummarizationConfig(**BY_COUNT))
    three_turns(world)
    result = world.say("NOTES of one and two", "v1 + v3")
    asked, planned = world.prompts[-2:]
    assert ("number 2" in asked, "number 3" in asked) == (True, False)
    assert ("NOTES" in planned, "number 2" in planned, "number 3" in planned) == (True, False, True)
    assert (result.answer, result.usage.requests) == ("4", 2)
    assert [turn.task for turn in world.thread.turns()][:2] == ["Task number 1.", "Task number 2."]
    assert_replays(result)


def test_on_demand():
    world = World(summarization=SummarizationConfig(keep=("turns", 1)))
    assert world.thread.compact().output == "There is nothing to compact."
    three_turns(world)
    world.script("NOTES")
    result = world.thread.compact()
    assert result.output == "2 earlier turns are now in the summary."
    assert_replays(result)
    assert world.done("last_answer") == ""
    assert "NOTES" in world.prompts[-1] and "Compact" not in world.prompts[-1]


def test_a_resumed_turn_does_not_summarise_again():
    world = World(summarization=SummarizationConfig(**BY_COUNT))
    three_turns(world)
    paused = world.say("NOTES", "pay(v1)\n1 / 0")
    world.script("v2")
    result = world.thread.resume(paused.run, answer="approve", pending_id=paused.pending.id, approver="a")
    assert (result.answer, result.usage.requests, "NOTES" in world.prompts[-1]) == ("2", 3, True)


def test_if_its_model_fails_the_summary_is_an_outline():
    world = World(summarization=SummarizationConfig(model=ScriptedModel([ModelError("down")]), **BY_COUNT))
    three_turns(world)
    assert world.done("v1") == "1"
    assert "- Task number 1." in world.prompts[-1] and "v1 = 1" not in world.prompts[-1]


def test_a_summary_keeps_the_label_of_what_the_planner_had_read_and_goes_only_where_that_may():
    policy = POLICY + (
        '[[source]]\npaths = ["/AGENTS.md"]\ntrusted = true\n'
        '[[model]]\nnames = ["scripted"]\naccepts = ["*"]\n[[model]]\nnames = ["outside"]\naccepts = []\n'
    )
    outside = ScriptedModel(["NOTES"], model="outside")
    world = World(
        policy=policy,
        backend=MemoryBackend({"/AGENTS.md": "A private note."}),
        memory=["/AGENTS.md"],
        summarization=SummarizationConfig(model=outside, **BY_COUNT),
    )
    three_turns(world)
    assert "A private note." in world.prompts[-1]
    world.reopen(memory=None)
    result = world.say("post('what the note said')")
    assert (result.status, world.effects, outside.requests) == ("denied", [], [])
    assert_replays(result)


def test_a_summary_counts_against_the_budget():
    world = World(policy=POLICY + "[limits]\nmodel_calls = 1", summarization=SummarizationConfig(**BY_COUNT))
    three_turns(world)
    assert "limits.model_calls = 1" in world.say("NOTES", "1").error
    assert world.done("2") == "2" and "NOTES" in world.prompts[-1]


@pytest.mark.parametrize(
    "options", [{"trigger": ("fraction", 2)}, {"trigger": ("turns", 0)}, {"keep": 6}, {"context_window": 0}]
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SummarizationConfig(**options)


def test_two_hundred_turns_stay_inside_the_window_at_a_flat_cost(monkeypatch):
    window, reads, written, entry = 3_000, [], [], Journal.entry
    summariser = ScriptedModel(lambda request: "notes " * 5_000)
    world = World(summarization=SummarizationConfig(model=summariser, context_window=window))

    def counting(journal, run, seq):
        reads[-1] += 1
        return entry(journal, run, seq)

    monkeypatch.setattr(Journal, "entry", counting)
    monkeypatch.setattr(Journal, "entries", None)  # No turn may read a whole run.
    reads.append(0)
    world.done("total = 0", task="Start.")
    with sqlite3.connect(default_state_dir() / "journal.sqlite3") as database:
        size = "SELECT (SELECT sum(length(private)) FROM entries) + (SELECT sum(length(sealed)) FROM ledger)"
        for number in range(200):
            reads.append(0)
            before = database.execute(size).fetchone()[0]
            answer = world.done(f"mail{number} = inbox()\ntotal += 1\ntotal", task=f"Step {number}. " * 12)
            written.append(database.execute(size).fetchone()[0] - before)
    database.close()
    assert answer == "200" and len(summariser.requests) > 5
    assert max(map(tokens_in, world.prompts + summariser.prompts)) <= window
    assert max(reads[150:]) <= max(reads[:100]) < 40
    # By turn 100 the names have reached their cap.
    assert sum(written[160:]) <= 1.05 * sum(written[80:120])


@pytest.mark.parametrize("trigger", [("tokens", 600), ("fraction", 0.1)])
def test_a_trigger_below_the_size_of_the_instructions_still_keeps_recent_turns(trigger):
    summariser = ScriptedModel(lambda request: "NOTES")
    world = World(
        summarization=SummarizationConfig(
            model=summariser, trigger=trigger, keep=("turns", 2), context_window=6_000
        )
    )
    for number in range(30):
        world.done(f"v{number} = 1")
    assert tokens_in(world.prompts[0]) > 600
    assert all(f"v{number} = 1" in prompt for number, prompt in enumerate(world.prompts[1:]))
    assert 0 < len(summariser.requests) < 5
