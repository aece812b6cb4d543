"""Models behind an HTTP API. Each SDK's own retries and timeouts are off: `Model` has both."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

from camel_deep.models.errors import ModelDenied, ModelError
from camel_deep.models.provider import Endpoint, Prompt, Provider, require_extra

if TYPE_CHECKING:
    from google.adk.models.base_llm import BaseLlm
    from google.genai.types import GenerateContentConfig

_REPLY_TOKENS = 16_000
_NO_KEY = "no-key-given"


class Hosted(Provider):
    extra: ClassVar[str | None] = None
    key_variables: ClassVar[tuple[str, ...]] = ()

    def __init__(self, spec: str, model: str, base_url: str | None) -> None:
        super().__init__(spec)
        self._model = model
        self._base_url = base_url

    def check(self) -> None:
        if self.extra:
            require_extra(self.name, self.extra, self.extra)
        key = self._key()
        if key is None and self._needs_key():
            raise ModelError(f"The model {self.name} needs a key. Set {self.key_variables[0]}.")
        # An HTTP library would refuse it too, but with the key in its message.
        if key is not None and not (key.isascii() and key.isprintable()):
            raise ModelError(f"The key for {self.name} holds a character that no key has. {self.key_help()}")

    def secrets(self) -> list[str]:
        return [self._key() or "", urlsplit(self._base_url or "").password or ""]

    def key_help(self) -> str:
        return f"Check {self._key_variable() or self.key_variables[0]}."

    def address_help(self) -> str:
        if self._base_url is None:
            return "Check the network and any proxy settings."
        parts = urlsplit(self._base_url)
        return f"Check that a server is running at {parts.scheme}://{parts.netloc.rpartition('@')[2]}."

    def endpoint(self) -> Endpoint:
        host = None
        with suppress(ValueError):
            host = urlsplit(self._address() or "").hostname
        return Endpoint(self.name, host)

    def _address(self) -> str | None:
        """The URL that the SDK is expected to use. `_held_to` stops a request if it uses another host."""
        return None

    def _held_to(self, host: str | None) -> dict[str, Any]:
        """Return the options of an HTTP client that gives a request to no other host."""
        if host is None:
            return {}

        async def check(request: Any) -> None:
            if host not in (request.url.host, request.url.raw_host.decode()):
                raise ModelDenied(
                    f"The model {self.name} was checked as being at {host}, but its request is for "
                    f"{request.url.host}, so it was not sent. Give its address as the base URL."
                )

        # A proxy would read plain HTTP. Through a tunnel it learns only the host.
        return {"follow_redirects": False, "mounts": {"http://": None}, "event_hooks": {"request": [check]}}

    def _needs_key(self) -> bool:
        return True

    def _key_variable(self) -> str | None:
        return next((name for name in self.key_variables if os.environ.get(name, "").strip()), None)

    def _key(self) -> str | None:
        variable = self._key_variable()
        return os.environ[variable].strip() if variable else None


class Gemini(Hosted):
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")

    def _needs_key(self) -> bool:
        return not self._uses_vertex()  # Which signs in with the machine's Google credentials.

    def _uses_vertex(self) -> bool:
        switches = ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE")
        return any(os.environ.get(name, "").lower() in ("1", "true") for name in switches)

    def _address(self) -> str:
        if not self._uses_vertex():
            usual = "https://generativelanguage.googleapis.com"
            return self._base_url or os.environ.get("GOOGLE_GEMINI_BASE_URL") or usual
        region = os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
        if region == "global" or self._key():
            service = "aiplatform"
        else:
            service = f"aiplatform.{region}.rep" if region in ("us", "eu") else f"{region}-aiplatform"
        return (
            self._base_url or os.environ.get("GOOGLE_VERTEX_BASE_URL") or f"https://{service}.googleapis.com"
        )

    def configure(self, config: GenerateContentConfig, prompt: Prompt) -> None:
        from google.genai import types

        config.automatic_function_calling = types.AutomaticFunctionCallingConfig(disable=True)
        if prompt.reply_schema is not None:
            config.response_mime_type = "application/json"
            config.response_json_schema = dict(prompt.reply_schema)

    @asynccontextmanager
    async def connect(self, prompt: Prompt) -> AsyncIterator[BaseLlm]:
        import httpx
        from google import genai
        from google.adk.models.google_llm import Gemini as GeminiLlm

        # Left to itself the SDK prefers aiohttp, and then retries whatever it is told.
        async with httpx.AsyncClient(timeout=None, **self._held_to(prompt.only_host)) as http:
            options = genai.types.HttpOptions(
                base_url=self._base_url,
                retry_options=genai.types.HttpRetryOptions(attempts=1),
                httpx_async_client=http,
            )
            with genai.Client(api_key=self._key(), http_options=options) as client:
                yield GeminiLlm(model=self._model, client=client)


class Anthropic(Hosted):
    key_variables = ("ANTHROPIC_API_KEY",)

    def _address(self) -> str:
        return self._base_url or os.environ.get("ANTHROPIC_BASE_URL", "https://api.anthropic.com")

    @asynccontextmanager
    async def connect(self, prompt: Prompt) -> AsyncIterator[BaseLlm]:
        from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient
        from google.adk.models.anthropic_llm import AnthropicLlm

        http = DefaultAsyncHttpxClient(**self._held_to(prompt.only_host))
        client = AsyncAnthropic(
            api_key=self._key(), base_url=self._base_url, max_retries=0, timeout=None, http_client=http
        )
        async with client:
            yield AnthropicLlm(model=self._model, client=client, max_tokens=_REPLY_TOKENS)


class OpenAI(Hosted):
    key_variables = ("OPENAI_API_KEY",)

    def __init__(self, spec: str, model: str, base_url: str | None) -> None:
        super().__init__(spec, model, base_url)
        if base_url is not None:
            # Ollama drops what does not fit its window and says nothing. This fits 4,096 tokens.
            self.chunk_bytes, self.window = 6_000, 8_000

    def _needs_key(self) -> bool:
        return self._base_url is None

    def _address(self) -> str:
        return self._base_url or os.environ.get("OPENAI_BASE_URL", "https://api.openai.com")

    @asynccontextmanager
    async def connect(self, prompt: Prompt) -> AsyncIterator[BaseLlm]:
        from google.adk.integrations.openai import OpenAILlm
        from openai import AsyncOpenAI, DefaultAsyncHttpxClient

        key = self._key() or _NO_KEY
        # vLLM refuses a reply limit that does not fit in the window beside the request.
        limit = _REPLY_TOKENS if self._base_url is None else 4_096
        http = DefaultAsyncHttpxClient(**self._held_to(prompt.only_host))
        client = AsyncOpenAI(
            api_key=key, base_url=self._base_url, max_retries=0, timeout=None, http_client=http
        )
        async with client:
            yield OpenAILlm(model=self._model, client=client, max_tokens=limit)


class LiteLlm(Hosted):
    """Its host is unknown, even with a base URL: litellm makes its own clients, and not all obey it."""

    extra = "litellm"
    chunk_bytes = 6_000  # It may lead to Ollama too.
    window = 8_000

    def check(self) -> None:
        super().check()
        if urlsplit(self._base_url or "").username:
            raise ModelError(f"The model {self.name} cannot take a base URL with a password. Use a key.")

    def _needs_key(self) -> bool:
        return False  # Only litellm knows which variable each of its providers reads.

    def key_help(self) -> str:
        return "Set the key variable that litellm documents for this provider."

    @asynccontextmanager
    async def connect(self, prompt: Prompt) -> AsyncIterator[BaseLlm]:
        # Unless told not to, litellm fetches these tables from GitHub and loads any .env file in reach.
        for table in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS"):
            os.environ.setdefault(f"LITELLM_LOCAL_{table}", "True")
        os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
        os.environ.setdefault("LITELLM_LOG", "ERROR")
        import litellm
        from google.adk.models.lite_llm import LiteLlm as AdkLiteLlm

        litellm.suppress_debug_info = True  # It prints to standard output, where the answer goes.
        address = {"api_base": self._base_url} if self._base_url else {}
        yield AdkLiteLlm(model=self._model, num_retries=0, max_retries=0, **address)


FAMILIES: dict[str, type[Hosted]] = {"anthropic": Anthropic, "openai": OpenAI, "litellm": LiteLlm}
