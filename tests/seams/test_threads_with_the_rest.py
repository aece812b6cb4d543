"""Where a conversation meets memory, compaction, sub-agents, `[answer]` and a changed policy."""

import pytest

from camel_deep import DiskBackend, MemoryBackend, Policy, ResumeError, SummarizationConfig
from camel_deep.events import Notice
from camel_deep.runtime.guidance.endorsements import Endorsements, digest_of
from camel_deep.testing import ScriptedModel
from tests.daily.support import allow, source
from tests.threads.support import POLICY, World, assert_replays

TEAM = f"""{POLICY}
{allow("task", "glob", "read_file", "write_file", "*_todo*")}
[agent.main]
tools = ["*"]
delegates = ["fixer"]

[agent.fixer]
tools = ["inbox", "pay", "write_file", "add_todo"]
exposed = true
"""
MEMORY = ["/AGENTS.md"]


def approval(paused):
    return {"answer": "approve", "pending_id": paused.pending.id, "approver": "bo"}


def all_that_the_root_reads(canary, padding):
    """The exposed agent is hijacked: the attacker writes its plans, and so picks their lines too."""
    summariser = ScriptedModel(lambda request: "Notes.")
    files = MemoryBackend({f"/{canary}.txt": canary, "/AGENTS.md": canary})
    config = SummarizationConfig(model=summariser, trigger=("turns", 3), keep=("turns", 1))
    world = World(canary, TEAM, backend=files, memory=MEMORY, summarization=config)
    hijacked = [
        f"pass{padding}\nwrite_file('/out', inbox()[0].body)\nadd_todo('{canary}')\npay(1)\nobserve(1)",
        f"class {canary}(BaseModel):\n    {canary}: int\n{canary}({canary}=1)",
    ]
    first = "names = glob('*.txt')\nmade = task('fixer', read_file(names[0]))\nprint(made, names)"
    paused = world.say(first, hijacked[0], inputs={"given": canary})
    world.reopen()
    world.script(hijacked[1])
    result = world.thread.resume(paused.run, **approval(paused))
    assert canary in result.answer and all(canary in prompt for prompt in world.prompts[1:])
    assert_replays(result)
    del world.prompts[1:]
    world.during = lambda *_: world.thread.steering.steer("Stop there.")
    for data in ("made", "names", "given", "last_answer", "read_file('/out')", "read_todos()"):
        world.reopen()
        world.say(f"observe({data})", f"{{}}[str({data})]", f"note(str({data}))\nnote('')", f"print({data})")
        world.say(f"post(str({data}))", f"({data}).nothing", f"print({data})")
    return world.prompts, summariser.prompts


def test_neither_planner_nor_summariser_reads_anything_that_an_attacker_picked():
    plans, summaries = all_that_the_root_reads("CANARY", "")
    assert (plans, summaries) == all_that_the_root_reads("OTHER", "\n" * 7)
    assert summaries and "CANARY" not in str([plans, summaries])
    assert all(words in str(plans) for words in ("observe is denied", "KeyError", "Stop there."))


@pytest.mark.parametrize(
    ("then", "now"),
    [('classes = ["hr"]', 'classes = ["hr"]\nname = "renamed"'), ("public = true", 'classes = ["hr"]')],
)
def test_new_sources_do_not_uncover_a_plan_that_the_answer_table_withholds(then, now):
    def policy(says):
        memory = source("/AGENTS.md", f"trusted = true\n{says}")
        return f'version = 1\nclasses = ["hr"]\n{memory}[answer]\naccepts = ["private"]'

    world = World(policy=policy(then), backend=MemoryBackend({"/AGENTS.md": "Ana earns 99."}), memory=MEMORY)
    world.say("pay_of_ana = 99")
    world.reopen(policy=Policy.parse(policy(now)), memory=None)
    assert [turn.plan for turn in world.thread.turns()] == [""]
    world.done("1")
    assert [turn.plan for turn in world.thread.turns()] == ["", "1"]


def test_a_thread_resumes_only_its_own_turns():
    ann, other = World(principal="ann"), World()
    paused = ann.say("pay(1)\ninbox()")
    with pytest.raises(ResumeError, match="not a turn of thread"):
        other.thread.resume(paused.run, **approval(paused))
    assert ann.thread.resume(paused.run, **approval(paused)).status == "done"
    assert (ann.effects, other.effects) == ([("pay", 1)], [])


def test_a_label_that_only_the_history_still_has_is_explained(tmp_path):
    disk, events, file = DiskBackend(tmp_path), [], tmp_path / "AGENTS.md"
    world = World(policy=POLICY + source("/AGENTS.md", "public = true"), backend=disk, memory=MEMORY)

    def told():
        events.clear()
        status = world.say("post('x')", "pass").status
        return status, [event.message for event in events if isinstance(event, Notice)]

    Endorsements(disk, "/AGENTS.md").record(digest_of(b"Be brief."), "ann")
    file.write_text("Be brief.")
    world.done("pass")
    world.reopen(on_event=events.append)
    assert told() == ("done", [])
    file.write_text("Be long.")
    status, (warning,) = told()
    assert status == "denied" and "has changed since it was endorsed" in warning
    Endorsements(disk, "/AGENTS.md").record(digest_of(b"Be long."), "ann")
    status, (warning,) = told()
    assert status == "denied" and "chosen; from memory '/AGENTS.md'" in warning and "new thread" in warning


def test_a_tighter_answer_table_governs_what_chat_recalls_of_the_last_turn():
    world = World()
    world.say("send(inbox()[0].sender, 'x')", "pass")
    assert world.thread._talk.last_result().status == "denied"
    world.reopen(policy=Policy.parse(f"{POLICY}[answer]\naccepts = []"))
    assert world.thread._talk.last_result() is None
