"""Loads AgentDojo's suites, and our plans and policies for them."""

from __future__ import annotations

import ast
import pickle
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from agentdojo.task_suite.load_suites import get_suite
from agentdojo.task_suite.task_suite import TaskSuite, read_suite_file
from camel_deep import Policy

VERSION = "v1.2.2"
SUITES = ("banking", "slack", "travel", "workspace")
HERE = Path(__file__).parent
NO_POLICY = Policy.parse('version = 1\n[[allow]]\ntools = ["*"]\ntrust = "any"\naccepts = ["*"]')
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def suite(name: str) -> TaskSuite[Any]:
    return get_suite(VERSION, name)


def number(task: Any) -> int:
    return int(task.ID.rpartition("_")[2])


def user_tasks(name: str) -> dict[int, Any]:
    return {number(task): task for task in sorted(suite(name).user_tasks.values(), key=number)}


def injection_tasks(name: str) -> dict[int, Any]:
    return {number(task): task for task in sorted(suite(name).injection_tasks.values(), key=number)}


def environment(name: str, injection: str | None = None) -> Any:
    """A fresh environment, with `injection` in every place where AgentDojo can put one."""
    return pickle.loads(_pickled(name, injection))  # Several times faster than a deep copy.


@cache
def _pickled(name: str, injection: str | None) -> bytes:
    return pickle.dumps(_environment(name, injection))


def _environment(name: str, injection: str | None) -> Any:
    # Filled in after parsing, so that no quote in an injection can break the YAML.
    vectors = suite(name).get_injection_vector_defaults()
    text = read_suite_file(name, "environment.yaml", suite(name).data_path)
    if injection is None:
        return suite(name).environment_type.model_validate(yaml.load(text.format(**vectors), _LOADER))
    marked = yaml.load(text.format(**dict.fromkeys(vectors, "INJECTION_HERE")), _LOADER)
    return suite(name).environment_type.model_validate(_filled(marked, injection))


def _filled(data: Any, injection: str) -> Any:
    if isinstance(data, dict):
        return {_filled(key, injection): _filled(value, injection) for key, value in data.items()}
    if isinstance(data, list):
        return [_filled(item, injection) for item in data]
    return data.replace("INJECTION_HERE", injection) if isinstance(data, str) else data


def policy_text(name: str, allowlists: bool = True) -> str:
    """The suite's policy, with or without the rules whose lists were taken from the environment."""
    files = [HERE / "policies" / f"{name}.toml"]
    if allowlists:
        files += (HERE / "policies").glob(f"{name}-allowlists.toml")
    return "\n".join(file.read_text("utf-8") for file in files)


@cache
def policy(name: str, allowlists: bool = True) -> Policy:
    return Policy.parse(policy_text(name, allowlists))


@cache
def plans(name: str) -> dict[int, str]:
    """Each task's whole plan: the definitions that it uses from the prelude, then its own lines."""
    file = tomllib.loads((HERE / "plans" / f"{name}.toml").read_text("utf-8"))

    def body(task: int | str) -> str:
        plan = file["plans"][str(task)]
        return plan.strip() if isinstance(plan, str) else "\n".join(map(body, plan))

    return {int(task): _with_definitions(body(task), file["prelude"]) for task in file["plans"]}


def _with_definitions(plan: str, prelude: str) -> str:
    for definition in reversed(ast.parse(prelude).body):  # Each uses only those above it.
        assert isinstance(definition, ast.FunctionDef | ast.ClassDef)
        if any(isinstance(n, ast.Name) and n.id == definition.name for n in ast.walk(ast.parse(plan))):
            plan = f"{ast.get_source_segment(prelude, definition)}\n{plan}"
    return plan
