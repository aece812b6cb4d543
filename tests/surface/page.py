"""What docs/api.md declares to be public."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "docs" / "api.md").read_text()


def _rows(heading):
    """Return the code spans in both cells of each row of the table under this heading."""
    table = TEXT.split(f"\n| {heading} |", 1)[1].split("\n\n")[0].splitlines()[2:]
    return [[re.findall(r"`([\w.]+)`", cell) for cell in row.split("|")[1:3]] for row in table]


NAMES = {"camel_deep": sorted(name for _, names in _rows("`camel_deep`") for name in names)}
NAMES |= {module: sorted(names) for (module,), names in _rows("Module")}
MEMBERS = {name: members for classes, members in _rows("Class") for name in classes}
"""For the classes that are public only in part."""
VARIABLES = sorted(name for names, _ in _rows("Environment variable") for name in names)
