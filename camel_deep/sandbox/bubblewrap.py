"""Runs a command in new namespaces, with the host's programs and no daemon."""

from __future__ import annotations

import json
import os
import platform
import random
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from camel_deep.policy.region import below
from camel_deep.policy.sandbox import CommandLimits
from camel_deep.sandbox import seccomp
from camel_deep.sandbox.job import (
    CONFINED_ENVIRONMENT,
    SYSTEM_PATH,
    USER_NAME,
    WORKSPACE,
    Job,
    Outcome,
    SandboxError,
    is_root,
)
from camel_deep.sandbox.process import communicate

INSTALL = "install bubblewrap 0.7 or later and util-linux, as with `apt-get install bubblewrap`"
_NAMESPACES_HELP = "allow user namespaces for bwrap (on Ubuntu, in an AppArmor profile), or use Docker"
_BESIDE_USR = ("/bin", "/sbin", "/lib", "/lib32", "/lib64")
_FROM_ETC = ("/etc/alternatives", "/etc/ld.so.cache")
_OPEN_FILES = 1024
_END_SECONDS = 30
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts"),
    *("--unshare-cgroup-try", "--hostname", "sandbox", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--clearenv"),
)
# Only paths reach this script, as its arguments. What follows `--` is run as it is.
_STAGE = """
mount -n -t tmpfs -o mode=755 stage /sys || exit
while [ "$1" != -- ]; do mount -n --rbind -o X-mount.mkdir "$1" "$2" || exit; shift 2; done
shift; exec "$@"
"""


class Bubblewrap:
    """Raises `SandboxError` if it is not installed."""

    def __init__(self, host_folders: tuple[str, ...] = ()) -> None:
        if sys.platform != "linux" or platform.machine() not in seccomp.MACHINES:
            raise SandboxError("bubblewrap needs Linux on x86_64 or aarch64: use Docker")
        self._folders = host_folders
        self._programs = {}
        for name in ("bwrap", "prlimit", "taskset", *(("unshare", "mount", "setpriv") if is_root() else ())):
            # Not the user's PATH, which may lead into the workspace.
            if (found := shutil.which(name, path=SYSTEM_PATH)) is None:
                raise SandboxError(f"{name} is not installed: {INSTALL}")
            self._programs[name] = found

    def run(self, job: Job) -> Outcome:
        self._check_folders(job)
        with ExitStack() as stack:
            sources = [*self._folders, *([job.root] if job.root and job.binds else [])]
            launcher, staged = self._unprivileged(job, sources)
            rules = stack.enter_context(_nameless_file(seccomp.program(platform.machine())))
            status, status_end = os.pipe()
            stack.callback(os.close, status)
            options = [*_ISOLATION, "--seccomp", str(rules), "--json-status-fd", str(status_end)]
            made = {path: stack.enter_context(_nameless_file(text.encode())) for path, text in _own_etc(job)}
            for path, descriptor in made.items():
                options += ["--perms", "0444", "--file", str(descriptor), path]
            options += self._system(job, staged) + _workspace(job, staged)
            given = stack.enter_context(_nameless_file(b"".join(os.fsencode(o) + b"\0" for o in options)))
            command = [
                *self._pinned(job.limits),
                *launcher,
                self._programs["bwrap"],
                "--args",
                str(given),
                "--",
            ]
            command += [*self._limited(job.limits), *job.argv]
            pipe = subprocess.PIPE
            try:
                process = subprocess.Popen(
                    command,
                    bufsize=0,
                    stdin=pipe,
                    stdout=pipe,
                    stderr=pipe,
                    cwd="/",
                    env={"PATH": SYSTEM_PATH},
                    pass_fds=(rules, given, status_end, *made.values()),
                    start_new_session=True,
                )
            finally:
                os.close(status_end)
            tree = _Tree(process, status, job.limits.memory_mb * 2**20)
            outcome = communicate(process, job, tree.kill, tree.is_over_memory)
        if tree.never_started and outcome.stopped is None:
            said = outcome.stderr.decode(errors="replace").strip()[:500]
            raise SandboxError(f"bubblewrap could not start: {said}\nhelp: {_NAMESPACES_HELP}; or {INSTALL}")
        return outcome

    def _check_folders(self, job: Job) -> None:
        for folder in self._folders:
            if not os.path.isdir(folder):
                raise SandboxError(f"{folder} in [sandbox] host_folders is not a folder: correct the policy")
            if any(below(os.path.realpath(folder), path) for path in job.secret):
                raise SandboxError(
                    f"{folder} in [sandbox] host_folders lies in the workspace or the state directory: "
                    "move it out, or list it in mounts instead"
                )

    def _unprivileged(self, job: Job, sources: list[str]) -> tuple[list[str], dict[str, str]]:
        """Return the words that start bwrap as the job's user, and the place where it finds each source.

        The kernel holds root to no limit on processes, even inside a user namespace. Another user may
        have no way to the sources, so root first binds them in a mount namespace of its own, over /sys,
        which holds none of them.
        """
        if not is_root():
            return [], {source: source for source in sources}
        launcher = [self._programs["setpriv"], f"--reuid={job.user.uid}", f"--regid={job.user.gid}"]
        launcher += ["--clear-groups", "--"]
        staged = {source: f"/sys/{number}" for number, source in enumerate(sources)}
        if not staged:
            return launcher, staged
        pairs = [path for pair in staged.items() for path in pair]
        stage = [self._programs["unshare"], "--mount", "--propagation", "private", "/bin/sh", "-c", _STAGE]
        return [*stage, "stage", *pairs, "--", *launcher], staged

    def _system(self, job: Job, staged: dict[str, str]) -> list[str]:
        options = ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
        for folder in ("/tmp", "/dev/shm"):
            options += ["--size", str(job.limits.memory_mb * 2**18), "--tmpfs", folder]
        options += ["--remount-ro", "/dev"]
        shown = {"/usr": "/usr"}
        for path in _BESIDE_USR:
            if os.path.islink(path):
                options += ["--symlink", os.readlink(path), path]
            elif os.path.isdir(path):
                shown[path] = path
        shown |= {path: path for path in _FROM_ETC if os.path.exists(path)}
        shown |= {folder: staged[folder] for folder in self._folders}
        for path, source in shown.items():
            options += ["--ro-bind", source, path]
        for path in shown:
            options += _masks_in(path, job.secret)
        search = ":".join([*(f"{folder}/bin" for folder in self._folders), SYSTEM_PATH])
        for name, value in (CONFINED_ENVIRONMENT | {"PATH": search}).items():
            options += ["--setenv", name, value]
        return options

    def _limited(self, limits: CommandLimits) -> list[str]:
        """Set inside the user namespace, the limit on processes counts only the sandbox's own."""
        return [
            self._programs["prlimit"],
            f"--nproc={limits.processes}",
            f"--data={limits.memory_mb * 2**20}",
            f"--fsize={limits.file_mb * 2**20}",
            f"--nofile={_OPEN_FILES}",
            "--core=0",
            "--",
        ]

    def _pinned(self, limits: CommandLimits) -> list[str]:
        usable = sorted(os.sched_getaffinity(0))
        processors = random.SystemRandom().sample(usable, min(limits.cpus, len(usable)))
        return [self._programs["taskset"], "--cpu-list", ",".join(map(str, processors))]


def _own_etc(job: Job) -> Iterator[tuple[str, str]]:
    """Many programs look up their user, or localhost. The host's files would say too much."""
    yield "/etc/passwd", f"{USER_NAME}:x:{job.user.uid}:{job.user.gid}::/tmp:/bin/sh\n"
    yield "/etc/group", f"{USER_NAME}:x:{job.user.gid}:\n"
    yield "/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"


def _masks_in(folder: str, secret: tuple[str, ...]) -> list[str]:
    """A workspace such as /usr/src/app would otherwise show whole."""
    options = []
    for path in secret:
        inside = below(path, os.path.realpath(folder))
        if inside and os.path.exists(path) and not any(p != path and below(path, p) for p in secret):
            options += _mask(folder + inside, os.path.isdir(path))
    return options


def _mask(path: str, is_folder: bool) -> list[str]:
    if is_folder:
        return ["--tmpfs", path, "--remount-ro", path]
    return ["--ro-bind", "/dev/null", path]  # The bind allows no devices, so opening it fails.


def _workspace(job: Job, staged: dict[str, str]) -> list[str]:
    options = ["--dir", WORKSPACE]
    for path, mode, is_folder in job.binds:
        if mode == "hidden":
            options += _mask(WORKSPACE + path, is_folder)
        else:
            options += ["--bind" if mode == "rw" else "--ro-bind", staged[job.root or ""] + path]
            options.append(WORKSPACE + path)
    return [*options, "--remount-ro", "/", "--chdir", WORKSPACE]


@contextmanager
def _nameless_file(data: bytes) -> Iterator[int]:
    with tempfile.TemporaryFile() as stream:
        stream.write(data)
        stream.seek(0)
        yield stream.fileno()


class _Tree:
    """The processes of one sandbox. They all end with its first one, which bwrap names on `status`."""

    def __init__(self, process: subprocess.Popen[bytes], status: int, most_bytes: int) -> None:
        self._process = process
        self._status = status
        self._most_bytes = most_bytes
        self._said = b""
        self.never_started = False

    def _first(self, wait: float = 0) -> int | None:
        while _is_readable(self._status, 0 if b"\n" in self._said else wait):
            if not (more := os.read(self._status, 4096)):
                break
            self._said += more
        line, ended, _ = self._said.partition(b"\n")
        return json.loads(line).get("child-pid") if ended else None

    def kill(self) -> None:
        ended = self._process.poll() is not None
        first = self._first(wait=2)
        self.never_started = ended and b"exit-code" not in self._said
        if first is not None:
            # Once bwrap has ended, the number may go to a stranger, and --die-with-parent is at work.
            if self._process.poll() is None:
                with suppress(ProcessLookupError):
                    os.kill(first, signal.SIGKILL)
            deadline = time.monotonic() + _END_SECONDS
            while _is_alive(first) and time.monotonic() < deadline:
                time.sleep(0.0005)
        self._process.kill()

    def is_over_memory(self) -> bool:
        """The kernel limits each process. This adds them up, with the memory that they share."""
        import psutil

        if (first := self._first()) is None:
            return False
        try:
            members = psutil.Process(first).children(recursive=True)
        except psutil.Error:
            return False
        resident, shares = {}, {}
        for member in members:
            with suppress(psutil.Error):
                resident[member] = member.memory_info().rss
        if sum(resident.values()) <= self._most_bytes:
            return False
        for member, size in resident.items():
            try:
                shares[member] = member.memory_full_info().pss
            except psutil.Error as error:
                shares[member] = size if isinstance(error, psutil.AccessDenied) else 0
        return sum(shares.values()) > self._most_bytes


def _is_alive(first: int) -> bool:
    """The first process of a namespace becomes a zombie only once all the others are gone."""
    try:
        with open(f"/proc/{first}/stat", "rb") as status:
            return b"(bwrap) " in (line := status.read()) and b"(bwrap) Z" not in line
    except OSError:
        return False


def _is_readable(descriptor: int, seconds: float) -> bool:
    waiting = select.poll()
    waiting.register(descriptor, select.POLLIN)
    return bool(waiting.poll(seconds * 1000))
