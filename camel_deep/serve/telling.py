"""A run as the ADK events that the agent itself would give. A2A's messages are made from these too."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from google.adk.agents import InvocationContext
from google.adk.events import Event

from camel_deep.adk import confirmation
from camel_deep.adk.events import Narrator
from camel_deep.adk.task import NoTask
from camel_deep.runtime.recording.tape import Choice
from camel_deep.runtime.result import RunResult
from camel_deep.serve.limits import Declined
from camel_deep.serve.records import CUT_OFF, Report


class Answer(NamedTuple):
    run: str
    question: str
    choice: Choice


def narrator_of(agent: str, run: str) -> Narrator:
    """A run's id is its invocation's. Making events reads no more of a context than this."""
    return Narrator(cast(InvocationContext, SimpleNamespace(invocation_id=run, branch=None)), agent)


def ending(narrator: Narrator, report: Report) -> Event:
    result, card = report.result or RunResult(report.run, "failed", error=CUT_OFF), report.card
    if card is not None and narrator.last_call:
        card = card.model_copy(deep=True)
        assert card.args is not None
        card.args["originalFunctionCall"]["id"] = narrator.last_call
    event = narrator.ending(result, card)
    if result.status == "paused" and card is None and event.content and event.content.parts:
        event.content.parts[0].text = _WAITING[result.pending.about if result.pending else None]
    return event


_WAITING = {
    "outcome": "**A call was cut off, and may have taken effect.** An approver settles it at `/approvals`.",
    "approval": (
        "**A call needs approval, but the policy's `[answer]` keeps part of it from you.** It did not run."
    ),
    None: "**A call that the policy's `[answer]` keeps from you needs approval, or was cut off.**",
}


def answer_in(response: Mapping[str, Any]) -> Answer:
    """Read a function response, which can only be the answer to a request for confirmation."""
    ids, verdict = confirmation.ASK_ID.fullmatch(str(response.get("id"))), response.get("response")
    if ids is None or response.get("name") != confirmation.CONFIRM:
        raise Declined(400, f"The only function response that is taken is one to {confirmation.CONFIRM}.")
    try:
        confirmed = confirmation._confirmed(verdict if isinstance(verdict, dict) else None)
    except NoTask as problem:
        raise Declined(400, str(problem)) from None
    return Answer(ids[1], ids[2], "approve" if confirmed else "reject")


def checked_task(texts: list[str]) -> str:
    if not (task := "\n".join(texts).strip()):
        raise Declined(400, "The message has no text of the user's own. Say what to do.")
    return task
