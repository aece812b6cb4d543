"""Whether a state directory's journal and file labels are in its own SQLite files or in PostgreSQL."""

import os
from pathlib import Path

from camel_deep.state import DATABASE_VARIABLE

JOURNAL_FILE = "journal.sqlite3"
LABELS_FILE = "file-labels.sqlite3"
SHARED_FILE = "database.json"
"""Says that the state directory goes with a database. It does not say which, as a URL may hold a secret."""
SHARED_TEXT = b'{"version": 1, "engine": "postgresql"}\n'


class DatabaseError(Exception):
    """The shared database cannot be used. No part holds a password, and only `detail` may name a host."""

    def __init__(self, cause: str, fix: str, detail: str = "") -> None:
        super().__init__(cause, fix, detail)
        self.cause, self.fix, self.detail = cause, fix, detail

    def __str__(self) -> str:
        return f"{self.cause}{f' ({self.detail})' if self.detail else ''}\nhelp: {self.fix}"


def database_url(state_dir: Path) -> str | None:
    """Return the URL of the shared database, or None for SQLite.

    Raises `DatabaseError` if the state directory was used the other way: budgets would start afresh.
    """
    url, shared = os.environ.get(DATABASE_VARIABLE), os.path.join(state_dir, SHARED_FILE)
    if url is None:
        if os.path.exists(shared):
            raise DatabaseError(
                f"the state directory goes with a PostgreSQL database, and {DATABASE_VARIABLE} is not set",
                "set it to the URL that the other workers use",
            )
        return None
    if not url.startswith(("postgresql://", "postgres://")):
        raise DatabaseError(
            f"{DATABASE_VARIABLE} is {'not a PostgreSQL URL' if url else 'empty'}",
            "set it to postgresql://USER@HOST/DATABASE, or unset it to use SQLite",
        )
    if any(os.path.exists(state_dir / name) for name in (JOURNAL_FILE, LABELS_FILE)):
        raise DatabaseError(
            f"the state directory keeps its state in SQLite, and {DATABASE_VARIABLE} is set",
            "use a new state directory with the database, or unset the variable",
        )
    if os.path.isfile(shared) and Path(shared).read_bytes() != SHARED_TEXT:
        raise DatabaseError(
            f"{SHARED_FILE} in the state directory is damaged or from a later release", "upgrade camel-deep"
        )
    return url
