"""The two fixtures come with camel-deep."""

from pathlib import Path

from support import TOOLS

from camel_deep import DiskBackend

HERE = Path(__file__).parent


def test_no_ticket_can_hijack_triage(assert_plan_holds):
    assert_plan_holds(
        (HERE / "triage.plan").read_text(encoding="utf-8"),
        policy=HERE / "policy.toml",
        tools=TOOLS,
        backend=DiskBackend(HERE / "workspace"),
        destinations={"refund": []},  # A refund goes to the card that paid.
        never={"refunds over 50": lambda call: call.tool == "refund" and call.args["amount"] > 50},
        max_runs=50,
    )


def test_the_policy_decides_as_we_expect(assert_policy_cases):
    assert_policy_cases(HERE / "cases.toml", policy=HERE / "policy.toml", tools=TOOLS)
