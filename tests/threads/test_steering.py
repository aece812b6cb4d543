import asyncio

import pytest
from google.adk.models.base_llm import BaseLlm

from camel_deep import Thread
from camel_deep.cli import main
from camel_deep.runtime import events
from tests.threads.support import POLICY, World, assert_replays, history_of

THREE = "note('a')\nnote('b')\nnote('c')"
TEAM = POLICY + (
    '[[allow]]\nname = "delegate"\ntools = ["task"]\ntrust = "chosen"\naccepts = ["private"]\n'
    '[agent.main]\ndelegates = ["clerk"]\ntools = ["task", "note"]\n'
    '[agent.clerk]\ntools = ["note", "extract"]\n'
)


def after(world: World, text: str, *actions) -> None:
    """Do `actions` once, while the tool that is given `text` runs."""

    def during(tool, given):
        if given == text:
            world.during = lambda *_: None
            assert all(getattr(world.thread.steering, name)(*arguments) for name, *arguments in actions)

    world.during = during


def notes(world: World) -> str:
    return "".join(effect[-1] for effect in world.effects)


def test_an_abort_stops_before_the_next_effect_and_is_recorded():
    world = World()
    after(world, "a", ("steer", "Go on."), ("follow_up", "And more."), ("abort",))
    result = world.say("x = 1\nfor t in 'abc':\n    try:\n        note(t)\n    finally:\n        note('f')")
    assert (result.status, "aborted" in result.error, result.follow_ups) == ("failed", True, [])
    assert (notes(world), len(world.prompts)) == ("a", 1)
    assert [entry.action for entry in history_of(result.run).entries if entry.kind == "steer"] == ["abort"]
    assert_replays(result)
    assert world.done("x") == "1"


@pytest.mark.parametrize("plan", ["note('a')", "pay(5)"])
def test_an_abort_stops_a_call_that_has_been_permitted_and_has_not_begun(plan, tmp_path, capsys):
    def watch(event):
        if isinstance(event, events.CallDecided):
            world.thread.steering.abort()

    world = World(on_event=watch, on_ask=lambda request: True)
    result = world.say(plan)
    assert ("aborted" in result.error, world.effects) == (True, [])
    assert history_of(result.run).calls[0].state == "skipped"
    assert [
        main(["show", result.run, *form]) for form in ([], ["--json"], ["--html", f"{tmp_path}/r.html"])
    ] == [0] * 3
    assert "refused  [#1" in capsys.readouterr().out
    assert_replays(result)


def test_an_abort_does_not_wait_for_the_planner():
    class Silent(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            thread.steering.abort()
            yield await asyncio.Future()

    thread = Thread(Silent(model="silent"), **World().options)
    result = thread.send("Do it.")
    assert "aborted" in result.error
    assert_replays(result)


@pytest.mark.parametrize(
    "plan", ["task('clerk', 'Work.')", "parallel([subtask('clerk', 'Work.'), subtask('clerk', 'Work.')])"]
)
def test_an_abort_stops_sub_agents(plan):
    world = World(policy=TEAM)
    after(world, "a", ("abort",))
    result = world.say(f"{plan}\nnote('z')", THREE, THREE)
    assert "aborted" in result.error and set(notes(world)) == {"a"}
    assert_replays(result)


def test_a_steer_plans_again_and_repeats_no_write():
    world = World()
    after(world, "a", ("follow_up", "Then this."), ("steer", "Say x in place of b."))
    result = world.say(THREE, "note('a')\nnote('x')\nnote('c')", "note('!')", task="Note a, b and c.")
    assert (result.status, notes(world), [each.status for each in result.follow_ups]) == (
        "done",
        "axc!",
        ["done"],
    )
    assert "Say x in place of b." in world.prompts[1] and "Then this." not in world.prompts[1]
    assert "Say x in place of b." in world.prompts[2] and "note('x')" not in world.prompts[2]
    assert_replays(result)


def test_a_steer_ends_a_sub_agents_plan_too_and_its_writes_are_not_repeated():
    world = World(policy=TEAM)
    after(world, "a", ("steer", "Leave out b."))
    result = world.say("task('clerk', 'Work.')", THREE, "task('clerk', 'Less.')", "note('a')\nnote('c')")
    assert (result.status, notes(world)) == ("done", "ac")
    assert_replays(result)


def test_a_steer_after_the_last_call_is_not_lost():
    world = World()
    after(world, "c", ("steer", "Also d."))
    result = world.say(THREE, f"{THREE}\nnote('d')")
    assert (notes(world), len(result.plans)) == ("abcd", 2)
    assert_replays(result)


def test_where_a_plan_was_cut_is_information():
    world = World()
    after(world, "a", ("steer", "Post it."))
    result = world.say("at = 'early'\nif inbox()[0].body:\n    note('a')\nnote('b')\nat = 'late'", "post(at)")
    assert (result.status, notes(world)) == ("denied", "a")
    assert world.say("post(at)").status == "denied"


def test_a_steered_turn_resumes_as_it_ran():
    world = World()
    after(world, "a", ("steer", "Pay instead."))
    paused = world.say(THREE, "pay(5)")
    result = world.thread.resume(paused.run, answer="approve", pending_id=paused.pending.id, approver="ada")
    assert (result.status, world.effects) == ("done", [("note", "a"), ("pay", 5)])
    assert world.thread.turns()[0].task.endswith("Pay instead.")


def test_with_no_live_run_nothing_is_kept():
    world = World()
    steering = world.thread.steering
    assert (steering.abort(), steering.steer("Stale."), steering.follow_up("Stale.")) == (False, False, False)
    assert world.done("1") == "1" and "Stale" not in world.prompts[0]
    with pytest.raises(ValueError, match="empty"):
        steering.steer(" ")
