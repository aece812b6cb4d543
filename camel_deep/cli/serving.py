"""Carries out `camel-deep serve`. Everything is checked before the port opens."""

from __future__ import annotations

import argparse
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import state_dir
from camel_deep.cli.policies import load_policy
from camel_deep.models import ModelError
from camel_deep.policy import PolicyError
from camel_deep.serve.limits import ServiceLimits
from camel_deep.serve.tokens import Tokens
from camel_deep.tools.files import DiskBackend, WorkspaceError
from camel_deep.verify import UnsafeTeam

if TYPE_CHECKING:
    from google.adk.agents import BaseAgent

    from camel_deep.cli.report import Report

_OF_THE_AGENT = (
    "policy",
    "name",
    "workspace",
    "model",
    "quarantine_model",
    "base_url",
    "trust_key",
    "state_dir",
)


def serve(options: argparse.Namespace, report: Report) -> Exit:
    _check_options(options)
    limits = _limits(options.limit)
    try:
        from camel_deep.serve.app import create_app
        from camel_deep.serve.server import Server, listen

        app = create_app(_agent(options), url=options.url, limits=limits, reply_key=options.reply_key)
        if options.tls_cert:
            app.state.service.out_of_reach(options.tls_key or options.tls_cert)
        tokens = Tokens(app.state.service.records.state_dir)
        if all(token.expired for token in tokens.all()):
            raise UsageError(
                "there is no token in force, so nobody could call the service.\n"
                f"help: make one with: camel-deep token add CALLER --state-dir {tokens.path.parent}"
            )
    except UnsafeTeam as error:
        return report.stopped(f"The team is not proved safe, so nothing is served.\n{error}", Exit.FAILED)
    except (ImportError, ModelError, PolicyError, WorkspaceError, TypeError, ValueError) as error:
        raise UsageError(str(error)) from None
    try:
        server = Server(app, options.tls_cert, options.tls_key)
    except OSError as error:
        raise UsageError(f"cannot use --tls-cert and --tls-key: {error.strerror}") from None
    try:
        listener = listen(options.host, options.port)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen there: {error}\nhelp: choose another --host or --port") from None
    host = f"[{options.host}]" if ":" in options.host else options.host
    address = f"http{'s' if options.tls_cert else ''}://{host}:{listener.getsockname()[1]}"
    with listener, _logging_to(report):
        report.screen.say("Serving", f"{app.state.service.name} at {address}")
        server.run([listener])
    report.screen.say("Stopped")
    return Exit.DONE if server.started else Exit.FAILED


def _check_options(options: argparse.Namespace) -> None:
    for name, value in vars(options).items():
        if value == "":  # Usually an unset shell variable. An empty host would mean every address.
            raise UsageError(f"{_flag(name)} is empty.\nhelp: give it a value, or leave it out")
    if options.agent is None and options.policy is None:
        raise UsageError("a service needs a policy.\nhelp: add --policy FILE, or --agent MODULE:NAME")
    if options.agent is not None and (given := [name for name in _OF_THE_AGENT if getattr(options, name)]):
        raise UsageError(f"{_flag(given[0])} cannot go with --agent.\nhelp: set it in create_deep_agent(...)")
    if options.tls_key and not options.tls_cert:
        raise UsageError("--tls-key needs --tls-cert.\nhelp: name the certificate too")
    if options.host not in ("127.0.0.1", "::1", "localhost") and not (options.url or "").startswith(
        "https://"
    ):
        raise UsageError(
            "beyond loopback, tokens cross the network.\n"
            "help: add --url https://HOST, and either --tls-cert and --tls-key or a proxy that does TLS"
        )


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _limits(settings: list[str]) -> ServiceLimits:
    names, chosen = [field.name for field in fields(ServiceLimits)], {}
    for name, _, value in (setting.partition("=") for setting in settings):
        if name not in names or not value.isdecimal() or len(value) > 15 or not int(value):
            raise UsageError(f"--limit takes NAME=N, with N above 0.\nhelp: the names are {', '.join(names)}")
        chosen[name] = int(value)
    return ServiceLimits(**chosen)


def _agent(options: argparse.Namespace) -> BaseAgent:
    if options.agent is not None:
        imported: BaseAgent = _imported(options.agent)
        return imported
    from camel_deep.adk import create_deep_agent

    name, folder = options.name or "deep_agent", state_dir(options)
    if not name.isidentifier() or name == "user":
        raise UsageError(
            "--name must be a Python identifier other than user.\nhelp: such as --name shop_helper"
        )
    return create_deep_agent(
        options.model,
        policy=load_policy(options.policy, options.trust_key),
        name=name,
        backend=None if options.workspace is None else DiskBackend(options.workspace, folder),
        quarantine_model=options.quarantine_model,
        base_url=options.base_url,
        state_dir=folder,
        principal=lambda context: context.user_id,  # The service puts each token's caller in its place.
    )


def _imported(spec: str) -> Any:
    module, _, name = spec.partition(":")
    if not (name.isidentifier() and all(map(str.isidentifier, module.split(".")))):
        raise UsageError("--agent takes MODULE:NAME.\nhelp: such as --agent shop.agent:root_agent")
    sys.path.append(os.getcwd())  # Last, so that a file in this folder cannot stand in for a library.
    found = importlib.import_module(module)
    if not hasattr(found, name):
        raise UsageError(f"the module {module} has no {name}.\nhelp: name what create_deep_agent returned")
    return getattr(found, name)


@contextmanager
def _logging_to(report: Report) -> Iterator[None]:
    """Show our own lines and the server's errors. Other libraries' tracebacks can hold data."""

    class Lines(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.name.startswith(("camel_deep", "uvicorn", "opentelemetry")):
                report.screen.say(f"{record.levelname.capitalize()}:", record.getMessage())

    ours, lines = logging.getLogger("camel_deep"), Lines()
    level = ours.level
    ours.setLevel(logging.INFO)
    logging.root.addHandler(lines)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(lines)
        ours.setLevel(level)
