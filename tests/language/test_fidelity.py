"""A plan does what CPython does, whatever its data's labels."""

import ast

import pytest

from camel_deep.plan import library
from camel_deep.plan.library import table
from tests.language.runner import HERE, VARIANTS, all_cases, as_plan, in_cpython, read_cases

CASES = all_cases()
# One program writes "\$" without a raw string, as models do.
pytestmark = pytest.mark.filterwarnings("ignore:.*invalid escape sequence")


@pytest.mark.parametrize("name", CASES)
def test_a_plan_ends_as_cpython_does(name):
    assert CASES[name]
    for program in CASES[name]:
        expected = in_cpython(program)
        assert (expected.error is not None) == program.raises, f"{program.source}\n{expected.message}"
        for variant, rewrite in VARIANTS.items():
            actual = as_plan(rewrite(program))
            assert actual == expected, f"{variant}:\n{rewrite(program).source}\n{actual.message}"


def names_in(source):
    """Yield each name, attribute and import. A member reached through its owner also comes as a pair."""
    aliases = {}
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Name(name):
                yield name
            case ast.Attribute(owner, name):
                yield f".{name}"
                last = getattr(owner, "id", None) or getattr(owner, "attr", None)
                yield aliases.get(last, last), name
            case ast.alias(name, alias):
                aliases[alias] = name
            case ast.ImportFrom(module, imported):
                yield from ((module.split(".")[-1], alias.name) for alias in imported)


def test_every_name_in_the_library_appears_in_a_program():
    sources = [program.source for programs in CASES.values() for program in programs]
    sources += [case["program"] for case in read_cases(HERE / "differences.toml")]
    used = {name for source in sources for name in names_in(source)}
    attributes = {*table.METHODS}.union(*table.CLASS_MEMBERS.values(), *table.PROPERTIES.values())
    missing = [name for name in [*library.BUILTINS, *(f".{name}" for name in attributes)] if name not in used]
    missing += [
        f"{path}.{name}"
        for path, module in library.MODULES.items()
        for name, member in module.members.items()
        if (path.split(".")[-1], name) not in used and library.BUILTINS.get(name, ...) is not member
    ]
    assert not missing
