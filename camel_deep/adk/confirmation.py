"""An `ask` as ADK's `adk_request_confirmation`, and the user's answer to it.

A client can write any session state and seed any event, so the session carries only the ids of the
run and of its question. What will run, and who may answer, is read from the journal.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from google.adk.agents import InvocationContext
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.genai import types

from camel_deep.adk.task import NoTask, check_sender, is_seeded, messages_sent
from camel_deep.audit.entries import load_run
from camel_deep.runtime.gating.provenance import in_words
from camel_deep.runtime.jsonable import jsonable
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.result import WITHHELD, ApprovalRequest
from camel_deep.text import printable

CONFIRM = "adk_request_confirmation"
ASK_ID = re.compile(r"camel-ask-(\w+)-([\w-]+)", re.ASCII)
"""Holds the ids of the run and of its question."""

_NOT_WAITING = "This agent is not waiting for that answer in this session."
_EXACT_IN_JAVASCRIPT = 1 << 53


class Answer(NamedTuple):
    run: str
    question: str
    confirmed: bool


class AnswerForAnother(Exception):
    """The message answers another agent, and this one has already had its turn."""


def owner(ctx: InvocationContext, agent_name: str) -> str:
    """Whose run it is. Nobody else's answer counts."""
    session = ctx.session
    names = {"app": session.app_name, "user": session.user_id, "session": session.id, "agent": agent_name}
    return json.dumps(names)


def can_be_confirmed(request: ApprovalRequest) -> bool:
    """Nobody may approve what they cannot see, and `[answer]` can keep an argument from the session."""
    return request.about == "approval" and not any(value is WITHHELD for value in request.args.values())


def confirmation(request: ApprovalRequest, call_id: str, state_dir: Path) -> types.FunctionCall:
    """Make the call that a client shows as a card. This reads the journal, so it blocks."""
    calls = load_run(shared_journal(state_dir, create=False), request.run).calls
    # It need not be the last: parallel tasks go on until the run pauses.
    (call,) = (call for call in calls if any(asked.id == request.id for asked in call.questions))
    origins = {
        f"origin of {_escaped(name)}": in_words(label) if label.origins else "the plan itself"
        for name, (_, label) in call.arguments.items()
    }
    if call.conditions.origins:
        origins["whether it runs"] = in_words(call.conditions)
    # They are in the text only if `[answer]` admits them.
    reasons = [line for line in (call.entry.explanation or {}).get("reasons", ()) if line in request.text]
    if reasons:
        origins["why it is asked"] = "; ".join(reasons)
    hint = f"{request.text.splitlines()[0]}."
    return types.FunctionCall(
        id=f"camel-ask-{request.run}-{request.id}",
        name=CONFIRM,
        args={
            "originalFunctionCall": {
                "id": call_id,
                "name": request.tool,
                "args": _escaped(jsonable(request.args)),
            },
            "toolConfirmation": {"hint": hint, "confirmed": False, "payload": origins},
        },
    )


def users_answer(ctx: InvocationContext, agent_name: str) -> Answer | None:
    """Return the answer that the user has just sent to this agent, or None if the message is no answer."""
    sent = messages_sent(ctx)
    replies = sent[-1].get_function_responses() if sent else []
    if not replies:
        return None
    check_sender(ctx)
    # A question is asked in one invocation, so it ends with its session even if the id is used again.
    turn = [e for e in ctx.session.events if e.invocation_id == ctx.invocation_id and not is_seeded(e)]
    asked_by = {call.id: event.author for event in turn for call in event.get_function_calls()}
    mine = [reply for reply in replies if asked_by.get(reply.id) == agent_name]
    if not mine and all(reply.id in asked_by for reply in replies):
        if any(event.author == agent_name for event in turn):
            raise AnswerForAnother
        return None  # An earlier agent paused the turn, and this one has yet to begin.
    if len(mine) != 1 or is_seeded(sent[-1]):
        raise NoTask(_NOT_WAITING)
    if mine[0].name != CONFIRM or not (ids := ASK_ID.fullmatch(mine[0].id or "")):
        raise NoTask(_NOT_WAITING)
    return Answer(ids[1], ids[2], _confirmed(mine[0].response))


def _confirmed(response: dict[str, Any] | None) -> bool:
    """The `payload` is ignored: an answer cannot change the call."""
    try:
        verdict = ToolConfirmation.from_response_dict(response or {})
    except (ValueError, RecursionError):
        verdict = ToolConfirmation()
    if "confirmed" not in verdict.model_fields_set:
        raise NoTask('The answer must be {"confirmed": true} or {"confirmed": false}.')
    return verdict.confirmed


def _escaped(value: Any) -> Any:
    """Return JSON that a browser shows faithfully. It would reorder some text, and round large integers."""
    if isinstance(value, str):
        return printable(value.replace("\\", "\\\\"), keep_newlines=False)
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return str(value) if isinstance(value, int) and abs(value) > _EXACT_IN_JAVASCRIPT else value
