"""ADK's `/run_sse` and the session routes that its clients need, and the routes for approvers."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import AsyncIterator
from typing import Any, Literal, TypeVar

from google.adk.events import Event
from google.genai import types
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from camel_deep.runtime.jsonable import jsonable
from camel_deep.serve import telling
from camel_deep.serve.guard import CALLER
from camel_deep.serve.limits import Declined
from camel_deep.serve.records import Session
from camel_deep.serve.service import Service, Turn
from camel_deep.serve.tokens import Caller

MOST_RUNS_SHOWN = 50
_SESSIONS = "/apps/{app}/users/{user}/sessions"
_OURS = "A caller cannot set state, events or metadata here. Leave them out."


class _Body(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="forbid")


class _NewSession(_Body):
    session_id: str | None = None
    state: Any = None
    events: Any = None


class _Run(_Body):
    app_name: str | None = None
    user_id: str | None = None
    """Ignored: the token says who calls."""
    session_id: str
    new_message: types.Content | None = None
    invocation_id: str | None = None
    streaming: bool = False
    function_call_event_id: str | None = None
    state_delta: Any = None
    custom_metadata: Any = None


class _Verdict(_Body):
    id: str
    answer: Literal["approve", "reject", "retry", "skip"]


B = TypeVar("B", bound=_Body)


class Routes:
    def __init__(self, service: Service) -> None:
        self._service, self._records = service, service.records

    def all(self) -> list[Route]:
        return [
            Route("/list-apps", self._apps),
            Route(_SESSIONS, self._list),
            Route(_SESSIONS, self._create, methods=["POST"]),
            Route(_SESSIONS + "/{session}", self._get),
            Route(_SESSIONS + "/{session}", self._create, methods=["POST"]),
            Route(_SESSIONS + "/{session}", self._delete, methods=["DELETE"]),
            Route("/run", self._run, methods=["POST"]),
            Route("/run_sse", self._run_sse, methods=["POST"]),
            Route("/approvals", self._questions),
            Route("/approvals/{run}", self._answer, methods=["POST"]),
        ]

    async def _apps(self, request: Request) -> Response:
        return JSONResponse([self._service.name])

    async def _list(self, request: Request) -> Response:
        caller = self._caller(request, request.path_params["app"])
        sessions = await asyncio.to_thread(self._records.sessions, caller.name)
        return JSONResponse([self._described(caller, session, []) for session in sessions])

    async def _create(self, request: Request) -> Response:
        caller, body = self._caller(request, request.path_params["app"]), await _body(request, _NewSession)
        if body.state or body.events:
            raise Declined(400, _OURS)
        id = request.path_params.get("session") or body.session_id or os.urandom(16).hex()
        session, is_new = await asyncio.to_thread(self._records.open_session, caller.name, id)
        if not is_new:
            raise Declined(409, "You already have a session with that id.")
        return JSONResponse(self._described(caller, session, []))

    async def _get(self, request: Request) -> Response:
        caller = self._caller(request, request.path_params["app"])
        session = await self._session(caller, request.path_params["session"])
        told: list[Event] = []
        for _, run in (await asyncio.to_thread(self._records.runs, session))[-MOST_RUNS_SHOWN:]:
            told += await self._retold(caller, run)
        return JSONResponse(self._described(caller, session, told))

    async def _retold(self, caller: Caller, run: str) -> list[Event]:
        """Return a run's task, and how it stands. An erased run has neither."""
        history = await asyncio.to_thread(self._records.any_history, run)
        if history is None or history.start.task is None:
            return []
        task = types.UserContent(str(jsonable(history.start.task)))
        asked = Event(
            id=f"{run}-task", invocation_id=run, author="user", content=task, timestamp=history.start.time
        )
        report = await self._service.report(caller, run, labelled=False)
        if report.running:
            return [asked]
        last = telling.ending(telling.narrator_of(self._service.name, run), report)
        last.id, last.timestamp = f"{run}-{history.status}", history.entries[-1].time
        return [asked, last]

    async def _delete(self, request: Request) -> Response:
        caller = self._caller(request, request.path_params["app"])
        await self._service.delete(caller, await self._session(caller, request.path_params["session"]))
        return JSONResponse(None)

    async def _run(self, request: Request) -> Response:
        turn = await self._turn(request)
        return JSONResponse([_as_json(event) async for event in self._events(turn)])

    async def _run_sse(self, request: Request) -> Response:
        turn = await self._turn(request)

        async def lines() -> AsyncIterator[str]:
            try:
                async for event in self._events(turn):
                    yield f"data: {json.dumps(_as_json(event))}\n\n"
            except Declined as declined:
                yield f"data: {json.dumps({'error': str(declined)})}\n\n"

        return StreamingResponse(lines(), media_type="text/event-stream")

    async def _turn(self, request: Request) -> Turn:
        body, service = await _body(request, _Run), self._service
        caller = self._caller(request, body.app_name or service.name)
        if body.state_delta or body.custom_metadata:
            raise Declined(400, _OURS)
        session = await self._session(caller, body.session_id)
        if body.new_message is None and body.invocation_id:
            return await service.resume(caller, body.invocation_id, session.id)
        parts = (body.new_message.parts if body.new_message else None) or []
        if len(parts) == 1 and (response := parts[0].function_response):
            return await service.answer(caller, *telling.answer_in(dict(response)), session.id)
        if any(part.model_dump(exclude_none=True).keys() != {"text"} for part in parts):
            raise Declined(400, "A message is text, or one function response. This service takes no files.")
        return await service.begin(
            caller, session, telling.checked_task([p.text or "" for p in parts]), {}, {}
        )

    async def _events(self, turn: Turn) -> AsyncIterator[Event]:
        narrator = telling.narrator_of(self._service.name, turn.report.run)
        async for step in turn.steps():
            for event in narrator.step(step):
                yield event
        yield telling.ending(narrator, await turn.ended())

    async def _questions(self, request: Request) -> Response:
        found = await self._service.replaying(lambda: self._service.approvals.open_to(request.scope[CALLER]))
        fields = ("run", "id", "about", "tool", "args", "rule", "text", "expires")
        rows = [{"caller": name} | {key: getattr(asked, key) for key in fields} for name, asked in found]
        return JSONResponse(jsonable(rows))

    async def _answer(self, request: Request) -> Response:
        """The approver learns that the answer was taken. How the run goes on is for its own caller."""
        body, run = await _body(request, _Verdict), request.path_params["run"]
        await self._service.answer(request.scope[CALLER], run, body.id, body.answer)
        return JSONResponse({"run": run, "answer": body.answer}, 202)

    def _caller(self, request: Request, app: str) -> Caller:
        if app != self._service.name:
            raise Declined(404, f"This service has one app: {self._service.name}.")
        caller: Caller = request.scope[CALLER]
        return caller

    async def _session(self, caller: Caller, id: str) -> Session:
        if session := await asyncio.to_thread(self._records.session, caller.name, id):
            return session
        raise Declined(404, "You have no such session. Create it first.")

    def _described(self, caller: Caller, session: Session, told: list[Event]) -> dict[str, Any]:
        return {
            "id": session.id,
            "appName": self._service.name,
            "userId": caller.name,
            "state": {},
            "events": list(map(_as_json, told)),
            "lastUpdateTime": told[-1].timestamp if told else session.created,
        }


def _as_json(event: Event) -> dict[str, Any]:
    return event.model_dump(mode="json", exclude_none=True, by_alias=True)


async def _body(request: Request, kind: type[B]) -> B:
    data = (await request.body()).strip()
    try:
        return kind.model_validate_json(b"{}" if data in (b"", b"null") else data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:80] or "the body"
        raise Declined(400, f"The request is not valid at {place!a}: {first['msg']}.") from None
