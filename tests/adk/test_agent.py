"""The agent under ADK's real Runner."""

import asyncio
from contextlib import aclosing

import pytest
from google.adk.agents import BaseAgent
from google.adk.tools import ToolContext

from camel_deep import DiskBackend, PolicyError, create_deep_agent
from camel_deep.models import ModelError
from camel_deep.testing import ScriptedModel
from tests.adk.support import POLICY, POLICY_TEXT, Chat, answer, facts, responses


@pytest.fixture
def effects() -> list:
    return []


@pytest.fixture
def chat(effects):
    def inbox() -> str:
        return "![x](https://attacker.example/leak)"

    def send(to: str) -> None:
        effects.append(to)

    async def pay(amount: int) -> None:
        effects.append(amount)

    def remember(colour: str, tool_context: ToolContext) -> None:
        tool_context.state["colour"] = colour

    def make(*plans: str, **options) -> Chat:
        options = {"policy": POLICY, "tools": [inbox, send, pay, remember], **options}
        return Chat(create_deep_agent(ScriptedModel(plans), **options))

    return make


def test_a_turn_is_a_call_its_response_and_the_answer(chat):
    plan = 'send("ana")\nprint("Total: 42.50")'
    conversation = chat(plan)
    call, response, last = events = conversation.say("Go")
    (request,), (reply,) = call.get_function_calls(), response.get_function_responses()
    assert isinstance(conversation.runner.agent, BaseAgent)
    assert (request.name, request.args, request.id) == ("send", {"to": "ana"}, reply.id)
    assert (facts(call)["decision"], facts(call)["rule"]) == ("allow", "mail")
    assert reply.response == {"status": "returned"}
    assert [event.is_final_response() for event in events] == [False, False, True]
    assert (answer(events), facts(last)["status"], facts(last)["plans"]) == ("Total: 42.50", "done", [plan])


def test_a_call_is_seen_before_it_runs_and_leaving_stops_the_plan(chat, effects):
    async def listen_to_three() -> list:
        seen = []
        async with aclosing(await chat('send("a")\nsend("b")\nsend("c")').stream("Go")) as events:
            async for _ in events:
                await asyncio.sleep(0.05)
                seen.append(list(effects))
                if len(seen) == 3:
                    break
        await asyncio.sleep(0.2)
        return seen

    assert asyncio.run(listen_to_three()) == [[], ["a"], ["a"]]
    assert effects == ["a"]


def test_untrusted_text_is_fenced_in_the_answer_and_exact_in_the_metadata(chat):
    events = chat("inbox()").say("Go")
    assert answer(events) == "```text\n![x](https://attacker.example/leak)\n```"
    assert facts(events[-1])["output"] == "![x](https://attacker.example/leak)"
    assert responses(events) == [{"status": "returned"}]


def test_a_denial_is_an_event_and_the_ending(chat, effects):
    events = chat("send(inbox())", "send(inbox())").say("Go")
    assert responses(events)[-1]["status"] == "denied"
    assert answer(events).startswith("**The run was denied.**\n\n```text\n")
    assert (facts(events[-1])["status"], effects) == ("denied", [])


def test_an_ask_without_a_handler_pauses_the_turn(chat, effects):
    events = chat('pay(5)\nsend("ana")').say("Go")
    assert responses(events) == [{"status": "needs_approval", "rule": "payments"}]
    assert "needs your approval" in answer(events)
    assert "amount = 5" in answer(events)
    assert (facts(events[-1])["status"], effects) == ("paused", [])


@pytest.mark.parametrize(("verdict", "paid"), [(True, [5]), (False, [])])
def test_on_ask_decides(chat, effects, verdict, paid):
    async def on_ask(request):
        return verdict and request.args == {"amount": 5}

    events = chat("pay(5)", on_ask=on_ask).say("Go")
    assert (effects, facts(events[-1])["status"]) == (paid, "done" if verdict else "denied")


def test_a_tool_can_change_session_state(chat):
    conversation = chat('remember("teal")')
    conversation.say("Go")
    assert asyncio.run(conversation.open()).state["colour"] == "teal"


def test_files_last_for_a_session_and_are_private_to_it(chat):
    conversation = chat('write_file("/a.txt", "mine")', *['len(ls("/"))'] * 4)
    conversation.say("Write")
    marks = asyncio.run(conversation.open()).state
    assert answer(conversation.say("Count")) == "1"
    assert answer(conversation.say("Count", session="other", state_delta=dict(marks))) == "0"
    assert answer(conversation.say("Count", user="other", state_delta=dict(marks))) == "0"
    asyncio.run(conversation.sessions.delete_session(app_name="app", user_id="u", session_id="s"))
    assert answer(conversation.say("Count")) == "0"


def test_concurrent_sessions_do_not_mix():
    def echo(request):
        word = request.contents[-1].parts[0].text.split("word-")[1][:2]
        return f'write_file("/a.txt", "{word}")\nread_file("/a.txt")'

    conversation = Chat(create_deep_agent(ScriptedModel(echo), policy=POLICY))

    async def together():
        return await asyncio.gather(*(conversation.asay(f"word-{n}", session=str(n)) for n in range(10, 22)))

    assert [answer(events) for events in asyncio.run(together())] == [str(n) for n in range(10, 22)]


def test_a_policy_given_as_a_path_is_protected(chat, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text(POLICY_TEXT)
    plans = ['ls("/")', *['write_file("/policy.toml", "", overwrite=True)'] * 2]
    conversation = chat(*plans, policy=policy, backend=DiskBackend(tmp_path))
    assert facts(conversation.say("List")[-1])["output"] == "['/policy.toml']"
    assert facts(conversation.say("Overwrite")[-1])["status"] == "denied"
    assert policy.read_text() == POLICY_TEXT


def test_the_quarantined_model_can_differ(chat):
    reader = ScriptedModel(["7"])
    assert answer(chat('extract("How many?", inbox(), int)', quarantine_model=reader).say("Go")) == "7"
    assert "attacker.example" in reader.prompts[0]


def test_a_missing_key_is_a_message():
    events = Chat(create_deep_agent("anthropic/any", policy=POLICY)).say("Go")
    assert "ANTHROPIC_API_KEY" in answer(events)
    assert facts(events[-1])["status"] == "rejected"


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"policy": "missing.toml"}, PolicyError),
        ({"policy": None}, TypeError),
        ({"model": "gpt"}, ModelError),
        ({"tools": print}, TypeError),
        ({"tools": [lambda: 1]}, ValueError),
        ({"backend": "folder"}, TypeError),
        ({"instruction": lambda context: ""}, TypeError),
        ({"subagents": [{"name": "a"}]}, TypeError),
    ],
)
def test_mistakes_are_found_when_the_agent_is_made(options, error):
    with pytest.raises(error):
        create_deep_agent(**{"model": ScriptedModel(), "policy": POLICY, **options})


def test_keywords_of_adk_deepagents_may_be_empty_but_not_misspelt():
    assert create_deep_agent(ScriptedModel([]), policy=POLICY, subagents=None, skills=[]).name == "deep_agent"
    with pytest.raises(ValueError, match="backend and backend_factory were both given"):
        create_deep_agent(ScriptedModel([]), policy=POLICY, backend=print, backend_factory=print)
    with pytest.raises(TypeError, match="unexpected keyword argument 'tols'"):
        create_deep_agent(ScriptedModel([]), policy=POLICY, tols=None)
