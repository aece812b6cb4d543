"""When a retry runs a command again."""

import pytest

from tests.runtime.support import plan_and_run
from tests.sandbox.support import ALLOW, deny, source

COMMAND = "execute('echo ran >> src/log')"
HIDDEN = source("/src/hr/**", 'classes = ["pii"]') + deny("/src/hr/**", more='tools = ["execute"]')


@pytest.mark.parametrize(
    ("between", "runs"),
    [
        ("pass", 1),
        ("write_file('/src/a', 'fixed')", 2),
        ("write_file('/elsewhere', 'x')", 1),
        ("if secret():\n    write_file('/src/hr/a', 'x')", 1),
    ],
)
def test_a_command_runs_again_only_after_a_change_that_it_can_see(bubblewrap, between, runs):
    given = bubblewrap.given(ALLOW + HIDDEN, {"/src": "rw"})
    result, _ = plan_and_run([f"{COMMAND}\n1 / 0", f"{between}\n{COMMAND}"], given.pop("policy"), **given)
    assert result.status == "done", result.error
    assert (bubblewrap.root / "src/log").read_text() == "ran\n" * runs
