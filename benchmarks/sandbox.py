"""What the gate, the labels and the masks add to a command: `python -m benchmarks.sandbox`.

The peer is the same backend with the same mount and limits, called directly. docs/sandbox.md has the figures.
"""

import argparse
import itertools
import os
import platform
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from camel_deep import DiskBackend, Policy, run_plan
from camel_deep.sandbox.choice import open_backend
from camel_deep.sandbox.container import DEFAULT_IMAGE
from camel_deep.sandbox.job import Bind, Job, SandboxError
from camel_deep.tools.mounts.handover import command_user

POLICY = """
version = 1

[[allow]]
name = "run"
tools = ["execute", "bare", "lap"]
trust = "any"
accepts = ["*"]

[[deny]]
name = "no-keys"
paths = ["/**/.env", "/**/*.pem", "/**/.git/**"]

[sandbox]
backend = "{backend}"
image = "{image}"
mounts = {{ "/src" = "{mode}" }}
"""
PLAN = "for n in range({rounds}):\n    lap()\n    bare()\n    lap()\n    code = execute(['true']).exit_code\n"
CASES = ((10, "rw", 50), (10_000, "ro", 300), (10_000, "rw", 300))
"""Files, the mount, and the most milliseconds that a call should add."""


def fill(root: Path, files: int) -> None:
    for number in range(files):
        folder = root / "src" / f"package{number // 100}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"module{number}.py").write_text("pass\n")


def measure(backend: str, image: str, root: Path, mode: str, rounds: int) -> tuple[float, float]:
    """Return the median milliseconds of the bare backend and of a gated call. They take turns."""
    policy = Policy.parse(POLICY.format(backend=backend, image=image, mode=mode))
    sandbox, disk = policy._document.sandbox, DiskBackend(root, root.with_name("state"))
    binds = (Bind("/src", mode, True),)
    job = Job(("true",), sandbox.limits, command_user(disk), lambda: None, root=str(root), binds=binds)
    times = []
    with ExitStack() as cleanup:
        runner = open_backend(backend, sandbox, cleanup)

        def lap() -> None:
            times.append(time.perf_counter() * 1000)

        def bare() -> None:
            assert runner.run(job).exit_code == 0

        plan = PLAN.format(rounds=rounds + 1) + "    assert code == 0\nlap()"
        result = run_plan(plan, policy=policy, backend=disk, tools=[lap, bare])
    if result.status != "done":
        sys.exit(f"the plan did not run: {result.error}")
    laps = [after - before for before, after in itertools.pairwise(times)][2:]
    return median(laps[::2]), median(laps[1::2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", action="append", choices=("bubblewrap", "docker"))
    parser.add_argument("--image", default=DEFAULT_IMAGE)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    load = os.getloadavg()[0]
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, user {os.geteuid()}, load {load:.1f}")
    print(f"{'backend':<12}{'files':>7}{'mount':>7}{'bare ms':>9}{'gated':>8}{'added':>8}{'target':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        for files in {files for files, _, _ in CASES}:
            fill(Path(scratch, str(files)), files)
        for backend in options.backend or ("bubblewrap", "docker"):
            try:
                for files, mode, target in CASES:
                    root = Path(scratch, str(files))
                    bare, gated = measure(backend, options.image, root, mode, options.rounds)
                    figures = f"{bare:9.0f}{gated:8.0f}{gated - bare:8.0f}{target:8}"
                    print(f"{backend:<12}{files:7,}{mode:>7}{figures}{'  missed' * (gated - bare > target)}")
            except SandboxError as error:
                print(f"{backend}: {error}")


if __name__ == "__main__":
    main()
