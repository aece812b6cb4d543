"""The JSON file in which MCP servers and skills each keep what a person has reviewed."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from camel_deep.policy import PolicyError

T = TypeVar("T")

_MAX_BYTES = 64_000_000


class PinFormat(NamedTuple):
    name: str
    command: str
    """What writes it."""
    key: str
    """Holds each pin under its name."""
    version: int

    def read(self, file: Path, checked: Callable[[Any], T]) -> dict[str, T]:
        """Return what is pinned, which is nothing if there is no file. Raises PolicyError."""
        try:
            with open(file, "rb") as stream:
                data = stream.read(_MAX_BYTES)
        except (FileNotFoundError, IsADirectoryError):  # A folder holds its place while a command runs.
            return {}
        except OSError as error:
            problem = f"cannot read it: {error.strerror}"
            raise PolicyError(problem, "check its permissions", str(file)) from None
        try:
            record = json.loads(data)
            if record["format"] != self.name or record["version"] < self.version:
                raise ValueError
            if record["version"] == self.version:
                return {name: checked(pin) for name, pin in record[self.key].items()}
            help = "a newer camel-deep wrote it: upgrade to read it"
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            help = f"restore it, or delete it and review the {self.key} again with: {self.command}"
        raise PolicyError("it is not a pins file that this release reads", help, str(file))

    def encode(self, pins: Mapping[str, Any]) -> bytes:
        """Return the file's content. It is ASCII, so nothing can hide from a code review either."""
        ordered = {name: pins[name] for name in sorted(pins)}
        record = {"format": self.name, "version": self.version, self.key: ordered}
        return json.dumps(record, indent=2).encode() + b"\n"
