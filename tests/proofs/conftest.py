import fcntl

import pytest

from tests.proofs.lean import PROOFS, tool


@pytest.fixture(scope="session")
def built():
    """The Lake project, built with warnings as errors. Workers take turns, so only the first compiles."""
    with (PROOFS / "lakefile.toml").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = tool("lake", "build", "--wfail", cwd=PROOFS)
    assert done.returncode == 0, done.stdout + done.stderr
    return PROOFS
