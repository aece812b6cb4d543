"""`camel-deep audit ...`, `policy sign` and `--trust-key`."""

import json
import shutil
import stat
from pathlib import Path

import pytest

from camel_deep import Policy, run_plan
from camel_deep.policy import PolicyError, signature
from camel_deep.tools.files import DiskBackend
from tests.audit.support import ENTRIES, SECRET, fill, sql

POLICY = 'version = 1\n[[allow]]\nname = "all"\ntools = ["*"]\ntrust = "any"\naccepts = ["*"]\n'


def test_verify_says_what_it_did_not_check(cli, state):
    plain = cli("audit", "verify")
    assert plain.returncode == 0
    assert "12 entries, 3 runs (1 erased)" in plain.stdout
    assert "--public-key" in plain.stdout and "--checkpoint" in plain.stdout
    cli("audit", "public-key", "--output", "first.pub")
    Path("kept").write_text(cli("audit", "checkpoint").stdout)
    assert cli("audit", "rotate").returncode == 0
    Path("kept").write_text(
        Path("kept").read_text() + cli("audit", "checkpoint", "--checkpoint", "kept").stdout
    )
    assert cli("audit", "public-key", "--current").stdout != Path("first.pub").read_text()

    Path("copy").mkdir()
    shutil.copy(state / "journal.sqlite3", "copy")
    before = Path("copy/journal.sqlite3").read_bytes()
    arguments = [
        "audit",
        "verify",
        "--state-dir",
        "copy",
        "--public-key",
        "first.pub",
        "--checkpoint",
        "kept",
    ]
    assert "Not checked" not in cli(*arguments).stdout
    record = json.loads(cli(*arguments, "--json").stdout)
    assert (record["status"], record["entries"], record["checkpointed"]) == ("verified", 13, 13)
    assert Path("copy/journal.sqlite3").read_bytes() == before


def test_an_altered_journal_fails_every_command_that_would_vouch_for_it(cli, state):
    sql(state, "UPDATE entries SET kind = char(27) || '[2J' WHERE seq = 5")
    done = cli("audit", "verify", "--json")
    record = json.loads(done.stdout)
    assert (done.returncode, record["status"], record["verified"], record["entry"]) == (
        1,
        "tampered",
        False,
        5,
    )
    for command in ("verify", "checkpoint", "export", "public-key"):
        done = cli("audit", command)
        assert (done.returncode, done.stdout) == (1, "")
        assert "entry 5 was edited" in done.stderr
    assert cli("audit", "export", "--output", "out").returncode == 1
    assert not list(Path().iterdir())


@pytest.mark.parametrize("damage", ["no directory", "no file", "empty file", "half a file", "no public key"])
def test_a_missing_or_emptied_journal_does_not_pass(cli, state, damage):
    file = state / "journal.sqlite3"
    {
        "no directory": lambda: shutil.rmtree(state),
        "no file": file.unlink,
        "empty file": lambda: file.write_bytes(b""),
        "half a file": lambda: file.write_bytes(file.read_bytes()[:9000]),
        "no public key": (state / "journal.pub").unlink,
    }[damage]()
    done = cli("audit", "verify", "--json")
    assert (done.returncode, json.loads(done.stdout)["verified"]) == (1, False)
    assert state.exists() == (damage != "no directory")


def test_a_checkpoint_or_key_of_another_journal_fails(cli, state, tmp_path):
    fill(tmp_path / "other")
    cli("audit", "checkpoint", "--state-dir", tmp_path / "other", "--output", "kept")
    assert cli("audit", "verify", "--checkpoint", "kept").returncode == 1
    assert cli("audit", "verify", "--public-key", tmp_path / "other" / "journal.pub").returncode == 1


@pytest.mark.parametrize("option", ["--checkpoint", "--public-key"])
@pytest.mark.parametrize("content", [None, b"", b"[]", b"\xff", b'{"format": "camel-deep checkpoint"}'])
def test_an_unusable_checkpoint_or_key_is_bad_usage(cli, state, option, content):
    if content is not None:
        Path("given").write_bytes(content)
    assert cli("audit", "verify", option, "given").returncode == 2
    assert cli("audit", "verify", option, "").returncode == 2


def test_export_writes_json_lines(cli, state):
    lines = [json.loads(line) for line in cli("audit", "export").stdout.splitlines()]
    assert [line["seq"] for line in lines] == list(range(1, ENTRIES + 1))
    assert [(e["run"], e["private"], e["erased"]) for e in lines if e["kind"] == "call"] == [
        ("alpha", {"iban": SECRET}, False),
        ("beta", {"iban": "other"}, False),
        ("gone", None, True),
    ]
    assert cli("audit", "export", "al", "--output", "out").returncode == 0
    assert list(map(json.loads, Path("out").read_text().splitlines())) == [
        e for e in lines if e["run"] == "alpha"
    ]
    assert stat.S_IMODE(Path("out").stat().st_mode) == 0o600
    assert cli("audit", "export", "--output", "out").returncode == 2
    shutil.rmtree(state / "keys")
    outline = cli("audit", "export", "--public-only").stdout
    assert list(map(json.loads, outline.splitlines())) == [line | {"private": None} for line in lines]
    without_keys = cli("audit", "export")
    assert (without_keys.returncode, without_keys.stdout) == (1, "")


def test_erase_removes_the_values_and_the_log_verifies(cli, state):
    assert [cli("audit", "erase", run).returncode for run in ("nobody", "a", "")] == [2, 2, 2]
    assert SECRET in cli("audit", "export").stdout
    assert json.loads(cli("audit", "erase", "alpha", "--json").stdout)["run"] == "alpha"
    assert SECRET not in cli("audit", "export").stdout
    assert "(2 erased)" in cli("audit", "verify").stdout


def test_rotating_to_a_key_of_ones_own(cli, state, monkeypatch):
    assert cli("audit", "keygen", "next").returncode == 0
    secret = Path("next").read_bytes()
    assert cli("audit", "keygen", "next").returncode == 2
    assert (Path("next").read_bytes(), stat.S_IMODE(Path("next").stat().st_mode)) == (secret, 0o600)
    assert cli("audit", "rotate", "--new-key", "next.pub").returncode == 2
    assert cli("audit", "rotate", "--new-key", "next").returncode == 0
    assert "CAMEL_DEEP_SIGNING_KEY" in cli("audit", "erase", "beta").stderr
    monkeypatch.setenv("CAMEL_DEEP_SIGNING_KEY", "next")
    assert cli("audit", "erase", "beta").returncode == 0
    assert cli("audit", "verify", "--public-key", "next.pub").returncode == 0


@pytest.fixture
def signed(cli) -> Path:
    Path("policy.toml").write_text(POLICY)
    Path("job.plan").write_text('write_file("/ran.txt", "yes")')
    cli("audit", "keygen", "../key")
    shutil.copy("../key.pub", "key.pub")
    assert cli("policy", "sign", "policy.toml", "--key", "../key").returncode == 0
    return Path("policy.toml")


RUN = ("run", "--plan", "job.plan", "--policy", "policy.toml")


def test_a_policy_signed_by_any_trusted_key_runs(cli, signed):
    cli("audit", "keygen", "../other")
    assert cli(*RUN, "--trust-key", "../other.pub", "--trust-key", "key.pub").returncode == 0
    assert Path("ran.txt").exists()


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("policy.toml", POLICY + "\n", "altered"),
        ("policy.toml", POLICY.replace("\n", "\r\n"), "altered"),
        ("policy.toml", "not even TOML", "altered"),
        ("policy.toml.sig", None, "not signed"),
        ("policy.toml.sig", "", "not a signature"),
        ("policy.toml.sig", '{"format": "camel-deep policy signature", "version": 2}', "not a signature"),
        ("key.pub", None, "cannot read the trusted key"),
        ("key.pub", "junk", "not an Ed25519 public key"),
    ],
)
def test_an_unsigned_or_altered_policy_is_refused(cli, signed, file, content, words):
    Path(file).unlink() if content is None else Path(file).write_bytes(content.encode())
    done = cli(*RUN, "--trust-key", "key.pub")
    assert (done.returncode, words in done.stderr, Path("ran.txt").exists()) == (2, True, False)


def test_signing_makes_a_key_on_first_use_which_others_do_not_trust(cli, signed, tmp_path):
    assert cli("policy", "sign", "policy.toml").returncode == 0
    own = tmp_path / "state" / "keys" / "policy.pem"
    assert stat.S_IMODE(own.stat().st_mode) == 0o600
    assert Policy.load(signed, trust_key=f"{own}.pub").digest == Policy.parse(POLICY).digest
    with pytest.raises(PolicyError, match="not trusted"):
        Policy.load(signed, trust_key="key.pub")


@pytest.mark.parametrize("nothing", ["", []])
def test_an_empty_trust_key_does_not_turn_the_check_off(signed, nothing):
    with pytest.raises(PolicyError):
        Policy.load(signed, trust_key=nothing)


def test_a_bad_policy_is_not_signed(cli):
    Path("policy.toml").write_text("version = 1\n[[alow]]\n")
    done = cli("policy", "sign", "policy.toml")
    assert (done.returncode, "policy.toml:2" in done.stderr) == (2, True)
    assert cli("policy", "sign", "missing.toml").returncode == 2
    assert [path.name for path in Path().iterdir()] == ["policy.toml"]


def test_the_bytes_that_were_checked_are_those_that_are_parsed(signed, monkeypatch):
    def read_then_swap(file, read=signature.read_bytes):
        data = read(file)
        signed.write_text(POLICY.replace("all", "swapped"))
        return data

    monkeypatch.setattr(signature, "read_bytes", read_then_swap)
    assert Policy.load(signed, trust_key="key.pub").digest == Policy.parse(POLICY).digest


@pytest.mark.parametrize("call", ['write_file("/{}", "x", overwrite=True)', 'delete_file("/{}")'])
@pytest.mark.parametrize("file", ["policy.toml.sig", "key.pub"])
def test_no_tool_can_change_the_signature_or_the_trusted_key(signed, call, file):
    policy, before = Policy.load(signed, trust_key="key.pub"), Path(file).read_bytes()
    backend = DiskBackend(Path.cwd())
    assert run_plan(call.format("job.plan"), policy=policy, backend=backend).status == "done"
    assert run_plan(call.format(file), policy=policy, backend=backend).status == "denied"
    assert Path(file).read_bytes() == before


@pytest.mark.parametrize("variable", ["CAMEL_DEEP_SIGNING_KEY", "CAMEL_DEEP_STORAGE_KEY"])
def test_no_tool_can_read_a_supplied_key(cli, monkeypatch, variable):
    cli("audit", "keygen", "secret")
    monkeypatch.setenv(variable, "secret")
    options = {"policy": Policy.parse(POLICY), "backend": DiskBackend(Path.cwd())}
    assert run_plan('read_file("/secret")', **options).status == "denied"
    assert run_plan('[hit.path for hit in grep("BEGIN")]', **options).value == ["/secret.pub"]
