"""Asks the server for a worker. What it says in return only hints that the journal is worth reading."""

from __future__ import annotations

import asyncio
import os
import threading
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from functools import cache
from time import monotonic
from typing import Any, NamedTuple

from temporalio import exceptions
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle

from camel_deep.temporal import workflow
from camel_deep.temporal.config import TemporalTaskConfig
from camel_deep.temporal.ticket import Ticket

_REQUEST = timedelta(seconds=10)
_RECALL_SECONDS = 0.5
_LOOK_SECONDS = 5.0
_STARTING = threading.Lock()
_CLIENTS: dict[tuple[object, ...], Client] = {}


class Trouble(NamedTuple):
    """Why no worker is left on a task, if the journal agrees. None of the words are the server's."""

    cause: str
    help: str
    lasting: bool = True
    """False if only the server was lost, so that a worker may still be at it."""


SILENT = Trouble("its worker has long recorded nothing", "check the workers")


def call(ticket: Ticket, policy_digest: str, after: float = 0) -> Future[Trouble]:
    """Start the ticket's workflow, or find it, and wait for it to close."""
    return asyncio.run_coroutine_threadsafe(_call(ticket, policy_digest, after), _loop())


def recall(ticket: Ticket) -> None:
    """End the workflow, for tidiness: it is the journal that stops the worker."""

    async def terminate() -> None:
        if client := _CLIENTS.get(_server(ticket.config)):
            await client.get_workflow_handle(ticket.workflow_id).terminate(rpc_timeout=_REQUEST)

    with suppress(Exception):
        asyncio.run_coroutine_threadsafe(terminate(), _loop()).result(_RECALL_SECONDS)


def no_worker(config: TemporalTaskConfig) -> Trouble:
    return Trouble(
        f"no worker on the queue {config.task_queue} took it up in {config.idle_timeout_seconds} s",
        "start one with `camel-deep worker` or run_worker()",
    )


async def _call(ticket: Ticket, policy_digest: str, after: float) -> Trouble:
    config = ticket.config
    await asyncio.sleep(after)
    try:
        if (server := _server(config)) not in _CLIENTS:
            _CLIENTS[server] = await workflow.connect(config)
        client = _CLIENTS[server]
        handle = client.get_workflow_handle(ticket.workflow_id)
        with suppress(exceptions.WorkflowAlreadyStartedError):
            await client.start_workflow(
                workflow.WORKFLOW,
                args=[ticket.seal("task", policy_digest), workflow.terms_of(config)],
                id=ticket.workflow_id,
                task_queue=config.task_queue,
                rpc_timeout=_REQUEST,
            )
        if not await _closes(handle, config.idle_timeout_seconds):
            return no_worker(config)
    except WorkflowFailureError as error:
        return _failure(ticket, error)
    except Exception:
        return Trouble(workflow.unreachable(config), "start the server, or check its address", lasting=False)
    return Trouble("the Temporal server calls it done, and the journal does not", "check the server")


async def _closes(handle: WorkflowHandle[Any, Any], patience: float) -> bool:
    """Return False if no worker has had it for so long. With no worker left, it could not even time out."""
    result, busy_at = asyncio.create_task(handle.result()), monotonic()
    try:
        while not (await asyncio.wait([result], timeout=min(patience / 4, _LOOK_SECONDS)))[0]:
            pending = (await handle.describe(rpc_timeout=_REQUEST)).raw_description.pending_activities
            if any(each.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED for each in pending):
                busy_at = monotonic()
            elif monotonic() > busy_at + patience:
                return False
        result.result()
        return True
    finally:
        if not result.cancel():
            result.exception()  # Or asyncio would log it.


def _failure(ticket: Ticket, error: BaseException) -> Trouble:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, exceptions.ApplicationError) and cause.type == workflow.REFUSED:
            reason = ticket.open("refusal", next(iter(cause.details), None))
            if reason is None:
                return Trouble(
                    "a worker did not find it in its journal, or could not read that",
                    "give every worker this run's state directory, or its database and keys",
                )
            problem, _, help = reason.partition("\nhelp: ")
            return Trouble(f"a worker refused it: {problem}", help or "put that right")
        if isinstance(cause, exceptions.TimeoutError):
            if cause.type is exceptions.TimeoutType.SCHEDULE_TO_START:
                return no_worker(ticket.config)
            break
        cause = cause.__cause__
    return Trouble(
        "its workers were lost or stopped, or its workflow was ended",
        "check the workers and retry_max_attempts",
    )


def _server(config: TemporalTaskConfig) -> tuple[object, ...]:
    return config.target_host, config.namespace, config.tls, os.environ.get(workflow.API_KEY_VARIABLE)


def _loop() -> asyncio.AbstractEventLoop:
    with _STARTING:
        return _started_loop()


@cache
def _started_loop() -> asyncio.AbstractEventLoop:
    """Not the run's own, which is of no use once the run has been cancelled."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="camel-deep temporal", daemon=True).start()
    return loop
