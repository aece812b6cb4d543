"""Restates one run as ADK events."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.events import Event, EventActions
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from camel_deep.adk.markdown import as_code, as_text
from camel_deep.labels import label_as_json
from camel_deep.runtime import events
from camel_deep.runtime.jsonable import jsonable
from camel_deep.runtime.result import CallRecord, RunResult

METADATA_KEY = "camel_deep"
METADATA_VERSION = 1

# In bold, which no text from a plan can be.
_HEADINGS = {
    "rejected": "**The plan was rejected.**",
    "failed": "**The run failed.**",
    "denied": "**The run was denied.**",
    "paused": (
        "**A call needs approval, but the policy's `[answer]` keeps part of it from this session.** "
        "It did not run. The program that hosts this agent can ask for approval by passing `on_ask=`."
    ),
}
_ASKING = "**This call needs your approval.**"


class Narrator:
    """Makes the events of one turn."""

    def __init__(self, ctx: InvocationContext, author: str) -> None:
        self._ctx = ctx
        self._author = author
        self._turn = Event.new_id()
        self._running: str | None = None
        self._announced: set[int] = set()
        self.thread: str | None = None
        self.last_call = ""
        """The id of the latest function call."""
        self.actions = EventActions()
        """Changes to state and artifacts that the next event will carry."""

    def tool_context(self) -> ToolContext:
        return ToolContext(self._ctx, function_call_id=self._running, event_actions=self.actions)

    def step(self, event: events.Event) -> Iterator[Event]:
        if isinstance(event, events.CallDecided):
            call, call_id = event.call, self._call_id(event.number)
            request = types.FunctionCall(id=call_id, name=call.tool, args=jsonable(call.args))
            self._running, self.last_call = call_id if call.permitted else None, call_id
            facts = {"decision": call.decision, "rule": call.rule, "line": call.line}
            self._announced.add(event.number)
            facts |= {} if call.task is None else {"agent": call.agent}
            facts |= {} if call.queued is None else {"queued": call.queued}
            yield self._event("model", types.Part(function_call=request), facts)
            if not call.permitted:
                yield self._response(event.number, call.tool, {"status": _why_not(call), "rule": call.rule})
        elif isinstance(event, events.CallFinished) and event.number in self._announced:
            # A task that was resumed began in an earlier turn, and a response needs its call.
            self._running = None
            error = {} if event.error is None else {"error": event.error}
            yield self._response(event.number, event.tool, {"status": event.outcome, **error})

    def ending(self, result: RunResult, confirmation: types.FunctionCall | None = None) -> Event:
        paragraphs = [as_text(result.answer)] if result.answer.strip() else []
        if result.queued:
            paragraphs.append(f"**Calls queued for approval, which have not run: {len(result.queued)}.**")
        if result.status != "done":
            paragraphs += [_ASKING if confirmation else _HEADINGS[result.status], as_code(result.error or "")]
        facts = {
            "run": result.run or None,
            "status": result.status,
            "output": result.answer,
            "error": result.error,
            "plans": result.plans,
            "thread": self.thread,
            "label": None if result.label is None else label_as_json(result.label),
            "usage": result.usage and asdict(result.usage),
        }
        self._turn = Event.new_id()  # A follow-up counts its calls from 1 again.
        text = "\n\n".join(paragraphs) or "**Done.** The plan printed nothing."
        event = self._event("model", types.Part(text=text), facts)
        if confirmation is not None:
            event.content = types.ModelContent(
                [types.Part(text=text), types.Part(function_call=confirmation)]
            )
            event.long_running_tool_ids = {confirmation.id or ""}
        return event

    def refusal(self, reason: str) -> Event:
        """End a turn that never began."""
        facts: dict[str, Any] = {
            "run": None,
            "status": "rejected",
            "output": "",
            "error": reason,
            "plans": [],
        }
        return self._event("model", types.Part(text=f"**Nothing was run.**\n\n{as_text(reason)}"), facts)

    def _call_id(self, number: int) -> str:
        return f"camel-{self._turn}-{number}"

    def _response(self, number: int, tool: str, response: dict[str, Any]) -> Event:
        # Never the result itself: another agent in the session would read it, without its label.
        reply = types.FunctionResponse(id=self._call_id(number), name=tool, response=response)
        return self._event("user", types.Part(function_response=reply), {})

    def _event(self, role: str, part: types.Part, facts: Mapping[str, object]) -> Event:
        # A tool may change state and artifacts. It may not hand the conversation to another agent.
        # They are emptied in place, since a parallel task's tool may still be writing to them.
        state, artifacts = (
            {key: delta.pop(key) for key in list(delta)}
            for delta in (self.actions.state_delta, self.actions.artifact_delta)
        )
        return Event(
            invocation_id=self._ctx.invocation_id,
            author=self._author,
            branch=self._ctx.branch,
            content=types.Content(role=role, parts=[part]),
            actions=EventActions(state_delta=state, artifact_delta=artifacts),
            custom_metadata={METADATA_KEY: {"version": METADATA_VERSION, **jsonable(facts)}},
        )


def _why_not(call: CallRecord) -> str:
    if call.decision == "deny":
        return "denied"
    if call.queued is not None:
        return "queued"
    return "needs_approval" if call.approved is None else "not_approved"
