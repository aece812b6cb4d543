"""What a server says about its tools: the part that is pinned, and how a person is shown it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from camel_deep.text import printable

Definition = dict[str, Any]

_PINNED = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")
_SHAPERS = "\u200c\u200d\ufe0f"


def chosen(listed: Iterable[Definition], wanted: Collection[str] | None) -> list[Definition]:
    """Keep the wanted tools, by name, with the fields that are pinned. No other field is ever used."""
    kept = (tool for tool in listed if wanted is None or tool["name"] in wanted)
    return [{key: tool[key] for key in _PINNED if key in tool} for tool in sorted(kept, key=_name)]


def digest_of(pinned: object) -> str:
    """Keys keep their order, since that of a schema's properties is that of the parameters."""
    return hashlib.sha256(json.dumps(pinned, separators=(",", ":")).encode()).hexdigest()


def same(pinned: list[Definition], listed: list[Definition]) -> bool:
    """Compare as JSON does: `1` is not `true`, and the order of keys does not count."""
    return json.dumps(pinned, sort_keys=True) == json.dumps(listed, sort_keys=True)


def difference(pinned: list[Definition], listed: list[Definition]) -> list[str]:
    """Return lines that give every value that differs. Against no pins, that is all that is listed."""
    lines: list[str] = []
    old, new = _by_name(pinned), _by_name(listed)
    for name in sorted(old.keys() | new.keys()):
        before, after = old.get(name, []), new.get(name, [])
        if same(before, after):
            continue
        word = "removed" if not after else "added" if not before else "changed"
        lines.append(f"{word} tool {_key(name)}" + (", which is listed twice" if len(after) > 1 else ""))
        was, now = (dict.fromkeys(row for tool in side for row in _rows(tool)) for side in (before, after))
        lines += [f"  - {row}" for row in was if after and row not in now]
        lines += [f"  + {row}" for row in now if row not in was]
    return lines


def visible(text: str) -> str:
    """Escape all that a reviewer would not see, even the joiners that `printable` leaves in words."""
    return "".join(
        char if char in "\n\t" or (char.isprintable() and char not in _SHAPERS) else ascii(char)[1:-1]
        for char in printable(text)
    )


def _name(tool: Definition) -> str:
    return str(tool["name"])


def _by_name(tools: list[Definition]) -> dict[str, list[Definition]]:
    found: dict[str, list[Definition]] = {}
    for tool in tools:
        found.setdefault(_name(tool), []).append(tool)
    return found


def _rows(tool: Definition) -> Iterator[str]:
    for key, value in tool.items():
        if key != "name":
            yield from _leaves(key, value)


def _leaves(path: str, value: Any) -> Iterator[str]:
    """One line for each value, as JSON, so that no text can pass for a line of ours."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(f"{path}.{_key(key)}", item)
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for index, item in enumerate(value):
            yield from _leaves(f"{path}[{index}]", item)
    else:
        yield f"{path}: {_json(value)}"


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_$-]+", key) else _json(key)


def _json(value: Any) -> str:
    return visible(json.dumps(value, ensure_ascii=False))
