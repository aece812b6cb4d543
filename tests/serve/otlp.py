"""A loopback receiver that decodes OTLP over HTTP with OpenTelemetry's own protocol buffers."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Span(NamedTuple):
    name: str
    id: str
    parent: str
    trace: str
    facts: dict


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.requests, self.raw, self.resource = [], [], b"", {}

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def paths(self):
        """Return each span's name after those of its ancestors, in order of ending."""
        by_id = {span.id: span for span in self.spans}

        def path(span):
            return f"{path(by_id[span.parent])} > {span.name}" if span.parent in by_id else span.name

        return [path(span) for span in self.spans]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, receiver = self.rfile.read(int(self.headers["Content-Length"])), self.server
        receiver.raw += body
        receiver.requests.append((self.path, self.headers))
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            receiver.resource = _plain(group.resource.attributes)
            for s in (span for scope in group.scope_spans for span in scope.spans):
                ids = (s.span_id.hex(), s.parent_span_id.hex(), s.trace_id.hex())
                receiver.spans.append(Span(s.name, *ids, _plain(s.attributes)))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
