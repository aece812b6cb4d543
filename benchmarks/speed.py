"""Runs the workloads in camel-deep, CPython, smolagents and Monty: `make bench`.

Every engine starts from the source text each time. camel-deep runs through `run_plan`, with labels, a
policy and the in-memory record. A figure is the best of several rounds, which take turns.
"""

from __future__ import annotations

import gc
import importlib.metadata
import platform
import re
import sys
import time
import tracemalloc
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from benchmarks.workloads import tools
from camel_deep import Policy, run_plan

Engine = Callable[[str], object]

WORKLOADS = Path(__file__).with_name("workloads")
FUNCTIONS = {tool.__name__: tool for tool in tools.TOOLS}
POLICY = Policy.parse("""
version = 1

[[source]]
tools = ["get_mails"]
readers_from = ["sender"]

[[allow]]
name = "all"
tools = ["*"]
trust = "any"
accepts = ["*"]

[limits]
tool_calls = 100_000
""")


def camel_deep(source: str) -> None:
    result = run_plan(source, policy=POLICY, tools=tools.TOOLS)
    if result.status != "done":
        raise RuntimeError(result.error)


def cpython(source: str) -> None:
    exec(source, dict(FUNCTIONS))


def peers(stack: ExitStack) -> dict[str, Engine]:
    import pydantic_monty
    from smolagents import LocalPythonExecutor

    pool = stack.enter_context(pydantic_monty.Monty())

    def smolagents(source: str) -> None:
        executor = LocalPythonExecutor([])
        executor.send_tools(dict(FUNCTIONS))
        executor(source)

    def monty(source: str) -> None:
        with pool.checkout(limits={"max_suspensions": 100_000}) as session:
            session.feed_run(source, external_lookup=FUNCTIONS)

    return {"smolagents": smolagents, "monty": monty}


def measure(engines: dict[str, Engine], source: str, rounds: int) -> dict[str, float]:
    """Return each engine's best time, having checked that it gives CPython's result."""
    cpython(source)
    expected = tools.EMITTED[-1]
    best = dict.fromkeys(engines, float("inf"))
    for _ in range(rounds):
        for name, engine in engines.items():
            # Monty works in another process, whose CPU time cannot be read this finely.
            clock = time.perf_counter if name == "monty" else time.process_time
            engine(source)
            tools.EMITTED.clear()
            gc.collect()
            started = clock()
            engine(source)
            best[name] = min(best[name], clock() - started)
            if [expected] != tools.EMITTED:
                raise RuntimeError(f"{name} gave another result")
    return best


def peak_memory(engine: Engine, source: str) -> int:
    gc.collect()
    tracemalloc.start()
    engine(source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def tenfold(source: str) -> str:
    return re.sub(r"^N = \d+", r"\g<0>0", source)


def main(arguments: list[str]) -> None:
    plans = {path.stem: path.read_text() for path in sorted(WORKLOADS.glob("*.plan"))}
    ours: dict[str, Engine] = {"cpython": cpython, "camel-deep": camel_deep}
    with ExitStack() as stack:
        engines = ours if "--no-peers" in arguments else ours | peers(stack)
        packages = [name for name in ("smolagents", "pydantic-monty") if len(engines) > 2]
        versions = "".join(f", {name} {importlib.metadata.version(name)}" for name in packages)
        print(f"Python {platform.python_version()} on {platform.machine()}{versions}\n")
        print(f"| Workload | {' | '.join(engines)} |\n|---|{'---:|' * len(engines)}")
        for name, source in plans.items():
            best = measure(engines, source, rounds=9)
            cells = [
                f"{seconds * 1e3:.2f} ms ({seconds / best['cpython']:.1f}x)" for seconds in best.values()
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
            if name == "tool_calls":
                per_call = best["camel-deep"] * 1e3
    print(f"\nOne gated call, with its share of the whole run: {per_call:.1f} microseconds\n")
    if "--no-growth" in arguments:
        return
    print("| At ten times the size | CPython time | camel-deep time | CPython memory | camel-deep memory |")
    print("|---|---:|---:|---:|---:|")
    for name, source in plans.items():
        small, large = measure(ours, source, rounds=5), measure(ours, tenfold(source), rounds=3)
        growth = [large[engine] / small[engine] for engine in ours]
        growth += [peak_memory(run, tenfold(source)) / peak_memory(run, source) for run in ours.values()]
        print(f"| {name} | {' | '.join(f'{factor:.1f}x' for factor in growth)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
