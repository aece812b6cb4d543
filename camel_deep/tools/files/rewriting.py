"""Makes the tools that keep something in one file: `edit_lines`, `remember` and the todo tools.

Each is bound by all that binds the plain file tools, though a policy may name only those.
"""

from __future__ import annotations

import errno
import inspect
import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from camel_deep.labels import CLEAN, Label, Part, join
from camel_deep.policy import REQUIRED, Effect, ToolFacts
from camel_deep.policy.errors import quoted
from camel_deep.policy.match import whole_label
from camel_deep.policy.stores import inherited
from camel_deep.tools.base import Refusal, Tool, ToolRun
from camel_deep.tools.files import content, encoding
from camel_deep.tools.files.backend import Backend, failure
from camel_deep.tools.files.call import Call
from camel_deep.tools.files.guard import Guard, refusal_for
from camel_deep.tools.files.sources import widen

Change = Callable[..., tuple[bytes | None, Any]]
"""Takes a file's bytes and the call's arguments. Returns the new bytes, or None to only read, and the
call's result. It has no effect, and raises ValueError for what cannot be done."""


class FileTool(NamedTuple):
    """The planner reads the docstring of `change`, and its parameters after the first."""

    change: Change
    returns: Any = None
    effect: Effect = "write"
    places: tuple[str, ...] = ()
    """The only paths that it takes, the default first. With none, `change` has a `path` parameter."""
    creates: bool = False
    """Whether a missing file counts as an empty one."""
    held: Callable[[str, bytes, Label], Label] | None = None
    """Restates the stored label of a path's present bytes."""


def make_tool(spec: FileTool, backend: Backend, guard: Guard) -> Tool:
    """Return the tool, which labels its own results."""
    parameters = list(inspect.signature(spec.change, eval_str=True).parameters.values())[1:]
    if spec.places:
        # It is an argument so that rules, records and proofs see the path as they do any other.
        only: Any = Literal[spec.places]
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter("path", keyword, default=spec.places[0], annotation=only))
    defaults = {p.name: REQUIRED if p.default is p.empty else p.default for p in parameters}
    name, worker = spec.change.__name__, _Worker(spec, backend, guard)
    return Tool(
        name=name,
        description=spec.change.__doc__ or "",
        signature=inspect.Signature(parameters, return_annotation=spec.returns),
        facts=ToolFacts(name, defaults, spec.effect, paths=("path",)),
        run=worker.run,
        labels_itself=True,
        precheck=worker.check,
    )


def text_of(data: bytes) -> str:
    """Return a file's text as `read_file` gives it."""
    stream = io.BytesIO(data)
    return "".join(encoding.pieces(stream, encoding.sniff(stream)))


def saved_like(text: str, old: bytes) -> bytes:
    """Encode `text` with the encoding and line ending of `old`."""
    data = encoding.encode_like(text, io.BytesIO(old))
    if not encoding.reads_as(data, text):
        raise ValueError("the text has control characters, so the file would no longer be text")
    return data


class _Worker(NamedTuple):
    spec: FileTool
    backend: Backend
    guard: Guard

    def check(self, run: ToolRun) -> Refusal | None:
        path, deciding, writes = run.arguments["path"], run.parts["path"].label, self.spec.effect == "write"
        stand_ins = ("write_file", "edit_file") if writes else ("read_file",)
        if rule := inherited(run.policy._document, run.request, stand_ins):
            name = run.request.tool.name
            problem = f"rule {quoted(rule.name)} restricts the file tools on {{}}, and so this tool too"
            fix = (
                "narrow that rule" if rule.kind == "deny" else f"to be asked, add {name} to that rule's tools"
            )
            return refusal_for(run, problem, fix, whole_label(run.request), path)
        if refusal := self.guard.check_protected(run, path, deciding, writes=writes):
            return refusal
        if not writes:
            return None
        if self.spec.creates and not self._could_create(run):
            deciding = whole_label(run.request).selected  # A missing file would stay so because of them.
        return self.guard.check_store(run, path, deciding, creates=self.spec.creates)

    def _could_create(self, run: ToolRun) -> bool:
        with suppress(ValueError):
            return self._apply(b"", run)[0] is not None
        return False

    def run(self, run: ToolRun) -> Part:
        call = Call(self.backend, self.guard, run)
        try:
            # The files may have changed while a person was being asked.
            if refusal := self.check(run):
                call.see(refusal.decided)
                raise failure(errno.EACCES)
            call.enter()
            read = run.policy._origin("read_file", run.line, run.call, call.at)
            source = widen(call.sources.of_path(call.at), Label.of(read._replace(tool=run.request.tool.name)))
            call.see(source)
            with self.backend.locked(call.at):
                return Part(self._rewrite(call, source), call.seen.computed)
        except Exception as error:
            raise call.failed(error) from None

    def _rewrite(self, call: Call, source: Label) -> Any:
        path, most, old, stored = call.at, call.most_bytes // 8, None, CLEAN
        try:
            with call.open(path) as (stream, stored):
                old = stream.read(most + 1)
        except FileNotFoundError:
            if not self.spec.places:
                raise
        held = self.spec.held(path, old, stored) if old and self.spec.held else stored
        label = join(held, call.inputs).computed
        try:
            if old is not None and len(old) > most:
                raise content.too_large("The file", most, "split it")
            data, result = self._apply(old or b"", call.run)
            if data is not None and (old is not None or self.spec.creates):
                name = call.run.parts["path"].label
                self.backend.write(path, data, label=label, name=name, overwrite=old is not None)
            return result
        except Exception:
            # The file is unchanged because of the arguments, so it tells of them as a change would.
            if call.writes and old is not None and not join(source, stored).covers(label):
                self.backend.tighten(path, label)
            raise

    def _apply(self, old: bytes, run: ToolRun) -> tuple[bytes | None, Any]:
        arguments = dict(run.arguments)
        if self.spec.places and arguments.pop("path") not in self.spec.places:
            raise ValueError("this tool does not take that path")
        return self.spec.change(old, **arguments)
