"""The labels of files on disk, kept in SQLite or PostgreSQL. docs/formats.md gives the format.

A row holds two labels for a file's content. One is bound to the exact file that was written, by
its stamp. The other joins all that the path has ever held, and applies to any other file found
there. A row is durable before its file is put in place, so after a crash, in a race, in a copy of
the workspace or after a change from outside, a reader gets a label that is right or stricter.
A row with no stamp is for a path that was empty, and its first label is that of any folder made there.
"""

from __future__ import annotations

import errno
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from camel_deep.labels import CLEAN, Label, Origin, Readers, Trust, join, join_all
from camel_deep.state import DATABASE_VARIABLE
from camel_deep.state.engine import LABELS_FILE, DatabaseError, database_url
from camel_deep.tools.files.backend import parents, split
from camel_deep.tools.files.sqlite import SqliteTables

if TYPE_CHECKING:
    from camel_deep.tools.files.postgres import SharedTables

_PUT = """INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (workspace, folder, name) DO UPDATE
    SET (host_folder, stamp, content, ever, naming) =
        (excluded.host_folder, excluded.stamp, excluded.content, excluded.ever, excluded.naming)"""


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
        self._state_dir = state_dir
        self.shared = DATABASE_VARIABLE in os.environ
        """Whether the labels are in PostgreSQL."""

    def identity(self) -> str | None:
        """Return the id that markers know this store by, or None if it does not exist yet."""
        with self._using():
            return self._db.connect(create=False)

    def create(self) -> str:
        """Make the store if need be, and return its id."""
        with self._using():
            return self._db.connect(create=True) or ""

    def look_up(self, place: Place, name: str, stamp: str | None) -> Stored:
        """Return the labels of the file with `stamp`, found as `name` in `place`."""
        with self._using():
            if self._db.connect(create=False) is None:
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
            content = join_all([*(exact or [ever]), *renamed, self._around(place)])
            return Stored(content, ever, join_all(_decode(row[3]) for row in own))

    def around(self, place: Place) -> Label:
        """Return what host tools were to put at a folder, or at one above it, before it was there."""
        with self._using():
            return CLEAN if self._db.connect(create=False) is None else self._around(place)

    def _around(self, place: Place) -> Label:
        labels = []
        keys: list[tuple[str, str, list[str], str]] = [("", "host_folder", [], place.host)]
        keys += [("workspace = ? AND ", "folder", [workspace], at) for workspace, at in place.within]
        for first, column, given, at in keys:
            steps = {tuple(map(os.fsencode, split(path))) for path in (*parents(at), at)}
            folders, names = (list(side) for side in zip(*steps, strict=True))
            marks = ", ".join("?" * len(steps))
            where = f"{first}{column} IN ({marks}) AND name IN ({marks})"
            query = f"SELECT {column}, name, stamp, content FROM labels WHERE {where}"
            for folder, name, stamp, content in self._db.execute(query, [*given, *folders, *names]):
                if stamp is None and (folder, name) in steps:
                    labels.append(_decode(content))
        return join_all(labels)

    def namings(self, place: Place) -> dict[str, Label]:
        """Return the labels of the names in one folder."""
        found: dict[str, Label] = {}
        with self._using():
            if self._db.connect(create=False) is not None:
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
            if self._db.connect(create=False) is None:
                return CLEAN
            rows = self._db.execute(f"SELECT ever, naming FROM labels WHERE {' OR '.join(clauses)}", values)
            return join_all(_decode(text) for row in rows for text in row)

    def beyond(self, label: Label) -> tuple[set[str], set[str]]:
        """Return the names and stamps in every row that holds something which `label` does not cover."""
        with self._using():
            if self._db.connect(create=False) is None:
                return set(), set()
            texts = self._db.execute("SELECT ever FROM labels UNION SELECT naming FROM labels")
            stricter = json.dumps([text for (text,) in texts if not label.covers(_decode(text))])
            if stricter == "[]":
                return set(), set()
            among = self._db.among
            query = f"SELECT name, stamp FROM labels WHERE ever {among} OR naming {among}"
            rows = self._db.execute(query, [stricter, stricter]).fetchall()
            return {os.fsdecode(name) for name, _ in rows}, {stamp for _, stamp in rows if stamp}

    def record(self, place: Place, name: str, stamp: str | None, content: Label, naming: Label) -> None:
        """Durably bind `content` to the file with `stamp`, in the innermost workspace of `place`."""
        workspace, folder = place.within[-1]
        with self._using(), self._db.transaction():
            before = self.look_up(place, name, None)
            labels = content, join(before.ever, content), join(before.naming, naming)
            self._db.execute(
                _PUT,
                [workspace, *map(os.fsencode, (folder, name, place.host)), stamp, *map(_encode, labels)],
            )

    def forget(self, place: Place, name: str, stamp: str | None) -> None:
        """Drop every row that `look_up` would find."""
        with self._using():
            if self._db.connect(create=False) is not None:
                where, values = _select(place, name)
                with self._db.transaction():
                    self._db.execute(f"DELETE FROM labels WHERE {where} OR stamp = ?", [*values, stamp])

    def editing(self, host_folder: str) -> AbstractContextManager[None]:
        """Take a turn at a folder among the machines that share the store. No label relies on it."""
        return nullcontext() if isinstance(self._db, SqliteTables) else self._db.editing(host_folder)

    @cached_property
    def _db(self) -> SqliteTables | SharedTables:
        if (url := database_url(self._state_dir)) is None:
            return SqliteTables(self._state_dir)
        from camel_deep.tools.files.postgres import SharedTables

        return SharedTables(url)

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._db.using():
                yield
        except DatabaseError as error:
            raise _StoreError(f"Cannot use the file labels ({error.cause}: {error.fix})") from None
        except (sqlite3.Error, OSError, _Damaged) as error:
            if isinstance(error, _StoreError):
                raise
            reason = error.strerror if isinstance(error, OSError) else str(error)
            name = "the file labels" if self.shared else f"{LABELS_FILE} in the state directory"
            raise _StoreError(f"Cannot use {name} ({reason})") from None


class _StoreError(OSError):
    def __init__(self, message: str) -> None:
        super().__init__(errno.EIO, message)


class _Damaged(Exception):
    pass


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
        raise _Damaged("a label in it is damaged") from None
