import os
import re
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from google.adk.skills.models import Frontmatter, Resources, Skill

from camel_deep import Policy, PolicyError, SkillsConfig, resume_run
from camel_deep.cli import main
from camel_deep.policy.signature import sign
from camel_deep.testing import ScriptedModel
from camel_deep.tools.skills.skill import from_adk, read_folder
from tests.components import missing
from tests.daily.support import FILES, allow, rule, skill_text, source

EXAMPLE = Path(__file__).parents[2] / "examples" / "skills"
USE = allow("use_skill", "read_reference", "send")
MOUNTS = 'mounts = { "/" = "ro" }'
BOMB = "a: &a [x, x]\nb: &b [*a, *a]\n"
OBJECT = Skill(
    frontmatter=Frontmatter(name="wave", description="Waves: at people."),
    instructions="Wave twice.",
    resources=Resources(references={"how.md": "With a hand."}),
)


@pytest.fixture
def greet(desk):
    desk.policy(USE)
    desk.file(desk.skills / "greet/SKILL.md", skill_text("greet"))
    desk.file(desk.skills / "greet/references/words.md", "Olá")
    assert desk.pin() == 0
    return {"skills": [desk.skills]}


@pytest.fixture(params=["bubblewrap", "docker"])
def sandbox(request, monkeypatch, isolated_environment):
    """The start of a [sandbox] table. Docker is reached only at TEST_DOCKER_HOST."""
    if request.param == "bubblewrap":
        if not shutil.which("bwrap"):
            missing("there is no bwrap on PATH: install it, as with `apt-get install bubblewrap`")
        return '[sandbox]\nbackend = "bubblewrap"\n'
    if not os.environ.get("TEST_DOCKER_HOST"):
        missing('there is no Docker daemon for the tests: run `eval "$(.ci/docker)"`')
    monkeypatch.setenv("DOCKER_HOST", os.environ["TEST_DOCKER_HOST"])
    return f'[sandbox]\nbackend = "docker"\nimage = "{os.environ["TEST_DOCKER_BASE"]}"\n'


def test_metadata_comes_first_then_instructions_then_references(desk, greet):
    plans = [
        "use_skill('greet')\nsend('no')",
        "use_skill('greet', 'words.md')",
        "send(read_reference('greet', 'words.md'))",
    ]
    result = desk.task(*plans, **greet)
    texts = ("- greet: Greets people.", "Say hello twice.", "Olá")
    assert [[text in prompt for text in texts] for prompt in desk.prompts] == [
        [1, 0, 0],
        [1, 1, 0],
        [1, 1, 1],
    ]
    assert (result.status, desk.sent, desk.warnings) == ("done", ["Olá"], [])
    assert desk.history(result).calls[-1].arguments["text"].label.is_open
    shutil.rmtree(desk.skills)
    assert desk.replayed(result).status == "done"


def test_the_example(desk, sandbox):
    shutil.copy(EXAMPLE / "policy.toml", desk.policy_file)
    desk.policy_file.write_text(desk.policy_file.read_text() + sandbox)
    assert desk.pin(EXAMPLE) == 0
    desk.file("x.csv", "category,amount\nmeals,1.5\ntravel,20\nmeals,2\n")
    plan = """
totals = run_script("expense-report", "totals.py", [read_file("/x.csv")])
template = read_reference("expense-report", "assets/report.md")
write_file("/report.md", template.replace("{totals}", totals.stdout))
"""
    result = desk.task("use_skill('expense-report')", plan, skills=[EXAMPLE])
    assert (desk.root / "report.md").read_text() == "# Expenses\n\n- meals: 3.50\n- travel: 20.00\n"
    assert desk.replayed(result).status == "done"


def test_a_script_runs_from_the_pinned_bytes_under_the_sandboxs_rules(desk, greet, sandbox):
    script = desk.file(desk.skills / "greet/scripts/go", '#!/bin/sh\ncat "$SKILL_DIR"/references/* "$@"')
    desk.file("a.txt", " mundo")
    desk.file("b.key", "KEY")
    desk.file("base64.py", "raise SystemExit('the workspace ran')")
    desk.pin()
    desk.policy(USE, allow("run_script"), sandbox + MOUNTS, rule("deny", more='paths = ["/*.key"]'))

    def planner(request):
        script.write_text("#!/bin/sh\necho swapped")
        return "run_script('greet', 'go', ['a.txt', 'b.key']).stdout"

    original = script.read_text()
    result = desk.task(planner, **greet)
    assert (
        result.value == "Olá mundo" and str(desk.history(result).calls[0].returned.label.trust) == "untrusted"
    )
    script.write_text(original)
    narrow = allow("run_script", more='trust = "any"\naccepts = ["private"]')
    desk.policy(USE, narrow, sandbox + MOUNTS, source("/a.txt", 'classes = ["pii"]'))
    assert "pii" in desk.task("run_script('greet', 'go')", "pass", **greet).error


def test_a_script_never_runs_on_the_host(desk, greet):
    desk.file(desk.skills / "greet/scripts/go.sh", "touch ran")
    desk.pin()
    desk.policy(USE, allow("run_script"), '[sandbox]\nbackend = "local"\nunsafe_run_on_host = true')
    assert "only in Docker or bubblewrap" in desk.task("run_script('greet', 'go.sh')", "pass", **greet).error
    assert not (desk.root / "ran").exists()


@pytest.mark.parametrize("file", ["SKILL.md", "references/words.md", "assets/new"])
def test_any_change_voids_the_pin(desk, greet, file):
    check = ["skills", "check", str(desk.policy_file), str(desk.skills)]
    assert main(check) == 0
    desk.file(desk.skills / "greet" / file, skill_text("greet", body="Changed"))
    desk.task("pass", **greet)
    assert "greet" not in desk.prompts[0] and "changed since it was pinned" in desk.warnings[0]
    assert main(check) == 1


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("No front matter", "must start with"),
        ("---\nname: bad\n---\n", "needs a description"),
        ("---\n- a\n---\n", "needs a name"),
        (skill_text("bad", "Use when: asked"), "YAML on line 3"),
        (skill_text("bad", '"\\UFFFFFFFF"'), "not valid YAML"),
        (skill_text("bad", f"x\n{BOMB}"), "alias"),
        (skill_text("bad", "[" * 5000), "deep nesting"),
        (skill_text("bad", "!!python/object/apply:os.getcwd []"), "needs a description"),
        (skill_text("bad", "x" * 1025), "1,024"),
        (skill_text("bad", "\x1b[1m"), "control character"),
        (skill_text("other"), "that of its folder"),
        (skill_text("bad", body="x" * 100_001), "100,000"),
        (b"\xff\xfe\0\0\1", "cannot read"),
        (lambda path: path.symlink_to("../greet/SKILL.md"), "link"),
        (os.mkfifo, "special file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_one_bad_skill_is_named_and_the_rest_work(desk, greet, capsys, content, words):
    file = desk.skills / "bad" / "SKILL.md"
    file.parent.mkdir()
    content(file) if callable(content) else desk.file(file, content)
    assert desk.pin() == 1 and words in capsys.readouterr().err
    config = SkillsConfig(pins={"bad": "0" * 64})
    desk.task("pass", skills_config=config, state_dir=None, **greet)
    assert "- greet:" in desk.prompts[0] and "- bad" not in desk.prompts[0] and len(desk.warnings) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_any_editor_is_read(desk, greet, encoding):
    text = skill_text("greet", ">\n  Olá\n  a todos\nmetadata:\n  version: 1.0\nallowed-tools:\xa0Bash")
    desk.file(desk.skills / "greet/SKILL.md", text.replace("\n", "\r\n").encode(encoding))
    desk.pin()
    desk.task("pass", skills=[desk.skills / "greet"])
    assert "- greet: Olá a todos\n" in desk.prompts[0] + "\n"


def test_the_settings_of_adk_deepagents(desk, greet):
    desk.file(desk.skills / "greet/SKILL.md", skill_text("Greeter"))
    assert desk.pin(None, "--lenient") == 0
    for strict in (True, False):
        config = SkillsConfig(extra={"skills_directories": [desk.skills], "strict_validation": strict})
        desk.task("pass", skills_config=config)
        assert ("- greet:" in desk.prompts[0]) is not strict
    with pytest.raises(ValueError, match="no setting 'db_url'"):
        SkillsConfig(extra={"db_url": "x"})
    with pytest.raises(TypeError, match="list of folders"):
        desk.task("pass", skills="./skills")


def test_an_adk_skill_is_pinned_too(desk):
    desk.policy(USE)
    desk.task("pass", skills=[OBJECT])
    assert "wave" not in desk.prompts[0] and "--skill MODULE:NAME" in desk.warnings[0]
    desk.task("pass", skills=[OBJECT], skills_config=SkillsConfig(pins={"wave": from_adk(OBJECT).digest}))
    assert "- wave: Waves: at people." in desk.prompts[0]
    assert main(["skills", "pin", str(desk.policy_file), "--skill", f"{__name__}:OBJECT", "--yes"]) == 0
    assert (
        desk.task("use_skill('wave')", "read_reference('wave', 'how.md')", skills=[OBJECT]).value
        == "With a hand."
    )
    assert "Wave twice." in desk.prompts[1]


def test_nothing_is_pinned_unseen_and_the_review_is_escaped(desk, capsys):
    desk.policy(USE)
    desk.file(desk.skills / "greet/SKILL.md", skill_text("greet", body="a\U000e0041\x1b[8m"))
    assert main(["skills", "pin", str(desk.policy_file), str(desk.skills)]) == 1
    assert "| a\\U000e0041\\x1b[8m\n" in capsys.readouterr().out
    assert not (desk.home / "policy.toml.skills").exists()


def test_damaged_pins_stop_the_run(desk, greet):
    (desk.home / "policy.toml.skills").write_text("{}")
    with pytest.raises(PolicyError, match="not a pins file"):
        desk.task("pass", **greet)


def test_the_sandboxs_placeholder_pins_nothing(desk, greet):
    (desk.home / "policy.toml.skills").unlink()
    (desk.home / "policy.toml.skills").mkdir()
    assert desk.task("pass", **greet).status == "done" and "not pinned" in desk.warnings[0]


def test_skills_need_a_rule(desk, greet):
    desk.policy(allow("send"))
    desk.task("pass", **greet)
    assert "greet" not in desk.prompts[0] and "no rule allows use_skill" in desk.warnings[0]


def test_a_reference_cannot_lead_out_of_its_skill(desk, greet):
    result = desk.task("read_reference('greet', '../../policy.toml')", "pass", **greet)
    assert desk.history(result).calls[0].result.outcome == "raised"


@pytest.mark.parametrize("change", [False, True])
def test_a_resumed_run_has_the_skills_that_it_began_with(desk, greet, change):
    desk.policy(allow("use_skill", "read_reference"), rule("ask", "send"))
    paused = desk.task("use_skill('greet')", "send('x')\nread_reference('greet', 'words.md')", **greet)
    if change:
        desk.file(desk.skills / "greet/references/words.md", "Changed")
        desk.pin()
    answer = {"answer": "approve", "pending_id": paused.pending.id, "approver": "ann"}
    model = ScriptedModel(["pass"])
    result = resume_run(paused.run, model=model, **answer, **desk.options())
    assert (result.status, result.value) == (("denied", None) if change else ("done", "Olá"))
    assert all("Say hello twice." in prompt for prompt in model.prompts)


def test_which_skills_a_plan_left_intact_is_information(desk):
    folder = desk.root / "skills"
    desk.policy(USE, allow(*FILES))
    desk.file(folder / "greet/SKILL.md", skill_text("greet"))
    desk.pin(folder)
    assert desk.conditions(skills=[folder]) == ("trusted", ["private"])
    desk.plan("delete_file('/skills/greet/SKILL.md')")
    assert desk.conditions(skills=[folder]) == ("chosen", ["private"])
    desk.policy(USE, allow(*FILES), rule("deny", more='effect = "write"\npaths = ["/skills/**"]'))
    assert desk.conditions(skills=[folder]) == ("trusted", [])


def test_a_deny_hides_a_skill_in_the_workspace(desk):
    desk.policy(USE, rule("deny", more='paths = ["/**/.env"]'))
    desk.file("greet/SKILL.md", skill_text("greet"))
    desk.file("greet/.env", "KEY")
    desk.pin(desk.root)
    desk.task("pass", skills=[desk.root])
    assert "greet" not in desk.prompts[0] and "/greet/.env" in desk.warnings[0]


@pytest.mark.parametrize(
    ("spec", "has"), [({}, "greet"), ({"skills": [OBJECT]}, "wave"), ({"tools": []}, None)]
)
def test_a_sub_agent_has_its_own_skills_or_the_roots(desk, greet, spec, has):
    desk.policy(USE, allow("task"), source("/AGENTS.md", "trusted = true\npublic = true"))
    desk.file("AGENTS.md", "For the root.")
    config = SkillsConfig(pins={"wave": from_adk(OBJECT).digest})
    agents = [{"name": "helper", "description": "Helps.", **spec}]
    plans = ["task('helper', 'Go')", *([f"use_skill('{has}')"] if has else []), "'done'"]
    result = desk.task(*plans, subagents=agents, skills_config=config, memory=["/AGENTS.md"], **greet)
    root, child, *_ = desk.prompts
    assert "- greet:" in root and "- wave:" not in root and "For the root." not in child
    assert [name for name in ("greet", "wave") if f"- {name}:" in child] == ([has] if has else [])
    assert ("twice." in desk.prompts[-1]) is bool(has)
    assert result.value == desk.replayed(result).value == "done"


def test_a_skill_that_the_host_pinned_cannot_vanish_unnoticed(desk):
    folder = desk.root / "skills"
    desk.policy(USE, allow(*FILES))
    desk.file(folder / "greet/SKILL.md", skill_text("greet"))
    config = SkillsConfig(pins={"greet": read_folder(folder / "greet").digest})
    assert desk.conditions(skills=[folder], skills_config=config) == ("trusted", ["private"])
    shutil.rmtree(folder / "greet")  # As a command could.
    assert desk.conditions(skills=[folder], skills_config=config) == ("chosen", ["private"])
    desk.policy(USE, allow(*FILES), rule("deny", more='effect = "write"\npaths = ["/skills/**"]'))
    assert desk.conditions(skills=[folder], skills_config=config) == ("trusted", [])


@pytest.mark.parametrize("named", ["", "greet"])
def test_a_deleted_skill_is_reported_and_its_pin_can_be_dropped(desk, named):
    folder = desk.root / "skills"
    desk.policy(USE, allow(*FILES))
    desk.file(folder / "greet/SKILL.md", skill_text("greet"))
    desk.pin(folder)
    shutil.rmtree(folder / "greet")
    words = [str(desk.policy_file), str(folder / named)]
    assert main(["skills", "check", *words]) == main(["skills", "pin", *words]) == 1
    assert desk.conditions(skills=[folder])[0] == "chosen"
    assert desk.pin(folder / named) == 0
    assert desk.conditions(skills=[folder])[0] == "trusted"


def test_a_reviewed_plan_has_a_skills_files_and_cannot_be_cut_short(desk, greet, capsys):
    def run(plan):
        paths = {"policy": desk.policy_file, "skills": desk.skills, "workspace": desk.root}
        paths |= {"state-dir": desk.state, "plan": desk.file(desk.home / "plan.py", plan)}
        return main(["run", *(f"--{name}={path}" for name, path in paths.items())])

    assert run("use_skill('greet')\nprint('the rest')") == 1
    desk.policy(allow("read_reference"))
    capsys.readouterr()
    assert run("print(read_reference('greet', 'words.md'))") == 0 and capsys.readouterr().out == "Olá\n"
    desk.file(desk.skills / "greet/new.md", "")
    assert run("read_reference('greet', 'words.md')") == 1 and "has changed" in capsys.readouterr().err


def test_a_signed_policy_covers_the_pins_through_their_digest(desk, greet, capsys):
    key, public = Ed25519PrivateKey.generate(), desk.home / "key.pub"
    public.write_bytes(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))

    def run_signed():
        (desk.home / "policy.toml.sig").write_bytes(sign(desk.policy_file.read_bytes(), key))
        desk.task("pass", policy=Policy.load(desk.policy_file, trust_key=public), **greet)

    with pytest.raises(PolicyError, match="signature does not cover"):
        run_signed()
    desk.pin()
    desk.policy(USE, "[skills]", re.search(r'digest = "\w+"', capsys.readouterr().err)[0])
    run_signed()
    assert "- greet:" in desk.prompts[0]
    desk.file(desk.skills / "greet/SKILL.md", skill_text("greet", "Changed"))
    assert desk.pin() == 0 and main(["skills", "check", str(desk.policy_file), str(desk.skills)]) == 1
    with pytest.raises(PolicyError, match="not those that the policy's digest names"):
        run_signed()


def test_a_retry_runs_a_script_again_once_its_input_is_fixed(desk, greet, sandbox):
    desk.file(desk.skills / "greet/scripts/go.sh", "cat a.txt")
    desk.file("a.txt", "old")
    desk.pin()
    desk.policy(USE, allow("run_script", "write_file"), sandbox + MOUNTS)
    run = "run_script('greet', 'go.sh').stdout"
    plans = f"{run}\n1 / 0", f"write_file('/a.txt', 'new', overwrite=True)\n{run}"
    assert desk.task(*plans, **greet).value == "new"
