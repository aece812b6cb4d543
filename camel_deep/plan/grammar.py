"""Parses a plan, and refuses the syntax that the language leaves out."""

from __future__ import annotations

import ast
import threading
import warnings
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from camel_deep.limits import Limits
from camel_deep.plan.diagnostics import Diagnostic, Source

_ALLOWED = {
    *(ast.Module, ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Delete, ast.Pass, ast.If),
    *(ast.For, ast.While, ast.Break, ast.Continue, ast.FunctionDef, ast.Return, ast.ClassDef, ast.Try),
    *(ast.ExceptHandler, ast.Raise, ast.Assert, ast.With, ast.withitem, ast.Import, ast.ImportFrom),
    *(ast.alias, ast.Global, ast.Nonlocal, ast.Constant, ast.Name, ast.Attribute, ast.Subscript),
    *(ast.Slice, ast.Starred, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.ListComp, ast.SetComp),
    *(ast.DictComp, ast.GeneratorExp, ast.comprehension, ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare),
    *(ast.IfExp, ast.NamedExpr, ast.Lambda, ast.arguments, ast.arg, ast.Call, ast.keyword),
    *(ast.JoinedStr, ast.FormattedValue),
}
_NO_ASYNC = ("async code", "Call tools like ordinary functions, without async or await.")
_NO_YIELD = ("yield", "Return a list, or use a generator expression: (f(x) for x in items).")
_INSTEAD = {
    "AsyncFunctionDef": _NO_ASYNC,
    "AsyncFor": _NO_ASYNC,
    "AsyncWith": _NO_ASYNC,
    "Await": _NO_ASYNC,
    "Yield": _NO_YIELD,
    "YieldFrom": _NO_YIELD,
    "Match": ("match", "Use if and elif."),
    "TryStar": ("except*", "Use a plain except."),
    "TypeAlias": ("the type statement", "Assign the type to a name."),
}
_INSTEAD_OF = {
    "__class__": "Write type(x).__name__.",
    "__dict__": "Use model_dump(), or name the fields.",
    "__members__": "Iterate over the enum.",
}
_TOKENS = ("ctx", "op", "ops")
_CLASS_HELP = "A class only lists fields, as in `class Item(BaseModel): name: str`. Put code in a function."
_STEP_NODES = 8
_FILE_NAME = "<plan>"
_PARSER = threading.RLock()
LONGEST_NAME = 200
"""Names are printed with each value of a class, and so must stay small."""


class Rejected(Exception):
    """The plan cannot start."""

    def __init__(self, problems: list[Diagnostic]) -> None:
        self.problems = problems


def parse(source: Source, limits: Limits) -> ast.Module:
    """Return the plan's tree, or raise `Rejected`."""
    text = source.text
    if len(text) > limits.source_bytes or len(text.encode(errors="replace")) > limits.source_bytes:
        hint = "Keep data in files or inputs, or raise the limit in the policy."
        raise Rejected(
            [Diagnostic(f"the plan is too long (limits.source_bytes = {limits.source_bytes})", 1, help=hint)]
        )
    try:
        tree: ast.Module = _parse(text, "exec")
    except SyntaxError as error:
        if error.msg.startswith("too many") and ("nested" in error.msg or "levels" in error.msg):
            raise too_nested(limits, error.lineno or 1) from None
        start = max((error.offset or 1) - 1, 0)
        end = error.end_offset - 1 if error.end_offset and error.end_lineno == error.lineno else None
        hint = "A plan is Python source and nothing else."
        problem = source.at_columns(error.lineno or 1, start, end, f"SyntaxError: {error.msg}", hint)
        raise Rejected([problem]) from None
    except ValueError:
        hint = "Save the plan as UTF-8, and write control characters as escapes such as \\0."
        raise Rejected([Diagnostic("the plan is not valid text", 1, help=hint)]) from None
    except (RecursionError, MemoryError):
        raise too_nested(limits) from None
    return tree


def too_nested(limits: Limits, line: int = 1) -> Rejected:
    """Describe a plan that passes the nesting limit."""
    message = f"the plan is nested too deeply (limits.nesting = {limits.nesting})"
    return Rejected([Diagnostic(message, line, help="Split it into several statements.")])


def _parse(text: str, mode: str) -> Any:
    # "\d" in a regular expression means what its writer meant. The filter touches only plans.
    warnings.filterwarnings("ignore", module=_FILE_NAME)
    # Python 3.11 keeps the parser's depth count in one place for all threads, and fails if two overlap.
    with _PARSER, suppress(SystemError):
        return ast.parse(text, _FILE_NAME, mode)
    # The other thread was one of the host's.
    with _PARSER:
        return ast.parse(text, _FILE_NAME, mode)


def children(node: ast.AST) -> list[ast.AST]:
    """Return the nodes directly below `node`, without operators and contexts."""
    found: list[ast.AST] = []
    for name in node._fields:
        if name not in _TOKENS:
            child = getattr(node, name, None)
            if type(child) is list:
                found += [item for item in child if isinstance(item, ast.AST)]
            elif isinstance(child, ast.AST):
                found.append(child)
    return found


class Grammar:
    """Finds every unsupported construct in one plan."""

    def __init__(self, source: Source, limits: Limits) -> None:
        self.source = source
        self.limits = limits
        self.problems: list[Diagnostic] = []
        self.steps: dict[ast.AST, int] = {}
        """What one pass over each statement, lambda or comprehension costs, nested ones aside."""
        self._nodes = 0

    def refuse(self, node: ast.AST, message: str, help: str) -> None:
        """Note one problem."""
        self.problems.append(self.source.at(node, message, help))

    def check(self, node: ast.AST, depth: int = 0) -> None:
        """Check `node` and all below it."""
        kind = type(node)
        if depth > self.limits.nesting:
            raise too_nested(self.limits, getattr(node, "lineno", 1))
        if kind not in _ALLOWED:
            what, instead = _INSTEAD.get(kind.__name__, (kind.__name__, "Say it in plainer Python."))
            self.refuse(node, f"{what} is not supported in a plan", instead)
            if kind is ast.Match:
                # Its patterns would only add noise.
                raise Rejected(self.problems)
        if len(getattr(node, "name", None) or "") > LONGEST_NAME:
            self.refuse(node, "this name is too long", f"Use at most {LONGEST_NAME} characters.")
        if rule := _RULES.get(kind):
            rule(self, node)
        outer = self._nodes = self._nodes + 1
        for child in children(node):
            self.check(child, depth + 1)
        if kind in _METERED or isinstance(node, ast.stmt):
            self.steps[node] = 1 + (self._nodes - outer) // _STEP_NODES
            self._nodes = outer

    def _attribute(self, node: ast.Attribute) -> None:
        if node.attr.startswith("_") and node.attr not in ("__name__", "_asdict", "_replace", "_fields"):
            self.refuse(
                node,
                f"the attribute {node.attr} is not reachable",
                _INSTEAD_OF.get(node.attr, "Use public fields and methods."),
            )

    def _constant(self, node: ast.Constant) -> None:
        if type(node.value) is int and node.value.bit_length() > self.limits.integer_bits:
            limit = f"limits.integer_bits = {self.limits.integer_bits}"
            self.refuse(node, f"this number is too large ({limit})", "Use a smaller one.")

    def _operator(self, node: ast.BinOp | ast.AugAssign) -> None:
        if isinstance(node.op, ast.MatMult):
            self.refuse(node, "the @ operator is not supported in a plan", "Use loops or comprehensions.")

    def _comprehension(self, node: ast.comprehension) -> None:
        if node.is_async:
            self.refuse(node.iter, "async code is not supported in a plan", _NO_ASYNC[1])

    def _function(self, node: ast.FunctionDef) -> None:
        for decorator in node.decorator_list:
            self.refuse(decorator, "decorators are not supported in a plan", "Call the function directly.")

    def _call(self, node: ast.Call) -> None:
        names = set()
        for keyword in node.keywords:
            if keyword.arg is not None and keyword.arg in names:
                self.refuse(node, f"the argument {keyword.arg} is given twice", "Remove one.")
            names.add(keyword.arg)

    def _try(self, node: ast.Try) -> None:
        for handler in node.handlers[:-1]:
            if handler.type is None:
                self.refuse(handler, "a bare except must come last", "Move it to the end.")

    def _class(self, node: ast.ClassDef) -> None:
        if node.decorator_list or node.keywords or not node.bases:
            message = (
                "a class must derive from BaseModel, Enum, NamedTuple or an exception, with no decorator"
            )
            self.refuse(node, message, f"Write `class {node.name}(BaseModel):`.")
        for statement in node.body:
            if isinstance(statement, ast.Pass) or is_docstring(statement):
                continue
            name = member_name(statement)
            if name is None:
                self.refuse(statement, "this cannot stand in a class", _CLASS_HELP)
            elif (
                name.startswith("_")
                or name == "Config"
                or (name.startswith("model_") and hasattr(BaseModel, name))
            ):
                self.refuse(
                    statement, f"a field cannot be called {name}", "Remove it, or give it a plain name."
                )
            elif isinstance(statement, ast.AnnAssign):
                statement.annotation = self._unquote(statement.annotation)
                if any(getattr(part, "id", None) == node.name for part in ast.walk(statement.annotation)):
                    self.refuse(statement, "a schema cannot contain itself", "Use a flat list, with ids.")

    def _unquote(self, node: ast.expr) -> ast.expr:
        """Read a quoted annotation as plan source, so that it is checked like the rest."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            try:
                parsed: ast.expr = _parse(node.value.strip(), "eval").body
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                self.refuse(node, "this annotation is not a type", "Write a type such as str or list[int].")
                return node
            for part in ast.walk(parsed):
                ast.copy_location(part, node)
            return parsed
        if isinstance(node, ast.Subscript):
            generic = getattr(node.value, "id", None) or getattr(node.value, "attr", None)
            if generic not in ("Literal", "Annotated"):
                node.slice = self._unquote(node.slice)
        elif isinstance(node, ast.Tuple):
            node.elts = [self._unquote(item) for item in node.elts]
        return node


def is_docstring(statement: ast.stmt) -> bool:
    """Say whether a statement is a lone literal."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def member_name(statement: ast.stmt) -> str | None:
    """Return the name that a statement in a class declares."""
    if isinstance(statement, ast.AnnAssign):
        return getattr(statement.target, "id", None)
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        return getattr(statement.targets[0], "id", None)
    return None


def closing_expressions(block: list[ast.stmt]) -> set[ast.stmt]:
    """Return the statements whose value is the plan's answer."""
    last = block[-1] if block else None
    blocks: list[list[ast.stmt]] = []
    if isinstance(last, ast.If):
        blocks = [last.body, last.orelse]
    elif isinstance(last, ast.With):
        blocks = [last.body]
    elif isinstance(last, ast.Try):
        blocks = [last.orelse or last.body, *(handler.body for handler in last.handlers)]
    return {last} if isinstance(last, ast.Expr) else set().union(*map(closing_expressions, blocks))


_METERED = {ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp}
_RULES: dict[type, Any] = {
    ast.Attribute: Grammar._attribute,
    ast.Constant: Grammar._constant,
    ast.BinOp: Grammar._operator,
    ast.AugAssign: Grammar._operator,
    ast.comprehension: Grammar._comprehension,
    ast.FunctionDef: Grammar._function,
    ast.Call: Grammar._call,
    ast.Try: Grammar._try,
    ast.ClassDef: Grammar._class,
}
