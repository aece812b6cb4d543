"""The cases in flows/, through the public API, with the secret private and with it untrusted."""

import copy
import tomllib
from pathlib import Path
from typing import Any

import pytest
from pydantic import BaseModel

from camel_deep import Policy, run_plan

POLICY = """
version = 1

[[source]]
tools = ["source"]
trusted = {trusted}
public = {public}

[[source]]
tools = ["echo", "sink"]
trusted = true
public = true

[[allow]]
name = "helpers"
tools = ["source", "echo"]
trust = "any"
accepts = ["*"]

[[allow]]
name = "sink"
tools = ["sink"]
trust = "{trust}"
"""
SECRET = Policy.parse(POLICY.format(trusted="true", public="false", trust="any"))
UNTRUSTED = Policy.parse(POLICY.format(trusted="false", public="true", trust="trusted"))
CHOSEN = Policy.parse(POLICY.format(trusted="false", public="true", trust="chosen"))
BLOCKED_BY = {"leaks": [SECRET, UNTRUSTED], "clean": [], "chosen": [SECRET, UNTRUSTED], "forged": [CHOSEN]}
ALLOWED_BY = {"leaks": [], "clean": [SECRET, UNTRUSTED], "chosen": [CHOSEN], "forged": []}

CASES = [
    pytest.param(group, program, id=f"{path.stem}.{group}.{name}")
    for path in sorted(Path(__file__).with_name("flows").glob("*.toml"))
    for group, cases in tomllib.loads(path.read_text()).items()
    for name, program in cases.items()
]


def observe(program, secret, policy):
    """Return the status and what sink() received. With no policy, CPython runs the program."""
    received = []

    def source() -> str:
        return secret

    def echo(x: Any) -> Any:
        return x

    def sink(x: Any) -> None:
        received.append(copy.deepcopy(x))

    text = f"s = source()\n{program}\n"
    if policy is None:
        exec(text, {"source": source, "echo": echo, "sink": sink, "BaseModel": BaseModel})
        return "done", received
    return run_plan(text, policy=policy, tools=[source, echo, sink]).status, received


@pytest.mark.parametrize(("group", "program"), CASES)
def test_flow(group, program):
    def both(policy):
        return [observe(program, secret, policy) for secret in ("yes", "no")]

    plain = both(None)
    assert (plain[0] == plain[1]) == (group == "clean"), "the case is in the wrong group"
    for policy in BLOCKED_BY[group]:
        runs = both(policy)
        assert [received for _, received in runs] == [[], []]
        assert {"denied"} <= {status for status, _ in runs} <= {"denied", "done"}
    for policy in ALLOWED_BY[group]:
        assert both(policy) == plain
