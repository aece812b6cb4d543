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

    @property
    def _head(self) -> dict[str, Any]:
        return {"format": self.name, "version": self.version}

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
            if any(record[key] != value for key, value in self._head.items()):
                raise ValueError
            return {name: checked(pin) for name, pin in record[self.key].items()}
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            help = f"restore it, or delete it and review the {self.key} again with: {self.command}"
            raise PolicyError("it is not a pins file that this release reads", help, str(file)) from None

    def encode(self, pins: Mapping[str, Any]) -> bytes:
        """Return the file's content. It is ASCII, so nothing can hide from a code review either."""
        record = self._head | {self.key: {name: pins[name] for name in sorted(pins)}}
        return json.dumps(record, indent=2).encode() + b"\n"
