"""What the business controls add to a gated call: `python benchmarks/controls.py`.

The peer is a bare SQLite row that is read, changed and synced once a call.
"""

import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from camel_deep import Policy, run_plan

CALLS, ROUNDS = 300, 5
PLAN = f"iban = vendors()[0]\nfor n in range({CALLS}):\n    pay(n, iban, 1)"
POLICY = """
version = 1
[[source]]
name = "vendors"
tools = ["vendors"]
trusted = true
public = true
[[allow]]
name = "read"
tools = ["vendors"]
[[allow]]
name = "pay"
tools = ["pay"]
args."*" = {}
"""
BUDGET = 'args.amount = { min = 0, budget = "daily" }\n[budget.daily]\nmax = 1000\nper = "day"'
CONTROLS = {
    "no control": "",
    "from": 'args.iban = { from = ["vendors"] }',
    "budget": BUDGET,
    "budget and once_per": f'once_per = ["invoice"]\n{BUDGET}',
}


def vendors() -> list[str]:
    return ["DE89370400440532013000"]


def pay(invoice: int, iban: str, amount: int) -> None:
    pass


def gated(policy: Policy, folder: Path) -> None:
    result = run_plan(PLAN, policy=policy, tools=[vendors, pay], state_dir=folder)
    assert result.status == "done", result.error


def bare(folder: Path) -> None:
    with closing(sqlite3.connect(folder / "bare.sqlite3", isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE budget AS SELECT 0 AS spent"
        )
        for _ in range(CALLS):
            database.execute("UPDATE budget SET spent = spent + 1 WHERE spent < 1000")


def microseconds(work: Callable[[Path], None]) -> float:
    times = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            work(Path(folder))
            times.append(time.perf_counter() - started)
    return min(times) / CALLS * 1e6


if __name__ == "__main__":
    jobs = {name: partial(gated, Policy.parse(POLICY + text)) for name, text in CONTROLS.items()}
    for name, job in {"bare SQLite commit": bare, **jobs}.items():
        print(f"{name:<22}{microseconds(job):8.0f} us a call")
