"""Logs in to a local portal, places an order and reads the table of orders."""

import sys
from pathlib import Path

import shop

from camel_deep import Policy, run_plan

HERE = Path(__file__).parent

with shop.serving() as portal:
    # The address goes in the plan's text. An input is untrusted, so it must not say where a password goes.
    plan, policy = (
        (HERE / name).read_text().replace("http://127.0.0.1:PORT/", portal)
        for name in ("order.plan", "policy.toml")
    )
    result = run_plan(
        plan,
        policy=Policy.parse(policy),
        inputs={"user": shop.USER, "password": shop.PASSWORD},
        browser="playwright",
    )
print(result.output, end="")
if result.status != "done":
    sys.exit(result.error)
