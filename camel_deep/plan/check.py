"""Checks a whole plan before any of it runs: syntax, names, imports and tool calls."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from camel_deep.plan import hints
from camel_deep.plan.diagnostics import Source
from camel_deep.plan.grammar import Grammar, Rejected, closing_expressions, parse
from camel_deep.plan.heap import UNBOUND
from camel_deep.plan.host import HostFunction
from camel_deep.plan.library import BUILTINS, MODULES, files
from camel_deep.plan.machine import Machine
from camel_deep.plan.scopes import Resolver, Variable, imported_name
from camel_deep.plan.values import Module

_MOST_PROBLEMS = 20
_LONGEST_SUGGESTION = 40
_MOST_CANDIDATES = 500


@dataclass(frozen=True)
class Checked:
    """A plan that may run."""

    source: Source
    tree: ast.Module
    names: Resolver
    steps: dict[ast.AST, int]
    closing: set[ast.stmt]


def check(
    text: str, vm: Machine, find_global: Callable[[str], Variable], defined: Collection[str]
) -> Checked:
    """Return the checked plan, or raise `Rejected` with its problems in order."""
    source = Source(text)
    tree = parse(source, vm.limits)
    checker = _Checker(source, vm, find_global, defined)
    checker.check(tree)
    checker.check_names(tree)
    checker.reject_if_needed()
    return Checked(source, tree, checker.names, checker.steps, closing_expressions(tree.body))


class _Checker(Grammar):
    def __init__(
        self, source: Source, vm: Machine, find_global: Callable[[str], Variable], defined: Collection[str]
    ) -> None:
        super().__init__(source, vm.limits)
        self.host = vm.host
        self.defined = defined
        self.names = Resolver(find_global, self.refuse)
        self.modules: dict[Variable, Module] = {}

    def refuse(self, node: ast.AST, message: str, help: str) -> None:
        super().refuse(node, message, help)
        if len(self.problems) == _MOST_PROBLEMS:
            self.reject_if_needed()

    def reject_if_needed(self) -> None:
        if self.problems:
            raise Rejected(sorted(dict.fromkeys(self.problems), key=lambda found: (found.line, found.start)))

    def check_names(self, tree: ast.Module) -> None:
        names = self.names
        names.resolve(tree)
        for statement in names.imports:
            self._import(statement)
        callees = {call.func: call for call in names.calls}
        contexts = {item.context_expr for item in names.with_items}
        for node in names.global_reads:
            if self._is_assigned(node.id):
                continue
            call = callees.get(node)
            if names.variables[node].predefined is UNBOUND:
                self._undefined(node)
            elif node.id in self.host:
                self._tool(node, self.host[node.id], call)
            elif node.id == "open":
                self._open(node, call, call in contexts)
        for context in contexts:
            if not isinstance(context, ast.Call) or _last_name(context.func) not in ("open", "StringIO"):
                self.refuse(context, "`with` only works on open(...)", "Assign the value to a name instead.")
        for attribute in names.attributes:
            module = self._module(attribute.value)
            if module is not None and attribute.attr not in module.members:
                self._missing(attribute, module, attribute.attr)
            elif self._means_the_datetime_module(attribute):
                self.refuse(attribute, "here datetime is the class, not the module", "Add `import datetime`.")

    def _means_the_datetime_module(self, node: ast.Attribute) -> bool:
        variable = self.names.variables.get(node.value)
        unassigned = variable is not None and variable.scope is None and not self._is_assigned(variable.name)
        return (
            unassigned and _last_name(node.value) == "datetime" and node.attr in MODULES["datetime"].members
        )

    def _is_assigned(self, name: str) -> bool:
        return name in self.names.assigned_globals or name in self.defined

    def _undefined(self, node: ast.Name) -> None:
        known = [*self.names.assigned_globals, *self.defined, *self.host, *BUILTINS]
        homes = [name for name, module in MODULES.items() if node.id in module.members]
        help = (
            hints.NAMES.get(node.id)
            or (homes and len(node.id) > 1 and f"Import it first: from {homes[0]} import {node.id}")
            or hints.MODULES.get(node.id)
            or _did_you_mean(node.id, known)
            or (node.id[0].isupper() and f"Define it first, as in `class {node.id}(BaseModel): ...`.")
            or "Assign it first, or use one of the listed tools."
        )
        self.refuse(node, f"{node.id} is not defined", help)

    def _tool(self, node: ast.Name, tool: HostFunction, call: ast.Call | None) -> None:
        if tool.refusal is not None:
            self.refuse(node, f"{tool.name} cannot be used", tool.refusal)
        elif call is not None:
            keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
            positional = [None for argument in call.args if not isinstance(argument, ast.Starred)]
            complete = len(keywords) + len(positional) == len(call.keywords) + len(call.args)
            try:
                (tool.signature.bind if complete else tool.signature.bind_partial)(*positional, **keywords)
            except TypeError as error:
                self.refuse(call, f"{tool.name}(): {error}", f"Call it as {tool.name}{tool.signature}.")

    def _open(self, node: ast.Name, call: ast.Call | None, in_with: bool) -> None:
        given = (
            [*call.args[1:2], *(word.value for word in call.keywords if word.arg == "mode")] if call else []
        )
        mode = getattr(given[0], "value", None) if given else "r"
        if call is None or not isinstance(mode, str) or mode not in files.MODES:
            self.refuse(node, 'open() needs the literal mode "r", "w", "a" or "x"', hints.FILE_TOOLS)
            return
        if not in_with and not mode.startswith("r"):
            self.refuse(call, "a file can only be written inside `with open(...) as f:`", hints.FILE_TOOLS)
        for name in files.MODES[mode]:
            if name not in self.host:
                self.refuse(
                    node, f"open() needs the tool {name}, which is not loaded", "Use the listed tools."
                )
            else:
                self._tool(node, self.host[name], None)

    def _import(self, statement: ast.Import | ast.ImportFrom) -> None:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                if module := self._find_module(alias, alias.name):
                    bound = module if alias.asname else MODULES[imported_name(alias)]
                    self.modules[self.names.variables[alias]] = bound
        elif module := self._find_module(statement, "." * statement.level + (statement.module or "")):
            for alias in statement.names:
                if alias.name == "*":
                    self.refuse(statement, "import * is not supported in a plan", "Name what you import.")
                elif alias.name not in module.members:
                    self._missing(alias, module, alias.name)

    def _find_module(self, node: ast.AST, name: str) -> Module | None:
        if name not in MODULES:
            instead = hints.MODULES.get(
                name.partition(".")[0], f"A plan can import: {', '.join(hints.importable())}."
            )
            self.refuse(node, f"{name} cannot be imported", f"Remove this import. {instead}")
        return MODULES.get(name)

    def _module(self, node: ast.expr) -> Module | None:
        variable = self.names.variables.get(node)
        if variable is None or variable.scope is not None:
            return None
        if self.names.assigned_globals.get(variable.name, 0) > (variable in self.modules):
            return None
        if variable in self.modules:
            return self.modules[variable]
        known = variable.predefined
        return known if isinstance(known, Module) and variable.name not in self.defined else None

    def _missing(self, node: ast.AST, module: Module, name: str) -> None:
        help = (
            hints.NAMES.get(name)
            or _did_you_mean(name, module.members)
            or f"It has: {', '.join(module.members)}."
        )
        self.refuse(node, f"{module.name}.{name} is not available in a plan", help)


def _last_name(node: ast.expr) -> str | None:
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _did_you_mean(name: str, known: Iterable[str]) -> str | None:
    candidates = [other for other in known if len(other) <= _LONGEST_SUGGESTION][-_MOST_CANDIDATES:]
    close = difflib.get_close_matches(name[: 2 * _LONGEST_SUGGESTION], candidates, n=1, cutoff=0.75)
    return f"Did you mean {close[0]}?" if close else None
