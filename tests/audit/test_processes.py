"""Many writers, killed writers, a full disk and a read-only one."""

import json
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from camel_deep.audit.errors import Busy
from camel_deep.audit.journal import Journal
from camel_deep.audit.verify import verify
from tests.audit.support import ENTRIES, ROOT, SECRET

PRELUDE = """\
import os, sys
from camel_deep.audit.journal import Conflict, Journal, JournalError
state, *arguments = sys.argv[1:]
"""


def python(code: str, *arguments: object) -> list[str]:
    return [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]


def start(code: str, *arguments: object) -> subprocess.Popen:
    pipe = subprocess.PIPE
    return subprocess.Popen(python(code, *arguments), cwd=ROOT, stdin=pipe, stdout=pipe, text=True)


def with_mount(mount: str, folder, command: list[str]) -> subprocess.CompletedProcess:
    """Run a command in a mount namespace of its own, where `mount` has acted on the folder `$0`."""
    shell = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*shell, mount, folder], capture_output=True).returncode:
        pytest.skip("mounting needs Linux and user namespaces")
    line = [*shell, f'{mount} && exec "$@"', folder, *command]
    return subprocess.run(line, cwd=ROOT, capture_output=True, text=True, timeout=120)


def test_eight_processes_create_write_and_rotate_at_once(tmp_path):
    code = """
print("ready", flush=True)
sys.stdin.read()
journal, run = Journal(state), arguments[0]
journal.begin(run)
try:
    journal.begin("shared")
except Conflict:
    pass
try:
    journal.append("shared", "answer", {}, {"by": run}, durable=True, expect_last=0)
    print("won")
except Conflict:
    pass
for n in range(100):
    journal.append(run, "call", {}, {"n": n}, durable=n % 2 == 0)
    if n == 50:
        journal.rotate()
"""
    writers = [start(code, state := tmp_path / "state", f"run{n}") for n in range(8)]
    assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 8
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait(120) for writer in writers] == [0] * 8
    assert "".join(writer.stdout.read() for writer in writers) == "won\n"
    found = verify(state)
    assert (found.head.seq, found.runs, len(found.keys)) == (1 + 9 + 1 + 800 + 8, 9, 9)
    with Journal(state) as journal:
        for n in range(8):
            assert [entry.private["n"] for entry in journal.entries(f"run{n}")] == list(range(100))


def test_threads_share_one_journal_while_it_is_verified(state):
    def write(run):
        journal.begin(run)
        for n in range(40):
            journal.append(run, "call", {}, {"n": n}, durable=False)
        verify(state)
        return [entry.private["n"] for entry in journal.entries(run)]

    with Journal(state) as journal, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(write, "abcdefgh")) == [list(range(40))] * 8


def test_a_forked_child_writes_beside_its_parent(state):
    code = """
journal = Journal(state)
journal.begin("forked")
child = os.fork()
for n in range(50):
    journal.append("forked", "call", {}, None, durable=False)
journal.close()
sys.exit(child and os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    subprocess.run(python(code, state), cwd=ROOT, check=True, timeout=120)
    assert verify(state).head.seq == ENTRIES + 101


def test_a_hold_excludes_threads_and_processes_until_its_holder_is_killed(state):
    def take():
        with journal.hold("alpha"):
            return True

    holder = start('with Journal(state).hold("alpha"):\n print(flush=True)\n sys.stdin.read()', state)
    with holder, Journal(state) as journal, ThreadPoolExecutor(1) as pool:
        holder.stdout.readline()
        with pytest.raises(Busy), journal.hold("beta"):
            take()
        holder.kill()
        holder.wait()
        with journal.hold("alpha"), pytest.raises(Busy):
            pool.submit(take).result()
        assert take()
    assert not list((state / "locks").iterdir())


def test_a_kill_during_creation_rotation_or_erasure_leaves_a_journal_that_works(tmp_path):
    code = """
import signal
for point in range(1, 1000):
    if not (child := os.fork()):
        steps = iter(range(point - 1, -1, -1))
        def die_in_time(frame, event, function):
            if event == "c_return" and function.__name__ in ("commit", "fsync", "link", "replace", "unlink"):
                if next(steps) == 0:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.setprofile(die_in_time)
        journal = Journal(f"{state}/{point}")
        journal.begin("first")
        journal.rotate()
        journal.erase("first", by="ada")
        os._exit(0)
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGKILL:
        break
"""
    subprocess.run(python(code, tmp_path), cwd=ROOT, check=True, timeout=120)
    states = list(tmp_path.iterdir())
    assert len(states) > 25
    for state in states:
        with Journal(state) as journal:
            journal.begin("later")
            journal.append("later", "call", {}, {"a": 1}, durable=False)
            assert journal.entries("later")[0].private == {"a": 1}
        verify(state)


def test_an_acknowledged_entry_survives_a_kill(state):
    code = """
journal = Journal(state)
while True:
    print(journal.append("beta", "call", {}, {"pad": "x" * 5000}, durable=False), flush=True)
"""
    for delay in random.Random(1).sample(range(30), 4):
        with start(code, state) as writer:
            first = writer.stdout.readline()
            time.sleep(delay / 1000)
            writer.kill()
            acknowledged = int((first + writer.stdout.read()).split()[-1])
        assert verify(state).head.seq >= acknowledged


@pytest.mark.skipif(not shutil.which("strace"), reason="counting syncs needs strace")
def test_a_durable_entry_is_one_sync_and_another_is_none(state, tmp_path):
    code = """
journal = Journal(state)
journal.begin("counted")
for durable in (True, True, False, True, False):
    os.getppid()
    journal.append("counted", "call", {}, {"a": 1}, durable=durable)
os._exit(0)
"""
    trace = ["strace", "-o", tmp_path / "trace", "-e", "trace=getppid,fsync,fdatasync"]
    subprocess.run([*trace, *python(code, state)], cwd=ROOT, check=True, timeout=120)
    appends = (tmp_path / "trace").read_text().split("getppid")[-5:]
    assert [calls.count("sync(") for calls in appends] == [1, 1, 0, 1, 0]


FULL_DISK = """
import json
from pathlib import Path
from camel_deep import Policy, run_plan
from camel_deep.audit.verify import verify

ran = []
def pay(n: int, note: str) -> None:
    ran.append(n)

def attempt():
    policy = Policy.parse('version = 1\\n[[allow]]\\nname = "pay"\\ntools = ["pay"]')
    try:
        plan = "for n in range(calls): pay(n, 'x' * 3000)".replace("calls", str(calls))
        result = run_plan(plan, policy=policy, tools=[pay], state_dir=state)
    except JournalError as error:
        return "raised", str(error)
    return result.status, result.error

ballast = Path(state).parent / "ballast"
ballast.write_bytes(bytes(int(arguments[0]) * 1024))
calls = 900
status, error = attempt()
effects = len(ran)
ballast.unlink()
calls = 1
after = attempt()[0]
journal = Journal(state)
recorded = sum(e.kind == "call" for run in journal.runs()[:-1] for e in journal.entries(run.run))
verify(Path(state))
print(json.dumps([status, error, effects, recorded, after]))
"""


@pytest.mark.parametrize("free_kb", [0, 16, 60, 1000])
def test_a_full_disk_stops_the_run_with_a_clear_error_and_loses_nothing(tmp_path, free_kb):
    command = python(FULL_DISK, tmp_path / "state", 2048 - free_kb)
    done = with_mount('mount -t tmpfs -o size=2048k tmpfs "$0"', tmp_path, command)
    assert done.returncode == 0, done.stderr
    status, error, effects, recorded, after = json.loads(done.stdout)
    assert status in ("raised", "failed")
    assert "the disk is full" in error and "free some space" in error
    assert effects == recorded and (effects > 0) == (free_kb == 1000)
    assert after == "done"


@pytest.mark.parametrize("left", [[], ["-wal"], ["-wal", "-shm"]], ids=["closed", "log", "log and index"])
def test_a_read_only_copy_verifies_and_reads(state, tmp_path, left):
    if left:
        code = 'journal = Journal(state)\njournal.begin("in-the-log")\nos._exit(0)'
        subprocess.run(python(code, state), cwd=ROOT, check=True, timeout=120)
    for suffix in {"-wal", "-shm"} - set(left):
        (state / f"journal.sqlite3{suffix}").unlink(missing_ok=True)
    code = """
from camel_deep.cli import main
assert not os.access(state, os.W_OK)
print(Journal.open_existing(state).entries("alpha")[0].private["iban"], file=sys.stderr)
sys.exit(main(["audit", "verify", "--json", "--state-dir", state]))
"""
    mount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0"'
    done = with_mount(mount, state, python(code, state))
    assert (done.returncode, done.stderr) == (0, f"{SECRET}\n")
    assert json.loads(done.stdout)["entries"] == ENTRIES + bool(left)
