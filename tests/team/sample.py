"""Writes a sample state directory of a team's runs: `python -m tests.team.sample FOLDER`.

It needs the Temporal server of the tests. A sample that a release has shipped is never written again,
since its point is to be old.
"""

import asyncio
import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from camel_deep.audit.keys import public_pem
from camel_deep.labels import Label, Trust
from camel_deep.runtime.loop import run_task
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.remote.replies import Asked, reply_metadata
from camel_deep.runtime.result import RunResult
from tests.audit.sample import NOTICE
from tests.remote.peers import Home, standing_in
from tests.remote.test_signed import KEY, TRUSTS, signing
from tests.team.support import Office, fan
from tests.temporal.support import Branch, queue_on, temporal_server

SCRIPTS = {
    "Root": [
        "send('first')\n1 / 0",
        "send('first')\nparallel([subtask('fixer', 'Fix'), subtask('helper', 'Pay', to=contact())])",
    ],
    "Fix": ["observe(mail())", "helper('Post')"],
    "Post": "post('fixed')\n1",
    "Pay": "pay(to)\n2",
    "A": "wait('a')\n1",
    "B": "wait('b')\n2",
}
ASKED = Asked("Look it up.", {"n": 1, "text": "é"}, "nonce")
LABEL = Label.make(Trust.CHOSEN, ["pii"], ["ana"])


def record(state):
    """Return the ids of the runs. Planners are scripted, and the remote agent is a stand-in."""
    office = Office(SCRIPTS, state=state)
    runs = {"crashed": office.resume_after_crash(fan("A", "B")).run}
    runs["paused"] = asyncio.run(run_task("Root", **office.given)).run
    with standing_in() as peer:
        peer.answer = signing(LABEL)
        runs["remote"] = Home(peer.url, TRUSTS).run("task('far', 'Look it up.')", state_dir=state).run
    with tempfile.TemporaryDirectory() as folder, temporal_server(Path(folder)) as (address, _):
        root = Branch(queue_on(address), state, SCRIPTS)
        with root.colleague().working():
            runs["workers"] = root.answer(root.run("helper('Pay', to=contact())")).run
    return runs


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with patch("camel_deep.runtime.team.shift._name", lambda: "1@sample"):
        (folder / "runs.json").write_text(json.dumps(record(folder / "state"), indent=1) + "\n")
    shared_journal(folder / "state", create=False).close()
    reply = reply_metadata(ASKED, RunResult("run", "done", value="found", label=LABEL), "0" * 64, KEY)
    signer = public_pem(KEY.public_key().public_bytes_raw()).decode().split()[3]
    (folder / "reply.json").write_text(json.dumps({"key": signer, **reply}, indent=1) + "\n")
    for key in (folder / "state" / "keys").iterdir():
        key.write_text(NOTICE + key.read_text())
    shutil.rmtree(folder / "state" / "locks")
    (folder / ".gitattributes").write_text("* -text\n")
