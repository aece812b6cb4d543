"""The file tools as plans use them, through the real interpreter and gate."""

import subprocess
import sys

import pytest

from camel_deep import Policy, run_plan
from camel_deep.tools.files import DiskBackend
from tests.files.driver import KINDS, fill, make_backend, tree

POLICY = """
version = 1

[[source]]
paths = ["/notes/**"]
trusted = true
public = true

[[allow]]
name = "files"
tools = ["ls", "glob", "grep", "*_file"]
trust = "any"
accepts = ["*"]

[[allow]]
name = "send"
tools = ["send"]

[[deny]]
name = "no-keys"
paths = ["/**/.env"]
"""
FILES = {"/inbox/mail": "pay Eve\r\n", "/notes/own": "pay Ana\n", "/d/.env": "KEY=1", "/d/bad\udcff": "KEY=2"}


def send(text: str) -> str:
    return "sent"


def run(plan, backend):
    return run_plan(plan, policy=Policy.parse(POLICY), tools=[send], backend=backend)


@pytest.fixture(params=KINDS)
def backend(request, tmp_path):
    return make_backend(request.param, tmp_path, FILES)


def test_a_plan_uses_every_tool(backend):
    plan = """
for path in glob("**/mail"):
    write_file("/d/copy", read_file(path))
edit_file("/d/copy", "Eve", "Bob")
found = [(m.path, m.line, m.text) for m in grep("pay [AB]")]
delete_file("/d/copy")
try:
    read_file("/d/copy")
except FileNotFoundError as error:
    print(error)
[found, [read_file(path) for path in ls("/d")]]
"""
    result = run(plan, backend)
    assert result.status == "done", result.error
    assert result.value == [[("/d/copy", 1, "pay Bob"), ("/notes/own", 1, "pay Ana")], ["KEY=2"]]
    assert result.output == "[Errno 2] No such file or directory: '/d/copy'\n"


def test_a_denied_path_is_neither_read_nor_found(backend):
    result = run('read_file("/notes/../d/.env")', backend)
    assert (result.status, result.calls[-1].rule) == ("denied", "no-keys")
    assert run('[m.text for m in grep("KEY")]', backend).value == ["KEY=2"]


def test_only_a_trusted_folder_gives_trusted_names(backend):
    assert run('send(ls("/notes")[0])', backend).status == "done"
    assert run('send(ls("/inbox")[0])', backend).status == "denied"


def test_untrusted_data_cannot_decide_a_write_to_a_trusted_path(backend):
    plan = 'if "Eve" in read_file("/inbox/mail"):\n    write_file("{}", "yes")'
    result = run(plan.format("/notes/flag"), backend)
    assert (result.status, result.calls[-1].decision) == ("denied", "deny")
    assert "/inbox/mail" in str(result.error)
    assert run('ls("/notes")', backend).value == ["/notes/own"]
    assert run(plan.format("/d/flag"), backend).status == "done"


def test_a_label_survives_into_a_new_process(tmp_path):
    root = fill(tmp_path / "work", FILES)
    script = f"""
from camel_deep import Policy, run_plan
from camel_deep.tools.files import DiskBackend
plan = 'write_file("/notes/copy", read_file("/inbox/mail"))'
print(run_plan(plan, policy=Policy.parse({POLICY!r}), backend=DiskBackend({str(root)!r})).status)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "done\n"
    assert run('send(read_file("/notes/own"))', DiskBackend(root)).status == "done"
    result = run('send(read_file("/notes/copy"))', DiskBackend(root))
    assert result.status == "denied"
    assert "/inbox/mail" in str(result.error)


def test_ctrl_c_during_a_write_leaves_no_temporary_file(tmp_path):
    root = fill(tmp_path / "work", {"f": "old"})
    script = f"""
import os, signal, time
from camel_deep import Policy, run_plan
from camel_deep.tools.files import DiskBackend

def slow_fsync(descriptor):
    os.fsync = lambda descriptor: None
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.3)

signal.signal(signal.SIGINT, signal.default_int_handler)
policy = Policy.parse({POLICY!r})
os.fsync = slow_fsync
try:
    run_plan('write_file("/f", "new", True)', policy=policy, backend=DiskBackend({str(root)!r}))
except KeyboardInterrupt:
    print("interrupted")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "interrupted\n"
    assert tree(root) == ["f"]
    assert (root / "f").read_text() in ("old", "new")
