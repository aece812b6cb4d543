"""Conversations under ADK's real Runner, and the names that adk-deepagents has."""

import asyncio

import pytest

from camel_deep import (
    CompositeBackend,
    DeepAgentConfig,
    FilesystemBackend,
    Policy,
    StateBackend,
    Steering,
    SummarizationConfig,
    create_deep_agent,
    create_deep_agent_async,
)
from camel_deep.cli import main
from camel_deep.testing import ScriptedModel
from tests.adk.support import POLICY as FILES
from tests.adk.support import Chat, facts, question, reply
from tests.threads.support import HOSTILE, POLICY, World
from tests.threads.test_results import Digest


def agent_in(world: World, **options):
    return create_deep_agent(
        world.model, policy=Policy.parse(POLICY), tools=world.options["tools"], **options
    )


def test_a_session_is_a_thread_that_outlives_its_agent_and_is_not_in_its_state():
    world = World()
    chat = Chat(agent_in(world))
    world.script(
        "mail = inbox()\nprint(mail[0].body)",
        "pay(1)\nn = len(mail)",
        "send('ana@example.com', mail[n - 1].body)",
    )
    chat.say("Show my mail.")
    asked = question(chat.say("Pay, and count it."))
    chat.runner.agent = agent_in(world)
    chat.say(reply(asked))
    ended = facts(chat.say("Send it to Ana.")[-1])
    assert (ended["status"], world.effects[-1]) == ("done", ("send", "ana@example.com", HOSTILE))
    assert "Show my mail." in world.prompts[-1]
    assert list(asyncio.run(chat.open()).state) == ["camel_deep_files:deep_agent"]
    world.script("1", "2")
    chat.say("Another session.", session="other")
    assert main(["audit", "erase", ended["thread"]]) == 0
    assert facts(chat.say("After the erase.")[-1])["status"] == "done"
    assert all("Show my mail." not in prompt for prompt in world.prompts[-2:])


def test_the_host_steers_and_follows_up():
    world, steering = World(), Steering()

    def during(tool, text):
        if text == "a":
            assert steering.follow_up("Then z.") and steering.steer("No b.")

    world.during = during
    world.script("note('a')\nnote('b')", "note('a')\nprint('first')", "note('z')\nprint('second')")
    events = Chat(agent_in(world, steering=lambda context: steering)).say("Note a and b.")
    assert [facts(event)["output"] for event in events if "output" in facts(event)] == ["first", "second"]
    ids = [call.id for event in events for call in event.get_function_calls()]
    assert (len(set(ids)), world.effects) == (2, [("note", "a"), ("note", "z")])


def test_inputs_a_schema_and_compaction_as_adk_deepagents_groups_them():
    world = World()
    summarization = SummarizationConfig(trigger=("messages", 2), keep=("messages", 0))
    config = DeepAgentConfig(output_schema=Digest, summarization=summarization)
    chat = Chat(agent_in(world, config=config, inputs=lambda context: {"doc": context.state["doc"]}))
    asyncio.run(chat.open(state={"doc": HOSTILE}))
    world.script("{'count': 1, 'first': doc}", "NOTES", "{'count': 2, 'first': ''}")
    ended = facts(chat.say("Digest it.")[-1])
    assert Digest.model_validate_json(ended["output"]).first == HOSTILE
    assert ended["label"] == {"trust": "untrusted", "classes": ["private"], "readers": None}
    assert facts(chat.say("Again.")[-1])["usage"]["requests"] == 2
    assert "NOTES" in world.prompts[-1] and "IGNORE" not in "".join(world.prompts)


def test_a_backend_may_be_a_factory(tmp_path):
    def factory(state):
        return CompositeBackend(StateBackend(state), routes={"/disk": FilesystemBackend(root_dir=tmp_path)})

    (tmp_path / "a.txt").write_text("on disk")
    model = ScriptedModel(
        ["write_file('/b.txt', read_file('/disk/a.txt'))", "read_file('/b.txt')", "ls('/')"]
    )
    chat = Chat(create_deep_agent(model, policy=FILES, backend=factory))
    chat.say("Copy it.")
    assert facts(chat.say("Read it.")[-1])["output"] == "on disk"
    assert "b.txt" not in facts(chat.say("List them.", session="other")[-1])["output"]


def test_the_async_factory_gives_an_agent_and_its_clean_up():
    async def use():
        agent, cleanup = await create_deep_agent_async(
            model=ScriptedModel(["6 * 7"]), policy=FILES, name="mine"
        )
        try:
            return agent.name, facts((await Chat(agent).asay("Multiply."))[-1])["output"]
        finally:
            await cleanup()

    assert asyncio.run(use()) == ("mine", "42")


@pytest.mark.parametrize("name", ["callbacks", "message_queue", "message_queue_provider", "multimodal"])
def test_a_setting_that_would_be_unsafe_is_refused(name):
    with pytest.raises(ValueError, match=f"{name} is not supported"):
        DeepAgentConfig(**{name: True})


def test_no_default_names_a_hosted_model():
    assert SummarizationConfig().model is None
    assert create_deep_agent(policy=FILES)._settings.talk.planner.name == "local"
