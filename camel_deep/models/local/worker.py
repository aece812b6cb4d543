"""The child process: installs the model if need be, then serves it.

It reads one line of JSON settings, and writes lines of `progress`, `error` or `address`. It exits when
its standard input closes, so it cannot outlive the program that started it.
"""

from __future__ import annotations

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from camel_deep.models.errors import ModelError
from camel_deep.models.local.release import SMOLLM3

WINDOW = 8_192
"""Tokens in each slot."""
SLOTS = {"planner": 0, "quarantine": 1}


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # llama.cpp writes to both.

    def tell(**message: str) -> None:
        print(json.dumps(message), file=channel, flush=True)

    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    try:
        file = Path(settings["file"])
        if settings["cache"] and (not file.exists() or file.with_suffix(".download").exists()):
            from camel_deep.models.local.install import install

            install(SMOLLM3, Path(settings["cache"]), lambda line: tell(progress=line))
        tell(progress=settings["notice"])
        server = _serve(file, settings["key"], settings["prefixes"])
    except ModelError as error:
        tell(error=str(error))
        return
    tell(address=server.listening_address)
    watcher.join()


def _exit_with_parent() -> None:
    while os.read(0, 1024):
        pass
    os._exit(0)


def _serve(file: Path, key: str, prefixes: str | None) -> Any:
    import psutil
    import xllamacpp  # type: ignore[import-untyped]

    options = xllamacpp.CommonParams()
    options.model.path = str(file)
    options.hostnames = ["127.0.0.1"]
    options.port = 0
    options.api_keys = [key]
    options.ui = False
    options.endpoint_slots = False
    options.offline = True
    options.verbosity = 1  # Errors only.
    options.warmup = False
    options.n_parallel = len(SLOTS)
    options.n_ctx = WINDOW * len(SLOTS)
    # Nothing that the quarantined model read may reach the planner's slot.
    options.kv_unified = False
    options.cache_ram_mib = 0
    options.cache_idle_slots = False
    options.ctx_shift = False  # It would drop the start of a long request.
    if prefixes:
        options.slot_save_path = prefixes + os.sep
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(psutil.cpu_count(logical=False) or allowed, allowed, 16)
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = threads
    return xllamacpp.Server(options)
