"""An installed copy does the main job outside the checkout. The planner is a stand-in server."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from camel_deep.models.answers import write_reply
from camel_deep.policy.presets import PRESETS
from tests.cli.support import ROOT, completion, server_arguments
from tests.models.loopback import Loopback

PLAN = """\
totals = [extract("What is the total due?", read_file(path), float) for path in glob("/inbox/*.txt")]
print(f"{sum(totals):.2f}")
"""


def call(*command, **options) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_wheel(folder: Path, *flags: str) -> Path:
    call(sys.executable, "-m", "build", *flags, "--outdir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    return wheel


def check_main_job(command: list, workspace: Path, server: Loopback, **options) -> None:
    shutil.copytree(ROOT / "examples/invoices/inbox", workspace / "inbox")
    for preset in reversed(PRESETS):
        call(*command, "init", preset, "--force", **options)
        assert (workspace / "policy.toml").read_bytes() == (ROOT / f"policies/{preset}.toml").read_bytes()
    server.responses = [completion(PLAN), *(completion(write_reply(total)) for total in (426, 1250.4, 89.1))]
    answer = call(*command, "run", "Total the invoices", *server_arguments(server.url), **options)
    assert answer == "1765.50\n"


def test_the_wheels_own_files_do_the_main_job(tmp_path, workspace, server):
    """Quick, because it borrows this environment's dependencies."""
    site = tmp_path / "site"
    with zipfile.ZipFile(build_wheel(tmp_path / "dist", "--wheel", "--no-isolation")) as wheel:
        assert "camel_deep/py.typed" in wheel.namelist()
        wheel.extractall(site)
    env = os.environ | {"PYTHONPATH": str(site)}
    assert str(site) in call(sys.executable, "-c", "import camel_deep; print(camel_deep.__file__)", env=env)
    check_main_job([sys.executable, "-m", "camel_deep"], workspace, server, env=env)


@pytest.mark.full_install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_install_does_the_main_job(tmp_path, workspace, server, source):
    """With no extras and no pins, as a user installs it. From git it takes the last commit."""
    wanted = build_wheel(tmp_path / "dist") if source == "wheel" else f"git+{ROOT.as_uri()}"
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    call(tmp_path / "venv/bin/python", "-m", "pip", "install", "--quiet", "--no-compile", wanted)
    check_main_job([tmp_path / "venv/bin/camel-deep"], workspace, server)
