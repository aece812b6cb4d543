"""A state directory in format 1 must stay usable. If this fails, fix the code and leave the sample."""

import hashlib
import json
import re
import shutil
import time
from decimal import Decimal
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from camel_deep import Policy, PolicyError, resume_run, run_plan
from camel_deep.audit import entries
from camel_deep.audit.errors import JournalError
from camel_deep.audit.journal import Journal
from camel_deep.tools.files import DiskBackend
from tests.audit.sample import make_tools
from tests.audit.support import ROOT, sql

SAMPLE = Path(__file__).parent / "sample-1"
RUNS = json.loads((SAMPLE / "runs.json").read_text())
VERIFY = (
    "audit",
    "verify",
    "--public-key",
    SAMPLE / "state/journal.pub",
    "--checkpoint",
    SAMPLE / "checkpoint.json",
)


@pytest.fixture
def state(cli, tmp_path: Path) -> Path:
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    for key in (tmp_path / "state" / "keys").iterdir():
        key.chmod(0o600)  # Git does not keep the mode.
    return tmp_path / "state"


def history(state: Path, name: str) -> entries.RunHistory:
    with Journal.open_existing(state) as journal:
        return entries.load_run(journal, RUNS[name])


def test_it_verifies(cli, state):
    record = json.loads(cli(*VERIFY, "--json").stdout)
    assert (record["status"], record["runs"], record["erased"], len(record["keys"])) == ("verified", 3, 1, 2)


def test_its_runs_are_listed_shown_and_replayed(cli, state):
    listing = cli("runs").stdout
    assert all(run[:8] in listing for run in RUNS.values())
    shown = {name: cli("show", run) for name, run in RUNS.items()}
    assert [done.returncode for done in shown.values()] == [0, 0, 0]
    assert all(words in shown["finished"].stdout for words in ("Vendor 1", "ada", "paid 42.50"))
    assert "Vendor 2" in shown["paused"].stdout
    assert "get_invoice" in shown["erased"].stdout and "Vendor" not in shown["erased"].stdout
    assert cli("replay", RUNS["finished"]).returncode == 0


def test_it_is_exported_as_it_was(cli, state):
    """Other programs read exports. A line may gain a field, and must keep those that it has."""
    was, now = (
        list(map(json.loads, text.splitlines()))
        for text in ((SAMPLE / "export.jsonl").read_text(), cli("audit", "export").stdout)
    )
    assert [{key: line[key] for key in old} for old, line in zip(was, now, strict=True)] == was


def test_no_sample_holds_the_files_of_an_open_database():
    files = [file.name for file in ROOT.glob("tests/*/sample-*/**/*.sqlite3*")]
    assert set(files) == {"journal.sqlite3", "file-labels.sqlite3"}


def test_its_paused_run_can_be_approved(cli, state, tmp_path, monkeypatch):
    paused, effects = history(state, "paused"), []
    monkeypatch.setattr(time, "time", lambda: paused.question.time + 60)  # The request has long expired.
    result = resume_run(
        paused.run,
        policy=Policy.load(tmp_path / "policy.toml", trust_key=tmp_path / "policy-key.pub"),
        tools=make_tools(effects),
        backend=DiskBackend(tmp_path / "workspace", state),
        state_dir=state,
        answer="approve",
        pending_id=paused.question.id,
        approver="grace",
    )
    assert (result.status, result.output.strip()) == ("done", "paid 85.00 2027-01-02 2026")
    assert effects == [("pay", "Vendor 2", Decimal("85.00"))]
    assert cli(*VERIFY).returncode == 0


def test_its_file_labels_still_apply(state, tmp_path):
    text = (tmp_path / "policy.toml").read_text() + '[answer]\naccepts = ["private"]\n'
    (tmp_path / "workspace" / "plain.txt").write_text("plain")
    options = {"policy": Policy.parse(text), "backend": DiskBackend(tmp_path / "workspace", state)}
    assert run_plan('read_file("/plain.txt")', **options).value == "plain"
    labelled = run_plan('read_file("/notes.txt")', **options)
    assert (labelled.value, "finance" in labelled.error) == (None, True)


def test_it_can_be_checked_and_decrypted_from_the_documented_format_alone(state):
    def frame(*parts):
        parts = [part if isinstance(part, bytes) else str(part).encode() for part in parts]
        return b"".join(len(part).to_bytes(8, "big") + part for part in parts)

    def unseal(key, sealed, associated):
        return AESGCM(key).decrypt(sealed[:12], sealed[12:], associated)

    key = load_pem_public_key((state / "journal.pub").read_bytes())
    storage_keys = map(bytes.fromhex, re.findall(r"(?m)^\w{64}$", (state / "keys/storage.key").read_text()))
    storage_key, wrapped = next(storage_keys), dict(sql(state, "SELECT * FROM run_keys"))
    ((journal, *_, signature),) = sql(state, "SELECT * FROM head")
    previous, run_keys, plain = bytes(32), {}, b""
    for seq, run, moment, kind, public, private, stored in sql(state, "SELECT * FROM entries ORDER BY seq"):
        place, fields = (
            frame("camel-deep entry 1", previous, seq, run, moment, kind, public),
            json.loads(public),
        )
        if kind == "journal.rotated":
            new = bytes.fromhex(fields["key"])
            key.verify(bytes.fromhex(fields["signature"]), frame("camel-deep rotation 1", previous, new))
            key, storage_key = Ed25519PublicKey.from_public_bytes(new), next(storage_keys)
        elif kind == "journal.begun" and any(wrapped[seq]):
            run_keys[run] = unseal(storage_key, wrapped[seq], frame("camel-deep run key 1", journal, run))
        elif private and run in run_keys:
            plain += unseal(run_keys[run], private, place)
        previous = hashlib.sha256(place + frame(private)).digest()
        assert previous == stored
    key.verify(signature, frame("camel-deep checkpoint 1", journal, seq, previous))
    assert (b"Vendor 1" in plain, b"Vendor 2" in plain, b"Vendor 3" in plain) == (True, True, False)


@pytest.mark.parametrize("kind", entries._KINDS.values(), ids=list(entries._KINDS))
def test_every_field_of_every_entry_is_documented_as_public_or_private(kind):
    row = re.search(
        rf"(?m)^\| `{kind.kind}` \|[^|]*\|([^|]*)\|([^|]*)\|$", (ROOT / "docs/formats.md").read_text()
    )
    public, private = (set(re.findall(r"`(\w+)`", cell)) for cell in row.groups())
    assert public == set(kind.public)
    assert private == set(kind.__dataclass_fields__) - {"kind", "public", "seq", "time"} - public


@pytest.mark.parametrize(
    ("file", "old", "new", "command"),
    [
        ("state/keys/storage.key", "storage keys 1", "storage keys 2", ["show", RUNS["finished"]]),
        ("checkpoint.json", '"version": 1', '"version": 2', [*VERIFY[:2], "--checkpoint", "checkpoint.json"]),
    ],
)
def test_a_later_version_of_a_file_says_to_upgrade(cli, state, tmp_path, file, old, new, command):
    path = tmp_path / file
    path.write_text(path.read_text().replace(old, new))
    done = cli(*(path if word == file else word for word in command))
    assert done.returncode != 0 and "upgrade" in done.stderr


def test_a_later_version_of_a_run_or_a_policy_signature_is_refused(state, tmp_path):
    with Journal.open_existing(state) as journal, journal.hold(run := "0123456789abcdef"):
        journal.begin(run)
        journal.append(run, "start", {"format": entries.FORMAT + 1, "unheard_of": 1}, None, durable=False)
        with pytest.raises(JournalError, match="newer camel-deep"):
            entries.load_run(journal, run)
    signature = tmp_path / "policy.toml.sig"
    signature.write_text(json.dumps(json.loads(signature.read_text()) | {"version": 2}))
    with pytest.raises(PolicyError, match="not a signature that this release reads"):
        Policy.load(tmp_path / "policy.toml", trust_key=tmp_path / "policy-key.pub")
