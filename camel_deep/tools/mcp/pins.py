"""The file of reviewed tool definitions. docs/formats.md gives the format."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from camel_deep.tools.mcp.definitions import Definition
from camel_deep.tools.pin_files import PinFormat

Pins = dict[str, list[Definition]]
"""Each server's tools."""

_FORMAT = PinFormat("camel-deep mcp pins", "camel-deep mcp pin", "servers", version=1)
_TYPES = {"name": str, "title": str, "description": str, "inputSchema": dict, "outputSchema": dict}


def read_pins(file: Path) -> Pins:
    """Return what is pinned, which is nothing if there is no file. Raises PolicyError."""
    return _FORMAT.read(file, lambda server: _checked(server["tools"]))


def encode_pins(pins: Pins) -> bytes:
    """Return the file's content."""
    return _FORMAT.encode({name: {"tools": tools} for name, tools in pins.items()})


def _checked(tools: Any) -> list[Definition]:
    if not isinstance(tools, list):
        raise TypeError
    for tool in tools:
        if not {"name", "inputSchema"} <= tool.keys():
            raise KeyError
        if not all(isinstance(tool[key], kind) for key, kind in _TYPES.items() if key in tool):
            raise TypeError
    return tools
