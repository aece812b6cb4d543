"""Starts the researcher, the judge, the writer, the advisor and the page. Ctrl-C stops them all."""

import argparse
import asyncio
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import agents
import uvicorn
from web import create_page

from camel_deep import ModelError, PolicyError
from camel_deep.serve import ServiceLimits, create_app, create_token

HOST = "127.0.0.1"
LIMITS = ServiceLimits(shutdown_seconds=2)


def server_for(app: Any) -> uvicorn.Server:
    return uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2))


@contextmanager
def running(state: Path, port: int, **models: Any) -> Iterator[dict[str, str]]:
    """Give the address of each part. They share this process, so that the local model is loaded once."""
    with ExitStack() as stack:
        page = stack.enter_context(socket.create_server((HOST, port)))
        sockets = {
            name: stack.enter_context(socket.create_server((HOST, 0)))
            for name in (*agents.SPECIALISTS, "advisor")
        }
        sockets["page"] = page
        urls = {name: f"http://{HOST}:{each.getsockname()[1]}" for name, each in sockets.items()}
        servers: dict[str, uvicorn.Server] = {}
        for name in agents.SPECIALISTS:
            agent = agents.specialist(name, state_dir=state / name, **models)
            os.environ[f"BOOKSHELF_{name.upper()}_TOKEN"] = create_token("advisor", state_dir=state / name)
            servers[name] = server_for(create_app(agent, limits=LIMITS))
        delegates = {name: urls[name] for name in agents.SPECIALISTS}
        advisor = agents.advisor(delegates, state_dir=state / "advisor", **models)
        servers["advisor"] = server_for(create_app(advisor, limits=LIMITS))
        app = create_page(urls["advisor"], create_token("owner", state_dir=state / "advisor"))
        servers["page"] = server_for(app)

        async def serve() -> None:
            await asyncio.gather(*(server.serve([sockets[name]]) for name, server in servers.items()))

        thread = threading.Thread(target=asyncio.run, args=(serve(),))
        thread.start()
        try:
            yield urls
        finally:
            for server in servers.values():
                server.should_exit = True
            thread.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="as for camel-deep run (default: CAMEL_DEEP_MODEL, or else local)")
    parser.add_argument("--base-url", help="the address of your own model server")
    parser.add_argument(
        "--port", type=int, default=8400, help="the page's port, or 0 for any (default: 8400)"
    )
    parser.add_argument(
        "--state-dir", type=Path, help="keep the four journals here (default: a temporary folder)"
    )
    options, stop = parser.parse_args(), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    try:
        with ExitStack() as stack:
            state = options.state_dir or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            urls = stack.enter_context(
                running(state, options.port, model=options.model, base_url=options.base_url)
            )
            for name, url in urls.items():
                print(f"{name:<11}{url}")
            print(f"Open {urls['page']} in a browser. Ctrl-C stops everything.", flush=True)
            while not stop.wait(0.2):  # A signal that lands on another thread would not end a plain wait.
                pass
    except (ModelError, PolicyError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except (OSError, OverflowError) as error:
        print(f"error: {error}\nhelp: choose another --port or --state-dir", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
