"""The journal as JSON Lines."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from camel_deep.audit import chain
from camel_deep.audit.contents import private_of
from camel_deep.audit.database import snapshot
from camel_deep.audit.keys import Keys
from camel_deep.audit.verify import verify_snapshot

VERSION = 1


def export(state_dir: Path, run: str | None = None, *, values: bool = True) -> Iterator[str]:
    """Yield a line for each entry, once the whole journal has verified. Only `values` needs a secret."""
    with snapshot(state_dir) as database:
        verified = verify_snapshot(database, state_dir)
        run_keys: dict[str, bytes] = {}
        if values:
            keys = Keys(state_dir, None, shared=database.shared)
            for row in database.rows("kind = ?", chain.BEGUN):
                if run in (None, row.run) and row.run not in verified.erased:
                    wrapped = database.wrapped_key(row.seq)
                    run_keys[row.run] = keys.unwrap(verified.head.journal, row.run, wrapped)
        for row in database.rows() if run is None else database.rows("run = ?", run):
            key = run_keys.get(row.run)
            record = {
                "version": VERSION,
                "seq": row.seq,
                "run": row.run or None,
                "time": row.time,
                "kind": row.kind,
                "public": json.loads(row.public),
                "private": None if key is None else private_of(row, database.hash_before(row.seq), key),
                "erased": row.run in verified.erased,
                "hash": row.hash.hex(),
            }
            # ASCII only, so that it is harmless on a terminal.
            yield json.dumps(record) + "\n"
