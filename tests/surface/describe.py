"""Describes the public surface as lines of text. Each line stands alone, so that a diff is plain."""

import argparse
import dataclasses
import dis
import inspect
import json
import tomllib
from importlib import import_module
from pathlib import Path

from camel_deep import Policy, Thread, create_deep_agent
from camel_deep.serve import create_app
from camel_deep.testing import ScriptedModel
from tests.surface.commands import PARSERS
from tests.surface.page import MEMBERS, NAMES, ROOT

MADE_BY_PROGRAMS = ("Approved", "Labeled", "ServiceLimits", "Steering", "Thread")
MADE_BY_SUFFIX = ("Backend", "Config", "Model")
POLICY = """
version = 1
[budget.pages]
max = 10
per = "day"
[[allow]]
name = "read"
tools = ["read_file"]
args.path = {}
args.offset = { min = 0, budget = "pages" }
[[ask]]
name = "later"
tools = ["write_file"]
defer = true
[[ask]]
name = "now"
tools = ["delete_file"]
[[deny]]
name = "idle"
tools = ["execute"]
"""
PLAN = 'read_file("/note.txt", 1)\nwrite_file("/new.txt", "x")\ndelete_file("/note.txt")'
CASES = 'version = 1\n[[case]]\nname = "a"\ntool = "delete_file"\nargs = { path = "/a" }\nexpect = "ask"'
KEYED_BY_DATA = ("args", "labels", "capabilities", "calls", "budgets")


def python_lines():
    for module, names in NAMES.items():
        for name in names:
            thing, title = getattr(import_module(module), name), f"{module}.{name}"
            if inspect.isclass(thing):
                yield from _class_lines(title, thing)
            else:
                yield from _function_lines(title, thing) if callable(thing) else [title]


def _function_lines(title, function):
    yield f"{title}(){' async' * inspect.iscoroutinefunction(function)}"
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters, 1):
        by_position = f"  argument {place}" * (each.kind <= each.POSITIONAL_OR_KEYWORD)
        yield f"{title}({each.replace(annotation=each.empty)}){by_position}"


def _class_lines(title, kind):
    name = kind.__name__
    bases = [base.__name__ for base in kind.__mro__[1:-2]] if issubclass(kind, Exception) else []
    yield f"{title} class{''.join(f' < {base}' for base in bases)}"
    if name in MADE_BY_PROGRAMS or (name.endswith(MADE_BY_SUFFIX) and name != "Backend"):
        yield from _function_lines(title, kind.__init__)
    for member in sorted(MEMBERS[name] if name in MEMBERS else _members(kind)):
        assert member in _members(kind), f"docs/api.md lists {name}.{member}, which does not exist"
        value = getattr(kind, member, None)
        is_method = inspect.isfunction(value) or inspect.ismethod(value)
        yield from _function_lines(f"{title}.{member}", value) if is_method else [f"{title}.{member}"]


def _members(kind):
    found = set()
    for base in kind.__mro__:
        if base.__module__.startswith("camel_deep"):
            found |= {*vars(base), *inspect.get_annotations(base)}
            if "__init__" in vars(base) and not dataclasses.is_dataclass(base):
                found |= _attributes_set_by(base.__init__)
    return {name for name in found if not name.startswith("_")}


def _attributes_set_by(function):
    return {step.argval for step in dis.get_instructions(function) if step.opname == "STORE_ATTR"}


def command_lines():
    for name, parser in PARSERS.items():
        actions = [each for each in parser._actions if each.dest not in ("help", "command", "action")]
        yield " ".join([name, *(_usage(each) for each in actions if not each.option_strings)])
        yield from sorted(f"{name} {_usage(each)}" for each in actions if each.option_strings)


def _usage(action):
    value = {0: "", None: "{}", "?": "[{}]", "*": "[{} ...]"}[action.nargs].format(action.metavar)
    notes = [
        "required" * bool(action.required and action.option_strings),
        "repeatable" * isinstance(action, argparse._AppendAction),
        f"default {action.default}" * (action.default not in (None, False, [])),
        f"one of {'|'.join(action.choices)}" if action.choices else "",
    ]
    said = ", ".join(filter(None, notes))
    return " ".join(filter(None, [*action.option_strings, value, said and f"({said})"]))


def json_lines(cli):
    """Give each command that has --json, in a scratch current folder, and list the keys that it prints."""
    for name, text in {"p.toml": POLICY, "p.plan": PLAN, "cases.toml": CASES, "note.txt": "a\nb\n"}.items():
        Path(name).write_text(text)
    Thread(ScriptedModel(["1"]), policy=Policy.parse("version = 1")).send("Count.")
    lines, team = set(), str(ROOT / "examples" / "team" / "policy.toml")

    def give(command, *arguments):
        done = cli(*command.split(), *arguments, "--json")
        assert done.returncode != 2, done.stderr
        record = json.loads(done.stdout)
        lines.update(f"camel-deep {command} --json: {key}" for key in _keys(record, ""))
        return record

    def paused():
        return give("run", "--plan", "p.plan", "--policy", "p.toml")["run"]

    run = paused()
    for command in ("runs", "threads", "queue", "budgets", "doctor", "audit verify"):
        give(command)
    give("attack", "--plan", "p.plan", "--policy", "p.toml")
    give("policy test", "p.toml", "cases.toml")
    give("policy check", "p.toml")
    give("policy diff", str(ROOT / "policies" / "read-only.toml"), "p.toml")
    give("verify", team)
    give("reject", paused())
    for command in ("show", "resume", "approve", "show", "replay", "audit erase"):
        give(command, run)
    give("audit rotate")
    have_json = {name for name, parser in PARSERS.items() if "--json" in parser._option_string_actions}
    assert have_json == {line.split(" --json")[0] for line in lines}
    return sorted(lines)


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{'*' if path.endswith(KEYED_BY_DATA) else key}"
            yield inner
            yield from _keys(item, inner)


def route_lines():
    app = create_app(create_deep_agent(ScriptedModel(), policy=Policy.parse("version = 1")))
    return sorted(f"{method} {route.path}" for route in app.routes for method in route.methods - {"HEAD"})


def package_lines():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    yield from (f"script {name}" for name in project["scripts"])
    yield from (f"extra {name}" for name in sorted(project["optional-dependencies"]))
    for name, module in project["entry-points"]["pytest11"].items():
        yield f"pytest plugin {name}"
        for fixture, value in vars(import_module(module)).items():
            if getattr(value, "__module__", None) == module:
                yield f"pytest fixture {fixture}"
