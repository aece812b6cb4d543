"""What a new policy loosens about its agents, and about what they must not do together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from camel_deep.policy.errors import quoted
from camel_deep.policy.team import Team, derived
from camel_deep.verify.closure import chain, closure
from camel_deep.verify.findings import Finding, wider
from camel_deep.verify.solver import Solver


def widened_team(old: Team, new: Team, solver: Solver) -> Iterator[Finding]:
    """An agent's tools and mounts show among the calls and the mounts."""
    for name in new.members():
        before, after = old.agent(name), new.agent(name)
        for delegate in after.delegates:
            if delegate not in before.delegates:
                yield wider("agent", f"{name} may now delegate to {delegate}", after.line)
        if after.exposed and not before.exposed:
            yield wider("agent", f"{name} is now exposed, so its planner may read untrusted data", after.line)
        freed = [delegate for delegate in after.delegates if not new.agent(delegate).exposed]
        if before.exposed and not after.exposed and freed:
            message = f"{name} is no longer exposed, so the calls that {freed[0]} makes for it can be trusted"
            yield wider("agent", message, after.line)
        if after.remote != before.remote and name in old.agents.keys() & new.agents.keys():
            yield wider("agent", f"{name} has another address, token, key or pinned policy", after.line)
        elif after.remote and not before.remote:
            yield wider("agent", f"{name} is now remote, at {quoted(after.remote.url)}", after.line)
        if after.model != before.model and (name in old.agents or after.model):
            model = "the default model" if after.model is None else f"the model {quoted(after.model)}"
            yield wider("agent", f"what {name} reads now goes to {model}", after.line)
    if held := _newly_safe(old, new, solver):
        goal = min(closure(held, old.implies).intersection(old.forbid))
        needed, _ = chain(goal, held, old.implies)
        message = f"a team with {' and '.join(needed)} is now verified; it was rejected for {quoted(goal)}"
        yield wider("closure", message)


def _newly_safe(old: Team, new: Team, solver: Solver) -> set[str] | None:
    """Return capabilities that the old policy forbids together and the new one does not.

    Each name has a variable for being held, one for following under `old`, and one for following
    under `new`. Under `old` it must have a reason. Reasons can be circular, so a model is checked
    with the worklist, and if it is only a cycle, that is told to need a reason from outside.
    """
    if not old.forbid or ({*old.implies} <= {*new.implies} and {*old.forbid} <= {*new.forbid}):
        return None
    names = sorted(old.mentioned().union(new.mentioned(), (step.gives for step in old.implies + new.implies)))
    held, was, now = ({name: f"v{3 * n + part}" for n, name in enumerate(names)} for part in range(3))

    def all_of(variables: Iterable[str]) -> str:
        return f"(and true {' '.join(variables)})"

    def any_of(variables: Iterable[str]) -> str:
        return f"(or false {' '.join(variables)})"

    def needs_reason(group: set[str]) -> str:
        outside = (step for step in old.implies if step.gives in group and group.isdisjoint(step.when))
        reasons = [
            *(held[name] for name in sorted(group)),
            *(all_of(was[n] for n in s.when) for s in outside),
        ]
        return f"(=> {any_of(was[name] for name in sorted(group))} {any_of(reasons)})"

    with solver.session(3 * len(names)) as session:
        session.add(all_of(f"(=> {held[n]} {now[n] if derived(n) else 'false'})" for n in names))
        session.add(all_of(f"(=> {all_of(now[n] for n in s.when)} {now[s.gives]})" for s in new.implies))
        session.add(f"(not {any_of(now[name] for name in new.forbid)})")
        session.add(all_of([any_of(was[name] for name in old.forbid), *(needs_reason({n}) for n in names)]))
        while (true := session.model()) is not None:
            start = {name for number, name in enumerate(names) if 3 * number in true}
            reached = closure(start, old.implies)
            if not reached.isdisjoint(old.forbid):
                return start
            session.add(needs_reason(set(names) - reached))
    return None
