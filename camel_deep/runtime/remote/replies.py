"""What two camel-deep agents add to A2A: a reply with its label, signed for one request.

docs/formats.md gives the format. The statement travels as text, since A2A's own JSON may be rewritten
on the way: protobuf reorders keys, and makes every number a float.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from camel_deep.labels import Label, label_as_json
from camel_deep.runtime.handing import label_from_json, result_of

if TYPE_CHECKING:
    from camel_deep.runtime.result import RunResult

REQUEST_KEY = "camel_deep_request"
"""In the metadata of the request's message."""
REPLY_KEY = "camel_deep_reply"
"""In the metadata of the completed task, of its status's message or of one of its artifacts."""
VERSION = 1

_CONTEXT = b"camel-deep reply 1\n"
_KEY_BYTES = 32


class Asked(NamedTuple):
    """One request, as either side has it."""

    instructions: str
    inputs: Mapping[str, Any]
    nonce: str
    policy: str | None = None
    """The digest of the policy that the caller has pinned."""

    @staticmethod
    def received(instructions: str, inputs: Mapping[str, Any], metadata: Mapping[str, Any]) -> Asked | None:
        """Return the request, or None if the caller is another kind of client."""
        said = metadata.get(REQUEST_KEY)
        if not (isinstance(said, Mapping) and said.get("version") == VERSION):
            return None
        nonce, policy = said.get("nonce"), said.get("policy")
        if not (isinstance(nonce, str) and isinstance(policy, str | None)):
            return None
        return Asked(instructions, inputs, nonce, policy)

    @property
    def metadata(self) -> dict[str, Any]:
        pinned = {} if self.policy is None else {"policy": self.policy}
        return {REQUEST_KEY: {"version": VERSION, "nonce": self.nonce, **pinned}}

    @property
    def digest(self) -> str:
        whole = [self.nonce, self.instructions.strip(), whole_numbers(dict(self.inputs))]
        return hashlib.sha256(json.dumps(whole, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


class Stated(NamedTuple):
    """A reply. Its `label` and `policy` are None unless a trusted key signed them for this request."""

    value: Any
    label: Label | None = None
    policy: str | None = None


def whole_numbers(value: Any) -> Any:
    """Undo what protobuf does to integers."""
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def reply_metadata(
    asked: Asked, result: RunResult, policy_digest: str, key: Ed25519PrivateKey | None
) -> dict[str, Any]:
    """Return what a server adds to its answer to `asked`, for a run that is done."""
    value, label = result_of(result)
    statement = json.dumps(
        {"request": asked.digest, "policy": policy_digest, "value": value, "label": label_as_json(label)}
    )
    signed = {} if key is None else {"signature": key.sign(_CONTEXT + statement.encode()).hex()}
    return {REPLY_KEY: {"version": VERSION, "statement": statement, **signed}}


def read_reply(said: Any, asked: Asked, keys: Iterable[str]) -> Stated | None:
    """Read what was under `REPLY_KEY`, which may be anything. `keys` are as a policy gives them."""
    try:
        if said["version"] != VERSION:
            return None
        text = said["statement"].encode()
        statement = json.loads(text)
        value = statement["value"]
    except (TypeError, KeyError, ValueError, AttributeError):
        return None
    signed = any(_signed(key, said.get("signature"), text) for key in keys)
    if not signed or statement.get("request") != asked.digest:
        return Stated(value)
    return Stated(value, label_from_json(statement.get("label")), str(statement.get("policy")))


def _signed(key: str, signature: Any, text: bytes) -> bool:
    public = Ed25519PublicKey.from_public_bytes(base64.b64decode(key)[-_KEY_BYTES:])
    try:
        public.verify(bytes.fromhex(signature), _CONTEXT + text)
    except (InvalidSignature, TypeError, ValueError):
        return False
    return True
