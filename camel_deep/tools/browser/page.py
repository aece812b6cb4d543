"""Turns Playwright's accessibility tree into values that a plan can use, and finds elements by name."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

Node = dict[str, Any] | str

TEXT_FIELDS = ("textbox", "searchbox", "spinbutton", "slider", "combobox")
SWITCHES = ("checkbox", "radio", "switch")
LISTS = ("combobox", "listbox")

_CONTROLS = {*TEXT_FIELDS, *SWITCHES, *LISTS, "button", "link", "tab", "menuitem", "option", "treeitem"}
_INLINE = {"link", "emphasis", "strong", "code", "mark", "time", "subscript", "superscript", "img"}
_TABLES = ("table", "grid", "treegrid")
_REF = re.compile(r"(?:f[0-9]+)?e[0-9]+")
_MOST_LISTED = 20


@dataclass(frozen=True)
class PageElement:
    """Something to click or fill. `value` is a field's content, or where a link leads."""

    role: str
    name: str
    ref: str
    value: str
    options: list[str]


@dataclass(frozen=True)
class Page:
    """What the browser shows. `tables` are rows of cells, and `notices` tell of dialogs and blocked hosts."""

    url: str
    title: str
    text: str
    elements: list[PageElement]
    tables: list[list[list[str]]]
    notices: list[str]


def page_of(url: str, title: str, tree: list[Node], notices: list[str]) -> Page:
    """Frames add to the text and the tables, but not to the elements: they may be another site's."""
    tables = [_rows(node) for node in _walk(tree, frames=True) if node["role"] in _TABLES]
    lines = (" ".join(line.split()) for line in "".join(map(_text, tree)).split("\n"))
    return Page(url, title, "\n".join(filter(None, lines)), elements_of(url, tree), tables, notices)


def elements_of(url: str, tree: list[Node]) -> list[PageElement]:
    """Return the controls of the page itself."""
    return [
        PageElement(node["role"], _name(node), node["ref"], _value(url, node), _options(node))
        for node in _walk(tree, frames=False)
        if _REF.fullmatch(node.get("ref", ""))
        and (node["role"] in _CONTROLS or node.get("cursor") == "pointer")
    ]


def find(elements: list[PageElement], target: str, roles: Collection[str] | None = None) -> PageElement:
    """Return the one element with this name or ref. It never guesses between two."""
    fitting = [element for element in elements if roles is None or element.role in roles]
    # A ref goes first, so that a page cannot capture it by giving another element that name.
    found = [element for element in fitting if element.ref == target]
    found = found or [element for element in fitting if element.name == target]
    found = found or [element for element in fitting if _loosely(element.name) == _loosely(target)]
    if len(found) == 1:
        return found[0]
    listed = ", ".join(f"{e.role} {e.name!r} ({e.ref})" for e in (found or fitting)[:_MOST_LISTED])
    if found:
        raise LookupError(f"several elements are named {target!r}, so pass the ref of one: {listed}")
    raise LookupError(f"the page has no such element named {target!r}. It has: {listed or 'none'}")


def _loosely(name: str) -> str:
    return " ".join(name.casefold().split()).rstrip(":* ")


def _walk(nodes: list[Node], frames: bool) -> Iterator[dict[str, Any]]:
    pending = nodes[::-1]
    while pending:
        if isinstance(node := pending.pop(), dict):
            yield node
            if frames or node["role"] != "iframe":
                pending += node.get("children", [])[::-1]


def _name(node: dict[str, Any]) -> str:
    return str(node.get("name") or ("" if node["role"] in (*TEXT_FIELDS, *LISTS) else _flat(node)))


def _value(url: str, node: dict[str, Any]) -> str:
    if node["role"] in SWITCHES:
        return "true" if node.get("checked") is True else "false"
    if node["role"] == "link":
        try:
            return urljoin(url, str(node.get("url", "")))
        except ValueError:
            return ""
    chosen = [each.get("name", "") for each in _walk(node.get("children", []), False) if each.get("selected")]
    return ", ".join(chosen) or (node.get("text", "") if node["role"] in TEXT_FIELDS else "")


def _options(node: dict[str, Any]) -> list[str]:
    inside = _walk(node.get("children", []), False) if node["role"] in LISTS else ()
    return [each.get("name", "") for each in inside if each["role"] == "option"]


def _text(node: Node) -> str:
    if isinstance(node, str):
        return f" {node} "
    role = node["role"]
    if role == "row":
        return "\n" + " | ".join(_cells(node)) + "\n"
    if role in (*TEXT_FIELDS, *LISTS):
        return f" {_value('', node)} "
    if role in SWITCHES:
        return " [x] " if node.get("checked") is True else " [ ] "
    inner = "".join(map(_text, node.get("children", []))) or node.get("text") or node.get("name", "")
    return f" {inner} " if role in _INLINE else f"\n{inner}\n"


def _flat(node: Node) -> str:
    return " ".join(_text(node).split())


def _cells(row: dict[str, Any]) -> list[str]:
    return [_flat(cell) for cell in row.get("children", [])]


def _rows(parent: dict[str, Any]) -> list[list[str]]:
    rows = []
    for node in parent.get("children", []):
        if isinstance(node, dict) and node["role"] not in _TABLES:
            rows += [_cells(node)] if node["role"] == "row" else _rows(node)
    return rows
