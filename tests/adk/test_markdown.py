"""What a real Markdown parser makes of an answer."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from camel_deep.adk.markdown import as_text
from camel_deep.text import printable

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *"\\`*_[]()<>!#&;|~-+=:.$@ \t\n\r1aé\u2028\x1b\xa0",
    *["```", "~~~", "    ", "\n\n", "word", "1.", "&lt;", "![a](b)", "<img src=x>", "---", "[a]: b"],
]


@pytest.mark.parametrize(
    "text",
    [
        "Total: 42.50",
        "Acme & Sons owe $1,200 (net), up 5%!",
        "/reports/q1_2026.txt",
        "-3.5",
        "42",
        "Größe: 3",
    ],
)
def test_plain_words_stay_as_they_are(text):
    assert as_text(text) == text


def test_lines_stay_lines():
    assert PARSER.render(as_text("Alder: 1\nCorner: 2")) == "<p>Alder: 1<br />\nCorner: 2</p>\n"


@pytest.mark.parametrize("text", ["https://a.example/x", "WWW.a.example", "a@a.example", "$x$"])
def test_what_other_renderers_would_link_or_typeset_is_fenced(text):
    assert as_text(text) == f"```text\n{text}\n```"


def test_the_widget_tag_of_adk_web_is_broken():
    assert "<a2ui-json>" not in as_text('<a2ui-json>{"beginRendering": {}}</a2ui-json>')


@settings(derandomize=True, database=None, max_examples=1500, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_renders_as_that_text_and_nothing_else(text):
    shown = []
    for block in PARSER.parse(as_text(text) + "\n\n**ours**")[:-3]:
        assert block.type in ("fence", "paragraph_open", "inline", "paragraph_close")
        assert {child.type for child in block.children or ()} <= {"text", "hardbreak"}
        shown += [child.content for child in block.children or [block]]
    assert " ".join(shown).split() == printable(text).split()
