"""The journal's SQLite file: its tables, its transactions, and its failures in plain words."""

from __future__ import annotations

import errno
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from camel_deep.audit.chain import START, Head, Row
from camel_deep.audit.errors import JournalError, NoJournal, Tampered

VERSION = 1
FILE_NAME = "journal.sqlite3"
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


class Database:
    """One connection. It judges nothing that it reads, and is for one thread at a time."""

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
        """Say whether nothing was ever committed."""
        return self.version() == 0 and not self.execute("SELECT 1 FROM sqlite_master").fetchall()

    def create_tables(self) -> None:
        """Lay out a new journal, inside `writing`."""
        for statement in (*_SCHEMA, f"PRAGMA user_version = {VERSION}"):
            self.execute(statement)

    def check_format(self) -> None:
        """Raise unless the tables are exactly ours: a trigger or a view could hide a write."""
        if (version := self.version()) > VERSION:
            raise JournalError(
                f"the journal has format {version}, and this release reads format {VERSION}\n"
                "help: upgrade camel-deep, or use another state directory"
            )
        if self.is_empty():
            raise Tampered("it is empty")
        # ANALYZE adds tables of statistics, which are harmless.
        query = "SELECT sql FROM sqlite_master WHERE NOT (type = 'table' AND name GLOB 'sqlite_stat[14]')"
        if version != VERSION or {sql for (sql,) in self.execute(query)} - {LEDGER_TABLE} != set(_SCHEMA):
            raise Tampered("its tables are not those of a journal")

    def recheck_format(self) -> None:
        """Like `check_format`, but quick while no other connection has written."""
        if (now := self.execute("PRAGMA data_version").fetchone()[0]) != self._checked_at:
            self.check_format()
            self._checked_at = now

    @contextmanager
    def reading(self) -> Iterator[None]:
        """See one moment of the journal, whatever others write meanwhile."""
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

    def head(self) -> Head:
        """Return the stored head, unchecked."""
        rows = self.execute("SELECT * FROM head LIMIT 2").fetchall()
        if len(rows) != 1:
            raise Tampered("it has more than one signed head" if rows else "its signed head is missing")
        return Head(*rows[0])

    def rows(self, where: str = "1", *values: object) -> Iterator[Row]:
        """Yield the entries that a condition selects, in order and unchecked, inside a transaction."""
        self._cursors.append(self.execute(f"SELECT * FROM entries WHERE {where} ORDER BY seq", values))
        return map(Row._make, self._cursors[-1])

    def hash_before(self, seq: int) -> bytes:
        """Return the stored hash of the entry before `seq`, unchecked."""
        if seq == 1:
            return START
        row = self.execute("SELECT hash FROM entries WHERE seq = ?", [seq - 1]).fetchone()
        if row is None or not isinstance(row[0], bytes):
            raise Tampered(f"entry {seq - 1} is missing or has no hash", seq - 1)
        return row[0]

    def first_of(self, run: str) -> int | None:
        """Return the number of a run's first entry, unchecked."""
        first: int | None = self.execute("SELECT min(seq) FROM entries WHERE run = ?", [run]).fetchone()[0]
        return first

    def wrapped_key(self, begun: int) -> bytes:
        """Return the wrapped key of the run that began at this entry, or NO_KEY."""
        row = self.execute("SELECT wrapped FROM run_keys WHERE begun = ?", [begun]).fetchone()
        if row is None or not isinstance(row[0], bytes):
            raise Tampered(f"the key of the run that began at entry {begun} is missing", begun)
        return row[0]

    def has_ledger(self) -> bool:
        """Say whether the ledger's table has been made."""
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name = 'ledger'").fetchall())

    def add(self, row: Row, head: Head) -> None:
        """Store an entry and the head that seals it, inside `writing`."""
        try:
            self.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        except sqlite3.IntegrityError:
            raise Tampered(f"entry {row.seq} lies beyond the signed head", row.seq) from None
        if row.seq == 1:
            self.execute("INSERT INTO head VALUES (?, ?, ?, ?, ?)", head)
        else:
            self.execute("UPDATE head SET seq = ?, hash = ?, key = ?, signature = ?", head[1:])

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

    def _end(self) -> None:
        # A half-read cursor, which a traceback may keep alive, would keep the transaction open.
        while self._cursors:
            self._cursors.pop().close()
        self._db.rollback()


@contextmanager
def snapshot(state_dir: Path) -> Iterator[Database]:
    """Read one moment of a journal without changing it, even where nothing can be written."""
    with explained(state_dir, "read"), ExitStack() as stack:
        database = stack.enter_context(closing(open_read_only(state_dir, stack)))
        with database.reading():
            database.check_format()
            yield database


def open_read_only(state_dir: Path, cleanup: ExitStack) -> Database:
    """Open a journal for reading. `cleanup` removes the private copy that this may need."""
    path = existing(state_dir)
    try:
        return Database(path, "mode=ro")
    except sqlite3.OperationalError as error:
        if _code(error) not in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR):
            raise
    # SQLite wants to make its index beside the file. No writer is at work, or there would be one.
    log = path.with_name(f"{FILE_NAME}-wal")
    if not log.exists():
        return Database(path, "immutable=1")
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    for source in (path, log):
        shutil.copyfile(source, folder / source.name)
    return Database(folder / FILE_NAME, "mode=ro")


def existing(state_dir: Path) -> Path:
    """Return the path of a journal that must be there."""
    if not (path := state_dir / FILE_NAME).is_file():
        raise NoJournal(
            f"there is no journal in {state_dir}\nhelp: name the state directory of the runs with --state-dir"
        )
    return path


@contextmanager
def explained(state_dir: Path, verb: str) -> Iterator[None]:
    """Turn a failure of SQLite or of the system into a JournalError."""
    try:
        yield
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
