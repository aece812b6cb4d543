"""What the durable record costs: `python -m benchmarks.journal [--dir DIR]`.

DIR decides which disk is measured. docs/audit.md has the method and the figures.
"""

import argparse
import os
import platform
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

from camel_deep import Policy, run_plan
from camel_deep.audit.journal import Journal

CALLS = 1_000
ENTRIES = 100_000
ENTRY_BYTES = 600
SYNCS = "fsync,fdatasync,sync_file_range,msync,syncfs,sync"
POLICY = Policy.parse('version = 1\n[[allow]]\nname = "pay"\ntools = ["pay"]\n')


def pay(iban: str, amount: int, note: str) -> dict[str, int]:
    """Stand in for a tool with an effect. It takes no time, so all the time is the runtime's."""
    return {"receipt": amount}


def run(calls: int, state: Path | None) -> None:
    plan = f'for n in range({calls}):\n    pay("DE89370400440532013000", n, "Invoice 2041, third quarter")'
    result = run_plan(plan, policy=POLICY, tools=[pay], state_dir=state)
    if (result.status, len(result.calls)) != ("done", calls):
        sys.exit(f"the plan did not run: {result.error}")


def bare_sqlite(path: Path) -> None:
    """The least that any such record needs: a synced commit before each call, and a plain one after."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS entries (entry BLOB)")
        for _ in range(CALLS):
            for mode in ("FULL", "NORMAL"):
                db.execute(f"PRAGMA synchronous = {mode}")
                db.execute("INSERT INTO entries VALUES (?)", [bytes(ENTRY_BYTES)])


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Return the milliseconds that `work` takes on the clock, and on the processor."""
    wall, processor = time.perf_counter(), time.process_time()
    work()
    return (time.perf_counter() - wall) * 1000, (time.process_time() - processor) * 1000


def show(name: str, rounds: list[tuple[float, float]], count: int) -> None:
    wall, processor = ([each / count for each in column] for column in zip(*rounds, strict=True))
    spread = f"({min(wall):.2f} to {max(wall):.2f})"
    print(f"{name:<44}{median(wall):6.2f} ms {spread:<18}{median(processor):.2f} ms of processor")


def time_calls(folder: Path, rounds: int) -> None:
    state = folder / "calls"
    works = {
        "memory": lambda: run(CALLS, None),
        "journal": lambda: run(CALLS, state),
        "bare": lambda: bare_sqlite(folder / "bare.sqlite3"),
        "empty": lambda: run(0, state),
    }
    # In turns, so that each meets the same disk and the same load. The first turn warms up.
    turns = [{name: timed(work) for name, work in works.items()} for _ in range(rounds + 1)][1:]
    added = [(t["journal"][0] - t["memory"][0], t["journal"][1] - t["memory"][1]) for t in turns]
    show("a call, recorded in memory", [t["memory"] for t in turns], CALLS)
    show("a call, with state_dir", [t["journal"] for t in turns], CALLS)
    show("added by the durable record (target 1 ms)", added, CALLS)
    show("bare SQLite, the same two commits", [t["bare"] for t in turns], CALLS)
    show("a whole run with no call, with state_dir", [t["empty"] for t in turns], 1)


def syncs_of(calls: int, folder: Path) -> int:
    log, state = folder / "strace.log", folder / f"syncs-{calls}"
    Journal(state).close()
    child = [sys.executable, "-m", "benchmarks.journal", "--only-run", str(calls), "--dir", str(state)]
    subprocess.run(["strace", "-f", "-qq", "-e", f"trace={SYNCS}", "-o", str(log), *child], check=True)
    return len(re.findall(rf"\b({SYNCS.replace(',', '|')})\(", log.read_text()))


def count_syncs(folder: Path) -> None:
    if not shutil.which("strace"):
        print("syncs were not counted: install strace")
        return
    none, few, many = (syncs_of(calls, folder) for calls in (0, 100, CALLS))
    print(f"syncs in a process that runs no call: {none}")
    print(f"syncs added (target 1 a call): {few - none} by 100 calls, {many - none} by {CALLS:,}")


def time_verify(folder: Path) -> None:
    with Journal(state := folder / "large") as journal:
        for n in range(1, ENTRIES):  # The journal's own first entry makes up the number.
            if n % 100 == 1:
                journal.begin(name := f"run{n}")
            else:
                journal.append(name, "call", {"call": n}, {"text": "x" * ENTRY_BYTES}, durable=False)
    command = [sys.executable, "-m", "camel_deep", "audit", "verify", "--state-dir", str(state)]
    start = time.perf_counter()
    verdict = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[0]
    seconds, size = time.perf_counter() - start, (state / "journal.sqlite3").stat().st_size / 1e6
    print(f"audit verify, start to exit (target 10 s): {seconds:.2f} s for {size:.0f} MB. {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, default=Path("build"), help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only-run", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only_run is not None:
        run(options.only_run, options.dir)
        return
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, ", end="")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; medians of {options.rounds} rounds")
    options.dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.dir) as folder:
        time_calls(Path(folder), options.rounds)
        count_syncs(Path(folder))
        time_verify(Path(folder))


if __name__ == "__main__":
    main()
