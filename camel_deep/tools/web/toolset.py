"""The two web tools. A planner reads their docstrings."""

from __future__ import annotations

import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from json import dumps
from typing import Any, Literal
from urllib.parse import urlencode

from camel_deep.labels import Part, Shaped
from camel_deep.plan.host import HostError
from camel_deep.policy import Effect
from camel_deep.tools.base import Tool, ToolRun, Workbench
from camel_deep.tools.web import charsets
from camel_deep.tools.web.declare import check_url, declare
from camel_deep.tools.web.exchange import MAX_BODY_BYTES, Message, Reply
from camel_deep.tools.web.journey import Journey
from camel_deep.tools.web.readable import readable
from camel_deep.tools.web.urls import Url, parse_url

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]

_HEADER_NAME = re.compile(r"[a-z0-9_-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
# Each of these could make a server act on another host, path, method or request than was checked.
_RESERVED_HEADER = re.compile(
    r"host|connection|keep-alive|upgrade|te|trailer|expect|content-length|transfer-encoding|accept-encoding"
    r"|forwarded|proxy-.*|x-(forwarded-.*|host|original-.*|rewrite-url|(http-)?method(-override)?)"
)
_MOST_HEADER_CHARACTERS = 64_000


@dataclass(frozen=True)
class HttpResponse:
    """`url` is the last one, after redirects. Header names are in lower case."""

    url: str
    status: int
    headers: dict[str, str]
    text: str


@dataclass(frozen=True)
class _Call:
    bench: Workbench
    journey: Journey

    def send(self, message: Message) -> tuple[Url, Reply]:
        outcome: tuple[Url, Reply] = self.bench.wait(self.journey.make(message))
        return outcome


def fetch_url(call: _Call, url: str, raw: bool = False) -> str:
    """The text at an http(s) URL. A web page comes as readable text with links, or as HTML if raw=True."""
    last, reply = call.send(Message("GET", parse_url(url), {}))
    if reply.status >= 300:
        kind = FileNotFoundError if reply.status in (404, 410) else ConnectionError
        raise kind(f"{last} answered with status {reply.status}")
    content_type = reply.headers.get("content-type", "")
    text = charsets.decode(reply.body, content_type)
    if text is None:
        raise ValueError(f"{last} is not text")
    if raw or not charsets.is_html(reply.body, content_type):
        return text
    return readable(text, str(last), call.bench.check_cancelled)


def http_request(
    call: _Call,
    url: str,
    method: Method = "GET",
    headers: dict[str, str] | None = None,
    params: dict[str, str | int | float] | None = None,
    data: str | dict[str, str | int | float] | None = None,
    json: Any = None,
) -> HttpResponse:
    """Send an HTTP request. params join the query; data is text or form fields; json is sent as JSON.
    It does not raise for a status such as 404."""
    target = parse_url(url)
    if params:
        separator = "&" if "?" in target.target else "?"
        target = parse_url(target.origin + target.target + separator + urlencode(params))
    body, described = _body(data, json)
    last, reply = call.send(Message(method, target, described | _checked(headers or {}), body))
    # The request has had its effect, so a binary answer is no reason to fail.
    text = charsets.decode(reply.body, reply.headers.get("content-type", "")) or ""
    return HttpResponse(str(last), reply.status, reply.headers, text)


def _body(data: str | dict[str, Any] | None, json: Any) -> tuple[bytes | None, dict[str, str]]:
    if data is not None and json is not None:
        raise ValueError("pass data or json, not both")
    if json is not None:
        text, kind = dumps(json, allow_nan=False), "application/json"
    elif isinstance(data, dict):
        text, kind = urlencode(data), "application/x-www-form-urlencoded"
    elif data is not None:
        text, kind = data, "text/plain; charset=utf-8"
    else:
        return None, {}
    body = text.encode()
    if len(body) > MAX_BODY_BYTES:
        raise ValueError(f"the body of a request can have at most {MAX_BODY_BYTES:,} bytes")
    return body, {"content-type": kind}


def _checked(given: dict[str, str]) -> dict[str, str]:
    if sum(len(name) + len(value) for name, value in given.items()) > _MOST_HEADER_CHARACTERS:
        raise ValueError(f"the headers can have at most {_MOST_HEADER_CHARACTERS:,} characters")
    headers = {}
    for written, value in given.items():
        name = written.lower()
        if not (written.isascii() and _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            raise ValueError("a header's name is letters, digits and dashes, and its value one line of ASCII")
        if _RESERVED_HEADER.fullmatch(name.replace("_", "-")):
            raise ValueError(f"the header {name} cannot be set: it says where or how the request goes")
        headers[name] = value.strip()
    return headers


def tools_for(bench: Workbench) -> list[Tool]:
    """Return `fetch_url` and `http_request`."""
    tls = cache(ssl.create_default_context)
    return [_tool(fetch_url, "read", bench, tls), _tool(http_request, "write", bench, tls)]


def _tool(
    function: Callable[..., Any], effect: Effect, bench: Workbench, tls: Callable[[], ssl.SSLContext]
) -> Tool:
    def run(context: ToolRun) -> Part | Shaped:
        journey = Journey(context, tls)
        policy, line, number = context.policy, context.line, context.call
        try:
            value = function(_Call(bench, journey), **context.arguments)
        except Exception as error:
            request = context.request._replace(hosts=tuple(journey.hosts))
            raise HostError(error, policy._label_error(request, line, number).untrusted) from None
        return policy._label_result(context.request._replace(hosts=tuple(journey.hosts)), value, line, number)

    return declare(function, effect, run, check_url)
