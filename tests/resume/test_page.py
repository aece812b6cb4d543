import re
from pathlib import Path


def test_the_example_in_the_approvals_page_runs():
    page = (Path(__file__).parents[2] / "docs" / "approvals.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    names = {"__name__": "example"}
    exec(example, names)
    assert names["paid"] == [5]
