"""The disk backend stays in its root, and writes whole files or nothing."""

import errno
import itertools
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from camel_deep.labels import Part
from camel_deep.policy import Policy
from camel_deep.tools.files import CompositeBackend, DiskBackend, MemoryBackend, WorkspaceError, handles
from tests.files.driver import ALLOW_ALL, HOSTILE, Denied, Files, fill, tree


@pytest.fixture
def root(tmp_path):
    return fill(tmp_path / "work", {"f": "inside"})


@pytest.fixture
def outside(tmp_path):
    return fill(tmp_path / "outside", {"f": "secret"})


@pytest.fixture
def files(root, tmp_path):
    return Files(DiskBackend(root, tmp_path / "state"))


def test_reading_leaves_nothing_behind(files, tmp_path):
    assert (files.read_file("/f"), files.ls(), len(files.grep("in"))) == ("inside", ["/f"], 1)
    assert tree(tmp_path) == ["work", "work/f"]


@pytest.mark.parametrize("path", ["/to-file", "/to-folder/f", "/to-folder/new/g", "/to-inside", "/dangling"])
def test_no_symbolic_link_is_followed(files, root, outside, path):
    (root / "to-file").symlink_to(outside / "f")
    (root / "to-folder").symlink_to(outside)
    (root / "to-inside").symlink_to("f")
    (root / "dangling").symlink_to(outside / "new")
    for name, *rest in [
        ("read_file",),
        ("ls",),
        ("write_file", "x"),
        ("write_file", "x", True),
        ("edit_file", "secret", "x"),
        ("delete_file",),
    ]:
        with pytest.raises(OSError, match="Symbolic links are not followed"):
            getattr(files, name)(path, *rest)
    assert [match.path for match in files.grep("")] == ["/f"]
    assert files.glob("*/*") == []
    assert (tree(outside), (outside / "f").read_text()) == (["f"], "secret")


@pytest.mark.parametrize("swapped", ["sub", "f"])
def test_a_link_swapped_in_after_the_check_is_not_followed(files, root, outside, monkeypatch, swapped):
    fill(root, {"sub/f": "inside"})
    target, link_to = (root / "sub", outside) if swapped == "sub" else (root / "sub/f", outside / "f")
    look = handles.look

    def look_then_swap(folder, name):
        status = look(folder, name)
        if name == swapped and not target.is_symlink():
            target.rename(root / "moved")
            target.symlink_to(link_to)
        return status

    monkeypatch.setattr(handles, "look", look_then_swap)
    with pytest.raises(OSError) as caught:
        files.read_file("/sub/f")
    assert caught.value.errno in (errno.ELOOP, errno.ENOTDIR)


def test_a_folder_that_keeps_turning_into_a_link_never_leads_outside(files, root, outside):
    fill(root, {"real/f": "inside"})
    (root / "link").symlink_to(outside)
    stop, spare = threading.Event(), itertools.count()

    def swap():
        while not stop.is_set():
            for name in ("real", "link"):
                with suppress(OSError):  # A write may have made the folder in between.
                    (root / name).rename(root / "sub")
                with suppress(OSError):
                    (root / "sub").rename(root / (f"made-{next(spare)}" if (root / name).exists() else name))

    seen = set()
    with ThreadPoolExecutor() as pool:
        swapping = pool.submit(swap)
        try:
            for _ in range(300):
                with suppress(OSError):
                    seen.add(files.read_file("/sub/f"))
                with suppress(OSError):
                    files.write_file("/sub/f", "inside", overwrite=True)
        finally:
            stop.set()
        swapping.result()
    assert seen <= {"inside"}
    assert (outside / "f").read_text() == "secret"


def test_a_hard_link_is_neither_read_nor_written_through(files, root, outside):
    os.link(outside / "f", root / "twin")
    for call in (
        lambda: files.read_file("/twin"),
        lambda: files.grep("secret"),
        lambda: files.edit_file("/twin", "secret", "x"),
    ):
        with pytest.raises(PermissionError, match="hard link"):
            call()
    files.write_file("/twin", "mine", overwrite=True)
    assert (files.read_file("/twin"), (outside / "f").read_text()) == ("mine", "secret")


def test_a_pipe_is_listed_and_never_opened(files, root):
    os.mkfifo(root / "pipe")
    assert files.ls() == ["/f", "/pipe"]
    assert len(files.grep("")) == 1
    for call in (lambda: files.read_file("/pipe"), lambda: files.write_file("/pipe", "x", True)):
        with pytest.raises(OSError, match="Not an ordinary file"):
            call()


def test_only_the_stored_spelling_of_a_name_works(files, root, monkeypatch):
    """The patch stands in for a file system that ignores case."""
    fill(root, {"café": "x"})
    status = handles._status
    monkeypatch.setattr(handles, "_status", lambda folder, name: status(folder, name.lower()))
    assert (files.read_file("/f"), files.read_file("/café")) == ("inside", "x")
    for call in (
        lambda: files.read_file("/F"),
        lambda: files.read_file("/cafÉ"),
        lambda: files.write_file("/F", "x", True),
        lambda: files.delete_file("/F"),
    ):
        with pytest.raises(OSError, match="spelt differently"):
            call()


def test_names_mean_the_same_under_an_ascii_locale(root):
    fill(root, {"café/f": "x", "privé/f": "x"})
    script = """
import sys
from camel_deep.tools.files import DiskBackend
from tests.files.driver import Files
files = Files(DiskBackend(sys.argv[1]), '[[deny]]\\nname = "no"\\npaths = ["/priv\\xe9/**"]')
print(ascii([match.path for match in files.grep("x")]), files.read_file("/caf\\xe9/f"))
"""
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command, project = [sys.executable, "-c", script, root], Path(__file__).parents[2]
    assert subprocess.check_output(command, env=environment, cwd=project) == b"['/caf\\xe9/f'] x\n"


@pytest.mark.parametrize("mode", [0o600, 0o755, 0o666])
def test_a_write_keeps_the_mode(files, root, mode):
    (root / "f").chmod(mode)
    files.edit_file("/f", "inside", "edited")
    files.write_file("/f", "replaced", overwrite=True)
    assert stat.S_IMODE((root / "f").stat().st_mode) == mode


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
def test_a_read_only_file_is_not_replaced(files, root):
    (root / "f").chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        files.write_file("/f", "x", overwrite=True)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read any folder")
def test_an_unreadable_folder_is_an_error_unless_it_is_denied(files, root):
    (root / "locked").mkdir(0o000)
    try:
        with pytest.raises(PermissionError, match="'/locked'"):
            files.glob("**")
        assert Files(files.backend, '[[deny]]\nname = "no"\npaths = ["/locked"]').glob("**") == ["/f"]
    finally:
        (root / "locked").rmdir()


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize("path", ["/f", "/new/deep/g"])
def test_an_interrupted_write_leaves_nothing(files, root, monkeypatch, fault, path):
    fsync = os.fsync

    def fail_on_files(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise fault
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fail_on_files)
    with pytest.raises(type(fault)):
        files.write_file(path, "new", overwrite=True)
    assert (tree(root), (root / "f").read_text()) == (["f"], "inside")


@pytest.mark.parametrize("by_link", [False, True])
def test_a_file_that_appears_during_a_write_is_not_clobbered(files, root, monkeypatch, by_link):
    if by_link:
        monkeypatch.setattr(handles, "_exclusive_rename", lambda: lambda *_: False)
    files.write_file("/first", "mine")
    publish = handles.publish

    def lose_the_race(*args, **keywords):
        (root / "g").write_text("theirs")
        publish(*args, **keywords)

    monkeypatch.setattr(handles, "publish", lose_the_race)
    with pytest.raises(FileExistsError):
        files.write_file("/g", "mine")
    assert (files.read_file("/first"), files.read_file("/g")) == ("mine", "theirs")
    assert tree(root) == ["f", "first", "g"]


def test_no_tool_reaches_the_policy_or_the_state_directory(root, tmp_path):
    fill(root, {"policy.toml": f"version = 1\n{ALLOW_ALL}", "plan.py": "1", "journal/key": "k"})
    (tmp_path / "alias").symlink_to(root)
    backend = CompositeBackend(MemoryBackend(), {"/w": DiskBackend(root, root / "var/state")})
    policy = Policy.load(tmp_path / "alias/policy.toml")
    files = Files(backend, policy, protected=[root / "plan.py", root / "journal"])
    files.write_file("/w/note", Part("x", HOSTILE))
    sealed = ["/w/var/state/file-labels.sqlite3", "/w/VAR/State/x", "/w/journal/key", "/w/.camel-deep-labels"]
    for path in ["/w/policy.toml", "/w/Policy.TOML", "/w/plan.py", *sealed]:
        for name, *rest in [("write_file", "x", True), ("edit_file", "1", "2"), ("delete_file",)]:
            with pytest.raises(Denied, match="no tool may"):
                files.call(name, path, *rest)
    for path in sealed:
        with pytest.raises(Denied):
            files.read_file(path)
    assert files.glob("**") == ["/w/f", "/w/note", "/w/plan.py", "/w/policy.toml"]
    assert files.glob("w/journal/*") == files.ls("/w/var") == []
    assert files.read_file("/w/plan.py") == "1"


def test_no_tool_reaches_the_local_model_s_weights(root, tmp_path, monkeypatch):
    fill(root, {"cache/model.gguf": "weights"})
    monkeypatch.setenv("CAMEL_DEEP_CACHE_DIR", str(root / "cache"))
    files = Files(DiskBackend(root, tmp_path / "state"), Policy.parse(f"version = 1\n{ALLOW_ALL}"))
    with pytest.raises(Denied, match="no tool may"):
        files.write_file("/cache/model.gguf", "x", True)
    assert (root / "cache/model.gguf").read_text() == "weights"


def test_a_bad_root_is_explained(root):
    with pytest.raises(WorkspaceError, match="no such folder"):
        DiskBackend(root / "none")
    with pytest.raises(WorkspaceError, match="it is the state directory"):
        DiskBackend(root, root)


def test_routes_take_the_longest_prefix_and_hide_what_was_there():
    inner = CompositeBackend(MemoryBackend({"x": "2", "c/hidden": ""}), {"/c": MemoryBackend({"x": "3"})})
    files = Files(CompositeBackend(MemoryBackend({"a/b/hidden": "", "a/bc": "1"}), {"a/b/": inner}))
    assert {path: files.read_file(path) for path in files.glob("**")} == {
        "/a/bc": "1",
        "/a/b/x": "2",
        "/a/b/c/x": "3",
    }


def test_routes_may_not_give_one_file_two_names(root):
    fill(root, {"hr/f": "x"})
    memory = MemoryBackend()
    for default, routed in [(DiskBackend(root), DiskBackend(root / "hr")), (memory, memory)]:
        with pytest.raises(WorkspaceError, match="the same files"):
            CompositeBackend(default, {"/public": routed})
    assert Files(CompositeBackend(DiskBackend(root), {"/hr": DiskBackend(root / "hr")})).ls("/hr") == [
        "/hr/f"
    ]
