"""The real server that `.ci/postgres` starts."""

import multiprocessing
import os
from contextlib import contextmanager

import pytest

from camel_deep.audit import keys
from camel_deep.state import DATABASE_VARIABLE, SIGNING_KEY_VARIABLE, STORAGE_KEY_VARIABLE
from tests.components import missing


def at_once(count, work):
    """Return the exit codes of `count` processes that start together."""
    fork = multiprocessing.get_context("fork")
    start = fork.Barrier(count)
    processes = [fork.Process(target=lambda n=n: (start.wait(), work(n))) for n in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def query(url, statement, *values):
    import psycopg

    with psycopg.connect(url, autocommit=True, options="-c search_path=camel_deep") as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []


def cut_connections(url):
    """End the other sessions of this test's own database, as a restart of the server would."""
    others = "datname = current_database() AND pid != pg_backend_pid() AND backend_type = 'client backend'"
    query(url, f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {others}")


@contextmanager
def new_database():
    if not (server := os.environ.get("TEST_POSTGRES_URL")):
        missing('no PostgreSQL server for tests: run eval "$(.ci/postgres)"')
    name = f"test_{os.urandom(8).hex()}"
    query(server, f"CREATE DATABASE {name}")
    try:
        yield server.replace("/postgres?", f"/{name}?")
    finally:
        query(server, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def _database():
    with new_database() as url:
        yield url


@pytest.fixture
def database(_database, monkeypatch):
    """The URL of an empty database, which the environment names."""
    query(_database, "DROP SCHEMA IF EXISTS camel_deep CASCADE")
    monkeypatch.setenv(DATABASE_VARIABLE, _database)
    return _database


@pytest.fixture
def workers(database, monkeypatch, tmp_path_factory):
    """Like `database`, with keys in the environment too: any state directory is then one more worker."""
    folder = tmp_path_factory.mktemp("keys")
    keys.write_key_pair(folder / "key", folder / "key.pub")
    keys.write_shared_ring(folder / "key.storage")
    monkeypatch.setenv(SIGNING_KEY_VARIABLE, str(folder / "key"))
    monkeypatch.setenv(STORAGE_KEY_VARIABLE, str(folder / "key.storage"))
    return database


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request):
    """Runs a test against each database in turn."""
    if request.param == "postgres":
        request.getfixturevalue("database")
    return request.param


on_both_engines = pytest.mark.usefixtures("engine")
sqlite_only = pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
"""Excepts a test from a module's `on_both_engines`."""
