"""Runs each command in a new Docker container."""

from __future__ import annotations

import os
import selectors
import socket
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from camel_deep.sandbox.job import (
    CONFINED_ENVIRONMENT,
    KILLED,
    SYSTEM_PATH,
    WORKSPACE,
    Capture,
    Job,
    Outcome,
    SandboxError,
)
from camel_deep.sandbox.process import POLL_SECONDS

if TYPE_CHECKING:
    from docker import APIClient

DEFAULT_IMAGE = "camel-deep-sandbox:minimal"
INSTALL = "install and start Docker, or name its socket in DOCKER_HOST"
LABEL = "camel-deep.sandbox"
_FRAME = struct.Struct(">BxxxI")
_STREAMS = {1: "stdout", 2: "stderr"}
_API_SECONDS = 60
_WRITABLE = ("workspace", "tmp", "dev", "proc")


def connect() -> APIClient:
    """Reach the daemon that DOCKER_HOST names, or else the usual one. Raises `SandboxError`."""
    address = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    if not address.startswith("unix://"):
        raise SandboxError(
            "DOCKER_HOST is not a unix:// socket, and another machine cannot mount the workspace: "
            "name a daemon on this one"
        )
    if not os.path.exists(address.removeprefix("unix://")):
        raise SandboxError(f"there is no Docker socket at {address}: {INSTALL}")
    import docker

    try:
        return docker.APIClient(address, version="auto", timeout=_API_SECONDS)
    except (docker.errors.DockerException, OSError) as error:
        help = "check that it runs, and that you may use its socket"
        raise SandboxError(f"Docker does not answer at {address} ({type(error).__name__}): {help}") from None


@contextmanager
def explained() -> Iterator[None]:
    """Restate whatever the SDK raises."""
    from docker.errors import DockerException

    try:
        yield
    except (DockerException, OSError) as error:
        raise SandboxError(f"Docker failed: {getattr(error, 'explanation', None) or error}") from None


class Docker:
    """Raises `SandboxError` if there is no daemon, or it lacks the image. Nothing is ever pulled."""

    def __init__(self, image: str | None, cleanup: ExitStack) -> None:
        self._api: Any  # The SDK's stubs leave out much of the low-level client.
        self._api = cleanup.enter_context(closing(connect()))
        from docker.errors import NotFound

        name = image or DEFAULT_IMAGE
        with explained():
            try:
                found = self._api.inspect_image(name)
            except NotFound:
                ours = name.startswith("camel-deep-sandbox:")
                help = (
                    f"run `camel-deep sandbox build {name.partition(':')[2]}`" if ours else "pull or build it"
                )
                raise SandboxError(f"Docker has no image {name}: {help}") from None
            info = self._api.info()
        # Docker only warns of a limit that it cannot apply.
        if missing := [key for key in ("MemoryLimit", "PidsLimit", "CpuCfsQuota") if not info.get(key)]:
            help = "enable those cgroup controllers, or use bubblewrap"
            raise SandboxError(f"Docker cannot apply limits here ({', '.join(missing)}): {help}")
        self._image = found["Id"]
        search = _search_path((found.get("Config") or {}).get("Env") or [])
        self._environment = CONFINED_ENVIRONMENT | {"PATH": search}
        self._processors = info["NCPU"]
        self._supervisor = Path(__file__).with_name("supervisor.py").read_text(encoding="utf-8")

    def run(self, job: Job) -> Outcome:
        # With a name chosen here, it can be removed even if Ctrl-C comes before Docker's reply.
        name = f"camel-deep-{os.urandom(8).hex()}"
        with ExitStack() as stack:
            masks = stack.enter_context(_masks(job))
            stack.callback(self._remove, name)
            with explained():
                self._api.create_container_from_config(self._configuration(job, masks), name)
                wanted = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                attached = stack.enter_context(closing(self._api.attach_socket(name, wanted)))
                stack.callback(attached._response.close)
                channel = stack.enter_context(closing(attached._sock))
                self._api.start(name)
                # The container removes itself, so its exit code is asked for while it awaits the command.
                url = f"{self._api.base_url}/v{self._api.api_version}/containers/{name}/wait"
                ending = self._api.post(
                    url, {}, params={"condition": "removed"}, stream=True, timeout=_API_SECONDS
                )
                stack.enter_context(ending)
                capture = Capture(job)
                if not _pump(channel, job, capture):
                    return capture.outcome(KILLED, None if capture.is_answered else "seconds")
                if not ending.ok:
                    said = capture.outcome(0).stderr.decode(errors="replace")[-500:]
                    raise SandboxError(f"the container ended at once: {said}\nhelp: the image needs Python 3")
                return capture.outcome(int(ending.json()["StatusCode"]))

    def _remove(self, name: str) -> None:
        from docker.errors import APIError, NotFound

        with explained(), suppress(NotFound):
            try:
                self._api.remove_container(name, v=True, force=True)
            except APIError as error:
                if error.status_code != 409:  # Its own removal is under way.
                    raise
                self._api.wait(name, timeout=_API_SECONDS, condition="removed")

    def _configuration(self, job: Job, masks: dict[bool, str]) -> dict[str, Any]:
        limits = job.limits
        memory = limits.memory_mb * 2**20
        sizes = {"fsize": limits.file_mb * 2**20, "core": 0}
        mounts = {
            path: {
                "Type": "bind",
                "Source": masks[is_folder] if mode == "hidden" else _as_text(job.on_host(bind)),
                "Target": _as_text(WORKSPACE + path.rstrip("/")),
                "ReadOnly": mode != "rw",
                "BindOptions": {"NonRecursive": True},
            }
            for bind in job.binds
            for path, mode, is_folder in [bind]
        }
        return {
            "Image": self._image,
            "Entrypoint": ["python3", "-I", "-S", "-c", self._supervisor],
            "Cmd": [],
            "User": f"{job.user.uid}:{job.user.gid}",
            "Hostname": "sandbox",
            "WorkingDir": WORKSPACE,
            "Env": [f"{name}={value}" for name, value in self._environment.items()],
            "Labels": {LABEL: str(os.getpid())},
            "Healthcheck": {"Test": ["NONE"]},
            **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
            "HostConfig": {
                "AutoRemove": True,
                "Init": False,
                "NetworkMode": "none",
                "IpcMode": "private",
                "ReadonlyRootfs": True,
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges"],
                "Memory": memory,
                "MemorySwap": memory,
                "PidsLimit": limits.processes,
                "NanoCpus": min(limits.cpus, self._processors) * 10**9,
                "Ulimits": [{"Name": name, "Soft": size, "Hard": size} for name, size in sizes.items()],
                "Tmpfs": {"/tmp": f"rw,exec,nosuid,nodev,uid={job.user.uid},size={memory // 4}"},
                "ShmSize": memory // 4,
                "Mounts": list(mounts.values()),
                "LogConfig": {"Type": "none"},
            },
        }


def _search_path(variables: list[str]) -> str:
    """Keep the image's PATH, less the folders in which a command's file could pose as a program."""
    given = next((each[5:] for each in reversed(variables) if each.startswith("PATH=")), SYSTEM_PATH)
    folders = [os.path.normpath("/" + each.lstrip("/")) for each in given.split(":") if each.startswith("/")]
    return ":".join(f for f in folders if f.split("/")[1] not in _WRITABLE) or SYSTEM_PATH


def _as_text(path: str) -> str:
    """Docker would put a mask on another name than the one that was meant."""
    try:
        return os.fsencode(path).decode()
    except UnicodeDecodeError:
        raise SandboxError("a path that must be mounted or masked is not UTF-8: rename it") from None


@contextmanager
def _masks(job: Job) -> Iterator[dict[bool, str]]:
    """Give an empty folder, and a file that nobody can open."""
    if all(bind.mode != "hidden" for bind in job.binds):
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="camel-deep-masks-") as folder:
        Path(folder, "folder").mkdir()
        Path(folder, "folder").chmod(0o555)
        Path(folder, "file").touch(0)
        yield {True: f"{folder}/folder", False: f"{folder}/file"}


def _pump(channel: socket.socket, job: Job, capture: Capture) -> bool:
    """Send the command and collect its output. Say whether it came to its own end."""
    argv = b"\0".join(word.encode("utf-8", "surrogateescape") for word in job.argv)
    unsent = memoryview(b"%d %d %d\n%b%b" % (len(argv), len(job.input), bool(job.answered), argv, job.input))
    received = bytearray()
    deadline = time.monotonic() + job.limits.seconds
    channel.setblocking(False)
    with selectors.DefaultSelector() as selector:
        selector.register(channel, selectors.EVENT_READ | selectors.EVENT_WRITE)
        while time.monotonic() < deadline and not capture.is_answered:
            job.check_cancelled()
            for _, events in selector.select(POLL_SECONDS):
                if events & selectors.EVENT_READ:
                    if not (data := channel.recv(1 << 18)):
                        return True
                    received += data
                    _unframe(received, capture)
                elif not (unsent := unsent[channel.send(unsent[:65_536]) :]):
                    selector.modify(channel, selectors.EVENT_READ)
    return False


def _unframe(received: bytearray, capture: Capture) -> None:
    while len(received) >= _FRAME.size:
        stream, size = _FRAME.unpack_from(received)
        if len(received) < (end := _FRAME.size + size):
            return
        capture.add(_STREAMS.get(stream, "stderr"), bytes(received[_FRAME.size : end]))
        del received[:end]
