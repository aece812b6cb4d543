"""Puts a secret into each position of one use of the library, and compares what a public sink could get.

A sample becomes one function with a parameter for each position. All are a public 0, which gives the sample
as written, but for one: that is a secret 0, 1 or 2.
"""

import ast
from dataclasses import dataclass, field
from datetime import UTC, datetime

from camel_deep.labels import CLEAN, Part, join
from camel_deep.limits import Limits
from camel_deep.plan.heap import NONE, DefaultDict, Keyed, List
from camel_deep.plan.library import BUILTINS, DOES_BY_NAME
from camel_deep.plan.machine import PlanError
from camel_deep.plan.plain import describe
from camel_deep.plan.scopes import Variable
from camel_deep.plan.site import CONSTRUCTORS
from camel_deep.plan.values import Bound, Builtin, Does, Function, Iter, Module, View
from tests.plan.harness import SECRET, Trace, interpreter

HIDDEN = "<secret>"
_CLASSES = {
    "Box": "class Box(BaseModel):\n    n: int\n    xs: list[int] = []\n    note: str | None = None",
    "Mixed": "class Mixed(BaseModel):\n    xs: list[int] | list[float]",
    "Outer": "class Outer(BaseModel):\n    box: Box | None\n    mixed: Mixed\n    d: dict[str, int] = {}",
    "Loose": "class Loose(BaseModel):\n    x: Any",
    "Point": "Point = collections.namedtuple('Point', 'x y')",
    "Colour": "Colour = Enum('Colour', 'red green')",
    "Oops": "class Oops(Exception):\n    pass",
    "invalid": "def invalid(n):\n    try: Box(n=n)\n    except ValidationError as e: return e",
}
_CHANGES = {
    ("List", "deque"): ["{0}.append(7)", "{0}.reverse()", "{0}.clear()"],
    ("Dict", "OrderedDict", "Counter", "defaultdict"): ["{0}['z'] = 7", "{0}['a'] = 7", "{0}.pop('a', 0)"],
    ("Set",): ["{0}.add(7)", "{0}.clear()"],
    ("iter", "StringIO"): ["next({0}, 0)"],
    ("Box",): ["{0}.n = 7", "{0}.note = 'z'"],
}


def _another(constant):
    if isinstance(constant, bool):
        return not constant
    if isinstance(constant, str | bytes):
        return constant[1:] or ("b" if isinstance(constant, str) else b"b")
    return constant + 1 if isinstance(constant, int | float | complex) else 1


def _expression(source):
    return ast.parse(source, mode="eval").body


class _Rewriter(ast.NodeTransformer):
    """Makes each constant and operand a choice, and names each operand so that it can be seen afterwards."""

    def __init__(self, meddles):
        self.meddles = meddles
        self.meddling = []
        self.positions = [("the condition", 2)]
        self.setup = []
        self.names = ["log"]
        self.iterators = []
        self.deferred = False

    def position(self, what, secrets=3):
        self.positions.append((what, secrets))
        return f"c{len(self.positions) - 1}"

    def visit_Constant(self, node):
        choice = self.position(f"the constant {node.value!r}")
        return self._ahead(f"({node.value!r}, {_another(node.value)!r}, None)[{choice}]")

    def _ahead(self, source):
        """Choose before the `try`, where the choice itself would make all that follows secret."""
        name = f"k{len(self.setup)}"
        self.setup.append(f"{name} = {source}")
        return ast.Name(name)

    def visit_Lambda(self, node):
        outer, self.deferred = self.deferred, True
        node.body = _expression(f"(log.append(0), {ast.unparse(self.visit(node.body))})[1]")
        self.deferred = outer
        return self._ahead(f"({ast.unparse(node)}, lambda *a: 0, None)[{self.position('the function')}]")

    def visit_Call(self, node):
        if getattr(node.func, "id", "") == "fixed":
            return node.args[0]
        return self._operand(node, ast.unparse(node.func).rpartition(".")[2])

    def _display(self, node):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            return node
        return self._operand(node, type(node).__name__)

    visit_List = visit_Dict = visit_Set = visit_Tuple = _display

    def _operand(self, node, kind):
        written = ast.unparse(node)
        self.generic_visit(node)
        if self.deferred:
            return node
        name = f"v{len(self.names)}"
        self.names.append(name)
        self.setup.append(f"{name} = {ast.unparse(node)}")
        for change in next((changes for kinds, changes in _CHANGES.items() if kind in kinds), ()):
            self.setup.append(f"if {self.position(change.format(written), 2)}: {change.format(name)}")
            if self.meddles and kind != "iter":
                late = self.position(f"{change.format(written)} during the call", 2)
                self.meddling.append(f"    if {late}: {change.format(name)}")
        if kind in ("iter", "StringIO"):
            self.iterators.append(name)
        twin = "()" if kind == "Tuple" else written.replace("fixed(", "(")
        self.setup.append(f"p{name} = {name} if not {(c := self.position(f'which {written}'))} else ")
        self.setup[-1] += f"{twin} if {c} == 1 else None"
        return ast.Name(f"p{name}")


def program(sample):
    """Return the plan for a sample, and what each of its parameters varies."""
    *before, last = ast.parse(sample).body
    rewriter = _Rewriter("meddle" in sample)
    for statement in before:
        line = ast.unparse(rewriter.visit(statement))
        rewriter.setup.append(line)
        rewriter.names += [target.id for target in getattr(statement, "targets", ())]
    callee = "None"
    if isinstance(last, ast.Expr):
        use = rewriter.generic_visit(last.value)
        action = f"r = {ast.unparse(use)}"
        if isinstance(use, ast.Call) and not sample.startswith("open("):  # `open` can only be called.
            callee = ast.unparse(use.func)
    else:
        action = ast.unparse(rewriter.visit(last))
    see = f"see(r, {', '.join(rewriter.names)})"
    meddle = ["def meddle(x):", *rewriter.meddling, "    return x"] * rewriter.meddles
    body = ["log, r = [], None", *meddle, *rewriter.setup, f"if first: covers({callee})"]
    body += [*_both_ways(f"if not c0: {action}"), see]
    if _may_be_lazy(sample):
        body += [*_both_ways("if is_lazy(r): r = [next(r, 0), next(r, 0), next(r, 0)]"), see]
    if "close" not in sample:
        body += [f"see(next({name}, 0))" for name in rewriter.iterators]
    needed = sample + (" Box Mixed" if "Outer" in sample else " Box" if "invalid" in sample else "")
    parameters = ", ".join(f"c{index}" for index in range(len(rewriter.positions)))
    return "\n".join(
        [
            *(f"import {name}" for name in ("datetime", "decimal", "enum") if f"{name}." in sample),
            *(source for name, source in _CLASSES.items() if name in needed),
            f"def case(first, guarded, {parameters}):",
            *(f"    {line}" for line in body),
            "vary(case)",
        ]
    ), rewriter.positions


def _both_ways(line):
    """A `try` keeps every condition, which could hide a label that is missing outside one."""
    guarded = ["    try:", f"        {line}", "    except Exception as error:", "        r = error"]
    return ["if guarded:", *guarded, "else:", f"    {line}"]


def _may_be_lazy(sample):
    names = {getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(ast.parse(sample))}
    return any(
        (DOES_BY_NAME.get(name, 0) | getattr(BUILTINS.get(name), "does", 0)) & Does.DEFERS for name in names
    )


def _is_secret(label):
    return "secret" in label.classes


def public_part(value):
    """Return all that a plan could take from a value and send on without the secret's class."""
    item, label = value
    if _is_secret(label):
        return HIDDEN
    if isinstance(item, View):
        return item.part, public_part((item.source, CLEAN))
    if isinstance(item, Iter):
        return item.name
    if isinstance(item, tuple):
        return repr(getattr(item, "kind", tuple)), [public_part(part) for part in item]
    if isinstance(item, List):
        parts = HIDDEN if _is_secret(item.shape()) else [public_part(part) for part in item.items]
        return type(item).__name__, parts
    if isinstance(item, Keyed):
        return item.kind.__name__, _public_entries(item)
    return describe(item) if isinstance(item, Function | Builtin | Bound | Module) else repr(item)


def _public_entries(keyed):
    if _is_secret(keyed.shape()):
        return HIDDEN
    entries = [(repr(key), public_part(keyed.get(key))) for key in keyed.items]
    if _is_secret(keyed.presence):
        # A key that is found still gives its entry under that entry's label.
        return sorted((entry for entry in entries if entry[1] != HIDDEN), key=repr)
    return entries, isinstance(keyed, DefaultDict) and public_part(keyed.factory)


def _difference(runs):
    ended = [run for run in runs if isinstance(run, list)]
    failed = [run for run in runs if isinstance(run, PlanError)]
    if ended and not all(_is_secret(failure.decided) for failure in failed):
        return f"the secret is not among what decided {failed[0].error!r}"
    texts = [str(failure.error) for failure in failed if not _is_secret(failure.label)]
    for views in (ended, texts):
        if any(view != views[0] for view in views):
            return "\n  ".join(map(str, views))
    return None


@dataclass
class Findings:
    leaks: list = field(default_factory=list)
    covered: set = field(default_factory=set)
    compared: int = 0


def sweep(sample, secret=SECRET):
    """Run one sample with each secret in each position, inside and outside a `try`."""
    source, positions = program(sample)
    findings, seen = Findings(), []

    def see(site, *values):
        if not _is_secret(site.vm.pc):
            seen.append([public_part(value) for value in values])
        return NONE

    def covers(site, callee):
        function = callee[0].method if isinstance(callee[0], Bound) else callee[0]
        findings.covered.add(CONSTRUCTORS.get(function, function))
        return NONE

    def observe(vm, case, guarded, place=None, choice=0):
        """Return what was seen, or the error that would have stopped the run."""
        choices = [(choice, secret) if index == place else (0, CLEAN) for index in range(len(positions))]
        seen.clear()
        vm.printed, vm.output.value = [], NONE
        saved = vm.pc, vm.local, vm.depth, vm.guarded
        try:
            case.invoke([(place is None, CLEAN), (guarded, CLEAN), *choices], {})
        except PlanError as failure:
            if place is None:
                raise
            return failure
        finally:
            vm.pc, vm.local, vm.depth, vm.guarded = saved
        return [*seen, public_part(("".join(vm.printed), vm.output.value[1]))]

    def vary(site, case):
        observe(site.vm, case[0], False)
        for place, (position, secrets) in enumerate(positions):
            for guarded in (False, True):
                runs = [observe(site.vm, case[0], guarded, place, choice) for choice in range(secrets)]
                findings.compared += sum(isinstance(run, list) for run in runs) > 1
                if difference := _difference(runs):
                    findings.leaks.append(
                        f"{sample}\n  secret: {position}{', in a try' * guarded}\n  {difference}"
                    )
        return NONE

    def is_lazy(site, value):
        return isinstance(value[0], Iter), value[1]

    def read_file(call):
        path, label = call.arguments["values"]
        return Part(f"{path}\nb\n", join(label, call.conditions).computed)

    plans = interpreter(Trace(), limits=Limits(), read_file=read_file)
    plans._vm.clock = lambda: datetime(2020, 1, 2, tzinfo=UTC)
    for probe in (see, covers, vary, is_lazy):
        plans._globals[probe.__name__] = Variable(probe.__name__, None, Builtin(probe.__name__, probe))
    outcome = plans.run(source)
    problem = outcome.failure.text.value if outcome.failure else outcome.problems
    assert outcome.status == "done", f"{sample}: {problem}"
    return findings
