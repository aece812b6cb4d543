"""Durable journal entries in PostgreSQL, beside SQLite and beside a bare insert into the same server.

It makes and drops a database of its own, on the server that `.ci/postgres` starts.
"""

import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import psycopg

from camel_deep.audit.journal import Journal
from camel_deep.audit.verify import verify
from camel_deep.state import DATABASE_VARIABLE

ENTRIES = 1_000


def append(state: Path, run: str, count: int) -> None:
    with Journal(state) as journal, journal.hold(run):
        journal.begin(run)
        last = 0
        for n in range(count):
            last = journal.append(run, "call", {"call": n}, {"to": "x" * 200}, durable=True, expect_last=last)


def measure(name: str, state: Path) -> None:
    Journal(state).close()
    fork = multiprocessing.get_context("fork")
    for count in (1, 4):
        writers = [
            fork.Process(target=append, args=[state, f"run-{count}-{n}", ENTRIES // count])
            for n in range(count)
        ]
        start = time.perf_counter()
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
        if any(writer.exitcode for writer in writers):
            raise SystemExit("a writer failed")
        print(f"{name}, {count} writing: {ENTRIES / (time.perf_counter() - start):,.0f} entries/s")
    verify(state)


def bare(url: str) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE TABLE bare (n bigint PRIMARY KEY, data bytea)")
        start = time.perf_counter()
        for n in range(ENTRIES):
            connection.execute("INSERT INTO bare VALUES (%s, %s)", [n, bytes(400)])
        print(f"bare PostgreSQL insert: {ENTRIES / (time.perf_counter() - start):,.0f} rows/s")


def main() -> None:
    if not (server := os.environ.get("TEST_POSTGRES_URL")):
        raise SystemExit('first run: eval "$(.ci/postgres)"')
    for name in [name for name in os.environ if name.startswith("CAMEL_DEEP_")]:
        del os.environ[name]
    name = f"benchmark_{os.urandom(8).hex()}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    try:
        with tempfile.TemporaryDirectory() as folder:
            measure("SQLite", Path(folder, "sqlite"))
            url = os.environ[DATABASE_VARIABLE] = server.replace("/postgres?", f"/{name}?")
            measure("PostgreSQL", Path(folder, "postgres"))
            bare(url)
    finally:
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


if __name__ == "__main__":
    main()
