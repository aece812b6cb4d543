"""`camel-deep policy test`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from camel_deep.cli.attack import add_shared, load_tools, publish
from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import Commands, add_command

if TYPE_CHECKING:
    from camel_deep.cli.report import Report


def add_commands(actions: Commands) -> None:
    parser = add_command(
        actions, "test", "check that example calls get the decisions that they expect", _test
    )
    parser.add_argument("policy", metavar="POLICY", help="the policy file")
    parser.add_argument("cases", metavar="CASES", help="a TOML file of [[case]] tables")
    add_shared(parser)


def _test(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.policies import load_policy
    from camel_deep.policy import PolicyError
    from camel_deep.testing.cases import run_cases, summary

    policy, tools = load_policy(options.policy), load_tools(options.tools)
    try:
        checks = run_cases(policy, options.cases, tools)
    except (PolicyError, TypeError, ValueError) as error:
        raise UsageError(str(error)) from None
    passed = all(check.outcome == "passed" for check in checks)
    cases = [{"name": name, "passed": outcome == "passed", "detail": why} for name, outcome, why in checks]
    record = {"status": "passed" if passed else "failed", "cases": cases}
    publish(options, report, summary(checks), record, options.cases, checks)
    return Exit.DONE if passed else Exit.FAILED
