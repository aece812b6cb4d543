import os
import shutil
import socket
import threading
from importlib.util import find_spec

import pytest

from tests.components import missing
from tests.mcp_servers.support import Site


@pytest.fixture(scope="session", autouse=True)
def mcp_package():
    if find_spec("mcp") is None:
        missing("the mcp package is missing: pip install 'camel-deep[mcp]'")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture(scope="session")
def filesystem_server():
    """The path of the reference server's program."""
    program = os.environ.get("MCP_FILESYSTEM_SERVER", "")
    if not (os.path.isfile(program) and shutil.which("node")):
        missing('the reference filesystem MCP server is missing: install Node, then eval "$(.ci/mcp)"')
    return program


@pytest.fixture(scope="session")
def shop_urls(mcp_package):
    """The SDK's server on loopback, by transport."""
    import uvicorn

    from tests.mcp_servers.shop import make_shop

    apps = {
        "http": (make_shop().streamable_http_app(), "/mcp"),
        "json": (make_shop().streamable_http_app(json_response=True), "/mcp"),
        "sse": (make_shop().sse_app(), "/sse"),
    }
    urls, running = {}, []
    for transport, (app, path) in apps.items():
        listener = socket.create_server(("127.0.0.1", 0))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        running.append((server, thread))
        urls[transport] = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
    yield urls
    for server, _ in running:
        server.should_exit = True
    for _, thread in running:
        thread.join(5)
