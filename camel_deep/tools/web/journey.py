"""One call's way through its redirects. The policy is asked again at each step."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Callable

from camel_deep.tools.base import ToolRun
from camel_deep.tools.web import addresses
from camel_deep.tools.web.exchange import Message, Reply, exchange
from camel_deep.tools.web.urls import Url, follow

MAX_SECONDS = 30.0
"""For the whole call: look-ups, redirects and the body."""
MAX_REDIRECTS = 10

_HARMLESS_HEADERS = ("accept", "accept-language", "user-agent")


def spelling(run: ToolRun, first: Url) -> Callable[[Url], str]:
    """Return how to put a URL to the policy: the call's own as the plan wrote it, since that was judged."""
    return lambda url: run.arguments["url"] if url == first else str(url)


class Journey:
    """Remembers each host that had a part in the outcome, whether that is a reply or an error."""

    def __init__(self, run: ToolRun, tls: Callable[[], ssl.SSLContext]) -> None:
        self._run = run
        self._tls = tls
        self.hosts = dict.fromkeys(run.request.hosts)

    async def make(self, message: Message) -> tuple[Url, Reply]:
        """Return the last URL and its reply."""
        try:
            async with asyncio.timeout(MAX_SECONDS):
                return await self._follow(message)
        except TimeoutError:
            raise TimeoutError(f"{message.url.origin} did not finish in {MAX_SECONDS:g} seconds") from None

    async def _follow(self, message: Message) -> tuple[Url, Reply]:
        policy, request = self._run.policy, self._run.request
        spell = spelling(self._run, message.url)
        for _ in range(MAX_REDIRECTS + 1):
            url = message.url
            self.hosts[url.host] = None
            tls = self._tls() if url.scheme == "https" else None
            streams, private = await addresses.connect(url, lambda u: policy._names_host(request, spell(u)))
            self.hosts.update(dict.fromkeys(private))
            reply = await exchange(message, streams, tls)
            if reply.location is None:
                return url, reply
            message = _redirected(message, reply.status, reply.location)
            if not policy._reaches(request, spell(message.url)):
                raise PermissionError(
                    f"{url.origin} redirects to {message.url}, which the policy does not allow for this call"
                )
        raise ConnectionError(f"there were more than {MAX_REDIRECTS} redirects")


def _redirected(message: Message, status: int, location: bytes) -> Message:
    method, old, headers, body = message
    try:
        new = follow(old, location)
    except ValueError as error:
        raise PermissionError(f"{old.origin} redirects to a URL that cannot be followed: {error}") from None
    if (old.scheme, new.scheme) == ("https", "http"):
        raise PermissionError(f"{old.origin} redirects to {new.origin}, which is not encrypted")
    if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
        method, body = "GET", None
        headers = {name: value for name, value in headers.items() if not name.startswith("content-")}
    upgraded = (old.host, old.port, new.scheme, new.port) == (new.host, 80, "https", 443)
    if new.origin != old.origin and not upgraded:
        if body is not None or method not in ("GET", "HEAD"):
            raise PermissionError(
                f"{old.origin} asks for the {method} to be repeated at {new.origin}: "
                "if that is meant, send it there yourself"
            )
        # Any header may be a credential.
        headers = {name: value for name, value in headers.items() if name in _HARMLESS_HEADERS}
    return Message(method, new, headers, body)
