"""Starts Playwright MCP with Chromium, and makes the few calls that the browser tools need."""

from __future__ import annotations

import base64
import json
import os
import re
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from camel_deep.tools.base import Workbench
from camel_deep.tools.browser.config import BrowserConfig
from camel_deep.tools.browser.page import Node, PageElement
from camel_deep.tools.browser.programs import SERVER_VERSION, check_fixed, find_chromium, find_server
from camel_deep.tools.browser.proxy import NOWHERE, USER, Proxy
from camel_deep.tools.launch import fixed_path
from camel_deep.tools.mcp.client import Client, Reply, Stdio

ERROR_PAGE = "chrome-error:"

_START_SECONDS = 60
_CALL_SECONDS = 90
_MOST_DIALOGS = 10
_SETTLE_SECONDS = 0.25
_MOST_SETTLES = 20
_FLAGS = (
    # These would pass the proxy by: WebRTC, QUIC and look-ups of names.
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # Chromium calls these services whatever Playwright turns off. Autofill's describes each form.
    f"--autofill-server-url=https://{NOWHERE}/",
    f"--component-updater=url-source=https://{NOWHERE}/",
    f"--gaia-url=https://{NOWHERE}/",
)
_DIALOG_SCRIPT = "dialogs.cjs"
# The server holds a dialog open, and meanwhile reports a navigation as done without making it. So each
# is answered at once: no to what it asks, but yes to leaving, or a page could keep the browser.
_ANSWER_DIALOGS = """
const note = kind => require("fs").writeFileSync(`${__dirname}/dismissed/${kind}`, "");
exports.default = ({page}) => {
    page.removeAllListeners("dialog");
    page.removeAllListeners("filechooser");
    page.on("filechooser", () => note("chooser"));
    page.on("dialog", dialog => {
        const leaving = dialog.type() === "beforeunload";
        if (!leaving) note("dialog");
        (leaving ? dialog.accept() : dialog.dismiss()).catch(() => {});
    });
};
"""
_NOTICES = {"dialog": "a dialog was dismissed", "chooser": "a request for a file was dismissed"}
_FOR_A_WINDOW = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR")
_TAB = re.compile(r"- [0-9]+:(?P<current> \(current\))? \[(?P<rest>.*)\)(?: \[crashed\])?", re.DOTALL)
_BEFORE_URL = re.compile(r"\]\((?=[a-z][a-z-]*:)")


class Tab(NamedTuple):
    """The tab in front."""

    title: str
    url: str
    among: int
    """How many tabs are open."""


class Failed(RuntimeError):
    """The browser could not do a step. The text may come from the page."""


class Driver:
    """One Chromium with a throwaway profile, which can reach only the proxy."""

    def __init__(self, config: BrowserConfig, proxy: Proxy, bench: Workbench) -> None:
        server, chromium = find_server(config.server_path), find_chromium(config.executable_path)
        check_fixed(bench, server)
        check_fixed(bench, chromium)
        with ExitStack() as stack:
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="cd-", ignore_cleanup_errors=True)
            )
            # In a file of a private folder, since other users can read a command line.
            settings = Path(folder, "settings.json")
            settings.write_text(json.dumps(_settings(config, chromium, proxy, folder)))
            Path(folder, _DIALOG_SCRIPT).write_text(_ANSWER_DIALOGS)
            self._dismissed = Path(folder, "dismissed")
            self._dismissed.mkdir()
            kept = ("LANG", "TZ", *(() if config.headless else _FOR_A_WINDOW))
            env = {name: os.environ[name] for name in kept if name in os.environ}
            env["PATH"] = fixed_path(bench, os.get_exec_path())
            stdio = Stdio(
                [server, "--config", str(settings)], env | {"HOME": folder, "TMPDIR": folder}, folder
            )
            client = Client(stdio, timeout=_START_SECONDS, check_cancelled=bench.check_cancelled)
            self._client = stack.enter_context(client)
            self.close = stack.pop_all().close

    def do(self, tool: str, **arguments: Any) -> dict[str, Any]:
        """Call one of the server's tools. Raises `Failed`, or `McpError` if the server is lost."""
        return _fields(self._call(tool, arguments))

    def do_on(self, tool: str, element: PageElement, **arguments: Any) -> None:
        """Act on an element of the last snapshot."""
        self.do(tool, target=selector(element), **arguments)

    def go(self, tool: str, **arguments: Any) -> None:
        """Navigate. After a failure, wait for Chromium's error page, which would cut the next one short."""
        try:
            self.do(tool, **arguments)
        except Failed as failure:
            if "net::ERR_" in str(failure) and "ERR_ABORTED" not in str(failure):
                for _ in range(_MOST_SETTLES):
                    time.sleep(_SETTLE_SECONDS)
                    if ERROR_PAGE in self.do("browser_tabs", action="list").get("result", ""):
                        break
            raise

    def tree(self) -> list[Node]:
        """Take a snapshot."""
        tree = self.do("browser_snapshot").get("snapshot", [])
        if not isinstance(tree, list):
            raise Failed("this release of Playwright MCP gives no structured snapshot: use " + SERVER_VERSION)
        return tree

    def tab(self) -> Tab:
        """Say what is open, without taking a snapshot."""
        lines = self.do("browser_tabs", action="list").get("result", "").split("\n")
        current = [tab for tab in map(_TAB.fullmatch, lines) if tab and tab["current"]]
        # The page writes both title and URL, so either could imitate the mark between them.
        parts = _BEFORE_URL.split(current[0]["rest"]) if len(current) == 1 else []
        if len(parts) != 2:
            raise Failed("the page has closed, or its title hides which address it has")
        return Tab(parts[0], parts[1], len(lines))

    def screenshot(self, full_page: bool) -> bytes:
        """Return a PNG."""
        reply = self._call("browser_take_screenshot", {"type": "png", "fullPage": full_page})
        return base64.b64decode(next(block["data"] for block in reply.content if block["type"] == "image"))

    def take_notices(self) -> list[str]:
        """Say what was dismissed since the last time."""
        kinds = [kind for kind in _NOTICES if (self._dismissed / kind).exists()]
        for kind in kinds:
            (self._dismissed / kind).unlink()
        return [_NOTICES[kind] for kind in kinds]

    def _call(self, tool: str, arguments: dict[str, Any]) -> Reply:
        for _ in range(_MOST_DIALOGS):
            # As JSON, in which a page's text cannot pass for the server's own.
            reply = self._client.call(tool, arguments | {"_meta": {"json": True}}, timeout=_CALL_SECONDS)
            if not reply.is_error:
                return reply
            error = str(_fields(reply).get("error", reply.text)).removeprefix("Error: ")
            if error != f'Tool "{tool}" does not handle the modal state.':
                raise Failed(error.partition("\n")[0].replace("browserBackend.callTool: ", ""))
            self._dismiss()
        raise Failed("the page keeps opening dialogs")

    def _dismiss(self) -> None:
        """A new tab can open a dialog before the script that answers them has been loaded for it."""
        if not self._client.call("browser_handle_dialog", {"accept": False}, timeout=_CALL_SECONDS).is_error:
            (self._dismissed / "dialog").touch()
        elif not self._client.call("browser_file_upload", {}, timeout=_CALL_SECONDS).is_error:
            (self._dismissed / "chooser").touch()


def selector(element: PageElement) -> str:
    """Name the very node. Given a bare ref, the server would take a look-alike on a page loaded since."""
    return f"aria-ref={element.ref}"


def _fields(reply: Reply) -> dict[str, Any]:
    try:
        fields = json.loads(reply.text)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def _settings(config: BrowserConfig, chromium: str, proxy: Proxy, folder: str) -> dict[str, Any]:
    context: dict[str, Any] = {
        "viewport": dict(zip(("width", "height"), config.viewport, strict=True)),
        "acceptDownloads": False,
        "serviceWorkers": "block",
    }
    if config.storage_state is not None:
        context["storageState"] = os.path.abspath(config.storage_state)
    launch = {
        "executablePath": chromium,
        "headless": config.headless,
        "chromiumSandbox": os.geteuid() != 0,  # Chromium's sandbox refuses to start as root.
        "proxy": {
            "server": f"http://127.0.0.1:{proxy.port}",
            "bypass": "<-loopback>",
            "username": USER,
            "password": proxy.password,
        },
        "args": _FLAGS,
    }
    return {
        "browser": {
            "browserName": "chromium",
            "isolated": True,
            "initPage": [os.path.join(folder, _DIALOG_SCRIPT)],
            "launchOptions": launch,
            "contextOptions": context,
        },
        "outputDir": os.path.join(folder, "output"),
        "outputMaxSize": 50_000_000,
        "console": {"level": "error"},
        "timeouts": {"action": 10_000, "navigation": 30_000, "settle": 250, "idle": 0},
        "snapshot": {"mode": "none"},
        "codegen": "none",
        "webmcp": False,
        "ignoreRoots": True,
    }
