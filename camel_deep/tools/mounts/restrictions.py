"""The paths inside the mounts that one call may not read, or may not change."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from camel_deep.paths import fold_path
from camel_deep.policy import Policy, Request
from camel_deep.policy.match import catches, faults, whole_label
from camel_deep.policy.mounts import Restriction, fixed_path, lifts_bounds, restriction, view_bound
from camel_deep.policy.patterns import Paths
from camel_deep.policy.region import below
from camel_deep.policy.sandbox import Mount
from camel_deep.policy.schema import Rule
from camel_deep.state import cache_dir, default_state_dir, supplied_key_paths
from camel_deep.tools.files.backend import MARKER, TEMPORARY, Backend, is_reserved, virtual

_WILDCARD = re.compile(r"[*?/]|\[.*")


def protected_paths(backend: Backend | None, given: Iterable[Path]) -> dict[Path, Restriction]:
    """Return the runtime's own paths on the host. As for the file tools, a policy may be read."""
    files = [*given, *(backend.read_only_files() if backend else ())]
    found: dict[Path, Restriction] = {
        path.expanduser().absolute(): "read-only" if path.is_file() else "hidden" for path in files
    }
    sealed = [*(backend.state_dirs() if backend else ()), default_state_dir(), cache_dir()]
    return found | dict.fromkeys([*sealed, *supplied_key_paths()], "hidden")


class Restrictions:
    def __init__(
        self,
        policy: Policy,
        request: Request,
        mounts: tuple[Mount, ...],
        backend: Backend,
        protected: dict[Path, Restriction],
    ) -> None:
        tool, agent = request.tool.name, request.agent
        self._rules: list[tuple[Paths, Restriction]] = [
            (rule.paths, kind)
            for rule in policy._document.rules
            if rule.paths and (kind := restriction(rule, tool, agent)) and _applies(rule, request)
        ]
        self._granted = _granted_paths(policy, request, mounts)
        self._backend, self._protected = backend, protected
        self._own = {at: kind for path, kind in protected.items() for at in backend.locate(path)}
        patterns = [pattern for paths, _ in self._rules for pattern in paths.include]
        pieces = {max(_WILDCARD.split(text), key=len) for p in patterns for text in (fold_path(p), p)}
        pieces |= {MARKER, TEMPORARY, *map(fold_path, self._own)}
        self._pieces = pieces

    def _is_suspect(self, path: str) -> bool:
        """Most paths hold no piece of any pattern, which is quick to see."""
        return any(piece in text for text in {path, fold_path(path)} for piece in self._pieces)

    def spares(self, folder: str, names: Iterable[str]) -> bool:
        """Say whether it is plain that none of these is restricted. They are spelt as on the host."""
        start = folder.rstrip("/") + "/"
        # Joined, the paths make one long path, which holds each piece that any of them does.
        return not self._granted and not self._is_suspect(virtual(start + start.join(names)))

    def of(self, path: str) -> Restriction | None:
        """Say how one virtual path is restricted."""
        if self._granted and not all(paths.surely_has(path) for paths in self._granted):
            return "hidden"
        if not self._is_suspect(path):
            return None
        folded = fold_path(path)
        kinds = {kind for paths, kind in self._rules if paths.may_have(path)}
        kinds |= {kind for own, kind in self._own.items() if below(folded, fold_path(own))}
        return "hidden" if "hidden" in kinds or is_reserved(path) else next(iter(kinds), None)

    def fixed(self) -> list[str]:
        """Return the restricted paths that have no wildcard, whether or not they exist."""
        named = (fixed_path(pattern) for paths, _ in self._rules for pattern in paths.include)
        return sorted({path for path in (*named, *self._own) if path and self.of(path)})

    def links(self) -> Iterator[str]:
        """Yield the virtual path of each symbolic link on the way to one of the runtime's own paths."""
        waiting, seen = list(self._protected), set()
        while waiting:
            path = waiting.pop()
            for step in (path, *path.parents):
                if step.is_symlink() and (link := step.parent.resolve() / step.name) not in seen:
                    seen.add(link)
                    waiting.append(link.parent / os.readlink(link))
                    yield from (f"{at.rstrip('/')}/{link.name}" for at in self._backend.locate(link.parent))


def _applies(rule: Rule, request: Request) -> bool:
    if not rule.selects(request.tool, request.agent):
        return rule.carrying is None or any(map(rule.carrying.has, whole_label(request).classes))
    if rule.kind == "always" and catches(rule, request):
        return False  # A person has to approve this call for it.
    return catches(replace(rule, paths=None), request)


def _granted_paths(policy: Policy, request: Request, mounts: tuple[Mount, ...]) -> list[Paths]:
    """Return the `paths` that bound what is seen. The rules were asked only about the mounts themselves."""
    bounds = []
    for rule in policy._document.rules:
        if not rule.grants or not rule.selects(request.tool, request.agent):
            continue
        if any(faults(policy._document, rule, request, {})):
            continue
        if lifts_bounds(rule, mounts):
            return []
        if (paths := view_bound(rule, mounts)) is not None:
            bounds.append(paths)
    return bounds
