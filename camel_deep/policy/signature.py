"""Detached signatures on policy files. docs/formats.md gives the format."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from camel_deep.policy.errors import PolicyError
from camel_deep.text import MAX_SOURCE_BYTES

FORMAT = "camel-deep policy signature"
VERSION = 1

_CONTEXT = b"camel-deep policy 1\n"
_SMALL_FILE_BYTES = 65_536


def read_bytes(file: str) -> bytes:
    """Read a policy's bytes. Raises OSError, or ValueError if it is huge."""
    with open(file, "rb") as stream:
        data = stream.read(MAX_SOURCE_BYTES + 1)
    if len(data) > MAX_SOURCE_BYTES:
        raise ValueError(f"it is larger than {MAX_SOURCE_BYTES // 1_000_000} MB")
    return data


def sign(data: bytes, key: Ed25519PrivateKey) -> bytes:
    """Return the content of the signature file for a policy with exactly these bytes."""
    record = {
        "format": FORMAT,
        "version": VERSION,
        "key": key.public_key().public_bytes_raw().hex(),
        "signature": key.sign(_CONTEXT + data).hex(),
    }
    return json.dumps(record, indent=2).encode() + b"\n"


def read_signed(file: str, signature_file: Path, trust_keys: Sequence[Path]) -> bytes:
    """Return a policy's bytes, read once, if one of the keys signed them. Raises PolicyError if not."""
    if not trust_keys:
        raise PolicyError("no key is trusted", "give trust_key a public key, or None for no check", file)
    trusted = {key.public_bytes_raw(): key for key in (_public_key(path, file) for path in trust_keys)}
    data = read_bytes(file)
    sign_it = "have the key's owner review it, then run: camel-deep policy sign POLICY --key FILE"
    try:
        record = json.loads(_small_file(signature_file))
        if (record["format"], record["version"]) != (FORMAT, VERSION):
            raise ValueError
        signer, signature = bytes.fromhex(record["key"]), bytes.fromhex(record["signature"])
    except OSError as error:
        problem = f"it is not signed: cannot read {signature_file.name} ({error.strerror})"
        raise PolicyError(problem, sign_it, file) from None
    except (ValueError, TypeError, KeyError, RecursionError):
        problem = f"{signature_file.name} is not a signature that this release reads"
        raise PolicyError(problem, sign_it, file) from None
    if signer not in trusted:
        raise PolicyError("it is signed by a key that is not trusted", sign_it, file)
    try:
        trusted[signer].verify(signature, _CONTEXT + data)
    except InvalidSignature:
        raise PolicyError("it was altered after it was signed", sign_it, file) from None
    return data


def _public_key(path: Path, file: str) -> Ed25519PublicKey:
    help = "name the signer's public key, the .pub file"
    try:
        key = load_pem_public_key(_small_file(path))
    except OSError as error:
        raise PolicyError(f"cannot read the trusted key {path}: {error.strerror}", help, file) from None
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise PolicyError(f"the trusted key {path} is not an Ed25519 public key in PEM", help, file)
    return key


def _small_file(path: Path) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(_SMALL_FILE_BYTES)
