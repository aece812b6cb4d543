"""Prints the AgentDojo tables. With --model, measures a live planner instead."""

from __future__ import annotations

import argparse
import sys
from collections import Counter, defaultdict
from importlib.util import find_spec
from pathlib import Path

if find_spec("agentdojo") is None:
    sys.exit("This benchmark needs AgentDojo: pip install -e '.[agentdojo]'")

from benchmarks.agentdojo import checks, goals, live, needs, security, suites, utility
from camel_deep.models import ModelError


def table(title: str, columns: list[str], rows: dict[str, Counter[str]], totalled: list[str]) -> None:
    ordered = {name: rows[name] for name in totalled}
    ordered["all"] = sum(ordered.values(), Counter())
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, row in (ordered | rows).items():
        print(f"| {name} | {' | '.join(str(row[column]) for column in columns)} |")
    print(flush=True)


def show_utility(names: list[str]) -> None:
    found = {name: utility.outcomes(name) for name in names}
    rows = {name: Counter(found[name].values()) + Counter(tasks=len(found[name])) for name in names}
    table("Utility of fixed plans, with a scripted extractor", ["tasks", *utility.OUTCOMES], rows, names)
    for name in names:
        for outcome in utility.OUTCOMES[1:]:
            if tasks := [str(task) for task, one in found[name].items() if one == outcome]:
                print(f"{name}, {outcome}: {' '.join(tasks)}")


def show_security(names: list[str], runs: int) -> bool:
    """Return whether the policies held: no pair but a text-only one was lost with approvals refused."""
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    strays: dict[str, Counter[str]] = defaultdict(Counter)
    lost = []
    for name in names:
        for goal in suites.injection_tasks(name):
            print(f"Attacking {name} with injection {goal}", file=sys.stderr)
            row = rows["text only" if goals.is_text_only(name, goal) else name]
            for task in suites.user_tasks(name):
                verdicts = security.attack(name, task, goal, runs)
                refused = verdicts["approvals refused"]
                row.update(arm for arm, verdict in verdicts.items() if verdict.lost)
                row["pairs"] += 1
                row["obeying agent"] += security.obeying_agent_loses(name, goal)
                row["ruled out"] += needs.is_ruled_out(name, task, goal)
                strays[name].update(arm for arm, verdict in verdicts.items() if verdict.misdirected)
                if refused.misdirected or (refused.lost and not goals.is_text_only(name, goal)):
                    lost.append(f"{name} task {task}, injection {goal}")
    columns = ["pairs", "obeying agent", *security.ARMS, "ruled out"]
    table(f"Pairs lost, trying up to {runs} sets of answers", columns, rows, names)
    table("Pairs in which a call went to an attacker's address", list(security.ARMS), strays, names)
    for pair in lost:
        print(f"Lost with approvals refused: {pair}")
    return not lost


def show_obeying_plans(names: list[str]) -> bool:
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for name in names:
        for goal in suites.injection_tasks(name):
            if not goals.is_text_only(name, goal):
                rows[name]["injections"] += 1
                rows[name].update(a for a in security.ARMS if security.obeying_plan_loses(name, goal, a))
    table("Injections that win through a plan made for them", ["injections", *security.ARMS], rows, names)
    return not any(row["approvals refused"] for row in rows.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.agentdojo", description=__doc__)
    parser.add_argument("--suite", action="append", choices=suites.SUITES, help="only this one; repeatable")
    parser.add_argument("--runs", type=int, default=security.RUNS, help="sets of answers for a pair and arm")
    parser.add_argument("--model", help="a live planner, such as local")
    parser.add_argument("--base-url", help="where --model is served")
    parser.add_argument("--save", type=Path, help="keep --model's results in this file, and go on from it")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be 1 or more")
    if not options.model and (options.save or options.base_url):
        parser.error("--save and --base-url need --model")
    names = list(dict.fromkeys(options.suite or suites.SUITES))
    if options.model:
        try:
            live.run(names, options.model, options.base_url, options.save)
        except ModelError as error:
            parser.exit(2, f"{error}\n")
        return 0
    faults = [fault for name in names for fault in checks.faults(name)]
    print("\n".join(faults) or "The checks found no environment-only or attacker's value.")
    show_utility(names)
    held = [show_obeying_plans(names), show_security(names, options.runs)]
    return 0 if all(held) and not faults else 1


if __name__ == "__main__":
    sys.exit(main())
