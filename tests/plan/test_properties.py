"""Noninterference and fidelity over generated programs.

Seeded and quick by default. For a long run, set CAMEL_DEEP_PROGRAMS, and CAMEL_DEEP_SEED for other programs.
"""

import gc
import os

import pytest
from hypothesis import HealthCheck, assume, event, given, note, seed, settings

from tests.plan.harness import run, run_in_cpython
from tests.plan.programs import programs

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")

SEED = seed(int(os.environ.get("CAMEL_DEEP_SEED", "1")))
SETTINGS = settings(
    max_examples=int(os.environ.get("CAMEL_DEEP_PROGRAMS", "600")),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture(autouse=True, scope="module")
def _fewer_collections():
    """Each run leaves a cyclic graph of closures, and the collector would take half of the time."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    yield
    gc.set_threshold(*thresholds)
    gc.unfreeze()


def visible(trace):
    """What a sink that may not see the secret receives. Other calls are skipped, so the run goes on."""
    return [repr(values) for values, label in trace.sunk if "secret" not in label.classes]


def check_noninterference(program):
    first, second = run(program, "yes"), run(program, "no")
    for trace in (first, second):
        assert "cannot track" not in trace.message
    one, two = visible(first), visible(second)
    # A run that stops may have seen less, but never more and never something else.
    assert one[: len(two)] == two[: len(one)]
    assert first.error or len(one) >= len(two)
    assert second.error or len(two) >= len(one)
    if not first.error and not second.error:
        hidden = ["secret" in trace.printed.label.classes for trace in (first, second)]
        assert all(hidden) or (not any(hidden) and first.printed.value == second.printed.value)
    return first, second


def check_fidelity(program, ours=None):
    """Return whether the two could be compared. CPython has no limit that would end an endless plan."""
    ours = ours or run(program)
    if ours.error == "LimitError":
        return False
    theirs = run_in_cpython(program)
    assert [values for values, _ in ours.sunk] == [values for values, _ in theirs.sunk]
    assert ours.printed.value == theirs.printed.value
    assert ours.error == theirs.error, (ours.message, theirs.message)
    return True


@SEED
@SETTINGS
@given(programs)
def test_generated_programs_keep_the_secret_and_do_what_cpython_does(program):
    note(program)
    first, second = check_noninterference(program)
    assume(check_fidelity(program, first))
    event("a run stopped" if first.error or second.error else "both runs ended")
    if [values for values, _ in first.sunk] != [values for values, _ in second.sunk]:
        event("the secret changed the calls")


@pytest.mark.parametrize(
    "program",
    [
        "d = {'a': 1}\nsink({**d, 'b': d.pop('a')})",
        "d = {'a': 1}\nsink(dict(**d, b=d.pop('a')))",
    ],
)
def test_a_double_star_operand_is_read_before_the_next(program):
    assert check_fidelity(program)


TRICKY = {
    "a tool that uses up an iterator or gets a number": """
it = iter([1, 2])
echo(it if c else 0)
sink(list(it))""",
    "the cache of patterns": """
p = re.compile("a")
if c:
    [re.compile(str(i)) for i in range(20)]
sink(p is re.compile("a"))""",
    "the cache of types": """
if c:
    List[Union[bytes, float]]
sink(str(List[Union[float, bytes]]))""",
    "the identity of types": """
t = List[int]
if c:
    [List[Literal[i]] for i in range(200)]
sink(t is List[int])""",
    "an iterator as a default": """
it = iter([1])
if c:
    class Box(BaseModel):
        xs: list = it
sink(list(it))""",
    "a chosen callee in a branch": """
def mark(xs):
    xs.append(1)
a, b = [[] for _ in "ab"]
if c:
    (mark if other() else len)(a)
sink(b)""",
}


@pytest.mark.parametrize("name", TRICKY)
def test_nothing_shows_in(name):
    check_noninterference(f"c = secret() == 'yes'\n{TRICKY[name]}\n")


@pytest.mark.parametrize("lost", ["list | list", "statistics.mode([list])"])
def test_a_call_that_the_analysis_missed_stops_the_run(lost):
    trace = run(f"it = iter([1])\nk = {lost}\nk(it)\nsink(1)")
    assert ("cannot track" in trace.message, trace.sunk) == (True, [])
