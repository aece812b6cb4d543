import json
import subprocess
import sys
from pathlib import Path


def test_sigkill_at_200_points_repeats_nothing_and_loses_nothing(tmp_path):
    command = [sys.executable, "-m", "tests.resume.crashes", str(tmp_path), "200"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    tally = json.loads(done.stdout)
    print(tally)
    assert tally["journal"] + tally["tool"] + tally["runtime"] == 200
    assert tally["approve"] == 200
    # Some died before the effect and some after it, and some died twice.
    assert min(tally["tool"], tally["retry"], tally["skip"], tally["again while resuming"]) >= 5
