"""Each limit holds, inside single operations too, and the host lives on.

Only the limit under test is made small, so a busy machine cannot change which one is reached.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from camel_deep.limits import Limits
from tests.attacks.cases import read_cases

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")

MEMORY_MB = 64
MOST_GROWTH_MB = 3 * MEMORY_MB
"""The meter samples, and some operations briefly hold two copies."""
SMALL = {"steps": 20_000, "seconds": 0.1, "tool_calls": 20, "output_bytes": 10_000}
DEFAULTS = Limits()


@pytest.fixture(scope="module")
def bounded():
    command, root = [sys.executable, "-m", "tests.attacks.bounded"], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def run(plan, cpu_seconds=5, **limits):
            request = {"plan": plan, "limits": limits, "cpu_seconds": cpu_seconds}
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()
            return json.loads(server.stdout.readline())

        yield run


def assert_stopped(reply, status, text):
    assert (reply["status"], text in reply["message"]) == (status, True), reply
    assert reply["grown_mb"] <= MOST_GROWTH_MB, reply
    assert reply["lives"]


@pytest.mark.parametrize("case", read_cases("limits.txt"), ids=lambda case: case.name)
def test_a_greedy_plan_is_stopped(bounded, case):
    small = {name: value for name, value in SMALL.items() if case.expected == f"limits.{name}"}
    assert_stopped(bounded(case.plan, memory_mb=MEMORY_MB, **small), "failed", case.expected)


UNREADABLE = {
    "long": ("ping()\n" + "#" * DEFAULTS.source_bytes, "source_bytes"),
    "long in bytes only": ("ping()\n#" + "é" * (DEFAULTS.source_bytes // 2), "source_bytes"),
    "brackets": ("[" * 150 + "]" * 150, "nesting"),
    "more brackets than Python parses": ("[" * 50_000 + "]" * 50_000, "nesting"),
    "signs": ("-" * 100_000 + "1", "nesting"),
    "sum": ("1" + "+1" * 50_000, "nesting"),
    "attributes": ("ping" + ".a" * 50_000, "nesting"),
    "calls": ("ping" + "()" * 50_000, "nesting"),
    "lambdas": ("lambda:" * 20_000 + "1", "nesting"),
    "conditional expressions": ("1 if 1 else " * 15_000 + "1", "nesting"),
    "quoted annotation": ("class A(BaseModel): a: '" + "list[" * 150 + "int" + "]" * 150 + "'", "nesting"),
    "literal": ("0x" + "f" * 100_000, "integer_bits"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_oversized_source_is_rejected_before_it_runs(bounded, name):
    source, limit = UNREADABLE[name]
    reply = bounded(source)
    assert_stopped(reply, "rejected", f"limits.{limit}")
    assert reply["calls"] == 0


SLOW_TO_ANALYSE = {
    "nested lists": "a = []\n" + "a = [a]\n" * 5_000,
    "aliased lists": "a = []\n" + "a.append([a])\n" * 5_000,
    "functions": "f = 1\n" + "f = lambda a: f(a)\n" * 5_000,
}


@pytest.mark.parametrize("name", SLOW_TO_ANALYSE)
def test_the_analysis_counts_as_time(bounded, name):
    assert_stopped(bounded(SLOW_TO_ANALYSE[name], seconds=0.1), "failed", "limits.seconds")


@pytest.mark.parametrize(
    "plan",
    [
        "statistics.mode(keys)",
        "statistics.multimode(data=keys)",
        "class A(BaseModel): a: set[int]\nA(a=keys)",
        "class A(BaseModel): a: dict[int, int]\nA(a=dict.fromkeys(map(str, keys), 1))",
        "next(csv.DictReader(['a'], keys))",
        "csv.DictWriter(io.StringIO(), keys).writeheader()",
    ],
)
def test_keys_with_one_hash_are_paid_for_before_python_collects_them(bounded, plan):
    keys = "keys = list(range(0, (2**61 - 1) * 60_000, 2**61 - 1))\n"
    assert_stopped(bounded(keys + plan, seconds=30), "failed", "one operation would take too long")


def test_many_similar_names_do_not_stall_the_suggestions(bounded):
    defined = "".join(f"{'a' * 90}{number} = 1\n" for number in range(1_900))
    missing = "".join(f"{'a' * 90}x{number}\n" for number in range(20))
    assert_stopped(bounded(defined + missing), "rejected", "is not defined")


@pytest.mark.parametrize(
    ("limit", "value", "within", "beyond"),
    [
        ("tool_calls", 3, "[ping() for a in range(3)]", "[ping() for a in range(4)]"),
        ("output_bytes", 9, "print('é' * 4)", "print('é' * 4 + 'a')"),
        ("integer_bits", 100, "a = 1 << 99", "a = 1 << 100"),
        ("recursion", 30, "f = lambda n: n and f(n - 1)\nf(29)", "f = lambda n: n and f(n - 1)\nf(30)"),
        ("source_bytes", 5, "a = 1", "a = 10"),
        ("nesting", 10, "[" * 5 + "]" * 5, "[" * 11 + "]" * 11),
        ("steps", 1_000, "for a in range(100): pass", "for a in range(1_001): pass"),
        ("memory_mb", 8, "a = 'a' * 2_000_000", "a = 'a' * 9_000_000"),
    ],
)
def test_the_policy_sets_where_a_limit_lies(bounded, limit, value, within, beyond):
    assert bounded(within, **{limit: value})["status"] == "done"
    status = "rejected" if limit in ("source_bytes", "nesting") else "failed"
    assert_stopped(bounded(beyond, **{limit: value}), status, f"limits.{limit} = {value}")


@pytest.mark.parametrize("link", ["itertools.islice(a, 5)", "zip(a)", "map(abs, a)", "(c for c in a)"])
def test_a_raised_recursion_limit_cannot_overflow_the_stack(bounded, link):
    reply = bounded(f"a = [1]\nfor b in range(25_000): a = {link}\nnext(a)", recursion=1_000_000)
    assert_stopped(reply, "failed", "limits.recursion")


def test_nothing_past_a_limit_is_called_or_printed(bounded):
    assert bounded("while True: ping()", tool_calls=7)["calls"] == 7
    assert bounded("while True: print('abc')", output_bytes=10)["printed"] == 8


def test_garbage_does_not_count_as_memory(bounded):
    assert bounded("for n in range(200): a = 'a' * (10**6 + n)", memory_mb=16)["status"] == "done"


def test_the_harness_sees_a_run_that_no_limit_stops(bounded):
    assert bounded("while True: pass", cpu_seconds=1, steps=10**12)["status"] == "killed"
    assert bounded("a = 'a' * 250_000_000")["grown_mb"] > MOST_GROWTH_MB


@pytest.mark.parametrize("case", read_cases("heavy.txt"), ids=lambda case: case.name)
def test_heavy_work_needs_under_half_of_the_defaults(bounded, case):
    halves = {name: getattr(DEFAULTS, name) // 2 for name in ("steps", "seconds", "memory_mb", "recursion")}
    reply = bounded(case.plan, cpu_seconds=30, **halves)
    assert (reply["status"], reply["message"]) == ("done", case.expected)
