"""Drives an agent with ADK's real Runner. The models are scripted."""

import asyncio

from google.adk.events import Event
from google.adk.runners import InMemoryRunner
from google.genai import types

from camel_deep import Policy

POLICY_TEXT = """\
version = 1

[[allow]]
name = "work"
tools = ["ls", "read_file", "write_file", "extract", "inbox", "remember"]
trust = "any"
accepts = ["private"]

[[allow]]
name = "mail"
tools = ["send"]

[[ask]]
name = "payments"
tools = ["pay"]
"""
POLICY = Policy.parse(POLICY_TEXT)


class Chat:
    def __init__(self, agent, app_name="app", **options) -> None:
        self.runner = InMemoryRunner(agent, app_name=app_name, **options)
        self.sessions = self.runner.session_service

    async def open(self, session="s", user="u", state=None):
        where = {"app_name": self.runner.app_name, "user_id": user, "session_id": session}
        found = await self.sessions.get_session(**where)
        return found or await self.sessions.create_session(**where, state=state)

    async def stream(self, *parts, session="s", user="u", **options):
        await self.open(session, user)
        message = types.Content(
            role="user", parts=[types.Part(text=part) if isinstance(part, str) else part for part in parts]
        )
        return self.runner.run_async(user_id=user, session_id=session, new_message=message, **options)

    async def asay(self, *parts, **options) -> list[Event]:
        return [event async for event in await self.stream(*parts, **options)]

    def say(self, *parts, **options) -> list[Event]:
        return asyncio.run(self.asay(*parts, **options))


def answer(events: list[Event]) -> str:
    return events[-1].content.parts[0].text


def facts(event: Event) -> dict:
    return event.custom_metadata["camel_deep"]


def responses(events: list[Event]) -> list[dict]:
    return [reply.response for event in events for reply in event.get_function_responses()]


def question(events: list[Event]) -> types.FunctionCall:
    """The request for confirmation with which a turn ended."""
    calls = [call for event in events for call in event.get_function_calls()]
    assert calls[-1].name == "adk_request_confirmation"
    return calls[-1]


def reply(asked: types.FunctionCall, confirmed=True, **changes) -> types.Part:
    fields = {"id": asked.id, "name": asked.name, "response": {"confirmed": confirmed}, **changes}
    return types.Part(function_response=types.FunctionResponse(**fields))
