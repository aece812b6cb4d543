"""One spelling for each virtual path and host, and the globs that select them."""

from __future__ import annotations

import ipaddress
import re
import unicodedata
from collections.abc import Callable
from fnmatch import translate
from functools import lru_cache

_HOST_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_ADDRESS = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*://)?"
    r"(?P<host>\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_.-]+)"
    r"(?P<rest>(?::[0-9]{1,5})?(?:[/?#][^\x00-\x1f\x7f]*)?)"
)

_Test = Callable[[str], object]


def canonical_path(path: str) -> str:
    """Return `path` as an absolute virtual path with no `.`, `..` or empty parts.

    Errors never quote the path, since it may be private.
    """
    if "\0" in path:
        raise ValueError("a path cannot contain a NUL character")
    parts: list[str] = []
    for part in path.split("/"):
        if part == "..":
            if not parts:
                raise ValueError("a path cannot climb above /, which is the workspace")
            parts.pop()
        elif part not in ("", "."):
            parts.append(part)
    return "/" + "/".join(parts)


def glob_matches(pattern: str, path: str) -> bool:
    """Say whether the whole of a canonical path matches a glob. Case matters.

    `*`, `?` and `[..]` stay within one name and match leading dots and newlines. A whole part
    `**` is any number of names, none included, so `/a/**` covers `/a`. The time is at most the
    length of the path times that of the pattern.
    """
    tests = _compile(pattern)
    names = [name for name in path.split("/") if name]
    at_test = at_name = 0
    retry_test = retry_name = -1
    while at_name < len(names):
        if at_test < len(tests):
            test = tests[at_test]
            if test is None:
                at_test += 1
                retry_test, retry_name = at_test, at_name
                continue
            if test(names[at_name]):
                at_test += 1
                at_name += 1
                continue
        if retry_test < 0:
            return False
        # Only the latest `**` ever needs to take one more name.
        retry_name += 1
        at_test, at_name = retry_test, retry_name
    return not any(tests[at_test:])


@lru_cache(maxsize=2048)
def _compile(pattern: str) -> tuple[_Test | None, ...]:
    # fnmatch writes atomic groups, so a name cannot make it backtrack.
    return tuple(
        None if part == "**" else re.compile(translate(part)).match for part in pattern.split("/") if part
    )


def fold_path(path: str) -> str:
    """Return one spelling for all the names that some file system takes for the same file.

    macOS and Windows ignore case, macOS Unicode form and invisible characters, and Windows
    trailing dots and spaces. Use this only to refuse more, never to allow more.
    """
    if path.isascii():
        path = path.lower()
    else:
        path = unicodedata.normalize("NFD", unicodedata.normalize("NFD", path).upper().casefold())
        path = "".join(c for c in path if unicodedata.category(c) != "Cf")
        path = unicodedata.normalize("NFC", path)
    if "\\" in path or " /" in path or "./" in path or path.endswith((" ", ".")):
        path = "/".join(name.rstrip(" .") or name for name in path.replace("\\", "/").split("/"))
    return path


def canonical_host(address: str) -> str:
    """Return the host of a URL, of `host:port` or of a bare host: lower case, with no final dot.

    Whatever two URL parsers might read differently raises ValueError: a user name, a backslash,
    an escape or a non-ASCII letter in the host, or an IPv4 address in an unusual form.
    """
    return _split_address(address)[1]


def canonical_address(address: str) -> str:
    """Return `address` with its host made canonical and the rest kept: what the tool should receive."""
    scheme, host, rest = _split_address(address)
    return f"{scheme}[{host}]{rest}" if ":" in host and (scheme or rest) else f"{scheme}{host}{rest}"


def _split_address(address: str) -> tuple[str, str, str]:
    match = _ADDRESS.fullmatch(address) or _ADDRESS.fullmatch(f"[{address}]")
    if match is None:
        raise ValueError(
            "not a plain host or URL: give one such as https://example.com/page, "
            "with no user name, and with an international name in its xn-- form"
        )
    return (match["scheme"] or "").lower(), _canonical_name(match["host"].lower()), match["rest"]


def _canonical_name(host: str) -> str:
    try:
        if host.startswith("["):
            numeric = ipaddress.IPv6Address(host[1:-1])
            return str(numeric.ipv4_mapped or numeric)
        host = host.removesuffix(".")
        if _NUMBER.fullmatch(host.rpartition(".")[2]):
            return str(ipaddress.IPv4Address(host))
    except ValueError:
        raise ValueError("not a valid IP address: write it in full, such as 192.0.2.1") from None
    if len(host) > 253 or not _HOST_NAME.fullmatch(host):
        raise ValueError("not a valid host name: one of its parts is empty or too long")
    return host
