"""Whether a run is traced. With tracing off, nothing here imports OpenTelemetry or touches a gated call."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from camel_deep.policy import Policy
    from camel_deep.runtime.recording.tape import Tape
    from camel_deep.runtime.run import Run
    from camel_deep.runtime.tracing.spans import Trace

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_exporting: list[TracerProvider] = []
"""Our own provider, while there is one. It is not made global, so it exports no other library's spans."""


def _provider() -> TracerProvider | None:
    if "opentelemetry.trace" not in sys.modules:  # Then the host has set none.
        return None
    from opentelemetry import trace

    hosts = trace.get_tracer_provider()
    if isinstance(hosts, trace.ProxyTracerProvider):
        return _exporting[0] if _exporting else None
    return None if isinstance(hosts, trace.NoOpTracerProvider) else hosts


def trace_of(run: Run, policy: Policy, tape: Tape | None) -> Trace | None:
    """Return what makes a run's spans, if tracing is on. A replay has none."""
    if (tape is not None and tape.journal is None) or (provider := _provider()) is None:
        return None
    from camel_deep.runtime.tracing.spans import Trace

    return Trace(provider, run, policy, tape)


@contextmanager
def exporting(warn: Callable[[str], object]) -> Iterator[None]:
    """Export over OTLP, if the standard variables name an endpoint and the host has no provider."""
    provider = None
    if any(os.environ.get(name, "").strip() for name in _ENDPOINTS) and _provider() is None:
        from camel_deep.runtime.tracing.export import otlp_provider

        provider = otlp_provider(warn)
    if provider is None:
        yield
        return
    _exporting.append(provider)
    try:
        yield
    finally:
        _exporting.remove(provider)
        provider.shutdown()


@contextmanager
def continuing(traceparent: str | None) -> Iterator[None]:
    """Make the runs that start here part of a caller's trace, unless the host has already begun a span."""
    if traceparent is None or _provider() is None:
        yield
        return
    from opentelemetry import context, trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    begun = trace.get_current_span().get_span_context().is_valid
    carrier = {} if begun else {"traceparent": traceparent}
    token = context.attach(TraceContextTextMapPropagator().extract(carrier, context.get_current()))
    try:
        yield
    finally:
        context.detach(token)
