"""`camel-deep audit`: verify, checkpoint, export and erase the record, and manage its keys."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from camel_deep.audit.errors import JournalError, Tampered, UnknownRun
from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import (
    Commands,
    add_command,
    add_group,
    add_run_argument,
    add_state_dir,
    state_dir,
)

if TYPE_CHECKING:
    from camel_deep.audit.chain import Head
    from camel_deep.audit.journal import Journal
    from camel_deep.audit.verify import Verified
    from camel_deep.cli.report import Report

_SHORTEST_ID_TO_ERASE = 6


def add_commands(commands: Commands) -> None:
    group = add_group(commands, "audit", "verify, export or erase the record of runs, and manage its keys")

    verify = add_command(group, "verify", "check that no entry was edited, dropped, moved or added", _verify)
    checkpoint = add_command(
        group, "checkpoint", "verify, and print a signed line to keep elsewhere", _checkpoint
    )
    for parser in (verify, checkpoint):
        parser.add_argument(
            "--public-key", metavar="FILE", help="a key of the journal that you kept elsewhere"
        )
        parser.add_argument(
            "--checkpoint",
            metavar="FILE",
            action="append",
            default=[],
            help="earlier checkpoints, which show truncation and a rewrite",
        )

    export = add_command(group, "export", "write the entries as JSON Lines", _export)
    export.add_argument("run", nargs="?", metavar="RUN", help="only this run (default: all)")
    export.add_argument("--public-only", action="store_true", help="leave out values; needs no secret key")

    erase = add_command(group, "erase", "destroy the key of a run, or those of a thread, for good", _erase)
    add_run_argument(erase)

    public = add_command(group, "public-key", "print the journal's first public key", _public_key)
    public.add_argument("--current", action="store_true", help="print the key that signs now")

    rotate = add_command(group, "rotate", "hand over to new keys, and delete the old signing key", _rotate)
    rotate.add_argument("--new-key", metavar="FILE", help="your own next signing key (default: make one)")

    keygen = add_command(
        group, "keygen", "make a signing key as FILE, and its public key as FILE.pub", _keygen
    )
    keygen.add_argument("file", metavar="FILE", help="a new file for the private key")
    keygen.add_argument(
        "--shared", action="store_true", help="also FILE.storage, for workers that share a database"
    )

    for parser in (verify, checkpoint, export, erase, public, rotate):
        add_state_dir(parser)
    for parser in (checkpoint, export, public):
        parser.add_argument("--output", metavar="FILE", help="a new file to write (default: standard output)")
    for parser in (verify, erase, rotate):
        parser.add_argument("--json", action="store_true", help="print one JSON object")


@contextmanager
def as_usage_error(kind: type[JournalError] = JournalError) -> Iterator[None]:
    """Blame the command line for a file or a run that it names."""
    try:
        yield
    except kind as error:
        raise UsageError(str(error)) from None


def _verify(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.audit.keys import fingerprint
    from camel_deep.audit.verify import verify
    from camel_deep.text import printable

    key, checkpoints = _kept_elsewhere(options)
    try:
        found = verify(state_dir(options), key, checkpoints)
    except JournalError as error:
        if isinstance(error, Tampered):
            status, word, problem, entry = "tampered", "Tampered with:", error.problem, error.seq
        else:
            status, word, problem, entry = "failed", "Not verified:", str(error), None
        _print_json(options, report, status=status, verified=False, error=printable(problem), entry=entry)
        report.screen.say(word, problem, "bold red")
        return Exit.FAILED
    _print_json(
        options,
        report,
        status="verified",
        verified=True,
        error=None,
        journal=found.head.journal,
        entries=found.head.seq,
        runs=found.runs,
        erased=len(found.erased),
        last_entry=found.last_time,
        keys=list(map(fingerprint, found.keys)),
        key_from="argument" if key else "checkpoint" if checkpoints else "state directory",
        checkpointed=max((checkpoint.seq for checkpoint in checkpoints), default=0),
    )
    if not options.json:
        report.out.write(_summary(found, key, checkpoints))
    return Exit.DONE


def _summary(found: Verified, key: bytes | None, checkpoints: list[Head]) -> str:
    from camel_deep.audit.keys import fingerprint
    from camel_deep.text import printable

    lines = [
        f"Verified: {found.head.seq:,} {'entry' if found.head.seq == 1 else 'entries'}, "
        f"{found.runs:,} run{'' if found.runs == 1 else 's'} ({len(found.erased):,} erased).",
        f"The last entry is from {printable(found.last_time[:19], keep_newlines=False)}Z.",
        f"Signed by key {', then '.join(map(fingerprint, found.keys))}.",
    ]
    if checkpoints:
        lines.append(f"The entries up to {max(c.seq for c in checkpoints):,} match a checkpoint.")
    else:
        if key is None:
            lines.append(
                "Not checked: a rewrite under a new key, since the key came from the state directory. "
                "Pass --public-key."
            )
        lines.append("Not checked: truncation, or a rewrite by the key's holder. Pass --checkpoint.")
    return "\n".join(lines) + "\n"


def _checkpoint(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.audit.verify import checkpoint_text, take_checkpoint

    head = take_checkpoint(state_dir(options), *_kept_elsewhere(options))
    _write([checkpoint_text(head)], options.output, report, 0o644)
    report.screen.say("Checkpoint", f"at entry {head.seq:,}. Keep it where this machine cannot change it.")
    return Exit.DONE


def _export(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.audit.export import export
    from camel_deep.audit.journal import Journal

    run = None
    if options.run is not None:
        with as_usage_error(UnknownRun), Journal.open_existing(state_dir(options)) as journal:
            run = journal.find(options.run)
    _write(export(state_dir(options), run, values=not options.public_only), options.output, report, 0o600)
    return Exit.DONE


def _erase(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.audit.journal import Journal
    from camel_deep.cli.approval import account
    from camel_deep.runtime.threads import store

    with as_usage_error(UnknownRun), Journal.open_existing(state_dir(options)) as journal:
        if store.is_id(options.run):
            return _erase_thread(journal, options, report)
        run = journal.find(options.run)
        if run != options.run and len(options.run) < _SHORTEST_ID_TO_ERASE:
            raise UsageError(f"an erase cannot be undone.\nhelp: give more of the run's id: {run}")
        queued, thread = _public(journal, run, "queued"), _public(journal, run, "thread")
        new = journal.erase(run, by=account())
        for each in queued:
            if journal.erase(each, by=account()):
                report.screen.say("Erased", f"the call that it queued as {each}.", "bold green")
    _print_json(options, report, status="erased", run=run, error=None)
    if new:
        kept = "Earlier backups and exports still hold it, and file labels keep the paths that it wrote."
        if journal.shared:
            kept += (
                " PostgreSQL's old row versions, write-ahead log and replicas keep its wrapped key "
                "until they are overwritten, and the storage key opens that."
            )
        report.screen.say("Erased", f"run {run}. {kept}", "bold green")
    else:
        report.screen.say("Erased", f"run {run} already.", "bold green")
    for each in thread:
        report.screen.block(
            "It was part of a thread, whose later turns and summaries may hold copies.\n"
            f"help: to erase them all: camel-deep audit erase {each}"
        )
    return Exit.DONE


def _erase_thread(journal: Journal, options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.approval import account
    from camel_deep.runtime.threads import store

    try:
        runs = store.erase(journal, store.find(journal, options.run), account())
    except store.ThreadError as error:
        raise UsageError(str(error)) from None
    _print_json(options, report, status="erased", run=options.run, error=None)
    kept = "Earlier backups and exports still hold it, and file labels keep the paths that it wrote."
    report.screen.say("Erased", f"thread {options.run} and its runs ({runs}). {kept}", "bold green")
    return Exit.DONE


def _public(journal: Journal, run: str, field: str) -> list[str]:
    """Name the run's thread or its queued calls, which hold copies of its values."""
    try:
        ids = (entry.public.get(field) for entry in journal.entries(run))
        return list(dict.fromkeys(filter(None, ids)))
    except JournalError:  # A run can be erased without its storage key.
        return []


def _public_key(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.audit.keys import public_pem
    from camel_deep.audit.verify import verify

    key = verify(state_dir(options)).keys[-1 if options.current else 0]
    _write([public_pem(key).decode()], options.output, report, 0o644)
    return Exit.DONE


def _rotate(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.audit.journal import Journal
    from camel_deep.audit.keys import fingerprint, read_private_key
    from camel_deep.state import SIGNING_KEY_VARIABLE

    with as_usage_error():
        new_key = None if options.new_key is None else read_private_key(options.new_key)
    with Journal.open_existing(state_dir(options)) as journal:
        name = fingerprint(journal.rotate(new_key))
    _print_json(options, report, status="rotated", key=name, error=None)
    then = f"\nSet {SIGNING_KEY_VARIABLE} to {options.new_key} for every later run." if new_key else ""
    report.screen.say("Rotated", f"to key {name}. Earlier public keys still verify.{then}", "bold green")
    return Exit.DONE


def _keygen(options: argparse.Namespace, report: Report) -> Exit:
    from pathlib import Path

    from camel_deep.audit.keys import write_key_pair, write_shared_ring

    public, storage = f"{options.file}.pub", f"{options.file}.storage"
    with _writing(options.file):
        if os.path.lexists(public) or (options.shared and os.path.lexists(storage)):
            raise FileExistsError
        write_key_pair(Path(options.file), Path(public))
        if options.shared:
            write_shared_ring(Path(storage))
            report.screen.say("Wrote", f"{storage}, which is secret.", "bold green")
    report.screen.say("Wrote", f"{options.file}, which is secret, and {public}, to hand out.", "bold green")
    return Exit.DONE


def _kept_elsewhere(options: argparse.Namespace) -> tuple[bytes | None, list[Head]]:
    from camel_deep.audit.keys import read_public_key
    from camel_deep.audit.verify import read_checkpoints

    with as_usage_error():
        key = None if options.public_key is None else read_public_key(options.public_key)
        return key, [head for file in options.checkpoint for head in read_checkpoints(file)]


def _print_json(options: argparse.Namespace, report: Report, **record: Any) -> None:
    if options.json:
        report.out.write(json.dumps(record) + "\n")


def _write(lines: Iterable[str], file: str | None, report: Report, mode: int) -> None:
    from pathlib import Path

    from camel_deep.audit.keys import write_file

    if file is None:
        for line in lines:
            report.out.write(line)
    else:
        with _writing(file):
            write_file(Path(file), map(str.encode, lines), mode=mode)


@contextmanager
def _writing(file: str) -> Iterator[None]:
    if not os.path.basename(file) or os.path.isdir(file):
        raise UsageError(f"{file!r} cannot be a file.\nhelp: name a new file")
    try:
        yield
    except FileExistsError:
        raise UsageError(f"{file} is taken, and was left as it is.\nhelp: name another file") from None
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
