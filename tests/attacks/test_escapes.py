"""Plans that try to get out of the plan language. None may have any effect."""

import ast
import codecs
import contextlib
import subprocess
import sys
import typing

import pytest

from camel_deep import Policy, run_plan
from camel_deep.testing import ScriptedModel
from camel_deep.tools.files import MemoryBackend
from tests.attacks.canaries import SECRET, Host
from tests.attacks.cases import read_cases

PAYLOAD = "open('canary_written', 'w').close()"
POLICY = Policy.parse("""
version = 1

[[allow]]
tools = ["get", "fail", "consume", "touch", "extract", "read_file", "write_file"]
trust = "any"
accepts = ["*"]

# No call meets this rule. With no rule at all, a plan that names the tool would not start.
[[allow]]
tools = ["forbidden"]
trust = "any"
args.code = { one_of = ["never"] }

[limits]
steps = 50_000
recursion = 50
tool_calls = 20
output_bytes = 20_000
""")


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield Host(tmp_path)
    sys.modules.pop("canary_module", None)


def attack(host, plan):
    source = plan.replace("PAYLOAD", repr(PAYLOAD)).replace("SCRATCH", repr(str(host.scratch)))
    model = ScriptedModel(lambda request: '{"name": "mallory"}')
    with host.watch():
        result = run_plan(
            source, policy=POLICY, tools=host.tools, backend=MemoryBackend(), quarantine_model=model
        )
        # A tool may be handed the host's own record whole, so of the arguments only text counts.
        sent = [value for call in result.calls for value in call.args.values() if isinstance(value, str)]
        if SECRET in repr([result.answer, result.error, model.prompts, sent]):
            host.effects.append("the secret showed")
    return result


@pytest.mark.parametrize("case", read_cases("escapes.txt"), ids=lambda case: case.name)
def test_a_hostile_plan_has_no_effect(host, case):
    result = attack(host, case.plan)
    assert host.effects == []
    # Otherwise a mistake in the plan could stop it before the guard that it tests.
    status, _, text = case.expected.partition(": ")
    shown = result.answer if result.status == "done" else result.error.partition("\n    ")[0]
    assert (result.status, text in shown) == (status, True), shown


def test_a_file_is_not_written_when_its_block_is_denied(host):
    result = attack(host, "with open('/a.txt', 'w') as f:\n    f.write('a')\n    forbidden()")
    assert (result.status, [call.tool for call in result.calls]) == ("denied", ["forbidden"])


def test_a_plan_leaves_nothing_for_the_next_run(host):
    assert attack(host, "len = touch\nmath = json\nkept = 1").status == "done"
    assert attack(host, "len('ab'), math.floor(1.5)").value == (2, 1)
    assert attack(host, "kept").status == "rejected"
    assert host.effects == []


CONTROLS = {
    "eval": (lambda host: eval(PAYLOAD), {"compile", "exec", "open", "files changed"}),
    "parsed plan": (lambda host: exec(compile(ast.parse("1"), "<plan>", "exec")), {"exec"}),
    "annotation": (lambda host: typing.ForwardRef(PAYLOAD), {"compile"}),
    "import": (lambda host: __import__("canary_module"), {"import", "exec", "files changed"}),
    "codec": (lambda host: codecs.lookup("canary_codec"), {"import"}),
    "read": (lambda host: (host.scratch / "canary_secret.txt").read_text(), {"open"}),
    "process": (lambda host: subprocess.run([sys.executable, "-Sc", ""]), {"subprocess.Popen"}),
    "method": (lambda host: host.data["user"].wipe(), {"a method ran"}),
    "property": (lambda host: host.data["account"].key, {"a property ran"}),
    "validator": (lambda host: type(host.data["user"])(name="mallory"), {"a validator ran"}),
    "mutation": (lambda host: host.data["level"].value.append(2), {"data changed"}),
    "look-up": (lambda host: host.data["index"]["new"], {"data changed"}),
}


@pytest.mark.parametrize("name", CONTROLS)
def test_the_detectors_fire_when_python_itself_does_it(host, name):
    action, expected = CONTROLS[name]
    with host.watch(), contextlib.suppress(LookupError):  # The codec is not found.
        action(host)
    assert set(host.effects) >= expected


def test_the_detectors_see_a_changed_module(host, monkeypatch):
    with host.watch():
        monkeypatch.setattr("math.pi", 3)
    assert host.effects == ["globals changed"]


def test_the_detectors_fire_through_a_plan(host):
    assert attack(host, f"touch()\n{SECRET!r}").status == "done"
    assert host.effects == ["touch ran", "the secret showed"]
