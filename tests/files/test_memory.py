"""A page of a 200 MB file is read in under 100 MB. Run this file to print the figures."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")

LINE = "é" + "x" * 97 + "\n"
CASES = {
    "first page": (LINE, 0, "9900"),
    "last page": (LINE, 1_999_950, "4950"),
    "one line": ("x" * 100, 0, "memory_mb"),
    "past one line": ("x" * 100, 1, "0"),
}
# getrusage would count the memory of the process that started this one.
READER = """
import re, sys
from camel_deep.tools.files import DiskBackend
from tests.files.driver import Files

try:
    outcome = len(Files(DiskBackend(sys.argv[1])).read_file("/big", int(sys.argv[2]), 100))
except OSError as error:
    outcome = "memory_mb" if "memory_mb" in str(error) else error
print(outcome, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def measure(unit: str, offset: int) -> tuple[str, float]:
    """Return the page's length, or the limit that refused it, and the whole process's peak in MB."""
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "big").open("wb") as stream:
            stream.writelines([unit.encode() * 10_000] * 200)
        command = [sys.executable, "-c", READER, folder, str(offset)]
        outcome, peak = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).split()
    return outcome, int(peak) * 1024 / 1e6


@pytest.mark.parametrize("case", CASES)
def test_a_page_of_a_large_file_takes_little_memory(case):
    unit, offset, expected = CASES[case]
    outcome, peak = measure(unit, offset)
    assert outcome == expected
    assert peak < 100


if __name__ == "__main__":
    for name, (unit, offset, _) in CASES.items():
        print(f"{name}: {measure(unit, offset)[1]:.0f} MB")
