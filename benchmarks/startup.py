"""Times how long the command takes to start, beside a Python that does nothing.

Run it with the Python that camel-deep is installed in: python benchmarks/startup.py [RUNS]
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "invoices"
COMMAND = str(Path(sys.executable).with_name("camel-deep"))
PLAN = 'for path in glob("/inbox/*.txt"):\n    print(read_file(path).splitlines()[0])\n'


def time_once(command: list[str]) -> tuple[float, float]:
    """Return the wall and CPU seconds of one run."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(runs: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # An installed copy has its bytecode cached, whatever this shell says.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{scratch}/bytecode"
        plan = Path(scratch, "vendors.plan")
        plan.write_text(PLAN)
        places = [f"--policy={EXAMPLE / 'policy.toml'}", f"--workspace={EXAMPLE}", f"--state-dir={scratch}/s"]
        cases = {
            "python -c pass": [sys.executable, "-c", "pass"],
            "camel-deep --help": [COMMAND, "--help"],
            "camel-deep run --plan": [COMMAND, "run", f"--plan={plan}", *places],
        }
        print(f"{runs} runs each, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, in seconds")
        print(f"{'':<24}{'median':>8}{'slowest':>9}{'CPU':>7}")
        for name, command in cases.items():
            time_once(command)  # Fills the bytecode cache.
            walls, cpus = zip(*(time_once(command) for _ in range(runs)), strict=True)
            print(f"{name:<24}{statistics.median(walls):8.3f}{max(walls):9.3f}{statistics.median(cpus):7.3f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 15)
