"""Breaks label propagation in one place at a time, and checks that the tests notice: `make mutants`.

Works on a copy of the checkout. Give parts of names to run only some.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
MUTANTS = tomllib.loads(Path(__file__).with_name("mutants.toml").read_text())
TESTS = ["test_flows.py", "test_interpreter.py", "test_labels.py", "test_spelling.py", "test_properties.py"]


def first_failure(copy, tests):
    """Return the first test that fails in `copy`, or None."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-x",
        "--tb=no",
        "-rf",
        *(f"tests/plan/{test}" for test in tests),
    ]
    done = subprocess.run(
        command, cwd=copy, capture_output=True, text=True, env={**os.environ, "COLUMNS": "200"}
    )
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    if done.returncode and not failed:
        raise RuntimeError(f"the tests did not run:\n{done.stdout}")
    return failed[0].rpartition("::")[2] if failed else None


def main(wanted):
    chosen = {
        name: edit for name, edit in MUTANTS.items() if not wanted or any(part in name for part in wanted)
    }
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for tree in ("camel_deep", "tests/plan"):
            shutil.copytree(ROOT / tree, copy / tree)
        shutil.copy(ROOT / "pyproject.toml", copy)
        if failing := first_failure(copy, TESTS):
            raise RuntimeError(f"{failing} fails with nothing broken")
        caught = 0
        for name, (file, old, new) in chosen.items():
            path = copy / "camel_deep" / file
            original = path.read_text()
            path.write_text(original.replace(old, new))
            failing = first_failure(copy, TESTS)
            path.write_text(original)
            caught += failing is not None
            print(f"{name}: {failing or 'SURVIVED'}", flush=True)
    print(f"{caught} of {len(chosen)} breaks caught")
    return caught != len(chosen)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
