import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from camel_deep import ResumeError, SummarizationConfig, Thread, ThreadError, list_threads, resume_run
from camel_deep.audit.export import export
from camel_deep.cli import main
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.threads import store
from camel_deep.state import default_state_dir
from camel_deep.testing import ScriptedModel
from tests.threads.support import World, assert_replays, history_of


def approval(result) -> dict:
    return {"answer": "approve", "pending_id": result.pending.id, "approver": "ada"}


def test_threads_are_listed_and_go_on_in_another_process(capsys):
    world = World()
    world.done("x = 41", task="Remember\n\x1b[2J this.")
    program = (
        "from tests.threads.support import *\nworld = World()\n"
        f"world.thread.id = {world.thread.id!r}\nworld.reopen()\nprint(world.done('x += 1\\nx'))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stdout == b"42\n"
    assert world.done("x") == "42"
    assert [(each.id, each.turns) for each in list_threads()] == [(world.thread.id, 3)]
    assert main(["threads"]) == main(["audit", "verify"]) == 0
    assert "3 turns  Remember \\x1b[2J this." in capsys.readouterr().out
    assert main(["threads", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["threads"][0]["id"] == world.thread.id


def test_a_thread_is_its_owners_alone():
    world = World(owner="ann", principal="ann@example.com")
    world.done("x = 1")
    for other in ({"owner": "bob"}, {"owner": None}, {"principal": "bob@example.com"}):
        with pytest.raises(ThreadError, match="another owner"):
            world.reopen(**other)
    assert (list_threads(), list_threads(owner="bob"), len(list_threads(owner="ann"))) == ([], [], 1)
    with pytest.raises(ThreadError, match="no thread"):
        Thread(world.model, id="../nothing", **world.options)


def test_one_turn_at_a_time():
    world, refusals = World(), []
    world.done("x = 1")
    other = Thread(world.model, id=world.thread.id, **world.options)

    def interrupt(*_):
        with pytest.raises(ThreadError, match="middle of a turn") as caught:
            other.send("Too soon.")
        refusals.append(caught)

    world.during = interrupt
    world.done("note('x')")
    assert (len(refusals), list_threads()[0].turns) == (1, 2)


def test_a_turn_pauses_and_resumes_with_its_variables_and_history():
    world = World()
    world.done("bills = [5]", task="List the bills.")
    paused = world.say("note('once')\npay(bills[0])\nbills.append(6)\n1 / 0")
    assert paused.status == "paused"
    assert_replays(paused)
    world.script("print(bills)")
    result = resume_run(
        paused.run, model=world.model, state_dir=default_state_dir(), **world.options, **approval(paused)
    )
    assert (result.answer, world.effects) == ("[5, 6]", [("note", "once"), ("pay", 5)])
    assert "List the bills." in world.prompts[-1]
    assert_replays(result)
    assert world.done("print(bills, last_answer)") == "[5, 6] [5, 6]"
    assert len(world.thread.turns()) == list_threads()[0].turns == 3


def test_a_turn_that_is_approved_after_a_later_one_ends_alone():
    world = World()
    paused = world.say("x = 1\npay(5)\nx = 2")
    assert world.done("x += 10\nx") == "11"
    assert world.thread.resume(paused.run, **approval(paused)).status == "done"
    assert (world.done("x"), world.effects) == ("11", [("pay", 5)])


def test_a_turn_that_is_cut_off_leaves_no_stale_value_and_can_be_resumed():
    def crash(*_):
        raise SystemExit

    world = World()
    world.done("a = []\nb = a\nother = 1")
    world.during = crash
    with pytest.raises(SystemExit):
        world.say("a.append(1)\nnote('x')", task="The second task.")
    notes = {each.name: each.note for each in world.thread.variables()}
    assert ("cut off" in notes["b"], notes["other"]) == (True, "")
    cut = world.thread.turns()[-1]
    assert cut.task == "The second task."
    asked = world.thread.resume(cut.run).pending
    assert world.thread.resume(cut.run, answer="skip", pending_id=asked.id, approver="ada").status == "done"
    assert world.done("b") == "[1]"


def test_a_thread_is_encrypted_and_is_gone_once_erased(capsys):
    world, spared = World("CANARY-value"), World()
    first = world.say("canary_name = inbox()", task="CANARY-task")
    paused = world.say("pay(len(canary_name))")
    world.thread.compact()
    spared.done("x = 1")
    stored = b"".join(path.read_bytes() for path in default_state_dir().rglob("*") if path.is_file())
    assert b"canary" not in stored.lower()
    assert "CANARY" in "".join(export(default_state_dir(), None, values=True))
    assert main(["audit", "erase", world.thread.id]) == 0
    assert "canary" not in "".join(export(default_state_dir(), None, values=True)).lower()
    assert history_of(first.run).erased and [each.id for each in list_threads()] == [spared.thread.id]
    with pytest.raises(ThreadError, match="was erased"):
        world.say("1")
    with pytest.raises(ResumeError, match="erased"):
        world.thread.resume(paused.run, **approval(paused))
    assert (spared.done("x"), main(["audit", "verify"])) == ("1", 0)


def test_erasing_one_turn_takes_its_words_and_values_out_of_the_thread(capsys):
    world = World()
    gone = world.say("x = 1", task="CANARY")
    world.done("y = 2")
    assert main(["audit", "erase", gone.run]) == 0
    assert f"audit erase {world.thread.id}" in capsys.readouterr().err
    assert "cut off or erased" in world.say(*["x"] * 4).error
    assert world.done("y") == "2" and "CANARY" not in world.prompts[-1]


def test_one_thread_object_refuses_a_second_turn_as_two_do():
    world, refusals = World(), []

    def interrupt(*_):
        try:
            world.thread.send("Too soon.")
        except Exception as error:
            refusals.append(type(error))

    world.during = interrupt
    world.done("note('x')")
    assert refusals == [ThreadError]


def test_compacting_does_not_cost_a_paused_turn_its_variables():
    world = World(summarization=SummarizationConfig(keep=("turns", 0), use_llm_summary=False))
    world.done("x = 1")
    paused = world.say("pay(5)\nx = 2")
    assert world.thread.compact().output.startswith("2 earlier turns")
    world.thread.resume(paused.run, **approval(paused))
    assert world.done("x") == "2"


def test_a_turn_that_is_resumed_late_does_not_undo_one_that_has_ended_since():
    begun = []

    def cut_off(event):
        if not begun:
            begun.append(store.members(world.thread._talk.journal, world.thread.id)[-1]["run"])
            raise KeyError

    world = World()
    paused = world.say("x = 1\npay(5)\nx = 2")
    world.reopen(on_event=cut_off)
    with pytest.raises(KeyError):
        world.say()
    world.thread.resume(paused.run, **approval(paused))
    world.script("y = 1")
    assert world.thread.resume(begun[0]).status == "done"
    assert world.done("x") == "2"


def test_it_takes_a_policys_path_and_no_tools_as_the_agent_does(tmp_path):
    (tmp_path / "policy.toml").write_text("version = 1")
    thread = Thread(ScriptedModel(["1 + 1"]), policy=tmp_path / "policy.toml", tools=None)
    assert thread.send("Add.").answer == "2"


def test_the_keys_of_a_remote_agent_are_among_the_settings_that_give_labels():
    remote = 'version = 1\n[agent.main]\ndelegates = ["far"]\n[agent.far]\nurl = "https://far.example"\n'
    keyed = remote + f'keys = ["MCowBQYDK2VwAyEA{"A" * 43}="]\n'
    first, *later = (SimpleNamespace(text=text) for text in (keyed, keyed + 'description = "Far."', remote))
    state = store.next_turn(shared_journal(default_state_dir(), create=True), "t", None, None, first)
    assert [store.sources_changed(state, policy) for policy in later] == [False, True]
