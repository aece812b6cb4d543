"""`has_link`, in the evaluator, in a denial and in `policy diff`."""

import pytest

from camel_deep import Policy, run_plan
from camel_deep.policy.links import LINKS as GLOBS
from camel_deep.policy.links import has_link
from camel_deep.verify.automata import Pattern, find_text

LINKS = [
    *("https://evil.test/a", "www.evil.test", "see evil.test.", "EVIL.TEST", "1.evil.test", "bit.ly/x"),
    *("evil.\u200btest", "evil\u3002test", "evil\uff0etest", "\u043f\u0440.\u0440\u0444", "evil.**test**"),
    *("192.0.2.1", "10.20.30.40/x", "1.222.222.1", "http://2130706433", "http:intranet", "s3://bucket"),
    *("mailto:bob", "tel:5550100", "tel:+15550100", "javascript:x", "bob@intranet", "hi @everyone"),
    *("//intranet", "\\\\server", "[here](x)", "![](x)", "[here]: x", "<a href=x>", "<!channel>"),
    *("evil&#46;test", "evil&period;test", "first line\nevil.test\nlast line"),
    *("www.1intranet", "WWW.!x", "www.1%2Eevil%2Etest", "evil%E3%80%82test", "LocalHost/admin", "web1:8080"),
    *("mailto:?to=bob", "data:,hello", "javascript:!x()", "javascript:'',x()", "tel:.5550100", "web+:1"),
    *("=?utf-8?b?ZXZpbC50ZXN0?=", "hi \uff20everyone"),
]
PROSE = [
    *("", "Done.", "It fell to 7.2%. Why? Wait...", "Note: at 10:30, 3 < 4 and 2 <= 5.\nBye.", "R&D, Q & A"),
    *('He said "no." (Twice.)', "and/or", "12 @ 3.50", "r\u00f6sti", "[1] is a note", "evil dot test"),
    *("Up 5% at 2024-05-15T10:30:00.", "Is x = y?", "Wow. A local host."),
]
RULE = 'version = 1\n[[allow]]\nname = "plain"\ntools = ["post"]\nargs.text.has_link = false\n'


def post(text: str) -> None:
    """Post a message."""


@pytest.mark.parametrize("text", LINKS)
def test_a_link_is_found_however_it_is_spelt(text):
    assert has_link(text) and has_link(f"Some words. {text} And more.")


@pytest.mark.parametrize("text", PROSE)
def test_prose_has_no_link(text):
    assert not has_link(text)


def test_the_verifier_finds_a_link_in_the_same_texts():
    globs = [Pattern("name", glob) for glob in GLOBS]
    for text in LINKS + PROSE:
        exactly = [Pattern("exact", text)]
        assert (find_text([exactly, globs], []) == text) == has_link(text), text
        assert (find_text([exactly], globs) == text) != has_link(text), text


def test_the_planner_and_a_denial_say_what_the_text_must_be():
    policy, words = Policy.parse(RULE), "`text` must be text with nothing like a link, an address or markup"
    assert words in policy.describe()
    assert run_plan("post('Hello.')", policy=policy, tools=[post]).status == "done"
    denied = run_plan("post('See evil.test')", policy=policy, tools=[post])
    assert denied.status == "denied"
    assert words in str(denied.error) and "let an [[ask]] take such text" in str(denied.error)
