"""The `[sandbox]` table: where `execute` and `run_python` run."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, fields
from typing import NamedTuple

from camel_deep.paths import canonical_host, canonical_path
from camel_deep.policy.errors import quoted
from camel_deep.policy.patterns import is_glob
from camel_deep.policy.table import Table

SHELL_TOOLS = ("execute", "run_python")
COMMAND_TOOLS = (*SHELL_TOOLS, "run_script")
BACKENDS = ("auto", "docker", "bubblewrap", "heimdall", "local")
MOST_MOUNTS = 64

_MOUNTS_EXAMPLE = 'write mounts = { "/src" = "rw", "/docs" = "ro" }'
# No group is possessive, since Python before 3.11.5 gets those wrong. Each choice has its own first letter.
_WORD = r"""(?:[\w@%+=:,./^-]|(?<=[\w^])~|'[^']*+'|"[^"$`\\]*+")+"""
_PLAIN_LINE = re.compile(rf"[ \t]*+{_WORD}(?:[ \t]++{_WORD})*[ \t]*+")


class Mount(NamedTuple):
    path: str
    writable: bool


@dataclass(frozen=True)
class CommandLimits:
    """What one command may use."""

    seconds: int = 120
    memory_mb: int = 1024
    processes: int = 128
    cpus: int = 1
    file_mb: int = 1024
    output_kb: int = 1024


_LIMIT_RANGES = {
    "seconds": (1, 86_400),
    "memory_mb": (32, 2**24),
    "processes": (8, 2**20),
    "cpus": (1, 4096),
    "file_mb": (1, 2**30),
    "output_kb": (1, 2**18),
}


@dataclass(frozen=True)
class Sandbox:
    backend: str = "auto"
    mounts: tuple[Mount, ...] = ()
    """Sorted, so a folder comes before the mounts inside it."""
    limits: CommandLimits = CommandLimits()
    image: str | None = None
    host_folders: tuple[str, ...] = ()
    """Folders of programs that bubblewrap shows read-only, beside the system's."""
    heimdall_command: tuple[str, ...] = ("heimdall",)
    heimdall_url: str | None = None
    unsafe_run_on_host: bool = False


_KEYS = (*(field.name for field in fields(Sandbox) if field.name != "limits"), *_LIMIT_RANGES)


def argument_list(command: object) -> tuple[str, ...] | None:
    """Return the program and arguments that `command` stands for, or None if it needs a shell.

    A line needs none if it is only words and quotes, which every shell would split in the same way.
    """
    if isinstance(command, str):
        words = shlex.split(command) if _PLAIN_LINE.fullmatch(command) else []
        return tuple(words) if words and "=" not in words[0] else None
    if isinstance(command, list | tuple) and command and all(isinstance(word, str) for word in command):
        return tuple(command)
    return None


def parse_mounts(parent: Table) -> tuple[Mount, ...] | None:
    """Read the `mounts` of `[sandbox]` or of an agent."""
    given = parent.data.get("mounts")
    if given is None:
        return None
    if not isinstance(given, dict):
        parent.fail("mounts", "mounts must be a table of paths", _MOUNTS_EXAMPLE)
    if len(given) > MOST_MOUNTS:
        parent.fail("mounts", f"there are more than {MOST_MOUNTS} mounts", "mount a folder that holds them")
    mounts: dict[str, Mount] = {}
    for written, mode in given.items():
        where = f"the mount {quoted(written)}"
        if mode not in ("ro", "rw"):
            parent.fail("mounts", f'{where} must be "ro" or "rw"', _MOUNTS_EXAMPLE)
        if not written.startswith("/") or ".." in written.split("/") or not written.isprintable():
            help = 'start it with /, which is the workspace, and use no "..": "/src"'
            parent.fail("mounts", f"{where} is not a plain path", help)
        if is_glob(written):
            parent.fail("mounts", f"{where} has a wildcard", "name a folder; all that is in it is mounted")
        path = canonical_path(written)
        if path in mounts:
            parent.fail("mounts", f"{where} is given twice", "remove one")
        mounts[path] = Mount(path, mode == "rw")
    return tuple(sorted(mounts.values()))


def parse_sandbox(top: Table) -> Sandbox | None:
    table = top.table("sandbox")
    if table is None:
        return None
    table.only(_KEYS)
    sandbox = Sandbox(
        backend=table.choice("backend", BACKENDS) or "auto",
        mounts=parse_mounts(table) or (),
        limits=_parse_limits(table),
        image=table.text("image"),
        host_folders=_parse_host_folders(table),
        heimdall_command=_parse_command(table),
        heimdall_url=_parse_url(table),
        unsafe_run_on_host=bool(table.flag("unsafe_run_on_host")),
    )
    if sandbox.backend == "local" and not sandbox.unsafe_run_on_host:
        help = 'use backend = "auto", or accept that with unsafe_run_on_host = true'
        table.fail("backend", 'backend = "local" lets a command do all that you can', help)
    if sandbox.heimdall_url is not None:
        if sandbox.backend != "heimdall":
            table.fail("heimdall_url", "heimdall_url is set for another backend", 'add backend = "heimdall"')
        for key in table.data.keys() - {"backend", "heimdall_url", "seconds", "output_kb"}:
            help = "remove it, or remove heimdall_url so that camel-deep starts the server"
            table.fail(key, f"{key} cannot be applied to a server at heimdall_url", help)
    return sandbox


def _parse_limits(table: Table) -> CommandLimits:
    given = {}
    for key, (least, most) in _LIMIT_RANGES.items():
        if (value := table.integer(key, least)) is not None:
            if value > most:
                table.fail(key, f"{key} cannot be over {most:,}", "use a smaller number")
            given[key] = value
    return CommandLimits(**given)


def _parse_host_folders(table: Table) -> tuple[str, ...]:
    folders = []
    for folder in table.texts("host_folders", may_be_empty=True) or ():
        parts = [part for part in folder.split("/") if part not in ("", ".")]
        plain = folder.startswith("/") and folder.isprintable() and ":" not in folder and ".." not in parts
        if not plain or not parts or parts[0] in ("workspace", "proc", "sys", "dev") or parts == ["tmp"]:
            help = 'give the full path of a folder of programs, such as "/opt/venv"'
            table.fail("host_folders", f"host_folders cannot hold {quoted(folder)}", help)
        folders.append(canonical_path(folder))
    return tuple(folders)


def _parse_command(table: Table) -> tuple[str, ...]:
    if table.texts("heimdall_command") is None:
        return Sandbox.heimdall_command
    words = tuple(table.data["heimdall_command"])  # `texts` drops a word that comes twice.
    if not all(word.isprintable() for word in words):
        table.fail("heimdall_command", "heimdall_command holds a control character", "remove it")
    return words


def _parse_url(table: Table) -> str | None:
    url = table.text("heimdall_url")
    if url is not None:
        try:
            canonical_host(url)
        except ValueError as error:
            table.fail("heimdall_url", "heimdall_url is not a plain URL", str(error))
        if not url.startswith(("http://", "https://")):
            table.fail("heimdall_url", "heimdall_url is not an HTTP URL", "start it with https:// or http://")
    return url


def mount_words(mounts: tuple[Mount, ...]) -> str:
    """Render what a command sees."""
    shown = (f"{path} ({'read and write' if writable else 'read-only'})" for path, writable in mounts)
    return ", ".join(shown) or "no file of the workspace"


def sandbox_words(sandbox: Sandbox | None) -> list[str]:
    if sandbox is None:
        return []
    if sandbox.backend == "local":
        return ["UNSAFE: commands run on the host with no sandbox, and no rule limits what they reach."]
    if sandbox.heimdall_url is not None:
        return ["Commands run on a remote Heimdall server, which sees no file of the workspace."]
    usual = CommandLimits()
    changed = [key for key in _LIMIT_RANGES if getattr(sandbox.limits, key) != getattr(usual, key)]
    lines = [
        f"Commands run in a sandbox{'' if sandbox.backend == 'auto' else f' ({sandbox.backend})'} "
        f"with no network. They start in /workspace, under which they see {mount_words(sandbox.mounts)}. "
        "All that they see counts as data given to the call."
    ]
    if sandbox.host_folders:
        lines.append("They also see the folders of programs that the policy names.")
    if changed:
        lines.append(f"Command limits: {'; '.join(f'{k} {getattr(sandbox.limits, k):,}' for k in changed)}.")
    if sandbox.unsafe_run_on_host:
        lines.append("UNSAFE: the calling program may run commands on the host instead, with no sandbox.")
    return lines
