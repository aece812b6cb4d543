"""The files that a call to a host tool names, under `[tool.NAME] paths`.

Nothing says which of its paths such a tool reads and which it changes, so a tool with
`effect = "write"` is taken to do both to each.
"""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

from camel_deep.labels import CLEAN, Label, Part, join, join_all
from camel_deep.policy import Policy, Request, ToolFacts
from camel_deep.policy.conditions import elements
from camel_deep.policy.match import whole_label
from camel_deep.policy.mounts import claim_of, mounted_label, mounts_of
from camel_deep.policy.region import Region
from camel_deep.policy.sandbox import Mount
from camel_deep.policy.schema import PRIVATE, Source
from camel_deep.policy.sources import Claim
from camel_deep.tools.base import Refusal, ToolRun
from camel_deep.tools.files.backend import Backend, Kind, below, child, failure, parents
from camel_deep.tools.files.guard import SEE_NAMES, Guard, refusal_for
from camel_deep.tools.files.memory import MemoryBackend
from camel_deep.tools.files.sources import Sources


class NamedFiles:
    """Gives host tools the file tools' protections. With no backend, labels last for the run."""

    def __init__(
        self, policy: Policy, backend: Backend | None, protected: Iterable[Path], tools: Iterable[ToolFacts]
    ) -> None:
        self._policy = policy
        self._backend = MemoryBackend() if backend is None else backend
        self._held: dict[int, ExitStack] = {}
        """What keeps commands away from the paths of each call that is running."""
        self._guard = Guard(self._backend, protected)
        self._readers = [*SEE_NAMES, *(tool.name for tool in tools if tool.effect == "read")]
        self._mounts = {mounts_of(policy._document, agent) for agent in policy._document.team.members()}

    def carrying(self, request: Request, line: int) -> Request:
        """Add to each path argument of a write the label of what its files hold."""
        if request.tool.effect != "write":
            return request
        return _joined(self._as_stated(request, line), lambda path: self._unless_public(request, path, line))

    def _as_stated(self, request: Request, line: int) -> Request:
        return _joined(
            request, lambda path: join(self._holds(request, path, line), self._declared(request, path, line))
        )

    def _given(self, run: ToolRun) -> Label:
        """Label a write without its paths' default class, so that the source of a copy stays public."""
        passed = run.request._replace(arguments=dict(run.parts))
        return whole_label(self._as_stated(passed, run.line)).computed

    def check(self, run: ToolRun) -> Refusal | None:
        """Refuse a protected path, a link, and a write whose label could not be kept."""
        writes = run.request.tool.effect == "write"
        for name, path in _named(run.request):
            label = run.parts[name].label
            refusal = self._guard.check_protected(run, path, label, writes=writes)
            refusal = refusal or self._check_plain(run, path, label)
            if writes:
                refusal = refusal or self._guard.check_store(run, path, label, creates=True)
                refusal = refusal or self._check_folder(run, path)
            if refusal:
                return refusal
        return None

    def before(self, run: ToolRun) -> Request:
        """Store a write's label wherever it would be lost. Return the request that labels the outcome."""
        request, writes = run.request, run.request.tool.effect == "write"
        with ExitStack() as held:
            for path in request.paths:
                if writes or self._is_open_to_commands(path):
                    label = self._written(run, path) if writes else self._holds(request, path, run.line)
                    held.enter_context(self._backend.between_commands(path, label))
            if any(map(self._special_in, request.paths)):
                raise failure(errno.EAGAIN, "A path became a link or a pipe after the call was checked")
            stored = join_all(self._holds(request, path, run.line) for path in request.paths)
            if writes and not whole_label(request).covers(stored):
                raise failure(errno.EAGAIN, "A file's label changed after the call was checked: call again")
            if writes:
                self._expect(run, request.paths)
            self._held[run.call] = held.pop_all()
        return _having_read(request, stored)

    def recall(self, run: ToolRun) -> None:
        """For a write that an earlier process made: store its label again, if that went with the process."""
        if run.request.tool.effect == "write":
            self._expect(run, [path for path in run.request.paths if not self._backend.keeps_labels(path)])

    def _expect(self, run: ToolRun, paths: Iterable[str]) -> None:
        if files := [path for path in paths if not self._is_folder(path)]:
            given = self._given(run)
            for path in files:
                self._keep(run, path, given)

    def after(self, run: ToolRun, request: Request) -> Request:
        """Catch up with what changed while the tool ran. `request` is what `before` returned."""
        with self._held.pop(run.call):
            if request.tool.effect == "read":
                return _having_read(request, join_all(map(self._stored, request.paths)))
            for path in request.paths:
                if self._is_folder(path) and not self._all_cover(run, path):
                    # The tool has just made this folder. A file's own row follows it if it is renamed.
                    written = self._written(run, path)
                    files = (file for file, kind in self._inside(path) if kind is Kind.FILE)
                    for made in (path, *files):
                        self._backend.expect(made, written, written)
        return request

    def _stored(self, path: str) -> Label:
        return CLEAN if self._guard.is_sealed(path) else self._backend.stored_label(path)

    def _holds(self, request: Request, path: str, line: int) -> Label:
        """A command stores no label. Only the source that `read_file` would use covers what it left."""
        stored = self._stored(path)
        if not self._is_open_to_commands(path):
            return stored
        return join(stored, self._as_read(request, path, line))

    def _as_read(self, request: Request, path: str, line: int) -> Label:
        tool = request.tool.name
        if self._is_folder(path):
            return mounted_label(self._policy._document, [Mount(path, False)], tool, request.agent, line)
        return Label.of(self._policy._origin("read_file", line, None, path)._replace(tool=tool))

    def _unless_public(self, request: Request, path: str, line: int) -> Label:
        """A tool can send a file that no source speaks of, or tell whether it exists."""
        if PRIVATE not in self._as_read(request, path, line).classes:
            return CLEAN
        return Label.of(Claim(trusted=True).origin(request.tool.name, line, None, path))

    def _is_open_to_commands(self, path: str) -> bool:
        for mounts in self._mounts:
            innermost = [mount for mount in mounts if below(path, mount.path)][-1:]
            inside = [mount for mount in mounts if below(mount.path, path)]
            if any(mount.writable for mount in innermost + inside):
                return True
        return False

    def _special_in(self, path: str) -> str | None:
        """Return a link, pipe or device that `path` is, goes through, or holds in an `rw` mount."""
        steps = [(step, self._backend.kind(step)) for step in (*parents(path), path)]
        inside = self._inside(path, self._is_open_to_commands) if steps[-1][1] is Kind.FOLDER else ()
        return next((step for step, kind in chain(steps, inside) if kind is Kind.OTHER), None)

    def _check_plain(self, run: ToolRun, path: str, label: Label) -> Refusal | None:
        """The tool would act on a file that was not checked, and a command can make a link to any."""
        with suppress(OSError):  # The call looks again before it runs, and fails there.
            if special := self._special_in(path):
                seen = Sources(run).of_region_for("read_file", Region.only(special))
                problem, fix = (
                    "{} is a symbolic link or a special file, or lies under one",
                    "name the file itself",
                )
                if special != path and below(special, path):
                    seen = join(seen, self._holds(run.request, path, run.line))
                    problem = "{} holds a symbolic link or a special file where a command can write"
                    fix = "name a file or a narrower folder, or remove the link"
                return refusal_for(run, problem, fix, join(label, seen), path)
        return None

    def _is_folder(self, path: str) -> bool:
        return self._backend.kind(path) is Kind.FOLDER

    def _declared(self, request: Request, path: str, line: int) -> Label:
        """Return the classes and readers that sources state for a path, and none of the defaults."""
        folder = Region.of(path, "**") if self._is_folder(path) else None
        total = Claim()
        for source in self._policy._document.sources:
            if source.hosts is not None and not any(map(source.hosts.has, request.hosts)):
                continue
            if _speaks_of(source, path, folder):
                total = total.merged(claim_of(source))
        stated = total._replace(trusted=True, public=total.public is not False)
        origin = stated.origin(request.tool.name, line, None, path)
        return Label.of(origin) if origin.classes or origin.readers is not None else CLEAN

    def _written(self, run: ToolRun, path: str) -> Label:
        """Label what the tool may put at `path`: its arguments, and the places that other ones name."""
        request, sources = run.request, Sources(run)
        labels = [whole_label(request)]
        own = {name for name, named in _named(request) if below(path, named)}
        for name, other in _named(request):
            if name not in own:
                region = Region.of(other, "**") if self._is_folder(other) else Region.only(other)
                labels.append(sources.of_region_for("read_file", region))
        for host in request.hosts:
            labels.append(Label.of(run.policy._origin(request.tool.name, run.line, run.call, host=host)))
        return join_all(labels).computed

    def _keep(self, run: ToolRun, path: str, given: Label) -> None:
        sources = Sources(run)
        own = [sources.of_region_for(tool, Region.only(path)) for tool in self._readers]
        call, written = (
            CLEAN if all(source.covers(label) for source in own) else label
            for label in (given, self._written(run, path))
        )
        if self._backend.kind(path) is None and not self._all_cover(run, path):
            written = self._written(run, path)  # It may become a folder, with other sources inside.
        # A source's default trust does not flow into the next write that names the path, so it keeps nothing.
        written = join(written, given)
        if not CLEAN.covers(written):
            unchanged = call if self._backend.keeps_labels(path) else given
            self._backend.expect(path, unchanged, written)

    def _all_cover(self, run: ToolRun, folder: str) -> bool:
        label, sources, region = self._written(run, folder), Sources(run), Region.of(folder, "**")
        return all(sources.least_in(tool, region).covers(label) for tool in self._readers)

    def _check_folder(self, run: ToolRun, path: str) -> Refusal | None:
        if not self._is_folder(path) or self._all_cover(run, path):
            return None
        problem = "{} is a folder, and not every path in it has a [[source]] label that covers this call"
        fix = 'name a file or a narrower folder; if the tool only reads, give it effect = "read"'
        return refusal_for(run, problem, fix, self._written(run, path), path, with_origins=True)

    def _inside(self, top: str, wanted: Callable[[str], bool] = bool) -> Iterator[tuple[str, Kind]]:
        waiting = [top] if wanted(top) else []
        while waiting:
            folder = waiting.pop()
            for entry in self._backend.entries(folder):
                if wanted(path := child(folder, entry.name)) and not self._guard.is_sealed(path):
                    yield path, entry.kind
                    waiting += [path] if entry.kind is Kind.FOLDER else []


def _joined(request: Request, label_of: Callable[[str], Label]) -> Request:
    arguments = dict(request.arguments)
    for name, path in _named(request):
        value, label = arguments[name]
        arguments[name] = Part(value, join(label, label_of(path)))
    return request._replace(arguments=arguments)


def _having_read(request: Request, stored: Label) -> Request:
    return request._replace(conditions=join(request.conditions, stored.computed))


def _named(request: Request) -> Iterator[tuple[str, str]]:
    """Yield each path with the name of its argument. A call with an unusable path has none."""
    for name in request.tool.paths if request.paths else ():
        if name in request.arguments:
            yield from ((name, path) for path in elements(request.arguments[name].value) if type(path) is str)


def _speaks_of(source: Source, path: str, folder: Region | None) -> bool:
    if source.paths is None:
        return source.fields is None and (source.tools is None or source.tools.has("read_file"))
    if source.paths.may_have(path):
        return True
    return any(below(p, path) or (folder and folder.may_meet(p)) for p in source.paths.include)
