"""Labels on disk outlive processes, crashes, copies and changes from outside."""

import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
import stat
from contextlib import closing

import pytest

from camel_deep.labels import Label, Origin, Part, Trust
from camel_deep.state import default_state_dir
from camel_deep.tools.files import DiskBackend, WorkspaceError, handles
from tests.files.driver import HOSTILE, PII, TRUST_ALL, Files, facts, fill
from tests.postgres.support import on_both_engines, sqlite_only

pytestmark = on_both_engines

MARKER = ".camel-deep-labels"
OPEN = ("trusted", set(), None)
fork = multiprocessing.get_context("fork")


@pytest.fixture
def root(tmp_path):
    return fill(tmp_path / "work", {"sub/old": "x"})


def tools(root, state=None):
    return Files(DiskBackend(root, state), TRUST_ALL)


def change(query):
    with closing(sqlite3.connect(default_state_dir() / "file-labels.sqlite3")) as db, db:
        db.execute(query)


@sqlite_only
def test_a_label_is_read_back_with_its_origins(root):
    origin = Origin("get_emails", 4, 2, "/in\udcff", False, frozenset({"pii"}), frozenset())
    tools(root).write_file("/f", Part("x", Label.of(origin)))
    label = tools(root).label("/f")
    assert (label.trust, label.classes, label.readers) == (Trust.UNTRUSTED, {"pii"}, frozenset())
    assert origin._replace(line=None, call=None) in label.origins
    assert stat.S_IMODE((default_state_dir() / "file-labels.sqlite3").stat().st_mode) == 0o600


def test_writing_the_plans_own_text_needs_no_store(root):
    tools(root).write_file("/new/f", "mine")
    assert not (root / MARKER).exists()
    assert not default_state_dir().exists()


def test_changes_from_outside_keep_the_label(root):
    files = tools(root)
    for name in ("appended", "replaced", "renamed", "restored", "deleted"):
        files.write_file(f"/{name}", Part("x", PII))
    files.write_file("/restored", "mine", overwrite=True)
    files.delete_file("/deleted")
    with (root / "appended").open("a") as stream:
        stream.write("more")
    (root / "sub/old").rename(root / "replaced")
    (root / "renamed").rename(root / "elsewhere")
    fill(root, {"restored": "x", "deleted": "x"})
    (root / MARKER).unlink()
    for name in ("appended", "replaced", "elsewhere", "restored", "deleted"):
        assert facts(tools(root).label(f"/{name}")) == facts(PII), name


def test_a_clean_file_renamed_over_a_labelled_one_does_not_clear_it(root):
    files = tools(root)
    files.write_file("/f", Part("x", PII))
    files.write_file("/g", Part("x", HOSTILE))
    (root / "g").rename(root / "f")
    assert facts(files.label("/f")) == facts(PII)


def test_the_host_can_forget_a_label(root):
    files = tools(root)
    files.write_file("/f", Part("x", PII))
    files.write_file("/g", Part("x", PII))
    files.backend.forget_labels("f")
    assert (facts(files.label("/f")), facts(files.label("/g"))) == (OPEN, facts(PII))


def test_labels_follow_a_move_and_a_copy_cannot_clear_them(root, tmp_path):
    tools(root).write_file("/f", Part("x", PII))
    moved = root.rename(tmp_path / "moved")
    copy = shutil.copytree(moved, tmp_path / "copy")
    assert facts(tools(copy).label("/f")) == facts(PII)
    tools(copy).write_file("/f", "mine", overwrite=True)
    assert (facts(tools(copy).label("/f")), facts(tools(moved).label("/f"))) == (OPEN, facts(PII))


@sqlite_only
def test_another_store_is_refused_with_the_fix(root, tmp_path):
    early = tools(root, tmp_path / "second")
    tools(root, tmp_path / "first").write_file("/sub/f", Part("x", PII))
    for folder in (root, root / "sub"):
        with pytest.raises(
            WorkspaceError, match=r"state directory \S+first, not \S+second. Name .*--state-dir"
        ):
            DiskBackend(folder, tmp_path / "second")
    for call in (lambda: early.read_file("/sub/f"), early.ls, lambda: early.write_file("/sub/f", "y", True)):
        with pytest.raises(PermissionError, match="another state directory") as caught:
            call()
        assert str(tmp_path) not in str(caught.value)
    (tmp_path / "first").rename(tmp_path / "moved")
    with pytest.raises(WorkspaceError, match="are gone"):
        DiskBackend(root, tmp_path / "first")
    assert facts(tools(root, tmp_path / "moved").label("/sub/f")) == facts(PII)


@sqlite_only
def test_nested_workspaces_share_labels(root, tmp_path):
    tools(root / "sub").write_file("/inner", Part("x", PII))
    with pytest.raises(PermissionError, match="another state directory"):
        tools(root, tmp_path / "other").read_file("/sub/inner")
    tools(root).write_file("/sub/outer", Part("x", HOSTILE))
    copy = shutil.copytree(root, tmp_path / "copy")
    for top in (root, copy):
        assert facts(tools(top).label("/sub/inner")) == facts(PII)
        assert facts(tools(top / "sub").label("/outer")) == facts(HOSTILE)


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": "2"}', "[" * 30_000])
def test_a_damaged_marker_fails_closed(root, text):
    (root / MARKER).write_text(text)
    with pytest.raises(WorkspaceError, match="marker is damaged"):
        DiskBackend(root)


@sqlite_only
def test_a_damaged_or_newer_store_fails_closed(root):
    tools(root).write_file("/f", Part("x", PII))
    assert json.loads((root / MARKER).read_text())["version"] == 1
    change("UPDATE labels SET content = '{}'")
    with pytest.raises(OSError, match="a label in it is damaged"):
        tools(root).read_file("/f")
    change("PRAGMA user_version = 2")
    with pytest.raises(WorkspaceError, match="format 2"):
        DiskBackend(root)


@sqlite_only
def test_nothing_is_written_if_its_label_cannot_be(root):
    files = tools(root, root.parent / "file/state")
    (root.parent / "file").write_text("")
    with pytest.raises(OSError, match="in the state directory"):
        files.write_file("/f", Part("x", PII))
    assert os.listdir(root) == ["sub"]


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize(("first", "second"), [(Part("secret", PII), "mine"), ("mine", Part("secret", PII))])
def test_a_crash_never_leaves_data_under_a_weaker_label(root, first, second, published):
    tools(root).write_file("/seed", Part("x", HOSTILE))
    tools(root).write_file("/f", first)

    def write_and_die():
        publish = handles.publish

        def die(*args, **keywords):
            if published:
                publish(*args, **keywords)
            os.kill(os.getpid(), signal.SIGKILL)

        handles.publish = die
        tools(root).write_file("/f", second, overwrite=True)

    process = fork.Process(target=write_and_die)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    text, label = tools(root).call("read_file", "/f")
    assert (text == "secret") == isinstance(second if published else first, Part)
    assert text == "mine" or label.covers(PII)
    assert tools(root).ls() == ["/f", "/seed", "/sub"]


def test_several_processes_lose_no_edit_and_no_label(root):
    fill(root, {"log": "end", "shared": "mine"})

    def work(number):
        files = tools(root)
        for turn in range(8):
            files.edit_file("/log", "end", Part("x end", Label.make(Trust.UNTRUSTED, [f"c{number}"])))
            files.write_file("/shared", Part("secret", PII) if (number + turn) % 2 else "mine", True)
            text, label = files.call("read_file", "/shared")
            assert text == "mine" or label.covers(PII)

    processes = [fork.Process(target=work, args=[number]) for number in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4
    text, label = tools(root).call("read_file", "/log")
    assert (text, label.classes) == ("x " * 32 + "end", {"c0", "c1", "c2", "c3"})
