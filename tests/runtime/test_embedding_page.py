"""The examples in docs/embedding.md run, and print what the page shows."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "embedding.md").read_text(encoding="utf-8")


def blocks(language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_examples_run_in_order_and_print_what_is_shown(capsys):
    assert blocks("python")
    exec("\n".join(blocks("python")), {"__name__": "example"})
    assert capsys.readouterr().out == "".join(blocks("text"))
