"""Writes sample memory, skills and todos: `python -m tests.daily.sample FOLDER`.

A sample that a release has shipped is never written again, since its point is to be old.
"""

import shutil
import sys
from pathlib import Path
from unittest.mock import PropertyMock, patch

from camel_deep.runtime.guidance.endorsements import Endorsements
from camel_deep.runtime.recording.durable import shared_journal
from tests.audit.sample import NOTICE
from tests.daily.support import Desk, allow, skill_text


def at_a_fixed_place():
    """An endorsement names its file's place on the host, which a copy of the sample cannot keep."""
    return patch.object(Endorsements, "file", PropertyMock(return_value=Path("/sample/AGENTS.md")))


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir()
    desk = Desk(folder)
    desk.policy(allow("use_skill", "read_reference", "*_todo*"))
    desk.file(desk.skills / "greet/SKILL.md", skill_text("greet"))
    desk.file(desk.skills / "greet/references/words.txt", "Bonjour\r\n")
    desk.pin()
    with patch("camel_deep.runtime.gating.approvers._login", lambda: "sample"), at_a_fixed_place():
        desk.file("AGENTS.md", "Be long.\n")
        desk.endorse()
        desk.memory("revoke")
        desk.file("AGENTS.md", "Be brief.\n")
        desk.endorse()
    desk.file(
        "todo.md",
        "# Mine\n<!-- camel-deep todos, version 1, last id 4 -->\n"
        "- [x] 1. `Call \\x60Ana\\x60\\n\\u202e` (high, `work`)\n- [~] 3. `C:\\\\milk` (low)\n",
    )
    shared_journal(desk.state, create=False).close()
    for key in (desk.state / "keys").iterdir():
        key.write_text(NOTICE + key.read_text())
    shutil.rmtree(desk.state / "locks", ignore_errors=True)
    (folder / ".gitattributes").write_text("* -text\n")
