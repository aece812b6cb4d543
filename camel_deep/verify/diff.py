"""Whether a new policy allows anything that an old one did not."""

from __future__ import annotations

from collections.abc import Iterator

from camel_deep.policy import Policy
from camel_deep.verify.diff_calls import widened_calls
from camel_deep.verify.diff_mounts import widened_mounts
from camel_deep.verify.diff_settings import widened_settings
from camel_deep.verify.diff_sources import source_aliases, widened_replies, widened_sources
from camel_deep.verify.diff_team import widened_team
from camel_deep.verify.findings import Finding
from camel_deep.verify.prover import Prover
from camel_deep.verify.shapes import every_shape
from camel_deep.verify.solver import GaveUp


def widenings(old: Policy, new: Policy, seconds: float) -> list[Finding]:
    """Return what is new or could not be decided. An empty list is a proof that nothing is new."""
    found = []
    try:
        for finding in _widenings(old, new, Prover(seconds)):
            found.append(finding)
    except GaveUp as error:
        found.append(Finding("undecided", "gave-up", str(error)))
    return found


def _widenings(old: Policy, new: Policy, prover: Prover) -> Iterator[Finding]:
    before, after = old._document, new._document
    shapes, aliases = every_shape([before, after]), source_aliases(before, after)
    yield from widened_calls(old, new, shapes, aliases, prover)
    results = list(widened_sources(old, new, shapes, aliases, prover))
    yield from results
    yield from (each for each in widened_replies(old, new, shapes, aliases, prover) if each not in results)
    yield from widened_settings(old, new, prover)
    yield from widened_mounts(before, after, shapes, prover)
    yield from widened_team(before.team, after.team, prover.solver)
