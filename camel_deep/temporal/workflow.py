"""The one workflow: it finds a worker for a sealed ticket, and another if that one falls silent."""

from __future__ import annotations

import os
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.api.failure.v1 import Failure
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.converter import DataConverter, DefaultFailureConverter, PayloadConverter

from camel_deep.temporal.config import TemporalTaskConfig

WORKFLOW = "camel-deep-task-1"
ACTIVITY = "camel-deep-shift-1"
REFUSED = "Refused"
"""The type of a failure whose one detail, if it has any, is a sealed reason."""
API_KEY_VARIABLE = "TEMPORAL_API_KEY"

_UNBOUNDED = timedelta(days=3650)


@workflow.defn(name=WORKFLOW, sandboxed=False)
class TaskWorkflow:
    @workflow.run
    async def run(self, ticket: bytes, terms: dict[str, Any]) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            ticket,
            start_to_close_timeout=timedelta(seconds=terms["keep"]) if terms["keep"] else _UNBOUNDED,
            schedule_to_start_timeout=timedelta(seconds=terms["idle"]),
            heartbeat_timeout=timedelta(seconds=terms["heartbeat"]),
            retry_policy=RetryPolicy(timedelta(seconds=0.25), 2, timedelta(seconds=5), terms["attempts"]),
        )


def terms_of(config: TemporalTaskConfig) -> dict[str, Any]:
    """They go unsealed, since it is the server that applies them."""
    return {
        "keep": config.activity_timeout_seconds,
        "idle": config.idle_timeout_seconds,
        "heartbeat": config.heartbeat_timeout_seconds,
        "attempts": config.retry_max_attempts,
    }


class _Wordless(DefaultFailureConverter):
    """No message or traceback reaches the server, whatever raised it."""

    def to_failure(
        self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure
    ) -> None:
        super().to_failure(exception, payload_converter, failure)
        while True:
            failure.message = failure.stack_trace = ""
            if not failure.HasField("cause"):
                return
            failure = failure.cause


async def connect(config: TemporalTaskConfig) -> Client:
    """Raises RuntimeError if the server cannot be reached."""
    return await Client.connect(
        config.target_host,
        namespace=config.namespace,
        tls=config.tls,
        api_key=(os.environ.get(API_KEY_VARIABLE) or None) if config.tls else None,
        identity="camel-deep",  # The default names this machine.
        data_converter=DataConverter(failure_converter_class=_Wordless),
    )


def unreachable(config: TemporalTaskConfig) -> str:
    return (
        f"the Temporal server at {config.target_host} cannot be reached, "
        f"or does not offer the namespace {config.namespace}"
    )
