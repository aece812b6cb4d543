"""A server as the policy or the host declares it: how to reach it, and what was pinned for it."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from camel_deep.policy import Policy, PolicyError
from camel_deep.policy.errors import quoted
from camel_deep.policy.servers import VARIABLE, Server, pins_file
from camel_deep.tools.mcp.definitions import Definition, chosen, digest_of
from camel_deep.tools.mcp.endpoints import Endpoint, Remote, Stdio
from camel_deep.tools.mcp.pins import read_pins

_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "TMPDIR", "USER")


@dataclass(frozen=True)
class Declared:
    name: str
    server: Server
    policy: Policy
    endpoint: Endpoint
    """A stdio server with no `cwd` starts in an empty folder."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """What to take out of the server's error messages."""
    late_headers: Callable[[], Mapping[str, str]] = dict
    """Asked each time that a connection is made."""
    from_host: bool = False

    def fail(self, problem: str, help: str) -> PolicyError:
        return server_error(self.name, self.server, self.policy, problem, help)

    def command(self, verb: str) -> str:
        """Return the command that pins or checks this server."""
        policy = "POLICY" if self.policy.path is None else shlex.quote(str(self.policy.path))
        return f"camel-deep mcp {verb} {policy}" + (" --toolset MODULE:NAME" if self.from_host else "")

    @property
    def pins_file(self) -> Path:
        file = pins_file(self.server, self.policy.path)
        if file is None:
            help = f'use Policy.load, or write pins = "/absolute/path" in [mcp.{self.name}]'
            raise self.fail("the policy has no file for its pins to lie beside", help)
        return file

    def pinned(self) -> list[Definition]:
        """Return the reviewed tools. Raises PolicyError unless there are some, and the policy agrees."""
        pinned = read_pins(self.pins_file).get(self.name)
        review = f"review its tools with: {self.command('pin')}"
        if pinned is None:
            raise self.fail("it is not pinned", review)
        if self.server.digest is None and self.policy._signed:
            help = f"write the digest in [mcp.{self.name}] and sign again; it is printed by: "
            raise self.fail("the signature does not cover its pins", help + self.command("pin"))
        if self.server.digest not in (None, digest_of(pinned)):
            help = f"restore {self.pins_file.name}, or delete it and {review}"
            raise self.fail("its pins are not those that its digest names", help)
        if missing := set(self.server.tools or ()) - {tool["name"] for tool in pinned}:
            raise self.fail(f"its tool {quoted(min(missing))} is not pinned", review)
        return chosen(pinned, self.server.tools)


def server_error(name: str, server: Server, policy: Policy, problem: str, help: str) -> PolicyError:
    return PolicyError(f"MCP server {name}: {problem}", help, str(policy.path or "policy"), server.line)


def declared_in(policy: Policy, only: Collection[str] | None = None) -> list[Declared]:
    """Return the servers that the policy says how to reach. Nothing starts. Raises PolicyError."""
    return [
        _declared(name, server, policy)
        for name, server in policy._document.servers.items()
        if (server.command or server.url) and (only is None or name in only)
    ]


def inherited_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def with_program(server: Stdio) -> Stdio | None:
    """Name the program by its absolute path, so that what was checked is what starts."""
    program = server.command[0]
    if os.sep in program:
        program = os.path.join(server.cwd or "", program)
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path(server.env)))
    found = shutil.which(program, path=path)
    if found is None:
        return None
    return Stdio([os.path.abspath(found), *server.command[1:]], {**server.env, "PATH": path}, server.cwd)


def _declared(name: str, server: Server, policy: Policy) -> Declared:
    secrets: list[str] = []

    def value_of(variable: str) -> str:
        value = os.environ.get(variable, "")
        if not value or (server.url and not (value.isascii() and value.isprintable())):
            problem = f"the variable {variable} is " + ("not one line of ASCII" if value else "not set")
            raise server_error(name, server, policy, problem, "set it in the environment of this process")
        secrets.extend([value, quote(value, safe="")])
        return value

    def filled(text: str, spell: Callable[[str], str] = str) -> str:
        return VARIABLE.sub(lambda found: spell(value_of(found[1])), text)

    def beside_policy(path: str) -> str:
        if not os.path.isabs(path) and policy.path is None:
            problem = f"{quoted(path)} is relative to the policy's file, and this policy has none"
            raise server_error(name, server, policy, problem, "use Policy.load, or an absolute path")
        return os.path.normpath(path if policy.path is None else policy.path.parent / path)

    endpoint: Endpoint | None
    if server.url is not None:
        url = filled(server.url, lambda value: quote(value, safe=""))
        headers = {key: filled(value) for key, value in server.headers}
        endpoint = Remote(url, server.transport, headers, server.proxy and filled(server.proxy))
    else:
        assert server.command is not None
        words = [beside_policy(w) if w.partition("/")[0] in (".", "..") else w for w in server.command]
        if server.cwd is None and os.sep in words[0]:
            words[0] = beside_policy(words[0])
        env = inherited_environment() | {key: filled(value) for key, value in server.env}
        endpoint = with_program(Stdio(words, env, server.cwd and beside_policy(server.cwd)))
        if endpoint is None:
            problem = f"there is no program {quoted(words[0], 200)}"
            raise server_error(name, server, policy, problem, "install it, or correct command")
    return Declared(name, server, policy, endpoint, tuple(secrets))
