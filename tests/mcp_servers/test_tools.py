"""A server's tools behind the gate: names, labels, values, errors and the server's own set-up."""

import json
import shutil

import pytest

from camel_deep import Labeled, Policy, PolicyError
from camel_deep.tools.files import DiskBackend
from tests.mcp_servers.support import ECHO, HERE, PYTHON, http_server, is_running, tool
from tests.runtime.support import ANY_DATA, OPEN, Office, allow, plan_and_run, trusted

TEXT = {"type": "string"}


def stubs(site):
    return plan_and_run(["1"], site.policy)[1].prompts[0]


@pytest.mark.parametrize("name", ["read_file", "execute", "fetch-url", "browser_click", "extract", "print"])
def test_a_tool_cannot_take_a_built_in_name_even_one_that_is_not_loaded(site, name, capsys):
    site.pin(tool(name))
    site.write('prefix = ""')
    with pytest.raises(PolicyError, match="kept for a built-in"):
        site.run("1")
    assert site.cli("pin", "--yes") == 2


def test_a_tool_cannot_take_the_name_of_a_host_tool_or_of_another_servers(site):
    site.write('prefix = ""')
    site.pin(tool("send"))
    with pytest.raises(ValueError, match="two tools are named send"):
        site.run("1", tools=Office().tools)
    site.write(f'[mcp.two]\ncommand = {json.dumps(site.command)}\nprefix = "pup"')
    site.pin()
    with pytest.raises(PolicyError, match="so has the server pup"):
        site.run("1")
    site.says(tool("a-b"), tool("a.b"))
    assert site.cli("pin", "--yes") == 2


def test_a_read_only_hint_is_not_believed(site):
    reads = '[[allow]]\nname = "reads"\ntools = ["*"]\neffect = "read"\n'
    site.write(rules=reads)
    site.pin(ECHO | {"annotations": {"readOnlyHint": True}})
    assert site.run('pup_echo("a")').status == "rejected"
    site.write(rules=reads + '[tool.pup_echo]\neffect = "read"')
    assert site.run('pup_echo("a")').status == "done"


def test_a_result_is_untrusted_unless_a_source_says_so_and_an_error_always_is(site):
    rules, office = allow("pup_echo") + "\n" + allow("send") + "\n", Office()
    plan = 'try:\n    said = pup_echo("a")\nexcept RuntimeError as error:\n    said = str(error)\nsend(said)'
    site.write(rules=rules)
    site.pin()
    assert site.run(plan, tools=office.tools).status == "denied"
    site.write(rules=rules + trusted("pup_echo"))
    assert site.run(plan, tools=office.tools).status == "done"
    site.says(ECHO, reply={"content": [{"type": "text", "text": "no"}], "isError": True})
    assert site.run(plan, tools=office.tools).status == "denied"
    assert office.sent == ['{"text": "a"}']


def test_standard_error_carries_the_label_of_earlier_calls(site):
    rules = [allow("pup_*", ANY_DATA), allow("send", 'trust = "any"', 'accepts = ["private"]')]
    site.write(rules="\n".join(rules))
    site.pin(ECHO, tool("crash"))
    plan = "pup_echo(name)\ntry:\n    pup_crash()\nexcept RuntimeError as error:\n    send(str(error))"
    office = Office()
    result = site.run(plan, tools=office.tools, inputs={"name": Labeled("Ada Byron", classes=["pii"])})
    assert (result.status, office.sent) == ("denied", [])
    assert site.run(plan, tools=office.tools, inputs={"name": "Ada Byron"}).status == "done"
    assert "Ada Byron" in office.sent[0]


def test_a_source_can_trust_one_field_of_a_structured_result(site):
    record = {"type": "object", "properties": {"id": TEXT, "body": TEXT}, "required": ["id", "body"]}
    site.write(rules="\n".join([allow("pup_get"), allow("send"), trusted("pup_get"), 'fields = ["id"]']))
    site.pin(tool("get", output=record), reply={"content": [], "structuredContent": {"id": "7", "body": "x"}})
    office = Office()
    result = site.run('got = pup_get()\nsend(got["id"])\nsend(got["body"])', tools=office.tools)
    assert result.status == "denied" and office.sent == ["7"]
    site.says(tool("get", output=record), reply={"content": [], "structuredContent": {"id": 7, "body": ""}})
    assert "does not fit its pinned schema" in site.run("pup_get()").error


def test_without_an_output_schema_the_result_is_always_text(site):
    content = [
        {"type": "text", "text": "a"},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "note://1", "text": "b"}},
        {"type": "resource_link", "uri": "note://2", "name": "two"},
    ]
    site.pin(ECHO, reply={"content": content, "structuredContent": {"x": 1}})
    assert site.run('pup_echo("a")').value == "a\ndata:image/png;base64,AAAA\nb\nnote://2"


def test_the_server_gets_exactly_what_was_judged(site):
    nullable = {"type": ["string", "null"], "default": "all"}
    properties = {"max-results": {"type": "integer", "default": 5}, "from": nullable, "extra": {}}
    site.pin(tool("find", **properties))
    assert (
        site.run("pup_find()\npup_find(max_results=1, from_=None, extra=(1, {'a': None}))").status == "done"
    )
    sent = [{"max-results": 5, "from": "all"}, {"max-results": 1, "from": None, "extra": [1, {"a": None}]}]
    for bad in ('max_results="1"', "extra=float('nan')", "extra={1: 2}", "extra={1}"):
        assert "TypeError" in site.run(f"pup_find({bad})").error
    assert site.seen("arguments") == sent


def test_references_are_never_fetched_and_cannot_loop_or_explode(site):
    with http_server(200, body=b'{"type": "integer"}') as (url, arrived):
        definitions = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 9} for n in range(20)}
        definitions["node"] = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
        definitions["loop"] = {"$ref": "#/$defs/loop"}
        names = {"tree": "#/$defs/node", "far": url, "loop": "#/$defs/loop", "wide": "#/$defs/d0"}
        odd = tool(
            "odd", output={"type": "object", "$ref": url}, **{k: {"$ref": v} for k, v in names.items()}
        )
        odd["inputSchema"]["$defs"] = definitions
        site.pin(odd, reply={"content": [], "structuredContent": {"a": 1}})
        assert "tree: PupOddTree = None, far: Any = None, loop: Any = None, wide: Any = None" in stubs(site)
        assert site.run('pup_odd(far="text", tree={"next": {}})').value == {"a": 1}
        assert not arrived


def test_hosts_are_checked_and_paths_are_refused(site):
    site.write(rules=allow("pup_echo", 'hosts = ["example.com"]') + '\n[tool.pup_echo]\nhosts = ["text"]')
    site.pin()
    assert site.run('pup_echo("https://EXAMPLE.com./a")\npup_echo("https://example.org")').status == "denied"
    assert site.seen("arguments") == [{"text": "https://example.com/a"}]
    for rules in ('[tool.pup_echo]\npaths = ["text"]', allow("pup_*", 'paths = ["/a/**"]', kind="deny")):
        site.write(rules=f"{OPEN}\n{rules}")
        with pytest.raises(PolicyError, match="has paths"):
            site.run("1")


def test_a_call_that_times_out_ends_the_server_and_the_next_gets_a_new_one(site):
    site.pin(ECHO, tool("hang"))
    site.write("timeout = 1")
    result = site.run('try:\n    pup_hang()\nexcept TimeoutError:\n    print("late")\npup_echo("a")')
    assert (result.output, result.status) == ("late\n", "done")
    assert [is_running(pid) for (pid,) in site.seen("started")] == [False, False]


def test_the_server_gets_only_named_variables_and_an_empty_folder(site, monkeypatch):
    site.write('env = { TOKEN = "${PUP_TOKEN}", MODE = "safe" }')
    monkeypatch.setenv("OTHER_SECRET", "x")
    monkeypatch.setenv("PUP_TOKEN", "t0ken-t0ken")
    site.pin(tool("crash"))
    assert "bad token [hidden]" in site.run("pup_crash()").error
    (env,) = site.seen("env")
    assert (env["TOKEN"], env["MODE"], "OTHER_SECRET" in env) == ("t0ken-t0ken", "safe", False)
    assert site.seen("beside") == [[]]
    assert not [word for word in ("t0ken", "PUP_TOKEN", "puppet.py") if word in stubs(site)]
    monkeypatch.delenv("PUP_TOKEN")
    with pytest.raises(PolicyError, match="PUP_TOKEN is not set"):
        site.run("1")


@pytest.fixture
def workspace(site):
    (site.folder / "outer" / "work" / "bin").mkdir(parents=True)
    site.pin()
    return site.folder / "outer" / "work"


def test_a_program_that_the_agent_could_change_is_refused(site, workspace):
    shutil.copy(HERE / "puppet.py", workspace / "bin")
    (workspace / "bin" / "python").symlink_to(PYTHON)
    backend, rest = DiskBackend(workspace), site.command[1:]
    script = [PYTHON, "./outer/work/bin/puppet.py", str(site.home)]
    for settings, command in [
        ("", script),
        ("", ["./outer/work/bin/python", *rest]),
        ('cwd = "outer/work/bin"', None),
    ]:
        for weak in ('paths = ["/bin/*.py"]', 'paths = ["/bin/**"]\ntools = ["write_file"]'):
            site.write(settings, f'{OPEN}\n[[deny]]\nname = "code"\n{weak}', command)
            with pytest.raises(PolicyError, match="could change its program"):
                site.run("1", backend=backend)
        site.write(
            settings, f'{OPEN}\n[[deny]]\nname = "code"\neffect = "write"\npaths = ["/bin/**"]', command
        )
        assert site.run('pup_echo("a")', backend=backend).status == "done"


def test_a_link_that_the_agent_could_replace_is_refused(site, workspace, monkeypatch):
    (workspace / "lib").symlink_to(HERE)
    (site.folder / "far").symlink_to(workspace / "lib")
    monkeypatch.setenv("PATH", f"{workspace}/lib:/usr/bin")
    for folder in ("./outer/work/lib", "./far"):
        site.write(command=[PYTHON, f"{folder}/puppet.py", str(site.home)])
        with pytest.raises(PolicyError, match="could change its program"):
            site.run("1", backend=DiskBackend(workspace))
    site.write()
    site.run('pup_echo("a")', backend=DiskBackend(workspace))
    assert site.seen("env")[0]["PATH"] == "/usr/bin"


def test_a_folder_of_the_workspace_is_taken_off_the_servers_path(site, workspace, monkeypatch):
    monkeypatch.setenv("PATH", f"{workspace}/bin:.:/usr/bin")
    site.run('pup_echo("a")', backend=DiskBackend(workspace))
    assert site.seen("env")[0]["PATH"] == "/usr/bin"


@pytest.mark.parametrize(
    ("folder", "problem"),
    [
        (".", "its pins"),
        ("./outer", "lose their"),
        ("./outer/work", "lose their"),
        ("./outer/work/bin", "lose their"),
    ],
)
def test_a_server_is_not_handed_the_policy_or_the_workspace_by_mistake(site, workspace, folder, problem):
    for word in (folder, f"--root={site.folder / folder}"):
        site.write(command=[*site.command, word])
        with pytest.raises(PolicyError, match=problem):
            site.run("1", backend=DiskBackend(workspace))
    site.write("unsafe_shared_files = true", allow("pup_echo", ANY_DATA), [*site.command, folder])
    assert site.run("1", backend=DiskBackend(workspace)).status == "done"
    assert "UNSAFE" in site.policy.describe()


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ("", "exactly one way"),
        ('command = ["a"]\nurl = "https://example.com"', "exactly one way"),
        ('command = "npx server"', "must be a list"),
        ("command = []", "must be a list"),
        ('command = ["a", "${KEY}"]', "no variables"),
        ('command = ["a"]\nheaders = {}', "does not go with command"),
        ('command = ["a"]\nenv = { API_KEY = "abc" }', "looks like a secret"),
        ('command = ["a"]\nenv = { A = "${B" }', "one line of text"),
        ('command = ["a"]\ntimeout = 0', "over 0 seconds"),
        ('command = ["a"]\nprefix = "a b"', "prefix must be"),
        ('command = ["a"]\ndigest = "ab"', "64 hexadecimal"),
        ('comand = ["a"]', 'did you mean "command"'),
        ('url = "ftp://example.com"', "must start with http"),
        ('url = "https://ann:pw@example.com"', "no user name"),
        ('url = "https://${HOST}/mcp"', "no variable"),
        ('url = "https://example.com"\nheaders.Authorization = "Bearer abc"', "looks like a secret"),
        ('url = "http://example.com"\nheaders.Authorization = "${KEY}"', "unencrypted"),
        ('url = "https://example.com"\nproxy = "http://ann:pw@example.com"', "no password"),
    ],
)
def test_a_bad_table_is_refused(table, problem):
    with pytest.raises(PolicyError, match=problem):
        Policy.parse(f"version = 1\n[mcp.a]\n{table}")
