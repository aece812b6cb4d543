"""`camel-deep doctor`: its options. The work is in `components`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from camel_deep.cli.exits import Exit
from camel_deep.cli.options import Commands, add_command

if TYPE_CHECKING:
    from camel_deep.cli.report import Report


def add_commands(commands: Commands) -> None:
    doctor = add_command(
        commands, "doctor", "say which components are here, and how to get the rest", _doctor
    )
    doctor.add_argument("--json", action="store_true", help="print one JSON object")


def _doctor(options: argparse.Namespace, report: Report) -> Exit:
    import json

    from camel_deep.cli.components import survey
    from camel_deep.text import printable

    found = survey()
    if options.json:
        report.out.write(json.dumps({"components": [each._asdict() for each in found]}) + "\n")
        return Exit.DONE
    for name, purpose, present, detail in found:
        report.out.write(f"{'ok' if present else 'missing':<9}{name:<16}{purpose}\n")
        report.out.write("".join(f"{'':25}{line}\n" for line in printable(detail).splitlines()))
    return Exit.DONE
