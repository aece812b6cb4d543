"""The commands in docs/start.md and docs/policy.md run in a shell, and print what the pages show."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
START = (ROOT / "docs" / "start.md").read_text(encoding="utf-8")
POLICY = (ROOT / "docs" / "policy.md").read_text(encoding="utf-8")
QUESTION = re.compile(r"[0-9a-f]{16} --id [0-9a-f]{32}")
PLACEHOLDER = "RUN --id ID"


@pytest.fixture
def shell(tmp_path):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "CAMEL_DEEP_STATE_DIR": str(tmp_path / "state"),
    }
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return lambda command, folder: subprocess.run(
        ["sh", "-c", command], cwd=folder, env=environment, text=True, **streams
    )


def pattern(shown):
    """A line of `...` stands for any lines, and `...` within a line for any text in it."""
    return "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in shown.splitlines()
    )


def test_the_start_page_from_top_to_bottom(shell, tmp_path):
    folder = tmp_path / "empty"
    folder.mkdir()
    report, question, endings = folder / "out" / "Ship on Friday", PLACEHOLDER, []
    for language, block in re.findall(r"(?ms)^```(console|toml)\n(.*?)^```", START):
        if language == "toml":
            with (folder / "policy.toml").open("a") as policy:
                policy.write(block)
            continue
        for step in re.split(r"(?m)^\$ ", block)[1:]:
            command, _, shown = step.partition("\n")
            assert not report.exists()
            done = shell(command.replace(PLACEHOLDER, question), folder)
            assert re.fullmatch(pattern(shown), QUESTION.sub(PLACEHOLDER, done.stdout)), done.stdout
            if asked := QUESTION.search(done.stdout):
                question = asked[0]
            if command.startswith("camel-deep"):
                endings.append((command.split()[1], done.returncode))
    assert endings == [("init", 0), ("run", 0), ("policy", 1), ("run", 3), ("run", 4), ("approve", 0)]
    assert report.read_text() == "Noted"

    (folder / "fill.plan").write_text('write_file("/out/copy.txt", read_file("/note.txt"))')
    assert shell("camel-deep run --plan fill.plan --policy policy.toml", folder).returncode == 0
    assert (folder / "out" / "copy.txt").read_text() == "Ship on Friday\n"


def test_the_policy_page_s_checks_pass_on_the_ci_example(shell, tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "ci", tmp_path / "ci")
    (commands,) = re.findall(r"(?ms)^```sh\n(.*?)^```", POLICY)
    for command in commands.splitlines():
        done = shell(command, folder)
        assert done.returncode == 0, done.stdout
