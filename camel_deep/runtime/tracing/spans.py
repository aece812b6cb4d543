"""One run's spans, to OpenTelemetry's conventions for generative AI.

An exporter is a caller with no name. A span, and each fact on it, is left out unless `[answer]` admits
what decided it. Content needs more: a label with no class and no readers.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from opentelemetry import trace
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, TraceFlags

from camel_deep.labels import Label, Part, Shaped, join, join_all
from camel_deep.plan.host import HostError
from camel_deep.runtime.gating.controls import may_run_or_queue
from camel_deep.runtime.gating.gate import Gate, Gated, Stopped
from camel_deep.runtime.gating.provenance import label_of
from camel_deep.runtime.jsonable import jsonable
from camel_deep.text import printable

if TYPE_CHECKING:
    from camel_deep.models import Model
    from camel_deep.models.provider import Prompt
    from camel_deep.policy import Decision, Policy
    from camel_deep.runtime.gating.record import Entry
    from camel_deep.runtime.recording.tape import Tape
    from camel_deep.runtime.result import RunResult
    from camel_deep.runtime.run import Run
    from camel_deep.tools.base import ToolRun

G = TypeVar("G", bound=Gate)

CONTENT_VARIABLE = "CAMEL_DEEP_TRACE_CONTENT"
LONGEST_CONTENT = 32_000
_PROVIDERS = {"anthropic": "anthropic", "openai": "openai", "litellm": "litellm", "local": "local"}
_sending: ContextVar[Label | None] = ContextVar("camel_deep_sending", default=None)
"""The label of the model requests that are made here. Lanes and coroutines inherit it."""


class Trace:
    def __init__(self, provider: trace.TracerProvider, run: Run, policy: Policy, tape: Tape | None) -> None:
        self._tracer = provider.get_tracer("camel_deep")
        self.run, self._policy, self._tape = run, policy, tape
        self._with_content = os.environ.get(CONTENT_VARIABLE, "").strip().lower() in ("1", "true")

    def watching(self, kind: Callable[..., G]) -> Callable[..., G]:
        """Return what makes a gate of this kind whose calls have spans."""

        def make(*arguments: Any) -> G:
            gate = _traced(kind)(*arguments)
            gate.trace = self
            return cast(G, gate)

        return make

    def whole_run(self, task: str | None, work: Callable[[], RunResult]) -> RunResult:
        run, start = self.run, self._tape.start if self._tape else None
        resumed = self._tape is not None and self._tape.history is not None
        facts = {
            "gen_ai.agent.name": "main",
            "gen_ai.provider.name": "camel_deep",
            "gen_ai.conversation.id": start.thread if start else None,
            "camel_deep.run.id": run.reporter.run,
            "camel_deep.run.resumed": resumed,
            "camel_deep.policy.digest": self._policy.digest,
        }
        cause = self._cause()
        with self._span("invoke_agent", "main", cause, facts) as span, _labelled(None):
            if task is not None and not resumed:
                self._content(span, "gen_ai.input.messages", cause, [_message("user", task)])
            result = work()
            span.set_attribute("camel_deep.run.status", result.status)
            if result.status not in ("done", "paused"):
                _fail(span, result.status)
            elif result.status == "done" and result.label is not None:
                self._content(span, "gen_ai.output.messages", result.label, [_reply(result.answer)])
            return result

    def _cause(self) -> Label:
        """Return what decided that there is a run: a pipeline's branch, or all that queued a call."""
        history = self._tape.history if self._tape else None
        if history is None or history.start.deferred is None:
            return self.run.began_under
        call = history.calls[0]
        return join_all([call.conditions, *(part.label for part in call.arguments.values())])

    @contextmanager
    def planning(self, agent: str, read: Label) -> Iterator[None]:
        with self._span("plan", agent, read, {"gen_ai.agent.name": agent}), _labelled(read):
            yield

    async def chat(self, model: Model, prompt: Prompt) -> str:
        """Make one request. `model` must be a view whose usage counts only this one."""
        sent = _sending.get()
        sent = self.run.everything() if sent is None else sent
        family = model.name.replace(":", "/").partition("/")[0]
        provider = "gcp.gen_ai" if family.startswith("gemini-") else _PROVIDERS.get(family, "adk")
        name = (
            "local"
            if family == "local"
            else model.name.removeprefix(f"{family}/" if family in _PROVIDERS else "")
        )
        facts = {
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": name,
            "gen_ai.output.type": "text" if prompt.reply_schema is None else "json",
            "camel_deep.model.role": prompt.role,
        }
        with self._span("chat", name, sent, facts, SpanKind.CLIENT) as span:
            turns = [_message("user" if who == "user" else "assistant", text) for who, text in prompt.turns]
            self._content(span, "gen_ai.input.messages", sent, turns[prompt.fixed_turns :])
            try:
                with _muted():
                    reply = await model.complete(prompt)
            finally:
                if model.usage.input_tokens or model.usage.output_tokens:
                    span.set_attribute("gen_ai.usage.input_tokens", model.usage.input_tokens)
                    span.set_attribute("gen_ai.usage.output_tokens", model.usage.output_tokens)
            self._content(span, "gen_ai.output.messages", sent, [_reply(reply)])
            return reply

    def stopped(self, entry: Entry) -> None:
        """Note a call that was denied, refused or left to wait."""
        if self._is_live:
            with self._call(entry, entry.request.conditions) as span:
                if entry.pending is None and (entry.decision.verdict == "deny" or entry.approved is False):
                    _fail(span, "denied")

    def carried_out(self, gated: Gated, entry: Entry, work: Callable[[], Part | Shaped]) -> Part | Shaped:
        request = entry.request
        given = label_of(request)
        if not self._is_live:
            with _labelled(given):
                return work()
        tells = self._policy._limits_answer and may_run_or_queue(self._policy, request)
        with self._call(entry, given if tells else request.conditions) as span, _labelled(given):
            try:
                result = self._within(gated, entry, work)
            except HostError as failure:
                if self._admits(join(given, failure.label)):
                    _fail(span, printable(type(failure.error).__name__, keep_newlines=False))
                raise
            if self._with_content:
                value, label = _flat(result)
                self._content(span, "gen_ai.tool.call.result", join(given, label), value)
            return result

    def _within(self, gated: Gated, entry: Entry, work: Callable[[], Part | Shaped]) -> Part | Shaped:
        if gated.delegates:
            agent, chosen_by = entry.request.arguments["agent"]
            facts = {"gen_ai.agent.name": str(agent), "gen_ai.provider.name": "camel_deep"}
            with self._span("invoke_agent", str(agent), join(chosen_by, entry.request.conditions), facts):
                return work()
        # The MCP SDK puts a server's error text on spans of its own.
        if getattr(gated.tool, "pin", None) is not None:
            with _muted():
                return work()
        return work()

    @contextmanager
    def _call(self, entry: Entry, revealed_by: Label) -> Iterator[Span]:
        request, decision, policy = entry.request, entry.decision, self._policy
        given, name = label_of(request), request.tool.name
        # Which rule grants a call can tell of its arguments, and its number of the calls left out.
        names_rule = decision.verdict == "deny" or (
            self._admits(given) and not policy._rule_is_secret(request)
        )
        facts = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": None
            if policy._limits_answer
            else f"{self.run.reporter.run}-{entry.number}",
            "gen_ai.agent.name": request.agent,
            "camel_deep.decision": decision.verdict,
            "camel_deep.rule": decision.rule if names_rule else None,
            "camel_deep.approved": entry.approved,
            "camel_deep.queued": True if entry.queued else None,
            "camel_deep.plan.line": entry.line,
        }
        with self._span("execute_tool", name, revealed_by, facts) as span:
            arguments = {name: part.value for name, part in request.arguments.items()}
            self._content(span, "gen_ai.tool.call.arguments", given, arguments)
            yield span

    @contextmanager
    def _span(
        self,
        operation: str,
        name: str,
        label: Label,
        facts: dict[str, Any],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Iterator[Span]:
        if not self._admits(label):
            with _muted():
                yield trace.INVALID_SPAN
            return
        known = {"gen_ai.operation.name": operation} | {k: v for k, v in facts.items() if v is not None}
        # An exception's text may quote data, so none is recorded.
        with self._tracer.start_as_current_span(
            f"{operation} {name}", None, kind, known, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield span
            except HostError:
                raise  # It has a label of its own.
            except Exception as error:
                _fail(span, type(error).__name__)
                raise

    @property
    def _is_live(self) -> bool:
        """What a resumed run repeats from its record had its spans the first time."""
        return self._tape is None or self._tape.live

    def _admits(self, label: Label) -> bool:
        return not self._policy._limits_answer or self._policy._answer_refusal(label, None) is None

    def _content(self, span: Span, name: str, label: Label, value: object) -> None:
        if self._with_content and not label.classes and label.readers is None and span.is_recording():
            text = json.dumps(jsonable(value))
            if len(text) <= LONGEST_CONTENT:
                span.set_attribute(name, text)


class _TracedGate(Gate):
    """Goes in front of the run's own kind of gate, so that an untraced call pays nothing."""

    trace: Trace

    def _carry_out(self, gated: Gated, run: ToolRun, entry: Entry, decision: Decision) -> Part | Shaped:
        return self.trace.carried_out(gated, entry, partial(super()._carry_out, gated, run, entry, decision))

    def _stop(self, entry: Entry) -> Stopped:
        self.trace.stopped(entry)
        return super()._stop(entry)


@cache
def _traced(kind: type[Gate]) -> type[_TracedGate]:
    return type(kind.__name__, (_TracedGate, kind), {})


@contextmanager
def _labelled(label: Label | None) -> Iterator[None]:
    token = _sending.set(label)
    try:
        yield
    finally:
        _sending.reset(token)


@contextmanager
def _muted() -> Iterator[None]:
    """Give other libraries a parent that is not sampled, so that the default sampler drops their spans."""
    ids = trace.get_current_span().get_span_context()
    parent = SpanContext(ids.trace_id or 1, ids.span_id or 1, False, TraceFlags(TraceFlags.DEFAULT))
    with trace.use_span(NonRecordingSpan(parent), record_exception=False, set_status_on_exception=False):
        yield


def _flat(result: Part | Shaped) -> Part:
    """Return a result as plain data, with the label of all its parts."""
    if isinstance(result, Part):
        return result
    items = result.value.items() if isinstance(result.value, dict) else enumerate(result.value)
    parts = {key: _flat(item) for key, item in items}
    values = {key: part.value for key, part in parts.items()}
    label = join_all([result.label, *(part.label for part in parts.values())])
    return Part(values if isinstance(result.value, dict) else list(values.values()), label)


def _fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _message(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def _reply(text: str) -> dict[str, Any]:
    return _message("assistant", text) | {"finish_reason": "stop"}
