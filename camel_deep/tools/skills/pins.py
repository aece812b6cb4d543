"""The file of reviewed skills. docs/skills.md gives the format."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from camel_deep.policy import PolicyError
from camel_deep.tools.skills.config import is_digest

FORMAT = "camel-deep skill pins"
VERSION = 1
_MAX_BYTES = 16_000_000


class Pin(NamedTuple):
    digest: str
    folder: str | None = None
    """Where the skill was when it was reviewed, from the folder of the pins."""


def read_pins(file: Path) -> dict[str, Pin]:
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
        pins = {name: Pin(**pin) for name, pin in record["skills"].items()}
        sound = all(is_digest(pin.digest) and isinstance(pin.folder, str | None) for pin in pins.values())
        if (record["format"], record["version"]) != (FORMAT, VERSION) or not sound:
            raise ValueError
        return pins
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        help = "restore it, or delete it and review the skills again with: camel-deep skills pin"
        raise PolicyError("it is not a pins file that this release reads", help, str(file)) from None


def encode_pins(pins: dict[str, Pin]) -> bytes:
    """Return the file's content."""
    skills = {name: pins[name]._asdict() for name in sorted(pins)}
    return json.dumps({"format": FORMAT, "version": VERSION, "skills": skills}, indent=2).encode() + b"\n"
