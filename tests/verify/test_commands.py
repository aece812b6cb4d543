"""The three commands, and the examples in docs/verify.md."""

import json
import re
import shlex
from pathlib import Path

import pytest

from camel_deep import Policy
from camel_deep.cli.entry import main

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "verify.md").read_text(encoding="utf-8")
TEAM = str(ROOT / "examples" / "team" / "policy.toml")
READ_ONLY, WORKSPACE = (str(ROOT / "policies" / f"{name}.toml") for name in ("read-only", "workspace"))


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.fixture
def cli(capsys):
    return lambda *words: (main(words), *capsys.readouterr())


@pytest.mark.parametrize("session", blocks("console"))
def test_a_command_on_the_page_prints_what_the_page_shows(cli, session, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, _, shown = session.partition("\n")
    code, out, _ = cli(*shlex.split(command)[2:])
    assert code == 1
    assert re.fullmatch(".*".join(map(re.escape, shown.split("...\n"))), out, re.DOTALL)


def test_the_other_snippets_on_the_page_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    (program,), (text,) = blocks("python"), blocks("toml")
    exec(program, {})
    assert Policy.parse(text)._document.team.members() == ("main", "fixer")


@pytest.mark.parametrize(
    ("words", "code", "status"),
    [
        (["verify", WORKSPACE], 0, "verified"),
        (["verify", TEAM], 1, "rejected"),
        (["verify", TEAM, "--timeout", "1e-9"], 1, "inconclusive"),
        (["policy", "check", READ_ONLY], 0, "passed"),
        (["policy", "check", READ_ONLY, "--strict"], 1, "failed"),
        (["policy", "check", TEAM], 1, "failed"),
        (["policy", "check", WORKSPACE, "--timeout", "1e-9"], 1, "failed"),
        (["policy", "diff", WORKSPACE, READ_ONLY], 0, "verified"),
        (["policy", "diff", READ_ONLY, TEAM], 1, "widened"),
        (["policy", "diff", TEAM, TEAM, "--timeout", "1e-9"], 1, "inconclusive"),
    ],
)
def test_exit_codes_and_json(cli, words, code, status):
    exited, out, _ = cli(*words, "--json")
    record = json.loads(out)
    assert (exited, record["version"], record["status"]) == (code, 1, status)


def test_a_rejection_as_json(cli):
    record = json.loads(cli("verify", TEAM, "--json")[1])
    assert (record["agents"], record["remove"]) == (["clerk", "researcher"], [["browse"], ["read-files"]])
    assert record["chain"] == [{"when": ["passes:pii:fetch_url", "reads:pii"], "gives": "exfiltration"}]
    call = record["calls"]["reads:pii"]
    assert (call["agent"], call["tool"], call["args"]) == ("clerk", "read_file", {"path": "/customers/x"})


@pytest.mark.parametrize("words", [["verify"], ["policy", "check"], ["policy", "diff", WORKSPACE]])
def test_a_bad_policy_is_a_usage_error(cli, words, tmp_path):
    bad = tmp_path / "bad.toml"
    bad.write_text("version = 1\n[agent.main]\nexposed = true")
    code, out, err = cli(*words, str(bad))
    assert (code, out) == (2, "")
    assert "the root cannot be exposed" in " ".join(err.split())


def test_a_certificate_is_written_only_for_a_proof_and_never_over_another_kind_of_file(cli, tmp_path):
    certificate, other = tmp_path / "team.lean", tmp_path / "policy.toml"
    other.write_text("kept")
    assert cli("verify", WORKSPACE, "--lean", str(other))[0] == 2
    assert cli("verify", WORKSPACE, "--lean", str(tmp_path / "absent" / "team.lean"))[0] == 2
    assert cli("verify", WORKSPACE, "--lean", str(certificate), "--timeout", "1e-9")[0] == 1
    assert (list(tmp_path.iterdir()), other.read_text()) == ([other], "kept")
    assert cli("verify", WORKSPACE, "--lean", str(certificate))[0] == 0
    assert "calls:write_file" in certificate.read_text(encoding="utf-8")


def test_text_from_a_policy_cannot_drive_the_terminal(cli, tmp_path):
    old, new = tmp_path / "old.toml", tmp_path / "new.toml"
    old.write_text("version = 1")
    new.write_text('version = 1\n[[allow]]\ntools = ["a\\u202eb"]\nargs.x = { one_of = ["\\u001b[2J"] }')
    out = cli("policy", "diff", str(old), str(new))[1] + cli("verify", str(new))[1]
    assert "[2J" in out and "\x1b" not in out and "\u202e" not in out
