"""What the gate keeps for a policy with `from`, budgets, `once_per` or `defer`. Others have none of it."""

from __future__ import annotations

from camel_deep.labels import CLEAN, Label, Part, Shaped, join
from camel_deep.policy import Policy, Request
from camel_deep.policy.builtin import is_built_in
from camel_deep.runtime.gating.books import Books, MemoryRows
from camel_deep.runtime.gating.provenance import label_of


def has_controls(policy: Policy) -> bool:
    return any(
        rule.once_per or rule.defer or any(each.sources or each.budget for each in (rule.args or {}).values())
        for rule in policy._document.rules
    )


class Controls:
    """The books are in memory until a gate with a journal replaces them."""

    def __init__(self, policy: Policy) -> None:
        from camel_deep.runtime.gating.sourced import Sourced

        self._policy = policy
        self.sourced = Sourced(policy)
        self.rows = MemoryRows()
        self.books = Books(policy, self.rows, "")

    def told(self, request: Request) -> Label:
        """Return what to add to a result, so that it has `least_label`. A host tool's has it already."""
        if is_built_in(request.tool.name) and may_run_or_queue(self._policy, request):
            return least_label(self._policy, request).selected
        return CLEAN


def may_run_or_queue(policy: Policy, request: Request) -> bool:
    """Say whether some calls of this tool may be queued and others not. The run goes on after either."""
    rules = [r for r in policy._document.rules if r.kind != "deny" and r.selects(request.tool, request.agent)]
    return len(rules) > 1 and any(rule.defer for rule in rules)


def least_label(policy: Policy, request: Request) -> Label:
    """Return a label that the call's result would carry, whatever it was."""
    label = policy._label_result(request, None, None, None).label
    # A source may take its readers from the result, and there is none to look in.
    readers = None if policy._release_of(request.tool.name) else label_of(request).readers
    origins = dict.fromkeys(origin._replace(readers=None) for origin in label.origins)
    return Label.make(label.trust, label.classes, readers, origins, label.more_origins)


def joined(result: Part | Shaped, label: Label) -> Part | Shaped:
    """Return a result with `label` on every part of it."""
    if label is CLEAN:
        return result
    value = result.value
    if isinstance(result, Shaped) and isinstance(value, dict):
        value = {key: joined(item, label) for key, item in value.items()}
    elif isinstance(result, Shaped):
        value = type(value)(joined(item, label) for item in value)
    return result._replace(value=value, label=join(result.label, label))
