import ast
import asyncio
import inspect
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

import pytest

from camel_deep.models import ModelError, open_model
from camel_deep.models.examples import FILE_EXAMPLES, GENERAL_EXAMPLES
from camel_deep.models.planner import Attempt, Planner
from camel_deep.models.replies import unfence
from camel_deep.models.stubs import write_stubs
from camel_deep.testing import ScriptedModel
from camel_deep.tools.files import MemoryBackend, file_tools
from tests.models.schemas import Invoice, Status

FILE_TOOLS = [(tool.name, tool.signature, tool.description) for tool in file_tools(MemoryBackend())]


class Filter(TypedDict):
    words: list[str]
    limit: NotRequired[int]


@dataclass
class Folder:
    path: Path
    children: "list[Folder]"
    _handle: int = 0


MARKER = object()


def find(
    where: Filter, *, status: Status = Status.DUE, tags: Any = frozenset("abc"), token: Any = MARKER
) -> list[Invoice]:
    '''Find invoices.

    Says """hello""".'''


def tree(depth: Annotated[int, MARKER] = 1, *names: str, **options: bool) -> Folder | None: ...


TOOLS = [(tool.__name__, inspect.signature(tool), tool.__doc__ or "") for tool in (tree, find)]


def request_for(tools, task="Do it.", variables=(), history=(), instruction=None):
    script = ScriptedModel(["pass"])
    asyncio.run(Planner(open_model(script), tools, "POLICY", instruction).plan(task, variables, history))
    return script.requests[0], script.prompts[0]


def test_stubs_spell_out_every_record():
    assert (
        write_stubs(TOOLS)
        == '''\
class Filter(TypedDict):
    words: list[str]
    limit: int
class Status(Enum):
    PAID = "paid"
    DUE = "due"
class Line:
    title: str
    amount: Decimal  # With tax
class Invoice:
    contact: EmailStr
    issued: date
    status: Status
    currency: Literal["EUR"]
    lines: list[Line]
    note: str | None
class Folder:
    path: str
    children: list[Folder]
def find(where: Filter, *, status: Status = "due", tags: Any = ..., token: Any = ...) -> list[Invoice]:
    """Find invoices.

    Says \'\'\'hello\'\'\'."""
def tree(depth: int = 1, *names: str, **options: bool) -> Folder | None: ...'''
    )


def test_the_prompt_is_the_same_in_another_process():
    script = "from tests.models.test_planner import *; print(request_for(FILE_TOOLS + TOOLS)[1], end='')"
    other = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=Path(__file__).parents[2])
    assert other == request_for(TOOLS + FILE_TOOLS)[1]


def test_what_varies_comes_last():
    first, _ = request_for(FILE_TOOLS, instruction="Be brief.")
    history = [Attempt("one()", "It failed."), Attempt("two()", "It failed again.")]
    later, _ = request_for(FILE_TOOLS, "Count.", ["stdin", "total"], history, "Be brief.")
    assert first.config == later.config
    assert "POLICY" in first.config.system_instruction and "Be brief." in first.config.system_instruction
    assert later.contents[:-5] == first.contents[:-1]
    texts = [turn.parts[0].text for turn in later.contents[-5:]]
    assert texts[0] == "Task: Count." and "one()" in texts[1] and texts[2].startswith("It failed.")
    assert texts[4].endswith("stdin, total")
    assert [turn.role for turn in later.contents] == ["user", "model"] * (len(later.contents) // 2) + ["user"]
    assert not later.config.tools


def test_the_prompt_names_no_tool_that_the_planner_lacks():
    _, text = request_for(TOOLS)
    assert not [name for name in ("read_file", "extract", "glob") if name in text]
    _, text = request_for([tool for tool in FILE_TOOLS if tool[0] != "write_file"])
    assert "read_file(" in text and "write_file" not in text


@pytest.mark.parametrize("example", FILE_EXAMPLES + GENERAL_EXAMPLES, ids=lambda example: example.task[-40:])
def test_an_example_declares_the_tools_that_it_calls(example):
    names = {node.id for node in ast.walk(ast.parse(example.plan)) if isinstance(node, ast.Name)}
    assert names & {"extract", *(tool[0] for tool in FILE_TOOLS)} == set(example.needs.split())


WITH_FENCE = 'write_file("/a.md", """\n```python\nx = 1\n```\n""")'


@pytest.mark.parametrize(
    ("reply", "plan"),
    [
        ("a = 1\n", "a = 1"),
        ("    a = 1\n    b = 2", "a = 1\nb = 2"),
        ("```python\na = 1\n```", "a = 1"),
        ("\ufeff```Python\r\na = 1\r\n```\r\n", "a = 1"),
        ("Here's the plan:\n\n```py\na = 1\n```\nIt's done.", "a = 1"),
        ("```\na = 1\n```", "a = 1"),
        ("~~~python\na = 1\n~~~", "a = 1"),
        ("1. Run this:\n   ```python\n   if a:\n       b()\n   ```", "if a:\n    b()"),
        ("```python\na = 1", "a = 1"),
        ("a = 1\n```", "a = 1"),
        ("```python\na = 1```", "a = 1"),
        ("Sure: ```python\na = 1\n```", "a = 1"),
        ("```python print(1)```", "print(1)"),
        ("<think>\n```python\nwrong()\n```\n</think>\n```python\na = 1\n```", "a = 1"),
        ("```python\na = 1\n```\nOutput:\n```\n1\n```", "a = 1"),
        ("```json\n{}\n```\n```python\na = 1\n```", "a = 1"),
        ("```python\na = 1\n```\nAgain:\n```python\na = 1\n```", "a = 1"),
        ("```python\na = (\n```\nSorry.", "a = ("),
        (WITH_FENCE, WITH_FENCE),
        (f"```python\n{WITH_FENCE}\n```", WITH_FENCE),
        (f"````python\n{WITH_FENCE}\n````", WITH_FENCE),
        ("I can't do that.", "I can't do that."),
    ],
)
def test_unfence(reply, plan):
    assert unfence(reply) == plan


@pytest.mark.parametrize(
    "reply",
    ["```python\npay(5)\n```\nOr, better:\n```python\npay(6)\n```", "<think>\n```python\npay(5)\n```"],
)
def test_a_draft_or_a_choice_of_plans_is_not_a_plan(reply):
    with pytest.raises(SyntaxError):
        ast.parse(unfence(reply))


@pytest.mark.parametrize("reply", ["", " \n", "<think>Hm.</think>"])
def test_an_empty_reply_is_not_a_plan(reply):
    with pytest.raises(ModelError, match="empty reply"):
        asyncio.run(Planner(open_model(ScriptedModel([reply])), [], "").plan("Do it."))


@pytest.mark.parametrize("tools", [FILE_TOOLS, []])
def test_only_a_planner_with_files_is_told_to_search_text(tools):
    model = ScriptedModel(["print(1)"])
    asyncio.run(Planner(open_model(model), tools, "").plan("Count."))
    assert ("key word" in model.prompts[0]) == bool(tools)
