"""`camel-deep worker`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import Commands, add_command, add_state_dir

if TYPE_CHECKING:
    from camel_deep.cli.report import Report
    from camel_deep.temporal.config import TemporalTaskConfig

_NOTES = """\
It has the built-in tools and the policy's agents. For a program's own, call run_worker() there.
Ctrl-C or SIGTERM lets the calls in hand finish, and leaves the rest to another worker.
"""
_SERVER = {"temporal": "target_host", "namespace": "namespace", "task_queue": "task_queue", "tls": "tls"}


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "worker", "do delegated tasks from a Temporal queue", _work, epilog=_NOTES)
    add = parser.add_argument
    add("--policy", metavar="FILE", required=True, help="the policy; a task under any other is refused")
    add_server_options(parser, "the Temporal server", required=True)
    add("--workspace", metavar="DIR", default=".", help="the runs' folder (default: this one)")
    add("--model", metavar="M", help="the planner (default: CAMEL_DEEP_MODEL, or else local)")
    add("--quarantine-model", metavar="M", help="the model that reads untrusted text (default: --model)")
    add("--base-url", metavar="URL", help="the address of your own model server")
    add("--trust-key", metavar="FILE", action="append", help="refuse a policy that this key has not signed")
    add("--max-tasks", metavar="N", type=int, default=4, help="tasks at a time (default: %(default)s)")
    add_state_dir(parser)


def add_server_options(parser: argparse.ArgumentParser, words: str, required: bool = False) -> None:
    add = parser.add_argument
    add("--temporal", metavar="HOST:PORT", required=required, help=words)
    add("--temporal-namespace", dest="namespace", metavar="NAME", help="its namespace (default: default)")
    add(
        "--temporal-task-queue",
        dest="task_queue",
        metavar="NAME",
        help="its queue (default: camel-deep-tasks)",
    )
    add(
        "--temporal-tls",
        dest="tls",
        action="store_const",
        const=True,
        help="reach it over TLS, with TEMPORAL_API_KEY if set",
    )


def server_of(options: argparse.Namespace) -> TemporalTaskConfig | None:
    """Return what the options of `add_server_options` say, if any was given."""
    from camel_deep.temporal.config import TemporalTaskConfig, check_installed

    given = {
        field: value for name, field in _SERVER.items() if (value := vars(options).get(name)) is not None
    }
    if given and "target_host" not in given:
        raise UsageError("no Temporal server is named.\nhelp: add --temporal HOST:PORT")
    try:
        if given:
            check_installed()
        return TemporalTaskConfig(**given) if given else None
    except ValueError as error:
        raise UsageError(str(error).replace("target_host", "--temporal")) from None


def _work(options: argparse.Namespace, report: Report) -> Exit:
    import asyncio

    from camel_deep.cli.policies import load_policy
    from camel_deep.cli.run import open_workspace, quiet_libraries
    from camel_deep.models import ModelError
    from camel_deep.models.pair import open_pair
    from camel_deep.policy import PolicyError
    from camel_deep.runtime.opened import Models
    from camel_deep.runtime.setup import Setup
    from camel_deep.runtime.team.config import TeamOptions
    from camel_deep.runtime.team.worker import Worker
    from camel_deep.temporal.config import WorkerError
    from camel_deep.verify import UnsafeTeam

    for name in ("policy", "workspace", "state_dir", "model", "quarantine_model", "base_url"):
        if getattr(options, name) == "":
            raise UsageError(f"--{name.replace('_', '-')} is empty.\nhelp: give it a value, or leave it out")
    if options.max_tasks < 1:
        raise UsageError("--max-tasks must be 1 or more")
    config, policy = server_of(options), load_policy(options.policy, options.trust_key)
    assert config is not None
    models = Models(options.base_url)

    async def work() -> None:
        workspace = open_workspace(options.workspace, options.state_dir, None)
        setup = Setup(
            policy, (), workspace, None, workspace.state_dir, None, None, team=TeamOptions(models=models)
        )
        pair = open_pair(options.model, options.quarantine_model, options.base_url, models.report)
        models.opened += pair
        try:
            for model in pair:
                model.check()
            worker = Worker(config, setup, *pair, lambda line: report.screen.say("Worker:", line))
            await worker.run(options.max_tasks)
        finally:
            await models.aclose()

    try:
        with quiet_libraries():
            asyncio.run(work())
    except KeyboardInterrupt:
        report.screen.say("Worker:", "Stopped")
    except (WorkerError, UnsafeTeam) as error:
        return report.stopped(str(error), Exit.FAILED)
    except (ModelError, PolicyError, ValueError) as error:
        raise UsageError(str(error)) from None
    return Exit.DONE
