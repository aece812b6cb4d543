import re
from pathlib import Path


def run_examples(page: str) -> list[dict]:
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    ran = []
    for example in re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        ran.append({"__name__": "example"})
        exec(example, ran[-1])
    return ran


def test_the_examples_in_the_approvals_page_run():
    assert [names["paid"] for names in run_examples("approvals.md")] == [[5], [5]]


def test_the_example_in_the_ledger_page_runs():
    assert len(run_examples("ledger.md")) == 1
