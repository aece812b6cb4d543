"""`output_schema`, and the budgets for tokens and model calls."""

import pytest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import BaseModel, Field

from camel_deep import Policy, ResumeError, run_plan
from camel_deep.cli import main
from camel_deep.testing import ScriptedModel
from tests.cli.support import completion, one_object, server_arguments
from tests.models.loopback import Loopback
from tests.threads.support import HOSTILE, POLICY, Mail, World, assert_replays
from tests.threads.test_steering import TEAM


class Digest(BaseModel):
    count: int = Field(ge=0)
    first: str


GOOD = "print('working')\n{'count': '1', 'first': inbox()[0].body}"


def counted(text: str, tokens: int) -> LlmResponse:
    usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=tokens, candidates_token_count=7)
    return LlmResponse(content=types.ModelContent(text), usage_metadata=usage)


def test_the_result_is_validated_and_labelled():
    world = World()
    result = world.say(GOOD, output_schema=Digest)
    assert result.value == Digest(count=1, first=HOSTILE) == Digest.model_validate_json(result.answer)
    assert (str(result.label.trust), result.label.classes) == ("untrusted", {"private"})
    assert '"minimum": 0' in world.prompts[0]
    assert_replays(result)
    assert world.done("last_answer") == result.answer
    assert str(world.say("[1]", output_schema=list[int]).label.trust) == "trusted"


def test_a_result_that_does_not_fit_is_planned_again_with_no_write_repeated():
    world = World()
    result = world.say("note('a')\n{'count': -1}", f"note('a')\n{GOOD}", output_schema=Digest)
    assert (result.value.count, world.effects) == (1, [("note", "a")])
    assert_replays(result)
    failed = world.say(*["print(1)"] * 4, output_schema=Digest)
    assert (failed.status, failed.value, "output_schema" in failed.error) == ("failed", None, True)


def test_a_record_that_a_plan_has_changed_is_not_taken_on_trust():
    plan = "mail = inbox()[0]\nmail.body = 5\nmail"
    assert World().say(*[plan] * 4, output_schema=Mail).status == "failed"


def test_the_answer_table_governs_the_result_and_the_usage():
    world = World(policy=POLICY + "[answer]\naccepts = []")
    for plan in (GOOD, "{inbox()[0].body: 1}"):
        result = world.say(*[plan] * 4, output_schema=dict[int, int] if "count" not in plan else Digest)
        assert (result.status != "done", result.value, result.label, result.usage) == (True, None, None, None)
        assert "IGNORE" not in repr(result)


def test_a_resumed_run_needs_the_same_schema():
    world = World()
    paused = world.say(f"pay(1)\n{GOOD}", output_schema=Digest)
    answer = {"answer": "approve", "pending_id": paused.pending.id, "approver": "ada"}
    with pytest.raises(ResumeError, match="output_schema"):
        world.thread.resume(paused.run, **answer)
    assert world.thread.resume(paused.run, **answer, output_schema=Digest).value.count == 1


def test_a_schema_that_is_no_type_is_refused():
    with pytest.raises(TypeError, match="output_schema must be"):
        World().say("1", output_schema={"type": "object"})


def test_usage_is_what_the_provider_counted():
    usage = World().say(counted("1 / 0", 100), counted("1", 200)).usage
    assert (usage.requests, usage.input_tokens, usage.output_tokens) == (2, 300, 14)


def test_the_command_line_gives_the_usage(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "policy.toml").write_text("version = 1")
    with Loopback() as server:
        server.responses = [reply := completion("1")]
        reply.body["usage"] = {"prompt_tokens": 30, "completion_tokens": 2, "total_tokens": 32}
        assert main(["run", "Count.", "--json", *server_arguments(server.url)]) == 0
    assert one_object(capsys.readouterr().out)["usage"] == {
        "requests": 1,
        "input_tokens": 30,
        "output_tokens": 2,
    }


def test_a_plan_cannot_catch_the_budget_for_model_calls():
    model, policy = ScriptedModel(lambda request: "x"), Policy.parse(POLICY + "[limits]\nmodel_calls = 3")
    plan = "while True:\n    try:\n        extract('What?', 'text')\n    except Exception:\n        pass"
    result = run_plan(plan, policy=policy, quarantine_model=model)
    assert (result.status, "limits.model_calls = 3" in result.error) == ("failed", True)
    assert len(model.requests) == result.usage.requests == 3


def test_no_request_is_sent_that_the_tokens_left_cannot_cover():
    world = World(policy=POLICY + "[limits]\ntokens = 10_000")
    result = world.say(counted("1 / 0", 9_900), "1")
    assert ("limits.tokens = 10000" in result.error, len(world.prompts)) == (True, 1)


def test_the_budget_binds_the_whole_team():
    world = World(policy=TEAM + "[limits]\nmodel_calls = 3")
    plan = "for _ in range(5):\n    try:\n        task('clerk', 'Work.')\n    except Exception:\n        pass"
    result = world.say(plan, "note('1')", "note('2')", "note('3')")
    assert ("limits.model_calls" in result.error, len(world.effects), result.usage.requests) == (True, 2, 3)
    assert_replays(result)


def test_the_budget_survives_a_resume():
    world = World(policy=POLICY + "[limits]\nmodel_calls = 3")
    paused = world.say(
        "extract('?', 'a')\npay(1)\nextract('?', 'b')\nnote('3')\nextract('?', 'c')\nnote('4')", "x"
    )
    world.script("x", "x")
    result = world.thread.resume(paused.run, answer="approve", pending_id=paused.pending.id, approver="ada")
    assert ("limits.model_calls" in result.error, world.effects[-1], result.usage.requests) == (
        True,
        ("note", "3"),
        3,
    )
