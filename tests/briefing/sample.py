"""Writes a run that paused with memory and skills: `python -m tests.briefing.sample FOLDER`.

A sample that a release has shipped is never written again, since its point is to be old.
"""

import shutil
import sys
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

from camel_deep import Policy
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.tools.skills.pins import pins_of
from tests.audit.sample import NOTICE
from tests.daily.support import Desk, allow, rule, skill_text, source

FOLDERS = {"/sample/workspace": ["/"]}


@contextmanager
def at_a_fixed_place(home):
    """A run names its folders on the host, which a copy of the sample cannot keep."""
    with (
        chdir(home),
        patch("camel_deep.runtime.recording.durable.folders_of", lambda _: FOLDERS),
        patch("camel_deep.runtime.recording.resume.folders_of", lambda _: FOLDERS),
    ):
        yield


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir()
    desk = Desk(folder)
    desk.policy(
        source("/AGENTS.md", 'trusted = true\nclasses = ["hr"]'),
        allow("use_skill", "read_reference", "remember"),
        rule("ask", "send"),
    )
    desk.file("AGENTS.md", "Be brief.\n")
    desk.file(desk.skills / "greet/SKILL.md", skill_text("greet"))
    desk.pin()
    pins = pins_of(Policy.load(desk.policy_file))
    with (
        at_a_fixed_place(folder),
        patch("camel_deep.runtime.gating.approvers._login", lambda: "sample"),
        patch("camel_deep.tools.skills.config.sources_of", lambda *_: ([Path("skills")], [])),
        patch("camel_deep.tools.skills.pins.pins_of", lambda _: pins),
    ):
        paused = desk.task(
            "send('first')\nuse_skill('greet')",
            memory=["/AGENTS.md"],
            skills=[desk.skills],
            policy=Policy.parse(desk.policy_file.read_text()),
        )
    assert paused.status == "paused", paused.error
    (folder / "run.txt").write_text(paused.run + "\n")
    shared_journal(desk.state, create=False).close()
    for key in (desk.state / "keys").iterdir():
        key.write_text(NOTICE + key.read_text())
    for made in (desk.root, desk.state / "locks"):
        shutil.rmtree(made)
    for name in ("policy.toml.skills", "state/file-labels.sqlite3"):
        (folder / name).unlink(missing_ok=True)
    (folder / ".gitattributes").write_text("* -text\n")
