"""What the file tools refuse even where the rules allow it: protected paths, and the rule on stores."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from camel_deep.labels import Label, Trust, join, join_all
from camel_deep.paths import fold_path
from camel_deep.policy import Policy
from camel_deep.policy.region import Region
from camel_deep.state import cache_dir, default_state_dir, supplied_key_paths
from camel_deep.text import printable
from camel_deep.tools.base import Refusal, ToolRun
from camel_deep.tools.files.backend import Backend, Kind, below, is_reserved, parents
from camel_deep.tools.files.encoding import is_encodable
from camel_deep.tools.files.sources import Sources

SEE_NAMES = ("read_file", "ls", "glob", "grep", "write_file", "edit_file", "delete_file")
"""Any of these can tell whether a file exists, so each one's label must cover what decided that."""


class Guard:
    """Judges the calls to one backend."""

    def __init__(self, backend: Backend, protected: Iterable[Path]) -> None:
        self._backend = backend
        self._read_only: list[str] = []
        self._sealed: list[str] = []
        for path in (*map(Path, protected), *backend.state_dirs(), default_state_dir(), cache_dir()):
            (self._read_only if path.is_file() else self._sealed).extend(self._locate(path))
        for path in supplied_key_paths():
            self._sealed.extend(self._locate(path))
        for path in backend.read_only_files():
            self._read_only += self._locate(path)

    def is_sealed(self, path: str) -> bool:
        """Say whether `path` is the runtime's own, so that no tool may even see it."""
        if is_reserved(path):
            return True
        folded = fold_path(path)
        return any(below(folded, folder) for folder in self._sealed)

    def check_read(self, run: ToolRun) -> Refusal | None:
        """Refuse to read the state directory or a label marker."""
        return self.check_protected(run, run.arguments["path"], run.parts["path"].label, writes=False)

    def check_write(self, run: ToolRun) -> Refusal | None:
        """Refuse to change a protected path, or one whose label would not show that it was changed."""
        path, deciding = run.arguments["path"], run.parts["path"].label
        if refusal := self.check_protected(run, path, deciding, writes=True):
            return refusal
        creates = run.request.tool.name == "write_file"
        if creates:
            deciding = join(deciding, run.parts["overwrite"].label.selected)
            if not is_encodable(run.arguments["content"]):
                deciding = join(deciding, run.parts["content"].label.selected)
        return self.check_store(run, path, deciding, creates=creates)

    def check_protected(self, run: ToolRun, path: str, label: Label, *, writes: bool) -> Refusal | None:
        """Refuse a sealed path, and with `writes` a read-only one. `label` is that of the path's argument."""
        if self.is_sealed(path):
            problem = "{} is camel-deep's own state, which no tool may read or change"
            return refusal_for(run, problem, "use another path", label, path)
        if writes:
            policy = [place for file in run.policy._files for place in self._locate(file)]
            if any(below(fold_path(path), file) for file in (*self._read_only, *policy)):
                problem = "{} is the policy or another protected file, which no tool may change"
                return refusal_for(run, problem, "use another path", label, path)
        return None

    def _locate(self, host_path: Path) -> list[str]:
        return [fold_path(path) for path in self._backend.locate(host_path)]

    def check_store(self, run: ToolRun, path: str, deciding: Label, *, creates: bool) -> Refusal | None:
        """A write that did not happen is information too, and only the path's own label can carry that."""
        sources = Sources(run)
        deciding = join(run.conditions, deciding)
        if refusal := _uncovered(run, sources, path, "{}", deciding):
            return refusal
        for folder in parents(path) if creates else ():
            try:
                kind = self._backend.kind(folder)
            except OSError:
                return None  # The write will fail in the same way, whatever a plan did before.
            if kind is Kind.FOLDER:
                continue
            own = sources.of_path(folder)
            if kind is None:
                refusal = _uncovered(run, sources, folder, "the new folder {}", deciding)
            else:
                refusal = _uncovered(run, sources, path, "{}, which lies under a file,", own.selected)
            if refusal:
                return refusal._replace(decided=join_all([refusal.decided, deciding, own]))
        return None


def tools_seeing_names(policy: Policy) -> tuple[str, ...]:
    """Name the tools that can tell whether a file was written."""
    notes = policy._document.tools.items()
    return (*SEE_NAMES, *(name for name, note in notes if note.paths and note.effect == "read"))


def _uncovered(run: ToolRun, sources: Sources, path: str, subject: str, deciding: Label) -> Refusal | None:
    for tool in tools_seeing_names(run.policy):
        label = sources.of_region_for(tool, Region.only(path))
        if label.covers(deciding):
            continue
        gaps, fixes = [], []
        if label.trust < deciding.trust:
            gaps.append("is trusted")
            fixes.append("is not trusted")
        if missing := ", ".join(sorted(deciding.classes - label.classes)):
            gaps.append(f"is not labelled {missing}")
            fixes.append(f"is labelled {missing}")
        if not Label.make(Trust.TRUSTED, (), label.readers).covers(
            Label.make(Trust.TRUSTED, (), deciding.readers)
        ):
            gaps.append("has more readers")
            fixes.append("has no more readers than that data")
        seen_by = "" if tool == "read_file" else f" for {tool}"
        problem = (
            f"{subject} {' and '.join(gaps)}{seen_by}, unlike the data that decided this call or its path"
        )
        fix = (
            f"write to a path whose [[source]] {' and '.join(fixes)}, "
            "or make the call in every case and to a fixed path"
        )
        return refusal_for(run, problem, fix, deciding, path, with_origins=True)
    return None


def refusal_for(
    run: ToolRun, problem: str, fix: str, decided: Label, path: str, *, with_origins: bool = False
) -> Refusal:
    """`problem` has `{}` for the path, which only the person's copy names."""

    def copy(place: str, *, places: bool) -> str:
        origins = dict.fromkeys(
            origin.tool
            + (f" of {origin.place!r}" if places and origin.place else "")
            + (f" on line {origin.line}" if origin.line else "")
            for origin in (decided.origins if with_origins else ())
        )
        came_from = f"\nThat data came from {', '.join(origins)}." if origins else ""
        text = (
            f"{run.request.tool.name} is denied: {problem.replace('{}', place, 1)}.{came_from}\nhelp: {fix}"
        )
        return printable(text)

    return Refusal(copy(repr(path), places=True), copy("its path", places=False), decided)
