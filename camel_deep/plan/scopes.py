"""Decides which variable each name means, by Python's rules."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Any, Literal

from camel_deep.labels import CLEAN
from camel_deep.plan.grammar import children
from camel_deep.plan.heap import UNBOUND, Cell, Region

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Refuse = Callable[[ast.AST, str, str], None]


class Variable:
    """A global, which has a `cell`, or a local, which has a `slot` in its scope's frames."""

    __slots__ = ("assignments", "cell", "deleted", "lost", "name", "predefined", "region", "scope", "slot")

    def __init__(self, name: str, scope: Scope | None, predefined: Any = UNBOUND) -> None:
        self.name = name
        self.scope = scope
        self.predefined = predefined
        """The tool or built-in that a global means until it is assigned."""
        self.cell = Cell((predefined, CLEAN)) if scope is None else None
        self.slot = 0 if scope is None else len(scope.variables) + 1
        self.region: Region | None = None
        """Set for a local that lives in a `Box`, since it can change while its frame is not running."""
        self.assignments = 0
        self.deleted = False
        self.lost = False
        """Whether an earlier turn's value could not be kept, which data inside it may have decided."""


class Scope:
    """The plan's top level, a function, or a comprehension."""

    def __init__(self, kind: Literal["plan", "function", "eager", "lazy"], parent: Scope | None) -> None:
        self.kind = kind
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.variables: dict[str, Variable] = {}
        self.declared: dict[str, ast.Global | ast.Nonlocal] = {}

    @property
    def is_comprehension(self) -> bool:
        """Whether only `for` clauses bind names here."""
        return self.kind in ("eager", "lazy")


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    """Return all parameters, in the order of their slots."""
    rest = [arguments.vararg, arguments.kwarg]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *filter(None, rest)]


def imported_name(alias: ast.alias) -> str:
    """Return the name that an import binds."""
    return alias.asname or alias.name.partition(".")[0]


class Resolver:
    """Walks one plan in the order in which it runs."""

    def __init__(self, find_global: Callable[[str], Variable], refuse: Refuse) -> None:
        self._find_global = find_global
        self._refuse = refuse
        self.top = self._scope = Scope("plan", None)
        self.variables: dict[ast.AST, Variable] = {}
        self.scopes: dict[ast.AST, Scope] = {}
        self.doubtful: set[ast.AST] = set()
        """Reads of a variable that may be unbound, which is then something that data can decide."""
        self.assigned_globals: dict[str, int] = {}
        """In how many places the plan assigns each."""
        self.global_reads: list[ast.Name] = []
        self.calls: list[ast.Call] = []
        self.attributes: list[ast.Attribute] = []
        self.imports: list[ast.Import | ast.ImportFrom] = []
        self.with_items: list[ast.withitem] = []
        self._reads: list[tuple[ast.Name, Scope, Scope | None]] = []
        self._writes: list[tuple[ast.AST, str, Scope, bool]] = []
        self._bound: dict[str, Scope] = {}
        self._in_loop = self._in_handler = False

    def resolve(self, tree: ast.Module) -> None:
        """Fill in the public fields."""
        self._all(tree.body)
        for node, name, scope, deletes in self._writes:
            variable = self.variables[node] = self._find(name, scope)
            if variable.scope is None:
                self.assigned_globals[name] = self.assigned_globals.get(name, 0) + 1
            else:
                variable.assignments += 1
                if variable.scope is not scope:
                    variable.region = variable.region or Region()
            variable.deleted = variable.deleted or deletes
        for node, scope, binder in self._reads:
            variable = self.variables[node] = self._find(node.id, scope)
            bound = binder is (variable.scope or self.top) and not variable.deleted
            if variable.scope is None:
                self.global_reads.append(node)
            elif variable.scope.is_comprehension:
                # What an earlier round left in it tells whether an inner loop ran.
                left_over = not bound or variable.assignments > 1
                if left_over or _outlives(scope, variable.scope):
                    variable.region = variable.region or Region()
            if not bound and variable.predefined is UNBOUND:
                self.doubtful.add(node)
        for scope in self.scopes.values():
            for name, declaration in scope.declared.items():
                if isinstance(declaration, ast.Nonlocal) and self._find(name, scope).scope is None:
                    self._refuse(declaration, f"no enclosing function has {name}", f"Use `global {name}`.")

    def _find(self, name: str, start: Scope) -> Variable:
        scope: Scope | None = start
        while scope is not None and not isinstance(scope.declared.get(name), ast.Global):
            if name in scope.variables:
                return scope.variables[name]
            scope = scope.parent
        return self._find_global(name)

    def _bind(self, node: ast.AST, name: str, deletes: bool = False, walrus: bool = False) -> None:
        owner = self._scope
        while walrus and owner.is_comprehension and owner.parent:
            if name in owner.variables:
                self._refuse(node, f"{name} is this comprehension's own variable", "Use another name.")
            owner = owner.parent
        if owner is not self.top and name not in owner.declared and name not in owner.variables:
            owner.variables[name] = Variable(name, owner)
        self._writes.append((node, name, self._scope, deletes))
        if not walrus:
            self._bound[name] = owner

    def _visit(self, node: ast.AST | None) -> None:
        if node is not None:
            visit = _VISITORS.get(type(node))
            if visit is not None:
                visit(self, node)
            elif type(node) is not ast.Constant:
                self._all(children(node))

    def _all(self, nodes: Iterable[ast.AST | None], starred: bool = False) -> None:
        for node in nodes:
            self._visit(node.value if starred and type(node) is ast.Starred else node)

    def _maybe(self, *nodes: ast.AST) -> dict[str, Scope]:
        """Visit code that may not run. Return what is bound if it does."""
        before = self._bound
        self._bound = dict(before)
        self._all(nodes)
        after, self._bound = self._bound, before
        return after

    def _meet(self, *paths: dict[str, Scope]) -> None:
        first, *others = paths
        self._bound = {name: by for name, by in first.items() if all(path.get(name) is by for path in others)}

    def _enter(self, node: ast.AST, kind: Literal["function", "eager", "lazy"]) -> tuple[Any, ...]:
        saved = self._scope, self._bound, self._in_loop, self._in_handler
        self._scope = self.scopes[node] = Scope(kind, self._scope)
        self._bound, self._in_loop, self._in_handler = dict(self._bound), False, False
        return saved

    def _leave(self, saved: tuple[Any, ...]) -> None:
        self._scope, self._bound, self._in_loop, self._in_handler = saved

    def _name(self, node: ast.Name) -> None:
        if type(node.ctx) is ast.Load:
            self._reads.append((node, self._scope, self._bound.get(node.id)))
        else:
            self._bind(node, node.id, deletes=type(node.ctx) is ast.Del)

    def _attribute(self, node: ast.Attribute) -> None:
        self.attributes.append(node)
        self._visit(node.value)

    def _call(self, node: ast.Call) -> None:
        self.calls.append(node)
        self._all([node.func, *node.args, *(keyword.value for keyword in node.keywords)], starred=True)

    def _display(self, node: ast.List | ast.Tuple | ast.Set) -> None:
        stars = [item for item in node.elts if type(item) is ast.Starred]
        if len(stars) > 1 and isinstance(getattr(node, "ctx", None), ast.Store):
            self._refuse(stars[1], "only one target can have a *", "Remove one.")
        self._all(node.elts, starred=True)

    def _starred(self, node: ast.Starred) -> None:
        self._refuse(node, "a * cannot stand here", "Use it inside a list, a tuple or a call.")
        self._visit(node.value)

    def _walrus(self, node: ast.NamedExpr) -> None:
        self._visit(node.value)
        self._bind(node.target, node.target.id, walrus=True)

    def _comprehension(self, node: Comprehension) -> None:
        self._visit(node.generators[0].iter)
        saved = self._enter(node, "lazy" if isinstance(node, ast.GeneratorExp) else "eager")
        for index, clause in enumerate(node.generators):
            self._all([clause.iter if index else None, clause.target, *clause.ifs])
        self._all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        self._leave(saved)

    def _function(self, node: ast.FunctionDef | ast.Lambda) -> None:
        self._all([*node.args.defaults, *node.args.kw_defaults])
        if isinstance(node, ast.FunctionDef):
            self._bind(node, node.name)
        saved = self._enter(node, "function")
        for parameter in parameters(node.args):
            if parameter.arg in self._scope.variables:
                self._refuse(parameter, f"the parameter {parameter.arg} appears twice", "Rename one.")
            self._bind(parameter, parameter.arg)
        self._all(node.body if isinstance(node.body, list) else [node.body])
        self._leave(saved)

    def _class(self, node: ast.ClassDef) -> None:
        self._all(node.bases)
        for member in node.body:
            if isinstance(member, ast.Assign | ast.AnnAssign):
                self._all([getattr(member, "annotation", None), member.value])
        self._bind(node, node.name)

    def _declare(self, node: ast.Global | ast.Nonlocal) -> None:
        for name in node.names:
            if name in self._scope.variables:
                self._refuse(node, f"{name} is already a local variable", "Declare it before you assign it.")
            elif self._scope is not self.top:
                self._scope.declared[name] = node
            elif isinstance(node, ast.Nonlocal):
                self._refuse(node, "nonlocal must be inside a function", "Remove it.")

    def _assign(self, node: ast.Assign) -> None:
        self._all([node.value, *node.targets])

    def _annotated(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self._all([node.value, node.target])

    def _augmented(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self._reads.append((node.target, self._scope, self._bound.get(node.target.id)))
        self._all([node.value, node.target])

    def _if(self, node: ast.If) -> None:
        self._visit(node.test)
        self._meet(self._maybe(*node.body), self._maybe(*node.orelse))

    def _loop(self, node: ast.For | ast.While) -> None:
        self._visit(node.iter if isinstance(node, ast.For) else node.test)
        outer, self._in_loop = self._in_loop, True
        self._maybe(*([node.target] if isinstance(node, ast.For) else []), *node.body)
        self._in_loop = outer
        self._maybe(*node.orelse)

    def _jump(self, node: ast.Break | ast.Continue) -> None:
        if not self._in_loop:
            self._refuse(node, f"{type(node).__name__.lower()} must be inside a loop", "Use if and else.")

    def _return(self, node: ast.Return) -> None:
        if self._scope is self.top:
            self._refuse(node, "return must be inside a function", "print() the answer instead.")
        self._visit(node.value)

    def _try(self, node: ast.Try) -> None:
        paths = [self._maybe(*node.body, *node.orelse), *map(self._maybe, node.handlers)]
        # A bare `raise` in `finally` would reveal whether the body raised.
        outer, self._in_handler = self._in_handler, False
        self._maybe(*node.finalbody)
        self._in_handler = outer
        self._meet(*paths)

    def _handler(self, node: ast.ExceptHandler) -> None:
        self._visit(node.type)
        if node.name:
            self._bind(node, node.name, deletes=True)
        outer, self._in_handler = self._in_handler, True
        self._all(node.body)
        self._in_handler = outer

    def _raise(self, node: ast.Raise) -> None:
        if node.exc is None and not self._in_handler:
            self._refuse(node, "a bare raise must be inside an except block", "Name the error to raise.")
        self._all([node.exc, node.cause])

    def _with_item(self, node: ast.withitem) -> None:
        self.with_items.append(node)
        self._all([node.context_expr, node.optional_vars])

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        self.imports.append(node)
        for alias in node.names:
            self._bind(alias, imported_name(alias))


def _outlives(reader: Scope, owner: Scope) -> bool:
    """Say whether code in `reader` can run at another time than the step of `owner` that made it."""
    while reader is not owner and reader.parent is not None:
        if reader.kind != "eager":
            return True
        reader = reader.parent
    return False


_VISITORS: dict[type, Any] = {
    ast.Name: Resolver._name,
    ast.Attribute: Resolver._attribute,
    ast.Call: Resolver._call,
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), Resolver._display),
    ast.Starred: Resolver._starred,
    ast.NamedExpr: Resolver._walrus,
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), Resolver._comprehension),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda), Resolver._function),
    ast.ClassDef: Resolver._class,
    **dict.fromkeys((ast.Global, ast.Nonlocal), Resolver._declare),
    ast.Assign: Resolver._assign,
    ast.AnnAssign: Resolver._annotated,
    ast.AugAssign: Resolver._augmented,
    ast.If: Resolver._if,
    **dict.fromkeys((ast.For, ast.While), Resolver._loop),
    **dict.fromkeys((ast.Break, ast.Continue), Resolver._jump),
    ast.Return: Resolver._return,
    ast.Try: Resolver._try,
    ast.ExceptHandler: Resolver._handler,
    ast.Raise: Resolver._raise,
    ast.withitem: Resolver._with_item,
    **dict.fromkeys((ast.Import, ast.ImportFrom), Resolver._import),
}
