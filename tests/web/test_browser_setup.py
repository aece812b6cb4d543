"""What is settled before a browser starts."""

import pytest

from camel_deep import Labeled, run_plan
from camel_deep.tools.browser.config import BrowserConfig
from camel_deep.tools.files import DiskBackend
from tests.web.support import allowing

ABSENT = BrowserConfig(server_path="no-such-program")
BROWSING = allowing("a.test", tools='"browser_*"')


def test_a_missing_server_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run_plan('browser_navigate("http://a.test/")', policy=BROWSING)
    assert result.status == "failed" and "npm install" in result.error


@pytest.mark.parametrize(
    "options",
    [{"cdp_endpoint": "ws://a.test"}, {"caps": ["pdf"]}, {"browser": "firefox"}, {"viewport": (0, 1)}],
)
def test_an_unsafe_or_wrong_setting_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        BrowserConfig(**options)


def test_browser_takes_only_a_name_or_a_config():
    with pytest.raises(TypeError, match="BrowserConfig"):
        run_plan("1", policy=BROWSING, browser="firefox")


@pytest.mark.parametrize(
    "source", ['browser_evaluate("1")', 'browser_take_screenshot(filename="x")', 'browser_file_upload(["x"])']
)
def test_there_is_no_script_and_no_file(source):
    assert run_plan(source, policy=BROWSING).status == "rejected"


def test_a_call_with_no_page_says_so():
    result = run_plan('browser_click("Pay")', policy=BROWSING)
    assert result.status == "denied" and "no page is open" in result.error


PII_SOURCE = '[[source]]\ntools = ["browser_*"]\nclasses = ["pii"]\n'
NARROWER = '[[allow]]\nname = "b"\ntools = ["browser_navigate"]\nhosts = ["b.test"]\naccepts = ["private"]\n'


@pytest.mark.parametrize(("more", "runs"), [("", False), (PII_SOURCE, True), (PII_SOURCE + NARROWER, False)])
def test_a_secret_branch_needs_a_label_that_covers_it_either_way(more, runs):
    rule = (
        '[[allow]]\nname = "a"\ntools = ["browser_*"]\nhosts = ["a.test"]\ntrust = "any"\naccepts = ["*"]\n'
    )
    result = run_plan(
        'if ill:\n    browser_navigate("http://a.test/")',
        policy=allowing("a.test", more=rule + more),
        inputs={"ill": Labeled(True, classes=["pii"])},
        browser=ABSENT,
    )
    assert ("no-such-program" if runs else "label does not cover") in result.error


WRITING = '[[allow]]\nname = "edit"\ntools = ["edit_file"]\n'
FROZEN = '[[deny]]\nname = "code"\neffect = "write"\npaths = ["/bin/**"]\n'


@pytest.mark.parametrize("setting", ["server_path", "executable_path"])
@pytest.mark.parametrize(
    ("more", "starts"),
    [
        *((WRITING.replace("edit_file", tool), False) for tool in ("edit_file", "edit_lines", "run_script")),
        (WRITING + FROZEN, True),
        ("", True),
    ],
)
def test_a_program_that_the_agent_could_change_is_not_started(tmp_path, monkeypatch, setting, more, starts):
    work, started = tmp_path / "work", tmp_path / "started"
    (work / "bin").mkdir(parents=True)
    (tmp_path / "bin").mkdir()
    inside, outside = work / "bin" / "stand-in", tmp_path / "bin" / "stand-in"
    for program in (inside, outside):
        program.write_text(f'#!/bin/sh\necho "$PATH" > {started}\n')
        program.chmod(0o700)
    monkeypatch.setenv("PATH", f"{work}/tools:.:/usr/bin")
    result = run_plan(
        'browser_navigate("http://a.test/")',
        policy=allowing("a.test", tools='"browser_*"', more=more),
        backend=DiskBackend(work),
        browser=BrowserConfig(**{"server_path": outside, "executable_path": outside, setting: inside}),
    )
    assert started.exists() == starts == ("could change" not in result.error), result.error
    if starts and more:
        assert started.read_text() == "/usr/bin\n"
