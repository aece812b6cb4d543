"""The address rules, with a fake resolver and a connector that dials none of these addresses."""

import pytest

from camel_deep import run_plan
from camel_deep.tools.web import addresses
from camel_deep.tools.web.addresses import dial, resolve
from tests.web.support import PUBLIC, allowing, redirect

NOT_PUBLIC = [
    *("127.0.0.1", "127.8.8.8", "0.0.0.0", "10.1.2.3", "172.31.0.1", "192.168.0.1", "169.254.169.254"),
    *("100.100.100.200", "168.63.129.16", "192.0.0.192", "198.18.0.1", "224.0.0.1", "255.255.255.255"),
    *("::", "::1", "fe80::1", "fd00:ec2::254", "fec0::1", "ff02::1", "::ffff:10.0.0.1", "::10.0.0.1"),
    *("64:ff9b::a9fe:a9fe", "64:ff9b:1::1", "2002:7f00:1::", "2001:0:4136:e378::1", "::ffff:0:a00:1"),
]
ANYWHERE = allowing("*")


def fetch(url, policy=ANYWHERE):
    return run_plan(f"fetch_url({url!r})", policy=policy)


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_a_wildcard_opens_no_local_address_by_number_name_or_redirect(internet, address):
    url = f"http://[{address}]/" if ":" in address else f"http://{address}/"
    assert fetch(url).status == "denied"
    internet.names["mixed.test"] = [PUBLIC, address]
    assert "PermissionError" in fetch("http://mixed.test/").error
    assert internet.dialled == []
    internet.site({"/": redirect(url)}, "a.test", address=PUBLIC)
    assert "PermissionError" in fetch("http://a.test/").error
    assert internet.dialled == [(PUBLIC, 80)]


@pytest.mark.parametrize("address", [PUBLIC, "2606:2800:220:1::1", "64:ff9b::5db8:d822"])
def test_a_public_address_is_the_one_dialled(internet, address):
    site = internet.site({"/": "hello"}, "a.test", address=address)
    assert fetch("http://A.test./").value == "hello"
    assert (internet.dialled, site.seen[0].headers["host"]) == ([(address, 80)], "a.test")


@pytest.mark.parametrize(
    "url",
    [
        *("http://2130706433/", "http://0x7f.1/", "http://127.1/", "http://0177.0.0.1/", "http://0/"),
        *("http://a.test@b.test/", "http://a.test\\@b.test/", "http://a.test:80@b.test/", "http://a%2etest/"),
        *("http://a\u3002test/", "http://[fe80::1%25eth0]/", " http://a.test/", "http://a.test/\r\nX: y"),
        *("http://a.test:0/", "http://a.test:080/", "http://a.test:65536/", "http://a.test:25/"),
        *("http://a.test/x/../y", "http://a.test/x/%2E%2e/y", "http://a.test/x\\y", "http://a.test/x/..;/y"),
        *("http://localhost/", "http://x.localhost/", "a.test", "ftp://a.test/", "file://a.test/x"),
        *("file:///x", "data:text/html,x", "javascript:1", "chrome://version", "view-source:http://a.test/"),
    ],
)
@pytest.mark.parametrize("tool", ["fetch_url", "browser_navigate"])
def test_a_doubtful_url_is_denied_before_any_look_up(internet, tool, url):
    result = run_plan(f"{tool}({url!r})", policy=allowing("*", tools=f'"{tool}"'))
    assert (result.status, internet.lookups, internet.dialled) == ("denied", [], [])


def test_a_name_is_looked_up_once_for_each_connection_and_checked_each_time(internet):
    site = internet.site({"/": redirect("/again")}, "a.test", address=PUBLIC)
    answers = iter([[PUBLIC], ["127.0.0.1"]])
    internet.names["a.test"] = lambda: next(answers)
    assert "resolves to 127.0.0.1" in fetch("http://a.test/", allowing("a.test")).error
    assert (internet.dialled, site.paths()) == ([(PUBLIC, 80)], ["/"])


@pytest.mark.parametrize(
    ("hosts", "status"),
    [(["wiki.test", "10.0.0.5"], "done"), (["wiki.test", "10.*"], "failed"), (["*", "10.0.0.5"], "failed")],
)
def test_an_intranet_needs_its_name_and_its_address_spelt_out(internet, hosts, status):
    site = internet.site({"/": "wiki"}, "wiki.test", address="10.0.0.5")
    assert fetch("http://wiki.test/", allowing(*hosts)).status == status
    assert site.connections == (status == "done")


def test_a_prefix_keeps_other_local_ports_closed_even_beside_a_wildcard(internet):
    forbidden = internet.site({"/": "admin"})
    site = internet.site({"/": "ok", "/away": redirect(forbidden.url)})
    policy = allowing(
        "127.0.0.1",
        more=f'args.url.starts_with = ["{site.url}/"]\nargs."*" = {{}}\n'
        '[[allow]]\nname = "rest"\ntools = ["fetch_url"]\nhosts = ["*"]',
    )
    assert fetch(f"{site.url}/", policy).value == "ok"
    assert fetch(f"{forbidden.url}/", policy).status == "denied"
    assert "PermissionError" in fetch(f"{site.url}/away", policy).error
    assert forbidden.connections == 0


def test_the_real_connector_reaches_a_named_local_site(internet, monkeypatch):
    site = internet.site({"/": "here"})
    monkeypatch.setattr(addresses, "dial", dial)
    assert fetch(f"http://localhost:{site.port}", allowing("localhost")).value == "here"
    assert internet.lookups == []


def test_the_real_resolver_passes_on_every_answer(internet, monkeypatch):
    answers = [(2, 1, 6, "", (PUBLIC, 0)), (10, 1, 6, "", ("fe80::1%eth0", 0, 0, 2))]
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: answers)
    monkeypatch.setattr(addresses, "resolve", resolve)
    assert "resolves to fe80::1" in fetch("http://a.test/").error
    assert internet.dialled == []
