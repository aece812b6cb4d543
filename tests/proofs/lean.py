"""Runs the real Lean."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.components import missing

PROOFS = Path(__file__).parents[2] / "proofs"


def tool(name, *arguments, cwd, stdin=""):
    if shutil.which(name) is None:
        missing(f'{name} is not on PATH; to install Lean 4, run: eval "$(.ci/lean)"')
    return subprocess.run(
        [name, *arguments], cwd=cwd, input=stdin, capture_output=True, encoding="utf-8", timeout=600
    )


def ask_model(built, jobs):
    """Give the Lean model's answer to each job, from one process."""
    lines = "".join(json.dumps(job) + "\n" for job in jobs)
    done = tool("lake", "env", "lean", "--run", "Driver.lean", cwd=built, stdin=lines)
    assert done.returncode == 0, done.stdout + done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
