"""Which addresses a connection may go to, and making it to exactly the one that was checked."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from camel_deep.tools.web.urls import Url

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
IsNamed = Callable[[Url], bool]
"""Says whether a rule that admits this URL spells out its host."""

_LOOPBACK = ("127.0.0.1", "::1")
_WEB_PORTS = (80, 443)
_FIRST_USER_PORT = 1024
_DIAL_SECONDS = 10
_MOST_ADDRESSES = 4

# Listed here because `is_global` has changed between patch releases of Python.
_SPECIAL = tuple(
    ip_network(network)
    for network in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
        *("192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15"),
        *("198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"),
        "168.63.129.16/32",  # Azure's host agent has a public number.
        *("2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20"),  # Teredo and 6to4 are among these.
    )
)
_UNICAST_V6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    """Say whether an IP address belongs to the open internet."""
    number = ip_address(address)
    if isinstance(number, IPv6Address):
        if number in _NAT64:
            number = IPv4Address(number.packed[-4:])
        elif number not in _UNICAST_V6:
            return False
    return not any(number in network for network in _SPECIAL)


def refusal(url: Url, is_named: IsNamed) -> str | None:
    """Say why `url` is out of reach, as far as that shows without a look-up. It quotes no data."""
    if _is_localhost(url.host) or (_is_address(url.host) and not is_public(url.host)):
        problem = "its host is a loopback, private or link-local address"
    elif url.port < _FIRST_USER_PORT and url.port not in _WEB_PORTS:
        problem = "its port belongs to another kind of service"
    else:
        return None
    return None if is_named(url) else f"{problem}, so the rule's `hosts` must name the host, with no wildcard"


async def connect(url: Url, is_named: IsNamed) -> tuple[Streams, tuple[str, ...]]:
    """Connect to the host of `url`, and return also the private addresses that its name stood for.

    The name is looked up once. Raises PermissionError, with nothing sent, if any answer is out of reach.
    """
    if problem := refusal(url, is_named):
        raise PermissionError(f"{url.origin} is out of reach: {problem}")
    private: tuple[str, ...] = ()
    if _is_address(url.host):
        addresses = [url.host]
    elif _is_localhost(url.host):
        addresses = list(_LOOPBACK)
    else:
        addresses = list(dict.fromkeys(map(_canonical, await resolve(url.host))))
        private = tuple(address for address in addresses if not is_public(address))
        for address in private:
            # Whoever owns a name picks its addresses, so naming the name alone opens nothing.
            if not (is_named(url) and is_named(url._replace(host=address))):
                raise PermissionError(
                    f"{url.host} is out of reach: it resolves to {address}, which is not a public address, "
                    "so the rule's `hosts` must name both, with no wildcard"
                )
    return await _dial_any(url, addresses), private


async def resolve(host: str) -> list[str]:
    """Ask the system's resolver."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise ConnectionError(f"cannot find the host {host}: {error.strerror}") from None
    return [str(entry[4][0]) for entry in found]


async def dial(address: str, port: int) -> Streams:
    """Open a connection to a numeric address."""
    return await asyncio.open_connection(address, port, flags=socket.AI_NUMERICHOST)


async def _dial_any(url: Url, addresses: list[str]) -> Streams:
    reason = "it has no address"
    for address in addresses[:_MOST_ADDRESSES]:
        try:
            async with asyncio.timeout(_DIAL_SECONDS):
                return await dial(address, url.port)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else "no answer"
    raise ConnectionError(f"cannot connect to {url.origin}: {reason}")


def _canonical(address: str) -> str:
    number = ip_address(address)
    return str(getattr(number, "ipv4_mapped", None) or number)


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _is_localhost(host: str) -> bool:
    return host.rpartition(".")[2] == "localhost"
