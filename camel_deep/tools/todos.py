"""The todo tools. The list lives in /todo.md, and so has its label. docs/formats.md gives the format."""

from __future__ import annotations

import re
from typing import Any, Literal, get_args

from typing_extensions import TypedDict

from camel_deep.text import printable
from camel_deep.tools.files.rewriting import FileTool, saved_like, text_of

PATH = "/todo.md"
VERSION = 1
MOST_TODOS = 1_000
MOST_CHARACTERS = 2_000

Status = Literal["pending", "in_progress", "completed"]
Priority = Literal["low", "medium", "high"]

_BOXES: dict[str, Status] = {" ": "pending", "~": "in_progress", "X": "completed", "x": "completed"}
_MARKS = {status: box for box, status in _BOXES.items()}
_VERSIONED = re.compile(r"<!-- camel-deep todos, version ([0-9]{1,9})")
_HEADER = re.compile(rf"{_VERSIONED.pattern}, last id ([0-9]{{1,9}}) -->\s*")
_ITEM = re.compile(r"[-*] \[([ ~xX])\] ([0-9]{1,9})\. `([^`]+)` \((low|medium|high)(?:, `([^`]+)`)?\)\s*")
_ESCAPE = re.compile(r"\\(?:[\\nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")
_LAST_ID = 999_999_999


class Todo(TypedDict):
    id: int
    content: str
    status: Status
    priority: Priority
    category: str


class _List:
    """The todos in a file. Its other lines are a person's, and stay."""

    def __init__(self, data: bytes) -> None:
        self.todos: list[Todo] = []
        self._data, self._last = data, 0
        self._before: list[str] = []
        self._after: list[str] = []
        others, text = self._before, text_of(data)
        for line in text.removesuffix("\n").split("\n") if text else ():
            if (stated := _VERSIONED.match(line)) and int(stated[1]) > VERSION:
                raise ValueError("the todo list was written by a later camel-deep: upgrade to use it")
            if header := _HEADER.fullmatch(line):
                self._last, others = max(self._last, int(header[2])), self._after
            elif item := _ITEM.fullmatch(line):
                box, id, content, priority, category = item.groups("")
                self.todos.append(_todo(int(id), _plain(content), _BOXES[box], priority, _plain(category)))
                self._last, others = max(self._last, int(id)), self._after
            else:
                others.append(line)

    def new_id(self, beyond: int = 0) -> int:
        self._last = max(self._last, beyond) + 1
        return self._last

    def find(self, id: int) -> Todo:
        found = [todo for todo in self.todos if todo["id"] == id]
        if len(found) != 1:
            raise ValueError(f"{len(found) or 'no'} todos have that id: see read_todos()")
        return found[0]

    def saved(self) -> bytes:
        last = max([self._last, *(todo["id"] for todo in self.todos)])
        if len(self.todos) > MOST_TODOS or last > _LAST_ID:
            raise ValueError(f"the list holds at most {MOST_TODOS:,} todos, with ids of up to 9 digits")
        header = f"<!-- camel-deep todos, version {VERSION}, last id {last} -->"
        lines = [*self._before, header, *map(_line, self.todos), *self._after]
        return saved_like("\n".join(lines) + "\n", self._data)


def read_todos(old: bytes) -> tuple[None, list[Todo]]:
    """The todo list, in order."""
    return None, _List(old).todos


def write_todos(old: bytes, todos: list[dict[str, Any] | str]) -> tuple[bytes, None]:
    """Replace the todo list. Each todo is its text, or a dict with "content" and any other keys of Todo."""
    kept = _List(old)
    given = [{"content": todo} if isinstance(todo, str) else todo for todo in todos]
    if not all({"content"} <= todo.keys() <= Todo.__annotations__.keys() for todo in given):
        raise ValueError('each todo needs "content", and may have only id, status, priority and category too')
    ids = [_id(todo.get("id")) for todo in given]
    stated = list(filter(None, ids))
    if len(set(stated)) < len(stated):
        raise ValueError("two todos have the same id")
    highest = max(stated, default=0)
    kept.todos = [
        _todo(**{**todo, "id": id or kept.new_id(highest)}) for todo, id in zip(given, ids, strict=True)
    ]
    return kept.saved(), None


def add_todo(
    old: bytes, content: str, priority: Priority = "medium", category: str = ""
) -> tuple[bytes, int]:
    """Add a todo at the end, and return its id."""
    kept = _List(old)
    kept.todos.append(_todo(kept.new_id(), content, "pending", priority, category))
    return kept.saved(), kept.todos[-1]["id"]


def update_todo(
    old: bytes,
    id: int,
    content: str | None = None,
    status: Status | None = None,
    priority: Priority | None = None,
    category: str | None = None,
) -> tuple[bytes, None]:
    """Change the fields that are given."""
    kept = _List(old)
    todo = kept.find(id)
    given = {"content": content, "status": status, "priority": priority, "category": category}
    changed: dict[str, Any] = {**todo, **{key: value for key, value in given.items() if value is not None}}
    todo.update(_todo(**changed))
    return kept.saved(), None


def complete_todo(old: bytes, id: int) -> tuple[bytes, None]:
    """Mark a todo as completed."""
    return update_todo(old, id, status="completed")


def clear_todos(old: bytes, completed_only: bool = False) -> tuple[bytes, None]:
    """Remove every todo, or only the completed ones."""
    kept = _List(old)
    kept.todos = [todo for todo in kept.todos if completed_only and todo["status"] != "completed"]
    return kept.saved(), None


def _id(given: object) -> int | None:
    if isinstance(given, str) and re.fullmatch("[0-9]{1,9}", given):
        given = int(given)
    if given is None or (type(given) is int and given > 0):
        return given
    raise ValueError("a todo's id must be a whole number from 1; leave it out to get a new one")


def _todo(
    id: int, content: Any, status: Any = "pending", priority: Any = "medium", category: Any = ""
) -> Todo:
    if not (isinstance(content, str) and content.strip() and isinstance(category, str)):
        raise ValueError("a todo's content and category must be text, and its content cannot be empty")
    if max(len(content), len(category)) > MOST_CHARACTERS:
        raise ValueError(f"a todo's content and category take at most {MOST_CHARACTERS:,} characters")
    for name, value, kind in (("status", status, Status), ("priority", priority, Priority)):
        if value not in get_args(kind):
            raise ValueError(f"a todo's {name} must be one of {', '.join(get_args(kind))}")
    return Todo(id=id, content=content, status=status, priority=priority, category=category)


def _line(todo: Todo) -> str:
    category = f", {_span(todo['category'])}" if todo["category"] else ""
    return (
        f"- [{_MARKS[todo['status']]}] {todo['id']}. {_span(todo['content'])} ({todo['priority']}{category})"
    )


def _span(text: str) -> str:
    """In a code span no Markdown is markup: no link, image or HTML."""
    escaped = printable(text.replace("\\", "\\\\"), keep_newlines=False).replace("`", "\\x60")
    return f"`{escaped}`"


def _plain(span: str) -> str:
    return _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), span)


TODOS = (
    FileTool(read_todos, list[Todo], "read", (PATH,)),
    FileTool(write_todos, places=(PATH,), creates=True),
    FileTool(add_todo, int, places=(PATH,), creates=True),
    *(FileTool(change, places=(PATH,)) for change in (update_todo, complete_todo, clear_todos)),
)
