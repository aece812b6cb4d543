"""Keeps every test away from the developer's own state, model cache and provider accounts."""

import os
import signal

import pytest

from tests.browser import find_chromium

PROVIDER_PREFIXES = (
    "ANTHROPIC_",
    "AZURE_",
    "CAMEL_DEEP_",
    "GEMINI_",
    "GOOGLE_",
    "LITELLM_",
    "OPENAI_",
    "OPENROUTER_",
)


# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory) -> None:
    for name in [name for name in os.environ if name.startswith(PROVIDER_PREFIXES)]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    # Not under tmp_path, which tests use as a workspace.
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CAMEL_DEEP_STATE_DIR", str(home / "state"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "xdg-state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("HF_HOME", str(home / "huggingface"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{home}/no-docker.sock")
    # Otherwise importing litellm fetches its price list.
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")


@pytest.fixture(scope="session")
def chromium() -> str:
    """The path of the browser. Without one the test skips, or in CI fails."""
    return find_chromium()
