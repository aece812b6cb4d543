"""The specs `local` and `local:PATH.gguf`."""

from __future__ import annotations

import asyncio
import threading
import weakref
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from camel_deep.models.errors import ModelError
from camel_deep.models.local.prefixes import PrefixStore
from camel_deep.models.local.release import SMOLLM3
from camel_deep.models.local.server import Server
from camel_deep.models.provider import Endpoint, Progress, Prompt, Provider, require_extra
from camel_deep.state import cache_dir

if TYPE_CHECKING:
    from google.adk.models.base_llm import BaseLlm
    from google.genai.types import GenerateContentConfig

_NOTICE = f"Loading {SMOLLM3.title}. It is a small model: fine for simple tasks, but check its answers."
_REPLY_TOKENS = 1_024


class Local(Provider):
    """Every `Local` for one file shares one loaded model, until the last of them closes."""

    timeout = 1_800
    chunk_bytes = 12_000
    window = 7_000

    def __init__(self, spec: str, file: Path | None, progress: Progress) -> None:
        super().__init__(spec)
        self._cache = cache_dir()
        self._is_default = file is None
        self._file = file or SMOLLM3.path(self._cache)
        self._progress = progress
        self._prefixes = PrefixStore(self._cache / "prefixes", self._file)
        self._server: Server | None = None

    def check(self) -> None:
        require_extra(self.name, "local", "xllamacpp")
        if self._is_default:
            if not self._file.exists():
                require_extra(self.name, "local", "gguf", "huggingface_hub", "numpy")
            return
        try:
            with self._file.open("rb") as stream:
                magic = stream.read(4)
        except OSError as error:
            raise ModelError(
                f"The model file {self._file} cannot be read: {error.strerror}. Check the path after local:."
            ) from None
        if magic != b"GGUF":
            raise ModelError(f"{self._file} is not a GGUF file. Name a chat model in llama.cpp's format.")

    def endpoint(self) -> Endpoint:
        return Endpoint(self.name, "localhost")

    async def prepare(self) -> None:
        if self._server is None or not self._server.running:
            self.close()
            self.check()
            self._server = self._join()
        if self._server.address is None:
            try:
                await asyncio.to_thread(self._server.wait_until_ready, self._progress)
            except BaseException:
                self.close()  # Which also ends the waiting thread.
                raise

    def configure(self, config: GenerateContentConfig, prompt: Prompt) -> None:
        config.temperature = 0
        config.max_output_tokens = _REPLY_TOKENS
        config.response_json_schema = prompt.reply_schema

    @asynccontextmanager
    async def connect(self, prompt: Prompt) -> AsyncIterator[BaseLlm]:
        import httpx

        from camel_deep.models.local.llm import LlamaLlm

        server = self._server
        if server is None or server.address is None:
            raise ModelError("The local model was closed during a request.")
        # A proxy from the environment would be sent the key and the data.
        transport = httpx.AsyncHTTPTransport(
            verify=False, trust_env=False
        )  # Plain HTTP: load no certificates.
        headers = {"Authorization": f"Bearer {server.key}"}
        async with httpx.AsyncClient(
            base_url=server.address, headers=headers, transport=transport, trust_env=False, timeout=None
        ) as http:
            try:
                yield LlamaLlm(
                    model=self.name,
                    http=http,
                    role=prompt.role,
                    fixed_turns=prompt.fixed_turns,
                    prefixes=self._prefixes,
                    progress=self._progress,
                )
            except httpx.TransportError:
                raise ModelError(
                    "The local model stopped during a request. Check that about 4 GB of memory is free."
                ) from None

    def secrets(self) -> list[str]:
        return [self._server.key] if self._server else []

    def close(self) -> None:
        with _lock:
            server, self._server = self._server, None
            if server is not None and not any(other._server is server for other in _users):
                server.stop()

    def _join(self) -> Server:
        with _lock:
            _users.add(self)
            self._prefixes.loaded = None
            servers = (other._server for other in _users if other._file == self._file)
            self._server = next((server for server in servers if server and server.running), None) or Server(
                {
                    "file": str(self._file),
                    "cache": str(self._cache) if self._is_default else None,
                    "prefixes": self._prefixes.create(),
                    "notice": _NOTICE if self._is_default else f"Loading {self._file.name}",
                }
            )
            return self._server


_lock = threading.Lock()
_users: weakref.WeakSet[Local] = weakref.WeakSet()
