"""Reads an SDK's exception: whether to try again, and what to tell the person."""

from __future__ import annotations

import math
import os
import random
import re
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime

from camel_deep.models.errors import InputTooLong, ModelDenied, ModelError
from camel_deep.models.provider import Provider
from camel_deep.text import printable

MAX_TRIES = 5
MAX_DELAY = 60
_MAX_QUOTE = 300
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context[ _]?(length|window|size)|(prompt|input) is too long|too many (input )?tokens"
    r"|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_GEMINI_DELAY = re.compile(r"""['"]retryDelay['"]: ['"](\d+(?:\.\d+)?)s['"]""")


def retry_delay(error: Exception, tries: int) -> float | None:
    """Seconds to wait before the next try, or None to give up."""
    if tries >= MAX_TRIES or not _is_busy(error):
        return None
    asked = _asked_delay(error)
    if asked is None:
        return 2.0 ** (tries - 1) * random.uniform(1, 1.25)
    return asked if asked <= MAX_DELAY else None


def explain(error: Exception, provider: Provider, tries: int, timeout: float) -> ModelError:
    model = f"The model {provider.name}"
    for link in _chain(error):
        if isinstance(link, ModelDenied):
            return ModelDenied(str(link))
    if _is_unreachable(error):
        return ModelError(f"{model} could not be reached. {provider.address_help()}")
    if _is_timeout(error):
        return ModelError(
            f"{model} did not reply within {timeout:g} s. "
            "Try again, or set CAMEL_DEEP_MODEL_TIMEOUT to more seconds."
        )
    status, text = _status(error), _message(error)
    # Gemini refuses a key with a 400. None of these quotes the provider, which echoes part of the key.
    if status in (401, 403) or (status == 400 and "API_KEY_INVALID" in str(error)):
        return ModelError(f"{model} refused the key (HTTP {status}). {provider.key_help()}")
    said = quote(text, provider)
    if status is None:
        return ModelError(f"{model} failed with {type(error).__name__}: {said}")
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(text)):
        return InputTooLong(
            f"{model} cannot read a request this long. Shorten it, or choose a model with a larger window. "
            f"It said: {said}"
        )
    if _is_busy(error):
        asked = _asked_delay(error)
        when = f"in {asked:.0f} s" if asked and asked > MAX_DELAY else "later"
        count = "1 try" if tries == 1 else f"{tries} tries"
        return ModelError(f"{model} is busy (HTTP {status}, {count}). Try again {when}. It said: {said}")
    if status < 400:
        return ModelError(f"{model} was redirected (HTTP {status}). Give its final address as the base URL.")
    if status == 404:
        return ModelError(f"{model} was not found. Check its name and the server's address. It said: {said}")
    return ModelError(f"{model} refused the request (HTTP {status}). It said: {said}")


def quote(text: str, provider: Provider) -> str:
    """A provider's words as one short, printable line with no key in it."""
    ambient = [value for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) >= 8]
    for secret in sorted(filter(None, [*provider.secrets(), *ambient]), key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    text = " ".join(text.split())
    return printable(text if len(text) <= _MAX_QUOTE else text[:_MAX_QUOTE] + "...")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _class_names(error: Exception) -> set[str]:
    # By name, since each SDK has its own classes and most of the SDKs are optional.
    return {kind.__name__ for link in _chain(error) for kind in type(link).__mro__}


def _is_unreachable(error: Exception) -> bool:
    names = {"ConnectError", "ConnectTimeout", "ClientConnectorError", "ConnectionRefusedError", "gaierror"}
    found = _class_names(error)
    return bool(names & found) or ("APIConnectionError" in found and not _is_timeout(error))


def _is_timeout(error: Exception) -> bool:
    return bool({"TimeoutError", "TimeoutException", "APITimeoutError"} & _class_names(error))


def _is_busy(error: Exception) -> bool:
    if _is_unreachable(error) or _is_timeout(error):
        return False  # litellm gives these a status of its own making.
    status = _status(error)
    return status is not None and (status == 429 or status >= 500)


def _status(error: Exception) -> int | None:
    for name in ("status_code", "code"):
        status = getattr(error, name, None)
        if isinstance(status, int) and 300 <= status <= 599:
            return status
    return None


def _message(error: Exception) -> str:
    body = getattr(error, "body", None)
    if isinstance(body, dict):
        inner = body.get("error", body)
        if isinstance(inner, dict) and isinstance(message := inner.get("message"), str):
            return message
    return str(getattr(error, "message", None) or error)


def _asked_delay(error: Exception) -> float | None:
    for link in _chain(error):
        headers = getattr(getattr(link, "response", None), "headers", None)
        if headers is not None and (value := headers.get("retry-after")):
            return _seconds(value)
    found = _GEMINI_DELAY.search(str(getattr(error, "details", "")))
    return float(found[1]) if found else None


def _seconds(retry_after: str) -> float | None:
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
