"""The manual names every key of a rule or a source, and its examples of links are links."""

import re
from pathlib import Path

from camel_deep.policy import parse, rules
from camel_deep.policy.links import has_link

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join((DOCS / f"{page}.md").read_text("utf-8") for page in ("policy", "controls", "ledger"))


def test_every_key_is_named():
    keys = {key for kind in rules._RULE_KEYS.values() for key in kind}
    keys.update(rules._VALUE_KEYS, rules._GRANTING_ARGUMENT_KEYS, parse._SOURCE_KEYS, parse._TOP_KEYS)
    code = " ".join(re.findall(r"(?s)```toml\n.*?```|`[^`\n]+`", MANUAL))
    assert keys - set(re.findall(r"\w+", code)) == set()


def test_each_example_of_a_link_counts_as_one():
    section = MANUAL.partition("### Links\n")[2].partition("\n## ")[0]
    examples = re.findall(r"`(.+?)`", section.partition("|---|")[2])
    assert len(examples) > 10
    assert [text for text in examples if not has_link(text)] == []
