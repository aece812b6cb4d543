"""`execute` and `run_python`. A planner reads their descriptions, so each is short."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from camel_deep.labels import CLEAN, Label, Labeled, Part, Trust, join, join_all
from camel_deep.paths import canonical_host
from camel_deep.policy import REQUIRED, Request, ToolFacts
from camel_deep.policy.match import argument_of, whole_label
from camel_deep.policy.mounts import mounted_label, mounts_of, restriction, writable_floors
from camel_deep.policy.sandbox import SHELL_TOOLS, CommandLimits, Mount, Sandbox, argument_list
from camel_deep.sandbox.choice import backend_name, open_backend
from camel_deep.sandbox.heimdall import PYTHON, SHELL, RemoteHeimdall
from camel_deep.sandbox.job import Job, Outcome, Runner, SandboxError
from camel_deep.tools.base import Refusal, Tool, ToolRun, Workbench
from camel_deep.tools.files import DiskBackend
from camel_deep.tools.files.guard import refusal_for
from camel_deep.tools.mounts.handover import SET_ASIDE, Handover, command_user
from camel_deep.tools.mounts.restrictions import Restrictions, protected_paths
from camel_deep.tools.mounts.view import View

_MOST_WORD_BYTES = 131_071
_MOST_COMMAND_BYTES = 1_000_000
_RESULT = "Gives .stdout, .stderr and .exit_code, and raises nothing if it fails."
_TOOLS = (
    ("execute", "command", str | list[str], "Run a shell line, or a list of a program and its arguments"),
    ("run_python", "code", str, "Run a Python program"),
)


@dataclass(frozen=True)
class CommandResult:
    """How a command ended."""

    stdout: str
    stderr: str
    exit_code: int


def shell_tools(bench: Workbench, execution: Any) -> list[Tool]:
    """Nothing starts until the first call. Raises ValueError if `execution` would loosen the policy."""
    shell = _Shell(bench, execution)
    tools = []
    for name, argument, kind, words in _TOOLS:
        parameter = inspect.Parameter(argument, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=kind)
        tools.append(
            Tool(
                name=name,
                description=f"{words}, in the workspace's root: write /a.txt as a.txt. {_RESULT}",
                signature=inspect.Signature([parameter], return_annotation=CommandResult),
                facts=ToolFacts(name, {argument: REQUIRED}, "write"),
                run=shell.run,
                precheck=shell.check,
                widen=shell.widen,
            )
        )
    return tools


class _Shell:
    def __init__(self, bench: Workbench, execution: Any) -> None:
        self._bench = bench
        self._document = document = bench.policy._document
        self._sandbox = sandbox = document.sandbox or Sandbox()
        self._backend = backend_name(sandbox, execution)
        self._mounts = mounts_of(document, bench.agent)
        self._programs = {name for rule in document.rules for name in rule.programs or ()}
        self._host = canonical_host(sandbox.heimdall_url) if sandbox.heimdall_url else None
        if self._programs and self._backend == "heimdall":
            raise ValueError(
                "a rule has programs, but Heimdall runs everything in a shell: use docker or bubblewrap"
            )
        if self._host and self._mounts:
            raise ValueError(f"a server at heimdall_url cannot see mounts: remove those of {bench.agent}")
        if self._backend == "local":
            self._mounts = (Mount("/", False),)  # For the label alone: on the host nothing is held back.
        disks = [bench.backend.disk_holding(path) for path, _ in self._mounts] if bench.backend else []
        self._disk = disks[0] if disks and all(disks) else None
        self._runner: Runner | None = None

    def widen(self, request: Request, line: int) -> Request:
        """All that is mounted flows into the call."""
        tool, agent, request = request.tool.name, self._bench.agent, self._split(request)
        if self._host is not None:
            conditions = join_all([request.conditions, *self._remote_labels(line)])
            return request._replace(conditions=conditions, hosts=(self._host,))
        # A deny on writing makes a mount read-only, and does not stop the call.
        locks = [
            r.paths
            for r in self._document.rules
            if restriction(r, tool, agent) == "read-only" and r.kind == "deny"
        ]
        paths = tuple(p for p, _ in self._mounts if not any(lock and lock.may_have(p) for lock in locks))
        held = mounted_label(self._document, self._mounts, tool, agent, line)
        request = request._replace(conditions=join(request.conditions, held), paths=paths)
        return request._replace(conditions=join(request.conditions, self._stored(request).computed))

    def _split(self, request: Request) -> Request:
        """Make a line of plain words the list that `programs` takes, so that it is judged and run as one."""
        command = request.arguments.get("command")
        words = argument_list(command.value) if command and isinstance(command.value, str) else None
        if not (command and words and words[0] in self._programs):
            return request
        # A condition on a list sees each element, so one that was written for the line would miss it.
        rules = (rule for rule in self._document.rules if rule.selects(request.tool, self._bench.agent))
        if any((argument := argument_of(rule, "command")) and argument.tests_value for rule in rules):
            return request
        return request._replace(arguments={"command": Part(list(words), command.label)})

    def _stored(self, request: Request) -> Label:
        if self._disk is None:
            return CLEAN
        if self._backend == "local":
            return self._disk.stored_label("/")
        if not any(self._disk.stricter_than(request.conditions)):
            return CLEAN
        view = View(self._disk, self._mounts, self._restrictions(request, self._disk), request.conditions)
        with suppress(OSError):  # The call looks again before it runs, and fails there with the right label.
            view.scan()
        return view.label

    def _restrictions(self, request: Request, disk: DiskBackend) -> Restrictions:
        protected = protected_paths(self._bench.backend, self._bench.protected)
        request = request._replace(agent=self._bench.agent)
        return Restrictions(self._bench.policy, request, self._mounts, disk, protected)

    def _remote_labels(self, line: int) -> list[Label]:
        """A remote server keeps its files from one call to the next, so it is a store with a fixed label."""
        origins = (self._bench.policy._origin(tool, line, None, host=self._host) for tool in SHELL_TOOLS)
        return [Label.of(origin).untrusted for origin in origins]

    def check(self, run: ToolRun) -> Refusal | None:
        """Refuse a call that could leave its data under a weaker label."""
        label = whole_label(run.request).untrusted
        for floor in self._remote_labels(run.line) if self._host else ():
            if not floor.covers(label):
                problem = "the Heimdall server keeps what it is given, and its results lack this call's label"
                fix = "give execute and run_python a [[source]] with these classes and readers"
                return refusal_for(run, problem, fix, label, "", with_origins=True)
        for mount, floor in writable_floors(
            self._document, self._mounts, run.request.tool.name, self._bench.agent
        ):
            if not floor.covers(label):
                problem = (
                    f"a command can write anywhere in an rw mount, and a file under {{}} {_gap(floor, label)}"
                )
                fix = (
                    'make the mount, or its trusted part, "ro"; mount less; '
                    "or give all of it a [[source]] that covers the call"
                )
                return refusal_for(run, problem, fix, label, mount.path, with_origins=True)
        return None

    def run(self, run: ToolRun) -> Labeled:
        """The gate adds the call's label. `Labeled` keeps the result untrusted, whatever a source says."""
        try:
            return Labeled(self._run(run))
        except Exception as error:
            vars(error)["_untrusted"] = Labeled(None)  # A command may have had a part in it.
            raise

    def _run(self, run: ToolRun) -> CommandResult:
        job = self._job(run)
        if self._mounts and self._disk is None and self._backend != "local":
            raise SandboxError(
                "the mounts are not in a folder on disk, so a command cannot see them\n"
                "help: pass backend=DiskBackend(folder); a CompositeBackend must route no part of a mount"
            )
        runner = self._runner = self._runner or self._open()
        if self._disk is None or self._backend == "local":
            return _result(runner.run(job), job.limits)
        known = whole_label(run.request)
        handover = Handover(self._disk, self._mounts, self._restrictions(run.request, self._disk))

        def check() -> None:
            job.check_cancelled()
            handover.check_turn()

        try:
            with handover.held(known, job.check_cancelled) as stored:
                if not known.covers(stored):
                    raise SandboxError(
                        "a mounted file's label changed after the call was checked: call again"
                    )
                outcome = runner.run(replace(job, binds=handover.binds, check_cancelled=check))
        except OSError as error:
            raise SandboxError(f"the mounts cannot be used: {error.strerror}") from None
        return _result(outcome, job.limits, handover.set_aside)

    def _job(self, run: ToolRun) -> Job:
        given = {name: part.value for name, part in run.request.arguments.items()}
        command, code = given.get("command", PYTHON), given.get("code", "")
        argv = (*SHELL, command) if isinstance(command, str) else tuple(command)
        try:
            sizes, source = [len(word.encode("utf-8", "surrogateescape")) for word in argv], code.encode()
        except UnicodeEncodeError:
            raise ValueError("the command or code holds a lone surrogate, which is not text") from None
        if not argv or not argv[0] or any("\0" in word for word in argv):
            raise ValueError("command must start with a program, and cannot hold a NUL character")
        if max(sizes) > _MOST_WORD_BYTES or sum(sizes) + 9 * len(sizes) > _MOST_COMMAND_BYTES:
            raise ValueError("command is too long for the system: put the data in a file, or use run_python")
        backend = self._bench.backend
        secret = [*protected_paths(backend, self._bench.protected), *(backend.roots() if backend else ())]
        return Job(
            argv,
            self._sandbox.limits,
            command_user(self._disk),
            self._bench.check_cancelled,
            source,
            root=str(self._disk.root) if self._disk else None,
            secret=tuple(dict.fromkeys(str(path.resolve()) for path in secret)),
        )

    def _open(self) -> Runner:
        if (url := self._sandbox.heimdall_url) is not None:
            return RemoteHeimdall(partial(_call_remote, url))
        with ExitStack() as opened:
            runner = open_backend(self._backend, self._sandbox, opened)
            self._bench.cleanup.enter_context(opened.pop_all())
        return runner


def _call_remote(url: str, tool: str, arguments: dict[str, str], job: Job) -> dict[str, Any]:
    from camel_deep.tools.mcp.client import Client, McpTimeout, Remote

    server = Remote(url, transport="sse" if url.rstrip("/").endswith("/sse") else "http")
    try:
        client = Client(server, check_cancelled=job.check_cancelled)
    except McpTimeout:
        raise SandboxError("the server at heimdall_url does not answer: check that it runs") from None
    with client:
        reply = client.call(tool, arguments, timeout=job.limits.seconds)
    return {"content": reply.content, "structuredContent": reply.structured, "isError": reply.is_error}


def _gap(floor: Label, label: Label) -> str:
    if floor.trust is not Trust.UNTRUSTED:
        return "is trusted"
    if missing := sorted(label.classes - floor.classes):
        return f"is not labelled {', '.join(missing)}"
    return "has more readers than the call's data"


def _result(outcome: Outcome, limits: CommandLimits, set_aside: Sequence[str] = ()) -> CommandResult:
    texts = {name: getattr(outcome, name).decode(errors="replace") for name in ("stdout", "stderr")}
    notes = [
        (name, f"output was cut at {limits.output_kb:,} kB ([sandbox] output_kb)") for name in outcome.cut
    ]
    if outcome.stopped == "seconds":
        notes.append(("stderr", f"timed out after {limits.seconds:,} s ([sandbox] seconds)"))
    elif outcome.stopped == "memory_mb":
        notes.append(("stderr", f"killed for using over {limits.memory_mb:,} MB ([sandbox] memory_mb)"))
    if set_aside:
        more = f" and {len(set_aside) - 1:,} more" if len(set_aside) > 1 else ""
        notes.append(("stderr", f"the policy denies {set_aside[0]!r}{more}: renamed to {SET_ASIDE}*"))
    for name, note in notes:
        start = "\n" if texts[name] and not texts[name].endswith("\n") else ""
        texts[name] += f"{start}[camel-deep: {note}]\n"
    return CommandResult(texts["stdout"], texts["stderr"], outcome.exit_code)
