"""One HTTP request and its response. It takes no proxy, cookie or credential from anywhere."""

from __future__ import annotations

import asyncio
import ssl
import zlib
from typing import NamedTuple

import h11

from camel_deep.tools.web.addresses import Streams
from camel_deep.tools.web.urls import Url

MAX_BODY_BYTES = 10_000_000
"""Both as it arrives and once it is decompressed."""
REDIRECTS = (301, 302, 303, 307, 308)

_CHUNK_BYTES = 65_536
_MOST_INTERIM_RESPONSES = 10


class Message(NamedTuple):
    """What to send. Header names are in lower case."""

    method: str
    url: Url
    headers: dict[str, str]
    body: bytes | None = None


class Reply(NamedTuple):
    """What came back. Header names are in lower case, and their values are read as Latin-1."""

    status: int
    headers: dict[str, str]
    body: bytes = b""

    @property
    def location(self) -> bytes | None:
        """Where it redirects to, if it does."""
        target = self.headers.get("location") if self.status in REDIRECTS else None
        return None if target is None else target.encode("latin-1")


async def exchange(message: Message, streams: Streams, tls: ssl.SSLContext | None) -> Reply:
    """Send `message` over an open connection, and close it. The body of a redirect is not read."""
    reader, writer = streams
    url = message.url
    try:
        if tls is not None:
            await writer.start_tls(tls, server_hostname=url.host)
        connection = h11.Connection(h11.CLIENT)
        writer.write(_encoded(message, connection))
        return await _read(connection, reader)
    except ssl.SSLCertVerificationError as error:
        problem = f"the certificate of {url.host} cannot be trusted: {error.verify_message}"
        raise ConnectionError(f"{problem}. For a private authority, set SSL_CERT_FILE") from None
    except (OSError, h11.ProtocolError, zlib.error) as error:
        raise ConnectionError(f"{url.origin} gave no valid response: {error}") from None
    finally:
        writer.transport.abort()


def _encoded(message: Message, connection: h11.Connection) -> bytes:
    headers = {
        "host": message.url.authority,
        "user-agent": "camel-deep",
        "accept": "*/*",
        **message.headers,
        "accept-encoding": "gzip",
        "connection": "close",
    }
    body = message.body or b""
    if body or message.method in ("POST", "PUT", "PATCH"):
        headers["content-length"] = str(len(body))
    head = h11.Request(method=message.method, target=message.url.target, headers=list(headers.items()))
    return connection.send(head) + connection.send(h11.Data(body)) + connection.send(h11.EndOfMessage())


async def _next(connection: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await reader.read(_CHUNK_BYTES))
        await asyncio.sleep(0)  # A fast sender must not keep the deadline from being seen.
    return event


async def _read(connection: h11.Connection, reader: asyncio.StreamReader) -> Reply:
    for _ in range(_MOST_INTERIM_RESPONSES):
        if isinstance(head := await _next(connection, reader), h11.Response):
            break
    else:
        raise ConnectionError("it sent only interim responses")
    headers: dict[str, str] = {}
    for raw_name, raw_value in head.headers:
        name, value = raw_name.decode(), raw_value.decode("latin-1")
        if name == "location" and headers.get(name, value) != value:
            raise ConnectionError("it names two locations")
        headers[name] = f"{headers[name]}, {value}" if name in headers and name != "location" else value
    reply = Reply(head.status_code, headers)
    if reply.location is not None:
        return reply
    body = bytearray()
    while isinstance(event := await _next(connection, reader), h11.Data):
        body += event.data
        _check_size(body)
    return reply._replace(body=_decompressed(bytes(body), headers.get("content-encoding", "").lower()))


def _decompressed(body: bytes, encoding: str) -> bytes:
    if not body or encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise ConnectionError("it is compressed in a way that was not asked for")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Either header, gzip's or zlib's.
    plain = inflater.decompress(body, MAX_BODY_BYTES + 1)
    _check_size(plain)
    if not inflater.eof or inflater.unused_data.strip(b"\0\r\n"):
        raise ConnectionError("its compressed body is cut short, or has more after its end")
    return plain


def _check_size(body: bytes | bytearray) -> None:
    if len(body) > MAX_BODY_BYTES:
        raise ValueError(f"the response is larger than {MAX_BODY_BYTES:,} bytes: ask for a part of it")
