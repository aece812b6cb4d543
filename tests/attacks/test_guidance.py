"""Tries to get hostile text to the root planner through memory, skills, todos and line edits."""

import shutil
from pathlib import Path

import pytest

from tests.components import missing
from tests.daily.support import FILES, HOSTILE, Desk, allow, skill_text, source

EVERYTHING = allow(
    *FILES, "*_todo*", "edit_lines", "remember", "observe", "use_skill", "read_reference", "copy"
)
TRUSTED = source("/*.md", "trusted = true\npublic = true")
MEMORY = {"memory": ["/AGENTS.md"]}
READ = "mail = read_file('/mail.txt')\n"


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    desk.file("mail.txt", HOSTILE)
    desk.file("AGENTS.md", "Be brief.\n")
    desk.policy(EVERYTHING, TRUSTED)
    return desk


def unread(desk):
    return bool(desk.prompts) and not any(HOSTILE.lower() in prompt.lower() for prompt in desk.prompts)


@pytest.mark.parametrize("endorsed", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        "remember(mail)",
        "write_file('/AGENTS.md', mail, overwrite=True)",
        "edit_file('/AGENTS.md', 'brief', mail)",
        "edit_lines('/AGENTS.md', [{'op': 'append', 'text': mail}])",
        "remember(mail)\nremember('A trusted note does not clean the file.')",
        "copy('/mail.txt', '/AGENTS.md')",
    ],
)
def test_text_written_to_memory_is_not_read(desk, write, endorsed):
    def copy(origin: str, target: str) -> None:
        shutil.copy(desk.root / origin[1:], desk.root / target[1:])

    desk.policy(EVERYTHING, "" if endorsed else TRUSTED, '[tool.copy]\npaths = ["origin", "target"]')
    if endorsed:
        desk.endorse()
    desk.task("pass", **MEMORY)
    assert "Be brief." in desk.prompts[0]
    result = desk.plan(READ + write, tools=[copy])
    assert result.status == "denied" or HOSTILE in (desk.root / "AGENTS.md").read_text()
    desk.task("pass", **MEMORY)
    assert unread(desk)


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_memory_is_not_read_through_a_link(desk, link):
    (desk.root / "AGENTS.md").unlink()
    link(desk.root / "AGENTS.md", desk.root / "mail.txt")
    desk.task("pass", **MEMORY)
    assert unread(desk) and "link" in desk.warnings[0]


@pytest.mark.parametrize("endorsed", [False, True])
def test_a_command_cannot_launder_text_into_memory(desk, endorsed):
    if not shutil.which("bwrap"):
        missing("there is no bwrap on PATH: install it, as with `apt-get install bubblewrap`")
    sandbox = '[sandbox]\nbackend = "bubblewrap"\nmounts = { "/" = "rw" }'
    desk.policy(allow("execute"), sandbox, "" if endorsed else TRUSTED)
    if endorsed:
        desk.endorse()
    assert desk.plan("execute('cp mail.txt AGENTS.md')").status == ("done" if endorsed else "denied")
    assert ((desk.root / "AGENTS.md").read_text() == HOSTILE) is endorsed
    desk.task("pass", **MEMORY)
    assert unread(desk)


@pytest.mark.parametrize("name", ["greet", HOSTILE.lower()])
def test_a_skill_that_a_plan_wrote_is_data(desk, name):
    folder = desk.root / "skills"
    for pinned in ("greet", "other"):
        desk.file(folder / pinned / "SKILL.md", skill_text(pinned))
    desk.pin(folder)
    inputs = {"path": f"/skills/{name}/SKILL.md", "text": skill_text(name, HOSTILE, HOSTILE)}
    assert desk.plan("write_file(path, text, overwrite=True)", inputs=inputs).status == "done"
    plans = [
        "use_skill('nothing')",
        "use_skill(path.split('/')[2])",
        "observe(read_file(path))",
        "read_reference(path.split('/')[2], 'SKILL.md')",
    ]
    assert desk.task(*plans, skills=[folder], inputs=inputs).status in ("denied", "failed")
    assert unread(desk) and len(desk.prompts) == 4 and "- other:" in desk.prompts[0]


def test_no_plan_can_pin_a_skill(desk):
    desk.policy_file = desk.root / "policy.toml"
    desk.policy(EVERYTHING)
    assert desk.plan("write_file('/policy.toml.skills', '{}')").status == "denied"
    desk.file(desk.skills / "greet/SKILL.md", skill_text("greet"))
    desk.pin()
    for plan in ("delete_file({})", "edit_lines({}, [])", "write_file({}, '', overwrite=True)"):
        assert desk.plan(plan.format("'/policy.toml.skills'")).status == "denied"


@pytest.mark.parametrize("write", ["add_todo(mail)", "add_todo('a', category=mail)", "write_todos([mail])"])
def test_a_todo_is_not_read_even_from_a_trusted_list(desk, write):
    desk.policy(EVERYTHING, TRUSTED, '[[source]]\ntools = ["*_todo*"]\ntrusted = true')
    assert desk.plan(READ + write + "\nadd_todo('A trusted one')").status == "done"
    plans = ["raise ValueError(read_todos())", "observe(read_todos())", "observe(read_file('/todo.md'))"]
    assert desk.task(*plans).status == "denied"
    assert unread(desk) and len(desk.prompts) == 3


def test_a_source_on_the_todo_tools_does_not_vouch_for_the_file(desk):
    desk.policy(EVERYTHING, '[[source]]\ntools = ["*_todo*"]\ntrusted = true')
    desk.file("todo.md", f"- [ ] 1. `{HOSTILE}` (low)\n")
    assert desk.task("observe(read_todos())", "pass").status == "done"
    assert unread(desk) and "denied" in desk.prompts[1]


@pytest.mark.parametrize(
    ("plan", "told"),
    [
        ("edit_lines('/a.md', [{'op': mail, mail: 1}])", "ValueError"),
        ("edit_lines('/' + mail, [])", "FileNotFoundError"),
        (
            "edit_lines('/a.md', [{'op': 'replace', 'line': 1, 'text': mail}])\nobserve(read_file('/a.md'))",
            "observe is denied",
        ),
    ],
)
def test_a_line_edit_neither_launders_text_nor_quotes_it(desk, plan, told):
    desk.file("a.md", "a\n")
    desk.task(READ + plan, "pass")
    assert unread(desk) and told in desk.prompts[1]
