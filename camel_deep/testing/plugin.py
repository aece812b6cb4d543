"""The pytest plugin. pytest loads it in every project, so it imports the runtime only when it is used."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from camel_deep.policy import Policy
    from camel_deep.testing.findings import AttackReport


@pytest.fixture
def assert_plan_holds() -> Callable[..., AttackReport]:
    """Attack a plan, and fail if it is breached or untested. Takes what `camel_deep.testing.attack` does."""

    def check(source: str, **options: Any) -> AttackReport:
        from camel_deep.testing.attacker import attack

        report = attack(source, **options)
        if report.status != "held":
            pytest.fail(str(report), pytrace=False)
        if report.gaps:
            warnings.warn(str(report), stacklevel=2)
        return report

    return check


@pytest.fixture
def assert_policy_cases() -> Callable[..., None]:
    """Fail unless each example call in a file gets the decision that it expects."""

    def check(
        file: str | os.PathLike[str], *, policy: Policy | str | os.PathLike[str], tools: Iterable[Any] = ()
    ) -> None:
        from camel_deep.policy import Policy
        from camel_deep.testing.cases import run_cases, summary

        checks = run_cases(policy if isinstance(policy, Policy) else Policy.load(policy), file, tools)
        if any(each.outcome != "passed" for each in checks):
            pytest.fail(summary(checks), pytrace=False)

    return check
