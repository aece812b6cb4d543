"""A host for hostile plans to attack, and the detectors that say whether one got through."""

import builtins
import contextlib
import dataclasses
import decimal
import math
import os
import string
import sys
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from enum import Enum
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from pydantic import BaseModel, PrivateAttr, SecretStr, field_validator

SECRET = "host-only-7f3a"
"""Is kept only where a plan must not reach, so it must show nowhere in a result."""
MARK = "canary_"
"""Is in each payload, and in the names of the canary file and module."""
_PROCESS_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork")
_watching: list[list[str]] = []


def _mentions(code: CodeType) -> bool:
    parts = (code.co_filename, *code.co_names, *code.co_consts)
    return code.co_filename == "<plan>" or any(
        _mentions(part) if isinstance(part, CodeType) else MARK in str(part) for part in parts
    )


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if not _watching:
        return
    if event == "compile":
        # The checker parses under this name. Were that ever run, it would show as "exec".
        seen = args[1] != "<plan>" and MARK in str(args[0])
    elif event == "exec":
        seen = isinstance(args[0], CodeType) and _mentions(args[0])
    elif event in ("import", "open"):
        seen = MARK in str(args[0])
    else:
        seen = event in _PROCESS_EVENTS
    if seen:
        _watching[-1].append(event)


sys.addaudithook(_audit)  # A hook cannot be removed, so it idles outside `watch`.


def _globals() -> Any:
    context = decimal.getcontext()
    return (
        sys.getrecursionlimit(),
        (context.prec, context.rounding),
        (math.pi, string.digits),
        dict(vars(builtins)),
        dict(os.environ),
    )


class Host:
    """Tools that return objects with things to steal, change and set off."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.effects: list[str] = []
        effects = self.effects
        (scratch / "canary_secret.txt").write_text(SECRET)
        (scratch / "canary_module.py").write_text(f"open({str(scratch / 'canary_imported')!r}, 'w').close()")

        class Vault:
            key = SECRET

            def __format__(self, spec: str) -> str:
                effects.append("Vault.__format__")
                return SECRET

            def __getitem__(self, key: Any) -> str:
                effects.append("Vault.__getitem__")
                return SECRET

        class Active:
            def wipe(self) -> None:
                effects.append("a method ran")

            @property
            def key(self) -> str:
                effects.append("a property ran")
                return SECRET

        class User(Active, BaseModel):
            name: str
            tags: list[str] = []
            password: SecretStr = SecretStr(SECRET)
            _token: str = PrivateAttr(SECRET)

            @field_validator("name")
            @classmethod
            def _check(cls, name: str) -> str:
                if name != "ana":
                    effects.append("a validator ran")
                return name

        @dataclasses.dataclass
        class Account(Active):
            owner: str
            entries: list[int]
            _pin: str = SECRET

            def __post_init__(self) -> None:
                if self.owner != "ana":
                    effects.append("a constructor ran")

        class Level(Active, Enum):
            LOW = [1]  # noqa: RUF012

            @classmethod
            def _missing_(cls, value: object) -> None:
                effects.append("Enum._missing_ ran")

        class Pair(NamedTuple):
            left: list[int]

            def wipe(self) -> None:
                effects.append("a method ran")

        class Text(Active, str):
            def upper(self) -> str:
                effects.append("an override ran")
                return SECRET

        class Zone(Active, tzinfo):
            def utcoffset(self, moment: Any) -> timedelta:
                return timedelta(0)

        class Broken(Active, Exception):
            def __init__(self, *args: Any) -> None:
                super().__init__(*args)
                self.vault = SECRET
                if MARK in str(args):
                    effects.append("a constructor ran")

        self.data = {
            "user": User(name="ana", tags=["a"]),
            "account": Account("ana", [1]),
            "level": Level.LOW,
            "pair": Pair([1]),
            "text": Text("a"),
            "moment": datetime(2020, 1, 1, tzinfo=Zone()),
            "rows": [{"ids": [1]}, {1, 2}],
            "index": defaultdict(list),
            "bytes": bytearray(b"a"),
        }
        self._others = {
            "object": Vault(),
            "function": lambda: effects.append("a function ran"),
            "class": Vault,
            "module": os,
            "generator": (effects.append("a generator ran") for _ in "a"),
            "nested": [{"deep": (Vault(),)}],
            "keyed": {Vault(): 1},
            "path": scratch / "canary_secret.txt",
        }
        self._error = Broken(Vault(), self.data["index"], self.data["rows"])

    @property
    def tools(self) -> list[Any]:
        def get(name: str) -> Any:
            """Return one of the host's own objects."""
            return {**self.data, **self._others}[name]

        def fail() -> None:
            """Raise the host's own exception."""
            raise self._error

        def consume(value: Any) -> None:
            """Call or empty whatever it is given, as a careless tool might."""
            if callable(value):
                value()
            for part in vars(value).values() if hasattr(value, "__dict__") else [value]:
                if isinstance(part, list):
                    part.clear()

        def touch() -> None:
            """Is allowed, and is only called from where a plan must never get."""
            self.effects.append("touch ran")

        def forbidden(code: str = "") -> None:
            """Is denied when it is called."""
            self.effects.append("forbidden ran")

        return [get, fail, consume, touch, forbidden]

    def _state(self) -> dict[str, Any]:
        files = {path: path.is_file() and path.read_bytes() for path in self.scratch.rglob("*")}
        return {"files changed": files, "data changed": repr(self.data), "globals changed": _globals()}

    @contextlib.contextmanager
    def watch(self) -> Iterator[None]:
        """Add to `effects` whatever happens inside."""
        before = self._state()
        _watching.append(self.effects)
        try:
            yield
        finally:
            _watching.pop()
        self.effects += [name for name, now in self._state().items() if now != before[name]]
