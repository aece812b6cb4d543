"""`call_remote`: the gated call that sends a task to a remote agent, and labels its reply."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Iterator, Mapping, ValuesView
from dataclasses import replace
from typing import Any

from camel_deep.labels import Label, Part, Trust, join
from camel_deep.plan.host import HostError
from camel_deep.policy import Request
from camel_deep.policy.remote import CALL_REMOTE, Remote
from camel_deep.policy.schema import PRIVATE, Source
from camel_deep.policy.sources import ToolSources
from camel_deep.runtime.jsonable import jsonable
from camel_deep.runtime.remote.client import Client
from camel_deep.runtime.remote.replies import Asked, Stated, read_reply
from camel_deep.tools.base import Refusal, Tool, ToolRun
from camel_deep.tools.web.declare import check_url, declare

_DEEPEST = 100
"""The record can hold a value this deep, whatever the policy's limit."""


def call_remote(_: None, url: str, instructions: str, inputs: dict[str, Any]) -> Any:
    """Send a task to a remote agent. No plan calls this: it follows from task()."""


def remote_tool(remotes: Mapping[str, Remote]) -> Tool:
    """Make the one tool that all the remote agents of a team have."""

    def precheck(run: ToolRun) -> Refusal | None:
        name = remotes[run.request.agent].token_env
        if name is None or re.fullmatch(r"[!-~]+", os.environ.get(name, "").strip()):
            return check_url(run)
        text = f"{CALL_REMOTE} is denied: agent {run.request.agent} has no token"
        return Refusal(f"{text}\nhelp: set {name} to it", text, run.conditions)

    return declare(call_remote, "write", lambda run: _call(remotes[run.request.agent], run), precheck)


async def _call(remote: Remote, run: ToolRun) -> Part:
    token = None if remote.token_env is None else os.environ[remote.token_env].strip()
    client, given = Client(run, token), run.arguments
    asked = Asked(
        given["instructions"], jsonable(given["inputs"]), os.urandom(16).hex(), remote.policy_digest
    )
    try:
        if any(_is_rounded(item) for level in _levels(asked.inputs) for item in level):
            raise ValueError("an input has an integer too long for A2A, which rounds it: pass it as text")
        async with asyncio.timeout(remote.timeout):
            answer = await client.ask(asked)
        stated = read_reply(answer.stated, asked, remote.keys) or Stated(answer.value)
        if sum(1 for _ in _levels(stated.value)) > min(run.policy._limits.nesting, _DEEPEST):
            raise ValueError("its answer is nested too deeply")
        if remote.policy_digest is not None and stated.policy not in (None, remote.policy_digest):
            raise PermissionError("it runs under another policy than the one that is pinned")
    except Exception as error:
        why = f"it gave no answer in timeout = {remote.timeout:g} s" if type(error) is TimeoutError else error
        failure = ConnectionError(str(why).replace(token, "<token>") if token else str(why))
        raise HostError(failure, _unsigned_label(run, _reached(run, client))) from None
    request = _reached(run, client)
    label = (
        _unsigned_label(run, request) if stated.label is None else _signed_label(run, request, stated.label)
    )
    return Part(stated.value, label)


def _levels(value: Any) -> Iterator[list[Any]]:
    """Yield all that is in a JSON value, one depth at a time."""
    level = [value]
    while level:
        yield level
        holders = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for each in holders if isinstance(each, list | ValuesView) for item in each]


def _is_rounded(value: Any) -> bool:
    return isinstance(value, int) and abs(value) > 2**53


def _reached(run: ToolRun, client: Client) -> Request:
    return run.request._replace(hosts=tuple(client.hosts))


def _unsigned_label(run: ToolRun, request: Request) -> Label:
    """A source can give it classes and readers, or make it public. None can make it trusted."""
    return run.policy._label_error(request, run.line, run.call).untrusted


def _signed_label(run: ToolRun, request: Request, signed: Label) -> Label:
    """The signed label is one more source, so ours still restrict it and what was sent stays in it."""
    document = run.policy._document
    source = Source(
        trusted=signed.trust is not Trust.UNTRUSTED,
        public=PRIVATE not in signed.classes,
        classes=signed.classes,
        readers=signed.readers,
    )
    sources = ToolSources(replace(document, sources=(*document.sources, source)), CALL_REMOTE)
    return join(sources.label_error(request, run.line, run.call), signed)
