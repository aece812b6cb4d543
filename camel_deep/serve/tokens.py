"""Bearer tokens. Their hashes are kept in the state directory, which no tool can reach."""

from __future__ import annotations

import hashlib
import hmac
import json
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from camel_deep.audit.keys import sync_folder
from camel_deep.audit.locks import locked
from camel_deep.state import default_state_dir

FILE_NAME = "tokens.json"
FORMAT = 1
# Lower-case ASCII, so that two callers' names never fold to one in `approvers` or among readers.
_NAME = re.compile(r"[a-z0-9][a-z0-9._+@-]{0,127}")
_RESERVED = "on_ask"
_LONGEST_LIFE = timedelta(days=3653)


class TokenError(ValueError):
    """The message names the cause and the fix, and never holds a token."""


class Caller(NamedTuple):
    name: str
    """The principal of their runs, and their name as an approver."""
    approve: bool


class Token(NamedTuple):
    sha256: str
    """A token is 256 random bits, so a slow hash would add nothing."""
    caller: Caller
    expires: int | None
    """In seconds since 1970."""

    @property
    def expired(self) -> bool:
        return self.expires is not None and time.time() >= self.expires

    @property
    def id(self) -> str:
        return self.sha256[:8]


class Tokens:
    """The file is read again whenever it changes, so a revoked token fails its next request."""

    def __init__(self, state_dir: str | os.PathLike[str] | None) -> None:
        if state_dir == "":
            raise TokenError("state_dir is empty: name a folder, or leave it out")
        folder = default_state_dir() if state_dir is None else Path(state_dir).expanduser().absolute()
        self.path = folder / FILE_NAME
        self._seen: tuple[int, ...] | None = None
        self._tokens: list[Token] = []

    def caller(self, token: bytes) -> Caller | None:
        """Return whose token it is. Every hash is compared, each in constant time."""
        digest = hashlib.sha256(token).hexdigest()
        matches = [each for each in self.all() if hmac.compare_digest(each.sha256, digest)]
        return matches[0].caller if matches and not matches[0].expired else None

    def all(self) -> list[Token]:
        try:
            status = self.path.stat()
            if status.st_mode & 0o022:
                raise TokenError(f"other users can write {self.path}\nhelp: chmod 600 it")
            seen = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if seen != self._seen:
                self._tokens, self._seen = self._parsed(self.path.read_bytes()), seen
        except FileNotFoundError:
            return []
        except OSError as error:
            raise TokenError(f"cannot read {self.path}: {error.strerror}") from None
        return list(self._tokens)

    def add(self, name: str, approve: bool, expires: timedelta | None = None) -> str:
        if not isinstance(name, str) or not _NAME.fullmatch(name) or name == _RESERVED:
            raise TokenError(
                f"{str(name)[:80]!a} cannot name a caller\n"
                "help: use lower-case letters, digits and . _ + @ -, as in ann@example.com"
            )
        if not isinstance(approve, bool):
            raise TypeError("approve must be True or False")
        if not isinstance(expires, timedelta | None):
            raise TypeError("expires must be a timedelta, such as timedelta(days=30)")
        if expires is not None and not timedelta(seconds=1) <= expires <= _LONGEST_LIFE:
            raise TokenError("a token can last from one second to ten years\nhelp: choose a time between")
        end = None if expires is None else round(time.time() + expires.total_seconds())
        token = f"cdt_{secrets.token_urlsafe(32)}"
        with self._editing() as tokens:
            tokens.append(Token(hashlib.sha256(token.encode()).hexdigest(), Caller(name, approve), end))
        return token

    def revoke(self, name_or_id: str) -> int:
        """Remove one token by its id, or all of a caller's, and say how many there were."""
        with self._editing() as tokens:
            before = len(tokens)
            tokens[:] = [token for token in tokens if name_or_id not in (token.id, token.caller.name)]
        return before - len(tokens)

    def _parsed(self, data: bytes) -> list[Token]:
        try:
            document = json.loads(data)
            version = document["format"]
            rows = document["tokens"] if version == FORMAT else ()
            tokens = [_token_from(**row) for row in rows]
        except (ValueError, KeyError, TypeError):
            fix = "restore it, or delete it and make new tokens"
            raise TokenError(f"{self.path} is damaged\nhelp: {fix}") from None
        if version != FORMAT:
            raise TokenError(f"{self.path} was written by a newer camel-deep. Upgrade to read it.")
        return tokens

    @contextmanager
    def _editing(self) -> Iterator[list[Token]]:
        folder, draft = self.path.parent, self.path.with_suffix(".new")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(folder / "locks" / "tokens.lock", wait=True):
                self._seen = None
                tokens = self.all()
                yield tokens
                rows = [
                    {"caller": name, "approve": approve, "expires": expires, "sha256": sha256}
                    for sha256, (name, approve), expires in tokens
                ]
                draft.unlink(missing_ok=True)
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as stream:
                    json.dump({"format": FORMAT, "tokens": rows}, stream, indent=1)
                    stream.flush()
                    os.fsync(stream.fileno())
                os.replace(draft, self.path)
                sync_folder(folder)  # Or a power cut could bring a revoked token back.
        except OSError as error:
            raise TokenError(f"cannot write {self.path}: {error.strerror}") from None


def _token_from(*, caller: str, approve: bool, expires: int | None, sha256: str) -> Token:
    """A field that this release does not know may be a restriction, so it is an error too."""
    in_time = expires is None or (type(expires) is int and 0 <= expires < 2**36)
    if not (in_time and re.fullmatch("[0-9a-f]{64}", sha256) and _NAME.fullmatch(caller)):
        raise ValueError
    return Token(sha256, Caller(caller, approve is True), expires)


def create_token(
    caller: str,
    *,
    approve: bool = False,
    expires: timedelta | None = None,
    state_dir: str | os.PathLike[str] | None = None,
) -> str:
    """Make a token for the services of a state directory. Only its hash is kept, so keep what is returned.

    With `approve`, its holder may answer the requests for approval that the policy lets `caller` answer.
    With `expires`, it lasts that long. Otherwise it lasts until it is revoked.
    """
    return Tokens(state_dir).add(caller, approve, expires)
