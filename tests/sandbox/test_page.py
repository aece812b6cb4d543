"""The example in docs/sandbox.md runs, and prints what the page shows."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "sandbox.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_example_prints_what_is_shown(bubblewrap, monkeypatch, capsys):
    monkeypatch.chdir(bubblewrap.root)
    exec("\n".join(blocks("python")), {"__name__": "example"})
    assert capsys.readouterr().out == "".join(blocks("text")) == Path("out/sorted.txt").read_text()
