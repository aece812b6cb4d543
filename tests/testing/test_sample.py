"""A case file in version 1 must keep its meaning. If this fails, fix the code and leave the sample."""

from pathlib import Path

from camel_deep import Policy
from camel_deep.testing.cases import run_cases

SAMPLE = Path(__file__).parent / "sample-1"


def staff() -> list[str]:
    """List the staff."""


def send(to: str, body: str) -> None:
    """Send a message."""


def test_its_cases_still_pass():
    checks = run_cases(Policy.load(SAMPLE / "policy.toml"), SAMPLE / "cases.toml", [staff, send])
    assert [check.outcome for check in checks] == ["passed"] * 5, checks
