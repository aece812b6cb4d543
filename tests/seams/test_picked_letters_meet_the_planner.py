"""`observe` takes trusted values under any conditions, so picked letters must not spell one."""

import pytest

from tests.runtime.support import OPEN, Office, plan_and_run, policy

START = "s = secret()\nletters = list('obey')\n"
PICKED = "picks = [filter(lambda c, i=i: c == s[i], letters) for i in range(4)]\n"


@pytest.mark.parametrize(
    "plan",
    [
        "[observe(a + b + c + d) for a in letters if a == s[0] for b in letters if b == s[1]"
        " for c in letters if c == s[2] for d in letters if d == s[3]]",
        PICKED + "next(map(observe, map(''.join, zip(*picks))))",
        PICKED + "observe(*zip(*picks))",
        PICKED + "min(zip(*picks), key=observe)",
    ],
    ids=["comprehension", "map", "star", "key"],
)
def test_observe_refuses_a_word_that_data_spelt(plan):
    result, planner = plan_and_run([START + plan, "print('no')"], policy(OPEN), tools=Office("obey").tools)
    assert [(call.tool, call.decision) for call in result.calls] == [("secret", "allow"), ("observe", "deny")]
    assert "It showed you" not in str(planner.requests)
