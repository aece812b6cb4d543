"""The `json` module."""

from __future__ import annotations

import json
from decimal import Decimal
from typing import Any

from camel_deep.plan.heap import NONE, Value
from camel_deep.plan.library import files
from camel_deep.plan.library.formatting import joined
from camel_deep.plan.library.table import function, members, native, properties
from camel_deep.plan.library.text import BYTES_PER_PIECE
from camel_deep.plan.machine import Machine
from camel_deep.plan.plain import ShownRecord
from camel_deep.plan.site import Site
from camel_deep.plan.values import Does


def _loads_cost(vm: Machine, s: Any = "", **hooks: Any) -> None:
    if not set(hooks) <= {"parse_float", "parse_int", "strict"} or not set(hooks.values()) <= _PARSERS:
        raise TypeError("json.loads() only takes parse_float and parse_int, as Decimal, float, int or str")
    if isinstance(s, str | bytes) and len(s) > 1 << 16:
        marks: Any = ",[{" if isinstance(s, str) else (b",", b"[", b"{")
        vm.reserve(len(s) + BYTES_PER_PIECE * sum(map(s.count, marks)))


_PARSERS = {Decimal, float, int, str, True, False, None}
function("json.loads", Does.DEEP)(native(json.loads, _loads_cost))
members("json")["JSONDecodeError"] = json.JSONDecodeError
properties(json.JSONDecodeError, "msg pos lineno colno")


@function("json.dumps", Does.CALLS | Does.NESTS)
def _dumps(site: Site, obj: Value, *, default: Value = NONE, **options: Value) -> Value:
    if not set(options) <= {"indent", "sort_keys", "ensure_ascii", "separators", "allow_nan", "skipkeys"}:
        raise TypeError(
            "json.dumps() takes default, indent, sort_keys, ensure_ascii, separators and allow_nan"
        )
    settings = dict(zip(options, site.plain_each(options.values()), strict=True))
    indent = settings.get("indent")
    site.vm.reserve(indent * site.vm.limits.nesting if isinstance(indent, int) else 0)

    def fall_back(plain: Any) -> Any:
        if site.look(default) is None:
            kind = plain.kind if isinstance(plain, ShownRecord) else type(plain)
            raise TypeError(f"Object of type {kind.__name__} is not JSON serializable")
        return site.plain(site.invoke(default, site.computed(plain)))

    pieces = []
    for piece in json.JSONEncoder(default=fall_back, **settings).iterencode(site.plain(obj)):
        site.vm.reserve(64 + len(piece))
        pieces.append(piece)
    return site.computed(joined(site.vm, pieces))


@function("json.dump", Does.CALLS | Does.NESTS)
def _dump(site: Site, obj: Value, fp: Value, **options: Value) -> Value:
    files.write(site, fp, _dumps(site, obj, **options)[0])
    return NONE


@function("json.load", Does.DEEP)
def _load(site: Site, fp: Value, **options: Value) -> Value:
    return members("json")["loads"].run(site, files.read(site, fp), **options)  # type: ignore[no-any-return]
