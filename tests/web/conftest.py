import pytest

from camel_deep.tools.browser.programs import find_chromium, find_server
from camel_deep.tools.web import addresses
from tests.components import missing
from tests.web.support import Internet


@pytest.fixture(autouse=True)
def internet(monkeypatch):
    """No test here can look up a real name, or dial anything but a site of its own."""
    internet = Internet()
    monkeypatch.setattr(addresses, "resolve", internet.resolve)
    monkeypatch.setattr(addresses, "dial", internet.dial)
    yield internet
    internet.close()


@pytest.fixture
def real_browser():
    try:
        find_chromium(), find_server()
    except FileNotFoundError as error:
        missing(str(error))
