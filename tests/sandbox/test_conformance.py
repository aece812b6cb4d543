"""What every backend must do. Heimdall here is a stand-in, unless TEST_HEIMDALL_COMMAND is set."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest

from camel_deep import arun_plan
from camel_deep.sandbox import container
from tests.sandbox.support import ALLOW, deny, running

RW = {"/src": "rw"}


def containers_of(box, pid):
    if box.keys["backend"] != "docker":
        return []
    with closing(container.connect()) as api:
        return api.containers(all=True, filters={"label": f"{container.LABEL}={pid}"})


def sleepers():
    """A marker, and a command whose children leave its session and ignore SIGTERM."""
    marker = f"sleep 99.{int.from_bytes(os.urandom(4))}"
    escape = f"python3 -c 'import os; os.setsid(); os.system(\"{marker}\")'"
    return marker, f"trap '' TERM; {escape} & {marker} & : >src/up; wait"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_output_and_exit_codes(box):
    failed = box.execute("echo out; echo err >&2; exit 3")
    merges = box.keys["backend"] == "heimdall"
    assert (failed.stdout, failed.stderr) == (("", "out\nerr\n") if merges else ("out\n", "err\n"))
    assert failed.exit_code == 3
    assert box.execute(["echo", "$HOME; `id` é"]).stdout == "$HOME; `id` é\n"
    raised = box.python(f"print(len({'x' * 150_000!r}))\n1 / 0")
    assert (raised.stdout, raised.exit_code) == ("150000\n", 1)
    assert "ZeroDivisionError" in raised.stderr


def test_it_has_no_privilege_no_network_and_nothing_of_the_host(linux_box, monkeypatch):
    monkeypatch.setenv("HOST_TOKEN", "t0ken")
    outside = linux_box.file("other/file.txt")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        probe = f"""
import glob, json, os, socket
status = dict(line.split(":\\t") for line in open("/proc/self/status").read().splitlines() if ":\\t" in line)
def read(path):
    try: return open(path, errors="replace").read()
    except OSError: return ""
print(json.dumps({{
    "root": 0 in (os.getuid(), os.geteuid(), os.getgid(), *os.getgroups()),
    "status": [status[key] for key in ("CapEff", "CapBnd", "NoNewPrivs", "Seccomp")],
    "interfaces": [name for _, name in socket.if_nameindex() if name.startswith(("lo", "e"))],
    "connects": socket.socket().connect_ex({listener.getsockname()!r}) == 0,
    "token": any("t0ken" in read(path) for path in glob.glob("/proc/*/environ")),
    "sees": [path for path in {[str(outside), str(linux_box.state), "other"]!r} if os.path.exists(path)],
    "writes": [p for p in ("/", "/usr", "/etc", "/dev", ".", "/tmp", "src") if os.access(p, os.W_OK)],
    "folder": os.getcwd(),
}}))"""
        found = linux_box.python(probe, ALLOW, RW)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert json.loads(found.stdout) == {
        "root": False,
        "status": ["0" * 16, "0" * 16, "1", "2"],
        "interfaces": ["lo"],
        "connects": False,
        "token": False,
        "sees": [],
        "writes": ["/tmp", "src"],
        "folder": "/workspace",
    }


def test_mounts_and_masks_hold(linux_box):
    box = linux_box
    for name in ("src/a.txt", "src/tests/t.py", "src/deep/er/key", "src/.env", "src/vault/x", "src/lock/y"):
        box.file(name)
    box.file("docs/private.txt").chmod(0o600)
    outside = box.file("outside.txt")
    os.link(outside, box.root / "src/hard")
    (box.root / "src/soft").symlink_to(outside)
    os.mkfifo(box.root / "src/pipe")
    rules = ALLOW + deny("/**/.env", "/src/deep/er/key", "/src/vault/**", "/src/not/yet")
    rules += deny("/src/lock/**", more='effect = "write"')
    allowed = [
        "echo more >> src/a.txt",
        "mkdir src/new && echo new > src/new/b.txt",
        "cat src/tests/t.py src/lock/y docs/private.txt",
        "echo > src/deep/er/sibling",
    ]
    refused = [
        *(f"cat src/{name}" for name in (".env", "deep/er/key", "vault/x", "hard", "soft", "../outside.txt")),
        *(f"echo x > src/{name}" for name in (".env", "tests/t.py", "lock/y", "lock/z", "hard", "not/yet")),
        *(
            f"mv src/{name} src/moved"
            for name in (".env", "deep", "deep/er", "tests", "vault", "lock", "not")
        ),
        "echo x > docs/new.txt",
        "chmod 777 src/.env",
        "ln docs/private.txt src/linked",
        "ln src/lock/y src/linked",
        "test -p src/pipe",
    ]
    assert box.succeeding(allowed + refused, rules, {**RW, "/src/tests": "ro", "/docs": "ro"}) == allowed
    assert (box.root / "src/a.txt").read_text() == "textmore\n"
    assert not (box.root / "src/not").exists()
    assert {(p.lstat().st_uid, p.lstat().st_gid) for p in box.root.rglob("*")} == {(os.getuid(), os.getgid())}


def test_a_call_leaves_nothing_for_the_next(linux_box):
    marker, _ = sleepers()
    first = f"echo x > /tmp/kept; echo x > /dev/shm/kept; export KEPT=1; {marker} >/dev/null 2>&1 &"
    plan = f"a = execute({first!r})\nb = execute('ls -A /dev/shm; ls /tmp/kept 2>&-; echo $KEPT')\n"
    assert linux_box.plan(plan + "[a.exit_code, b.stdout]").value == [0, "\n"]
    assert not running(marker)


def test_limits_on_processes_memory_files_and_processors(linux_box):
    probe = """
import json, os, signal, subprocess, sys, time
def fails(code):
    return subprocess.run([sys.executable, "-S", "-c", code], stderr=subprocess.DEVNULL).returncode != 0
found = {
    "memory": [fails("b'x' * (8 << 20)"), fails("b'x' * (200 << 20)")],
    "file": [fails(f"open('src/f', 'wb', 0).truncate({size})") for size in (1000, 3 << 20)],
    "tmp": fails("for n in range(40): open(f'/tmp/{n}', 'wb', 0).write(bytes(900_000))"),
}
quotas = [p for p in ("/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us") if os.path.exists(p)]
try: os.sched_setaffinity(0, range(os.cpu_count()))
except OSError: pass
found["cpus"] = int(open(quotas[0]).read().split()[0]) / 100_000 if quotas else len(os.sched_getaffinity(0))
children = []
try:
    while len(children) < 40: children.append(os.posix_spawnp("sleep", ["sleep", "30"], os.environ))
except OSError: pass
for child in children: os.kill(child, signal.SIGKILL)
print(json.dumps(found | {"processes": 4 < len(children) < 16}))"""
    result = linux_box.python(probe, ALLOW, RW, processes=16, memory_mb=96, file_mb=1)
    expected = {"memory": [False, True], "file": [False, True], "tmp": True, "cpus": 1, "processes": True}
    assert json.loads(result.stdout or "null") == expected, result


def test_memory_is_limited_over_all_processes(linux_box):
    code = """
import mmap, os, time
for _ in range(3):
    if not os.fork():
        os.closerange(1, 3)
        shared = mmap.mmap(-1, 50 << 20)
        for _ in range(50): shared.write(bytes(1 << 20))
        time.sleep(20)
        os._exit(0)
print(os.wait()[1])"""
    result = linux_box.python(code, memory_mb=96)
    assert result.stdout == "9\n" or (result.exit_code == 137 and "memory_mb" in result.stderr)


def test_output_is_cut_and_says_so(box):
    result = box.python("print('x' * 5000)", output_kb=1)
    assert result.stdout == "x" * 1024 + "\n[camel-deep: output was cut at 1 kB ([sandbox] output_kb)]\n"
    assert result.exit_code == 0


def test_a_timeout_ends_every_process(linux_box):
    marker, command = sleepers()
    result = linux_box.execute(command, ALLOW, RW, seconds=2)
    assert (linux_box.root / "src/up").exists()
    assert result.exit_code == 124
    assert "timed out after 2 s" in result.stderr
    assert not running(marker) and not containers_of(linux_box, os.getpid())


def test_cancelling_ends_every_process(linux_box):
    marker, command = sleepers()

    async def cancel():
        task = asyncio.create_task(arun_plan(f"execute({command!r})", **linux_box.given(ALLOW, RW)))
        await asyncio.to_thread(until, (linux_box.root / "src/up").exists)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    until(lambda: not running(marker) and not containers_of(linux_box, os.getpid()))


@pytest.mark.parametrize("backend", ["docker", "bubblewrap"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_command_line(backend, how, request, tmp_path):
    box = request.getfixturevalue(backend)
    marker, command = sleepers()
    (tmp_path / "policy.toml").write_text(box.text(ALLOW, RW))
    (tmp_path / "plan").write_text(f"execute({command!r})")
    words = [
        "run",
        "--plan",
        "plan",
        "--policy",
        "policy.toml",
        "--workspace",
        box.root,
        "--state-dir",
        box.state,
    ]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)

    def hear_interrupts():  # A shell starts background jobs with SIGINT ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [sys.executable, "-m", "camel_deep", *words], cwd=tmp_path, preexec_fn=hear_interrupts, **quiet
    ) as process:
        try:
            until((box.root / "src/up").exists)
            assert running(marker)
            process.send_signal(how)
            assert process.wait(60) == (130 if how == signal.SIGINT else -how)
        finally:
            process.kill()
    until(lambda: not running(marker) and not containers_of(box, process.pid))
    if backend == "bubblewrap":
        assert box.execute("rm src/up", ALLOW, RW).exit_code == 0
        assert (box.root / "src").stat().st_uid == os.getuid()
