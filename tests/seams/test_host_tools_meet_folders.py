"""What a host tool does inside a folder that it names, and what it may send of a file with no source."""

import shutil

import pytest

from camel_deep import DiskBackend
from camel_deep.tools.files.named import NamedFiles
from tests.runtime.support import allow
from tests.runtime.test_named_files import MAIL_PRIVATE, Host
from tests.sandbox.conftest import bare, bubblewrap  # noqa: F401
from tests.seams import test_commands_meet_files as commands

LISTS = allow("ls", 'trust = "any"', 'accepts = ["*"]') + "\n" + allow("mail")


@pytest.fixture(params=["disk", "composite"])
def host(request, tmp_path):
    return Host(tmp_path, request.param)


@pytest.fixture
def killed(monkeypatch):
    """A process that is killed while the tool runs never catches up with what it changed."""
    monkeypatch.setattr(
        NamedFiles, "after", lambda self, run, request: self._held.pop(run.call).close() or request
    )


@pytest.mark.parametrize(
    "use",
    [
        "send(read_file('/docs/new/inner'))",
        "send(get_doc('/docs/new/inner'))",
        "mail('bob', ['/docs/new/inner'])",
        "mail('bob', ['/docs/new'])",
    ],
)
def test_a_new_folder_has_its_label_before_the_tool_fills_it(host, killed, use):
    assert host.run("unpack('/docs/new', hostile())").status == "done"
    assert (host.run(use).status, host.sent) == ("denied", [])
    assert host.run("send(read_file('/docs/a'))").status == "done"


def test_a_folder_keeps_its_label_where_a_file_was_and_when_the_workspace_moves(tmp_path, killed):
    host = Host(tmp_path, "disk")
    plan = "write_file('/docs/new', hostile())\ndelete_file('/docs/new')\nunpack('/docs/new', hostile())"
    assert host.run(plan).status == "done"
    host.root = shutil.move(host.root, tmp_path / "moved")
    host.backend = DiskBackend(host.root, tmp_path / "state")
    assert (host.run("send(read_file('/docs/new/inner'))").status, host.sent) == ("denied", [])
    host.backend.forget_labels("/docs/new")
    assert host.run("send(read_file('/docs/new/inner'))").status == "done"


@pytest.mark.parametrize(
    "use",
    [
        "send(ls('/docs/new')[0])",
        "if ls('/docs/new'):\n    send('some')",
        "try:\n    read_file('/docs/new/guess')\nexcept OSError:\n    send('wrong')",
        "try:\n    get_doc('/docs/new/deep/guess')\nexcept OSError:\n    send('wrong')",
    ],
)
def test_the_names_that_a_tool_gives_to_files_in_its_new_folder_have_the_label(host, use):
    def unpack(path: str, text: str) -> None:
        host.save(f"{path}/{text}", "")

    host.unpack = unpack
    assert host.run("unpack('/docs/new', hostile())").status == "done"
    assert (host.run(use, LISTS).status, host.sent) == ("denied", [])


@pytest.mark.parametrize("mount", ["/", "/new", "/new/deep"])
def test_a_command_sees_the_label_of_a_new_folder(bubblewrap, killed, mount):  # noqa: F811
    host = commands.Host(bubblewrap)

    def save(path: str, text: str) -> None:
        bubblewrap.file(f"{path[1:]}/deep/inner", text)

    host.save, rules = save, '[[source]]\ntools = ["diary"]\nclasses = ["diary"]\n'
    assert host.run("save('/new', diary())", rules).status == "done"
    result = host.run("execute('cat new/deep/inner').stdout", rules, {mount: "ro"})
    assert result.value == "CANARY" and "diary" in result.label.classes


@pytest.mark.parametrize("kind", ["disk", "memory", "none"])
@pytest.mark.parametrize("path", ["/plain", "/missing", "/folder"])
def test_a_tool_sends_what_is_private_by_default_only_under_a_rule_that_accepts_it(tmp_path, kind, path):
    host, plan = Host(tmp_path, kind), f"mail('bob', ['/docs/a', {path!r}])"
    host.save("/folder/inner", "text")
    denied = host.run(plan)
    assert (denied.status, host.sent) == ("denied", []) and "private" in denied.error
    assert host.run(plan, MAIL_PRIVATE).status == "done"
    assert host.run("send(get_doc('/docs/a'))").status == "done"


@pytest.mark.parametrize("folder", ["/", "/out", "/out/deep"])
def test_a_host_tool_is_not_given_a_folder_in_which_a_command_left_a_link(bubblewrap, folder):  # noqa: F811
    host = commands.Host(bubblewrap)

    def load(path: str) -> list[str]:
        return [file.read_text() for file in host.at(path).rglob("*.txt")]

    host.load = load
    bubblewrap.file("keys/key", "CANARY")
    bubblewrap.file("out/deep/a.txt", "a")
    (bubblewrap.root / "the-hosts-own").symlink_to("out")
    assert host.run(f"load({folder!r})").status == "done"
    assert host.run("execute('ln -s ../../keys/key out/deep/b.txt').exit_code").value == 0
    result = host.run(f"load({folder!r})")
    assert (result.status, result.value) == ("denied", None) and "symbolic link" in result.error
