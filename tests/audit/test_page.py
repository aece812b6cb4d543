"""The commands in docs/audit.md run as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.audit.support import ROOT

VERIFYING, SUPPLYING, SIGNING = re.findall(
    r"^```sh\n(.*?)^```", (ROOT / "docs/audit.md").read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
)


def test_a_signed_policy_runs_under_supplied_keys_and_its_journal_verifies(tmp_path):
    (tmp_path / "policy.toml").write_text("version = 1\n")
    (tmp_path / "job.plan").write_text("print(6 * 7)\n")
    state, path = tmp_path / "state", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", SUPPLYING + SIGNING + VERIFYING],
        cwd=tmp_path,
        env={"PATH": path, "HOME": str(tmp_path), "CAMEL_DEEP_STATE_DIR": str(state)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "42" in done.stdout.split(), done.stderr
    assert '"camel-deep checkpoint"' in (tmp_path / "checkpoints.jsonl").read_text()
    assert not list(state.glob("keys/*"))
