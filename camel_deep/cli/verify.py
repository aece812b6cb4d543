"""`camel-deep verify`, `camel-deep policy check` and `camel-deep policy diff`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import Commands, add_command, exit_codes

if TYPE_CHECKING:
    from collections.abc import Iterable

    from camel_deep.cli.report import Report
    from camel_deep.policy import Policy
    from camel_deep.verify import Rejected, Verified

_SECONDS = 60.0


def add_commands(commands: Commands) -> None:
    codes = _codes("verified", "rejected or inconclusive")
    words = "prove that a policy's agents are safe together"
    parser = add_command(commands, "verify", words, _verify, epilog=codes)
    parser.add_argument("policy", metavar="POLICY", help="the policy file")
    parser.add_argument("--lean", metavar="FILE", help="also write a certificate that Lean 4 can check")
    _add_shared(parser)


def add_policy_commands(actions: Commands) -> None:
    codes = _codes("no error was found", "a rule has an error, or the team is not verified")
    words = "find rules that do not do what they seem to"
    parser = add_command(actions, "check", words, _check, epilog=codes)
    parser.add_argument("policy", metavar="POLICY", help="the policy file")
    parser.add_argument("--strict", action="store_true", help="fail on a warning too")
    _add_shared(parser)
    codes = _codes("nothing new is allowed", "something new is, or that was not ruled out")
    words = "prove that a change allows nothing new, or show what it does"
    parser = add_command(actions, "diff", words, _diff, epilog=codes)
    parser.add_argument("old", metavar="OLD", help="the policy file before the change")
    parser.add_argument("new", metavar="NEW", help="the policy file after it")
    _add_shared(parser)


def _codes(done: str, failed: str) -> str:
    return exit_codes({Exit.DONE: done, Exit.FAILED: failed, Exit.USAGE: "bad usage or policy"})


def _add_shared(parser: argparse.ArgumentParser) -> None:
    words = "give up, and fail, after this long (default: %(default)g)"
    parser.add_argument("--timeout", metavar="SECONDS", type=_seconds, default=_SECONDS, help=words)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) <= 86_400:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a number of seconds above 0 and at most 86400")


def _verify(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.policies import load_policy
    from camel_deep.text import printable
    from camel_deep.verify import Inconclusive, Verified, verify
    from camel_deep.verify.check import cautions

    policy = load_policy(options.policy)
    verdict = verify(policy, seconds=options.timeout)
    findings = list(cautions(policy._document))
    lines = [finding.text(options.policy) for finding in findings]
    if not isinstance(verdict, Inconclusive):
        lines += [*map(printable, _capability_lines(verdict)), ""]
        if options.lean is not None:
            _write_certificate(policy, verdict, options.lean, report)
    elif options.lean is not None:
        report.screen.say("Not written:", f"{options.lean}, since nothing was proved", "bold red")
    record = verdict.as_json() | {"findings": [finding.as_json() for finding in findings]}
    _print(options, report, record, [*lines, str(verdict)])
    return Exit.DONE if isinstance(verdict, Verified) else Exit.FAILED


def _capability_lines(verdict: Verified | Rejected) -> Iterable[str]:
    import textwrap

    for agent, names in verdict.capabilities.items():
        yield f"{agent}:"
        text = ", ".join(sorted(names)) or "nothing"
        yield from (
            f"  {line}" for line in textwrap.wrap(text, 98, break_long_words=False, break_on_hyphens=False)
        )


def _write_certificate(policy: Policy, verdict: Verified | Rejected, file: str, report: Report) -> None:
    import shlex
    from pathlib import Path

    from camel_deep.cli.policies import write_whole
    from camel_deep.verify import Verified
    from camel_deep.verify.closure import derivation
    from camel_deep.verify.lean import certificate

    if not file.endswith(".lean"):
        raise UsageError(
            f"--lean needs a name that ends in .lean, not {file!r}.\nhelp: write --lean team.lean"
        )
    team = policy._document.team
    # A remote delegate adds implications: what is sent to it may reach its tools.
    used = verdict.holdings.team.implies if isinstance(verdict, Verified) else verdict.chain
    implies = tuple(dict.fromkeys([*team.implies, *used]))
    text = certificate(
        capabilities=verdict.capabilities,
        implies=implies,
        forbid=team.forbid,
        derivation=derivation(frozenset().union(*verdict.capabilities.values()), implies),
        digest=policy.digest,
    )
    try:
        write_whole(Path(file), text.encode(), replace=True)
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
    report.screen.say("Wrote", f"{file}. To check it: lean {shlex.quote(file)}", "bold green")


def _check(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.policies import load_policy
    from camel_deep.verify import Verified
    from camel_deep.verify.check import check

    findings, verdict = check(load_policy(options.policy), options.timeout)
    errors = sum(finding.severity == "error" for finding in findings) + (not isinstance(verdict, Verified))
    warnings = sum(finding.severity == "warning" for finding in findings)
    passed = not errors and not (options.strict and warnings)
    record = {
        "status": "passed" if passed else "failed",
        "findings": [finding.as_json() for finding in findings],
        "team": verdict.as_json(),
    }
    total = f"{errors} error{'s' * (errors != 1)}, {warnings} warning{'s' * (warnings != 1)}."
    _print(options, report, record, [*(f.text(options.policy) for f in findings), str(verdict), total])
    return Exit.DONE if passed else Exit.FAILED


def _diff(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.policies import load_policy
    from camel_deep.verify.diff import widenings

    findings = widenings(load_policy(options.old), load_policy(options.new), options.timeout)
    if any(finding.severity == "wider" for finding in findings):
        status, words = "widened", "Widened: the new policy allows something that the old one did not."
    elif findings:
        status, words = "inconclusive", "Inconclusive: nothing new was found, but it was not ruled out."
    else:
        status, words = "verified", "Verified: the new policy allows nothing that the old one did not."
    record = {"status": status, "findings": [finding.as_json() for finding in findings]}
    _print(options, report, record, [*(finding.text(options.new) for finding in findings), words])
    return Exit.FAILED if findings else Exit.DONE


def _print(options: argparse.Namespace, report: Report, record: dict[str, Any], lines: list[str]) -> None:
    import json

    report.out.write((json.dumps({"version": 1} | record) if options.json else "\n".join(lines)) + "\n")
