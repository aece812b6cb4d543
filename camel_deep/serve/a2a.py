"""A2A over JSON-RPC. A context is a session and a task is a run, so both are read from the journal."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, NoReturn

from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.server.routes.common import ServerCallContextBuilder
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from starlette.requests import Request

from camel_deep.adk.markdown import as_text
from camel_deep.runtime import events
from camel_deep.serve import parts, telling
from camel_deep.serve.guard import CALLER
from camel_deep.serve.limits import Declined
from camel_deep.serve.records import Report
from camel_deep.serve.service import Service, Turn, declined_for
from camel_deep.serve.tokens import Caller

PATH = "/a2a"
_MOST_LISTED = 100
_STATES = {
    "done": a2a.TASK_STATE_COMPLETED,
    "paused": a2a.TASK_STATE_INPUT_REQUIRED,
    "denied": a2a.TASK_STATE_REJECTED,
    "rejected": a2a.TASK_STATE_REJECTED,
    "failed": a2a.TASK_STATE_FAILED,
}
_ERRORS: dict[int, type[errors.A2AError]] = {
    400: errors.InvalidParamsError,
    403: errors.InvalidRequestError,
    404: errors.TaskNotFoundError,
    409: errors.UnsupportedOperationError,
    415: errors.ContentTypeNotSupportedError,
}


def agent_card(service: Service, url: str) -> a2a.AgentCard:
    """Anyone may read it, so it tells nothing of the tools or the policy."""
    bearer = a2a.SecurityScheme(http_auth_security_scheme=a2a.HTTPAuthSecurityScheme(scheme="bearer"))
    return a2a.AgentCard(
        name=service.name,
        description=service.description,
        version=version("camel-deep"),
        supported_interfaces=[
            a2a.AgentInterface(url=url + PATH, protocol_binding="JSONRPC", protocol_version=protocol)
            for protocol in ("1.0", "0.3")
        ],
        capabilities=a2a.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"token": bearer},
        security_requirements=[a2a.SecurityRequirement(schemes={"token": a2a.StringList()})],
        default_input_modes=["text/plain", "application/json"],
        default_output_modes=["text/markdown"],
        skills=[a2a.AgentSkill(id="task", name=service.name, description=service.description, tags=["task"])],
    )


class CallerContext(ServerCallContextBuilder):
    """Hands on the caller and the protocol's version, and not the header with the token."""

    def build(self, request: Request) -> ServerCallContext:
        headers = {name: value for name, value in request.headers.items() if name == "a2a-version"}
        return ServerCallContext(state={CALLER: request.scope[CALLER], "headers": headers})


class Handler(RequestHandler):
    def __init__(self, service: Service, reply_key: Ed25519PrivateKey | None) -> None:
        self._service, self._reply_key = service, reply_key

    async def on_message_send(self, params: a2a.SendMessageRequest, context: ServerCallContext) -> a2a.Task:
        with self._as(context) as caller:
            turn = await self._turn(params, caller)
            return self._task(turn.report if params.configuration.return_immediately else await turn.ended())

    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with self._as(context) as caller:
            turn = await self._turn(params, caller)
            working = turn.report._replace(running=True, result=None)
            yield self._task(working)
            async for step in turn.steps():
                if line := _progress(step):
                    message = _message(working, [a2a.Part(text=as_text(line))])
                    yield _update(working, a2a.TaskStatus(state=a2a.TASK_STATE_WORKING, message=message))
            for event in self._last_events(await turn.ended()):
                yield event

    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with self._as(context) as caller:
            turn = self._service.at_work(caller, params.id)
            report = turn.report if turn else await self._service.report(caller, params.id)
            if not turn and report.result is not None and report.result.status != "paused":
                raise Declined(409, "The task has ended. Get it, to read how.")
            yield self._task(report)
            for event in self._last_events(await turn.ended()) if turn else ():
                yield event

    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        with self._as(context) as caller:
            return self._task(await self._service.report(caller, params.id))

    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: ServerCallContext) -> a2a.Task:
        with self._as(context, conflict=errors.TaskNotCancelableError) as caller:
            return self._task(await self._service.cancel(caller, params.id))

    async def on_list_tasks(
        self, params: a2a.ListTasksRequest, context: ServerCallContext
    ) -> a2a.ListTasksResponse:
        with self._as(context) as caller:
            token = params.page_token or "0"
            if params.status or not (token.isascii() and token.isdigit() and len(token) < 10):
                raise Declined(
                    400, "Tasks are listed by context and time, with a page token from this service."
                )
            runs = await asyncio.to_thread(self._runs, caller, params)
            first, size = int(token), min(max(params.page_size, 0) or 50, _MOST_LISTED)
            after = str(first + size) if first + size < len(runs) else ""
            listed = a2a.ListTasksResponse(next_page_token=after, page_size=size, total_size=len(runs))
            for run in runs[first : first + size]:
                try:
                    report = await self._service.report(caller, run, labelled=params.include_artifacts)
                except Declined:  # It was erased.
                    continue
                listed.tasks.append(self._task(report, params.include_artifacts))
            return listed

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.ExtendedAgentCardNotConfiguredError

    @contextmanager
    def _as(
        self, context: ServerCallContext, conflict: type[errors.A2AError] = errors.UnsupportedOperationError
    ) -> Iterator[Caller]:
        """The SDK would send the caller the text of any other exception."""
        try:
            yield context.state[CALLER]
        except errors.A2AError:
            raise
        except Exception as error:
            declined = declined_for(error, self._service.records.state_dir)
            kind = conflict if declined.status == 409 else _ERRORS.get(declined.status, errors.InternalError)
            raise kind(message=str(declined), data={"status": str(declined.status)}) from None

    async def _turn(self, params: a2a.SendMessageRequest, caller: Caller) -> Turn:
        message, service = params.message, self._service
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        if message.role != a2a.ROLE_USER:
            raise Declined(400, "A message must have the user's role.")
        answer = parts.answer_in(message)
        if answer is None and not message.task_id:
            asked, id = (
                parts.asked_in(message, service.policy.digest),
                message.context_id or os.urandom(16).hex(),
            )
            session, _ = await asyncio.to_thread(service.records.open_session, caller.name, id)
            return await service.begin(caller, session, *asked)
        if answer is not None and answer.run != message.task_id:
            raise Declined(400, "An answer must name the task that asked for it.")
        report = await service.report(caller, message.task_id, labelled=False)
        session_id = message.context_id or report.session
        if answer is not None:
            return await service.answer(caller, *answer, session_id)
        if report.result is not None:
            waits = report.result.status == "paused"
            fix = "Answer its request for confirmation, or cancel it" if waits else "It has ended"
            raise Declined(409, f"This task takes no message. {fix}. For a new task, leave out taskId.")
        if [part.text.strip().lower() for part in message.parts] != ["resume"]:
            raise Declined(409, 'A task that was cut off takes one message, "resume". Others take none.')
        return await service.resume(caller, report.run, session_id)

    def _runs(self, caller: Caller, params: a2a.ListTasksRequest) -> list[str]:
        records, since = self._service.records, params.status_timestamp_after.ToNanoseconds() / 1e9
        sessions = (each for each in records.sessions(caller.name) if params.context_id in ("", each.id))
        found = sorted((run for session in sessions for run in records.runs(session)), reverse=True)
        return [run for time, run in found if time >= since]

    def _task(self, report: Report, with_answer: bool = True) -> a2a.Task:
        task = a2a.Task(id=report.run, context_id=report.session, status=self._status(report))
        if with_answer and task.status.state == a2a.TASK_STATE_COMPLETED:
            task.artifacts.append(parts.artifact_of(report, self._reply_key))
        return task

    def _last_events(self, report: Report) -> Iterator[Event]:
        task = self._task(report)
        for artifact in task.artifacts:
            yield a2a.TaskArtifactUpdateEvent(
                task_id=task.id, context_id=task.context_id, artifact=artifact, last_chunk=True
            )
        yield _update(report, task.status)

    def _status(self, report: Report) -> a2a.TaskStatus:
        result = report.result
        if report.running and result is None:
            return a2a.TaskStatus(state=a2a.TASK_STATE_WORKING)
        if result is None:
            text = 'The task was cut off before it ended. Send it the message "resume": no call is repeated.'
            return a2a.TaskStatus(state=_STATES["paused"], message=_message(report, [a2a.Part(text=text)]))
        if result.status == "done" and not result.queued:
            return a2a.TaskStatus(state=_STATES["done"])
        content = telling.ending(telling.narrator_of(self._service.name, report.run), report).content
        assert content is not None and content.parts
        said = [a2a.Part(text=content.parts[0].text, media_type="text/markdown")]
        said += [parts.card_part(report)] if report.card else []
        state = a2a.TASK_STATE_CANCELED if report.withdrawn else _STATES[result.status]
        return a2a.TaskStatus(state=state, message=_message(report, said))


def _message(report: Report, said: list[a2a.Part]) -> a2a.Message:
    ids = {"message_id": os.urandom(16).hex(), "task_id": report.run, "context_id": report.session}
    return a2a.Message(role=a2a.ROLE_AGENT, parts=said, **ids)  # type: ignore[arg-type]


def _update(report: Report, status: a2a.TaskStatus) -> a2a.TaskStatusUpdateEvent:
    return a2a.TaskStatusUpdateEvent(task_id=report.run, context_id=report.session, status=status)


def _progress(step: events.Event) -> str | None:
    """A `Progress` line can name the server's own files, so only the run's steps are told."""
    if isinstance(step, events.PlanWritten):
        return f"Agent {step.agent} wrote plan {step.attempt}"
    return f"Call of {step.call.tool}: {step.call.decision}" if isinstance(step, events.CallDecided) else None
