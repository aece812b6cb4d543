"""The pages on the command line agree with its parser."""

import re
import shlex

import pytest

from camel_deep.cli.arguments import build_parser
from tests.cli.support import ROOT

SURFACE = (ROOT / "tests/surface/public.txt").read_text()


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["cli.md", "models.md", "serve.md", "temporal.md", "tracing.md"])
def test_the_command_lines_parse(name):
    script = "".join(re.findall(r"^```sh\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL))
    lines = re.findall(r"camel-deep ([^)&\n]+)", script.replace("\\\n", ""))
    assert lines
    for words in map(shlex.split, lines):
        assert build_parser().parse_args(words).command == words[0]


def test_every_command_is_listed():
    commands = set(re.findall(r"^camel-deep ([a-z]+)", SURFACE, re.MULTILINE))
    assert commands and {name for name in commands if not re.search(rf"`{name}\b", page("cli.md"))} == set()


@pytest.mark.parametrize(
    ("command", "own_page"),
    [("run", "temporal.md"), ("chat", "chat.md"), ("serve", "serve.md"), ("worker", "temporal.md")],
)
def test_every_flag_is_described(command, own_page):
    flags = set(re.findall(rf"^camel-deep {command} (--[\w-]+)", SURFACE, re.MULTILINE))
    assert flags and flags <= set(re.findall(r"--[\w-]+", page("cli.md") + page(own_page)))


@pytest.mark.parametrize("command", ["run", "runs", "show"])
def test_every_json_key_of_a_run_or_a_call_is_described(command):
    keys = set(re.findall(rf"^camel-deep {command} --json: (?:\.\w+\[\])?\.(\w+)$", SURFACE, re.MULTILINE))
    assert keys and keys <= set(re.findall(r'[`"](\w+)[`"]', page("cli.md")))
