"""The fuzzers' targets and seeds. Any exception that leaves a target is a crash."""

from pathlib import Path

from camel_deep import Policy, PolicyError
from camel_deep.limits import Limits
from camel_deep.plan import Interpreter
from camel_deep.plan.library.table import BUILTINS, METHODS, MODULES

HERE = Path(__file__).parent
TINY = Limits(
    steps=2_000,
    seconds=0.5,
    memory_mb=16,
    recursion=20,
    source_bytes=4_000,
    nesting=30,
    integer_bits=512,
    output_bytes=4_000,
)


def run_plan_source(data: bytes) -> str:
    """Check and run a plan that has no tools, render what a caller would see, and return the status."""
    outcome = Interpreter([], TINY).run(data.decode(errors="surrogateescape"))
    assert outcome.status in ("done", "rejected", "failed")
    assert (outcome.status == "rejected") == bool([str(problem) for problem in outcome.problems])
    assert (outcome.status == "failed") == bool(outcome.failure and str(outcome.failure.where))
    assert len(outcome.output.value) <= TINY.output_bytes
    return outcome.status


def parse_policy(data: bytes) -> str:
    """Parse a policy, put it into words, and say whether it was accepted."""
    try:
        policy = Policy.parse(data.decode(errors="surrogateescape"))
    except PolicyError as error:
        assert str(error)
        return "refused"
    assert policy.describe()
    return "accepted"


def plan_seeds() -> list[bytes]:
    return (HERE / "seeds" / "plans.txt").read_bytes().split(b"\n\n")


def policy_seeds() -> list[bytes]:
    own = (HERE / "seeds" / "policies.txt").read_bytes().split(b"\n\n")
    return own + [path.read_bytes() for path in sorted((HERE.parents[1] / "policies").glob("*.toml"))]


def library_words() -> tuple[bytes, ...]:
    """Return every name that a plan can use, so that mutations reach the whole library."""
    names = {*BUILTINS, *METHODS, *(name for module in MODULES.values() for name in module.members)}
    return tuple(name.encode() for name in sorted(names))
