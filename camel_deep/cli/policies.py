"""`camel-deep init` and `camel-deep policy explain`."""

from __future__ import annotations

import os
import shlex
from contextlib import suppress
from pathlib import Path

from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.report import Report
from camel_deep.policy import Policy, PolicyError
from camel_deep.policy.presets import preset_text
from camel_deep.text import printable


def load_policy(file: str, trust_keys: list[str] | None = None) -> Policy:
    try:
        return Policy.load(file, trust_key=trust_keys)
    except PolicyError as error:
        raise UsageError(str(error)) from None


def explain(file: str, report: Report) -> Exit:
    report.out.write(printable(load_policy(file).describe()).rstrip("\n") + "\n")
    return Exit.DONE


def init(preset: str, file: str, force: bool, report: Report) -> Exit:
    try:
        write_whole(Path(file), preset_text(preset).encode(), replace=force)
    except PolicyError as error:
        raise UsageError(f"{error.problem}\nhelp: {error.help}") from None
    except FileExistsError:
        help = "help: name another file with --output, or replace this one with --force"
        raise UsageError(f"{file} exists already, and was left as it is.\n{help}") from None
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
    report.screen.say(
        "Wrote",
        f"{file} from the preset {preset}. Next:\n"
        f"camel-deep policy explain {shlex.quote(file)}\n"
        f'camel-deep run "List the files here" --policy {shlex.quote(file)}',
        "bold green",
    )
    return Exit.DONE


def write_whole(path: Path, data: bytes, replace: bool) -> None:
    """Half a policy can be a valid and wider one, so the file appears whole or not at all."""
    draft = path.parent / f".camel-deep-init-{os.urandom(6).hex()}"
    try:
        with open(draft, "xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if not replace:
            try:
                os.link(draft, path)  # Unlike a rename, this fails if the name is taken.
                return
            except OSError:  # Or the file system has no hard links.
                if os.path.lexists(path):
                    raise FileExistsError from None
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()
