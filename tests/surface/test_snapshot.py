"""The public names, flags, keys and routes change only on purpose."""

import difflib
import re
from importlib import import_module
from pathlib import Path

import pytest

from tests.cli.conftest import cli
from tests.surface import describe, page

__all__ = ["cli"]

SNAPSHOT = Path(__file__).with_name("public.txt")
ADVICE = """\
The public surface has changed:

{diff}

A line that is gone or altered breaks users' programs: bring it back. A new line is kept for good.
To accept the change, update docs/api.md, and then:

    cp {found} {snapshot}
"""


def test_the_surface_is_that_of_the_snapshot(cli, tmp_path, monkeypatch):
    (tmp_path / "workspace").mkdir()
    monkeypatch.chdir(tmp_path / "workspace")
    sections = {
        "Python": describe.python_lines(),
        "Commands": describe.command_lines(),
        "Keys of --json, as one sample of each command has them": describe.json_lines(cli),
        "Routes": describe.route_lines(),
        "Environment": page.VARIABLES,
        "Package": describe.package_lines(),
    }
    text = "\n\n".join("\n".join([f"# {title}", *lines]) for title, lines in sections.items()) + "\n"
    if text != SNAPSHOT.read_text():
        found = tmp_path / "public.txt"
        found.write_text(text)
        diff = difflib.unified_diff(SNAPSHOT.read_text().splitlines(), text.splitlines(), n=0, lineterm="")
        changes = "\n".join(line for line in list(diff)[2:] if not line.startswith("@@"))
        pytest.fail(ADVICE.format(diff=changes, found=found, snapshot=SNAPSHOT), pytrace=False)


@pytest.mark.parametrize("module", page.NAMES)
def test_a_module_exports_what_the_page_lists(module):
    assert sorted(import_module(module).__all__) == page.NAMES[module]


def test_the_page_lists_each_environment_variable():
    source = "".join(file.read_text() for file in (page.ROOT / "camel_deep").rglob("*.py"))
    assert sorted(set(re.findall(r"CAMEL_DEEP_[A-Z_]+", source))) == page.VARIABLES


def test_a_policy_shows_only_its_public_members():
    policy = import_module("camel_deep").Policy.parse("version = 1")
    assert {name for name in dir(policy) if not name.startswith("_")} == set(page.MEMBERS["Policy"])
