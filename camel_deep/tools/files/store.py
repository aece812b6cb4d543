"""The labels of files on disk, kept in SQLite. docs/files.md gives the format.

A row holds two labels for a file's content. One is bound to the exact file that was written, by
its stamp. The other joins all that the path has ever held, and applies to any other file found
there. A row is durable before its file is put in place, so after a crash, in a race, in a copy of
the workspace or after a change from outside, a reader gets a label that is right or stricter.
"""

from __future__ import annotations

import errno
import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from camel_deep.labels import CLEAN, Label, Origin, Readers, Trust, join, join_all
from camel_deep.tools.files.backend import failure

VERSION = 1
FILE_NAME = "file-labels.sqlite3"
_WAIT_SECONDS = 30
_SCHEMA = (
    "CREATE TABLE store (id TEXT NOT NULL)",
    """CREATE TABLE labels (
        workspace TEXT NOT NULL, folder BLOB NOT NULL, name BLOB NOT NULL, host_folder BLOB NOT NULL,
        stamp TEXT, content TEXT NOT NULL, ever TEXT NOT NULL, naming TEXT NOT NULL,
        PRIMARY KEY (workspace, folder, name))""",
    "CREATE INDEX by_host ON labels (host_folder, name)",
    "CREATE INDEX by_stamp ON labels (stamp)",
    f"PRAGMA user_version = {VERSION}",
)


class Place(NamedTuple):
    """Every way in which the store may know one folder."""

    host: str
    within: tuple[tuple[str, str], ...]
    """The id of each marked workspace around the folder, outermost first, with its path in there."""


class Stored(NamedTuple):
    """What the store knows of one path."""

    content: Label = CLEAN
    ever: Label = CLEAN
    naming: Label = CLEAN


def stamp_of(status: os.stat_result) -> str:
    """Identify one version of one file. A rename keeps it, and a copy or a change does not."""
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


class LabelStore:
    """One state directory's labels. Nothing is created until a label has to be stored."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / FILE_NAME
        self._lock = threading.RLock()
        self._open: tuple[int, sqlite3.Connection, str] | None = None

    def identity(self) -> str | None:
        """Return the id that markers know this store by, or None if it does not exist yet."""
        with self._using():
            return self._connect(create=False)

    def create(self) -> str:
        """Make the store if need be, and return its id."""
        with self._using():
            return self._connect(create=True) or ""

    def look_up(self, place: Place, name: str, stamp: str | None) -> Stored:
        """Return the labels of the file with `stamp`, found as `name` in `place`."""
        with self._using():
            if self._connect(create=False) is None:
                return Stored()
            where, values = _select(place, name)
            # One statement, so that both kinds of row come from one moment.
            query = f"SELECT ({where}), stamp, content, ever, naming FROM labels WHERE {where} OR stamp = ?"
            rows = self._db.execute(query, [*values, *values, stamp]).fetchall()
            own = [row[1:] for row in rows if row[0]]
            ever = join_all(_decode(row[2]) for row in own)
            exact = [_decode(row[1]) for row in own if stamp is not None and row[0] == stamp]
            # Another path's row means a rename or a reused inode, so it can only add.
            renamed = [_decode(row[2]) for row in rows if not row[0]]
            content = join_all([*(exact or [ever]), *renamed])
            return Stored(content, ever, join_all(_decode(row[3]) for row in own))

    def namings(self, place: Place) -> dict[str, Label]:
        """Return the labels of the names in one folder."""
        found: dict[str, Label] = {}
        with self._using():
            if self._connect(create=False) is not None:
                where, values = _select(place, None)
                for raw, text in self._db.execute(f"SELECT name, naming FROM labels WHERE {where}", values):
                    name = os.fsdecode(raw)
                    found[name] = join(found.get(name, CLEAN), _decode(text))
        return found

    def inside(self, place: Place) -> Label:
        """Return the join of every name and content that has been stored in a folder, at any depth."""
        keys: list[tuple[str, str, list[str], str]] = [("", "host_folder", [], place.host)]
        keys += [("workspace = ? AND ", "folder", [workspace], at) for workspace, at in place.within]
        clauses, values = [], list[Any]()
        for first, column, given, folder in keys:
            name = os.fsencode(folder).rstrip(b"/")
            # "0" is the character after "/", so the range is all that starts with the folder.
            clauses.append(f"({first}({column} = ? OR ({column} >= ? AND {column} < ?)))")
            values += [*given, name, name + b"/", name + b"0"]
        with self._using():
            if self._connect(create=False) is None:
                return CLEAN
            rows = self._db.execute(f"SELECT ever, naming FROM labels WHERE {' OR '.join(clauses)}", values)
            return join_all(_decode(text) for row in rows for text in row)

    def beyond(self, label: Label) -> tuple[set[str], set[str]]:
        """Return the names and stamps in every row that holds something which `label` does not cover."""
        with self._using():
            if self._connect(create=False) is None:
                return set(), set()
            texts = self._db.execute("SELECT ever FROM labels UNION SELECT naming FROM labels")
            stricter = json.dumps([text for (text,) in texts if not label.covers(_decode(text))])
            if stricter == "[]":
                return set(), set()
            among = "IN (SELECT value FROM json_each(?))"
            query = f"SELECT name, stamp FROM labels WHERE ever {among} OR naming {among}"
            rows = self._db.execute(query, [stricter, stricter]).fetchall()
            return {os.fsdecode(name) for name, _ in rows}, {stamp for _, stamp in rows if stamp}

    def record(self, place: Place, name: str, stamp: str | None, content: Label, naming: Label) -> None:
        """Durably bind `content` to the file with `stamp`, in the innermost workspace of `place`."""
        workspace, folder = place.within[-1]
        with self._using(), _transaction(self._db):
            before = self.look_up(place, name, None)
            labels = content, join(before.ever, content), join(before.naming, naming)
            self._db.execute(
                "INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                [workspace, *map(os.fsencode, (folder, name, place.host)), stamp, *map(_encode, labels)],
            )

    def forget(self, place: Place, name: str, stamp: str | None) -> None:
        """Drop every row that `look_up` would find."""
        with self._using():
            if self._connect(create=False) is not None:
                where, values = _select(place, name)
                self._db.execute(f"DELETE FROM labels WHERE {where} OR stamp = ?", [*values, stamp])

    @property
    def _db(self) -> sqlite3.Connection:
        if self._open is None:
            raise sqlite3.OperationalError("it does not exist")
        return self._open[1]

    @contextmanager
    def _using(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (sqlite3.Error, OSError) as error:
                if isinstance(error, _StoreError):
                    raise
                raise _StoreError(error.strerror if isinstance(error, OSError) else str(error)) from None

    def _connect(self, *, create: bool) -> str | None:
        if self._open is not None and self._open[0] == os.getpid():
            return self._open[2]
        if not self._path.exists():
            if not create:
                return None
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Closing a descriptor would drop this process's SQLite locks on the file, so it is
            # made private under another name.
            _create_private(self._path)
        db = sqlite3.connect(self._path, _WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            identity = _prepare(db, create=create)
        except BaseException:
            db.close()
            raise
        if identity is None:
            db.close()
            return None
        weakref.finalize(self, db.close)
        self._open = os.getpid(), db, identity
        return identity


class _StoreError(OSError):
    def __init__(self, reason: str | None) -> None:
        super().__init__(errno.EIO, f"Cannot use {FILE_NAME} in the state directory ({reason})")


def _create_private(path: Path) -> None:
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        draft.touch(0o600, exist_ok=False)
        os.link(draft, path)
    except FileExistsError:
        pass
    finally:
        draft.unlink(missing_ok=True)


def _prepare(db: sqlite3.Connection, *, create: bool) -> str | None:
    db.execute("PRAGMA synchronous = EXTRA")
    if _version(db) == 0:
        if not create:
            return None
        with _transaction(db):
            if _version(db) == 0:
                for statement in _SCHEMA:
                    db.execute(statement)
                db.execute("INSERT INTO store VALUES (?)", [os.urandom(16).hex()])
    if (version := _version(db)) != VERSION:
        raise failure(errno.EIO, f"it has format {version} and this release reads {VERSION}: upgrade")
    row = db.execute("SELECT id FROM store").fetchone()
    if row is None:
        raise sqlite3.DatabaseError("it has lost its id")
    return str(row[0])


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def _transaction(db: sqlite3.Connection) -> Iterator[None]:
    try:
        db.execute("BEGIN IMMEDIATE")
        yield
        db.commit()
    finally:
        db.rollback()


def _select(place: Place, name: str | None) -> tuple[str, list[Any]]:
    # The host path finds a label whose marker was removed, and a marker one whose workspace was moved.
    named = "" if name is None else " AND name = ?"
    last = [] if name is None else [os.fsencode(name)]
    clauses, values = [f"(host_folder = ?{named})"], list[Any]([os.fsencode(place.host), *last])
    for workspace, folder in place.within:
        clauses.append(f"(workspace = ? AND folder = ?{named})")
        values += [workspace, os.fsencode(folder), *last]
    return " OR ".join(clauses), values


def _encode(label: Label) -> str:
    def facts(classes: frozenset[str], readers: Readers) -> dict[str, Any]:
        return {"classes": sorted(classes), "readers": None if readers is None else sorted(readers)}

    # A line or call number would be mistaken for one of the run that reads it back.
    origins = dict.fromkeys(origin._replace(line=None, call=None) for origin in label.origins)
    return json.dumps(
        {
            "trust": str(label.trust),
            **facts(label.classes, label.readers),
            "origins": [
                {"tool": o.tool, "place": o.place, "trusted": o.trusted, **facts(o.classes, o.readers)}
                for o in origins
            ],
            "more_origins": label.more_origins,
        }
    )


@lru_cache(maxsize=1024)
def _decode(text: str) -> Label:
    def strings(items: Sequence[str]) -> frozenset[str]:
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise TypeError
        return frozenset(items)

    def facts(record: dict[str, Any]) -> tuple[frozenset[str], Readers]:
        return strings(record["classes"]), None if record["readers"] is None else strings(record["readers"])

    try:
        record = json.loads(text)
        origins = [
            Origin(o["tool"], None, None, o["place"], o["trusted"], *facts(o)) for o in record["origins"]
        ]
        return Label.make(Trust[record["trust"].upper()], *facts(record), origins, record["more_origins"])
    except (ValueError, TypeError, KeyError, AttributeError):
        raise sqlite3.DatabaseError("a label in it is damaged") from None
