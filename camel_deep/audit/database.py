"""The journal's SQLite file: its tables, its transactions, and its failures in plain words."""

from __future__ import annotations

import errno
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from camel_deep.audit.chain import Row
from camel_deep.audit.errors import JournalError, NoJournal, Tampered
from camel_deep.audit.tables import Database
from camel_deep.state.engine import JOURNAL_FILE, DatabaseError, database_url

VERSION = 1
FILE_NAME = JOURNAL_FILE
WAIT_SECONDS = 60
NO_KEY = bytes(60)
"""What stands for the wrapped key of an erased run."""

_SCHEMA = (
    "CREATE TABLE entries (seq INTEGER PRIMARY KEY, run TEXT NOT NULL, time TEXT NOT NULL, "
    "kind TEXT NOT NULL, public TEXT NOT NULL, private BLOB NOT NULL, hash BLOB NOT NULL)",
    "CREATE INDEX entries_by_run ON entries (run)",
    "CREATE TABLE head (journal TEXT NOT NULL, seq INTEGER NOT NULL, hash BLOB NOT NULL, "
    "key BLOB NOT NULL, signature BLOB NOT NULL)",
    "CREATE TABLE run_keys (begun INTEGER PRIMARY KEY, wrapped BLOB NOT NULL)",
)
LEDGER_TABLE = (
    "CREATE TABLE ledger (kind TEXT NOT NULL, name BLOB NOT NULL, sealed BLOB NOT NULL, "
    "PRIMARY KEY (kind, name)) WITHOUT ROWID"
)
"""Made when it is first needed."""


class SqliteDatabase(Database):
    """The journal in a file of the state directory."""

    def __init__(self, path: Path, options: str = "mode=rw") -> None:
        self._durable: bool | None = None
        self._checked_at: int | None = None
        self._cursors: list[sqlite3.Cursor] = []
        self._db = sqlite3.connect(
            f"{path.absolute().as_uri()}?{options}",
            WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        self.execute = self._db.execute
        self._db.text_factory = lambda raw: raw.decode(errors="surrogateescape")
        try:
            for setting in ("trusted_schema = OFF", "secure_delete = ON", "fullfsync = ON"):
                self.execute(f"PRAGMA {setting}")
            self.version()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the connection."""
        self._db.close()

    def version(self) -> int:
        """Return the format's version, which is 0 for an empty file."""
        return int(self.execute("PRAGMA user_version").fetchone()[0])

    def is_empty(self) -> bool:
        return self.version() == 0 and not self.execute("SELECT 1 FROM sqlite_master").fetchall()

    def create_tables(self) -> None:
        for statement in (*_SCHEMA, f"PRAGMA user_version = {VERSION}"):
            self.execute(statement)

    def check_format(self) -> None:
        if (version := self.version()) > VERSION:
            raise newer_format(version)
        if self.is_empty():
            raise Tampered("it is empty")
        # ANALYZE adds tables of statistics, which are harmless.
        query = "SELECT sql FROM sqlite_master WHERE NOT (type = 'table' AND name GLOB 'sqlite_stat[14]')"
        if version != VERSION or {sql for (sql,) in self.execute(query)} - {LEDGER_TABLE} != set(_SCHEMA):
            raise Tampered("its tables are not those of a journal")

    def recheck_format(self) -> None:
        if (now := self.execute("PRAGMA data_version").fetchone()[0]) != self._checked_at:
            self.check_format()
            self._checked_at = now

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            self.execute("BEGIN")
            yield
        finally:
            self._end()

    @contextmanager
    def writing(self, *, durable: bool) -> Iterator[None]:
        """Commit all or nothing. A durable commit syncs the log once, which covers earlier ones too."""
        if self._durable is None:
            self.execute("PRAGMA journal_mode = WAL")  # A restored backup may have lost the mode.
        if durable != self._durable:
            self._durable = None
            self.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        try:
            self.execute("BEGIN IMMEDIATE")
            yield
            self._db.commit()
        finally:
            self._end()

    def rows(self, where: str = "true", *values: object) -> Iterator[Row]:
        self._cursors.append(self.execute(f"SELECT * FROM entries WHERE {where} ORDER BY seq", values))
        return map(Row._make, self._cursors[-1])

    def has_ledger(self) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name = 'ledger'").fetchall())

    def destroy_key(self, begun: int) -> None:
        """Replace a run's key with NO_KEY, inside `writing`. The log holds it until `empty_log`."""
        # SQLite can leave stale copies of a row in the table's other pages. Deleting all zeroes them.
        rows = self.execute("SELECT * FROM run_keys ORDER BY begun").fetchall()
        self.execute("DELETE FROM run_keys")
        kept = ((seq, NO_KEY if seq == begun else wrapped) for seq, wrapped in rows)
        self._db.executemany("INSERT INTO run_keys VALUES (?, ?)", kept)

    def empty_log(self) -> bool:
        """Move the write-ahead log into the file and cut it to nothing. False if a reader is in the way."""
        return not self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def check_indexes(self) -> None:
        if self.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
            raise Tampered("SQLite finds the file inconsistent")

    def _end(self) -> None:
        # A half-read cursor, which a traceback may keep alive, would keep the transaction open.
        while self._cursors:
            self._cursors.pop().close()
        self._db.rollback()


def newer_format(version: int) -> JournalError:
    """Say that a later release wrote the journal."""
    return JournalError(
        f"the journal has format {version}, and this release reads format {VERSION}\n"
        "help: upgrade camel-deep, or use another state directory"
    )


@contextmanager
def snapshot(state_dir: Path) -> Iterator[Database]:
    """Read one moment of a journal without changing it, even where nothing can be written."""
    with explained(state_dir, "read"), ExitStack() as stack:
        if (url := database_url(state_dir)) is not None:
            from camel_deep.audit import postgres

            yield stack.enter_context(postgres.snapshot(state_dir, url))
            return
        database = stack.enter_context(closing(open_read_only(state_dir, stack)))
        with database.reading():
            database.check_format()
            yield database


def open_read_only(state_dir: Path, cleanup: ExitStack) -> SqliteDatabase:
    """Open a journal for reading. `cleanup` removes the private copy that this may need."""
    path = existing(state_dir)
    try:
        return SqliteDatabase(path, "mode=ro")
    except sqlite3.OperationalError as error:
        if _code(error) not in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR):
            raise
    # SQLite wants to make its index beside the file. No writer is at work, or there would be one.
    log = path.with_name(f"{FILE_NAME}-wal")
    if not log.exists():
        return SqliteDatabase(path, "immutable=1")
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    for source in (path, log):
        shutil.copyfile(source, folder / source.name)
    return SqliteDatabase(folder / FILE_NAME, "mode=ro")


def existing(state_dir: Path) -> Path:
    """Return the path of a journal that must be there."""
    if not (path := state_dir / FILE_NAME).is_file():
        raise NoJournal(
            f"there is no journal in {state_dir}\nhelp: name the state directory of the runs with --state-dir"
        )
    return path


@contextmanager
def explained(state_dir: Path, verb: str) -> Iterator[None]:
    """Turn a failure of the database or of the system into a JournalError."""
    try:
        yield
    except DatabaseError as error:
        raise JournalError(f"cannot {verb} the journal of {state_dir}: {error}") from None
    except (sqlite3.Error, OSError, OverflowError, UnicodeDecodeError) as error:
        code = _code(error)
        # SQLite's complaint about a damaged table may quote bytes that are not text.
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or isinstance(error, UnicodeDecodeError):
            raise Tampered(f"SQLite cannot read it ({error})") from error
        if _is_full(error, state_dir):
            cause, fix = "the disk is full", "free some space there, or use a state directory on another disk"
        elif code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            cause, fix = f"it stayed locked for {WAIT_SECONDS} s", "close the program that has it locked"
        elif code == sqlite3.SQLITE_TOOBIG or isinstance(error, OverflowError):
            cause, fix = "the entry is too large", "have the tool take and return less than 1 GB"
        else:
            cause = (error.strerror if isinstance(error, OSError) else None) or str(error)
            fix = f"the state directory must be a folder on a local disk, with room, that you can {verb}"
        raise JournalError(f"cannot {verb} the journal in {state_dir}: {cause}\nhelp: {fix}") from error


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _is_full(error: Exception, state_dir: Path) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    if _code(error) in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
        # SQLite gives no cause when it fails to make or grow its shared memory.
        try:
            return shutil.disk_usage(state_dir).free < 65_536
        except OSError:
            return False
    return _code(error) == sqlite3.SQLITE_FULL
