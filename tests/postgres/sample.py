"""Writes a sample journal in PostgreSQL: `python -m tests.postgres.sample FOLDER`.

It needs the server of the tests. A sample that a release has shipped is never written again, since its
point is to be old.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from camel_deep.audit import keys
from camel_deep.audit.journal import Journal
from camel_deep.audit.postgres import _COLUMNS, _SCHEMA
from camel_deep.state import DATABASE_VARIABLE, SIGNING_KEY_VARIABLE, STORAGE_KEY_VARIABLE
from tests.audit.sample import NOTICE
from tests.ledger.support import ASK, ROUTINE, Office
from tests.postgres.support import new_database, query

START = (
    "-- Format 1 of the journal in PostgreSQL, as released. Never edit it.\nCREATE SCHEMA camel_deep",
    "CREATE TABLE formats (part text PRIMARY KEY, version integer NOT NULL)",
)


def record(state):
    office = Office(state, ROUTINE, ASK)
    with patch("camel_deep.runtime.gating.approvers._login", lambda: "sample"):
        erased, paused = office.run("pay('INV-1', 60)"), office.run("pay('INV-2', 500, vendors()[0].iban)")
    with Journal(state) as journal:
        journal.erase(erased.run, by="ada")
    return {"erased": erased.run, "paused": paused.run}


def dump(url):
    from psycopg.sql import Literal

    rows = (
        f"INSERT INTO {table} VALUES ({', '.join(Literal(value).as_string().strip() for value in row)})"
        for table in ("formats", *_COLUMNS)
        for row in query(url, f"SELECT * FROM {table} ORDER BY 1")
    )
    return "".join(f"{statement};\n" for statement in (*START, *_SCHEMA, *rows))


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir()
    keys.write_key_pair(signing := folder / "signing.pem", folder / "journal.pub")
    keys.write_shared_ring(storage := folder / "storage.key")
    with new_database() as url, tempfile.TemporaryDirectory() as home:
        os.environ.update(
            {DATABASE_VARIABLE: url, SIGNING_KEY_VARIABLE: str(signing), STORAGE_KEY_VARIABLE: str(storage)}
        )
        runs = record(Path(home) / "state")
        (folder / "postgres.sql").write_text(dump(url))
    (folder / "runs.json").write_text(json.dumps(runs, indent=1) + "\n")
    for key in (signing, storage):
        key.write_text(NOTICE + key.read_text())
    (folder / ".gitattributes").write_text("* -text\n")
