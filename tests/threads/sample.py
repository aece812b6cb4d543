"""Writes a sample thread: `python -m tests.threads.sample FOLDER`. A shipped one is never written again."""

import shutil
import sys
from pathlib import Path
from unittest.mock import patch

from camel_deep import SummarizationConfig
from camel_deep.runtime.recording.durable import shared_journal
from tests.audit.sample import NOTICE
from tests.threads.support import POLICY, World

VALUES = """\
from collections import Counter, deque, namedtuple
class Bill(BaseModel):
    total: Decimal
mail = inbox()
job = {"to": contacts()["ana"], "mail": mail[0], "seen": {1}}
kinds = Counter("aab"), deque([1], 2), namedtuple("P", "x")(1), Bill(total=Decimal("4.20"))
lost = iter(mail)
"""

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    state, config = folder / "state", SummarizationConfig(trigger=("turns", 2), keep=("turns", 1))
    with patch("camel_deep.runtime.gating.approvers._login", lambda: "sample"):
        world = World("Lunch at one.", state_dir=state, owner="ann", summarization=config)
        world.done(VALUES, task="Read my mail.")
        world.during = lambda *_: world.thread.steering.steer("Only count it.")
        world.done("note('a')\nnote('b')", "len(mail)", task="Note it.", output_schema=int)
        world.say("Ann has read her mail.", "pay(len(mail))\npaid = True", task="Pay for it.")
    shared_journal(state, create=False).close()
    (folder / "policy.toml").write_text(POLICY)
    for key in (state / "keys").iterdir():
        key.write_text(NOTICE + key.read_text())
    shutil.rmtree(state / "locks")
    (folder / ".gitattributes").write_text("* -text\n")
