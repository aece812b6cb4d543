"""One skill's files, read once, and what its SKILL.md says."""

from __future__ import annotations

import errno
import hashlib
import json
import os
import re
import stat
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from camel_deep.text import decode_source, printable

MAIN = "SKILL.md"
MOST_FILES = 1_000
MOST_BYTES = 20_000_000
MOST_SHOWN_CHARACTERS = 100_000

_MOST_FRONT_CHARACTERS = 16_000
_MOST_DEPTH = 16
_LEFT_OUT = (".git", "__pycache__", ".DS_Store", "Thumbs.db")
_FRONT = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


class BadSkill(ValueError):
    """A skill cannot be used. The message may quote it, so it is for a person only."""


class Page(NamedTuple):
    """What SKILL.md says."""

    description: str
    instructions: str
    departures: list[str]
    """How it departs from the specification, though it could be used."""


class Skill:
    """A name and the bytes of every file. Nothing here is trusted until `digest` matches a pin."""

    def __init__(self, name: str, files: dict[str, bytes]) -> None:
        self.name = name
        self.files = dict(sorted(files.items()))
        listed = [[path, hashlib.sha256(data).hexdigest()] for path, data in self.files.items()]
        self.digest = hashlib.sha256(json.dumps(["camel-deep skill 1", name, listed]).encode()).hexdigest()

    @cached_property
    def page(self) -> Page:
        """Raises BadSkill."""
        if len(self.name) > 64 or not all(word.isalnum() for word in re.split("[-_]+", self.name)):
            raise BadSkill("its name must be up to 64 letters, digits and hyphens")
        try:
            text = decode_source(self.files.get(MAIN, b""))
        except ValueError as error:
            raise BadSkill(f"cannot read its {MAIN}: {error}") from None
        if len(text) > MOST_SHOWN_CHARACTERS:
            raise BadSkill(
                f"its {MAIN} has over {MOST_SHOWN_CHARACTERS:,} characters: move some to references/"
            )
        if (front := _FRONT.match(text)) is None:
            raise BadSkill(f"its {MAIN} must start with a name and a description, between two lines of ---")
        fields = _fields(front[1].replace("\xa0", " "), text.count("\n", 0, front.start(1)))
        for key in ("name", "description"):
            if not isinstance(fields.get(key), str) or not fields[key].strip():
                raise BadSkill(f"its {MAIN} needs a {key}, as text")
        description = printable(" ".join(fields["description"].split()))
        return Page(description, text[front.end() :].strip(), list(_departures(self.name, fields)))


def _departures(name: str, fields: dict[str, Any]) -> Iterator[str]:
    if fields["name"] != name:
        yield f"the name in its {MAIN} must be that of its folder"
    if name != name.lower() or "_" in name or "--" in name:
        yield "its name must be in lower case, with single hyphens between words"
    for key, most in (("description", 1024), ("compatibility", 500)):
        if not isinstance(fields.get(key, ""), str) or len(fields.get(key, "").strip()) > most:
            yield f"its {key} must be text of at most {most:,} characters"


def _fields(front: str, lines_before: int) -> dict[str, Any]:
    """Every scalar stays text, no tag builds an object, and with no alias nothing can multiply."""
    import yaml

    if len(front) > _MOST_FRONT_CHARACTERS:
        raise BadSkill(f"its front matter has over {_MOST_FRONT_CHARACTERS:,} characters")
    try:
        depth = 0
        for event in yaml.parse(front, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > _MOST_DEPTH:
                raise BadSkill("its front matter has an alias or deep nesting: write the values out")
        fields = yaml.load(front, yaml.BaseLoader)
    except BadSkill:
        raise
    except yaml.reader.ReaderError:
        raise BadSkill("its front matter has a control character: remove it") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        where = "" if mark is None else f" on line {lines_before + mark.line + 1}"
        raise BadSkill(f"its {MAIN} is not valid YAML{where}: put quotes round text with a colon") from None
    return fields if isinstance(fields, dict) else {}


def skill_folders(folder: Path) -> list[Path]:
    """Return `folder` if it is a skill, and each skill directly in it. Raises OSError."""
    inner = sorted(folder.iterdir())
    return [place for place in (folder, *inner) if os.path.lexists(place / MAIN)]


def read_folder(folder: Path) -> Skill:
    """Read every file, and follow no link inside. Raises BadSkill."""
    files: dict[str, bytes] = {}
    room = MOST_BYTES
    try:
        top = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        with closing(_walk(top, "")) as found:
            for count, (at, name, path) in enumerate(found):
                if count == MOST_FILES:
                    raise BadSkill(f"it has over {MOST_FILES:,} files and folders")
                if name is not None:
                    files[path] = _read(at, name, path, room)
                    room -= len(files[path])
    except OSError as error:
        raise BadSkill(f"cannot read it: {error.strerror}") from None
    return Skill(folder.name, files)


def _walk(folder: int, prefix: str) -> Generator[tuple[int, str | None, str], None, None]:
    """Yield each entry's folder, its name unless it is a folder too, and its path. Closes `folder`."""
    try:
        if prefix.count("/") > _MOST_DEPTH:
            raise BadSkill(f"its folders are over {_MOST_DEPTH} deep")
        for name in sorted(set(os.listdir(folder)).difference(_LEFT_OUT)):
            is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode)
            path = prefix + os.fsencode(name).decode("utf-8", "surrogateescape")
            yield folder, None if is_folder else name, path
            if is_folder:
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                yield from _walk(inner, f"{path}/")
    finally:
        os.close(folder)


def _read(folder: int, name: str, path: str, room: int) -> bytes:
    if not stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
        raise BadSkill(f"{path!r} is a link or a special file: replace it with a copy")
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as stream:
        if not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            raise OSError(errno.EAGAIN, "it is being changed")
        data = stream.read(min(room, os.fstat(stream.fileno()).st_size) + 1)
    if len(data) > room:
        raise BadSkill(f"it holds over {MOST_BYTES // 1_000_000} MB")
    return data


def from_adk(given: Any) -> Skill:
    """Lay an ADK `Skill` out as files. Raises BadSkill."""
    resources, name = given.resources, given.frontmatter.name
    front = {"name": name, "description": " ".join(given.frontmatter.description.split())}
    texts = {MAIN: f"---\n{json.dumps(front, ensure_ascii=False)}\n---\n{given.instructions}"}
    texts |= {f"scripts/{path}": script.src for path, script in resources.scripts.items()}
    for kind in ("references", "assets"):
        texts |= {f"{kind}/{path}": content for path, content in getattr(resources, kind).items()}
    for path in texts:
        if "\0" in path or {"", ".", ".."} & set(path.split("/")):
            raise BadSkill(f"{path!r} is not a plain path inside it")
    files = {
        path: text.encode(errors="replace") if isinstance(text, str) else text for path, text in texts.items()
    }
    if len(files) > MOST_FILES or sum(map(len, files.values())) > MOST_BYTES:
        raise BadSkill(f"it has over {MOST_FILES:,} files or {MOST_BYTES // 1_000_000} MB")
    return Skill(name, files)
