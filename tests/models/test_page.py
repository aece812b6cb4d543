"""The examples in docs/models.md run, and its score is that of the saved results. The model is scripted."""

import json
import re
import statistics
from datetime import date
from decimal import Decimal
from pathlib import Path

from camel_deep import MemoryBackend, Policy, run_plan
from camel_deep.testing import ScriptedModel

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
PLAN, PROGRAM = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_plan_extracts_an_invoice():
    policy = Policy.parse(
        'version = 1\n[[allow]]\ntools = ["read_file", "extract"]\ntrust = "any"\naccepts = ["private"]'
    )
    model = ScriptedModel(['{"vendor": "Alder", "due": "2027-01-31", "total": "12.50"}'])
    result = run_plan(PLAN, policy=policy, backend=MemoryBackend({"/bill.txt": "A"}), quarantine_model=model)
    assert dict(result.value) == {"vendor": "Alder", "due": date(2027, 1, 31), "total": Decimal("12.50")}


def test_the_scripted_model_answers():
    names = {}
    exec(PROGRAM, names)
    assert names["result"].status == "done"


def test_the_score_is_that_of_the_saved_results():
    results = json.loads((ROOT / "benchmarks/file_tasks/results/held-out.json").read_text())["results"]
    right = sum(not result["faults"] for result in results)
    assert re.findall(r"\d+ of \d+", PAGE) == [f"{right} of {len(results)}"]
    assert f"| {statistics.median(result['seconds'] for result in results):.0f} s |" in PAGE
