"""Takes tickets from the server, and tells it only that this worker is alive."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from camel_deep.temporal import workflow
from camel_deep.temporal.config import TemporalTaskConfig, WorkerError

Serve = Callable[[str, bytes], Coroutine[Any, Any, None]]
"""Is given a workflow's id and its ticket, both unchecked."""

_GRACE = timedelta(seconds=30)
_SLOWEST_BEAT = 1.0


class Declined(Exception):
    """This worker will not finish the task. Another may."""

    def __init__(self, sealed_reason: bytes | None = None) -> None:
        self.details = () if sealed_reason is None else (sealed_reason,)


async def poll(
    config: TemporalTaskConfig,
    serve: Serve,
    max_tasks: int,
    on_ready: Callable[[], object],
    leaving: threading.Event,
) -> None:
    """Serve until cancelled. Then set `leaving`, and give the tasks in hand some time."""

    @activity.defn(name=workflow.ACTIVITY)
    async def shift(ticket: bytes) -> None:
        info = activity.info()
        silence = info.heartbeat_timeout.total_seconds() if info.heartbeat_timeout else _SLOWEST_BEAT
        work = asyncio.create_task(serve(info.workflow_id or "", ticket))
        try:
            while not work.done():
                activity.heartbeat()
                await asyncio.wait([work], timeout=min(max(silence / 4, 0.05), _SLOWEST_BEAT))
        finally:
            work.cancel()
            await asyncio.wait([work])
        error = None if work.cancelled() else work.exception()
        if isinstance(error, Declined):
            raise ApplicationError("", *error.details, type=workflow.REFUSED)
        if work.cancelled() or error is not None:
            raise ApplicationError("", type="Stopped")

    try:
        client = await workflow.connect(config)
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=config.namespace))
    except Exception as error:
        raise WorkerError(f"{workflow.unreachable(config)}\nhelp: start it, or check its address") from error
    worker = Worker(
        client,
        task_queue=config.task_queue,
        workflows=[workflow.TaskWorkflow],
        activities=[shift],
        max_concurrent_activities=max_tasks,
        max_cached_workflows=0,  # Or the server would wait for a dead worker before it tried another.
        max_heartbeat_throttle_interval=timedelta(seconds=_SLOWEST_BEAT),
        disable_eager_activity_execution=True,
        graceful_shutdown_timeout=_GRACE,
    )
    running = asyncio.create_task(worker.run())
    try:
        on_ready()
        await asyncio.shield(running)
    except Exception as error:
        raise WorkerError(f"{workflow.unreachable(config)}\nhelp: start the worker again") from error
    finally:
        leaving.set()
        if not running.done():
            await worker.shutdown()
