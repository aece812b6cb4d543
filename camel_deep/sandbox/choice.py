"""Which backend a run gets."""

from __future__ import annotations

from contextlib import ExitStack

from camel_deep.policy.sandbox import BACKENDS, Sandbox
from camel_deep.sandbox.bubblewrap import Bubblewrap
from camel_deep.sandbox.container import Docker
from camel_deep.sandbox.heimdall import Heimdall
from camel_deep.sandbox.job import Runner, SandboxError
from camel_deep.sandbox.local import Local


def backend_name(sandbox: Sandbox, execution: object) -> str:
    """Apply the caller's `execution=`, which may pick among the backends that the policy leaves open."""
    if execution is None or execution == "auto" or execution == sandbox.backend:
        return sandbox.backend
    if isinstance(execution, dict):
        raise ValueError(
            "execution cannot name a server, since only the policy says what runs: "
            'in [sandbox] write backend = "heimdall", and heimdall_command or heimdall_url'
        )
    if not isinstance(execution, str) or execution not in BACKENDS:
        raise ValueError(f"execution must be one of {', '.join(map(repr, BACKENDS))}")
    if execution == "local":
        if not sandbox.unsafe_run_on_host:
            raise ValueError(
                'execution="local" lets a command do all that you can, whatever the rules say: '
                'use execution="auto", or accept that with unsafe_run_on_host = true in [sandbox]'
            )
    elif sandbox.backend not in ("auto", "local"):
        raise ValueError(
            f'execution="{execution}" differs from the policy\'s backend = "{sandbox.backend}": '
            "leave it out, or change [sandbox]"
        )
    return execution


def open_backend(name: str, sandbox: Sandbox, cleanup: ExitStack) -> Runner:
    """Raises `SandboxError` that says what to install. It never falls back to the host."""
    if name == "local":
        return Local()
    if name == "heimdall":
        outer = open_backend("docker" if sandbox.image else "bubblewrap", sandbox, cleanup)
        return Heimdall(sandbox.heimdall_command, outer)
    problems = []
    for each in ("docker", "bubblewrap") if name == "auto" else (name,):
        try:
            return Docker(sandbox.image, cleanup) if each == "docker" else Bubblewrap(sandbox.host_folders)
        except SandboxError as error:
            problems.append(f"- {error}")
    help = "help: `camel-deep doctor` shows what is installed"
    raise SandboxError("\n".join(["no sandbox is available, so the command was not run", *problems, help]))
