"""Looks for each optional component. It connects to nothing but the Docker socket."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib.metadata import PackageNotFoundError, version
from typing import NamedTuple

from camel_deep.models.local.release import SMOLLM3
from camel_deep.policy.sandbox import CommandLimits
from camel_deep.sandbox import container, heimdall
from camel_deep.sandbox.bubblewrap import Bubblewrap
from camel_deep.sandbox.job import SYSTEM_PATH, Job, SandboxError
from camel_deep.state import cache_dir
from camel_deep.tools.browser.programs import find_chromium, find_server
from camel_deep.tools.mounts.handover import command_user


class Component(NamedTuple):
    name: str
    purpose: str
    present: bool
    detail: str
    """Its version or place, or else how to get it."""


def survey() -> list[Component]:
    found = []
    for name, purpose, look in _CHECKS:
        try:
            found.append(Component(name, purpose, True, look()))
        except (SandboxError, OSError) as error:
            found.append(Component(name, purpose, False, str(error)))
    return found


def _docker() -> str:
    with closing(container.connect()) as api, container.explained():
        return f"version {api.version()['Version']}"


def _image() -> str:
    try:
        container.connect().close()
    except SandboxError:
        raise SandboxError("once Docker answers, run `camel-deep sandbox build`") from None
    with ExitStack() as cleanup:
        container.Docker(None, cleanup)
    return container.DEFAULT_IMAGE


def _bubblewrap() -> str:
    """It may be installed and still be refused its namespaces, so a command is tried."""
    job = Job(("python3", "--version"), CommandLimits(seconds=30), command_user(None), lambda: None)
    outcome = Bubblewrap().run(job)
    if outcome.exit_code not in (0, 127):
        raise SandboxError(f"a trial command failed: {outcome.stderr.decode(errors='replace').strip()}")
    if outcome.exit_code:
        return "works, but run_python needs a python3 under /usr, as from `apt-get install python3`"
    return f"works, with {outcome.stdout.decode(errors='replace').strip()}"


def _heimdall() -> str:
    if path := shutil.which("heimdall", path=SYSTEM_PATH):
        return path
    if path := shutil.which("heimdall"):
        return f"{path}; add {os.path.dirname(os.path.dirname(path))} to [sandbox] host_folders"
    raise FileNotFoundError(heimdall.INSTALL)


def _local_model() -> str:
    _package("xllamacpp", "'camel-deep[local]'")
    if not (path := SMOLLM3.path(cache_dir())).exists():
        size = SMOLLM3.download_size / 1e9
        raise FileNotFoundError(f"the first `camel-deep run TASK` downloads {SMOLLM3.title} ({size:.1f} GB)")
    return str(path)


def _package(name: str, requirement: str) -> str:
    try:
        return f"version {version(name)}"
    except PackageNotFoundError:
        raise FileNotFoundError(f"run `pip install {requirement}`") from None


def _program(name: str, help: str) -> str:
    if path := shutil.which(name):
        return path
    raise FileNotFoundError(help)


_CHECKS: tuple[tuple[str, str, Callable[[], str]], ...] = (
    ("docker", "a sandbox for execute and run_python", _docker),
    ("sandbox-image", "what Docker runs them in", _image),
    ("bubblewrap", "a sandbox with no daemon", _bubblewrap),
    ("heimdall", "a sandbox over MCP", _heimdall),
    ("chromium", "the browser tools", find_chromium),
    ("node", "Playwright MCP and Heimdall", lambda: _program("node", "install Node.js 20 or later")),
    ("playwright-mcp", "the browser tools", find_server),
    ("mcp", "MCP servers and the browser tools", lambda: _package("mcp", "'camel-deep[mcp]'")),
    ("local-model", "planning with no hosted model", _local_model),
    ("z3", "verify, policy check and policy diff", lambda: _package("z3-solver", "z3-solver")),
    ("lean", "checking certificates", lambda: _program("lean", "install Lean 4, with elan or conda's lean4")),
)
