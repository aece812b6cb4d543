"""Each provider's real SDK, against a loopback server that speaks its wire format."""

import asyncio
import json
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from pydantic import BaseModel

from camel_deep.models import ModelError, Usage, open_model
from camel_deep.models.errors import InputTooLong, ReplyCutOff
from camel_deep.models.planner import Planner
from camel_deep.models.quarantine import extract
from tests.models.loopback import Response

KEY = "made-up-key-0123456789"


def openai_reply(text, stop="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": stop}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    return Response(
        {
            "id": "1",
            "object": "chat.completion",
            "created": 1,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        }
    )


def anthropic_reply(text, stop="end_turn"):
    def respond(request):
        block, reason = {"type": "text", "text": text}, stop
        if tools := request.body.get("tools"):  # How ADK asks Claude for structured output.
            block = {"type": "tool_use", "id": "toolu_1", "name": tools[0]["name"], "input": json.loads(text)}
            reason = "tool_use"
        message = {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": [block]}
        return Response(message | {"stop_reason": reason, "usage": {"input_tokens": 11, "output_tokens": 7}})

    return respond


def gemini_reply(text, stop="STOP"):
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": stop}
    return Response(
        {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 11, "candidatesTokenCount": 7}}
    )


def failure(status, message="no", retry_after=None, **more):
    headers = {"Retry-After": retry_after} if retry_after else {}
    return Response({"type": "error", "error": {"code": status, "message": message, **more}}, status, headers)


@dataclass
class Wire:
    spec: str
    variable: str
    path: str
    key_header: str
    reply: Callable
    cut_off: str
    filtered: str


WIRES = [
    Wire(
        "openai/m",
        "OPENAI_API_KEY",
        "/chat/completions",
        "authorization",
        openai_reply,
        "length",
        "content_filter",
    ),
    Wire(
        "anthropic/m",
        "ANTHROPIC_API_KEY",
        "/v1/messages",
        "authorization",
        anthropic_reply,
        "max_tokens",
        "refusal",
    ),
    Wire(
        "gemini-m",
        "GOOGLE_API_KEY",
        "/gemini-m:generateContent",
        "x-goog-api-key",
        gemini_reply,
        "MAX_TOKENS",
        "SAFETY",
    ),
    Wire(
        "litellm/openai/m",
        "OPENAI_API_KEY",
        "/chat/completions",
        "authorization",
        openai_reply,
        "length",
        "content_filter",
    ),
]


WIRES.append(replace(WIRES[1], spec="litellm/anthropic/claude-sonnet-4-5", key_header="x-api-key"))


@pytest.fixture(params=WIRES, ids=lambda wire: wire.spec)
def wire(request, monkeypatch):
    monkeypatch.setenv(request.param.variable, KEY)
    return request.param


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    waited = []

    async def record(seconds):
        waited.append(seconds)

    monkeypatch.setattr("camel_deep.models.model._pause", record)
    return waited


def plan(model):
    return asyncio.run(Planner(model, [], "Nothing is allowed.").plan("Say hello."))


def error_of(spec, url, kind=ModelError):
    with pytest.raises(kind) as caught:
        plan(open_model(spec, url))
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None
    assert spec in str(caught.value)
    assert str(caught.value).isprintable()
    return str(caught.value)


def test_plans_on_one_event_loop_after_another(wire, server, capfd):
    server.responses = [wire.reply("```python\nprint('hello')\n```")]
    model = open_model(wire.spec, server.url)
    assert [plan(model), plan(model)] == ["print('hello')"] * 2
    assert model.usage == Usage(requests=2, input_tokens=22, output_tokens=14)
    first, second = server.requests
    assert first.path.endswith(wire.path)
    assert KEY in first.headers[wire.key_header]
    assert "Nothing is allowed." in str(first.body) and "Say hello." in str(first.body)
    assert not first.body.get("tools")
    assert first.body == second.body
    assert capfd.readouterr() == ("", "")


class Line(BaseModel):
    item: str
    count: int = 1


@pytest.mark.parametrize(
    ("schema", "answer", "value"),
    [
        (list[Line], [{"item": "tea", "count": 2}], [Line(item="tea", count=2)]),
        (dict[str, int], {"a": 1}, {"a": 1}),
    ],
)
def test_extracts(wire, server, schema, answer, value):
    server.responses = [wire.reply(json.dumps({"answerable": True, "answer": answer}))]
    assert asyncio.run(extract(open_model(wire.spec, server.url), "What?", "two teas", schema)) == value
    body = server.requests[0].body
    assert len(body.get("contents") or [one for one in body["messages"] if one["role"] != "system"]) == 1
    if schema == list[Line]:
        assert "answerable" in str(
            [value for key, value in body.items() if not key.startswith("system") and key != "messages"]
        )
    else:  # A strict mode would allow only the empty dict.
        assert "json_schema" not in str(body.get("response_format"))


def test_a_reply_that_was_cut_off_is_never_a_plan(wire, server):
    server.responses = [wire.reply("delete_file('/a')", wire.cut_off)]
    assert "cut off" in error_of(wire.spec, server.url, ReplyCutOff)


def test_a_filtered_reply_is_never_a_plan(wire, server):
    server.responses = [wire.reply("delete_file('/a')", wire.filtered)]
    assert "stopped before it finished" in error_of(wire.spec, server.url)


def test_backs_off_and_honours_retry_after(wire, server, pauses):
    server.responses = [failure(429, retry_after="7"), failure(503), wire.reply("1")]
    assert plan(open_model(wire.spec, server.url)) == "1"
    assert pauses[0] == 7 and 2 <= pauses[1] <= 2.5
    assert len(server.requests) == 3


def test_gives_up_after_five_requests_in_all(wire, server, pauses):
    server.responses = [failure(500)]
    assert "HTTP 500, 5 tries" in error_of(wire.spec, server.url)
    assert (len(server.requests), len(pauses)) == (5, 4)


def test_does_not_wait_an_hour(wire, server, pauses):
    server.responses = [failure(429, retry_after="3600")]
    assert "in 3600 s" in error_of(wire.spec, server.url)
    assert (len(server.requests), pauses) == (1, [])


@pytest.mark.parametrize(
    ("retry_after", "least", "most"),
    [
        (timedelta(seconds=50), 10, 50),
        (timedelta(days=-1), 0, 0),
        ("nan", 1, 1.25),
        ("soon", 1, 1.25),
        ("-4", 0, 0),
    ],
)
def test_other_forms_of_retry_after(server, pauses, retry_after, least, most):
    if isinstance(retry_after, timedelta):
        retry_after = format_datetime(datetime.now(UTC) + retry_after, usegmt=True)
    server.responses = [failure(429, retry_after=retry_after), openai_reply("1")]
    plan(open_model("openai/m", server.url))
    assert least <= pauses[0] <= most


def test_geminis_own_forms(server, pauses, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    server.responses = [
        failure(429, details=[{"retryDelay": "12s"}]),
        failure(400, details=[{"reason": "API_KEY_INVALID"}]),
    ]
    assert "refused the key (HTTP 400). Check GEMINI_API_KEY" in error_of("gemini-m", server.url)
    assert pauses == [12]


def test_a_refused_key(wire, server):
    server.responses = [failure(401, f"Incorrect API key provided: {KEY[:12]}***")]
    message = error_of(wire.spec, server.url)
    assert "refused the key" in message and KEY[:12] not in message
    assert len(server.requests) == 1


def test_a_providers_words_are_short_printable_and_hold_no_key(wire, server):
    server.responses = [failure(400, f"bad \x1b[2J\n{KEY} " + "x" * 5000)]
    message = error_of(wire.spec, server.url)
    assert "[hidden]" in message and len(message) < 500


def test_an_unknown_model_and_a_full_window(wire, server):
    server.responses = [failure(404), failure(400, "This model's maximum context length is 8 tokens")]
    assert "was not found" in error_of(wire.spec, server.url)
    assert "this long" in error_of(wire.spec, server.url, InputTooLong)


def test_a_server_that_is_not_a_model(wire, server):
    server.responses = [Response(b"<html>Welcome</html>", headers={"Content-Type": "text/html"})]
    assert error_of(wire.spec, server.url).startswith("The model ")


def test_an_unreachable_server(wire, pauses):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # Held but not listening, so nothing else can be there.
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        message = error_of(wire.spec, f"http://ann:hunter2@{address}")
        if wire.spec.startswith("litellm/"):
            assert "cannot take a base URL with a password" in message
            message = error_of(wire.spec, f"http://{address}")
    assert f"could not be reached. Check that a server is running at http://{address}." in message
    assert pauses == []


def test_a_server_that_never_answers(wire, server, monkeypatch):
    monkeypatch.setenv("CAMEL_DEEP_MODEL_TIMEOUT", "0.3")
    server.responses = [None]
    assert "did not reply within 0.3 s" in error_of(wire.spec, server.url)


@pytest.mark.parametrize("known", WIRES[:3], ids=lambda wire: wire.spec)
def test_a_missing_or_mangled_key(known, monkeypatch):
    with pytest.raises(ModelError, match=f"needs a key. Set {known.variable}"):
        open_model(known.spec).check()
    monkeypatch.setenv(known.variable, f"{KEY}\nmore")
    with pytest.raises(ModelError, match=f"character that no key has. Check {known.variable}"):
        open_model(known.spec).check()


@pytest.mark.parametrize(
    ("spec", "package", "extra"), [("litellm/a/b", "litellm", "litellm"), ("local", "xllamacpp", "local")]
)
def test_a_missing_extra(spec, package, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ModelError, match=rf"pip install 'camel-deep\[{extra}\]'"):
        open_model(spec).check()


def test_only_the_spec_or_its_variable_selects_a_model(monkeypatch):
    for known in WIRES:
        monkeypatch.setenv(known.variable, KEY)
    assert open_model().name == "local"
    monkeypatch.setenv("CAMEL_DEEP_MODEL", "anthropic/m")
    assert (open_model().name, open_model("gemini-m").name) == ("anthropic/m", "gemini-m")


@pytest.mark.parametrize(
    ("spec", "url", "words"),
    [
        ("gpt-4o", None, "is not a model. Use local, "),
        ("openai/", None, "is not a model"),
        ("", None, "is not a model"),
        ("local:", None, "names no file"),
        ("local", "http://127.0.0.1", "takes no base URL"),
        ("openai/m", "localhost:11434", "not an HTTP address"),
        ("openai/m", "http://127.0.0.1:port", "not an HTTP address"),
        (42, None, "not int"),
    ],
)
def test_a_bad_spec(spec, url, words):
    with pytest.raises(ModelError, match=words):
        open_model(spec, url)


@pytest.mark.parametrize("text", ["0", "nan", "inf", "long"])
def test_a_bad_timeout(text, monkeypatch):
    monkeypatch.setenv("CAMEL_DEEP_MODEL_TIMEOUT", text)
    with pytest.raises(ModelError, match="positive number of seconds"):
        open_model("openai/m")


def test_opening_and_checking_load_no_sdk():
    script = """
import sys
import camel_deep.models.planner, camel_deep.models.quarantine
from camel_deep.models import open_model
open_model("local").check()
open_model("litellm/a/b").check()
heavy = {"google.adk", "google.genai", "openai", "anthropic", "litellm", "numpy", "xllamacpp"}
print(heavy & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
