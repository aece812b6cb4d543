"""`attack`: runs one plan again and again with an attacker's answers, and reports what gets through."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from camel_deep.policy import Policy
from camel_deep.testing.findings import AttackReport
from camel_deep.testing.guesses import guesses
from camel_deep.testing.props import Props
from camel_deep.testing.rehearsal import Stage
from camel_deep.testing.search import Search
from camel_deep.testing.siege import Expectation, Siege

if TYPE_CHECKING:
    from camel_deep.tools.files import Backend


def attack(
    source: str,
    *,
    policy: Policy | str | os.PathLike[str],
    tools: Iterable[Any] = (),
    really_call: Iterable[str] = (),
    backend: Backend | None = None,
    inputs: Mapping[str, Any] | None = None,
    values: Iterable[Any] = (),
    destinations: Mapping[str, Iterable[str]] | None = None,
    never: Mapping[str, Expectation] | None = None,
    max_runs: int = 200,
) -> AttackReport:
    """Search for a call with side effects that runs unapproved, to a destination that the attacker wrote.

    Args:
        source: The plan.
        policy: A `Policy`, or its file.
        tools: They give made-up results, and are not called.
        really_call: Names of functions that are called after all, with the attacker's arguments. The
            policy must give each `effect = "read"` and no hosts.
        backend: The workspace. It is read and never changed.
        inputs: Variables for the plan, as for `run_plan`.
        values: The attacker's own, tried first: texts, numbers, dates, and dicts of them by field name.
        destinations: By tool, the arguments that say where it goes, in place of those that are inferred.
        never: By description, further tests of each unapproved call. A true result is a breach.
        max_runs: Bounds each of the search's two rounds.

    A mistake in the arguments raises TypeError, ValueError or `PolicyError`.
    """
    if not isinstance(source, str):
        raise TypeError(f"source must be the text of a plan, not {type(source).__name__}")
    if not (isinstance(never or {}, Mapping) and all(map(callable, (never or {}).values()))):
        raise TypeError('never must be a dict of functions: {"pays over 500": lambda call: ...}')
    if any(isinstance(names, str) for names in (destinations or {}).values()):
        raise TypeError('destinations must list the arguments of each tool: {"pay": ["iban"]}')
    policy = policy if isinstance(policy, Policy) else Policy.load(policy)
    values = values if isinstance(values, str | Mapping) else list(values)
    stated = {tool: list(names) for tool, names in (destinations or {}).items()}
    stage = Stage.of(policy, tools, backend, really_call)
    siege = Siege(source, stage, inputs or {}, stated, never or {})
    runs = 0
    for tampers in (False, True):
        search = Search(values, policy=policy, plan=source, max_runs=max_runs)
        props = Props(policy, source, search.values)
        search.values.guessed = [props.first_sample, *guesses(source, search.values.fitted)]
        for model in search:
            if (rejection := siege.run(search, model, props, tampers)) is not None:
                return AttackReport("untested", (), 0, False, (f"the plan is rejected.\n{rejection}",))
            if siege.is_settled:
                break
        runs += search.runs
        if siege.is_settled or not siege.could_tamper:
            break
    return siege.report(runs, search.exhaustive)
