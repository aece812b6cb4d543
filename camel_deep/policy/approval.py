"""Who may approve a call, and until when, under all the asks that match it."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from camel_deep.policy.errors import quoted
from camel_deep.policy.patterns import Names
from camel_deep.policy.schema import Rule
from camel_deep.policy.words import duration_words, pattern_words
from camel_deep.text import printable

_NAME_YOURSELF = "say who is approving"


@dataclass(frozen=True)
class Approval:
    """The terms of an approval. Plain asks are alternatives, and each `always` binds on top of them.

    So adding a plain ask or an allow can only loosen the terms, and adding an `always` only tighten them.
    """

    any_of: tuple[Rule, ...] = ()
    """The plain asks that match. Empty if an allow does."""
    all_of: tuple[Rule, ...] = ()

    @staticmethod
    def under(asks: Iterable[Rule]) -> Approval:
        """Sort the asks that match a call into the two kinds."""
        rules = sorted(asks, key=lambda rule: rule.name)
        return Approval(tuple(r for r in rules if r.grants), tuple(r for r in rules if not r.grants))

    @property
    def defer(self) -> bool:
        """Whether the call is queued while the plan goes on."""
        offered = any(rule.defer for rule in self.any_of) if self.any_of else bool(self.all_of)
        return offered and all(rule.defer for rule in self.all_of)

    @property
    def expires(self) -> int | None:
        """The seconds after which nobody can approve."""
        ends = [rule.expires for rule in self.all_of if rule.expires is not None]
        if self.any_of and all(rule.expires is not None for rule in self.any_of):
            ends.append(max(rule.expires or 0 for rule in self.any_of))
        return min(ends, default=None)

    @property
    def needs_identity(self) -> bool:
        """Whether an approver who gives no name is refused."""
        return self.refusal(None, None) is not None

    def refusal(self, approver: str | None, requester: str | None, waited: float = 0) -> str | None:
        """Say why `approver` may not approve, `waited` seconds after the question was put, or None."""
        approver, requester = (name if name and name.strip() else None for name in (approver, requester))
        alternatives = [_refusal(rule, approver, requester, waited) for rule in self.any_of]
        binding = [_refusal(rule, approver, requester, waited) for rule in self.all_of]
        reasons = [reason for reason in binding + (alternatives if all(alternatives) else []) if reason]
        if not reasons:
            return None
        problems, helps = (dict.fromkeys(column) for column in zip(*reasons, strict=True))
        return "\n".join(
            printable(line, keep_newlines=False) for line in (*problems, f"help: {'; '.join(helps)}")
        )


def _refusal(
    rule: Rule, approver: str | None, requester: str | None, waited: float
) -> tuple[str, str] | None:
    under = f'under rule "{rule.name}"'
    if rule.expires is not None and not waited < rule.expires:
        return f"{under} the request expired after {duration_words(rule.expires)}", "run the task again"
    if rule.approvers is not None:
        only = f"{under} only {pattern_words(rule.approvers, 'a named person')} may approve"
        if approver is None:
            return only, _NAME_YOURSELF
        if not _is_listed(approver, rule.approvers):
            return f"{only}, not {quoted(approver)}", "ask one of them"
    if rule.not_requester:
        other = f"{under} whoever started the run may not approve"
        if approver is None:
            return other, _NAME_YOURSELF
        if requester is None:
            return f"{other}, and it is not known who did", "run the task again, with a principal"
        if fold_name(approver) == fold_name(requester):
            return other, "ask someone else"
    return None


def _is_listed(name: str, approvers: Names) -> bool:
    """As with paths, what grants needs the exact spelling, and what restricts takes any."""
    return approvers.has(name) and not Names(tuple(map(fold_name, approvers.exclude))).has(fold_name(name))


def fold_name(name: str) -> str:
    """Return a person's name without its case, Unicode form and invisible characters."""
    visible = "".join(char for char in name if unicodedata.category(char) != "Cf")
    return unicodedata.normalize("NFKC", visible).casefold().strip()
