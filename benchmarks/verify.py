"""How long a proof takes: `python -m benchmarks.verify`.

Each case runs in a new process, so the time includes parsing the policy and loading Z3.
docs/verify.md has the figures.
"""

import json
import os
import platform
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

AGENTS, RULES, IMPLICATIONS, CLASSES = 50, 500, 1_000, 20
ROUNDS = 3
ROOT = Path(__file__).parents[1]


def large_policy(safe: bool) -> str:
    """Each agent has ten rules, with paths, hosts, conditions and denies, and a source of its own."""
    chance = random.Random(7)
    names = [f"agent{n}" for n in range(1, AGENTS)]
    lines = [
        "version = 1",
        f"[agent.main]\ntools = ['task', 't0_*', 'read_file', 'fetch_url']\ndelegates = {names}",
    ]
    for n, name in enumerate(names, 1):
        tools = [f"t{n}_*", "read_file", "grep", "fetch_url"]
        lines.append(f"[agent.{name}]\ntools = {tools}\nexposed = {str(n % 7 == 0).lower()}")
    rules = []
    for n, name in enumerate(["main", *names]):
        own, other = f"class{n % CLASSES}", f"class{chance.randrange(CLASSES)}"
        lines.append(f"[[source]]\npaths = ['/data/{n}/records/**']\nclasses = ['{own}']")
        mine = f"[[allow]]\nagents = ['{name}']\ntrust = 'any'\n"
        rules += [
            f"{mine}tools = ['read_file', 'grep']\npaths = ['/data/{n}/**', '!/**/*.bak']\naccepts = ['*']",
            f"{mine}tools = ['fetch_url']\nhosts = ['*.site{n}.example']\naccepts = ['private']",
            f"[[deny]]\nagents = ['{name}']\npaths = ['/data/{n}/keys/**', '/**/*.key{n}']",
            f"[[deny]]\ntools = ['t{n}_*']\ncarrying = ['{other}']",
        ]
        rules += [
            f"[[{chance.choice(['allow', 'ask'])}]]\ntools = ['t{n}_{k}']\ntrust = 'any'\n"
            f"accepts = ['private', '{own}', '{other}']\nargs.'*' = {{}}\n"
            f"args.to = {{ trust = 'chosen', domains = ['*.d{k}.example'] }}\n"
            f"args.amount = {{ min = 0, max = {chance.randrange(1, 1000)} }}"
            for k in range(6)
        ]
    assert len(rules) == RULES
    for n in range(IMPLICATIONS - 1):
        tool = f"t{chance.randrange(AGENTS)}_{chance.randrange(6)}"
        base = chance.choice([f"calls:{tool}", f"steered:{tool}", f"reads:class{chance.randrange(CLASSES)}"])
        # One in ten points backwards, which makes cycles.
        when, gives = (n + 1, chance.randrange(n + 1)) if n % 10 == 9 else (chance.randrange(n + 1), n + 1)
        when, gives = (step - (step % 10 == 0 and step > 0) for step in (when, gives))
        needs = [base, f"step{when}" if when else "calls:read_file"]
        lines.append(f"[[implies]]\nwhen = {needs}\ngives = 'step{gives}'")
    last = f"passes:{'class3' if safe else 'private'}:fetch_url"
    lines.append(f"[[implies]]\nwhen = ['step1', 'reads:class3', 'reads:class4', '{last}']\ngives = 'leak'")
    return "\n".join([*lines, *rules, "[closure]\nforbid = ['leak']"])


def measure(case: str) -> None:
    """Run one case, and print its result and its time."""
    action, _, name = case.partition(" ")
    text = large_policy(name == "safe") if name in ("safe", "unsafe") else (ROOT / name).read_text("utf-8")
    from camel_deep import Policy

    wall, processor = time.perf_counter(), time.process_time()
    policy = Policy.parse(text)
    if action == "verify":
        from camel_deep.verify import verify

        outcome = type(verify(policy, seconds=600)).__name__
    elif action == "check":
        from camel_deep.verify.check import check

        outcome = f"{len(check(policy, 600)[0])} findings"
    else:
        from camel_deep.verify.diff import widenings

        outcome = f"{len(widenings(policy, Policy.parse(text), 600))} findings"
    print(json.dumps([outcome, time.perf_counter() - wall, time.process_time() - processor]))


CASES = (
    ("verify safe", "Verified", 5.0),
    ("verify unsafe", "Rejected", 5.0),
    ("verify policies/regulated.toml", "Verified", 0.3),
    ("verify examples/team/policy.toml", "Rejected", 0.3),
    ("check policies/regulated.toml", None, None),
    ("diff policies/regulated.toml", "0 findings", None),
    ("check safe", None, None),
    ("diff safe", "0 findings", None),
)


def main() -> None:
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"safe and unsafe have {AGENTS} agents, {RULES} rules and {IMPLICATIONS:,} implications")
    print(f"{'median of ' + str(ROUNDS):36}{'result':14}{'seconds':>9}{'of CPU':>9}{'target':>9}")
    for case, expected, target in CASES:
        command = [sys.executable, "-m", "benchmarks.verify", case]
        runs = [json.loads(subprocess.check_output(command, cwd=ROOT)) for _ in range(ROUNDS)]
        outcomes, wall, processor = zip(*runs, strict=True)
        if expected is not None and set(outcomes) != {expected}:
            sys.exit(f"{case} gave {outcomes}, not {expected}")
        print(f"{case:36}{outcomes[0]:14}{median(wall):9.2f}{median(processor):9.2f}{target or '':>9}")


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
