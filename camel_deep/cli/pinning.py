"""Shows a person what MCP servers say about their tools, and pins what they accept."""

from __future__ import annotations

import argparse
import asyncio
import importlib
import os
import sys
from collections.abc import Awaitable
from contextlib import closing
from typing import Any

from camel_deep.audit.keys import write_file
from camel_deep.cli.approval import choose, open_keyboard
from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.policies import load_policy
from camel_deep.cli.report import Report
from camel_deep.policy import Policy, PolicyError
from camel_deep.policy.errors import did_you_mean, quoted
from camel_deep.tools.mcp.connection import Connection
from camel_deep.tools.mcp.declared import Declared, declared_in
from camel_deep.tools.mcp.definitions import Definition, chosen, difference, digest_of, same
from camel_deep.tools.mcp.endpoints import McpError
from camel_deep.tools.mcp.pins import encode_pins, read_pins
from camel_deep.tools.mcp.shapes import shapes_of


def review(options: argparse.Namespace, report: Report) -> Exit:
    policy = load_policy(options.policy, options.trust_key)
    fine = True
    try:
        for declared in _servers(policy, options):
            try:
                fine &= (
                    _check(declared, report)
                    if options.action == "check"
                    else _pin(declared, options.yes, report)
                )
            except McpError as error:
                report.screen.say("Failed", f"{declared.name}: {error}{_start_help(declared)}", "bold red")
                fine = False
    except PolicyError as error:
        raise UsageError(str(error)) from None
    return Exit.DONE if fine else Exit.FAILED


def _start_help(declared: Declared) -> str:
    server, policy = declared.server, declared.policy.path
    for word in server.command[1:] if server.command and server.cwd is None and policy else ():
        if word and word[0] not in "./" and policy and os.path.exists(policy.parent / word):
            return f"\nhelp: it starts in an empty folder; for the file beside the policy, write ./{word}"
    return ""


def _servers(policy: Policy, options: argparse.Namespace) -> list[Declared]:
    known = [name for name, server in policy._document.servers.items() if server.command or server.url]
    for name in options.server or ():
        if name not in known:
            help = f"{did_you_mean(name, known)}those with a command or url are: {', '.join(known) or 'none'}"
            raise UsageError(f"the policy has no server {quoted(name)}.\nhelp: {help}")
    servers = declared_in(policy, options.server or ([] if options.toolset else None))
    servers += [_toolset(reference, policy) for reference in options.toolset or ()]
    if not servers:
        help = "add an [mcp.NAME] table with a command or url, or name an ADK toolset with --toolset"
        raise UsageError(f"{options.policy} names no MCP server.\nhelp: {help}")
    return servers


def _toolset(reference: str, policy: Policy) -> Declared:
    from camel_deep.tools.adk_tools import is_mcp_toolset, standalone_context

    module, _, name = reference.partition(":")
    help = "help: write --toolset MODULE:NAME, for a module that makes the McpToolset and not the agent"
    sys.path.append(os.getcwd())  # Last, so that no file here can stand in for a library.
    try:
        toolset = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise UsageError(f"cannot load {reference}: {type(error).__name__}: {error}\n{help}") from None
    if not is_mcp_toolset(toolset):
        raise UsageError(f"{reference} is a {type(toolset).__name__}.\n{help}")
    from camel_deep.tools.mcp.toolset import declared_by

    async def awaited(awaitable: Awaitable[Any]) -> Any:
        return await awaitable

    try:
        return declared_by(
            toolset, policy, standalone_context("pin"), lambda work: asyncio.run(awaited(work))
        )
    except ValueError as error:
        raise UsageError(str(error)) from None


def _listed(declared: Declared, report: Report) -> list[Definition]:
    report.screen.waiting(f"Asking {declared.name} for its tools")
    with closing(Connection(declared)) as connection:
        try:
            return connection.definitions()
        finally:
            report.screen.rest()


def _check(declared: Declared, report: Report) -> bool:
    pinned, listed = declared.pinned(), _listed(declared, report)
    if same(pinned, listed):
        report.screen.say("Unchanged", f"{declared.name}, with {_count(pinned)}", "bold green")
        return True
    report.out.write(_change(declared, pinned, listed) + "\n")
    report.screen.say("Changed", f"{declared.name}. Review it with: {declared.command('pin')}", "bold red")
    return False


def _pin(declared: Declared, yes: bool, report: Report) -> bool:
    file, wanted = declared.pins_file, declared.server.tools
    pinned, listed = read_pins(file).get(declared.name), _listed(declared, report)
    if missing := set(wanted or ()) - {tool["name"] for tool in listed}:
        raise declared.fail(
            f"it has no tool {quoted(min(missing))}", "list the server's own names, with no prefix"
        )
    shapes_of(declared, listed)
    if pinned is not None and same(chosen(pinned, wanted), listed):
        word, listed = "Unchanged", pinned
    elif _accepted(declared, _change(declared, chosen(pinned or [], wanted), listed), yes, report):
        word = "Pinned"
        try:
            # Read again, since another server may have been pinned while the question waited.
            write_file(file, encode_pins(read_pins(file) | {declared.name: listed}), mode=0o644, replace=True)
        except OSError as error:
            raise UsageError(f"cannot write {file}: {error.strerror}") from None
    else:
        return False
    text = f"{declared.name}, with {_count(listed)}, in {file}"
    if declared.server.digest != (digest := digest_of(listed)):
        lead = (
            "For a signature to cover these pins"
            if declared.server.digest is None
            else "To let runs start again"
        )
        text += f'\n{lead}, write in [mcp.{declared.name}]:\ndigest = "{digest}"'
        if declared.from_host and declared.name not in declared.policy._document.servers:
            text += "\ntoolset = true"
    report.screen.say(word, text, "bold green")
    return True


def _accepted(declared: Declared, change: str, yes: bool, report: Report) -> bool:
    with open_keyboard(report.screen) as keyboard:
        if yes or keyboard is None:
            report.out.write(change + "\n")
            accepted = yes
        else:
            prompt = "The planner will read this, and may obey it. Pin it? [y/N] "
            accepted = asyncio.run(choose(report.screen, keyboard, change, prompt)) in ("y", "yes")
    if not accepted:
        help = (
            ""
            if keyboard is not None
            else "\nhelp: there is no terminal to ask at; read the above, and add --yes"
        )
        report.screen.say("Not pinned:", f"{declared.name}{help}", "bold yellow")
    return accepted


def _change(declared: Declared, pinned: list[Definition], listed: list[Definition]) -> str:
    prefix = declared.server.prefix
    named = f", whose tools get the prefix {prefix}_" if prefix else ""
    return "\n".join([f"MCP server {declared.name}{named}", *difference(pinned, listed)])


def _count(tools: list[Definition]) -> str:
    return f"{len(tools)} tool{'' if len(tools) == 1 else 's'}"
