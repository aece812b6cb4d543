"""The text of a web page, with its headings, lists, tables and links marked as in Markdown.

Older releases of `html.parser` take quadratic time on broken markup, so this reads tags itself, in one pass.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from html import unescape
from urllib.parse import urljoin

_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<[!?][^>]*+>?"
    r"""|<(?P<end>/?)(?P<name>[A-Za-z][^\s/>]*+)(?P<rest>(?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+)>?""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
_LONG_NUMBER = re.compile(r"&#[0-9]{20,}")
_SPACE = re.compile(r"\s+")
_UNSHOWN = {
    name: re.compile(f"</{name}", re.IGNORECASE)
    for name in ("script", "style", "template", "svg", "noscript", "iframe")
}
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_PARAGRAPHS = {"p", "title", "pre", "table", "ul", "ol", "dl", "blockquote", "hr", *_HEADINGS}
_LINES = {
    *("br", "div", "li", "tr", "dt", "dd", "section", "article", "header", "footer", "nav", "main"),
    *("aside", "form", "figure", "figcaption", "caption", "option", "summary", "address", "fieldset"),
}
_STEPS_BETWEEN_POLLS = 4096
_LONGEST_MARK = 2_000
"""Each empty cell copies the mark, so without this a long row would take quadratic time."""
_MOST_LINK_CHARACTERS = 10_000_000
"""Each link repeats the page's URL, so without this a small page could make a huge text."""


def readable(html: str, url: str, poll: Callable[[], None] = lambda: None) -> str:
    """Return the text of the page at `url`. `poll` may raise to stop it."""
    page = _Page(url)
    for step, (name, closing, content) in enumerate(_pieces(html)):
        if step % _STEPS_BETWEEN_POLLS == 0:
            poll()
        if not name:
            page.text(_unescaped(content))
        else:
            page.tag(name, closing, content)
    page.tag("a", True, "")
    return "".join(page.pieces)


def _pieces(html: str) -> Iterator[tuple[str, bool, str]]:
    """Yield each tag as its name, whether it closes, and its attributes. Text has no name."""
    at = 0
    while tag := _TAG.search(html, at):
        if tag.start() > at:
            yield "", False, html[at : tag.start()]
        at, name = tag.end(), (tag["name"] or "").lower()
        if name in _UNSHOWN and not tag["end"] and not (name == "svg" and tag["rest"].endswith("/")):
            end = _UNSHOWN[name].search(html, at)
            at = end.start() if end else len(html)
        elif name:
            yield name, bool(tag["end"]), tag["rest"]
    yield "", False, html[at:]


def _unescaped(text: str) -> str:
    return unescape(_LONG_NUMBER.sub("\ufffd", text)) if "&" in text else text


def _attribute(attributes: str, wanted: str) -> str:
    for found in _ATTRIBUTE.finditer(attributes):
        if found[1].lower() == wanted:
            return _unescaped(found[2] or found[3] or found[4] or "").strip()
    return ""


class _Page:
    """Breaks and marks wait for the next text, so that empty elements leave nothing behind."""

    def __init__(self, url: str) -> None:
        self.pieces: list[str] = []
        self._url = url
        self._breaks = 0
        self._space = False
        self._mark = ""
        self._cells = 0
        self._in_cell = False
        self._verbatim = False
        self._link = ""
        self._link_begun = False
        self._link_room = _MOST_LINK_CHARACTERS

    def text(self, text: str) -> None:
        words = text if self._verbatim else _SPACE.sub(" ", text).strip()
        self._space |= text[:1].isspace() and not self._verbatim
        if not words:
            return
        if self.pieces:
            self.pieces.append("\n" * self._breaks or " " * self._space)
        opening = "[" if self._link and not self._link_begun else ""
        self.pieces.append(self._mark + opening + words)
        self._link_begun = bool(self._link)
        self._breaks, self._mark = 0, ""
        self._space = text[-1].isspace() and not self._verbatim

    def tag(self, name: str, closing: bool, attributes: str) -> None:
        if name == "a":
            if self._link_begun:
                self.pieces.append(f"]({self._link})")
            self._link, self._link_begun = "" if closing else self._target(attributes), False
        elif name == "img":
            self.text(_attribute(attributes, "alt"))
        elif name in ("td", "th"):
            self._in_cell = not closing
            if not closing:
                self._space = True
                if self._cells and len(self._mark) < _LONGEST_MARK:
                    self._mark += "| "
                self._cells += 1
        elif name in _PARAGRAPHS or name in _LINES:
            self._block(name, closing)

    def _block(self, name: str, closing: bool) -> None:
        if name in ("tr", "table"):
            self._cells, self._in_cell, self._mark = 0, False, ""
        elif name == "pre":
            self._verbatim = not closing
        if self._in_cell:
            self._space = True
            return
        self._breaks = max(self._breaks, 2 if name in _PARAGRAPHS else 1)
        if name in _HEADINGS or name == "li":
            self._mark = "" if closing else _HEADINGS.get(name, "- ")

    def _target(self, attributes: str) -> str:
        reference = _attribute(attributes, "href")
        if not reference or reference.startswith("#") or self._link_room < 0:
            return ""
        self._link_room -= len(self._url) + len(reference)
        try:
            target = urljoin(self._url, reference)
        except ValueError:
            return ""
        return target if target.startswith(("http://", "https://", "mailto:")) else ""
