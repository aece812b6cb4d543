"""The file of reviewed skills. docs/formats.md gives the format."""

from __future__ import annotations

import hashlib
import os
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from camel_deep.policy import Policy, PolicyError
from camel_deep.policy.policy import skill_pins_path
from camel_deep.tools.pin_files import PinFormat
from camel_deep.tools.skills.config import is_digest

_FORMAT = PinFormat("camel-deep skill pins", "camel-deep skills pin", "skills", version=1)


class Pin(NamedTuple):
    digest: str
    folder: str | None = None
    """Where the skill was when it was reviewed, from the folder of the pins."""


def read_pins(file: Path) -> dict[str, Pin]:
    """Return what is pinned, which is nothing if there is no file. Raises PolicyError."""
    return _FORMAT.read(file, _checked)


def encode_pins(pins: dict[str, Pin]) -> bytes:
    """Return the file's content."""
    return _FORMAT.encode({name: pin._asdict() for name, pin in pins.items()})


def pins_digest(pins: dict[str, Pin]) -> str:
    """Return what `[skills] digest` states. A checkout that changes the file's line ends keeps it."""
    return hashlib.sha256(encode_pins(pins)).hexdigest()


def pins_of(policy: Policy) -> dict[str, Pin]:
    """Return the pins that a policy stands behind, with absolute folders. Raises PolicyError."""
    if policy.path is None:
        return {}
    file, stated = skill_pins_path(policy.path), policy._document.skills_digest
    pins = read_pins(file)
    printed = f"it is printed by: camel-deep skills pin {shlex.quote(str(policy.path))} DIR"
    if stated is None and policy._signed and pins:
        help = f"write their digest in [skills] and sign again; {printed}"
        raise PolicyError("the signature does not cover the skills' pins", help, str(policy.path))
    if stated not in (None, pins_digest(pins)):
        help = f"restore it, or if you changed it, write the new digest in [skills]; {printed}"
        raise PolicyError("its pins are not those that the policy's digest names", help, str(file))
    return {
        name: Pin(digest, place and os.path.normpath(file.parent / place))
        for name, (digest, place) in pins.items()
    }


def _checked(given: Any) -> Pin:
    pin = Pin(**given)
    if not (is_digest(pin.digest) and isinstance(pin.folder, str | None)):
        raise ValueError
    return pin
