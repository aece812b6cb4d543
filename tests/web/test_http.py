import asyncio
import gzip
import json
import threading
import time

import pytest
from google.adk.runners import InMemoryRunner

from camel_deep import arun_plan, create_deep_agent, resume_run, run_plan
from camel_deep.testing import ScriptedModel
from camel_deep.tools.web import journey
from camel_deep.tools.web.exchange import MAX_BODY_BYTES
from tests.web.support import Authority, allowing, answer, redirect

BOTH = allowing("a.test", "b.test")


def run(source, policy=BOTH, **options):
    return run_plan(source, policy=policy, **options)


def test_a_request_and_its_response(internet):
    site = internet.site({"/api": answer('{"id": 7}', 201, "application/json", x_id="7")}, "a.test")
    result = run(
        'r = http_request("http://a.test/api?a=é b#top", "POST", {"Authorization": "k"}, {"q": "x&y"}, '
        'json={"n": 1})\n[r.status, r.headers["x-id"], r.text, r.url]'
    )
    assert result.value == [201, "7", '{"id": 7}', "http://a.test/api?a=%C3%A9%20b&q=x%26y"]
    (seen,) = site.seen
    assert (seen.method, json.loads(seen.body), seen.headers["authorization"]) == ("POST", {"n": 1}, "k")
    run('http_request("http://a.test/api", "PUT", data={"a": "b c"})')
    assert site.seen[1].body == b"a=b+c"


def test_only_fetch_url_raises_for_a_status(internet):
    internet.site({}, "a.test")
    assert "FileNotFoundError" in run('fetch_url("http://a.test/")').error
    assert run('http_request("http://a.test/").status').value == 404


def test_classes_flow_into_a_url(internet):
    site = internet.site({"/": "x"}, "a.test")
    policy = allowing("a.test", more='[[source]]\nhosts = ["a.test"]\nclasses = ["pii"]')
    assert run('fetch_url("http://a.test/?" + fetch_url("http://a.test/"))', policy).status == "denied"
    assert site.paths() == ["/"]


def test_the_environment_adds_no_proxy_and_no_login(internet, monkeypatch, tmp_path):
    site, proxy = internet.site({"/": "x"}, "a.test"), internet.site()
    (tmp_path / "netrc").write_text("machine a.test login ada password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, proxy.url)
    assert run('fetch_url("http://a.test/")').value == "x"
    assert proxy.connections == 0 and "authorization" not in site.seen[0].headers


@pytest.mark.parametrize(
    "headers",
    [
        *({name: "x"} for name in ("Host", "Transfer-Encoding", "Content-Length", "Upgrade", "a b", "")),
        *({name: "x"} for name in ("X-HTTP-Method-Override", "X_Forwarded_Host", "Proxy-Authorization")),
        *({"X": value} for value in ("a\r\nHost: b", "a\n", "\0", "é")),
    ],
)
def test_a_header_cannot_redirect_or_split_a_request(internet, headers):
    assert "ValueError" in run(f'http_request("http://a.test/", headers={headers!r})').error
    assert internet.lookups == []


@pytest.mark.parametrize(
    "location",
    ["http://c.test/", "//c.test", "http://b.test@c.test/", "http://b.test\\.c.test/", "ftp://b.test/"],
)
def test_a_redirect_off_the_policy_is_not_even_looked_up(internet, location):
    internet.site({"/": redirect(location)}, "a.test")
    assert "PermissionError" in run('fetch_url("http://a.test/")').error
    assert internet.lookups == ["a.test"]


@pytest.mark.parametrize(
    "more",
    [
        '[[deny]]\nname = "no"\nhosts = ["b.test"]',
        '[[ask]]\nname = "no"\nalways = true\ntools = ["fetch_url"]\nhosts = ["b.test"]',
        'args.url.starts_with = ["http://a.test/"]',
    ],
)
def test_a_redirect_gets_round_no_deny_ask_or_condition(internet, more):
    internet.site({"/": redirect("http://b.test/")}, "a.test")
    other = internet.site({"/": "b"}, "b.test")
    assert "PermissionError" in run('fetch_url("http://a.test/")', allowing("*", more=more)).error
    assert other.connections == 0


def test_headers_and_bodies_stay_with_their_origin(internet):
    routes = {"/same": redirect("x/../away", 307), "/away": redirect("http://b.test/", 303)}
    first = internet.site(routes | {"/repeat": redirect("http://b.test/", 308)}, "a.test")
    second = internet.site({"/": "b"}, "b.test")
    send = 'http_request("http://a.test/{}", "POST", {{"X-Key": "k", "Accept": "a/b"}}, data="d").url'
    assert run(send.format("same")).value == "http://b.test/"
    assert [(s.method, s.body, s.headers["x-key"]) for s in first.seen] == [("POST", b"d", "k")] * 2
    assert "PermissionError" in run(send.format("repeat")).error
    (seen,) = second.seen
    assert (seen.method, seen.body, seen.headers["accept"]) == ("GET", b"", "a/b")
    assert not {"x-key", "content-type"} & seen.headers.keys()


def test_redirects_end(internet):
    site = internet.site({"/": redirect("/")}, "a.test")
    assert "more than 10 redirects" in run('fetch_url("http://a.test/")').error
    assert len(site.seen) == 11


@pytest.mark.parametrize(
    ("middle", "status"),
    [
        ("trusted = true\npublic = true", "done"),
        ("trusted = true", "denied"),
        ("public = true", "denied"),
        ('trusted = true\npublic = true\nclasses = ["pii"]', "denied"),
    ],
)
def test_a_result_has_the_labels_of_every_host_on_the_way(internet, middle, status):
    def publish(text: str) -> None: ...

    internet.site({"/": redirect("http://b.test/"), "/end": "x"}, "a.test")
    internet.site({"/": redirect("http://a.test/end")}, "b.test")
    more = (
        '[[allow]]\nname = "publish"\ntools = ["publish"]\n'
        '[[source]]\nhosts = ["a.test"]\ntrusted = true\npublic = true\n'
        f'[[source]]\nhosts = ["b.test"]\n{middle}'
    )
    policy = allowing("*", more=more)
    assert run('publish(fetch_url("http://a.test/"))', policy, tools=[publish]).status == status
    caught = 'try:\n    fetch_url("http://a.test/none")\nexcept OSError as e:\n    publish(str(e))'
    assert run(caught, policy, tools=[publish]).status == "denied"


def test_tls_checks_the_name_on_the_pinned_address(internet, monkeypatch, tmp_path):
    authority = Authority(tmp_path)
    tls = authority.server("a.test")
    secure = internet.site({"/": "safe", "/down": redirect("http://a.test/")}, "a.test", tls)
    plain = internet.site({"/up": redirect("https://a.test/", 308)}, "a.test")
    impostor = internet.site({"/": "x"}, "b.test", tls)
    assert "cannot be trusted" in run('fetch_url("https://a.test/")').error
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    assert "cannot be trusted" in run('fetch_url("https://b.test/")').error
    assert secure.seen == impostor.seen == []
    assert run('http_request("http://a.test/up", "POST", data="d").text').value == "safe"
    assert tls.asked == ["a.test", "b.test", "a.test"]
    assert "not encrypted" in run('fetch_url("https://a.test/down")').error
    assert plain.paths() == ["/up"]


def endless(pause, piece, started=None):
    def respond(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        try:
            while True:
                handler.wfile.write(piece)
                if started:
                    started.set()
                time.sleep(pause)
        finally:
            respond.ended.set()

    respond.ended = threading.Event()
    return respond


@pytest.mark.parametrize(
    ("route", "error"),
    [
        (lambda: endless(0, b"x" * 1_000_000), "larger than"),
        (lambda: answer(gzip.compress(b"x" * 3 * MAX_BODY_BYTES, 1), content_encoding="gzip"), "larger than"),
        (lambda: answer(gzip.compress(b"x" * 100)[:-9], content_encoding="gzip"), "cut short"),
        (lambda: answer(b"x", content_encoding="br"), "not asked for"),
        (lambda: answer(b"x", content_length=5, connection="close"), "no valid response"),
        (lambda: answer(b"x", x_long="y" * 200_000), "no valid response"),
        (lambda: answer(b"\x89PNG\0\0", kind="image/png"), "not text"),
    ],
)
def test_a_bad_response_is_an_error(internet, route, error):
    internet.site({"/": route()}, "a.test")
    assert error in run('fetch_url("http://a.test/")').error


def test_a_slow_drip_is_cut_off(internet, monkeypatch):
    monkeypatch.setattr(journey, "MAX_SECONDS", 0.5)
    internet.site({"/": endless(0.02, b"x")}, "a.test")
    assert "TimeoutError" in run('fetch_url("http://a.test/")').error


def test_cancelling_closes_the_connection(internet):
    started = threading.Event()
    route = endless(0.02, b"x", started)
    internet.site({"/": route}, "a.test")

    async def cancel():
        task = asyncio.create_task(arun_plan('fetch_url("http://a.test/")', policy=BOTH))
        assert await asyncio.to_thread(started.wait, 20)
        task.cancel()
        return await asyncio.to_thread(route.ended.wait, 20)

    assert asyncio.run(cancel())


def test_a_resumed_run_does_not_send_again(internet, tmp_path):
    site = internet.site({"/": "x"}, "a.test")
    policy = allowing("a.test", more='[[ask]]\nname = "check"\nalways = true\ntools = ["fetch_url"]')
    source = 'r = http_request("http://a.test/", "POST")\n[r.status, fetch_url("http://a.test/")]'
    paused = run(source, policy, state_dir=tmp_path)
    assert paused.status == "paused"
    assert resume_run(
        paused.run,
        answer="approve",
        pending_id=paused.pending.id,
        approver="ada",
        policy=policy,
        state_dir=tmp_path,
    ).value == [200, "x"]
    assert [seen.method for seen in site.seen] == ["POST", "GET"]


def test_a_retry_repeats_no_post_even_after_a_new_one(internet):
    site = internet.site({"/one": "", "/two": ""}, "a.test")
    one, two = (f'http_request("http://a.test/{path}", "POST")\n' for path in ("one", "two"))
    agent = create_deep_agent(policy=BOTH, model=ScriptedModel([one + "1 / 0", two + one]))
    asyncio.run(InMemoryRunner(agent).run_debug("Post both.", quiet=True))
    assert site.paths() == ["/one", "/two"]
