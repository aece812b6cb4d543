"""Logs in to a local portal, places an order and reads the table of orders."""

import sys
from pathlib import Path

import shop

from camel_deep import Policy, run_plan

HERE = Path(__file__).parent

with shop.serving() as portal:
    result = run_plan(
        (HERE / "order.plan").read_text(),
        policy=Policy.parse((HERE / "policy.toml").read_text().replace("http://127.0.0.1:PORT/", portal)),
        inputs={"portal": portal, "user": shop.USER, "password": shop.PASSWORD},
        browser="playwright",
    )
print(result.output, end="")
if result.status != "done":
    sys.exit(result.error)
