import asyncio

import pytest

from camel_deep.models import ModelError, open_model
from camel_deep.models.planner import Planner
from camel_deep.models.quarantine import extract
from camel_deep.testing import ScriptedModel


def plan(script, task="Do it."):
    return asyncio.run(Planner(open_model(script), [], "").plan(task))


def test_one_script_plays_both_roles_and_then_runs_out():
    script = ScriptedModel(["print(1)", "12.5"])
    assert plan(script) == "print(1)"
    assert asyncio.run(extract(open_model(script), "Total?", "a bill", float)) == 12.5
    assert ["a bill" in text for text in script.prompts] == [False, True]
    with pytest.raises(ModelError, match="ran out of replies: it has 2, and this is request 3"):
        plan(script)


def test_a_function_sees_the_request():
    script = ScriptedModel(lambda request: repr(request.contents[-1].parts[0].text))
    assert [plan(script, "a"), plan(script, "b")] == ["'Task: a'", "'Task: b'"]


def test_clearing_the_requests_does_not_rewind_the_script():
    script = ScriptedModel(["1", "2"])
    plan(script)
    script.requests.clear()
    assert plan(script) == "2"


def test_exceptions_are_raised():
    script = ScriptedModel([RuntimeError("down"), ModelError("as it is"), 5])
    for words in ("scripted failed with RuntimeError: down", "^as it is$", "must be text, not int"):
        with pytest.raises(ModelError, match=words):
            plan(script)
