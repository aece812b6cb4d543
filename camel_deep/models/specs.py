"""Turns a model's spec, such as `anthropic/NAME`, into a `Model`."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from camel_deep.models import hosted
from camel_deep.models.errors import ModelError
from camel_deep.models.model import Model
from camel_deep.models.provider import GivenLlm, Progress, Provider

if TYPE_CHECKING:
    from google.adk.models.base_llm import BaseLlm

_FORMS = "local, local:PATH.gguf, gemini-NAME, anthropic/NAME, openai/NAME or litellm/NAME"


def open_model(
    spec: str | BaseLlm | None = None, base_url: str | None = None, progress: Progress | None = None
) -> Model:
    """The model that `spec` names. Nothing is loaded, downloaded or sent until its first request.

    With no spec, CAMEL_DEEP_MODEL decides, and then the default is `local`. `progress` takes lines
    about slow steps, and may be called from another thread.
    """
    progress = progress or (lambda line: None)
    if spec is None:
        spec = os.environ.get("CAMEL_DEEP_MODEL", "").strip() or "local"
    provider = _parse(spec, base_url, progress) if isinstance(spec, str) else _given(spec, base_url)
    return Model(provider, _timeout(provider.timeout), progress)


def _parse(spec: str, base_url: str | None, progress: Progress) -> Provider:
    if spec == "local" or spec.startswith("local:"):
        from camel_deep.models.local.provider import Local

        if base_url is not None:
            raise ModelError("The local model takes no base URL. For your own server, use openai/NAME.")
        if spec == "local:":
            raise ModelError("The model local: names no file. Use local:PATH.gguf, or just local.")
        file = None if spec == "local" else Path(os.path.expanduser(spec.removeprefix("local:"))).absolute()
        return Local(spec, file, progress)
    if base_url is not None:
        _check_address(base_url)
    if spec.startswith("gemini-"):
        return hosted.Gemini(spec, spec, base_url)
    family, _, name = spec.partition("/")
    if name and family in hosted.FAMILIES:
        return hosted.FAMILIES[family](spec, name, base_url)
    raise ModelError(f"{spec!r} is not a model. Use {_FORMS}.")


def _given(llm: object, base_url: str | None) -> Provider:
    from google.adk.models.base_llm import BaseLlm

    if not isinstance(llm, BaseLlm):
        raise ModelError(f"A model is an ADK BaseLlm or one of {_FORMS}, not {type(llm).__name__}.")
    if base_url is not None:
        raise ModelError("A base URL cannot be applied to a BaseLlm. Set it on the BaseLlm itself.")
    return GivenLlm(llm)


def _check_address(base_url: str) -> None:
    try:
        parts = urlsplit(base_url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:  # Not quoted: it may hold a password.
        raise ModelError("The base URL is not an HTTP address. Write it like http://localhost:11434/v1.")


def _timeout(default: float) -> float:
    text = os.environ.get("CAMEL_DEEP_MODEL_TIMEOUT", "").strip()
    try:
        seconds = float(text or default)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ModelError(f"CAMEL_DEEP_MODEL_TIMEOUT is {text!r}. Set it to a positive number of seconds.")
    return seconds
