"""The one reading of a URL. What the policy judged, what is dialled and what is sent all come from it."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import quote, urljoin

from camel_deep.paths import canonical_address, canonical_host

MAX_URL_CHARACTERS = 16_000

_DEFAULT_PORTS = {"http": 80, "https": 443}
_PARTS = re.compile(
    r"(?P<scheme>https?)://(?:\[[^\]]+\]|[^:/?#]+)(?::(?P<port>[0-9]+))?"
    r"(?P<path>/[^?#]*)?(?P<query>\?[^#]*)?(?P<fragment>#.*)?"
)
# Servers differ on whether an escaped slash or a semicolon ends a part, so each counts.
_DOT_PART = re.compile(r"(?:/|%2f|%5c)(?:\.|%2e){1,2}(?:/|%2f|%5c|;| *$)", re.IGNORECASE)
_KEPT = "!$%&'()*+,/:;=?@[]~"


class Url(NamedTuple):
    """An http or https URL. `host` is canonical, and `target` is the path and query in ASCII."""

    scheme: str
    host: str
    port: int
    target: str = "/"
    fragment: str = ""

    @property
    def authority(self) -> str:
        """The host, and the port unless it is the scheme's own."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def __str__(self) -> str:
        return self.origin + self.target + self.fragment


def parse_url(text: str) -> Url:
    """Raises ValueError, which quotes nothing, for whatever two parsers might read differently."""
    if len(text) > MAX_URL_CHARACTERS:
        raise ValueError(f"a URL can have at most {MAX_URL_CHARACTERS:,} characters")
    parts = _PARTS.fullmatch(canonical_address(text))
    if parts is None:
        raise ValueError("a URL must start with https:// or http://")
    port = parts["port"] or str(_DEFAULT_PORTS[parts["scheme"]])
    if port.startswith("0") or int(port) > 65_535:
        raise ValueError("a port is a number from 1 to 65535, with no leading zero")
    path = parts["path"] or "/"
    if "\\" in path or _DOT_PART.search(path):
        raise ValueError("the path of a URL cannot hold a backslash, or . or .. as a part")
    try:
        target = quote(path + (parts["query"] or ""), safe=_KEPT)
        fragment = quote(parts["fragment"] or "", safe=_KEPT + "#")
    except UnicodeError:
        raise ValueError("a URL cannot hold a lone surrogate") from None
    return Url(parts["scheme"], canonical_host(text), int(port), target, fragment)


def follow(base: Url, location: bytes) -> Url:
    """Return where a Location header leads. Raises ValueError."""
    reference = quote(location, safe=_KEPT + "#\\")
    return parse_url(urljoin(base.origin + base.target, reference))
