"""What a listing may start from, and what an overwrite keeps of the old file."""

import os

import pytest

from camel_deep import DiskBackend, MemoryBackend, Policy, run_plan
from camel_deep.labels import Part
from tests.cli.support import ROOT
from tests.files.driver import HOSTILE, TRUST_ALL, Files, fill

DOCS_ONLY = Policy.parse("""
version = 1
[[allow]]
tools = ["ls", "glob", "grep", "read_file"]
paths = ["/docs/**", "!/docs/hr/**", "/top/inner/**", "/**/*.md"]
""")
TREE = dict.fromkeys(["/docs/a.txt", "/docs/hr/b.txt", "/other/c.txt", "/top"], "hi")


@pytest.mark.parametrize(
    ("plan", "status", "value"),
    [
        ("ls('/')", "done", ["/docs"]),
        ("glob('/docs/*.txt')", "done", ["/docs/a.txt"]),
        ("glob('**/*.txt')", "done", ["/docs/a.txt"]),
        ("[m.path for m in grep('hi')]", "done", ["/docs/a.txt"]),
        ("ls('/other')", "denied", None),
        ("ls('/docs/hr')", "denied", None),
        ("read_file('/top')", "denied", None),
        ("grep('hi', '/top')", "failed", None),
    ],
)
def test_a_listing_may_start_above_the_allowed_paths_and_shows_only_them(plan, status, value):
    result = run_plan(plan, policy=DOCS_ONLY, backend=MemoryBackend(TREE))
    assert (result.status, result.value) == (status, value)


@pytest.mark.parametrize("old", ["x\r\n", "\ufeff", "a\0b\0"])
def test_an_overwrite_that_drops_a_label_drops_the_old_style_too(make, old):
    files = Files(make({"/d/keep": ""}).backend, TRUST_ALL)
    files.write_file("/d/a", Part(old, HOSTILE))
    files.write_file("/d/a", "hi\n", overwrite=True)
    assert files.raw("/d/a") == b"hi\n"


def test_an_overwrite_keeps_the_style_where_the_label_stays(make):
    files = make({"/d/keep": ""})
    files.write_file("/d/a", Part("x\r\n", HOSTILE))
    files.write_file("/d/a", "hi\n", overwrite=True)
    assert files.raw("/d/a") == b"hi\r\n"


@pytest.mark.parametrize("preset", ["read-only", "workspace", "regulated"])
def test_a_project_with_hard_linked_packages_can_be_searched(tmp_path, preset):
    root = fill(tmp_path / "work", {"/main.py": "hi", "/.venv/x.py": "hi", "/web/node_modules/y.js": "hi"})
    os.link(root / ".venv/x.py", tmp_path / "x")
    os.link(root / "web/node_modules/y.js", tmp_path / "y")
    rules, backend = Policy.load(ROOT / "policies" / f"{preset}.toml"), DiskBackend(root, tmp_path / "state")
    assert run_plan("[m.path for m in grep('hi')]", policy=rules, backend=backend).value == ["/main.py"]
