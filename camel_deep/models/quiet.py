"""Keeps libraries from logging the requests and replies that they carry for us.

At DEBUG, ADK and the providers' SDKs log whole prompts, and the A2A SDK whole messages. A log has no
labels. What the same libraries log for the host's own calls is left alone.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LIBRARIES = ("google_adk", "google_genai", "anthropic", "openai", "LiteLLM", "a2a", "sse_starlette")
_ours = ContextVar("camel_deep_quiet", default=False)


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not _ours.get()


class _Loggers:
    seen = 0


@contextmanager
def quiet_logs() -> Iterator[None]:
    """Drop what the libraries loaded so far log in this context, and in the tasks that it starts."""
    known = logging.root.manager.loggerDict
    if _Loggers.seen != (count := len(known)):
        # A filter applies only to the logger that has it, and not to those below.
        for name, logger in list(known.items()):
            if name.startswith(_LIBRARIES) and isinstance(logger, logging.Logger):
                logger.addFilter(_is_not_ours)
        _Loggers.seen = count
    token = _ours.set(True)
    try:
        yield
    finally:
        _ours.reset(token)
