"""Writes sample records: `python -m tests.serve.sample FOLDER`. A shipped sample is never written again."""

import json
import shutil
import sys
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.serve import create_token
from tests.audit.sample import NOTICE
from tests.serve.support import POLICY, SESSIONS, Office

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    office = Office(folder / "state")
    ann, bo = office.caller("ann"), office.caller("bo", approve=True)
    brief = create_token("cy", expires=timedelta(hours=1), state_dir=office.state)
    known = {"notice": "TEST TOKENS. They protect nothing.", "ann": ann.token, "bo": bo.token, "cy": brief}
    with patch("camel_deep.runtime.gating.approvers._login", lambda: "sample"):
        with office.open(shutdown_seconds=0.1):
            done = ann.task("total = 6 * 7\ntotal")
            known |= {"session": done["contextId"], "done": done["id"], "paused": ann.task("pay(5)")["id"]}
            known["deleted"] = ann.session()
            ann.request("DELETE", f"{SESSIONS}/{known['deleted']}").raise_for_status()
            known["cancelled"] = ann.task("wait()", configuration={"returnImmediately": True})["id"]
            assert office.waiting.wait(30)
        office.go.set()
        with office.open():
            ann.settled(known["cancelled"])
            ann.rpc("CancelTask", id=known["cancelled"])
    shared_journal(office.state, create=False).close()
    (folder / "policy.toml").write_text(POLICY)
    (folder / "known.json").write_text(json.dumps(known, indent=2) + "\n")
    for key in (office.state / "keys").iterdir():
        key.write_text(NOTICE + key.read_text())
    shutil.rmtree(office.state / "locks")
    (folder / ".gitattributes").write_text("* -text\n")
