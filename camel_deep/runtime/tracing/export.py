"""An OTLP exporter, set up by OpenTelemetry's standard variables."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

_PROTOCOL = "http/protobuf"


def otlp_provider(warn: Callable[[str], object]) -> TracerProvider | None:
    """Return None if the variables turn tracing off. What cannot be done is a warning, and stops no run."""
    exporters = {name.strip() for name in (_setting("OTEL_TRACES_EXPORTER") or "otlp").split(",")}
    if _setting("OTEL_SDK_DISABLED") == "true" or exporters == {"none"}:
        return None
    protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("OTEL_EXPORTER_OTLP_PROTOCOL")
    if "otlp" not in exporters or protocol not in ("", _PROTOCOL):
        warn(f"No spans are exported: the one exporter is otlp, and its one protocol is {_PROTOCOL}.")
        return None
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        warn("No spans are exported: that needs the extra [otel]. pip install 'camel-deep[otel]'")
        return None
    try:
        resource = Resource.create()
        if str(resource.attributes.get("service.name")).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "camel-deep"}))
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except (ValueError, RuntimeError, OSError) as error:
        # Its text could quote a header with a key in it.
        warn(f"No spans are exported: an OTEL_ variable is not valid ({type(error).__name__}). Check them.")
        return None
    return provider


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
