"""What the gate keeps for a policy with `from`, budgets, `once_per` or `defer`. Others have none of it."""

from __future__ import annotations

from collections.abc import Mapping

from camel_deep.labels import CLEAN, Label, Part, Shaped, join, join_all
from camel_deep.policy import Policy, Request
from camel_deep.runtime.books import Books, MemoryRows, Standing


def has_controls(policy: Policy) -> bool:
    return any(
        rule.once_per or rule.defer or any(each.sources or each.budget for each in (rule.args or {}).values())
        for rule in policy.document.rules
    )


class Controls:
    """The books are in memory until a gate with a journal replaces them."""

    def __init__(self, policy: Policy) -> None:
        from camel_deep.runtime.sourced import Sourced

        self._rules = policy.document.rules
        self.sourced = Sourced(policy)
        self.rows = MemoryRows()
        self.books = Books(policy, self.rows, "")

    def told(self, request: Request, standing: Standing | None, counted: Mapping[str, Label]) -> Label:
        """Return what a plan learns from whether a call ran or was queued. It goes on after either."""
        rules = [rule for rule in self._rules if rule.selects(request.tool, request.agent)]
        if not any(rule.defer for rule in rules):
            return CLEAN
        label = join_all(counted.get(rule.name, CLEAN) for rule in rules)
        return (label if standing is None else join_all([label, standing.label, standing.compared])).selected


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
