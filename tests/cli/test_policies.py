"""`init`, `policy explain` and `--version`."""

import tomllib

import pytest

from camel_deep import Policy
from camel_deep.cli import arguments
from camel_deep.policy import presets
from tests.cli.support import POLICY, ROOT, snapshot


@pytest.mark.parametrize("preset", arguments.PRESETS)
def test_init_writes_the_preset_and_nothing_else(cli, workspace, preset):
    (workspace / "policy.toml").unlink()
    before = snapshot(workspace)
    assert cli("init", preset).returncode == 0
    assert snapshot(workspace) == before | {"policy.toml": (ROOT / f"policies/{preset}.toml").read_bytes()}


def test_the_help_lists_every_preset():
    assert tuple(arguments.PRESETS) == presets.PRESETS


def test_init_overwrites_only_when_forced(cli, workspace):
    refused = cli("init")
    assert (refused.returncode, (workspace / "policy.toml").read_text()) == (2, POLICY)
    assert "--force" in refused.stderr
    assert cli("init", "--force").returncode == 0
    assert (workspace / "policy.toml").read_text() == presets.preset_text("read-only")


def test_init_does_not_write_through_a_dangling_link(cli, workspace):
    (workspace / "link.toml").symlink_to(workspace / "target.toml")
    assert cli("init", "--output", "link.toml").returncode == 2
    assert not (workspace / "target.toml").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["readonly"], 'did you mean "read-only"'), (["--output", "a/b"], "cannot write a/b")],
)
def test_init_names_what_is_wrong(cli, workspace, words, cause):
    before = snapshot(workspace)
    done = cli("init", *words)
    assert (done.returncode, snapshot(workspace)) == (2, before)
    assert cause in done.stderr


def test_explain_gives_the_plain_words(cli):
    done = cli("policy", "explain", "policy.toml")
    assert (done.returncode, done.stdout.strip()) == (0, Policy.parse(POLICY).describe().strip())


def test_explain_refuses_a_bad_policy(cli):
    done = cli("policy", "explain", "note.txt")
    assert (done.returncode, done.stdout) == (2, "")
    assert "note.txt:1" in done.stderr


def test_version(cli):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert cli("--version").stdout == f"camel-deep {version}\n"


def test_no_command_shows_the_help(cli):
    done = cli()
    assert done.returncode == 2
    assert "camel-deep init" in done.stderr
