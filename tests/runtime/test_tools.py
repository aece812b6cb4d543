"""Every kind of tool that a host can pass."""

from __future__ import annotations

import functools
import gc
import subprocess
import sys
import weakref
from typing import TYPE_CHECKING, Any

import pytest
from google.adk.agents import BaseAgent
from google.adk.tools import BaseTool, FunctionTool, LongRunningFunctionTool, ToolContext, google_search
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.genai import types

from camel_deep import MemoryBackend, run_plan
from tests.runtime.support import OPEN, allow, plan_and_run, policy

if TYPE_CHECKING:
    from fractions import Fraction


def run(plan: str, *tools: Any, **options: Any):
    return run_plan(plan, policy=policy(OPEN), tools=tools, **options)


def double(n: int) -> int:
    """Double a number."""
    return n * 2


def test_async_functions_methods_and_callable_objects():
    async def later(n: int) -> int:
        return n + 1

    class Adder:
        def __init__(self, step: int) -> None:
            self.step = step

        def add(self, n: int) -> int:
            return n + self.step

        async def __call__(self, n: int) -> int:
            return n - self.step

    assert run("[later(1), add(1), Adder(1)]", later, Adder(10).add, Adder(5)).value == [2, 11, -4]
    assert run("add(1)", Adder(20).add).value == 21


def test_every_kind_of_parameter():
    def mix(a: int, /, b: int = 2, *rest: int, c: int = 3, **more: str) -> list[Any]:
        return [a, b, list(rest), c, more]

    assert run("mix(1)", mix).value == [1, 2, [], 3, {}]
    assert run("mix(1, 5, 6, 7, c=8, d='x')", mix).value == [1, 5, [6, 7], 8, {"d": "x"}]
    assert run("mix(1, 5, 'six')", mix).status == "failed"
    assert run("mix(1, d=4)", mix).status == "failed"


def test_string_annotations_are_checked_and_one_out_of_reach_spoils_no_other():
    def scale(n: int, by: Fraction) -> Fraction:
        return n * by

    @functools.wraps(scale)
    def logged(*args, **kwargs):
        return scale(*args, **kwargs)

    for tool in (scale, logged):
        assert run("scale(2, 3)", tool).value == 6
        assert run("scale('2', 3)", tool).status == "failed"


def test_what_a_partial_fixed_is_hidden_from_the_planner_and_cannot_be_replaced():
    def post(channel: str, text: str, token: str = "", **extra: str) -> str:
        """Post a message."""
        return f"{channel} {text} {token}"

    tool = functools.partial(post, "#ops", token="t0ken")
    result, planner = plan_and_run(["post('hi')"], policy(OPEN), tools=[tool])
    assert (result.value, result.calls[0].args) == ("#ops hi t0ken", {"text": "hi"})
    assert "Post a message." in planner.prompts[0]
    assert "t0ken" not in planner.prompts[0]
    assert "only the host may set" in run("post('hi', token='mine')", tool).error


def test_the_cache_keeps_no_function_alive():
    def temporary(n: int) -> int:
        return n

    assert run("temporary(1)", temporary).value == 1
    reference = weakref.ref(temporary)
    del temporary
    gc.collect()
    assert reference() is None


def extract(text: str) -> str:
    return text


def read_file(path: str) -> str:
    return path


def numbers():
    yield 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": [double, double]}, "two tools are named double"),
        ({"tools": [extract]}, "two tools are named extract"),
        ({"tools": [read_file], "backend": MemoryBackend()}, "two tools are named read_file"),
        ({"tools": [lambda: 1]}, "cannot call a tool named '<lambda>'"),
        ({"tools": ["double"]}, "a tool is a function"),
        ({"tools": [dict]}, "not the class dict"),
        ({"tools": [numbers]}, "return a list"),
        ({"tools": double}, r"tools=\[...\]"),
        ({"tools": [double], "inputs": {"double": 1}}, "name of a tool"),
        ({"inputs": {"my-data": 1}}, "identifier"),
        ({"inputs": {"x": [object()]}}, "the input 'x' holds a object, .*: pass plain data"),
        ({"inputs": {"x": iter([1])}}, r"the input 'x' holds a list_iterator, .*: pass list\(...\)"),
        ({"policy": "policy.toml"}, "Policy.load"),
        ({"backend": "."}, "DiskBackend"),
        ({"on_ask": True}, "on_ask must be a function"),
    ],
)
def test_a_mistake_in_the_arguments_is_a_clear_error(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run_plan("1", **{"policy": policy(OPEN), **options})


class Declared(BaseTool):
    def __init__(self, **declaration: Any) -> None:
        super().__init__(name="find", description="Find mail.")
        self.declaration = declaration

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(name=self.name, **self.declaration)

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        return args


class Kit(BaseToolset):
    def __init__(self, *tools: BaseTool, **options: Any) -> None:
        super().__init__(**options)
        self.tools = list(tools)

    async def get_tools(self, readonly_context: Any = None) -> list[BaseTool]:
        return self.tools


SCHEMA = {
    "type": "object",
    "properties": {
        "limit": {"type": "integer", "default": 10},
        "from": {"type": "string"},
        "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
    },
    "required": ["from"],
}


@pytest.mark.parametrize("form", ["parameters", "parameters_json_schema"])
def test_an_adk_tool_is_checked_against_its_declaration(form):
    tool = Declared(**{form: SCHEMA})
    assert run("find('ana')", tool).value == {"from": "ana", "limit": 10}
    assert run("find(from_='ana', tags=['a'], limit=1)", tool).value == {
        "from": "ana",
        "tags": ["a"],
        "limit": 1,
    }
    assert run("find('ana', tags=['c'])", tool).status == "failed"
    assert run("find()", tool).status == "rejected"
    assert run("find('ana', extra=1)", tool).status == "rejected"


def test_a_function_tool_gets_the_checks_that_adk_leaves_out():
    assert run("double(2)", FunctionTool(double)).value == 4
    assert run("double('2')", FunctionTool(double)).status == "failed"
    assert run("double()", FunctionTool(double)).status == "rejected"


def test_a_toolset_s_tools_are_gated_under_their_prefixed_names():
    kit = Kit(FunctionTool(double), Declared(parameters_json_schema=SCHEMA), tool_name_prefix="kit")
    rules = policy(allow("kit_double"))
    assert run_plan("kit_double(2)", policy=rules, tools=[kit]).value == 4
    assert run_plan("kit_find('ana')", policy=rules, tools=[kit]).status == "rejected"


def test_the_tool_context_comes_from_the_host_and_never_from_the_plan():
    def count(context: ToolContext, step: int, **more: Any) -> int:
        context.state["n"] = context.state.get("n", 0) + step
        return context.state["n"]

    assert run("count(2)\ncount(3)", count).value == 5
    assert run("count(2)", FunctionTool(count)).value == 2
    assert "only the host may set" in run("count(2, context=1)", count).error


# A stand-in with the class name and module of ADK's own, which needs the mcp package.
McpToolset = type("McpToolset", (Kit,), {"__module__": "google.adk.tools.mcp_tool.mcp_toolset"})
McpTool = type("McpTool", (Declared,), {"__module__": "google.adk.tools.mcp_tool.mcp_tool"})


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        (McpToolset(), "MCP server"),
        (type("Mine", (McpToolset,), {})(), "MCP server"),
        (Kit(McpTool()), "MCP server"),
        (FunctionTool(double, require_confirmation=True), r"\[\[ask\]\]"),
        (LongRunningFunctionTool(double), "long-running"),
        (AgentTool(BaseAgent(name="helper")), "another agent"),
        (google_search, "inside a model"),
    ],
)
def test_adk_tools_that_would_get_round_a_promise_are_refused(tool, message):
    with pytest.raises(ValueError, match=message):
        run("1", tool)


def test_importing_and_run_plan_load_no_framework_and_start_no_thread():
    script = f"""
import sys, threading
import camel_deep
assert not [name for name in sys.modules if name.startswith(("camel_deep.", "pydantic"))]

def threads() -> int:
    return threading.active_count()

policy = camel_deep.Policy.parse({"version = 1" + OPEN!r})
backend = camel_deep.MemoryBackend({{"/a": "x"}})
result = camel_deep.run_plan("[read_file('/a'), threads()]", policy=policy, tools=[threads], backend=backend)
assert result.value == ["x", 1], result
heavy = ("google.adk", "google.genai", "openai", "anthropic", "rich", "z3", "docker", "mcp", "litellm")
print([name for name in heavy if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")
