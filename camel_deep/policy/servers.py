"""The `[mcp.NAME]` tables: MCP servers whose tools a plan may call."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from camel_deep.paths import canonical_host
from camel_deep.policy.errors import quoted
from camel_deep.policy.table import Table

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
"""Stands for a variable of the host's environment."""

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_SECRET = re.compile(r"(?i)(authorization|cookie|key|passw(or)?d|secret|token)$")
_LONGEST_WAIT = 86_400
_SHARED_KEYS = ("pins", "digest", "timeout", "start_timeout")
_KEYS = {
    "command": ("command", "env", "cwd", "unsafe_shared_files", "prefix", "tools", *_SHARED_KEYS),
    "url": ("url", "transport", "headers", "proxy", "prefix", "tools", *_SHARED_KEYS),
    "toolset": ("toolset", "unsafe_shared_files", *_SHARED_KEYS),
}


@dataclass(frozen=True)
class Server:
    """One server. With neither `command` nor `url`, the host passes it as an ADK toolset."""

    command: tuple[str, ...] | None = None
    url: str | None = None
    transport: Literal["http", "sse"] = "http"
    env: tuple[tuple[str, str], ...] = ()
    headers: tuple[tuple[str, str], ...] = ()
    proxy: str | None = None
    cwd: str | None = None
    prefix: str = ""
    tools: tuple[str, ...] | None = None
    """The server's own names of the tools that are wanted. None is all of them."""
    pins: str | None = None
    digest: str | None = None
    timeout: float = 60.0
    start_timeout: float = 60.0
    unsafe_shared_files: bool = False
    line: int | None = field(default=None, compare=False)


def pins_file(server: Server, policy: Path | None) -> Path | None:
    """Return where a server's pins are kept, or None if nothing says."""
    if server.pins is not None and Path(server.pins).is_absolute():
        return Path(server.pins)
    if policy is None:
        return None
    return Path(f"{policy}.pins") if server.pins is None else policy.parent / server.pins


def pins_files(servers: Mapping[str, Server], policy: Path | None) -> tuple[Path, ...]:
    """Return every pins file. The usual one counts with no server too, or pins could be planted early."""
    found = (pins_file(server, policy) for server in (Server(), *servers.values()))
    return tuple(dict.fromkeys(filter(None, found)))


def parse_servers(top: Table) -> dict[str, Server]:
    tables = top.table("mcp")
    if tables is None:
        return {}
    servers = {}
    for name in tables.data:
        table = tables.table(name)
        assert table is not None
        if not _NAME.fullmatch(name):
            help = "use letters, digits and _, as in [mcp.files]; it starts the names of the server's tools"
            tables.fail(name, f"a server cannot be named {quoted(name)}", help)
        servers[name] = _server(name, table)
    return servers


def server_words(servers: Mapping[str, Server]) -> list[str]:
    """The planner reads these too, so they give no command and no address."""
    lines = []
    for name, server in servers.items():
        kind = "a local program" if server.command else "at a URL" if server.url else "the host's toolset"
        facts = [f"its tools' names start with {server.prefix}_"] if server.prefix else []
        facts.append("rules on paths do not cover its files")
        if server.unsafe_shared_files:
            facts.append("UNSAFE: it may share files with the workspace or the policy")
        lines.append(f"MCP server {name} is {kind}: {'; '.join(facts)}.")
    return lines


def _server(name: str, table: Table) -> Server:
    table.only(dict.fromkeys(key for keys in _KEYS.values() for key in keys))
    kinds = [kind for kind in _KEYS if kind in table.data]
    if len(kinds) != 1 or table.flag("toolset") is False:
        help = 'write one of command = ["program", "argument"], url = "https://..." and toolset = true'
        table.fail(kinds[-1] if kinds else "", "a server is reached in exactly one way", help)
    for key in table.data:
        if key not in _KEYS[kinds[0]]:
            help = f"remove it; the keys beside {kinds[0]} are {', '.join(_KEYS[kinds[0]][1:])}"
            table.fail(key, f"{key} does not go with {kinds[0]}", help)
    prefix = table.data.get("prefix", name)
    if not isinstance(prefix, str) or (prefix and not _NAME.fullmatch(prefix)):
        table.fail("prefix", "prefix must be letters, digits and _", 'write prefix = "fs", or "" for none')
    digest = table.text("digest")
    if digest is not None and not re.fullmatch(r"[0-9a-f]{64}", digest):
        table.fail("digest", "digest must be 64 hexadecimal digits", "copy it from: camel-deep mcp pin")
    headers = _settings(table, "headers")
    return Server(
        command=_command(table),
        url=_url(table, headers),
        transport=table.choice("transport", ("http", "sse")) or "http",
        env=_settings(table, "env"),
        headers=headers,
        proxy=_proxy(table),
        cwd=table.text("cwd"),
        prefix=prefix,
        tools=table.texts("tools"),
        pins=table.text("pins"),
        digest=digest,
        timeout=_seconds(table, "timeout"),
        start_timeout=_seconds(table, "start_timeout"),
        unsafe_shared_files=bool(table.flag("unsafe_shared_files")),
        line=table.line(),
    )


def _command(table: Table) -> tuple[str, ...] | None:
    words = table.data.get("command")
    if words is None:
        return None
    if not (isinstance(words, list) and words and words[0] and all(map(_is_line, words))):
        help = 'write command = ["program", "argument"]; no shell splits or expands it'
        table.fail("command", "command must be a list of strings", help)
    if any(VARIABLE.search(word) for word in words):
        table.fail("command", "command takes no variables", "pass the value in env, where ps cannot show it")
    return tuple(words)


def _is_line(value: object) -> bool:
    return isinstance(value, str) and value.isprintable()


def _settings(table: Table, key: str) -> tuple[tuple[str, str], ...]:
    given = table.data.get(key, {})
    example = 'Authorization = "Bearer ${API_TOKEN}"' if key == "headers" else 'API_TOKEN = "${API_TOKEN}"'
    help = f"write {key} = {{ {example} }}, and set that variable in the environment"
    if not isinstance(given, dict):
        table.fail(key, f"{key} must be a table", help)
    for name, value in given.items():
        if not (_KEY.fullmatch(name) and _is_line(value)) or "${" in VARIABLE.sub("", value):
            table.fail(key, f"{quoted(name)} in {key} needs a plain name and one line of text", help)
        if _SECRET.search(name) and not VARIABLE.search(value):
            table.fail(key, f"{name} looks like a secret, and the policy is copied into each record", help)
    return tuple(given.items())


def _url(table: Table, headers: tuple[tuple[str, str], ...]) -> str | None:
    url = table.data.get("url")
    if url is None:
        return None
    help = 'write url = "https://example.com/mcp", with any password in headers'
    if not _is_line(url) or not url.startswith(("http://", "https://")):
        table.fail("url", "url must start with http:// or https://", help)
    try:
        host = canonical_host(url)
        urlsplit(url).port  # noqa: B018
    except ValueError:
        table.fail("url", "url needs a plain host and port, with no user name and no variable", help)
    has_secret = any(VARIABLE.search(text) for text in (url, *dict(headers).values()))
    if has_secret and url.startswith("http:") and host not in ("localhost", "127.0.0.1", "::1"):
        table.fail("url", "values from the environment would cross the network unencrypted", "use https://")
    return str(url)


def _proxy(table: Table) -> str | None:
    proxy = table.text("proxy")
    if proxy is not None and not (VARIABLE.fullmatch(proxy) or re.fullmatch(r"https?://[^@/]+/?", proxy)):
        help = 'write proxy = "http://proxy.example.com:3128", or "${HTTPS_PROXY}" if it has a password'
        table.fail("proxy", "proxy must be a URL with no password, or one variable", help)
    return proxy


def _seconds(table: Table, key: str) -> float:
    seconds = table.number(key)
    if seconds is not None and not 0 < seconds <= _LONGEST_WAIT:
        table.fail(key, f"{key} must be over 0 seconds and at most a day", f"write {key} = 60")
    return Server.timeout if seconds is None else float(seconds)
