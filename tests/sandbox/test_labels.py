"""The label rules, which are the same on every backend."""

import os
import threading

import pytest

from camel_deep import CompositeBackend, DiskBackend, MemoryBackend, Policy, resume_run, run_plan
from tests.sandbox.support import ALLOW, deny, secret, source

RO, RW = {"/src": "ro"}, {"/src": "rw"}
PII = 'classes = ["pii"]'
ONLY_PRIVATE = ALLOW.replace('["*"]', '["private"]')
STORE = "write_file('/src/a/note.txt', secret())"
SINK = '[[allow]]\nname = "send"\ntools = ["send"]\ntrust = "{}"\naccepts = {}\n'


def send(text: str) -> None:
    """Send text away."""


@pytest.mark.parametrize(
    ("rules", "mounts", "status"),
    [
        (ONLY_PRIVATE, RO, "done"),
        (ALLOW.replace('["*"]', "[]"), RO, "denied"),
        (ALLOW.replace('["*"]', "[]"), None, "done"),
        (ALLOW.replace('["*"]', "[]") + source("/src/**", "public = true"), RO, "done"),
        (ALLOW.replace("any", "trusted"), RO, "denied"),
        (ALLOW.replace("any", "trusted") + source("/src/**", "trusted = true"), RO, "done"),
        (ALLOW + 'args.command = { trust = "trusted" }\n', RO, "done"),
        (ONLY_PRIVATE + source("/src/absent/**", PII), RO, "denied"),
        (ONLY_PRIVATE + source("/SRC/*.csv", PII), RO, "denied"),
        (ONLY_PRIVATE + source("/other/**", PII), RO, "done"),
        (ONLY_PRIVATE + source("/src/hr/**", PII + '\ntools = ["grep"]'), RO, "denied"),
        (ONLY_PRIVATE + source("/src/hr/**", PII) + deny("/src/hr/**"), RO, "done"),
        (ONLY_PRIVATE + source("/src/hr/*", PII) + deny("/src/hr/*"), RO, "denied"),  # The names show.
        (ALLOW + deny("/src/**"), RO, "denied"),
        (ALLOW + deny("/src/**", more='effect = "write"'), RO, "done"),
        (ALLOW + 'paths = ["/docs/**"]\n', RO, "denied"),
        (ALLOW + source("/src/**", PII), RW, "done"),
        (ALLOW + source("/src/hr/**", PII), RW, "denied"),
        (ALLOW + source("/src/**", PII + '\ntools = ["read_file"]'), RW, "denied"),
        (ALLOW + source("/src/**", PII) + source("/src/x", "public = true"), RW, "denied"),
        (ALLOW + source("/src/hr/**", 'readers = ["ann"]'), RW, "denied"),
        (ALLOW + source("/src/**", PII), {**RO, "/out": "rw"}, "denied"),
        (ALLOW + source("/src/**", PII) + source("/out/**", PII), {**RO, "/out": "rw"}, "done"),
        (ALLOW + source("/src/**", "trusted = true"), RW, "denied"),
        (ALLOW + source("/**/AGENTS.md", "trusted = true"), RW, "denied"),
        (ALLOW + source("/**/AGENTS.md", "trusted = true") + deny("/**/AGENTS.md"), RW, "denied"),
        (ALLOW + source("/src/v/**", "trusted = true"), {**RW, "/src/v": "ro"}, "done"),
        (
            ALLOW + source("/src/v/**", "trusted = true") + deny("/src/v/**", more='effect = "write"'),
            RW,
            "done",
        ),
    ],
)
def test_what_the_sources_let_a_command_see_and_change(bubblewrap, rules, mounts, status):
    rules = rules.replace(', "run_python"', "")
    result = bubblewrap.plan("execute('true').exit_code", rules, mounts)
    assert (result.status, result.value) == (status, 0 if status == "done" else None), result.error


@pytest.mark.parametrize("plan", ["execute(['echo', secret()])", "if secret():\n    run_python('1')"])
def test_arguments_and_conditions_cannot_reach_a_weaker_mount(bubblewrap, plan):
    denied = bubblewrap.plan(plan, ALLOW, RW)
    assert denied.status == "denied"
    assert "a file under '/src' is not labelled pii" in denied.error
    assert bubblewrap.plan(plan, ALLOW, RO).status == "done"


@pytest.mark.parametrize(
    "plan",
    [
        "send(execute('true').stdout)",
        "send(run_python('1').stderr)",
        "if execute('true').exit_code == 0:\n    send('x')",
        "try:\n    execute([''])\nexcept ValueError:\n    send('x')",
    ],
)
@pytest.mark.parametrize(
    ("trust", "accepts", "status"),
    [("any", '["*"]', "done"), ("any", '["private"]', "denied"), ("trusted", '["*"]', "denied")],
)
def test_all_that_comes_back_is_untrusted_and_has_the_label(bubblewrap, plan, trust, accepts, status):
    rules = ALLOW + SINK.format(trust, accepts) + source("/src/**", "trusted = true") + source("/src/x", PII)
    rules += '[[source]]\ntools = ["execute", "run_python"]\ntrusted = true\n'
    result = run_plan(plan, **bubblewrap.given(rules, RO) | {"tools": [send]})
    assert result.status == status, result.error
    assert result.calls[-1].tool == "send"


def test_a_stored_label_flows_in_until_its_file_is_gone(bubblewrap):
    box, root = bubblewrap, bubblewrap.root

    def outcomes():
        return [box.plan("execute('true')", *setup).status for setup in ((ONLY_PRIVATE, RO), (ALLOW, RW))]

    assert box.plan(STORE).status == "done"
    assert outcomes() == ["denied", "denied"]
    assert box.execute("cat src/a/note.txt", ALLOW, RO).stdout == "S3CRET"
    assert box.execute("cat src/a/note.txt", ONLY_PRIVATE + deny("/src/a/note.txt"), RW).exit_code == 1
    (root / "src/a/note.txt").rename(root / "away.txt")
    assert outcomes() == ["done", "done"]
    (root / "away.txt").rename(root / "src/renamed.txt")
    assert outcomes() == ["denied", "denied"]


def test_the_label_of_a_name_flows_in(bubblewrap):
    wide = ALLOW + source("/src/**", PII)
    assert bubblewrap.plan("write_file('/src/' + secret() + '/a', '')", wide).status == "done"
    (bubblewrap.root / "src/S3CRET/a").unlink()
    assert bubblewrap.plan("execute('ls src')", ONLY_PRIVATE, RO).status == "denied"


def test_a_folder_of_another_store_is_not_mounted(bubblewrap, tmp_path):
    (bubblewrap.root / "src/inner").mkdir()
    inner = DiskBackend(bubblewrap.root / "src/inner", tmp_path / "other-state")
    assert run_plan(STORE, **bubblewrap.given() | {"backend": inner}).status == "done"
    result = bubblewrap.plan("execute('grep -r S3 src').stdout", ALLOW, RO)
    assert result.status == "failed"
    assert "another state directory" in result.error
    assert {path.stat().st_uid for path in bubblewrap.root.rglob("*")} == {os.getuid()}


def test_a_labelled_write_waits_for_a_running_command(bubblewrap):
    up = bubblewrap.root / "src/up"

    def write_when_up():
        while not (up.exists() or over.wait(0.01)):
            pass
        written.append(bubblewrap.plan(STORE).status)

    written, over = [], threading.Event()
    writer = threading.Thread(target=write_when_up)
    writer.start()
    try:
        seen = bubblewrap.execute(": > src/up; sleep 1; grep -r S3CRET src", ALLOW, RW)
    finally:
        over.set()
        writer.join()
    assert (seen.stdout, seen.exit_code, written) == ("", 1, ["done"])


def test_a_command_waits_for_a_host_tool_that_writes(bubblewrap):
    def save(path: str, text: str) -> None:
        """Write a file, slowly."""
        reader.start()
        reader.join(0.7)
        (bubblewrap.root / path[1:]).write_text(text)

    def read():
        seen.append(bubblewrap.plan("execute('sleep 1; cat src/out').stdout", ONLY_PRIVATE, RO))

    seen, reader = [], threading.Thread(target=read)
    rules = ALLOW.replace("run_python", "save") + '[tool.save]\npaths = ["path"]\n'
    saved = run_plan("save('/src/out', secret())", **bubblewrap.given(rules) | {"tools": [save, secret]})
    reader.join()
    assert saved.status == "done"
    assert seen[0].status in ("failed", "denied") and "label" in seen[0].error


def test_a_label_that_arrives_while_a_person_is_asked_stops_the_call(bubblewrap):
    given = bubblewrap.given(ONLY_PRIVATE.replace("allow", "ask"), RO)
    result = run_plan(
        "execute('cat src/a/*').stdout", **given, on_ask=lambda _: bubblewrap.plan(STORE).status == "done"
    )
    assert result.status != "done"
    assert "label changed" in result.error


@pytest.mark.parametrize("between", [None, STORE])
def test_a_paused_run_resumes_without_running_a_command_twice(bubblewrap, between):
    rules = ALLOW + '[[ask]]\nname = "code"\nalways = true\ntools = ["run_python"]\n'
    given = bubblewrap.given(rules, RW) | {"state_dir": bubblewrap.state}
    paused = run_plan(
        "a = execute('echo 1 >> src/n; echo a')\na.stdout + run_python('print(2)').stdout", **given
    )
    assert paused.status == "paused"
    if between:
        bubblewrap.plan(between)
    resumed = resume_run(paused.run, answer="approve", pending_id=paused.pending.id, approver="ann", **given)
    assert (resumed.status, resumed.value) == (("denied", None) if between else ("done", "a\n2\n")), (
        resumed.error
    )
    assert (bubblewrap.root / "src/n").read_text() == "1\n"


def test_the_policy_and_the_state_are_out_of_reach_inside_a_mount(bubblewrap):
    box = bubblewrap
    file = box.file("conf/policy.toml", box.text(ALLOW, {"/": "rw"}))
    before = file.read_text()
    backend = DiskBackend(box.root, box.root / "var/state")
    attempts = "echo >> conf/policy.toml; rm -rf conf var .camel*; mv conf c; mv var v; touch var/state/x"
    attempts += "; ls -A var/state; cat .camel*; echo {} > conf/policy.toml.pins"
    plan = f"write_file('/a', read_file('/conf/policy.toml'))\nexecute({attempts!r}).stdout"
    result = run_plan(plan, policy=Policy.load(file), backend=backend, state_dir=backend.state_dir)
    assert (result.status, result.value) == ("done", ""), result.error
    assert file.read_text() == before
    assert sorted(os.listdir(box.root)) == [".camel-deep-labels", "a", "conf", "src", "var"]
    assert os.listdir(file.parent) == ["policy.toml"]
    assert not (backend.state_dir / "x").exists()


def test_a_policy_named_through_a_link_in_a_writable_mount_is_refused(bubblewrap, tmp_path):
    (tmp_path / "real.toml").write_text(bubblewrap.text(ALLOW, RW))
    (link := bubblewrap.root / "src/policy.toml").symlink_to(tmp_path / "real.toml")
    result = run_plan("execute('rm src/policy.toml')", **bubblewrap.given() | {"policy": Policy.load(link)})
    assert "by its real path" in result.error
    assert link.is_symlink()


@pytest.mark.parametrize(
    "rules",
    [
        ALLOW + deny("/src/b", more='tools = ["read_file"]'),
        ALLOW + deny("/src/b", more='effect = "read"'),
        ALLOW + deny("/src/b", more='carrying = ["private"]'),
        ALLOW + deny("/src/B"),
        ALLOW + deny("/src/*", "!/src/a"),
        ALLOW + deny("/src/b", more='always = true\ntools = ["*"]').replace("deny", "ask"),
        ALLOW + 'paths = ["/src/**", "!/src/b"]\n',
        ALLOW + 'paths = ["/src", "/src/a"]\n',
    ],
)
def test_every_kind_of_rule_that_keeps_a_file_back_masks_it(bubblewrap, rules):
    bubblewrap.file("src/a", "A")
    bubblewrap.file("src/b", "B")
    assert bubblewrap.execute("cat src/a src/b", rules, RO).stdout == "A"


def test_a_denied_name_that_a_command_makes_is_set_aside(bubblewrap):
    (bubblewrap.root / "src/old.pem").symlink_to("elsewhere")
    command = "mkdir -p src/a/.git; echo x > src/a/.git/config; ln -s a src/b.pem; "
    command += "echo > src/.camel-deep-labels; chmod 0 src/a"
    result = bubblewrap.execute(command, ALLOW + deny("/**/.git/**", "/**/*.pem"), RW)
    assert "and 2 more: renamed" in result.stderr
    (bubblewrap.root / "src/a").chmod(0o700)
    assert bubblewrap.plan("ls('/src') + ls('/src/a')").value == ["/src/a", "/src/old.pem"]
    assert [path.read_text() for path in bubblewrap.root.rglob("config")] == ["x\n"]


def test_what_a_command_leaves_cannot_mislead_the_file_tools(bubblewrap):
    outside = bubblewrap.file("outside.txt")
    command = f"cd src; ln -s {outside} soft; mkfifo pipe; echo > one; ln one two; echo > id; chmod 6755 id"
    assert bubblewrap.execute(command, ALLOW, RW).exit_code == 0
    for name, why in (("soft", "Symbolic links"), ("pipe", "Not an ordinary file"), ("two", "hard link")):
        assert why in bubblewrap.plan(f"read_file('/src/{name}')").error
    assert (bubblewrap.root / "src/id").stat().st_mode & 0o7777 == 0o755
    assert bubblewrap.execute("cat src/one src/two", ALLOW, RW).exit_code == 0


@pytest.mark.parametrize("mount", ["/link", "/link/inner", "/absent"])
def test_a_mount_must_be_a_real_path(bubblewrap, tmp_path, mount):
    (tmp_path / "elsewhere/inner").mkdir(parents=True)
    (bubblewrap.root / "link").symlink_to(tmp_path / "elsewhere")
    result = bubblewrap.plan("execute('true')", ALLOW, {mount: "ro"})
    assert result.status == "failed"
    assert ("does not exist" if mount == "/absent" else "symbolic link") in result.error


def test_mounts_need_a_folder_on_disk(bubblewrap):
    given = bubblewrap.given(ALLOW, RO)
    disk = given["backend"]
    for backend, works in (
        (MemoryBackend(), False),
        (None, False),
        (CompositeBackend(disk, {"/src/m": MemoryBackend()}), False),
        (CompositeBackend(disk, {"/scratch": MemoryBackend()}), True),
    ):
        result = run_plan("execute('ls').stdout", **given | {"backend": backend})
        assert result.value == "src\n" if works else "backend=DiskBackend(folder)" in result.error
    unmounted = run_plan("run_python('print(1)').stdout", policy=bubblewrap.given()["policy"], tools=[secret])
    assert unmounted.value == "1\n"
