"""What a command leaves in a mount, as the file tools, host tools and other agents then find it."""

import threading
import time

import pytest

from camel_deep import CompositeBackend, DiskBackend, Policy, run_plan
from camel_deep.testing import ScriptedModel
from tests.files.driver import fill
from tests.sandbox.conftest import bare, bubblewrap, docker, docker_base, no_other_docker  # noqa: F401
from tests.sandbox.support import ALLOW, deny, source

OUT = {"/out": "rw"}
HOST_TOOLS = """
[tool.load]
paths = ["path"]
effect = "read"
[tool.save]
paths = ["path"]
[tool.attach]
paths = ["path"]
[[allow]]
tools = ["load", "save", "diary", "task"]
trust = "any"
accepts = ["*"]
[[allow]]
tools = ["attach", "send"]
"""
VOUCHED = '[[source]]\ntools = ["load"]\ntrusted = true\npublic = true\n'
ATTACH_PRIVATE = '[[allow]]\ntools = ["attach"]\naccepts = ["private"]\n'
COPY = "execute(['sh', '-c', 'echo $0 > out/copy', diary()])"


class Host:
    """Tools that open the paths that they are given, as most do. `sent` is what the public sees."""

    def __init__(self, box):
        self.box, self.sent = box, []

    def at(self, path):
        file = self.box.root / path[1:]
        assert file.resolve().is_relative_to(self.box.root.parent.resolve())
        return file

    def diary(self) -> str:
        return "CANARY"

    def load(self, path: str) -> str:
        return self.at(path).read_text()

    def save(self, path: str, text: str) -> None:
        self.at(path).write_text(text)

    def attach(self, path: str) -> None:
        self.sent.append(self.load(path))

    def send(self, text: str) -> None:
        self.sent.append(text)

    def run(self, plan, rules="", mounts=OUT, **options):
        given = self.box.given(ALLOW + HOST_TOOLS + rules, mounts)
        given["tools"] += [self.diary, self.load, self.save, self.attach, self.send]
        return run_plan(plan, **given, **options)


@pytest.fixture
def host(bubblewrap):  # noqa: F811
    return Host(bubblewrap)


@pytest.fixture(params=["bubblewrap", "docker"])
def each_host(request):
    return Host(request.getfixturevalue(request.param))


@pytest.mark.parametrize("use", ["send(load('/out/copy'))", "attach('/out/copy')", "attach('/out')"])
def test_a_host_tool_gets_the_label_of_what_a_command_wrote(host, use):
    assert host.run(COPY, VOUCHED).status == "done"
    assert (host.run(use, VOUCHED + ATTACH_PRIVATE).status, host.sent) == ("denied", [])


def test_a_host_tool_gets_no_such_label_where_no_command_writes(host):
    host.box.file("out/kept/a", "a")
    host.box.file("b", "b")
    plan = "send(load('/out/kept/a'))\nattach('/out/kept/a')\nattach('/b')"
    result = host.run(plan, VOUCHED + ATTACH_PRIVATE, OUT | {"/out/kept": "ro"})
    assert (result.status, host.sent) == ("done", ["a", "a", "b"])


@pytest.mark.parametrize("use", ["load('/out/file')", "load('/out/folder/key')", "save('/out/file', 'x')"])
def test_a_host_tool_is_not_sent_along_a_link_that_a_command_made(host, use):
    key = host.box.file("keys/key", "CANARY")
    made = host.run("execute('ln -s ../keys/key out/file && ln -s ../keys out/folder').exit_code")
    assert made.value == 0
    result = host.run(use, deny("/keys/**"))
    assert (result.status, result.value, key.read_text()) == ("denied", None, "CANARY")
    assert "symbolic link" in result.error


def test_a_link_that_appears_while_a_person_is_asked_is_not_followed(host):
    key, note = host.box.file("keys/key", "CANARY"), host.box.file("out/note")

    def swap(_):
        note.unlink()
        note.symlink_to(key)
        return True

    result = host.run("load('/out/note')", '[[ask]]\ntools = ["load"]\nalways = true\n', on_ask=swap)
    assert (result.status, result.value) == ("failed", None)


def test_a_host_tool_cannot_launder_a_value_for_another(host):
    host.box.file("old")
    for path in ("/new", "/old"):
        assert host.run(f"save({path!r}, diary())").status == "done"
        assert (host.run(f"attach({path!r})", ATTACH_PRIVATE).status, host.sent) == ("denied", [])


@pytest.mark.parametrize("change", ["write_file('/new', '')", "delete_file('/old')"])
def test_a_host_reader_cannot_tell_whether_a_secret_branch_was_taken(host, change):
    host.box.file("old")
    result = host.run(f"if diary():\n    {change}", VOUCHED)
    assert result.status == "denied" and "for load" in result.error


def test_deleting_a_file_does_not_free_its_path_for_a_running_command(host):
    box, rules = host.box, source("/out/rules", "trusted = true")
    rules += deny("/out/rules", more='tools = ["execute"]\neffect = "write"')
    file = box.file("out/rules", "reviewed")
    script = "touch out/started; until [ -e out/go ]; do sleep 0.02; done; echo forged > out/rules"
    command = threading.Thread(target=host.run, args=(f"execute({script!r})", rules))
    deletion = threading.Thread(target=host.run, args=("delete_file('/out/rules')", rules))
    command.start()
    while command.is_alive() and not (box.root / "out/started").exists():
        time.sleep(0.01)
    deletion.start()
    deletion.join(1)
    box.file("out/go")
    command.join()
    deletion.join()
    assert (box.root / "out/started").exists() and not file.exists()


TEAM = """
[agent.main]
delegates = ["clerk"]
[agent.clerk]
mounts = { "/out" = "ro", "/public" = "rw" }
"""


def test_a_label_follows_a_file_through_a_command_to_other_runs_and_agents(each_host):
    host, rules = each_host, source("/out/**", 'classes = ["pii"]') + TEAM
    script = "cd out && cp a copied && ln a linked && cp a b && mv b moved && rm a"
    assert host.run(f"write_file('/out/a', secret())\nexecute({script!r}).exit_code", rules).value == 0
    text = host.box.text(ALLOW + HOST_TOOLS + rules, OUT) + '\n[answer]\naccepts = ["private"]'
    for name in ("copied", "linked", "moved"):
        backend = DiskBackend(host.box.root, host.box.state)
        later = run_plan(f"read_file('/out/{name}')", policy=Policy.parse(text), backend=backend)
        assert later.value is None and "pii" in later.error
    model = ScriptedModel(lambda _: "execute('cp out/moved public/')")
    assert host.run("task('clerk', 'Copy it')", rules, model=model).status == "denied"
    assert not (host.box.root / "public/moved").exists()


@pytest.mark.parametrize("mounts", [None, OUT])
def test_no_disk_of_a_composite_shows_through_a_host_folder(bubblewrap, tmp_path, mounts):  # noqa: F811
    tools = fill(tmp_path / "tools", {"open": "open", "hr/pay": "CANARY"})
    given = bubblewrap.given(ALLOW, mounts, host_folders=[str(tools)])
    given["backend"] = CompositeBackend(
        given["backend"], {"/hr": DiskBackend(tools / "hr", bubblewrap.state)}
    )
    assert run_plan(f"execute('cat {tools}/open {tools}/hr/pay').stdout", **given).value == "open"


def test_parallel_tasks_lose_no_change_to_one_file(host):
    host.box.file("out/log", "")
    step = "execute(['sh', '-c', 'echo $0 >> out/log', n])\nsave('/out/log', load('/out/log') + n + '\\n')"
    plan = "parallel([subtask('general_purpose', 'Log it', n=n) for n in ['a', 'b', 'c']])"
    assert host.run(plan, model=ScriptedModel(lambda _: step)).status == "done"
    assert sorted((host.box.root / "out/log").read_text().split()) == list("aabbcc")
