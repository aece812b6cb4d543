"""The commands and their options."""

import argparse
import textwrap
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
from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import Commands, add_group, add_state_dir, exit_codes

PRESETS = {
    "read-only": "read the workspace and change nothing",
    "workspace": "read and write the workspace",
    "regulated": "strict rules for sensitive data, with a person's approval",
}
DEFAULT_PRESET = "read-only"

_ABOUT = "Run an agent that is built to withstand prompt injection, under your policy."
_TOPICS = {
    "to do work": ("init", "run", "chat", "threads", "doctor"),
    "to check a policy": ("policy", "verify", "attack"),
    "to answer a run that waits": ("approve", "reject", "resume", "queue"),
    "to look back": ("runs", "show", "replay", "budgets", "audit"),
    "to set up tools": ("sandbox", "mcp", "memory", "skills"),
    "to deploy": ("serve", "token", "worker"),
}
_START = """\
to begin:
  camel-deep init
  camel-deep run "Summarise each file in /notes" --policy policy.toml

Each command has its own --help.
"""
_RUN_NOTES = """\
With a task or a plan, piped input is the untrusted variable `stdin`. With neither, it is the task. \
The answer goes to standard output, and progress to standard error.

Python tools of your own run from a program, with run_plan or create_deep_agent.

values of --model:
  local            a small model on this machine; needs the extra [local]
  local:PATH.gguf  your own model file
  gemini-NAME      needs GOOGLE_API_KEY
  anthropic/NAME   needs ANTHROPIC_API_KEY
  openai/NAME      needs OPENAI_API_KEY, or --base-url for a server like Ollama
  litellm/NAME     needs the extra [litellm]

"""
_RUN_ENDINGS = {
    Exit.DONE: "done",
    Exit.FAILED: "the plan failed or was rejected",
    Exit.USAGE: "bad usage or policy",
    Exit.DENIED: "a call was denied",
    Exit.NEEDS_APPROVAL: "a call needs approval: see camel-deep approve --help",
}


class _Formatter(argparse.HelpFormatter):
    """Keeps the lines of a description, and wraps each at the terminal's edge."""

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        def wrapped(line: str) -> str:
            margin = " " * (len(line) - len(line.lstrip()))
            return textwrap.fill(line, width + 2, subsequent_indent=margin, break_on_hyphens=False)

        return "\n".join(wrapped(indent + line) for line in text.splitlines())


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=_Formatter, **options)

    def parse_known_args(self, *arguments: Any, **options: Any) -> Any:
        """Refuse an unknown flag here, so that the error points at the help of its own command."""
        parsed, unknown = super().parse_known_args(*arguments, **options)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\nhelp: see {self.prog} --help")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"camel-deep {version('camel-deep')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="camel-deep", usage="%(prog)s COMMAND [options]", epilog=_START)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(
        dest="command", prog=parser.prog, metavar="COMMAND", help=argparse.SUPPRESS
    )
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
    parser.description = "\n\n".join([_ABOUT, *(_topic(title, commands) for title in _TOPICS)])
    return parser


def _topic(title: str, commands: Commands) -> str:
    words = {choice.dest: choice.help for choice in commands._choices_actions}
    return "\n".join([f"{title}:", *(f"  {name:<9}{words[name]}" for name in _TOPICS[title])])


def _add_run(commands: Commands) -> None:
    run = commands.add_parser(
        "run",
        help="run a task, or a reviewed plan, on the files in a folder",
        description="Run a task, or a reviewed plan, on the files in a folder.",
        usage="%(prog)s [TASK] --policy FILE [options]",
        epilog=_RUN_NOTES + exit_codes(_RUN_ENDINGS),
    )
    add = run.add_argument
    add("task", nargs="?", metavar="TASK", help="what to do, in plain language and in quotes")
    _add_agent_options(run)
    add("--plan", metavar="FILE", help="run this plan in place of a task, with no planner")
    add("--json", action="store_true", help="print one JSON object: run, status, output, error, calls, usage")
    worker.add_server_options(run, "have workers do the delegated tasks, through this Temporal server")


def _add_agent_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--policy", metavar="FILE", help="what the agent may do (required); `camel-deep init` writes one")
    add("--workspace", metavar="DIR", default=".", help="the folder that tools see as / (default: this one)")
    add("--model", metavar="M", help="the model that writes plans (default: CAMEL_DEEP_MODEL, or else local)")
    add("--quarantine-model", metavar="M", help="the model that reads untrusted text (default: --model)")
    add("--base-url", metavar="URL", help="the address of your own model server")
    add("--memory", metavar="PATH", action="append", help="notes for the planner (default: /AGENTS.md)")
    add("--skills", metavar="DIR", action="append", help="a skill or a folder of them; see `skills pin`")
    add("--principal", metavar="NAME", help="whom the run is for, as the policy's readers name people")
    add_state_dir(parser)
    add("--trust-key", metavar="FILE", action="append", help="refuse a policy that this key has not signed")


def _add_init(commands: Commands) -> None:
    init = commands.add_parser(
        "init",
        help="write a commented policy.toml from a preset",
        description="Write a commented policy from a preset.",
        epilog="presets:\n" + "".join(f"  {name:<11}{words}\n" for name, words in PRESETS.items()),
    )
    add = init.add_argument
    add(
        "preset", nargs="?", metavar="PRESET", default=DEFAULT_PRESET, help="see below (default: %(default)s)"
    )
    add("--output", metavar="FILE", default="policy.toml", help="the file to write (default: %(default)s)")
    add("--force", action="store_true", help="replace the file if it exists")


def _add_policy(commands: Commands) -> Commands:
    actions = add_group(commands, "policy", "explain, check, test, compare or sign policies")
    words = "check a policy, and say in plain words what it allows"
    explain = actions.add_parser("explain", help=words, description=f"{words.capitalize()}.")
    explain.add_argument("policy", metavar="POLICY", help="the policy file")
    return actions
