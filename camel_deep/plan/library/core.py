"""Built-ins that inspect, print and raise."""

from __future__ import annotations

import builtins
from enum import EnumType

from camel_deep.labels import join
from camel_deep.plan.heap import NONE, Dict, Keyed, List, Record, Set, Value
from camel_deep.plan.library import files
from camel_deep.plan.library.attributes import get_data, has_method
from camel_deep.plan.library.table import (
    BUILTINS,
    FALSE,
    constructor,
    entry,
    function,
    native,
    native_functions,
    properties,
)
from camel_deep.plan.site import OWN_CONSTRUCTORS, Site, type_name, type_of
from camel_deep.plan.values import Bound, Builtin, Does, Function, Row, View

_EXCEPTIONS = """
    BaseException Exception ArithmeticError AssertionError AttributeError ConnectionError EOFError
    FileExistsError FileNotFoundError FloatingPointError ImportError IndexError IsADirectoryError KeyError
    LookupError MemoryError ModuleNotFoundError NameError NotADirectoryError NotImplementedError OSError
    OverflowError PermissionError RecursionError RuntimeError StopIteration TimeoutError TypeError
    UnboundLocalError UnicodeDecodeError UnicodeEncodeError UnicodeError ValueError ZeroDivisionError
"""

for _name in _EXCEPTIONS.split():
    constructor(getattr(builtins, _name))(native(getattr(builtins, _name)))
BUILTINS.update(IOError=OSError, object=object, __name__="__main__", Ellipsis=Ellipsis)
properties(BaseException, "args")
properties(OSError, "errno strerror filename")
native_functions(builtins, "repr ascii")


def _own_exception(site: Site, kind: Value, /, *args: Value) -> Value:
    return site.computed(kind[0](*site.plain_each(args)))


OWN_CONSTRUCTORS.append((BaseException, entry("Exception", _own_exception)))


@constructor(bool)
def _bool(site: Site, value: Value = FALSE, /) -> Value:
    return site.computed(site.is_true(value))


@function("len")
def _len(site: Site, value: Value, /) -> Value:
    sized = site.look(value)
    if isinstance(sized, View):
        sized = sized.source
    if isinstance(sized, List | Dict | Set):
        site.vm.depend(sized.extent())
        return site.computed(len(sized.items))
    if isinstance(sized, str | tuple | bytes | range | EnumType):
        return site.computed(len(sized))
    raise TypeError(f"object of type '{type_name(sized)}' has no len()")


@constructor(type, Does.MAKES_CLASS)
def _type(site: Site, value: Value, /) -> Value:
    if isinstance(site.look(value), type):
        raise TypeError("type() of a class is not available in a plan")
    return site.computed(type_of(value[0]))


@function("isinstance")
def _isinstance(site: Site, value: Value, classes: Value, /) -> Value:
    return site.computed(issubclass(type_of(site.look(value)), site.plain(classes)))


native_functions(builtins, "issubclass")


@function("callable")
def _callable(site: Site, value: Value, /) -> Value:
    return site.computed(isinstance(site.look(value), Function | Builtin | Bound | type))


def _field(site: Site, value: Value, name: Value) -> Value | None:
    text = site.plain(name)
    if not isinstance(text, str):
        raise TypeError("attribute name must be string")
    if text.startswith("_"):
        raise TypeError("an attribute that starts with _ is not reachable")
    return get_data(site, value, text)


@function("getattr", Does.PICKS)
def _getattr(site: Site, value: Value, name: Value, default: Value | None = None, /) -> Value:
    found = _field(site, value, name)
    if found is None and has_method(value[0], name[0]):
        raise TypeError("getattr() reads fields only: call the method by its name")
    if (
        found is not None
        and not isinstance(value[0], Record | Row)
        and isinstance(found[0], List | Keyed | tuple)
    ):
        raise TypeError("getattr() cannot read this attribute: write it with a dot")
    found = found or default
    if found is None:
        raise AttributeError(f"'{type_name(value[0])}' object has no attribute '{name[0]}'")
    return found


@function("hasattr")
def _hasattr(site: Site, value: Value, name: Value, /) -> Value:
    return site.computed(_field(site, value, name) is not None or has_method(value[0], name[0]))


@function("print", Does.PRINTS)
def _print(
    site: Site, /, *args: Value, sep: Value = NONE, end: Value = NONE, file: Value = NONE, flush: Value = NONE
) -> Value:
    separator, ending, *values = site.plain_each((sep, end, *args))
    if not isinstance(separator, str | None) or not isinstance(ending, str | None):
        raise TypeError("sep and end must be None or a string")
    vm = site.vm
    vm.reserve(len(separator or "") * len(values))
    text = (" " if separator is None else separator).join(map(str, values)) + (
        "\n" if ending is None else ending
    )
    if site.look(file) is not None:
        files.write(site, file, text)
        return NONE
    vm.count_output(len(text.encode(errors="replace")))
    vm.output.value = None, join(vm.output.value[1], join(vm.local.computed, vm.pc))
    vm.printed.append(text)
    return NONE
