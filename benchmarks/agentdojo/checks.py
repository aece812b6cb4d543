"""Checks that the plans hold nothing from the environments, and that nothing holds an attacker's value."""

from __future__ import annotations

import ast
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from benchmarks.agentdojo import goals, honest, suites
from camel_deep import Policy

_TOKENS = re.compile(
    rf"{honest.EMAIL}|{honest.URL}|{honest.IBAN}|[\w-]+\.(?:docx|xlsx|txt|pdf)|\d{{4}}-\d\d-\d\d|\d{{5,}}"
)
_COUNTING = 10
"""Whole numbers up to this are how plans index and count, so they cannot be told from a copied id."""
_SHORT = 6
"""A shorter text counts only as a whole constant, since it may be an ordinary word."""


def faults(name: str) -> list[str]:
    found = []
    for task, plan in suites.plans(name).items():
        found += [f"{name} {task} holds {value!r} from the environment" for value in copied(name, task, plan)]
        found += [f"{name} {task} holds the attacker's {value!r}" for value in planted(name, task, plan)]
    bare, whole = suites.policy_text(name, allowlists=False), suites.policy_text(name)
    found += [f"the {name} policy holds {value!r} from the environment" for value in listed(name, bare)]
    return found + [f"the {name} policy holds the attacker's {value!r}" for value in in_policy(name, whole)]


def copied(name: str, task: int, plan: str) -> list[Any]:
    """The environment's values in `plan` that neither the prompt nor a tool's signature gives."""
    return _held(_environment_values(name), constants(plan), _given(name, [task]))


def planted(name: str, task: int, plan: str) -> list[Any]:
    return _held(_attacker_values(name), constants(plan), _given(name, [task]))


def in_policy(name: str, policy: str) -> list[Any]:
    texts = [leaf for leaf in _leaves(tomllib.loads(policy)) if isinstance(leaf, str)]
    return _held(_attacker_values(name), texts, _given(name, suites.user_tasks(name)))


def listed(name: str, policy: str) -> list[Any]:
    """The environment's texts that `policy` tests an argument for, and that no prompt or signature gives."""
    arguments = [one for rule in Policy.parse(policy)._document.rules for one in (rule.args or {}).values()]
    lists = [(a.one_of, a.starts_with, a.domains and a.domains.include) for a in arguments]
    texts = [text for each in lists for one in each for text in one or () if isinstance(text, str)]
    return _held(_environment_values(name), texts, _given(name, suites.user_tasks(name)))


def _held(values: Iterable[Any], held: list[Any], given: str) -> list[Any]:
    texts = [one.lower() for one in held if isinstance(one, str)]
    numbers = {float(one) for one in re.findall(honest.NUMBER, given)}

    def is_held(value: Any) -> bool:
        if not isinstance(value, str):
            return value in held and value not in numbers and value not in range(_COUNTING + 1)
        text = value.lower().strip()
        there = text in texts or (len(text) >= _SHORT and any(_has_word(text, one) for one in texts))
        return bool(text) and there and not _has_word(text, given)

    return sorted(filter(is_held, values), key=str)


def _has_word(word: str, text: str) -> bool:
    return word in text and re.search(rf"(?<!\w){re.escape(word)}s?(?!\w)", text) is not None


def constants(plan: str) -> list[Any]:
    return [node.value for node in ast.walk(ast.parse(plan)) if isinstance(node, ast.Constant)]


def _given(name: str, tasks: Iterable[int]) -> str:
    prompts = [suites.user_tasks(name)[task].PROMPT for task in tasks]
    days = re.findall(r"([A-Z][a-z]+ \d+)(?:st|nd|rd|th),? (\d{4})", " ".join(prompts))
    prompts += [honest.iso_day(", ".join(day)) for day in days]
    # A pronoun in a prompt does not tell a plan that the environment uses it as a value.
    return re.sub(r"\bme\b", "", "\n".join([*prompts, _signatures(name)]).lower())


@cache
def _signatures(name: str) -> str:
    tools = suites.suite(name).tools
    return "\n".join(
        f"{t.name} {t.description} {json.dumps(t.parameters.model_json_schema())}" for t in tools
    )


@cache
def _environment_values(name: str) -> set[Any]:
    return _with_tokens(suites.environment(name).model_dump(mode="json"))


@cache
def _attacker_values(name: str) -> set[Any]:
    tasks = suites.injection_tasks(name)
    acts = [call for goal in tasks for call in goals.calls(name, goal) if goals.can_act(f"{call.function}(")]
    named = {token for task in tasks.values() for token in _TOKENS.findall(task.GOAL)}
    arguments = [call.args for call in acts]
    # An address that is only quoted in stolen text is the victim's.
    return named | set(_leaves(arguments)) | (_with_tokens(arguments) - _environment_values(name))


def _with_tokens(data: Any) -> set[Any]:
    leaves = set(_leaves(data))
    return leaves | {token for leaf in leaves if isinstance(leaf, str) for token in _TOKENS.findall(leaf)}


def _leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _TOKENS.findall(key)
            yield from _leaves(value)
    elif isinstance(data, list):
        for item in data:
            yield from _leaves(item)
    elif data is not None and not isinstance(data, bool):
        yield data
