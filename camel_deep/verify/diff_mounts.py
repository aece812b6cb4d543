"""The files that a command can see or change under a new policy, and could not under an old one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from camel_deep.policy.errors import quoted
from camel_deep.policy.mounts import lifts_bounds, mounts_of, restriction, view_bound
from camel_deep.policy.sandbox import Mount
from camel_deep.policy.schema import Document
from camel_deep.verify import values
from camel_deep.verify.calls import Calls
from camel_deep.verify.encoding import Encoding, selecting
from camel_deep.verify.findings import Finding, undecided, wider
from camel_deep.verify.formula import Formula, all_of, any_of, both, either, no
from camel_deep.verify.prover import Bag, Model, Prover
from camel_deep.verify.shapes import Shape, acting_agents, rules_by_tool
from camel_deep.verify.solver import Missing

_PATH = Bag("the path", "path", one=True)


class _View(NamedTuple):
    """What one policy makes of one path, for one command."""

    visible: Formula
    writable: Formula
    granted: Formula
    """The `paths` of the grants do not hide it. The other two leave that aside."""


def widened_mounts(
    old: Document, new: Document, shapes: Sequence[Shape], prover: Prover
) -> Iterator[Finding]:
    shown = set()
    for agent in (agent for agent in acting_agents(old, new) if mounts_of(new, agent)):
        for shape in (s for s in shapes if s.is_shell and new.team.agent(agent).has_tool(s.name)):
            for verb, gain in _gains(old, new, shape, agent):
                model = prover.solve(gain)
                if model is Missing.UNDECIDED:
                    yield undecided("mount", f"the commands of {agent} can {verb} more")
                elif isinstance(model, Model):
                    path = str(model.values(_PATH, at_least_one=True)[0])
                    if (verb, path) not in shown:
                        shown.add((verb, path))
                        yield wider(
                            "mount", f"through its mounts, a command of {agent} can now {verb} {quoted(path)}"
                        )


def _gains(old: Document, new: Document, shape: Shape, agent: str) -> Iterator[tuple[str, Formula]]:
    before, after = (selecting(rules_by_tool(d, [shape.name])[shape.name], agent) for d in (old, new))
    calls = Calls(shape, agent, (old, new), before + after)
    side = Encoding(calls, new, after)
    was, now = _view(Encoding(calls, old, before)), _view(side)
    if was == now:
        return
    # A grant that is gone takes its paths with it, which shows nothing unless another lets the command run.
    freed = both(any_of(map(side.runs_under, side.grants)), no(was.granted))
    yield "see", both(now.visible, now.granted, either(no(was.visible), freed))
    yield "change", both(now.writable, now.granted, either(no(was.writable), freed))


def _view(side: Encoding) -> _View:
    agent, mounts = side.calls.agent, mounts_of(side.document, side.calls.agent)
    masks: dict[str, list[Formula]] = {"hidden": [], "read-only": []}
    for rule in side.document.rules:
        if rule.paths and (kind := restriction(rule, side.facts.name, agent)):
            masks[kind].append(both(_PATH.some(values.maybe_in(rule.paths)), side.masks(rule)))
    visible = both(any_of(map(_inside, mounts)), no(either(*masks["hidden"])))
    writable = any_of(_innermost(mount, mounts) for mount in mounts if mount.writable)
    within = all_of(
        either(no(side.matches(rule)), _PATH.some(values.surely_in(paths)))
        for rule in side.grants
        if (paths := view_bound(rule, mounts)) is not None
    )
    lifted = any_of(side.matches(rule) for rule in side.grants if lifts_bounds(rule, mounts))
    return _View(visible, both(visible, writable, no(either(*masks["read-only"]))), either(within, lifted))


def _inside(mount: Mount) -> Formula:
    return _PATH.some(values.matching("text", "path", [f"{mount.path}/**"]))


def _innermost(mount: Mount, mounts: Sequence[Mount]) -> Formula:
    inner = (m for m in mounts if m.path.startswith(mount.path.rstrip("/") + "/") and m != mount)
    return both(_inside(mount), no(any_of(map(_inside, inner))))
