"""Every command explains itself, and takes only the flags that it lists."""

import re
import subprocess
import sys

import pytest

from tests.surface.commands import PARSERS

COMMANDS = [name.split()[1:] for name in PARSERS]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_help_says_what_the_command_does_and_fits_a_terminal(cli, monkeypatch, words):
    monkeypatch.setenv("COLUMNS", "80")
    done = cli(*words, "--help")
    usage, description, *_ = done.stdout.split("\n\n")
    assert done.returncode == 0 and usage.startswith(" ".join(["usage: camel-deep", *words]))
    assert re.fullmatch(r"[A-Z].*\.", description, re.DOTALL)
    assert [line for line in done.stdout.splitlines() if len(line) > 80] == []


def test_the_first_help_lists_each_command_once(cli):
    listed = re.findall(r"^  ([a-z]+)  ", cli("--help").stdout, re.MULTILINE)
    assert sorted(listed) == sorted(words[0] for words in COMMANDS if len(words) == 1)


def test_no_flag_can_be_shortened(cli):
    assert [name for name, parser in PARSERS.items() if parser.allow_abbrev] == []
    done = cli("init", "--out", "other.toml")
    assert done.returncode == 2 and "--out" in done.stderr


def test_help_loads_no_part_of_the_runtime():
    script = "import sys; from camel_deep.cli import main; main(['--help']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    loaded = done.stdout.splitlines()[-1].split()
    assert "camel_deep.cli" in loaded
    assert [name for name in loaded if name.startswith("camel_deep.runtime")] == []


def test_every_argument_has_help():
    bare = [
        (name, each.dest) for name, parser in PARSERS.items() for each in parser._actions if not each.help
    ]
    assert [each for each in bare if each[1] != "action"] == []
