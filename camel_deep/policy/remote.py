"""The keys of an `[agent.NAME]` that runs elsewhere, and is reached over A2A."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from camel_deep.paths import canonical_host
from camel_deep.policy.errors import PolicyError, quoted
from camel_deep.policy.table import Table
from camel_deep.text import read_source_text

CALL_REMOTE = "call_remote"
"""The one tool of a remote agent: it sends the task."""
REMOTE_KEYS = ("url", "token_env", "keys", "policy", "policy_digest", "timeout")

_LONGEST_WAIT = 86_400
# The one line of an Ed25519 public key in PEM.
_KEY = re.compile(r"MCowBQYDK2VwAyEA[A-Za-z0-9+/]{43}=")


@dataclass(frozen=True)
class Remote:
    url: str
    token_env: str | None = None
    keys: tuple[str, ...] = ()
    """Those whose signature on a reply's label counts."""
    policy: str | None = None
    """The path of a copy of its policy."""
    policy_digest: str | None = None
    timeout: float = 600.0
    policy_text: str | None = field(default=None, compare=False)
    """That copy, once it is known to have the digest. Without it the agent could do anything."""


def address_problem(url: object, token_env: object) -> tuple[str, str, str] | None:
    """Return the key at fault, what is wrong and how to mend it, or None."""
    help = 'write url = "https://agents.example.com/research"'
    if not (isinstance(url, str) and url.isprintable() and url.startswith(("http://", "https://"))):
        return "url", "url must start with http:// or https://", help
    try:
        host = canonical_host(url)
        urlsplit(url).port  # noqa: B018
    except ValueError:
        return "url", "url needs a plain host and port, with no user name", help
    if "?" in url or "#" in url:
        return "url", "url cannot have a query or a fragment", "for a secret, use token_env"
    if token_env is None:
        return None
    if not (isinstance(token_env, str) and re.fullmatch(r"[A-Z_][A-Z0-9_]{0,99}", token_env)):
        help = 'write token_env = "RESEARCH_TOKEN", and keep the token itself in that variable'
        return "token_env", "token_env must be the name of an environment variable, in capitals", help
    if url.startswith("http:") and host not in ("localhost", "127.0.0.1", "::1"):
        return "url", "the token would cross the network unencrypted", "use https://"
    return None


def parse_remote(table: Table, is_root: bool) -> Remote | None:
    """Return None for an agent that runs here."""
    if "url" not in table.data:
        for key in filter(table.data.__contains__, REMOTE_KEYS):
            table.fail(key, f"{key} is for a remote agent", "add its url, or remove this")
        return None
    if is_root:
        table.fail("url", "the root cannot be remote", "give the url to a delegate")
    for key in table.data:
        if key not in (*REMOTE_KEYS, "description"):
            table.fail(key, f"{key} does not go with url", "remove it: a remote agent has its own policy")
    if problem := address_problem(table.data["url"], table.data.get("token_env")):
        table.fail(*problem)
    keys = table.texts("keys") or ()
    if not all(map(_KEY.fullmatch, keys)):
        help = "copy the line between BEGIN and END in the agent's .pub file"
        table.fail("keys", "each of keys must be an Ed25519 public key", help)
    policy, digest = table.text("policy"), table.text("policy_digest")
    if (policy is None) != (digest is None) or (digest and not re.fullmatch(r"[0-9a-f]{64}", digest)):
        help = 'write policy = "FILE", and as policy_digest the 64 digits from: sha256sum FILE'
        table.fail("policy_digest" if digest else "policy", "policy and policy_digest go together", help)
    seconds = table.number("timeout")
    if seconds is not None and not 0 < seconds <= _LONGEST_WAIT:
        table.fail("timeout", "timeout must be over 0 seconds and at most a day", "write timeout = 600")
    timeout = Remote.timeout if seconds is None else float(seconds)
    return Remote(table.data["url"], table.data.get("token_env"), keys, policy, digest, timeout)


def with_pinned_text(remote: Remote, folder: Path, file: str, line: int | None) -> Remote:
    """Read the copy of a remote agent's policy. Raises PolicyError unless it is the pinned one."""
    assert remote.policy is not None
    name = quoted(remote.policy)
    try:
        text = read_source_text(str(folder / remote.policy)).removeprefix("\ufeff").replace("\r\n", "\n")
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        help = "keep a copy of the remote agent's policy there; the path starts from this file's folder"
        raise PolicyError(f"cannot read the policy {name}: {why}", help, file, line) from None
    if (digest := hashlib.sha256(text.encode()).hexdigest()) != remote.policy_digest:
        help = f'review it, and then write policy_digest = "{digest}"'
        raise PolicyError(f"the policy {name} is not the one that is pinned", help, file, line)
    return replace(remote, policy_text=text)
