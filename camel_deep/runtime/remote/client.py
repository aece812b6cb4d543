"""One task sent over A2A's JSON-RPC, version 1.0 or 0.3. Each request goes to the checked origin."""

from __future__ import annotations

import asyncio
import json
import ssl
import uuid
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from camel_deep.runtime.remote.replies import REPLY_KEY, Asked, whole_numbers
from camel_deep.tools.base import ToolRun
from camel_deep.tools.web import addresses
from camel_deep.tools.web.exchange import MAX_BODY_BYTES, Message, exchange
from camel_deep.tools.web.urls import Url, parse_url

_CARD = "/.well-known/agent-card.json"
_UNDER_WAY = ("submitted", "working")
_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.1, 2.0
_MOST_QUOTED = 2_000
_tls = cache(ssl.create_default_context)


class Answer(NamedTuple):
    value: Any
    """The data of its parts, or else their text."""
    stated: Any
    """What was under `REPLY_KEY`, or None."""


class Client:
    """Its errors may quote the remote agent."""

    def __init__(self, run: ToolRun, token: str | None) -> None:
        self._run, self._token = run, token
        self._url = self._endpoint = parse_url(run.arguments["url"])
        self._is_old = False
        self.hosts = dict.fromkeys(run.request.hosts)
        """Each name and private address that had a part in the outcome."""

    async def ask(self, asked: Asked) -> Answer:
        try:
            await self._read_card()
            return await self._see_through(await self._send(asked))
        except (KeyError, TypeError, AttributeError, RecursionError):
            raise ConnectionError("its answer is not in A2A's form") from None

    async def _read_card(self) -> None:
        """Take from the card where and how to call, and nothing else."""
        card = await self._json(self._url._replace(target=self._url.target.rstrip("/") + _CARD), None)
        offers = [
            (each["url"], each.get("protocolVersion", "1.0"))
            for each in card.get("supportedInterfaces", ())
            if each.get("protocolBinding") == "JSONRPC"
        ]
        if "url" in card and card.get("preferredTransport", "JSONRPC") == "JSONRPC":
            offers.append((card["url"], "0.3"))
        if not offers:
            raise ConnectionError("its card offers no JSON-RPC interface")
        address, version = min(offers, key=lambda offer: offer[1].startswith("0."))
        self._endpoint, self._is_old = parse_url(address), version.startswith("0.")
        if self._endpoint.origin != self._url.origin:
            raise PermissionError(
                f"its card points to {self._endpoint.origin}, and only its own url is called"
            )
        moved = self._endpoint.target.rstrip("/") != self._url.target.rstrip("/")
        if moved and not self._run.policy._reaches(self._run.request, str(self._endpoint)):
            raise PermissionError("its card points to a path that the policy does not allow for this call")

    async def _send(self, asked: Asked) -> Any:
        parts: list[dict[str, Any]] = [{"text": asked.instructions}]
        parts += [{"data": asked.inputs}] if asked.inputs else []
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "metadata": asked.metadata}
        if not self._is_old:
            result = await self._call("SendMessage", {"message": message | {"parts": parts}})
            return result.get("task") or result["message"]
        old = {"kind": "message", "role": "user", "parts": [{"kind": next(iter(p)), **p} for p in parts]}
        return await self._call(
            "message/send", {"message": message | old, "configuration": {"blocking": True}}
        )

    async def _see_through(self, task: Any) -> Answer:
        if "status" not in task:
            return _answer([task], [task])
        pause = _FIRST_POLL_SECONDS
        while (state := _state(task)) in _UNDER_WAY:
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LAST_POLL_SECONDS)
            task = await self._call("tasks/get" if self._is_old else "GetTask", {"id": task["id"]})
        said = [task["status"].get("message") or {}]
        if state != "completed":
            problem = (
                "waits for an answer, which a delegate cannot be given" if "required" in state else state
            )
            raise ConnectionError(f"its task {problem}: {_text(said)}"[:_MOST_QUOTED].rstrip(": "))
        artifacts = task.get("artifacts") or []
        return _answer(artifacts or said, [task, *said, *artifacts])

    async def _call(self, method: str, params: dict[str, Any]) -> Any:
        reply = await self._json(
            self._endpoint, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        )
        if reply.get("error") is not None:
            raise ConnectionError(f"it refused the request: {reply['error'].get('message')}"[:_MOST_QUOTED])
        return reply["result"]

    async def _json(self, url: Url, request: dict[str, Any] | None) -> Any:
        headers, body = {"accept": "application/json"}, None
        if self._token is not None:
            headers["authorization"] = f"Bearer {self._token}"
        if request is not None:
            headers |= {"content-type": "application/json", "a2a-version": "0.3" if self._is_old else "1.0"}
            if len(body := json.dumps(request, allow_nan=False).encode()) > MAX_BODY_BYTES:
                raise ValueError(f"a task and its inputs can have at most {MAX_BODY_BYTES:,} bytes")
        streams, private = await addresses.connect(url, self._is_named)
        self.hosts.update(dict.fromkeys(private))
        message = Message("GET" if body is None else "POST", url, headers, body)
        reply = await exchange(message, streams, _tls() if url.scheme == "https" else None)
        if reply.status != 200:
            hint = ": check its token_env" if reply.status in (401, 403) else ""
            hint = ", and a redirect is not followed" if reply.location is not None else hint
            raise ConnectionError(f"{url} answered with status {reply.status}{hint}")
        # Some servers quote a request's headers, and all that comes back is recorded.
        text = reply.body if self._token is None else reply.body.replace(self._token.encode(), b"<token>")
        try:
            return json.loads(text)
        except ValueError:
            raise ConnectionError(f"{url} did not answer with JSON") from None

    def _is_named(self, url: Url) -> bool:
        # The policy judged the agent's own address. Only the host differs, once it has been looked up.
        judged = self._run.arguments["url"] if url.host == self._url.host else url.host
        return self._run.policy._names_host(self._run.request, judged)


def _state(task: Any) -> str:
    return str(task["status"]["state"]).lower().removeprefix("task_state_").replace("_", "-")


def _parts(holders: list[Any]) -> Iterator[Any]:
    return (part for holder in holders for part in holder.get("parts") or ())


def _text(holders: list[Any]) -> str:
    return "\n".join(part["text"] for part in _parts(holders) if "text" in part)


def _answer(holders: list[Any], with_metadata: list[Any]) -> Answer:
    data = [part["data"] for part in _parts(holders) if "data" in part]
    stated = ((each.get("metadata") or {}).get(REPLY_KEY) for each in with_metadata)
    text = _text(holders)
    value = whole_numbers(data[0] if len(data) == 1 else data) if data and not text else text
    return Answer(value, next(filter(None, stated), None))
