"""Reads a memory file for a planner, and says what a plan learns from its being given or skipped."""

from __future__ import annotations

import os
import shlex
from typing import NamedTuple

from camel_deep.labels import CLEAN, Label, Part, Trust, join
from camel_deep.policy import Request, ToolFacts
from camel_deep.policy.errors import quoted
from camel_deep.policy.region import Region
from camel_deep.policy.schema import Rule
from camel_deep.policy.stores import hiding, write_flows
from camel_deep.runtime.guidance.endorsements import Endorsements, digest_of
from camel_deep.state import default_state_dir
from camel_deep.tools.base import Workbench
from camel_deep.tools.files import Backend
from camel_deep.tools.files.backend import check_name
from camel_deep.tools.files.guard import Guard
from camel_deep.tools.files.rewriting import text_of
from camel_deep.tools.memory import MOST_BYTES

_READ_FILE = ToolFacts("read_file", effect="read", paths=("path",))


class Memory(NamedTuple):
    text: str
    """Empty unless the planner may read it."""
    label: Label
    """What every plan must carry, with or without the text."""
    warning: Part | None = None


class Held(NamedTuple):
    """What is at a path. `data` is None if there is no file, or if there is a `problem`."""

    data: bytes | None = None
    text: str = ""
    stored: Label = CLEAN
    problem: str | None = None


def read_held(backend: Backend, path: str) -> Held:
    """Read the bytes and their stored label in one step."""
    stored = CLEAN
    try:
        check_name(path)
        with backend.open(path) as (stream, stored):
            data = stream.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            return Held(stored=stored, problem=f"it has over {MOST_BYTES:,} bytes. Shorten it")
        return Held(data, text_of(data), stored)
    except FileNotFoundError:
        return Held()
    except OSError as error:
        return Held(stored=stored, problem=str(error.strerror))
    except ValueError:
        return Held(stored=stored, problem="it is not text. Save it as UTF-8")


def with_trust(label: Label, trust: Trust) -> Label:
    """Keep a label's classes and readers, and say anew how far it is trusted."""
    origins = (origin._replace(trusted=trust is Trust.TRUSTED) for origin in label.origins)
    return Label.make(trust, label.classes, label.readers, origins, label.more_origins)


def hidden_by(bench: Workbench, path: str, label: Label) -> Rule | None:
    """Return the rule that keeps a file with this label from being read unasked."""
    request = Request(_READ_FILE, {"path": Part(path, label)}, label, (path,), agent=bench.agent)
    return hiding(bench.policy._document, request)


def as_endorsed(backend: Backend, path: str, data: bytes, stored: Label) -> Label:
    """Return the stored label of these bytes, trusted if a person has endorsed them."""
    endorsements = None if stored.trust is Trust.TRUSTED else Endorsements.of(backend, path)
    endorsed = endorsements is not None and endorsements.current() == digest_of(data)
    return with_trust(stored, Trust.TRUSTED) if endorsed else stored


def load_memory(bench: Workbench, backend: Backend, path: str) -> Memory:
    """Only the file's label, and a person's endorsement of its bytes, decide whether it is given."""
    source = Label.of(bench.policy._origin("read_file", None, None, path)._replace(tool="memory"))
    if Guard(backend, bench.protected).is_sealed(path):
        return Memory("", CLEAN, _skipped(path, "it is camel-deep's own state.", CLEAN))
    held, endorsements = read_held(backend, path), Endorsements.of(backend, path)
    label, is_there = join(source, held.stored), held.data is not None or held.problem is not None
    if rule := hidden_by(bench, path, source):
        return Memory("", CLEAN, _hidden(path, rule, source) if is_there else None)
    endorsed = None if endorsements is None or label.trust is Trust.TRUSTED else endorsements.current()
    trusted = label.trust is Trust.TRUSTED or (held.data is not None and digest_of(held.data) == endorsed)
    if endorsed is None and source.trust is not Trust.TRUSTED:
        carried = CLEAN  # Nothing that a plan did could have had it read.
    elif not is_there and trusted and not _could_be_made(bench, path, source):
        carried = CLEAN
    else:
        # Whoever changed an endorsed file chose between two things that the planner might be given.
        carried = with_trust(label, Trust.TRUSTED if trusted or endorsed is None else Trust.CHOSEN)
    if rule := hidden_by(bench, path, label):
        return Memory("", carried, _hidden(path, rule, label) if is_there else None)
    if held.problem is not None and endorsed is None:
        return Memory("", carried, _skipped(path, f"{held.problem}.", label))
    if trusted or not (is_there or endorsed):
        return Memory(held.text.strip(), carried)
    why = _untrusted(
        path, endorsements, voided=endorsed is not None, by_path=source.trust is not Trust.TRUSTED
    )
    return Memory("", carried, _skipped(path, why, label))


def _could_be_made(bench: Workbench, path: str, source: Label) -> bool:
    """Say whether a file's absence can tell of data that is not for everyone."""
    flows = write_flows(bench.policy._document, Region.only(path))
    return any(source.readers is not None or any(map(flow.accepts.has, source.classes)) for flow in flows)


def _hidden(path: str, rule: Rule, label: Label) -> Part:
    return _skipped(path, f"rule {quoted(rule.name)} keeps it from being read.", label)


def _skipped(path: str, why: str, label: Label) -> Part:
    return Part(f"The memory file {path} was skipped: {why}", label)


def _untrusted(path: str, endorsements: Endorsements | None, *, voided: bool, by_path: bool) -> str:
    fixes = []
    if endorsements is not None:
        disk, words = endorsements.disk, [endorsements.path]
        words += ["--workspace", str(disk.root)] if str(disk.root) != os.getcwd() else []
        words += ["--state-dir", str(disk.state_dir)] if disk.state_dir != default_state_dir() else []
        fixes.append(f"review it with: camel-deep memory endorse {shlex.join(words)}")
        fixes += [f"or do without it: camel-deep memory revoke {shlex.join(words)}"] if voided else []
    if voided:
        why = 'it has changed since it was endorsed. Until that is settled, plans count as "chosen".'
    elif by_path:
        why = "it is untrusted."
        fixes.append(
            f'if nobody hostile can write it, add a [[source]] with paths = ["{path}"], trusted = true'
        )
    else:
        why = "untrusted data was written to it."
        fixes += [] if fixes else ["write it anew from trusted text"]
    return "\nhelp: ".join([why, *fixes])
