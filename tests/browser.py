"""Real Chromium, driven by Playwright. It can reach nothing but loopback."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from tests.components import missing

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def find_chromium() -> str:
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path
    missing("there is no chromium on PATH: install it, as with `apt-get install chromium`")


@contextmanager
def launched(path: str) -> Iterator:
    """Playwright runs an event loop on this thread, so `asyncio.run` fails until the block ends."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS, timeout=180_000)
        try:
            yield browser
        finally:
            browser.close()
