import asyncio
import logging
import subprocess
import sys
from importlib.util import find_spec

import pytest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from camel_deep import Policy, run_plan
from camel_deep.audit.entries import load_run
from camel_deep.cli import main
from camel_deep.runtime.loop import run_task
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.replay import replay
from camel_deep.runtime.tracing import exporting
from camel_deep.testing import ScriptedModel
from tests.components import missing
from tests.mcp_servers.support import ECHO, Site
from tests.serve.support import POLICY, SECRET, Office, events_in

ROOT = "invoke_agent main"
HIDE = '[answer]\naccepts = ["private"]'


def counted(text):
    usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=120, candidates_token_count=7)
    return LlmResponse(content=types.ModelContent(text), usage_metadata=usage)


def traced(office, replies, task="zebra", **options):
    model = ScriptedModel(replies)
    with exporting(pytest.fail):
        return asyncio.run(run_task(task, policy=office.policy, model=model, tools=office.tools(), **options))


def test_a_run_has_spans_for_its_plans_model_calls_and_tool_calls(otlp, tmp_path):
    plan = 'note(extract("giraffe?", secret()))'
    assert traced(Office(tmp_path), [counted(plan), "okapi"]).status == "done"
    assert otlp.paths() == [
        f"{ROOT} > plan main > chat scripted",
        f"{ROOT} > plan main",
        f"{ROOT} > execute_tool secret",
        f"{ROOT} > execute_tool extract > chat scripted",
        f"{ROOT} > execute_tool extract",
        f"{ROOT} > execute_tool note",
        ROOT,
    ]
    chat, tool = otlp.spans[0].facts, otlp.spans[2].facts
    assert (chat["gen_ai.usage.input_tokens"], chat["gen_ai.usage.output_tokens"]) == (120, 7)
    assert (tool["gen_ai.tool.name"], tool["camel_deep.decision"], tool["camel_deep.rule"]) == (
        "secret",
        "allow",
        "work",
    )
    assert all(span.name.startswith(span.facts["gen_ai.operation.name"]) for span in otlp.spans)
    assert not any(word.encode() in otlp.raw for word in ("zebra", "giraffe", "okapi", SECRET))


def test_a_denial_and_a_tools_error_are_marked_without_their_text(otlp, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMEL_DEEP_TRACE_CONTENT", "true")

    def lookup(text: str) -> str:
        raise KeyError(text)

    rules = '[[allow]]\nname = "l"\ntools = ["lookup"]\ntrust = "any"\naccepts = ["*"]\n'
    office = Office(tmp_path, rules + '[[deny]]\nname = "no-phi"\ntools = ["note"]\ncarrying = ["phi"]')
    with exporting(pytest.fail):
        plan = "try:\n    lookup(secret())\nexcept KeyError:\n    note(secret())"
        run_plan(plan, policy=office.policy, tools=[*office.tools(), lookup])
    (failed,), (denied,), (run,) = map(otlp.named, ("execute_tool lookup", "execute_tool note", ROOT))
    assert [span.facts["error.type"] for span in (failed, denied, run)] == ["KeyError", "denied", "denied"]
    assert (denied.facts["camel_deep.decision"], denied.facts["camel_deep.rule"]) == ("deny", "no-phi")
    assert SECRET.encode() not in otlp.raw


@pytest.mark.parametrize("source", ["", '[[source]]\ntools = ["wait"]\npublic = true\nreaders = ["ann"]'])
def test_content_is_exported_only_if_it_has_no_class_and_no_readers(otlp, tmp_path, monkeypatch, source):
    monkeypatch.setenv("CAMEL_DEEP_TRACE_CONTENT", "true")
    office = Office(tmp_path, source)
    office.go.set()
    plan = 'note("giraffe")\nnote(str(wait()) * 2)\nx = extract("?", secret())\nnote(x)\nx'
    assert traced(office, [plan, "okapi"]).answer == "okapi"
    assert otlp.named("execute_tool note")[0].facts["gen_ai.tool.call.arguments"] == '{"text": "giraffe"}'
    assert "zebra" in otlp.named(ROOT)[0].facts["gen_ai.input.messages"]
    assert not any(word.encode() in otlp.raw for word in ("okapi", "NoneNone", SECRET))


def test_spans_are_the_same_whatever_a_withheld_value_is(otlp, tmp_path):
    seen = []
    for guess in (SECRET, "other"):
        branch = f'if secret() == {guess!r}:\n    note(extract("?", "text"))\n'
        traced(Office(tmp_path, HIDE), [branch + 'note("end")', "x"])
        seen.append([(s.name, s.facts | {"camel_deep.run.id": ""}) for s in otlp.spans])
        otlp.spans.clear()
    assert seen[0] == seen[1]
    assert [name for name, _ in seen[0][2:]] == ["execute_tool secret", "execute_tool note", ROOT]


def test_sub_agents_in_parallel_keep_their_own_parents(otlp, tmp_path):
    team = """[[allow]]\nname = "t"\ntools = ["task"]
[agent.main]\ntools = ["task"]\ndelegates = ["a", "b"]
[agent.a]\ntools = ["secret"]\n[agent.b]\ntools = ["note"]\n"""

    def reply(request):
        text = request.contents[-1].parts[0].text
        root = 'parallel([subtask("a", "Job A"), subtask("b", "Job B")])'
        return "secret()" if "Job A" in text else 'note("b")' if "Job B" in text else root

    assert traced(Office(tmp_path, team), reply, state_dir=tmp_path).status == "done"
    for agent, tool in (("a", "secret"), ("b", "note")):
        under = f"{ROOT} > execute_tool task > invoke_agent {agent}"
        assert {f"{under} > plan {agent} > chat scripted", f"{under} > execute_tool {tool}"} <= set(
            otlp.paths()
        )
    assert len({span.trace for span in otlp.spans}) == 1


def test_the_service_exports_joins_its_callers_trace_and_repeats_nothing_on_resuming(otlp, tmp_path):
    with Office(tmp_path).open() as office:
        ann = office.caller("ann", approve=True)
        session = ann.session()
        ann.headers["traceparent"] = f"00-{'a' * 32}-{'b' * 16}-01"
        events_in(ann.confirm(session, ann.do(session, 'note("x")\npay(5)\nsecret()')))
        ann.settled(ann.task("1")["id"])
    first = ["chat scripted", "plan main", "execute_tool note", "execute_tool pay", ROOT]
    then = ["execute_tool pay", "execute_tool secret", ROOT, "chat scripted", "plan main", ROOT]
    assert [span.name for span in otlp.spans] == first + then
    assert [s.facts.get("camel_deep.approved") for s in otlp.named("execute_tool pay")] == [None, True]
    assert [s.facts["camel_deep.run.status"] for s in otlp.named(ROOT)] == ["paused", "done", "done"]
    assert {(span.trace, span.parent) for span in otlp.named(ROOT)} == {("a" * 32, "b" * 16)}


def test_a_replay_has_no_spans(otlp, tmp_path):
    run = traced(Office(tmp_path), ['note("x")'], state_dir=tmp_path).run
    before = len(otlp.spans)
    with exporting(pytest.fail):
        assert replay(load_run(shared_journal(tmp_path, create=False), run)).result.status == "done"
    assert len(otlp.spans) == before == 4


@pytest.fixture
def command(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    (tmp_path / "plan.py").write_text('write_file("/out", "x")')
    (tmp_path / "files").mkdir()
    names = {"--policy": "policy.toml", "--plan": "plan.py", "--workspace": "files"}
    return ["run", *(f"{flag}={tmp_path / name}" for flag, name in names.items())]


def test_the_command_line_follows_the_standard_variables(otlp, command, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{otlp.url}/mine")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=k")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "office")
    assert main(command) == 0
    ((path, headers),) = otlp.requests
    assert (path, headers["x-key"], otlp.resource["service.name"]) == ("/mine", "k", "office")
    assert otlp.paths() == [f"{ROOT} > execute_tool write_file", ROOT]


@pytest.mark.parametrize(
    ("name", "value", "warns"),
    [
        ("SDK_DISABLED", "true", False),
        ("TRACES_EXPORTER", "none", False),
        ("EXPORTER_OTLP_PROTOCOL", "grpc", True),
    ],
)
def test_a_variable_can_turn_export_off(otlp, command, monkeypatch, capsys, name, value, warns):
    monkeypatch.setenv(f"OTEL_{name}", value)
    assert (main(command), otlp.spans) == (0, [])
    assert ("No spans are exported" in capsys.readouterr().err) == warns


def test_with_tracing_off_opentelemetry_is_not_imported(command):
    code = f"import sys; from camel_deep.cli import main; assert main({command!r}) == 0; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert (
        "camel_deep.runtime.gating.gate" in loaded
        and "opentelemetry" not in loaded
        and "tracing.spans" not in loaded
    )


@pytest.fixture
def hosts(monkeypatch):
    """Sets the global provider for one test, which OpenTelemetry's API can do only once in a process."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    yield exporter
    provider.shutdown()


def test_a_hosts_provider_gets_the_spans_and_adks_own_hold_no_content(otlp, hosts, tmp_path):
    office = Office(tmp_path)
    runner = InMemoryRunner(office.agent())

    async def turn():
        session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")
        message = types.UserContent("zebra <<note(secret())\nsecret()>>")
        return [e async for e in runner.run_async(user_id="u", session_id=session.id, new_message=message)]

    with exporting(pytest.fail):
        assert asyncio.run(turn())[-1].content.parts[0].text == SECRET
    spans = {span.name: span for span in hosts.get_finished_spans()}
    assert spans[ROOT].parent.span_id == spans["invoke_agent office"].context.span_id
    everything = "".join(span.to_json() for span in hosts.get_finished_spans())
    assert "zebra" not in everything and SECRET not in everything and otlp.spans == []


def test_a_tools_own_spans_are_under_its_call_unless_the_call_is_withheld(hosts):
    def note(text: str) -> None:
        trace.get_tracer("host").start_span(text).end()

    def secret() -> str:
        return SECRET

    run_plan(
        'note("open")\nif secret():\n    note("hidden")',
        policy=Policy.parse(POLICY + HIDE),
        tools=[note, secret],
    )
    own, call, *rest = hosts.get_finished_spans()
    assert (own.name, own.parent.span_id) == ("open", call.context.span_id)
    assert [span.name for span in rest] == ["execute_tool secret", ROOT]


def test_a_library_that_carries_our_request_neither_logs_nor_traces_it(hosts, tmp_path, caplog):
    """The model stands in for ADK's Gemini, which logs each request, and for an instrumented SDK."""
    from google.adk.models.google_llm import logger

    def reply(request):
        logger.debug("request: %s", request.contents[-1])
        trace.get_tracer("sdk").start_span("zebra").end()
        return "1"

    caplog.set_level(logging.DEBUG)
    assert traced(Office(tmp_path), reply).answer == "1"
    logger.debug("the host's own")
    assert "zebra" not in caplog.text and "the host's own" in caplog.text
    assert [span.name for span in hosts.get_finished_spans()] == ["chat scripted", "plan main", ROOT]


def test_the_mcp_sdks_spans_of_a_call_are_dropped(hosts, tmp_path, monkeypatch):
    if find_spec("mcp") is None:
        missing("the mcp package is missing: pip install 'camel-deep[mcp]'")
    # The SDK's tracer keeps the first provider that it meets.
    monkeypatch.setattr("mcp.shared._otel._tracer", trace.get_tracer("mcp"))
    site = Site(tmp_path)
    site.pin(ECHO)
    assert any(span.name.startswith("MCP send") for span in hosts.get_finished_spans())
    hosts.clear()
    assert site.run('pup_echo("x")').status == "done"
    names = [span.name for span in hosts.get_finished_spans()]
    assert "execute_tool pup_echo" in names and not any("tools/call" in name for name in names)
