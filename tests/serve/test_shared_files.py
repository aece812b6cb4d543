"""In a folder that callers share, none can write what another's run trusts."""

import pytest

from camel_deep import DiskBackend, Policy, create_deep_agent
from camel_deep.serve import create_app
from camel_deep.testing import ScriptedModel


def trusted(*paths):
    return f"[[source]]\npaths = {list(paths)}\ntrusted = true\n"


def rule(*tools, kind="allow", more=""):
    return f"[[{kind}]]\nname = '{kind}-it'\ntools = {list(tools)}\n{more}\n"


DOCS, NOTES = trusted("/docs/**"), trusted("/notes.md")
SAVE = "[tool.save]\npaths = ['path']\n"


def start(folder, rules, given=lambda disk: disk):
    def save(path: str) -> None:
        pass

    (folder / "files").mkdir()
    agent = create_deep_agent(
        ScriptedModel([]),
        policy=Policy.parse("version = 1\n" + rules),
        tools=[save],
        backend=given(DiskBackend(folder / "files", folder / "state")),
        memory=["/notes.md"],
        state_dir=folder / "state",
    )
    return create_app(agent)


@pytest.mark.parametrize(
    "rules",
    [
        NOTES + rule("remember"),
        NOTES + rule("*"),
        NOTES + rule("edit_file", more="paths = ['/*.md']"),
        NOTES + rule("write_file", kind="ask"),
        trusted("/*.md") + rule("add_todo"),
        DOCS + rule("delete_file"),
        DOCS + SAVE + rule("save"),
        DOCS + rule("write_file") + rule("write_file", kind="deny", more="paths = ['/docs/a']"),
        DOCS + rule("write_file") + rule("write_file", kind="deny", more="carrying = ['private']"),
        "[[source]]\ntools = ['read_file']\ntrusted = true\n" + rule("write_file"),
    ],
)
def test_a_service_does_not_start_if_a_caller_could_change_a_trusted_shared_file(tmp_path, rules):
    with pytest.raises(ValueError, match=r"(?s)rule .(allow|ask)-it. lets one caller change.*help:"):
        start(tmp_path, rules)


@pytest.mark.parametrize(
    "rules",
    [
        rule("*"),
        DOCS + rule("read_file", "remember", "*_todo*"),
        DOCS + rule("*", more="effect = 'read'"),
        DOCS + rule("write_file", more="paths = ['/out/**']"),
        DOCS + rule("write_file", more="paths = ['/**', '!/docs/**']"),
        DOCS + rule("*") + "[[deny]]\npaths = ['/docs/**']\neffect = 'write'",
        DOCS + SAVE + "effect = 'read'\n" + rule("save"),
        trusted("/**", "!/out/**") + rule("write_file", more="paths = ['/out/*.txt']"),
        trusted("/**") + "[[source]]\npaths = ['/todo.md']\ntrusted = false\n" + rule("add_todo"),
        "[[source]]\ntools = ['save']\ntrusted = true\n" + rule("*"),
        NOTES + rule("remember", kind="ask", more="approvers = ['ann']"),
        NOTES + rule("remember", kind="ask", more="not_requester = true"),
    ],
)
def test_it_starts_if_the_trusted_files_are_fixed_or_a_reviewer_must_agree(tmp_path, rules):
    assert start(tmp_path, rules).routes


@pytest.mark.parametrize("given", [lambda disk: None, lambda disk: lambda state: disk])
def test_it_starts_if_sessions_have_their_own_files_or_the_host_picks_them(tmp_path, given):
    assert start(tmp_path, NOTES + rule("remember"), given).routes
