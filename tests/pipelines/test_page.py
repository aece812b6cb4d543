"""The example in docs/pipelines.md. A scripted planner stands in for the default model."""

import re
from functools import partial
from pathlib import Path

import camel_deep
from camel_deep.testing import ScriptedModel
from tests.pipelines.steps import chat, endings

PAGE = (Path(__file__).parents[2] / "docs" / "pipelines.md").read_text()


def test_the_example_runs(tmp_path, monkeypatch):
    (tmp_path / "policy.toml").write_text('version = 1\nallow = [{ name = "a", tools = ["write_file"] }]')
    planner = ScriptedModel(
        ['"No."', '""', '"No, thank you."', "upstream", 'write_file("/reply.txt", upstream)']
    )
    made = partial(camel_deep.create_deep_agent, planner, state_dir=tmp_path / "state")
    monkeypatch.setattr(camel_deep, "create_deep_agent", made)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    steps = endings(chat(names["root_agent"]).say("Decline the offer."))
    assert steps == [(name, "done") for name in ("writer", "judge", "writer", "judge", "filer")]
