"""The commands and their options."""

import argparse
from typing import Any, NoReturn

from camel_deep.cli import (
    attack,
    audit,
    chat,
    doctor,
    ledger,
    mcp,
    memory,
    policy_tests,
    replay,
    resume,
    runs,
    sandbox,
    serve,
    signing,
    skills,
    verify,
    worker,
)
from camel_deep.cli.exits import UsageError

PRESETS = {
    "read-only": "read the workspace and change nothing",
    "workspace": "read and write the workspace",
    "regulated": "strict rules for sensitive data, with a person's approval",
}
DEFAULT_PRESET = "read-only"

_START = """\
to begin:
  camel-deep init
  camel-deep run "Summarise each file in /notes" --policy policy.toml
"""
_RUN_NOTES = """\
With a task or a plan, piped input is the untrusted variable `stdin`. With neither, it is the task.
The answer goes to standard output, and progress to standard error.

models:
  local            a small model on this machine (the default; needs the extra [local])
  local:PATH.gguf  your own model file
  gemini-NAME      needs GOOGLE_API_KEY
  anthropic/NAME   needs ANTHROPIC_API_KEY
  openai/NAME      needs OPENAI_API_KEY, or --base-url for vLLM, Ollama or OpenRouter
  litellm/NAME     needs the extra [litellm]

exit codes:
  0 done   1 failed or rejected   2 bad usage or policy   3 denied   4 needs approval
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\nhelp: see {self.prog} --help")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"camel-deep {version('camel-deep')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="camel-deep",
        description="Run an agent that prompt injection cannot hijack, under a policy that you write.",
        epilog=_START,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    _add_run(commands)
    chat.add_commands(commands, _add_agent_options)
    _add_init(commands)
    policy_actions = _add_policy(commands)
    verify.add_policy_commands(policy_actions)
    policy_tests.add_commands(policy_actions)
    signing.add_commands(policy_actions)
    attack.add_commands(commands)
    for module in (verify, serve, runs, resume, ledger, replay, audit, sandbox, mcp, memory, skills, doctor):
        module.add_commands(commands)
    worker.add_commands(commands)
    return parser


def _add_run(commands: "argparse._SubParsersAction[_Parser]") -> None:
    run = commands.add_parser(
        "run",
        help="run a task, or a reviewed plan, on the files in a folder",
        description="Run a task, or a reviewed plan, on the files in a folder.",
        usage="%(prog)s [TASK] --policy FILE [options]",
        prog="camel-deep run",
        epilog=_RUN_NOTES,
    )
    add = run.add_argument
    add("task", nargs="?", metavar="TASK", help="what to do, in plain language and in quotes")
    _add_agent_options(run)
    worker.add_server_options(run, "have workers do the delegated tasks, through this Temporal server")
    add("--plan", metavar="FILE", help="run this plan, with no planner")
    add("--json", action="store_true", help="print one object: run, status, output, error, calls, usage")


def _add_agent_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--policy", metavar="FILE", help="the policy; `camel-deep init` writes one")
    add("--workspace", metavar="DIR", default=".", help="the folder that tools see as / (default: this one)")
    add("--model", metavar="M", help="the planner (default: CAMEL_DEEP_MODEL, or else local)")
    add("--quarantine-model", metavar="M", help="the model that reads untrusted text (default: --model)")
    add("--base-url", metavar="URL", help="the address of your own model server")
    add("--memory", metavar="PATH", action="append", help="a memory file (default: /AGENTS.md)")
    add("--skills", metavar="DIR", action="append", help="a skill or a folder of them, once pinned")
    add("--principal", metavar="NAME", help="whom the run is for, as the policy's readers name people")
    add("--state-dir", metavar="DIR", help="where the journal is kept (default: CAMEL_DEEP_STATE_DIR)")
    add("--trust-key", metavar="FILE", action="append", help="refuse a policy that this key has not signed")


def _add_init(commands: "argparse._SubParsersAction[_Parser]") -> None:
    init = commands.add_parser(
        "init",
        help="write a commented policy.toml from a preset",
        description="Write a commented policy from a preset.",
        epilog="presets:\n" + "".join(f"  {name:<11}{words}\n" for name, words in PRESETS.items()),
    )
    add = init.add_argument
    add("preset", nargs="?", metavar="PRESET", default=DEFAULT_PRESET, help="default: %(default)s")
    add("--output", metavar="FILE", default="policy.toml", help="default: %(default)s")
    add("--force", action="store_true", help="replace the file if it exists")


def _add_policy(commands: "argparse._SubParsersAction[_Parser]") -> "argparse._SubParsersAction[_Parser]":
    policy = commands.add_parser("policy", help="explain, check, test, compare or sign policies")
    actions = policy.add_subparsers(dest="action", title="commands", metavar="COMMAND", required=True)
    words = "check a policy, and say in plain words what it allows"
    explain = actions.add_parser("explain", help=words, description=f"{words.capitalize()}.")
    explain.add_argument("policy", metavar="POLICY", help="the policy file")
    return actions
