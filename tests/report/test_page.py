"""The page of a run, in real Chromium."""

import re
from pathlib import Path

import pytest

from camel_deep.audit.report.page import render
from camel_deep.text import printable
from tests.browser import find_chromium, launched
from tests.components import REQUIRED
from tests.models.loopback import Loopback
from tests.report.support import hostile_run, hostile_text, long_run, viewed

TAGS = (
    "a bdi blockquote body code dd details div dl dt footer g h1 h2 head header html i main meta p path "
    "pre rect section span style summary svg text title"
)
POLICY_TAG = r'<meta http-equiv="Content-Security-Policy"[^>]*>'


def saved(html: str, folder: Path) -> str:
    (folder / "page.html").write_text(html, encoding="utf-8")
    return (folder / "page.html").as_uri()


def test_hostile_text_stays_text_and_nothing_is_loaded(chromium, tmp_path):
    with Loopback() as bait:
        text = hostile_text(bait.url)
        run = viewed(hostile_run(text))
        assert [call.mark for call in run.calls] == [*["allowed"] * 4, "denied", "approved", "denied"]
        html = render(run)
        with launched(chromium) as browser:
            page, requests, complaints = browser.new_page(), [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", lambda message: complaints.append(message.text))
            # Escaping must hold by itself, so the second time it has no Content-Security-Policy to help.
            for version in (html, re.sub(POLICY_TAG, "", html)):
                page.goto(url := saved(version, tmp_path), wait_until="networkidle")
                elements = page.locator("*").evaluate_all(
                    "all => all.map(e => [e.localName, e.getAttribute('href')])"
                )
                assert {tag for tag, _ in elements} == set(TAGS.split())
                assert all(re.fullmatch(r"#call-\d+", link) for _, link in elements if link)
                everything = page.locator("html").text_content()
                assert printable(everything) == everything
                assert page.locator("blockquote").text_content() == printable(text)
                for part in (".facts", ".banner", ".line", ".brief", ".aside", ".label", ".answer", ".why"):
                    assert "</svg>" in "".join(page.locator(part).all_text_contents()), part
                assert "</title>" in page.locator(".flow").text_content()
                assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            assert (set(requests), complaints, bait.requests) == ({url}, [], [])

            # And the policy must hold by itself. With neither, the bait is taken, so this test can fail.
            broken = html.replace("<main>", f"<main>{text.replace('refresh', '')}")
            page.goto(saved(broken, tmp_path), wait_until="networkidle")
            assert bait.requests == []
            page.goto(saved(re.sub(POLICY_TAG, "", broken), tmp_path), wait_until="networkidle")
            assert {request.path for request in bait.requests} == {"/script", "/img", "/css"}


def test_a_long_run_is_a_short_page_in_light_and_dark(chromium, tmp_path):
    url = saved(render(viewed(long_run())), tmp_path)
    with launched(chromium) as browser:
        page, backgrounds = browser.new_page(viewport={"width": 1100, "height": 800}), set()
        page.goto(url)
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2
        assert page.evaluate("document.documentElement.scrollHeight") < 3000
        assert page.locator(".call").count() == 300
        assert page.get_by_text("Approved by ana").is_visible()
        assert page.locator(".call.denied .why").is_visible()

        assert not page.locator("#call-3").is_visible()
        page.locator('.calls a[href="#call-3"] .title').click()
        page.locator("#call-3").wait_for()
        assert "/inbox/001.txt" in page.locator("#call-3").inner_text()

        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("required", ["", "1"])
def test_a_missing_browser_skips_but_fails_in_ci(monkeypatch, tmp_path, required):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv(REQUIRED, required)
    with pytest.raises(BaseException, match="no chromium on PATH") as caught:
        find_chromium()
    assert caught.type is (pytest.fail.Exception if required else pytest.skip.Exception)
