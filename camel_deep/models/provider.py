"""What a `Model` needs from the service behind it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from camel_deep.models.errors import ModelError

if TYPE_CHECKING:
    from google.adk.models.base_llm import BaseLlm
    from google.genai.types import GenerateContentConfig

Role = Literal["planner", "quarantine"]
Progress = Callable[[str], None]
"""Takes one line about a slow step. The line never quotes data."""


class Turn(NamedTuple):
    speaker: Literal["user", "model"]
    text: str


class Endpoint(NamedTuple):
    """A model as a `[[model]]` rule sees it."""

    name: str
    host: str | None
    """Where its requests go. None if that cannot be known."""


@dataclass(frozen=True)
class Prompt:
    """All that a model reads for one reply."""

    role: Role
    system: str
    turns: Sequence[Turn]
    reply_schema: Mapping[str, Any] | None = None
    """The JSON Schema that the reply should follow."""
    fixed_turns: int = 0
    """How many of the first turns are the same for every task."""
    only_host: str | None = None
    """If set, no other host may get the request, by a redirect, a proxy or a changed setting."""


class Provider(ABC):
    """Makes the `BaseLlm` for a request. Constructing one does no work."""

    timeout: float = 300
    """Seconds that one request may take."""
    chunk_bytes: int = 200_000
    """How much data `extract` tries in one request. It splits further if the model refuses."""

    window: int = 100_000
    """How many tokens a planner's request may have. It errs low."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def check(self) -> None:
        """Raise `ModelError` for a missing key, package or file. Uses no network."""

    @abstractmethod
    def connect(self, prompt: Prompt) -> AbstractAsyncContextManager[BaseLlm]:
        """The model for one request. Clients are not kept, since each belongs to one event loop."""

    def endpoint(self) -> Endpoint:
        """Name a host only if `connect` holds requests to it."""
        return Endpoint(self.name, None)

    async def prepare(self) -> None:
        """Do the slow set-up that `timeout` should not count."""
        self.check()

    def configure(self, config: GenerateContentConfig, prompt: Prompt) -> None:
        """Add what this provider needs to a request."""
        if prompt.reply_schema is not None:
            config.response_mime_type = "application/json"
            if _is_closed(prompt.reply_schema):
                config.response_schema = dict(prompt.reply_schema)

    def secrets(self) -> list[str]:
        """Text to remove from error messages."""
        return []

    def key_help(self) -> str:
        return "Check its key."

    def address_help(self) -> str:
        return "Check the network and the server's address."

    def close(self) -> None:
        """Release what `prepare` took. A later request prepares again."""
        return


class GivenLlm(Provider):
    """A `BaseLlm` that the host program made, and whose clients it owns."""

    def __init__(self, llm: BaseLlm) -> None:
        super().__init__(llm.model)
        self._llm = llm

    def check(self) -> None:
        return

    def connect(self, prompt: Prompt) -> AbstractAsyncContextManager[BaseLlm]:
        return nullcontext(self._llm)

    def endpoint(self) -> Endpoint:
        # It may send its requests anywhere, so it cannot go by the name of the model that sends none.
        poses_as_local = self.name.partition(":")[0] == "local"
        return Endpoint(f"adk/{self.name}" if poses_as_local else self.name, None)

    def secrets(self) -> list[str]:
        holders = (self._llm, getattr(self._llm, "client", None))
        keys = (getattr(holder, "api_key", None) for holder in holders)
        return [key for key in keys if isinstance(key, str)]


def require_extra(name: str, extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise ModelError(
                f"The model {name} needs the package {module}, which is not installed. "
                f"Install it with: pip install 'camel-deep[{extra}]'"
            )


def _is_closed(schema: Any) -> bool:
    """Whether every key and type is spelled out. The providers' strict modes take nothing else."""
    if "anyOf" in schema:
        inner = list(schema["anyOf"])
    elif schema.get("type") == "object" and "properties" in schema:
        inner = list(schema["properties"].values())
    elif schema.get("type") == "array" and "items" in schema:
        inner = [schema["items"]]
    else:
        return "$ref" in schema or schema.get("type") not in (None, "object", "array")
    return all(map(_is_closed, [*inner, *schema.get("$defs", {}).values()]))
