"""No schema, however odd, breaks a signature or gets past the reviewer."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from camel_deep.models.stubs import write_stubs
from camel_deep.runtime.gating.annotations import fit_for
from camel_deep.tools.mcp.client import McpError, Reply
from camel_deep.tools.mcp.definitions import difference, same
from camel_deep.tools.mcp.shapes import Shape

WORDS = ["object", "array", "string", "null", "number", "#", "#/properties/a", "a", "", "\u200b\x1b", "a.b"]
KEYS = [
    "type",
    "properties",
    "items",
    "$ref",
    "anyOf",
    "allOf",
    "enum",
    "const",
    "required",
    "nullable",
    "default",
]
VALUES = st.recursive(
    st.sampled_from([*WORDS, None, True, 1]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from([*KEYS, *WORDS[-4:]]), inner),
    max_leaves=8,
)
SCHEMAS = st.recursive(
    st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3),
    lambda inner: st.fixed_dictionaries(
        {
            "type": st.just("object"),
            "properties": st.dictionaries(st.sampled_from(["a", "a.b", "__class__"]), inner),
        }
    ),
    max_leaves=3,
)


def definition(schema):
    return {"name": "odd", "inputSchema": {"properties": {"a": schema}}, "outputSchema": schema}


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(SCHEMAS, SCHEMAS, VALUES)
def test_any_schema_gives_a_usable_tool_and_any_change_is_shown(schema, other, value):
    shape = Shape("odd", definition(schema))
    stub = write_stubs([(shape.name, shape.signature, shape.description)])
    assert "def odd(a: " in stub and stub.replace("\n", "").isprintable()
    fit_for(shape.signature.parameters["a"].annotation)
    with suppress(McpError):
        assert shape.result(Reply([], value, False)) is value
    before, after = [definition(schema)], [definition(other)]
    lines = difference(before, after)
    assert (len(lines) > 1) != same(before, after) and all(map(str.isprintable, lines))
