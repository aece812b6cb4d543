"""The journal's tables in PostgreSQL. docs/formats.md gives the format."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from camel_deep.audit.chain import LEDGER, NO_RUN, Row
from camel_deep.audit.database import NO_KEY, VERSION, explained, newer_format
from camel_deep.audit.errors import NoJournal, Tampered
from camel_deep.audit.tables import Database
from camel_deep.state import DATABASE_VARIABLE
from camel_deep.state.postgres import Session

_PART = "journal"
_PAGE = 500
_COLUMNS = {
    "entries": "seq bigint, run text, time text, kind text, public text, private bytea, hash bytea",
    "head": "journal text, seq bigint, hash bytea, key bytea, signature bytea",
    "ledger": "kind text, name bytea, sealed bytea",
    "run_keys": "begun bigint, wrapped bytea",
}
_SCHEMA = (
    'CREATE TABLE entries (seq bigint PRIMARY KEY, run text COLLATE "C" NOT NULL, time text NOT NULL, '
    "kind text NOT NULL, public text NOT NULL, private bytea NOT NULL, hash bytea NOT NULL)",
    "CREATE INDEX entries_by_run ON entries (run, seq)",
    "CREATE TABLE head (journal text PRIMARY KEY, seq bigint NOT NULL, hash bytea NOT NULL, "
    "key bytea NOT NULL, signature bytea NOT NULL)",
    "CREATE TABLE ledger (kind text, name bytea, sealed bytea NOT NULL, PRIMARY KEY (kind, name))",
    "CREATE TABLE run_keys (begun bigint PRIMARY KEY, wrapped bytea NOT NULL)",
    # ANALYZE would copy keys into its statistics, where an erase does not reach.
    "ALTER TABLE run_keys ALTER wrapped SET STATISTICS 0",
)
_PLAIN_TABLES = """
    SELECT relname, (SELECT string_agg(attname || ' ' || format_type(atttypid, NULL), ', ' ORDER BY attnum)
                     FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
    FROM pg_class c WHERE relnamespace = to_regnamespace('camel_deep')
        AND relname IN ('entries', 'head', 'ledger', 'run_keys') AND relkind = 'r' AND relpersistence = 'p'
        AND NOT (relhasrules OR relrowsecurity OR relhassubclass)
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid)
        AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
        AND (SELECT version FROM formats WHERE part = ?) = ?"""


class SharedDatabase(Database):
    """Every commit is durable: workers that had seen a lost one would take the journal for rolled back."""

    shared = True

    def __init__(self, session: Session) -> None:
        self._session = session
        self.execute = session.execute

    def is_empty(self) -> bool:
        return self._session.version(_PART) == 0

    def create_tables(self) -> None:
        self._session.create(_PART, VERSION, _SCHEMA)

    def check_format(self) -> None:
        if (version := self._session.version(_PART)) > VERSION:
            raise newer_format(version)
        if version == 0:
            raise NoJournal(
                f"there is no journal in the database\nhelp: set {DATABASE_VARIABLE} to that of the runs"
            )
        if not self._has_plain_tables():
            raise Tampered("its tables are not those of a journal")

    def recheck_format(self) -> None:
        if not self._has_plain_tables():
            self.check_format()

    def _has_plain_tables(self) -> bool:
        return dict(self.execute(_PLAIN_TABLES, [_PART, VERSION]).fetchall()) == _COLUMNS

    def reading(self) -> AbstractContextManager[None]:
        return self._session.reading()

    def writing(self, *, durable: bool) -> AbstractContextManager[None]:
        return self._session.writing(_PART)

    def require_holds(self, *names: str) -> None:
        self._session.require_holds(*names)

    def rows(self, where: str = "true", *values: object) -> Iterator[Row]:
        query = f"SELECT * FROM entries WHERE {where} AND seq >= ?::bigint ORDER BY seq LIMIT {_PAGE}"
        start = -(2**63)
        while True:
            page = self.execute(query, [*values, start]).fetchall()
            yield from map(Row._make, page)
            if len(page) < _PAGE:
                return
            start = page[-1][0] + 1

    def has_ledger(self) -> bool:
        query = (
            "SELECT EXISTS (SELECT FROM ledger) OR EXISTS (SELECT FROM entries WHERE run = ? AND kind = ?)"
        )
        return bool(self.execute(query, [NO_RUN, LEDGER]).fetchone()[0])

    def destroy_key(self, begun: int) -> None:
        self.execute("UPDATE run_keys SET wrapped = ? WHERE begun = ?", [NO_KEY, begun])


class SharedConnection:
    """A `Connection` to the server, whose locks hold across machines."""

    shared = True

    def __init__(self, state_dir: Path, url: str) -> None:
        self._state_dir = state_dir
        self._session = Session(url)
        self._database = SharedDatabase(self._session)

    @property
    def lock(self) -> AbstractContextManager[object]:
        return self._session.lock

    @contextmanager
    def using(self, verb: str) -> Iterator[Database]:
        with explained(self._state_dir, verb), self._session.using():
            yield self._database

    def open(self) -> None:
        with self.using("open") as database:
            database.check_format()

    def close(self) -> None:
        self._session.close()

    @contextmanager
    def creating(self) -> Iterator[Database]:
        with self.using("create") as database:
            yield database

    def hold(self, name: str, *, wait: bool) -> AbstractContextManager[None]:
        return self._session.hold(name, wait=wait)


@contextmanager
def snapshot(state_dir: Path, url: str) -> Iterator[Database]:
    """Read one moment of the journal, on a connection of its own."""
    with closing(SharedConnection(state_dir, url)) as own, own.using("read") as database, database.reading():
        database.check_format()
        yield database
