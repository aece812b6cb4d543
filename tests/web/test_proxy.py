"""The proxy by itself, with sockets in the browser's place."""

import base64
import socket
import ssl
from contextlib import closing, suppress

import pytest

from camel_deep.tools.browser.proxy import USER, Proxy
from tests.web.support import Authority, answer


class Only:
    """A stand-in for the policy."""

    def __init__(self, *origins, named=True):
        self.origins, self.named = origins, named

    def admits(self, url):
        return url.origin in self.origins

    def is_named(self, url):
        return self.named


@pytest.fixture
def proxy():
    with closing(Proxy()) as proxy:
        yield proxy


def ask(proxy, line, password=None):
    login = base64.b64encode(f"{USER}:{password or proxy.password}".encode()).decode()
    client = socket.create_connection(("127.0.0.1", proxy.port), timeout=20)
    client.sendall(
        f"{line} HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: Basic {login}\r\n\r\n".encode()
    )
    return client


def rest(client):
    data = b""
    with client, suppress(ConnectionResetError):
        while chunk := client.recv(65536):
            data += chunk
    return data


def tunnel(proxy, authority):
    client = ask(proxy, f"CONNECT {authority}")
    assert client.recv(100).startswith(b"HTTP/1.1 200")
    return client


def test_it_needs_its_password_and_does_not_pass_it_on(proxy, internet):
    site = internet.site({"/": answer("hello", connection="keep-alive")}, "a.test")
    assert rest(ask(proxy, "GET http://a.test/")) == b""
    proxy.restrict(Only("http://a.test"))
    for line in ("GET http://a.test/", "CONNECT a.test:80"):
        assert rest(ask(proxy, line, "guess")).startswith(b"HTTP/1.1 407")
    assert site.connections == 0
    reply = rest(ask(proxy, "GET http://a.test/"))
    assert reply.endswith(b"hello") and b"keep-alive" not in reply
    assert site.seen[0].headers == {"host": "a.test", "connection": "close"}
    assert proxy.hosts() == ("a.test",)


def test_https_is_tunnelled_only_where_https_is_admitted(proxy, internet, tmp_path):
    authority = Authority(tmp_path)
    site = internet.site({"/": answer("safe", connection="close")}, "a.test", authority.server("a.test"))
    proxy.restrict(Only("https://a.test"))
    context = ssl.create_default_context(cafile=authority.file)
    request = b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"
    secure = context.wrap_socket(tunnel(proxy, "a.test:443"), server_hostname="a.test")
    secure.sendall(request)
    assert rest(secure).endswith(b"safe")
    with pytest.raises(OSError):
        context.wrap_socket(tunnel(proxy, "b.test:443"), server_hostname="b.test")
    plain = tunnel(proxy, "a.test:443")
    plain.sendall(request)
    assert (rest(plain), site.connections, internet.lookups) == (b"", 1, ["a.test"])
    assert list(proxy.take_failures()) == ["https://b.test", "http://a.test:443"]


@pytest.mark.parametrize("still_admitted", [False, True])
def test_narrowing_closes_an_open_tunnel(proxy, internet, still_admitted):
    site = internet.site({"/": ""})
    proxy.restrict(Only(site.url))
    client = tunnel(proxy, f"127.0.0.1:{site.port}")
    for _ in range(2):
        client.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        assert client.recv(1000).startswith(b"HTTP/1.1 200")
        proxy.restrict(Only(site.url))
    proxy.restrict(Only(site.url, named=False) if still_admitted else Only())
    assert rest(client) == b""


def test_the_address_rules_hold_for_the_browser(proxy, internet):
    internet.names["a.test"] = ["169.254.169.254"]
    proxy.restrict(Only("http://a.test", "http://10.0.0.1", named=False))
    assert rest(ask(proxy, "GET http://a.test/")) == rest(ask(proxy, "GET http://10.0.0.1/")) == b""
    assert internet.dialled == []
    assert [type(error) for error in proxy.take_failures().values()] == [PermissionError] * 2
