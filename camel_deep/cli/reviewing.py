"""Shows a person the memory files and skills that a planner would read, and records what they accept."""

from __future__ import annotations

import argparse
import asyncio
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from camel_deep.audit.keys import write_file
from camel_deep.cli.approval import account, choose, open_keyboard
from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import state_dir
from camel_deep.cli.policies import load_policy
from camel_deep.cli.report import Report
from camel_deep.paths import canonical_path
from camel_deep.policy import Policy, PolicyError
from camel_deep.policy.policy import skill_pins_path
from camel_deep.runtime.gating.provenance import in_words
from camel_deep.runtime.guidance.endorsements import Endorsements, digest_of
from camel_deep.runtime.guidance.memory import read_held
from camel_deep.text import decode_source, printable, printable_lines
from camel_deep.tools.files import DiskBackend
from camel_deep.tools.files.guard import Guard
from camel_deep.tools.skills.config import is_adk_skill, sources_of
from camel_deep.tools.skills.pins import Pin, encode_pins, pins_digest, read_pins
from camel_deep.tools.skills.skill import MAIN, BadSkill, Skill, from_adk, read_folder, skill_folders

_MAY_OBEY = "The planner will read this, and may obey it."


def review_memory(options: argparse.Namespace, report: Report) -> Exit:
    if options.workspace == "":
        raise UsageError("--workspace is empty.\nhelp: give it a value, or leave it out")
    try:
        disk, path = DiskBackend(options.workspace, state_dir(options)), canonical_path(options.path)
    except ValueError as error:
        raise UsageError(str(error)) from None
    endorsements = Endorsements(disk, path)
    if options.action == "revoke":
        if endorsements.current() is None:
            raise UsageError(f"{path} is not endorsed, so nothing was done")
        endorsements.record(None, account(options.approver))
        report.screen.say("Revoked", f"the endorsement of {path}", "bold green")
        return Exit.DONE
    held = read_held(disk, path)
    if held.data is None or Guard(disk, ()).is_sealed(path):
        raise UsageError(f"cannot read {path} in {disk.root}: {held.problem or 'there is no such file'}")
    digest = digest_of(held.data)
    lines = [f"Memory file {path}", *_quoted(held.text), f"sha256 {digest}"]
    lines += [f"Plans wrote data to it that is {in_words(held.stored)}"] if held.stored.origins else []
    if options.action == "show":
        for entry in endorsements.history():
            did = "revoked" if entry["sha256"] is None else f"endorsed {entry['sha256']}"
            lines.append(
                f"{datetime.fromtimestamp(entry['time'], UTC):%Y-%m-%d %H:%M} UTC  {entry['by']} {did}"
            )
        lines.append(f"These bytes are {'' if endorsements.current() == digest else 'not '}endorsed.")
        report.out.write(printable_lines(lines) + "\n")
        return Exit.DONE
    if options.sha256 not in (None, digest):
        report.screen.say(
            "Not endorsed:", f"{path} has another digest now\nhelp: review it again", "bold red"
        )
        return Exit.FAILED
    if not _accepted(
        lines, f"{_MAY_OBEY} Endorse it?", options.sha256 is not None, f"--sha256 {digest}", report
    ):
        report.screen.say("Not endorsed:", path, "bold yellow")
        return Exit.FAILED
    endorsements.record(digest, account(options.approver))
    report.screen.say("Endorsed", f"{path}, until it changes", "bold green")
    return Exit.DONE


def review_skills(options: argparse.Namespace, report: Report) -> Exit:
    file = None if options.action == "show" else skill_pins_path(Path(options.policy).absolute())
    policy = None if file is None else load_policy(options.policy, None)
    try:
        gone = [] if file is None else _gone(options, file)
        fine = _review_each(options, file, report, may_be_none=bool(gone))
        if policy is not None and file is not None:
            for name in gone:
                fine &= _drop(name, file, options, report)
            fine &= _is_stated(policy, file, options.action, report)
    except PolicyError as error:
        raise UsageError(str(error)) from None
    return Exit.DONE if fine else Exit.FAILED


def _review_each(options: argparse.Namespace, file: Path | None, report: Report, may_be_none: bool) -> bool:
    fine, seen = True, set()
    for name, folder, read in list(_skills(options, may_be_none)):
        try:
            skill = read()
            if skill.page.departures and not options.lenient:
                raise BadSkill(skill.page.departures[0])
            if name in seen:
                raise BadSkill("another skill has its name")
            seen.add(name)
            if file is None:
                report.out.write(printable_lines(_shown(skill)) + "\n")
            else:
                fine &= _compare(skill, folder, file, options, report)
        except BadSkill as error:
            report.screen.say("Failed", printable(f"{name}: {error}", keep_newlines=False), "bold red")
            fine = False
    return fine


def _gone(options: argparse.Namespace, file: Path) -> list[str]:
    """Return the skills that were pinned in the named folders, and are no longer there."""
    folders = set(sources_of(list(filter(None, options.folders)), None)[0])
    return [
        name
        for name, pin in read_pins(file).items()
        if pin.folder and folders & {place := Path(os.path.normpath(file.parent / pin.folder)), place.parent}
        if not os.path.lexists(place / MAIN)
    ]


def _drop(name: str, file: Path, options: argparse.Namespace, report: Report) -> bool:
    if name not in _gone(options, file):  # It had only moved, and is pinned in its new place.
        return True
    lines = [f"Skill {name} is pinned, and is no longer in its folder."]
    if options.action == "check" or not _accepted(lines, "Drop its pin?", options.yes, "--yes", report):
        report.screen.say("Missing", printable(name, keep_newlines=False), "bold red")
        return False
    _save(file, {other: pin for other, pin in read_pins(file).items() if other != name})
    report.screen.say("Unpinned", printable(name, keep_newlines=False), "bold green")
    return True


def _save(file: Path, pins: dict[str, Pin]) -> None:
    try:
        write_file(file, encode_pins(pins), mode=0o644, replace=True)
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None


def _is_stated(policy: Policy, file: Path, action: str, report: Report) -> bool:
    """Say what `[skills]` needs. Only `check` fails for it, since pinning comes first."""
    pins = read_pins(file)
    stated, digest = policy._document.skills_digest, pins_digest(pins)
    if stated is None and pins and action == "pin":
        report.screen.say("note:", f'a policy that is signed needs, in [skills]:\ndigest = "{digest}"')
    if stated in (None, digest):
        return True
    report.screen.say(
        "Changed", f'the pins, so runs stop until [skills] has:\ndigest = "{digest}"', "bold red"
    )
    return action == "pin"


def _skills(
    options: argparse.Namespace, may_be_none: bool
) -> Iterator[tuple[str, Path | None, Callable[[], Skill]]]:
    if not (options.folders or options.skill) or "" in options.folders:
        raise UsageError("no skill is named.\nhelp: name a folder, or an ADK Skill with --skill MODULE:NAME")
    for folder in sources_of(options.folders, None)[0]:
        try:
            places = skill_folders(folder)
        except OSError as error:
            if may_be_none and isinstance(error, FileNotFoundError):
                continue
            raise UsageError(f"cannot read {folder}: {error.strerror}") from None
        if not (places or may_be_none):
            raise UsageError(f"{folder} holds no skill.\nhelp: a skill is a folder with a {MAIN} in it")
        yield from ((place.name, place, partial(read_folder, place)) for place in places)
    for reference in options.skill or ():
        module, _, name = reference.partition(":")
        sys.path.append(os.getcwd())  # Last, so that no file here can stand in for a library.
        try:
            given = getattr(importlib.import_module(module), name)
        except Exception as error:
            raise UsageError(f"cannot load {reference}: {type(error).__name__}: {error}") from None
        if not is_adk_skill(given):
            raise UsageError(f"{reference} is a {type(given).__name__}, and not an ADK Skill")
        yield given.frontmatter.name, None, partial(from_adk, given)


def _compare(
    skill: Skill, folder: Path | None, file: Path, options: argparse.Namespace, report: Report
) -> bool:
    before, pin = (
        read_pins(file).get(skill.name),
        Pin(skill.digest, None if folder is None else os.path.relpath(folder, file.parent)),
    )
    is_same = before is not None and before.digest == skill.digest
    if before == pin or (is_same and options.action == "check"):
        report.screen.say("Unchanged", skill.name, "bold green")
        return True
    if options.action == "check":
        report.screen.say("Not pinned:" if before is None else "Changed", skill.name, "bold red")
        return False
    if not (is_same or _accepted(_shown(skill), f"{_MAY_OBEY} Pin it?", options.yes, "--yes", report)):
        report.screen.say("Not pinned:", skill.name, "bold yellow")
        return False
    # Read again, since another skill may have been pinned while the question waited.
    _save(file, read_pins(file) | {skill.name: pin})
    report.screen.say("Pinned", f"{skill.name}, in {file}", "bold green")
    return True


def _shown(skill: Skill) -> list[str]:
    lines = [f"Skill {skill.name}"]
    for path in sorted(skill.files, key=lambda path: path != MAIN):
        try:
            lines += [f"File {path!r}", *_quoted(decode_source(skill.files[path]))]
        except ValueError:
            lines.append(f"File {path!r}: {len(skill.files[path]):,} bytes, not text, so for scripts only")
    return [*lines, f"Its description reads: {skill.page.description}", f"digest {skill.digest}"]


def _quoted(text: str) -> list[str]:
    """The bar keeps a line of the file from passing for one of ours."""
    return [f"| {line.expandtabs(4)}" for line in text.removesuffix("\n").split("\n")]


def _accepted(lines: list[str], question: str, agreed: bool, option: str, report: Report) -> bool:
    with open_keyboard(report.screen) as keyboard:
        if not agreed and keyboard is not None:
            asking = choose(report.screen, keyboard, printable_lines(lines), f"{question} [y/N] ")
            return asyncio.run(asking) in ("y", "yes")
    report.out.write(printable_lines(lines) + "\n")
    if not agreed:
        report.screen.say("help:", f"there is no terminal to ask at; read the above, and add {option}")
    return agreed
