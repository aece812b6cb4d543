"""Writes a sample state directory with a ledger: `python -m tests.ledger.sample FOLDER`.

A sample that a release has shipped is never written again, since its point is to be old.
"""

import shutil
import sys
from pathlib import Path
from unittest.mock import patch

from camel_deep.audit.journal import Journal
from camel_deep.runtime.recording.durable import shared_journal
from tests.audit.sample import NOTICE
from tests.ledger.support import DEFER, ROUTINE, Office

QUEUES = "pay('INV-2', 500, vendors()[0].iban)"

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    terms = 'approvers = ["ana", "bo"]\nnot_requester = true\nargs.to = { from = ["vendors"] }\nargs."*" = {}'
    office = Office(folder / "state", ROUTINE, DEFER + terms)
    policy = office.options["policy"]
    with patch("camel_deep.runtime.gating.approvers._login", lambda: "sample"):
        erased = office.run("pay('INV-1', 60)")
        office.run("pay('12.50', 0)")
        office.run(QUEUES, principal="bo")
    with Journal(folder / "state") as journal:
        journal.erase(erased.run, by="ada")
    shared_journal(folder / "state", create=False).close()
    (folder / "policy.toml").write_text(policy.text)
    for key in (folder / "state" / "keys").iterdir():
        key.write_text(NOTICE + key.read_text())
    shutil.rmtree(folder / "state" / "locks")
    (folder / ".gitattributes").write_text("* -text\n")
