"""Key files: the signing key that seals the chain, and the storage keys that wrap each run's key."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from camel_deep.audit.chain import frame, public_of
from camel_deep.audit.errors import JournalError
from camel_deep.state import DATABASE_VARIABLE, SIGNING_KEY_VARIABLE, STORAGE_KEY_VARIABLE

FIRST_PUBLIC_KEY = "journal.pub"

KeyPath = str | os.PathLike[str]

_MOST_BYTES = 1_000_000
_NONCE_BYTES = 12
_RING_HEADER = "camel-deep storage keys 1"
_SHARED_RING_HEADER = "camel-deep shared storage keys 1"
"""A worker that has the keys of a shared journal, and not its URL, must not start a journal of its own."""


class Keys:
    """The keys of one state directory, each kept in it or supplied from elsewhere."""

    def __init__(
        self, state_dir: Path, signing_key: KeyPath | Ed25519PrivateKey | None, *, shared: bool = False
    ) -> None:
        self._header = _SHARED_RING_HEADER if shared else _RING_HEADER
        self._folder = state_dir / "keys"
        self.first_public_path = state_dir / FIRST_PUBLIC_KEY
        if signing_key is None:
            signing_key = os.environ.get(SIGNING_KEY_VARIABLE) or None
        if signing_key is not None and not isinstance(signing_key, Ed25519PrivateKey):
            signing_key = read_private_key(signing_key)
        self.supplied = signing_key
        self._last: tuple[bytes, Ed25519PrivateKey] | None = None
        ring = os.environ.get(STORAGE_KEY_VARIABLE)
        self.ring_is_supplied = bool(ring)
        self._ring_path = Path(ring).expanduser().absolute() if ring else self._folder / "storage.key"
        self._ring: list[bytes] = []

    def create(self) -> Ed25519PrivateKey:
        """Make the keys of a new journal, and return the one that signs."""
        if not self.ring_is_supplied and not self._ring_path.exists():
            self._write_ring([os.urandom(32)])
        return self.supplied or self.new_signer()

    def check_engine(self) -> None:
        """Raise if there are storage keys, and they are for a journal in the other kind of database."""
        lines = []
        with suppress(JournalError):
            lines = self._ring_lines()
        if lines[:1] == [_SHARED_RING_HEADER] != [self._header]:
            raise JournalError(
                f"{self._ring_path} has the keys of a journal in PostgreSQL, and {DATABASE_VARIABLE} "
                "is not set\nhelp: set it to the URL that the other workers use"
            )
        if lines[:1] == [_RING_HEADER] != [self._header]:
            raise JournalError(
                f"{self._ring_path} has the keys of a journal in SQLite, and {DATABASE_VARIABLE} is set\n"
                "help: make keys for the workers with: camel-deep audit keygen --shared FILE"
            )

    def opens(self, journal: str, run: str, wrapped: bytes) -> bool:
        """Say whether there is a storage key here that unwraps this one."""
        if not (self.ring_is_supplied or self._ring_path.exists()):
            return False
        return any(decrypt(key, wrapped, _key_place(journal, run)) for key in self._read_ring())

    def new_signer(self) -> Ed25519PrivateKey:
        """Make a signing key and store it durably."""
        signer = Ed25519PrivateKey.generate()
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_file(self._signer_path(public_of(signer)), private_pem(signer))
        return signer

    def held(self, public: bytes) -> Ed25519PrivateKey | None:
        """Return the private half of `public`, if it is the supplied key or, with none, a stored one."""
        if self._last is not None and self._last[0] == public:
            return self._last[1]
        path = self._signer_path(public)
        signer = self.supplied or (read_private_key(path) if path.exists() else None)
        if signer is None or public_of(signer) != public:
            return None
        self._last = public, signer
        return signer

    def retire_all_but(self, public: bytes) -> None:
        """Forget and delete every other stored signing key."""
        self._last = None
        for path in self._folder.glob("signing-*"):
            if path != self._signer_path(public):
                path.unlink()
                sync_folder(self._folder)

    def add_storage_key(self) -> None:
        """Wrap the keys of later runs under a new storage key. Earlier runs still need the old ones."""
        self._write_ring([*self._read_ring(), os.urandom(32)])

    def new_run_key(self, journal: str, run: str) -> bytes:
        """Make a run's key and return it wrapped."""
        return encrypt(self._read_ring()[-1], os.urandom(32), _key_place(journal, run))

    def unwrap(self, journal: str, run: str, wrapped: bytes) -> bytes:
        """Return a run's key."""
        for fresh in (False, True):
            for storage_key in reversed(self._read_ring() if fresh else self._ring):
                if key := decrypt(storage_key, wrapped, _key_place(journal, run)):
                    return key
        raise JournalError(
            f"no key in {self._ring_path} opens run {run}\n"
            f"help: set {STORAGE_KEY_VARIABLE} to the file that it was recorded with, "
            "or run `camel-deep audit verify` to see if the journal was altered"
        )

    def _signer_path(self, public: bytes) -> Path:
        return self._folder / f"signing-{fingerprint(public)}.pem"

    def _ring_lines(self) -> list[str]:
        lines = _read(self._ring_path, "storage key", secret=True).decode(errors="replace").splitlines()
        return [line.strip() for line in lines if line.strip() and not line.startswith("#")]

    def _read_ring(self) -> list[bytes]:
        lines = self._ring_lines()
        try:
            ring = [bytes.fromhex(line) for line in lines[1:]] if lines[:1] == [self._header] else []
        except ValueError:
            ring = []
        if not ring or any(len(key) != 32 for key in ring):
            self.check_engine()
            raise JournalError(
                f"{self._ring_path} is not a storage key file that this release reads\n"
                "help: if a later release wrote it, upgrade camel-deep. Otherwise it needs the line "
                f'"{self._header}", then one line of 64 hexadecimal digits a key'
            )
        self._ring = ring
        return ring

    def _write_ring(self, ring: list[bytes]) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_file(self._ring_path, _ring_bytes(self._header, ring), replace=True)


def encrypt(key: bytes, data: bytes, place: bytes) -> bytes:
    """Encrypt `data` so that it decrypts only for the same `place`."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, data, place)


def decrypt(key: bytes, sealed: bytes, place: bytes) -> bytes | None:
    """Undo `encrypt`, or return None if the key, the bytes or the place is another."""
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], place)
    except (InvalidTag, ValueError):
        return None


def fingerprint(public: bytes) -> str:
    """Name a public key by the first 128 bits of its SHA-256."""
    return hashlib.sha256(public).hexdigest()[:32]


def private_pem(signer: Ed25519PrivateKey) -> bytes:
    """Encode a private key as OpenSSL does."""
    return signer.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def public_pem(public: bytes) -> bytes:
    """Encode a public key as OpenSSL does."""
    return Ed25519PublicKey.from_public_bytes(public).public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def read_private_key(path: KeyPath) -> Ed25519PrivateKey:
    """Read a signing key that other users cannot."""
    try:
        key = serialization.load_pem_private_key(_read(path, "signing key", secret=True), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise JournalError(
            f"{os.fspath(path)} is not an Ed25519 private key in PEM with no passphrase\n"
            "help: make one with: camel-deep audit keygen FILE"
        )
    return key


def read_public_key(path: KeyPath) -> bytes:
    """Read a public key, and return its 32 bytes."""
    try:
        key = serialization.load_pem_public_key(_read(path, "public key", secret=False))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise JournalError(
            f"{os.fspath(path)} is not an Ed25519 public key in PEM\n"
            "help: name the .pub file, or what `camel-deep audit public-key` printed"
        )
    return key.public_bytes_raw()


def write_key_pair(private: Path, public: Path) -> None:
    """Make a signing key. Raises FileExistsError rather than replace one."""
    signer = Ed25519PrivateKey.generate()
    write_file(private, private_pem(signer))
    write_file(public, public_pem(public_of(signer)), mode=0o644, replace=True)


def write_shared_ring(path: Path) -> None:
    """Make a storage key for workers that share a database. Raises FileExistsError rather than replace."""
    write_file(path, _ring_bytes(_SHARED_RING_HEADER, [os.urandom(32)]))


def write_file(
    path: Path, data: bytes | Iterable[bytes], *, mode: int = 0o600, replace: bool = False
) -> None:
    """Put a whole file in place durably. It never has a wider mode, and nobody sees a part of it."""
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _read(path: KeyPath, what: str, *, secret: bool) -> bytes:
    name = os.fspath(path)
    try:
        with open(os.path.expanduser(name), "rb") as file:
            mode = os.fstat(file.fileno()).st_mode
            data = file.read(_MOST_BYTES)
    except OSError as error:
        # Someone may have given the key itself for its path.
        shown = "that was given" if "PRIVATE KEY" in name or "\n" in name else name
        raise JournalError(
            f"cannot read the {what} {shown}: {error.strerror}\n"
            "help: give the path of a key file, or restore it"
        ) from None
    # A group may share a key, as it does a mounted secret.
    if secret and stat.S_ISREG(mode) and mode & (stat.S_IRWXO | stat.S_IWGRP) and b"PUBLIC KEY" not in data:
        raise JournalError(f"the {what} {name} is open to other users\nhelp: run: chmod 600 {name}")
    return data


def _ring_bytes(header: str, ring: list[bytes]) -> bytes:
    return "\n".join([header, *(key.hex() for key in ring), ""]).encode()


def _key_place(journal: str, run: str) -> bytes:
    return frame(b"camel-deep run key 1", journal.encode(), run.encode())
