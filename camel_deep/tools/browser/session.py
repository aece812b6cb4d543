"""One agent's browser in one run. It is a store with one label, which only grows."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection
from typing import Any

from camel_deep.labels import CLEAN, Label, Part, join
from camel_deep.plan.host import HostError
from camel_deep.policy import Request
from camel_deep.policy.match import whole_label
from camel_deep.tools.base import CannotWiden, Refusal, ToolRun, Workbench
from camel_deep.tools.browser.config import BrowserConfig
from camel_deep.tools.browser.driver import ERROR_PAGE, Driver, Failed, Tab
from camel_deep.tools.browser.page import Page, PageElement, elements_of, find, page_of
from camel_deep.tools.browser.proxy import Proxy
from camel_deep.tools.browser.reach import Reach, carrying, secrecy
from camel_deep.tools.mcp.client import McpError
from camel_deep.tools.web.declare import check_url
from camel_deep.tools.web.urls import Url, parse_url

NAVIGATE = "browser_navigate"

_NO_PAGE = (
    f"no page is open.\nhelp: call {NAVIGATE} first. "
    "A run that is resumed has lost its page; to keep the page, answer while the run waits"
)
_ASTRAY = (
    "an earlier plan made the last step already, so it was not repeated, and the browser is on another "
    f'page or on none.\nhelp: to load a page again, give {NAVIGATE} its URL with a new fragment, such as "#2"'
)
_TAKEN = (
    "another task of this agent opened the page, and parallel tasks share its one browser.\n"
    f"help: call {NAVIGATE} first, run the tasks one after the other, or give them to different agents"
)
_AS_THE_PROXY_REFUSES = ("net::ERR_EMPTY_RESPONSE", "net::ERR_CONNECTION_", "net::ERR_FAILED")


class Session:
    """Nothing starts until the first call runs."""

    def __init__(self, bench: Workbench, config: BrowserConfig) -> None:
        self._bench = bench
        self._config = config
        self._proxy: Proxy | None = None
        self._driver: Driver | None = None
        self._navigation: Request | None = None
        self._site: Url | None = None
        """Where the browser was when it was last looked at. Calls are decided for this host."""
        self._left_at: str | None = None
        """The URL of the page that the last write gave."""
        self._astray = False
        """Whether a retry has since been given the record of another page."""
        self._opener: threading.Thread | None = None
        """Whose page it is. Each parallel task has a thread of its own."""
        self._failures: dict[str, OSError] = {}
        self.held: Label = CLEAN
        """All that was sent to the browser, and all the hosts that it has heard from."""

    # What the gate asks

    def widen(self, request: Request, line: int) -> Request:
        """Add what the browser holds, and the open page's host."""
        if request.tool.name == NAVIGATE:
            # Cookies and history go along, but no page has a say in where to.
            return carrying(request, secrecy(self.held))
        if self._astray or self._site is None or self._opener is not threading.current_thread():
            why = _ASTRAY if self._astray else _NO_PAGE if self._site is None else _TAKEN
            text = f"{request.tool.name} is denied: {why}"
            raise CannotWiden(Refusal(text, text, join(self.held.selected, request.conditions)))
        return carrying(request, self.held.selected)._replace(hosts=(self._site.host,))

    def precheck(self, run: ToolRun) -> Refusal | None:
        """A call that did not happen is information too, so the label must cover its conditions already."""
        if self.held.covers(run.conditions):
            return check_url(run) if "url" in run.arguments else None
        text = (
            f"{run.request.tool.name} is denied: whether it is called depends on data that the browser's "
            "label does not cover, and later pages could tell.\nhelp: call it outside that branch or loop; "
            'or give those classes to a [[source]] for "browser_*", '
            f"and accept them in each rule for {NAVIGATE}"
        )
        return Refusal(text, text, whole_label(run.request))

    def repeated(self, request: Request, page: Any) -> None:
        """A retry has been given a recorded page, so its plan takes that one to be open."""
        # Other conditions must not show in whether a later call is denied.
        if self.held.covers(request.conditions):
            self.held = join(self.held, whole_label(request))
            self._astray = self._left_at is None or getattr(page, "url", None) != self._left_at
            self._opener = threading.current_thread()

    def perform(self, action: Callable[..., Any], run: ToolRun) -> Part:
        """Run one tool. The proxy narrows before any of the call's data reaches the browser."""
        request = run.request
        self.held = join(self.held, whole_label(request))
        if request.tool.name == NAVIGATE:
            self._navigation, self._left_at, self._astray = request, None, False
            self._opener = threading.current_thread()
        try:
            self._proxy = self._proxy or Proxy()
            self._narrow(request)
            self._proxy.take_failures()
            self._failures = {}
            value = action(self, **run.arguments)
            if request.tool.effect == "read":
                self._check_readable(request)
            else:
                self._left_at = value.url
        except Exception as error:
            label = self._absorb(run)
            raise HostError(self._explained(error), label) from None
        return Part(value, self._absorb(run))

    def close(self) -> None:
        """End the browser. The proxy goes first, so that a closing page sends nothing."""
        proxy, driver = self._proxy, self._driver
        self._proxy = self._driver = self._site = self._left_at = None
        try:
            if proxy is not None:
                proxy.close()
        finally:
            if driver is not None:
                driver.close()

    # What the tools use

    @property
    def driver(self) -> Driver:
        assert self._proxy is not None
        if self._driver is None:
            self._driver = Driver(self._config, self._proxy, self._bench)
        return self._driver

    def page(self) -> Page:
        """Read the page, wherever it now is."""
        tree = self.driver.tree()
        tab = self.look()
        notices = self.driver.take_notices()
        return page_of(tab.url, tab.title, tree, notices + list(map(str, self._failed_requests().values())))

    def look(self) -> Tab:
        """Note where the browser is. Raises if that is no web page."""
        tab = self.driver.tab()
        if tab.url.startswith(ERROR_PAGE):
            raise Failed("net::ERR_FAILED: the page could not be loaded")
        try:
            self._site = parse_url("/".join(tab.url.split("/", 3)[:3]))
        except ValueError:
            raise Failed("the browser is not on an http or https page: navigate to one") from None
        return tab

    def element(self, target: str, roles: Collection[str] | None = None) -> tuple[PageElement, Tab]:
        """Find an element of a page from the site that the call was decided for."""
        # In this order: the address that is checked is then no older than the document that is acted on.
        tree = self.driver.tree()
        decided, tab = self._site, self.look()
        if self._site != decided:
            raise PermissionError(f"the page has moved to another site since the call was decided: {tab.url}")
        return find(elements_of(tab.url, tree), target, roles), tab

    def _check_readable(self, request: Request) -> None:
        """A page may move by itself. It is read where it is if this call could have named that host."""
        assert self._site is not None
        if not self._bench.policy._reaches(request, self._site.host):
            raise PermissionError(f"the page has moved to {self._site.origin}, which this call may not read")

    def _narrow(self, request: Request) -> None:
        assert self._proxy is not None and self._navigation is not None
        permitted = request.hosts if whole_label(request).covers(secrecy(self.held)) else ()
        self._proxy.restrict(Reach(self._bench.policy, self._navigation, self.held, permitted))

    def _absorb(self, run: ToolRun) -> Label:
        """Any host that the browser has heard from may have had a part in what it shows."""
        heard = self._proxy.hosts() if self._proxy is not None else ()
        hosts = tuple(dict.fromkeys(run.request.hosts + heard))
        # The proxy admitted each as a navigation, so the sources for that tool apply however it was reached.
        for request in filter(None, (run.request, self._navigation)):
            label = run.policy._label_error(request._replace(hosts=hosts), run.line, run.call)
            self.held = join(self.held, label).untrusted
        if self._proxy is not None:
            self._narrow(run.request)
        return self.held

    def _failed_requests(self) -> dict[str, OSError]:
        if self._proxy is not None:
            self._failures |= self._proxy.take_failures()
        return self._failures

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, McpError):
            self.close()
            return ConnectionError(f"the browser has stopped, and its page is lost: {error}")
        if not isinstance(error, Failed):
            return error
        text = str(error)
        if any(code in text for code in _AS_THE_PROXY_REFUSES) and self._failed_requests():
            return next(reversed(self._failures.values()))
        if "net::ERR_" in text:
            return ConnectionError(text)
        if "aria-ref" in text:
            return LookupError("the page changed before the element could be used")
        if text.startswith("TimeoutError: "):
            return TimeoutError(text.removeprefix("TimeoutError: "))
        return RuntimeError(text)
