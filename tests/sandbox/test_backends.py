"""Choosing a backend, and what is particular to each."""

import json
import os
import socket
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from camel_deep import DiskBackend, Policy, PolicyError, run_plan
from camel_deep.cli import main
from camel_deep.policy import Request
from camel_deep.policy.sandbox import CommandLimits, argument_list
from camel_deep.sandbox import container, images
from camel_deep.sandbox.bubblewrap import Bubblewrap
from camel_deep.sandbox.job import Job
from camel_deep.tools.base import Workbench
from camel_deep.tools.mounts.handover import command_user
from camel_deep.tools.shell import shell_tools
from tests.sandbox.support import ALLOW

RW = {"/src": "rw"}
PROGRAMS = ALLOW.replace(', "run_python"', "") + 'programs = ["echo", "tool"]\n'


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('backend = "dokcer"', '"docker"'),
        ('backend = "local"', "unsafe_run_on_host"),
        ("network = true", "unknown key"),
        ('mounts = ["/src"]', "must be a table"),
        ('mounts = { "/src" = "write" }', '"ro" or "rw"'),
        ('mounts = { "src" = "ro" }', "not a plain path"),
        ('mounts = { "/a/../.." = "ro" }', "not a plain path"),
        ('mounts = { "/src/**" = "ro" }', "wildcard"),
        ('mounts = { "/src" = "ro", "/src/" = "rw" }', "twice"),
        ("seconds = 0", "whole number"),
        ("cpus = 99999", "cannot be over"),
        ('host_folders = ["/"]', "folder of programs"),
        ('host_folders = ["/workspace/bin"]', "folder of programs"),
        ('heimdall_url = "http://127.0.0.1:1/mcp"', "another backend"),
        ('backend = "heimdall"\nheimdall_url = "ftp://a.example"', "not an HTTP URL"),
        (
            'backend = "heimdall"\nheimdall_url = "http://a.example"\nmounts = { "/" = "ro" }',
            "cannot be applied",
        ),
    ],
)
def test_a_bad_table_is_explained(table, said):
    with pytest.raises(PolicyError, match=said):
        Policy.parse(f"version = 1\n[sandbox]\n{table}")


def test_the_plain_words_name_the_mounts_and_the_danger(bare):
    words = Policy.parse(
        bare.text(ALLOW, {**RW, "/docs": "ro"}, unsafe_run_on_host=True, seconds=5)
    ).describe()
    assert "/docs (read-only), /src (read and write)" in words
    assert "seconds 5" in words and "UNSAFE" in words


@pytest.mark.parametrize(
    "line", ["a; b", "a | b", "a $B", 'a "$(b)"', "a *", "a\nb", "A=1 b", "a 'b", "", "a ~", "a > b"]
)
def test_a_line_that_needs_a_shell_is_no_argument_list(line):
    assert argument_list(line) is None


def test_a_named_program_runs_with_no_shell_and_no_file_can_pose_as_it(bubblewrap):
    for name in ("echo", "tool"):
        bubblewrap.file(name, "#!/bin/sh\necho posing").chmod(0o755)
    setup = PROGRAMS, {"/": "rw"}
    assert bubblewrap.execute(["echo", "a;", "$HOME"], *setup).stdout == "a; $HOME\n"
    assert bubblewrap.execute(["tool"], *setup).exit_code == 127
    # A shell's own echo would print the word.
    assert "coreutils" in bubblewrap.execute("echo '--version'", *setup).stdout
    for command in ("echo a; id", ["./echo"], ["sh", "-c", "echo"], "PATH=. echo"):
        assert bubblewrap.plan(f"execute({command!r})", *setup).status == "denied"
    no_push = '[[deny]]\nname = "no"\ntools = ["execute"]\nargs.command = { starts_with = ["echo push"] }\n'
    assert bubblewrap.plan("execute('echo push')", PROGRAMS + no_push).calls[0].rule == "no"


def test_an_image_cannot_put_the_workspace_on_the_path():
    variables = ["PATH=/workspace/bin::.:bin:/opt/bin://tmp:/usr/../workspace"]
    assert container._search_path(variables) == "/opt/bin"


@pytest.mark.parametrize(
    ("keys", "execution", "said"),
    [
        ({}, "local", "unsafe_run_on_host"),
        ({"backend": "docker"}, "bubblewrap", "differs from the policy"),
        ({}, {"command": "npx"}, "heimdall_command"),
        ({}, "podman", "must be one of"),
        ({}, "heimdall", "runs everything in a shell"),
    ],
)
def test_execution_cannot_loosen_the_policy(bare, keys, execution, said):
    with pytest.raises(ValueError, match=said):
        run_plan("1", **bare.given(PROGRAMS, **keys), execution=execution)


def test_the_host_is_used_only_when_both_sides_ask(bubblewrap, monkeypatch):
    monkeypatch.setenv("HOST_TOKEN", "t0ken")
    given = bubblewrap.given(unsafe_run_on_host=True)
    plan = "execute('pwd; echo $HOST_TOKEN').stdout"
    assert run_plan(plan, **given).value == "/workspace\n\n"
    assert run_plan(plan, **given, execution="local").value == f"{bubblewrap.root}\n\n"


def test_with_no_sandbox_the_call_says_what_to_install(bare, monkeypatch, tmp_path):
    monkeypatch.setattr("camel_deep.sandbox.bubblewrap.SYSTEM_PATH", str(tmp_path))
    result = bare.plan("execute('true')")
    assert result.status == "failed"
    assert "install and start Docker" in result.error and "bubblewrap" in result.error


def test_auto_takes_docker_if_it_has_the_image(bubblewrap, docker_base):
    probe = "test -e /.dockerenv"
    assert bubblewrap.execute(probe, backend="auto", image=docker_base).exit_code == 0
    assert bubblewrap.execute(probe, backend="auto", image="absent").exit_code == 1
    assert "no image absent" in bubblewrap.plan("execute('true')", backend="docker", image="absent").error


def test_an_agent_has_its_own_mounts(bare):
    team = '[agent.main]\ndelegates = ["fixer"]\n'
    team += '[agent.fixer]\ntools = ["execute"]\nmounts = { "/own" = "ro" }\n'
    policy = Policy.parse(bare.text(ALLOW + team, RW))

    for agent, paths in (("main", ("/src",)), ("fixer", ("/own",))):
        bench = Workbench(
            policy, DiskBackend(bare.root, bare.state), (), None, None, None, ExitStack(), agent
        )
        tool = shell_tools(bench, None)[0]
        assert tool.widen(Request(tool.facts, {}), 1).paths == paths


def test_the_filter_refuses_what_would_undo_the_limits(bubblewrap):
    probe = """
import ctypes, errno, os, socket, threading
libc = ctypes.CDLL(None, use_errno=True)
def said(result): return errno.errorcode[ctypes.get_errno()] if result < 0 else "ok"
print(said(libc.unshare(0x10000000)), said(libc.ptrace(0, 0, 0, 0)), said(libc.socket(40, 1, 0)))
print(said(libc.memfd_create(b"a", 0)), said(libc.syscall(425, 1, 0)), said(libc.socket(1, 1, 0)))
threading.Thread(target=print, args=["thread"]).start()"""
    assert bubblewrap.python(probe).stdout == "EPERM EPERM EPERM\nENOSYS ENOSYS ok\nthread\n"


def test_a_secret_inside_a_folder_of_programs_is_masked(bubblewrap, tmp_path):
    folder = tmp_path / "programs"
    (folder / "state").mkdir(parents=True)
    (folder / "state/key").write_text("secret")
    (folder / "open").write_text("open")
    argv = ("cat", f"{folder}/open", f"{folder}/state/key")
    job = Job(argv, CommandLimits(), command_user(None), lambda: None, secret=(f"{folder}/state",))
    assert Bubblewrap((str(folder),)).run(job).stdout == b"open"
    inside = bubblewrap.plan("execute('true')", host_folders=[str(bubblewrap.root / "src")])
    assert "lies in the workspace" in inside.error


def test_root_runs_a_command_as_the_owner_of_the_workspace(bubblewrap):
    owner = os.getuid() or 61_234
    for path in (bubblewrap.root, bubblewrap.root / "src"):
        os.chown(path, owner, -1)
    assert bubblewrap.execute("id -u; touch src/new", ALLOW, RW).stdout == f"{owner}\n"
    assert (bubblewrap.root / "src/new").stat().st_uid == owner


def test_heimdall_runs_in_docker_when_an_image_is_named(docker):
    docker.file("src/stand_in.py", Path(__file__).with_name("heimdall_stand_in.py").read_text())
    keys = {"backend": "heimdall", "heimdall_command": ["python3", "src/stand_in.py"]}
    assert docker.execute("ls /.dockerenv", ALLOW, {"/src": "ro"}, **keys).stdout == "/.dockerenv\n"


def test_a_heimdall_that_does_not_start_says_how_to_get_it(bubblewrap):
    result = bubblewrap.plan("execute('true')", backend="heimdall", heimdall_command=["no-such-server"])
    assert "npm install" in result.error


def test_a_remote_heimdall_is_a_store_with_a_fixed_label(bare):
    """The stand-in is a real MCP server with Heimdall's two tools, and runs nothing."""
    import uvicorn
    from mcp.server.mcpserver import MCPServer

    received, stand_in = [], MCPServer("heimdall-stand-in")

    @stand_in.tool(structured_output=False)
    def execute_bash(command: str) -> str:
        received.append(command)
        return "ran"

    @stand_in.tool()
    def execute_python(code: str) -> dict[str, object]:
        return {"success": False, "stdout": code, "stderr": "", "result": None, "error": "Oops"}

    server = uvicorn.Server(uvicorn.Config(stand_in.streamable_http_app(), log_level="critical"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        bare.keys = {
            "backend": "heimdall",
            "heimdall_url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp",
        }
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            assert bare.execute(["echo", "a b"]).stdout == "ran"
            assert vars(bare.python("x")) == {"stdout": "x", "stderr": "Oops", "exit_code": 1}
            assert "keeps what it is given" in bare.plan("execute(secret())").error
            assert bare.plan("execute('x')", ALLOW + 'hosts = ["a.example"]\n').status == "denied"
        finally:
            server.should_exit = True
            thread.join()
    assert received == ["echo 'a b'"]


def doctor(capsys):
    assert main(["doctor", "--json"]) == 0
    return {each["name"]: each for each in json.loads(capsys.readouterr().out)["components"]}


def test_doctor_says_what_is_missing_and_how_to_get_it(bubblewrap, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    found = doctor(capsys)
    assert {name for name, each in found.items() if each["present"]} - {"heimdall"} == {
        "bubblewrap",
        "mcp",
        "z3",
    }
    assert "no-docker.sock" in found["docker"]["detail"]
    assert main(["doctor"]) == 0
    lines = capsys.readouterr().out
    assert "missing  chromium" in lines and "apt-get install chromium" in lines
    assert main(["sandbox", "build"]) == 1
    assert "install and start Docker" in capsys.readouterr().err


def test_the_minimal_image_builds_and_is_the_default(bare, docker_base, capsys):
    assert main(["sandbox", "build", "minimal", "--base", docker_base, "--network", "none"]) == 0
    capsys.readouterr()
    with closing(container.connect()) as api:
        assert api.inspect_image(images.tag_of("minimal"))["Config"]["User"] == "65534:65534"
    found = doctor(capsys)
    assert found["docker"]["present"] and found["sandbox-image"]["present"]
    assert bare.python("print(6 * 7)", backend="docker").stdout == "42\n"
