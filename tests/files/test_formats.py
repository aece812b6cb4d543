"""Stored formats as they were released. sample-1 is never edited; tests/audit has the labels in SQLite."""

import json
import shutil
from pathlib import Path

import pytest

from camel_deep import DiskBackend, PolicyError
from camel_deep.tools.files import WorkspaceError, leases
from camel_deep.tools.files.backend import MARKER
from tests.files.driver import PII, TRUST_ALL, Files, facts, fill
from tests.mcp_servers.support import ECHO, Site
from tests.postgres.support import _database, database, query  # noqa: F401

SAMPLE = Path(__file__).with_name("sample-1")
DIGEST = "b50ae8e83732ba1ae93c1d07c464be468b4d2417b125f170b4a6b2cd46ff3294"


def test_released_labels_in_postgresql_still_apply(database, tmp_path):  # noqa: F811
    query(database, (SAMPLE / "postgres.sql").read_text())
    files = Files(DiskBackend(shutil.copytree(SAMPLE / "workspace", tmp_path / "work")), TRUST_ALL)
    assert facts(files.label("/notes.txt")) == facts(PII)


@pytest.mark.parametrize(("encoding", "ending"), [("ascii", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_released_pins_keep_their_digest_however_they_are_saved(tmp_path, encoding, ending):
    site = Site(tmp_path)
    site.says(ECHO | {"description": "Says it again, café included."})
    site.write(f'digest = "{DIGEST}"')
    site.pins.write_text((SAMPLE / "policy.toml.pins").read_text(), encoding, newline=ending)
    assert site.run('pup_echo("a")').value == '{"text": "a"}'


def test_newer_pins_ask_for_an_upgrade(tmp_path):
    site = Site(tmp_path)
    site.pins.write_text('{"format": "camel-deep mcp pins", "version": 2}')
    with pytest.raises(PolicyError, match="upgrade") as caught:
        site.run("1")
    assert "delete" not in str(caught.value)


def test_a_newer_marker_asks_for_an_upgrade(tmp_path):
    root = fill(tmp_path / "work", {f"inner/{MARKER}": '{"version": 2}', "inner/a": "text"})
    with pytest.raises(WorkspaceError, match="upgrade") as inside:
        DiskBackend(root / "inner")
    with pytest.raises(OSError, match="upgrade") as around:
        Files(DiskBackend(root)).read_file("/inner/a")
    assert "delete" not in f"{inside.value} {around.value}"


@pytest.mark.parametrize(
    ("claim", "waits"),
    [
        ({"version": 1, "use": "changing", "paths": ["/work"]}, True),
        ({"version": 1, "use": "changing", "paths": ["/other"]}, False),
        ({"version": 2}, True),
    ],
)
def test_a_released_lease_is_honoured_and_a_newer_one_waited_for(tmp_path, monkeypatch, claim, waits):
    import fcntl

    monkeypatch.setattr(leases, "_WAIT_SECONDS", 0)
    with open(fill(tmp_path, {"leases/held": json.dumps(claim)}) / "leases/held") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        try:
            with leases.lease(tmp_path, "file", ["/work/a"]):
                assert not waits
        except OSError as error:
            assert waits and "still using" in str(error)
