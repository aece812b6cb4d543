"""The file of reviewed tool definitions. docs/mcp.md gives the format."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from camel_deep.policy import PolicyError
from camel_deep.tools.mcp.definitions import Definition

FORMAT = "camel-deep mcp pins"
VERSION = 1

Pins = dict[str, list[Definition]]
"""Each server's tools."""

_MAX_BYTES = 64_000_000
_TYPES = {"name": str, "title": str, "description": str, "inputSchema": dict, "outputSchema": dict}


def read_pins(file: Path) -> Pins:
    """Return what is pinned, which is nothing if there is no file. Raises PolicyError."""
    try:
        with open(file, "rb") as stream:
            data = stream.read(_MAX_BYTES)
    except (FileNotFoundError, IsADirectoryError):  # A folder holds its place while a command runs.
        return {}
    except OSError as error:
        raise PolicyError(f"cannot read it: {error.strerror}", "check its permissions", str(file)) from None
    try:
        record = json.loads(data)
        if (record["format"], record["version"]) != (FORMAT, VERSION):
            raise ValueError
        return {name: _checked(server["tools"]) for name, server in record["servers"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        help = "restore it, or delete it and review the servers again with: camel-deep mcp pin"
        raise PolicyError("it is not a pins file that this release reads", help, str(file)) from None


def encode_pins(pins: Pins) -> bytes:
    """Return the file's content. It is ASCII, so nothing can hide from a code review either."""
    servers = {name: {"tools": pins[name]} for name in sorted(pins)}
    return json.dumps({"format": FORMAT, "version": VERSION, "servers": servers}, indent=2).encode() + b"\n"


def _checked(tools: Any) -> list[Definition]:
    if not isinstance(tools, list):
        raise TypeError
    for tool in tools:
        if not {"name", "inputSchema"} <= tool.keys():
            raise KeyError
        if not all(isinstance(tool[key], kind) for key, kind in _TYPES.items() if key in tool):
            raise TypeError
    return tools
