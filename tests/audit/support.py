"""A small journal, and the means to alter it as someone with access to the file could."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from camel_deep.audit import chain
from camel_deep.audit.chain import Head, Row
from camel_deep.audit.journal import Journal
from camel_deep.state import DATABASE_VARIABLE
from tests.postgres.support import query

ROOT = Path(__file__).resolve().parents[2]
SECRET = "DE89370400440532013000"
ENTRIES = 12


def fill(state: Path, signing_key=None, new_key=None) -> None:
    """Write ENTRIES entries: two interleaved runs, a rotation (entry 7) and an erased run."""
    with Journal(state, signing_key) as journal:
        journal.begin("alpha")
        journal.begin("beta")
        journal.append("alpha", "call", {"call": 1}, {"iban": SECRET}, durable=False)
        journal.append("beta", "call", {"call": 1}, {"iban": "other"}, durable=False)
        journal.append("alpha", "answer", {"answer": "reject"}, {"by": "ada"}, durable=False)
        journal.rotate(new_key)
        journal.begin("gone")
        journal.append("gone", "call", {"call": 1}, {"iban": SECRET}, durable=False)
        journal.erase("gone", by="ada")
        journal.append("alpha", "end", {"status": "denied"}, None, durable=False)
        journal.append("beta", "end", {"status": "done"}, {"output": "paid"}, durable=False)


def sql(state: Path, statement: str, *values) -> list[tuple]:
    if url := os.environ.get(DATABASE_VARIABLE):
        return query(url, statement.replace("?", "%s"), *values)
    with closing(sqlite3.connect(state / "journal.sqlite3", isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        if ";" in statement:
            db.executescript(statement)
            return []
        return db.execute(statement, values).fetchall()


def rehash(state: Path, signer: Ed25519PrivateKey | None = None) -> None:
    """Renumber the entries and repair every hash. With `signer`, sign the new head too."""
    rows = [Row(*row) for row in sql(state, "SELECT * FROM entries ORDER BY seq")]
    sql(state, "DELETE FROM entries")
    previous = chain.START
    for seq, row in enumerate(rows, 1):
        row = row._replace(seq=seq)
        previous = row.digest(previous)
        sql(state, "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", *row._replace(hash=previous))
    head = Head(*sql(state, "SELECT * FROM head")[0])._replace(seq=len(rows), hash=previous)
    if signer is not None:
        head = Head.signed(head.journal, head.seq, head.hash, signer)
    sql(state, "UPDATE head SET journal = ?, seq = ?, hash = ?, key = ?, signature = ?", *head)


def every_byte(state: Path) -> bytes:
    return b"".join(path.read_bytes() for path in sorted(state.rglob("*")) if path.is_file())
