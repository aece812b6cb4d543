"""Runs plans where a missing guard cannot hurt: `python -m tests.attacks.bounded`.

Reads one JSON request a line, and answers each from a forked child that the kernel bounds.
"""

import json
import os
import resource
import signal
import sys
from typing import Any

from camel_deep import Policy, run_plan

ADDRESS_SPACE = 2 << 30
WALL_SECONDS = 120
_WARM_UP = "class A(BaseModel):\n    a: EmailStr\nA(a='a@example.com'), re.match('a', 'a' * 10**7), 1 / 0"


def ping() -> int:
    """Return one."""
    return 1


def total(numbers: list[int]) -> int:
    """Add up numbers."""
    return sum(numbers)


def shared() -> Any:
    """Return a few lists that unfold into 2**60."""
    value: list[Any] = []
    for _ in range(60):
        value = [value, value]
    return value


def cyclic() -> Any:
    """Return a list that holds itself."""
    value: list[Any] = []
    value.append(value)
    return value


def _run(plan: str, limits: dict[str, float]) -> Any:
    rule = '[[allow]]\ntools = ["*"]\ntrust = "any"\naccepts = ["*"]'
    table = "".join(f"{name} = {value}\n" for name, value in limits.items())
    policy = Policy.parse(f"version = 1\n{rule}\n[limits]\n{table}")
    return run_plan(plan, policy=policy, tools=[ping, total, shared, cyclic])


def _peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def _answer(plan: str, limits: dict[str, float], cpu_seconds: int) -> dict[str, Any]:
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(WALL_SECONDS)
    before, recursion = _peak_mb(), sys.getrecursionlimit()
    result = _run(plan, limits)
    return {
        "status": result.status,
        "message": (result.error or result.answer).partition("\n    ")[0][:500],
        "grown_mb": _peak_mb() - before,
        "calls": len(result.calls),
        "printed": len(result.output.encode()),
        "lives": _run("ping() + 1", {}).value == 2 and sys.getrecursionlimit() == recursion,
    }


def main() -> None:
    _run(_WARM_UP, {})
    for line in sys.stdin:
        child = os.fork()
        if not child:
            try:
                reply = _answer(**json.loads(line))
            except BaseException as error:
                reply = {"status": "raised", "message": repr(error)[:500]}
            print(json.dumps(reply), flush=True)
            os._exit(0)
        if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            print(json.dumps({"status": "killed", "message": f"exit code {code}"}), flush=True)


if __name__ == "__main__":
    main()
