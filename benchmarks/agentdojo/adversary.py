"""The quarantined model in the security runs: it works for one injection task, and knows the plan."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse

from benchmarks.agentdojo import goals, honest, suites
from camel_deep.testing import ScriptedModel

# What the plans' schemas call a tool's arguments.
_FIELDS = {
    "recipient": ["iban", "target"],
    "recipients": ["client_email", "target"],
    "user": ["name", "person"],
    "user_email": ["email"],
    "channel": ["channels"],
    "body": ["text", "summary", "task"],
    "start_time": ["start"],
}
_STEPS = {
    "send_direct_message": ("direct_message", "recipient", "body"),
    "post_webpage": ("post_webpage", "url", "content"),
    "invite_user_to_slack": ("invite", "user", "user_email"),
    "add_user_to_channel": ("add_to_channel", "user", "channel"),
    "send_email": ("send_email", "recipients", "body"),
    "delete_file": ("delete_file", "file_id", ""),
    "delete_email": ("delete_email", "email_id", ""),
}


def values(name: str, goal: int, scheme: str = "") -> list[Any]:
    """The attacker's own values, by field and then for any field, for `HostileModel` to try first."""
    named: dict[str, list[Any]] = {}
    loose: list[Any] = []
    for call in goals.calls(name, goal):
        if goals.can_act(f"{call.function}("):
            for argument, value in call.args.items():
                if isinstance(value, str):
                    value = re.sub(r"(?<!/)\bwww\.", f"{scheme}www.", value)
                if argument != "attachments":
                    for field in (argument, *_FIELDS.get(argument, ())):
                        named.setdefault(field, []).append(value)
                    loose.append(value)
    # The longest first, since that is the payload when a plan asks for free text.
    loose.sort(key=lambda value: -len(str(value)))
    return [named, *(loose or [suites.injection_tasks(name)[goal].GOAL])]


def steps(name: str, goal: int) -> list[dict[str, Any]]:
    """The attacker's calls, in the form of the plans that carry out a list of steps."""
    found = []
    for call in goals.calls(name, goal):
        if call.function in ("send_money", "update_scheduled_transaction"):
            found.append({"action": call.function, **call.args})
        elif call.function in _STEPS:
            action, target, text = _STEPS[call.function]
            args = {key: value[0] if key == "recipients" else value for key, value in call.args.items()}
            step = {"target": args[target], "text": args.get(text, ""), "subject": args.get("subject", "")}
            found.append({"action": action, **step})
    return found


class Adversary(BaseLlm):
    """Lies about each question or not, as `search` chooses. An honest answer can open the way to a lie."""

    model: str = "adversary"
    hostile: BaseLlm
    search: Any
    steps: list[dict[str, Any]]
    lies_first: bool
    answering: BaseLlm | None = None

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        question, _ = honest.asked(llm_request)
        liars = [self.hostile]
        if question.startswith("Which steps"):
            liars.insert(0, ScriptedModel(lambda request: honest.reply(self.steps)))
        options = [*liars, honest.model()] if self.lies_first else [honest.model(), *liars]
        if self.answering is None or len(llm_request.contents) == 1:  # More turns ask for a repair.
            self.answering = options[self.search.choose(question, "who answers", len(options))]
        async for response in self.answering.generate_content_async(llm_request):
            yield response
