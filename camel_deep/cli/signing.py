"""`camel-deep policy sign`."""

from __future__ import annotations

import argparse
import shlex
from typing import TYPE_CHECKING

from camel_deep.cli.audit import as_usage_error
from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import Commands, add_command, add_state_dir, state_dir

if TYPE_CHECKING:
    from pathlib import Path

    from camel_deep.cli.report import Report


def add_commands(commands: Commands) -> None:
    sign = add_command(commands, "sign", "sign a policy, so that --trust-key accepts it", _sign)
    sign.add_argument("policy", metavar="POLICY", help="the policy file; the signature goes in POLICY.sig")
    sign.add_argument(
        "--key",
        metavar="FILE",
        help="a key from `camel-deep audit keygen` (default: one made in the state directory)",
    )
    add_state_dir(sign)


def _sign(options: argparse.Namespace, report: Report) -> Exit:
    from pathlib import Path

    from camel_deep.audit.keys import read_private_key, write_file
    from camel_deep.policy import Policy, PolicyError, signature
    from camel_deep.policy.policy import signature_path

    file = options.policy
    try:
        data = signature.read_bytes(file)
        Policy.parse(data)
    except PolicyError as error:
        raise UsageError(str(PolicyError(error.problem, error.help, file, error.line))) from None
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"cannot read {file}: {cause}\nhelp: name a policy file") from None
    target = signature_path(Path(file))
    try:
        key_file = str(_own_key(state_dir(options))) if options.key is None else options.key
        with as_usage_error():
            key = read_private_key(key_file)
        write_file(target, signature.sign(data, key), mode=0o644, replace=True)
    except OSError as error:
        raise UsageError(f"cannot write {target} or its key: {error.strerror}") from None
    public = shlex.quote(f"{key_file}.pub") if Path(f"{key_file}.pub").exists() else "PUBLIC_KEY"
    report.screen.say(
        "Signed",
        f"{file} in {target}. To insist on it, add to a run:\n--trust-key {public}",
        "bold green",
    )
    return Exit.DONE


def _own_key(state: Path) -> Path:
    from camel_deep.audit.keys import write_key_pair
    from camel_deep.audit.locks import locked

    path = state / "keys" / "policy.pem"
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with locked(state / "locks" / "keys", wait=True):
        if not path.exists():
            write_key_pair(path, path.with_name(f"{path.name}.pub"))
    return path
