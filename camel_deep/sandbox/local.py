"""No sandbox at all. Only a policy with `unsafe_run_on_host` gets here."""

from __future__ import annotations

import os
import signal
import subprocess
from contextlib import suppress

from camel_deep.sandbox.job import ENVIRONMENT, SYSTEM_PATH, Job, Outcome
from camel_deep.sandbox.process import communicate


class Local:
    """Limits time and output, and nothing else."""

    def run(self, job: Job) -> Outcome:
        environment = ENVIRONMENT | {"PATH": _search_path(job.root), "HOME": os.path.expanduser("~")}
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(
                job.argv, 0, None, pipe, pipe, pipe, cwd=job.root, env=environment, start_new_session=True
            )
        except (FileNotFoundError, PermissionError) as error:
            return Outcome(b"", os.fsencode(f"{job.argv[0]}: {error.strerror}\n"), 127)

        def kill() -> None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

        return communicate(process, job, kill)


def _search_path(root: str | None) -> str:
    """Leave out the folders in which a workspace file could pose as a program."""
    workspace = os.path.realpath(root or ".").rstrip("/") + "/"
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    return ":".join(f for f in folders if not f"{os.path.realpath(f)}/".startswith(workspace)) or SYSTEM_PATH
