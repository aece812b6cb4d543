"""Loads the language's test programs, and runs one in CPython or as a plan."""

import ast
import contextlib
import copy
import io
import re
import tomllib
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from camel_deep import Policy, run_plan
from camel_deep.tools.files import MemoryBackend
from tests.language.office import TOOLS

HERE = Path(__file__).parent
POLICY = Policy.parse('version = 1\n[[allow]]\nname = "all"\ntools = ["*"]\ntrust = "any"\naccepts = ["*"]')

# What a plan may use without importing it.
PRELUDE = """
import collections, copy, csv, io, itertools, json, math, re, statistics, string
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any, Dict, List, Literal, Optional, Union
from pydantic import BaseModel, EmailStr, Field, ValidationError
"""


@dataclass(frozen=True)
class Program:
    source: str
    files: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)
    raises: bool = False


@dataclass(frozen=True)
class Ending:
    """All that two runs of a program are compared on."""

    output: str
    value: str
    error: str | None
    files: dict[str, str]
    message: str = field(default="", compare=False)


def read_cases(path: Path) -> list[dict[str, Any]]:
    return tomllib.loads(path.read_text(encoding="utf-8"))["case"]


def programs_of(case: dict[str, Any]) -> list[Program]:
    """A case holds a `program`, or one program a line in `each` and `raising`. All begin with `setup`."""
    sources = [(case["program"], case.get("raises", False))] if "program" in case else []
    sources += [(line, False) for line in case.get("each", "").splitlines()]
    sources += [(line, True) for line in case.get("raising", "").splitlines()]
    setup = case.get("setup", "")
    return [Program(setup + source, case.get("files", {}), raises=raises) for source, raises in sources]


def all_cases() -> dict[str, list[Program]]:
    return {
        f"{path.stem}: {case['name']}": programs_of(case)
        for path in sorted((HERE / "programs").glob("*.toml"))
        for case in read_cases(path)
    }


def in_cpython(program: Program) -> Ending:
    """Run with `exec`, where `open` sees only a temporary folder."""
    names: dict[str, Any] = {"__name__": "__main__", **{tool.__name__: tool for tool in TOOLS}}
    exec(PRELUDE, names)
    names.update(copy.deepcopy(program.inputs))
    printed, value, error, message = io.StringIO(), None, None, ""
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        root = Path(folder).resolve()
        for name, text in program.files.items():
            (root / name.lstrip("/")).write_bytes(text.encode())

        def open_in_root(path: str, *args: Any, **kwargs: Any) -> Any:
            target = (root / path.lstrip("/")).resolve()
            assert target.is_relative_to(root)
            return open(target, *args, **kwargs)

        names["open"] = open_in_root
        tree = ast.parse(program.source)
        _keep_last_expression(tree.body)
        code = compile(ast.fix_missing_locations(tree), "<test>", "exec")
        try:
            with contextlib.redirect_stdout(printed):
                exec(code, names)
            value = names.get("last_expression")
        except Exception as raised:
            error, message = type(raised).__name__, str(raised)
        files = {f"/{path.name}": path.read_bytes().decode() for path in root.iterdir()}
    return Ending(printed.getvalue(), shown(value), error, files, message)


def _keep_last_expression(block: list[ast.stmt]) -> None:
    match block[-1:]:
        case [ast.Expr(value)]:
            block[-1] = ast.Assign([ast.Name("last_expression", ast.Store())], value)
        case [ast.If() as last]:
            _keep_last_expression(last.body)
            _keep_last_expression(last.orelse)
        case [ast.With() as last]:
            _keep_last_expression(last.body)
        case [ast.Try() as last]:
            for inner in (last.orelse or last.body, *(handler.body for handler in last.handlers)):
                _keep_last_expression(inner)


def as_plan(program: Program) -> Ending:
    """Run through the gate. Inputs and tools' results are untrusted."""
    backend = MemoryBackend(program.files)
    result = run_plan(program.source, policy=POLICY, tools=TOOLS, backend=backend, inputs=program.inputs)
    files = {path: data.decode() for path, data in backend.files.items()}
    kind = re.match(r"line \d+: (\w+)", result.error or "")
    error = kind[1] if kind and result.status == "failed" else result.error and result.status
    return Ending(result.output, shown(result.value), error, files, result.error or "")


def shown(value: Any) -> str:
    """A repr that ignores the order of sets."""
    if type(value) in (set, frozenset):
        return f"{type(value).__name__}({', '.join(sorted(map(shown, value)))})"
    if type(value) in (list, tuple):
        items = ", ".join(map(shown, value))
        return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
    if type(value) is dict:
        return "{" + ", ".join(f"{shown(key)}: {shown(item)}" for key, item in value.items()) + "}"
    return repr(value)


def _rewritten(program: Program, body: list[ast.stmt], **inputs: Any) -> Program:
    source = ast.unparse(ast.fix_missing_locations(ast.Module(body, [])))
    return replace(program, source=source, inputs=program.inputs | inputs)


def _branch(body: list[ast.stmt]) -> ast.stmt:
    if isinstance(body[0], ast.ImportFrom) and body[0].module == "__future__":
        return ast.Pass() if len(body) == 1 else _branch(body[1:])
    return ast.If(ast.Name("untrusted_flag"), body, [])


def in_one_branch(program: Program) -> Program:
    """Put the whole program inside an `if` on untrusted data."""
    return _rewritten(program, [_branch(ast.parse(program.source).body)], untrusted_flag=True)


def in_many_branches(program: Program) -> Program:
    """Put each statement that changes something inside its own `if` on untrusted data."""

    class Wrap(ast.NodeTransformer):
        def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
            return node

        def visit(self, node: ast.AST) -> Any:
            node = super().visit(node)
            changes = isinstance(node, ast.Expr | ast.AugAssign | ast.Delete | ast.Return | ast.Raise) or (
                isinstance(node, ast.Assign) and not isinstance(node.targets[0], ast.Name)
            )
            return _branch([node]) if changes else node

    return _rewritten(program, Wrap().visit(ast.parse(program.source)).body, untrusted_flag=True)


def with_untrusted_literals(program: Program) -> Program:
    """Turn each literal number and string into an untrusted input."""
    inputs: dict[str, Any] = {}

    class Lift(ast.NodeTransformer):
        def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
            return node

        def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
            return node

        def visit_Call(self, node: ast.Call) -> ast.AST:
            return node if getattr(node.func, "id", None) == "open" else self.generic_visit(node)

        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            if type(node.value) not in (bool, int, float, str, bytes):
                return node
            name = f"untrusted_{len(inputs)}"
            inputs[name] = node.value
            return ast.Name(name)

    body = Lift().visit(ast.parse(program.source)).body
    return _rewritten(program, body, **inputs)


VARIANTS: dict[str, Callable[[Program], Program]] = {
    "as written": lambda program: program,
    "in one branch": in_one_branch,
    "in many branches": in_many_branches,
    "with untrusted literals": with_untrusted_literals,
}
