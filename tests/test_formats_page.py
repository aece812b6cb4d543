"""The table of formats in docs/formats.md agrees with the code, and with the samples that exist."""

import re
from pkgutil import resolve_name

import pytest

from tests.test_docs import ROOT

PAGE = (ROOT / "docs" / "formats.md").read_text(encoding="utf-8")
ROWS = dict(re.findall(r"(?m)^\| \[([^]]+)\]\S+ \| (\d+) \|", PAGE))
VERSIONS = {
    "Policy": "policy.parse:VERSION",
    "Policy signature": "policy.signature:VERSION",
    "Journal": "audit.database:VERSION",
    "A run's entries": "audit.entries:FORMAT",
    "Keys": "audit.keys:_RING_HEADER",
    "Checkpoint": "audit.verify:CHECKPOINT_VERSION",
    "Export": "audit.export:VERSION",
    "Ledger": "audit.database:VERSION",
    "Threads": "runtime.threads.store:FORMAT",
    "Endorsements": "runtime.guidance.endorsements:VERSION",
    "Briefings": "runtime.guidance.briefing:VERSION",
    "Service records": "serve.records:FORMAT",
    "Service tokens": "serve.tokens:FORMAT",
    "File labels": "tools.files.sqlite:VERSION",
    "Workspace marker": "tools.files.marker:VERSION",
    "Leases": "tools.files.leases:VERSION",
    "Journal in PostgreSQL": "audit.database:VERSION",
    "File labels in PostgreSQL": "tools.files.postgres:VERSION",
    "MCP pins": "tools.mcp.pins:_FORMAT.version",
    "Skill pins": "tools.skills.pins:_FORMAT.version",
    "Todos": "tools.todos:VERSION",
    "Signed replies": "runtime.remote.replies:VERSION",
    "Case files": "testing.cases:VERSION",
}
# The local model's caches and a Lean certificate are made again from their sources.
REMADE = {"models.local.prefixes", "models.local.release", "verify.lean"}


@pytest.mark.parametrize("name", sorted({*ROWS, *VERSIONS}))
def test_a_format_has_the_version_that_the_code_writes(name):
    assert str(resolve_name(f"camel_deep.{VERSIONS[name]}")).split()[-1] == ROWS[name]


def test_every_module_with_a_format_is_listed():
    package = ROOT / "camel_deep"
    versioned = {
        ".".join(file.relative_to(package).with_suffix("").parts)
        for file in package.rglob("*.py")
        if re.search(r"(?m)^_?(VERSION|FORMAT) = (\d|PinFormat)", file.read_text(encoding="utf-8"))
    }
    assert versioned - {place.partition(":")[0] for place in VERSIONS.values()} == REMADE


def test_every_frozen_sample_is_listed():
    samples = {folder.relative_to(ROOT).as_posix() for folder in ROOT.glob("tests/*/sample-*")}
    assert set(re.findall(r"\(\.\./(tests/\w+/sample-\d+)\)", PAGE)) == samples
