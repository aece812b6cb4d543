"""Resuming a task asks no model twice, and the planner cannot tell that the run had stopped."""

import asyncio
import sys
from types import ModuleType

import pytest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from camel_deep import ResumeError, aresume_run
from camel_deep.runtime.loop import run_task
from camel_deep.runtime.recording.replay import replay
from camel_deep.testing import ScriptedModel
from tests.resume.support import asks_to_pay, history
from tests.runtime.support import Office, trusted

RULES = asks_to_pay(
    trusted("send"), '[[deny]]\nname = "no"\ntools = ["send"]\nargs.to = { one_of = ["eve"] }'
)
SCHEMA = 'class Kind(Enum):\n    BILL = "bill"\nclass Bill(BaseModel):\n    kind: Kind\n    total: float\n'
REPLIES = [
    'n = send("first")\npay(1)\nobserve([n, date.today().year > 2000])',
    SCHEMA + 'bill = extract("Bill?", secret(), Bill)\nsend("second")\npay(2)\nlookup()',
    '{"kind": "bill", "total": 12.5}',
    'send("second")\npay(3)\nsend("x", to="eve")',
    'send("second")\npay(bill.total)\nprint(n, bill.kind is Kind.BILL, isinstance(bill, Bill), note)',
]


def lookup() -> str:
    """Fails with a class from a module that only this tool loads."""
    module = sys.modules["lazily_loaded"] = ModuleType("lazily_loaded")
    module.Offline = type("Offline", (ConnectionError,), {"__module__": "lazily_loaded"})
    raise module.Offline("host 7 is down")


def requests_of(model: ScriptedModel) -> list[str]:
    return [request.model_dump_json() for request in model.requests]


def test_requests_after_a_resume_are_byte_identical(state):
    async def both():
        whole, office = ScriptedModel(REPLIES), Office()
        given = {"instruction": "Be brief.", "inputs": {"note": "n"}}
        shared = {"policy": RULES, "tools": [*office.tools, lookup]}
        expected = await run_task("Pay.", model=whole, on_ask=lambda request: True, **given, **shared)
        effects, office.sent, office.paid = (office.sent, office.paid), [], []

        model = ScriptedModel(REPLIES)
        result = await run_task("Pay.", model=model, state_dir=state, **given, **shared)
        requests, pauses = requests_of(model), 0
        while result.pending:
            sys.modules.pop("lazily_loaded", None)
            model, pauses = ScriptedModel(REPLIES[len(requests) :]), pauses + 1
            answer = {"answer": "approve", "pending_id": result.pending.id, "approver": "ana"}
            result = await aresume_run(result.run, model=model, state_dir=state, **answer, **shared)
            requests += requests_of(model)
        assert (pauses, requests) == (4, requests_of(whole))
        assert "Offline" in requests[-1]
        assert (office.sent, office.paid) == effects == (["first", "second"], [1, 2, 3, 12.5])
        assert (result.status, result.output, result.plans) == (
            expected.status,
            "1 True True n\n",
            expected.plans,
        )
        return result

    result = asyncio.run(both())
    replayed = replay(history(state, result.run))
    assert (replayed.result.output, replayed.changes) == (result.output, [])


def test_tokens_and_models_are_recorded_and_a_model_must_be_named_again(state, office):
    def counted(text, used):
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=used, candidates_token_count=1)
        return LlmResponse(
            content=types.Content(role="model", parts=[types.Part(text=text)]), usage_metadata=usage
        )

    model = ScriptedModel(
        [counted('pay(extract("?", "x", int))', 30), counted('{"answerable": true, "answer": 4}', 5)]
    )
    shared = {"policy": RULES, "tools": office.tools, "state_dir": state}
    paused = asyncio.run(run_task("Pay.", model=model, **shared))
    record = history(state, paused.run)
    assert (record.start.task, record.start.policy_digest) == ("Pay.", RULES.digest)
    assert (set(record.start.models), record.tokens) == ({"planner", "quarantine"}, (2, 35, 2))
    with pytest.raises(ResumeError, match="pass model="):
        asyncio.run(aresume_run(paused.run, **shared))
