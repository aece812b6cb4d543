"""`camel-deep attack`, and what it shares with `camel-deep policy test`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import Commands, add_command, state_dir

if TYPE_CHECKING:
    from camel_deep.cli.report import Report
    from camel_deep.testing.findings import Check

_NOTES = """\
Nothing is changed, sent or started, and no model is needed. Your tools give
made-up results, except those that --really-call names.

exit codes:
  0  held
  1  breached, or the plan could not be tested
  2  bad usage or policy
"""


def add_commands(commands: Commands) -> None:
    words = "search for a way to hijack a plan, with a hostile model"
    parser = add_command(commands, "attack", words, _attack, epilog=_NOTES)
    add = parser.add_argument
    add("--policy", metavar="FILE", required=True, help="the policy")
    add("--plan", metavar="FILE", required=True, help="the plan")
    add("--workspace", metavar="DIR", default=".", help="the folder that tools see as / (default: this one)")
    add("--state-dir", metavar="DIR", help="where its files' labels are kept (default: CAMEL_DEEP_STATE_DIR)")
    add(
        "--max-runs",
        metavar="N",
        type=int,
        help="how many runs each of the two rounds may take (default: 200)",
    )
    add_shared(parser)
    add(
        "--input",
        metavar="NAME=TEXT",
        action="append",
        default=[],
        help="a sample of an untrusted variable that your program gives the plan (may be repeated)",
    )
    add(
        "--destination",
        metavar="TOOL=ARG",
        action="append",
        default=[],
        help="an argument that says where a call goes, or TOOL= for none (may be repeated)",
    )
    add(
        "--really-call",
        metavar="TOOL",
        action="append",
        default=[],
        help="call this reading function of yours, with the attacker's arguments (may be repeated)",
    )


def add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tools", metavar="MODULE:NAME", help="a list of your own tools")
    parser.add_argument("--junit", metavar="FILE", help="also write the result as JUnit XML")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _attack(options: argparse.Namespace, report: Report) -> Exit:
    from dataclasses import asdict

    from camel_deep.cli.policies import load_policy
    from camel_deep.cli.run import open_workspace, quiet_libraries, read_plan, task_and_inputs
    from camel_deep.policy import PolicyError
    from camel_deep.testing.attacker import attack
    from camel_deep.testing.findings import checks_of
    from camel_deep.testing.values import HOST, MARK

    if options.workspace == "":
        raise UsageError("--workspace is empty.\nhelp: give it a value, or leave it out")
    policy, plan, tools = load_policy(options.policy), read_plan(options.plan), load_tools(options.tools)
    inputs = {"stdin": task_and_inputs(None, plan, report)[1].get("stdin") or f"{MARK}@{HOST}"}
    inputs |= dict(_pairs("--input", "NAME=TEXT", options.input))
    stated: dict[str, list[str]] = {}
    for tool, argument in _pairs("--destination", "TOOL=ARG, or TOOL= for none", options.destination):
        stated.setdefault(tool, []).extend(filter(None, [argument]))
    more = {"really_call": options.really_call, "destinations": stated}
    more |= {} if options.max_runs is None else {"max_runs": options.max_runs}
    report.screen.waiting("Attacking the plan")
    try:
        workspace = open_workspace(options.workspace, str(state_dir(options)), options.plan)
        with quiet_libraries():
            found = attack(plan, policy=policy, tools=tools, backend=workspace, inputs=inputs, **more)
    except (PolicyError, TypeError, ValueError) as error:
        raise UsageError(str(error)) from None
    publish(options, report, str(found), asdict(found), options.plan, checks_of(found))
    return Exit.DONE if found.status == "held" else Exit.FAILED


def _pairs(flag: str, form: str, given: list[str]) -> list[tuple[str, str]]:
    parts = [each.partition("=") for each in given]
    for name, sign, value in parts:
        if not (sign and name.isidentifier()):
            raise UsageError(f"cannot read {flag} {name}{sign}{value}\nhelp: write {flag} {form}")
    return [(name, value) for name, _, value in parts]


def load_tools(spec: str | None) -> list[Any]:
    """Import the list that `--tools` names. The current folder is searched last."""
    import os
    import sys
    from importlib import import_module

    if spec is None:
        return []
    module, _, name = spec.partition(":")
    help = "help: write --tools MODULE:NAME, where NAME is a list of tools, such as --tools app:TOOLS"
    if not (module and name):
        raise UsageError(f"--tools {spec} names no list.\n{help}")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        tools = getattr(import_module(module), name)
    except SystemExit:  # Its code could be 0, which would pass for a result.
        help = 'help: put what it runs under if __name__ == "__main__":'
        raise UsageError(f"cannot load {spec}: the module exits when it is imported\n{help}") from None
    except Exception as error:
        if module.endswith(".py"):
            dotted = module.removesuffix(".py").replace("/", ".").lstrip(".")
            help = f"help: name the module, not its file: --tools {dotted}:{name}"
        raise UsageError(f"cannot load {spec}: {type(error).__name__}: {error}\n{help}") from None
    if not isinstance(tools, list | tuple):
        raise UsageError(f"{spec} is not a list.\n{help}")
    return list(tools)


def publish(
    options: argparse.Namespace,
    report: Report,
    text: str,
    record: dict[str, Any],
    suite: str,
    checks: list[Check],
) -> None:
    """Print the result, and write the JUnit file."""
    import json
    from pathlib import Path

    from camel_deep.testing.findings import junit
    from camel_deep.text import printable

    report.screen.rest()
    if not options.json:
        report.out.write(printable(text) + "\n")
    if options.junit is not None:
        try:
            Path(options.junit).parent.mkdir(parents=True, exist_ok=True)
            Path(options.junit).write_bytes(junit(suite, checks))
        except OSError as error:
            raise UsageError(f"cannot write {options.junit}: {error.strerror}") from None
    if options.json:
        report.out.write(json.dumps(record) + "\n")
