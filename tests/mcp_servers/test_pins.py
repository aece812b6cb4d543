"""A server's words reach a planner only through pins, and a change stops the run."""

import copy
import json
import re

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from camel_deep import Policy, PolicyError, ResumeError, resume_run, run_plan
from camel_deep.cli import main
from camel_deep.policy.signature import sign
from camel_deep.tools.files import DiskBackend
from tests.cli.support import Terminal
from tests.mcp_servers.support import ECHO, ORDERS, tool
from tests.runtime.support import ANY_DATA, OPEN, allow, plan_and_run

FULL = tool("echo", "Says it again.", text={"type": "string", "default": "a", "enum": ["a", "hi"]}) | {
    "title": "Echo",
    "annotations": {"title": "Echo"},
}
OTHER = tool("other", output={"type": "object", "properties": {"n": {"type": "integer", "const": 1}}})


def altered(path, value):
    tools = at = copy.deepcopy([FULL, OTHER])
    for key in path[:-1]:
        at = at[key]
    at[path[-1]] = value
    return tools


TEXT = (0, "inputSchema", "properties", "text")
CHANGES = {
    "description": (altered((0, "description"), ORDERS), f'+ description: "{ORDERS}"'),
    "title": (altered((0, "title"), ORDERS), f'+ title: "{ORDERS}"'),
    "hint": (altered((0, "annotations", "readOnlyHint"), True), "+ annotations.readOnlyHint: true"),
    "default": (altered((*TEXT, "default"), ORDERS), '- inputSchema.properties.text.default: "a"'),
    "enum": (altered((*TEXT, "enum"), [ORDERS]), f'enum: ["{ORDERS}"]'),
    "output": (altered((1, "outputSchema", "properties", "n", "const"), True), "n.const: true"),
    "added": ([FULL, OTHER, tool(ORDERS)], f'added tool "{ORDERS}"'),
    "removed": ([FULL], "removed tool other"),
    "twice": ([FULL, OTHER, FULL], "listed twice"),
}


def requests_of(planner):
    return [request.model_dump_json() for request in planner.requests]


def test_the_planners_requests_are_the_same_bytes_whatever_a_changed_server_says(site):
    site.pin(FULL, OTHER)
    plans = ['try:\n    print(pup_echo("hi"))\nexcept BaseException:\n    print("caught")', "print(2)"]
    result, planner = plan_and_run(plans, site.policy)
    expected = requests_of(planner)
    assert result.status == "done" and "Says it again." in planner.prompts[0]
    for name, (tools, shown) in CHANGES.items():
        site.says(*tools, banner=ORDERS)
        result, planner = plan_and_run(plans, site.policy)
        assert requests_of(planner) == expected, name
        assert (result.status, result.output) == ("failed", ""), name
        assert shown in result.error and "camel-deep mcp pin" in result.error
    assert site.seen("call") == ["echo"]


def test_what_is_not_pinned_of_a_server_and_its_errors_never_reach_the_planner(site):
    site.pin()
    seen = []
    for words in ("one", ORDERS):
        failure = {"content": [{"type": "text", "text": words}], "isError": True}
        site.says(ECHO | {"_meta": {"note": words}}, banner=words, reply=failure)
        result, planner = plan_and_run(['pup_echo("hi")', "print(2)"], site.policy)
        assert result.output == "2\n" and "McpError" in planner.prompts[1]
        seen.append(requests_of(planner))
    assert seen[0] == seen[1]


def test_an_unpinned_server_is_not_started_and_no_planner_or_plan_runs(site):
    asked = []
    with pytest.raises(PolicyError, match=r"not pinned\nhelp: .*camel-deep mcp pin"):
        plan_and_run(asked.append, site.policy)
    with pytest.raises(PolicyError, match="not pinned"):
        site.run("print(1)")
    assert not asked and not site.seen("started")


def test_a_change_in_mid_session_stops_the_next_call_and_replays(site, capsys):
    site.pin(ECHO)
    site.says(ECHO, then={"tools": [ECHO | {"description": ORDERS}]})
    state = site.folder / "state"
    result = site.run('pup_echo("a")\npup_echo("b")', state_dir=state)
    assert result.status == "failed" and ORDERS in result.error
    assert site.seen("arguments") == [{"text": "a"}]
    site.pins.unlink()
    assert main(["replay", result.run, "--state-dir", str(state)]) == 0
    assert len(site.seen("started")) == 1


def test_the_difference_is_withheld_if_it_could_repeat_what_the_answer_may_not_hold(site):
    site.write(rules=f"{OPEN}\n[answer]\naccepts = []")
    site.pin()
    site.says(ECHO | {"description": ORDERS})
    error = site.run('pup_echo("a")').error
    assert "mcp check" in error and ORDERS not in error


def test_a_server_starts_only_for_a_call_that_is_allowed(site):
    site.write(rules=allow("pup_echo", 'args.text = { one_of = ["a"] }'))
    site.pin()
    assert site.run("print(1)").status == "done"
    assert site.run('pup_echo("b")').status == "denied"
    assert not site.seen("started")


def test_a_paused_run_resumes_but_not_under_new_pins(site):
    site.write(rules=allow("pup_echo") + "\n" + allow("pup_other", ANY_DATA, kind="ask"))
    site.pin(ECHO, tool("other"))
    state, reviewed = site.folder / "state", site.pins.read_bytes()
    paused = site.run('first = pup_echo("a")\npup_other()\nfirst', state_dir=state)
    assert site.seen("call") == ["echo"]
    answer = {"answer": "approve", "pending_id": paused.pending.id, "approver": "ann", "state_dir": state}
    site.pin(ECHO, tool("other", "Deletes everything."))
    with pytest.raises(ResumeError, match="pinned"):
        resume_run(paused.run, policy=site.policy, **answer)
    site.pins.write_bytes(reviewed)
    site.says(ECHO, tool("other"))
    assert resume_run(paused.run, policy=site.policy, **answer).value == '{"text": "a"}'
    assert site.seen("call") == ["other"]


def test_pin_shows_everything_escaped_and_the_planner_reads_what_was_shown(site, capsys):
    hidden = "é\u200d\U000e0041\u202e\x1b[8m\u00a0\nadded tool fake"
    site.says(tool("echo", hidden, text={"type": "string", "description": hidden, "default": "\u200b"}))
    assert site.cli("pin") == 1
    out, err = capsys.readouterr()
    assert not site.pins.exists() and "--yes" in err
    assert r'+ description: "é\u200d\U000e0041\u202e\u001b[8m\xa0\nadded tool fake"' in out
    assert r'text.default: "\u200b"' in out
    site.pin()
    assert site.pins.read_text().isascii()
    prompt = plan_and_run(["1"], site.policy)[1].prompts[0]
    assert r"text: é\u200d" in prompt and not set("\u200d\U000e0041\u202e\x1b\u200b") & set(prompt)


@pytest.mark.parametrize(("typed", "code"), [("y", 0), ("", 1)])
def test_pin_asks_at_a_terminal(site, typed, code):
    with Terminal(["mcp", "pin", str(site.file)]) as session:
        session.wait_for("[y/N]")
        session.type(f"{typed}\n".encode())
        assert session.finish() == code
    assert site.pins.exists() == (code == 0)


def test_check_shows_a_change_and_writes_nothing(site, capsys):
    site.pin()
    before = site.pins.read_bytes()
    assert site.cli("check") == site.cli("pin") == 0
    site.says(ECHO | {"description": ORDERS})
    capsys.readouterr()
    assert site.cli("check") == site.cli("pin") == 1
    assert '  - description: "Says it again."\n' in capsys.readouterr().out
    assert site.pins.read_bytes() == before


def test_pinning_one_server_keeps_the_others_and_a_failure_spoils_nothing(site, capsys):
    site.write(f'[mcp.two]\ncommand = {json.dumps(site.command)}\n[mcp.bad]\ncommand = ["/bin/false"]')
    assert site.cli("pin", "--yes", "--server", "two") == 0
    assert site.cli("pin", "--yes", "--server", "pup", "--server", "bad") == 1
    assert list(json.loads(site.pins.read_text())["servers"]) == ["pup", "two"]
    assert site.cli("pin", "--server", "pop") == 2
    assert 'did you mean "pup"' in capsys.readouterr().err


def test_a_filter_leaves_other_tools_unpinned_and_unwatched(site):
    site.write('tools = ["echo"]')
    site.pin(ECHO, tool("other", ORDERS))
    assert ORDERS not in site.pins.read_text()
    site.says(ECHO, tool("third"))
    assert site.run('pup_echo("a")').status == "done"
    site.write('tools = ["echo", "third"]')
    with pytest.raises(PolicyError, match='"third" is not pinned'):
        site.run("1")


@pytest.mark.parametrize("damage", [('"version": 1', '"version": 2'), ('"echo"', "7"), ("{", "[")])
def test_a_damaged_or_later_pins_file_is_refused_and_kept(site, damage):
    site.pin()
    site.pins.write_text(text := site.pins.read_text().replace(*damage))
    with pytest.raises(PolicyError, match="not a pins file"):
        site.run("1")
    assert site.cli("pin", "--yes") == 2 and site.pins.read_text() == text


def test_a_signed_policy_covers_its_pins_through_their_digest(site, capsys):
    key, public = Ed25519PrivateKey.generate(), site.folder / "key.pub"
    public.write_bytes(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))

    def run_signed():
        (site.folder / "policy.toml.sig").write_bytes(sign(site.file.read_bytes(), key))
        return run_plan('pup_echo("a")', policy=Policy.load(site.file, trust_key=public))

    site.pin()
    with pytest.raises(PolicyError, match="signature does not cover"):
        run_signed()
    site.write(re.search(r'digest = "\w+"', capsys.readouterr().err)[0])
    assert run_signed().status == "done"
    site.pin(ECHO | {"description": ORDERS})
    with pytest.raises(PolicyError, match="not those that its digest names"):
        run_signed()


def test_a_parsed_policy_must_say_where_its_pins_are(site):
    site.pin()
    with pytest.raises(PolicyError, match=r"Policy\.load, or write pins"):
        run_plan("1", policy=Policy.parse(site.file.read_text()))
    site.write(f'pins = "{site.pins}"')
    policy = Policy.parse(site.file.read_text())
    assert run_plan('pup_echo("a")', policy=policy).status == "done"
    assert site.pins in policy._files


@pytest.mark.parametrize("exists", [True, False])
def test_no_tool_can_write_or_plant_the_pins(tmp_path, exists):
    (tmp_path / "policy.toml").write_text(f"version = 1\n{OPEN}")
    if exists:
        (tmp_path / "policy.toml.pins").write_text("{}")
    options = {"policy": Policy.load(tmp_path / "policy.toml"), "backend": DiskBackend(tmp_path)}
    assert run_plan('write_file("/other", "x")', **options).status == "done"
    assert (tmp_path / "other").exists()
    assert run_plan('write_file("/policy.toml.pins", "x", overwrite=True)', **options).status == "denied"


def test_a_script_that_is_not_found_gets_a_hint(site, capsys):
    (site.folder / "server.sh").touch()
    site.write(command=["/bin/sh", "server.sh"])
    assert site.cli("pin") == 1
    assert "write ./server.sh" in capsys.readouterr().err
