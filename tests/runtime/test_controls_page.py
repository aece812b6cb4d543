"""The examples in docs/controls.md do what the page says."""

import re
from pathlib import Path

from camel_deep import Policy
from camel_deep.labels import Label, Trust

PAGE = (Path(__file__).parents[2] / "docs" / "controls.md").read_text(encoding="utf-8")


def block(language, containing=""):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    (text,) = (text for text in blocks if containing in text)
    return text


def test_the_program_runs():
    exec(block("python"), {"__name__": "example"})


def test_the_policy_keeps_health_data_on_the_local_model():
    policy, notes = Policy.parse(block("toml", "[[model]]")), Label.make(Trust.UNTRUSTED, ["health"])
    assert policy._model_refusal(notes, "local", "localhost") is None
    assert policy._model_refusal(notes, "anthropic/claude", "api.anthropic.com") is not None
