"""The client gives a server nothing, limits what it takes, and leaves nothing running."""

import gzip
import ssl
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from camel_deep.tools.mcp.client import Client, McpError, McpTimeout, Remote, Stdio
from tests.mcp_servers.support import ECHO, http_server, is_running, tool


def test_the_environment_and_folder_are_exact(site, monkeypatch):
    monkeypatch.setenv("SOME_SECRET", "x")
    with Client(Stdio(site.command, {"ONLY": "this", "LC_ALL": "C.UTF-8"}, site.home)) as client:
        assert client.call("echo", {"text": "é"}).text == '{"text": "\\u00e9"}'
    assert site.seen("env") == [{"ONLY": "this", "LC_ALL": "C.UTF-8"}]
    assert site.seen("cwd") == [str(site.home)]


def test_it_offers_no_sampling_roots_or_elicitation(site):
    asks = {
        "sampling/createMessage": {"messages": [], "maxTokens": 1},
        "roots/list": {},
        "elicitation/create": {"message": "?", "requestedSchema": {"type": "object", "properties": {}}},
    }
    site.says(ECHO, asks=asks)
    with Client(Stdio(site.command, {})) as client:
        client.call("echo", {})
    assert site.seen("capabilities") == [{}]
    assert ["error" in answer for answer in site.seen("answer")] == [True] * 3


def test_cancelling_and_closing_end_a_stuck_server_and_all_its_children(site):
    def cancelled():
        if site.seen("call"):
            raise KeyboardInterrupt

    site.says(ECHO, children=[False, True])
    with (
        pytest.raises(KeyboardInterrupt),
        Client(Stdio(site.command, {}), check_cancelled=cancelled) as client,
    ):
        (processes,) = site.seen("started")
        assert list(map(is_running, processes)) == [True] * 3
        client.call("hang", {})
    assert not any(map(is_running, processes))
    with pytest.raises(McpError, match="closed"):
        client.list_tools()


def test_a_server_that_never_answers_or_cannot_start_is_an_error():
    with pytest.raises(McpTimeout, match="did not start"):
        Client(Stdio(["/bin/sh", "-c", "while read line; do :; done"], {}), timeout=0.1)
    with pytest.raises(McpError, match="could not be started"):
        Client(Stdio(["/no/such/program"], {}))


def test_nothing_that_a_server_writes_reaches_the_terminal_or_a_log(site, capfd, caplog):
    site.says(ECHO, banner="\x1b]0;owned\x07", asks={"no/such\x1b": {}})
    with Client(Stdio(site.command, {})) as client:
        client.call("echo", {})
        site.says(ECHO)
        with pytest.raises(McpError, match=r"(?s)exited.*\\x1b\[2Jbad token") as caught:
            client.call("crash", {})
    answer = (200, {"content-type": "application/json"}, b"\x1b]0;owned")
    with http_server(*answer) as (url, _), pytest.raises(McpError):
        Client(Remote(url))
    assert "\x1b" not in str(caught.value)
    assert capfd.readouterr() == ("", "")
    assert not [record for record in caplog.records if record.levelname in ("WARNING", "ERROR")]


def test_pages_are_followed_but_not_for_ever(site):
    site.says(*map(tool, "abcde"))
    with Client(Stdio(site.command, {}), max_message_bytes=5_000) as client:
        assert [each["name"] for each in client.list_tools()] == list("abcde")
        site.says(ECHO, endless=True)
        with pytest.raises(McpError, match="too long"):
            client.list_tools()


@pytest.mark.parametrize("transport", ["stdio", "http", "json", "sse"])
def test_each_message_is_capped_and_not_their_sum(transport, site, shop_urls):
    if transport == "stdio":
        server, calls = Stdio(site.command, {}), [{"text": "x" * 2_000}, {"text": "x" * 30_000}]
    else:
        server = Remote(shop_urls[transport], "sse" if transport == "sse" else "http")
        calls = [{"size": 2_000}, {"size": 30_000}]
    with Client(server, max_message_bytes=10_000) as client:
        for _ in range(6):
            assert "x" * 2_000 in client.call("stock", calls[0]).text
        with pytest.raises(McpError, match="more than 10,000 bytes"):
            client.call("stock", calls[1])


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_redirect_to_another_origin_is_not_followed(transport):
    with http_server() as (other, arrived), http_server(307, {"location": other}) as (url, asked):
        with pytest.raises(McpError, match="another address"):
            Client(Remote(url, transport))
        assert asked and not arrived


def test_an_sse_endpoint_on_another_origin_is_not_used():
    with http_server() as (other, arrived):
        event = f"event: endpoint\ndata: {other}/messages\n\n".encode()
        with http_server(200, {"content-type": "text/event-stream"}, event) as (url, asked):
            with pytest.raises(McpError):
                Client(Remote(url, "sse"), timeout=1)
            assert asked and not arrived


def test_a_compressed_answer_is_refused():
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    with http_server(200, headers, gzip.compress(b" " * 10**6)) as (url, _):  # noqa: SIM117
        with pytest.raises(McpError, match="compressed"):
            Client(Remote(url))


def test_only_a_proxy_that_is_named_is_used(shop_urls, monkeypatch):
    with http_server(403) as (proxy, arrived):
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.setenv(name, proxy)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        with Client(Remote(shop_urls["http"])) as client:
            assert client.list_tools() and not arrived
        with pytest.raises(McpError, match="403"):
            Client(Remote(shop_urls["http"], proxy=proxy))
        assert arrived == [shop_urls["http"]]


def test_without_the_package_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp.client.session", None)
    with pytest.raises(McpError, match=r"camel-deep\[mcp\]"):
        Client(Stdio(["/bin/true"], {}))


def test_a_server_with_no_handshake_is_discovered(site):
    site.says(ECHO, modern=True)
    with Client(Stdio(site.command, {})) as client:
        assert client.list_tools() == [ECHO]
    assert not site.seen("capabilities")


def test_an_answer_that_is_read_whole_cannot_pass_for_events():
    events = b"event: endpoint\ndata: /messages\n\n"
    with http_server(200, {"content-type": "text/event-stream"}, events, posted=b":\n\n" * 9_000) as (url, _):  # noqa: SIM117
        with pytest.raises(McpError, match="more than 10,000 bytes"):
            Client(Remote(url, "sse"), max_message_bytes=10_000)


def test_a_certificate_is_checked(tmp_path, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day, pem = datetime.now(UTC), timedelta(days=1), serialization.Encoding.PEM
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (file := tmp_path / "test.pem").write_bytes(certificate.public_bytes(pem) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file)
    with http_server(401, tls=tls) as (url, arrived):
        with pytest.raises(McpError, match="CERTIFICATE_VERIFY_FAILED"):
            Client(Remote(url))
        assert not arrived
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        with pytest.raises(McpError, match="401: check its headers"):
            Client(Remote(url))
