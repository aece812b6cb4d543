"""What a command leaves in the workspace, however it ends."""

import os
import shutil
import subprocess
import threading
import time

import pytest

from camel_deep import DiskBackend, Policy, run_plan
from camel_deep.policy.sandbox import argument_list
from camel_deep.tools.mounts.handover import STAND_IN
from tests.components import missing
from tests.sandbox.support import ALLOW, deny, secret

ALL = {"/": "rw"}
BESIDE = ("policy.toml.sig", "policy.toml.pins", "policy.toml.skills")


def run_inside(box, command, state=None):
    """Run under a policy whose file is in the mount."""
    backend = DiskBackend(box.root, state or box.state)
    policy = Policy.load(box.root / "policy.toml")
    result = run_plan(f"execute({command!r}).stdout", policy=policy, backend=backend, tools=[secret])
    assert result.status == "done", result.error
    return result.value


def test_no_file_that_belongs_beside_the_policy_can_be_made(box):
    box.file("policy.toml", box.text(ALLOW, ALL))
    command = "".join(f"(rmdir {name}; echo x > {name}) 2>/dev/null && echo {name}; " for name in BESIDE)
    assert run_inside(box, command + "echo tried") == "tried\n"
    assert sorted(os.listdir(box.root)) == ["policy.toml", "src"]


def test_a_run_that_ends_does_not_lift_the_masks_of_another(bubblewrap, tmp_path):
    box, root = bubblewrap, bubblewrap.root
    box.file("policy.toml", box.text(ALLOW, ALL, seconds=30))
    for path in (root, root / "src"):
        os.chown(path, os.getuid() or 61_234, -1)
    until = "until [ -e {} ]; do sleep 0.02; done; ".format
    first = threading.Thread(target=run_inside, args=(box, ": > one; " + until("two")))
    first.start()
    while first.is_alive() and not (root / "one").exists():
        time.sleep(0.01)
    signal = threading.Thread(target=lambda: (first.join(), (root / "over").touch()))
    signal.start()
    command = f": > two; {until('over')} echo x > policy.toml.pins || echo refused"
    assert run_inside(box, command, tmp_path / "other-state") == "refused\n"
    signal.join()
    assert sorted(os.listdir(root)) == ["one", "over", "policy.toml", "src", "two"]


def test_the_next_command_clears_what_a_crash_left(bubblewrap, monkeypatch):
    box = bubblewrap
    box.file("policy.toml", box.text(ALLOW + deny("/**/keys/**"), ALL))
    with monkeypatch.context() as crashed:
        crashed.setattr("camel_deep.tools.mounts.handover.Handover._take_back", lambda *_: None)
        crashed.setattr("os.rmdir", lambda *_, **__: None)
        run_inside(box, "mkdir src/keys; echo > src/keys/a; echo > src/id; chmod 6755 src/id")
    assert (box.root / BESIDE[1]).is_dir()
    assert (box.root / "src/keys/a").stat().st_uid == (os.getuid() or STAND_IN.uid)
    run_inside(box, "true")
    assert sorted(os.listdir(box.root)) == ["policy.toml", "src"]
    assert {path.stat().st_uid for path in (box.root, *box.root.rglob("*"))} == {os.getuid()}
    assert (box.root / "src/id").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize(
    ("mounts", "locked"), [(ALL, "."), ({"/a": "rw", "/a/b": "ro", "/a/b/c": "rw", "/src": "rw"}, "a")]
)
def test_locking_a_folder_does_not_keep_a_denied_name(bubblewrap, mounts, locked):
    """Only a user who is not root can be locked out."""
    root = bubblewrap.root
    (root / "a/b/c").mkdir(parents=True)
    command = f"echo > a/b/c/x.pem; echo > src/y.pem; chmod 0 {locked}"
    try:
        assert "and 1 more: renamed" in bubblewrap.execute(command, ALLOW + deny("/**/*.pem"), mounts).stderr
    finally:
        (root / locked).chmod(0o700)
    assert not list(root.rglob("*.pem"))


@pytest.mark.parametrize("name", ["KEY.PEM", "key.pem.", "key.p\u200bem", "é.pem"])
def test_a_denied_file_is_found_among_plain_ones_under_any_spelling(bubblewrap, name):
    for each in ("a", name, "z"):
        bubblewrap.file(f"src/{each}", each)
    assert bubblewrap.execute("cat src/*", ALLOW + deny("/**/*.pem"), {"/src": "ro"}).stdout == "az"


@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_git_works_as_a_named_program(bubblewrap, mode):
    if not (git := shutil.which("git", path="/usr/bin")):
        missing("there is no /usr/bin/git")
    subprocess.run([git, "init", "-q", bubblewrap.root], check=True)
    bubblewrap.file("src/a.txt")
    rules = ALLOW.replace(', "run_python"', "") + 'programs = ["git"]\n'
    assert bubblewrap.execute("git status --short", rules, {"/": mode}).stdout == "?? src/\n"


def test_a_revision_is_a_plain_word_and_a_home_folder_is_not():
    assert argument_list("git diff HEAD~2 HEAD^") == ("git", "diff", "HEAD~2", "HEAD^")
    assert [argument_list(line) for line in ("ls ~/a", "ls a=~", "ls a=b:~")] == [None] * 3


def test_a_program_can_look_up_its_user_and_localhost(bubblewrap):
    code = "import os, pwd, socket\nprint(pwd.getpwuid(os.getuid())[0], socket.gethostbyname('localhost'))"
    assert bubblewrap.python(code).stdout == "sandbox 127.0.0.1\n"
