"""The commands in docs/postgres.md run as written."""

import os
import re
import subprocess
import sys

from camel_deep.state import SIGNING_KEY_VARIABLE, STORAGE_KEY_VARIABLE
from tests.audit.support import ROOT


def test_setting_up(database, tmp_path):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/postgres.md").read_text(), re.M | re.S)
    script = f'camel_deep() {{ "{sys.executable}" -m camel_deep "$@"; }}\n' + "".join(blocks)
    keys = {SIGNING_KEY_VARIABLE: "fleet", STORAGE_KEY_VARIABLE: "fleet.storage"}
    done = subprocess.run(
        ["sh", "-ec", script.replace("camel-deep ", "camel_deep ")],
        cwd=tmp_path,
        env=os.environ | keys,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"^42\n.* done .*^Verified: \d+ entries, 1 run ", done.stdout, re.M | re.S), done.stdout
    assert not list(tmp_path.rglob("*.sqlite3"))
