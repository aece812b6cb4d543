"""The functions that the theorems are about give the same answers as camel-deep, on seeded random cases."""

from collections import Counter
from random import Random

from camel_deep import Policy, run_plan
from camel_deep.labels import Part, join
from camel_deep.policy import REQUIRED, Request, ToolFacts
from camel_deep.policy.team import Implication
from camel_deep.verify import Rejected, Verified, verify
from camel_deep.verify.closure import closure
from tests.proofs import cases
from tests.proofs.lean import ask_model


def decision_job(rng):
    kinds = rng.choices(["allow", "ask", "always", "deny"], [4, 2, 1, 1], k=rng.randint(0, 7))
    calls = []
    for _ in range(12):
        conditions = cases.real_label(cases.label(rng, ["trusted", "trusted", "chosen"]))
        label = join(cases.real_label(cases.label(rng)), conditions)
        labels = {"label": cases.label_data(label), "conditions": cases.label_data(conditions)}
        calls.append({"tool": rng.choice(cases.TOOLS), "value": rng.randint(-2, 4), **labels})
    return {"job": "decide", "policy": [cases.table(rng, kind) for kind in kinds], "calls": calls}


def real_verdicts(job):
    policy, counts = cases.real_policy(job["policy"]), Counter()
    for call in job["calls"]:
        tool = ToolFacts(f"t{call['tool']}", {"n": REQUIRED})
        argument = Part(call["value"], cases.real_label(call["label"]))
        decision = policy._decide(
            Request(tool, {"n": argument}, cases.real_label(call["conditions"])), counts
        )
        counts.update(decision.counted)
        yield decision.verdict


def test_the_decision(built):
    jobs = [decision_job(Random(seed)) for seed in range(400)]
    seen = Counter()
    for job, verdicts in zip(jobs, ask_model(built, jobs), strict=True):
        assert list(real_verdicts(job)) == verdicts, job
        seen.update(verdicts)
    assert min(seen[verdict] for verdict in ("allow", "ask", "deny")) > 300


def plan_job(rng):
    # Every tool has a grant and no deny is total, or the plan would be rejected before it began.
    tables = [
        cases.allow([0, 1, cases.PROBE]),
        cases.allow([2, 3], rng.choice(cases.TRUST), rng.randint(1, 9)),
    ]
    tables += [cases.table(rng, "allow"), cases.table(rng, "deny") | {"min": 3, "max": None}]
    sources = [cases.label(rng, ["trusted", "untrusted"]) for _ in range(cases.PROBE + 1)]
    return {
        "job": "run",
        "policy": tables,
        "sources": sources,
        "secret": rng.randint(0, 3),
        "plan": cases.plan(rng),
    }


def real_run(job, requests):
    """Give each call that reached a tool, with the labels that the gate last asked the policy about."""
    calls = []

    def tool(number):
        def run(n: int) -> int:
            labels = {"label": requests[-1].arguments["n"].label, "conditions": requests[-1].conditions}
            earlier = len(calls)
            calls.append({"tool": number, "value": n} | {k: cases.label_data(v) for k, v in labels.items()})
            return (job["secret"] + earlier + number + n) % 4

        run.__name__ = f"t{number}"
        return run

    policy = cases.real_policy(job["policy"], job["sources"])
    tools = [tool(number) for number in range(cases.PROBE + 1)]
    return {
        "status": run_plan(cases.source_of(job["plan"]), policy=policy, tools=tools).status,
        "calls": calls,
    }


def test_the_interpreter(built, monkeypatch):
    requests, decide = [], Policy._decide

    def watched(policy, request, *others):
        requests.append(request)
        return decide(policy, request, *others)

    monkeypatch.setattr(Policy, "_decide", watched)
    jobs = [plan_job(Random(seed)) for seed in range(300)]
    seen = Counter()
    for job, outcome in zip(jobs, ask_model(built, jobs), strict=True):
        assert real_run(job, requests) == outcome, cases.source_of(job["plan"])
        seen.update([outcome["status"], *(call["label"]["trust"] for call in outcome["calls"])])
    assert min(seen[kind] for kind in ("done", "denied", *cases.TRUST)) > 30


def team_job(rng):
    names = range(10)
    rules = [{"needs": rng.sample(names, rng.randint(1, 3)), "gives": rng.choice(names)} for _ in range(14)]
    agents = [rng.sample(names, rng.randint(1, 2)) for _ in range(3)]
    return {"job": "closure", "agents": agents, "rules": rules, "forbid": [rng.choice(names)]}


def calls(numbers):
    return cases.spelled("calls:t", numbers)


def team_policy(job):
    text = 'version = 1\n[[allow]]\ntools = ["t*"]\n'
    text += f"[closure]\nforbid = {calls(job['forbid'])}\n"
    text += "[agent.main]\ntools = ['task']\ndelegates = ['a0', 'a1', 'a2']\n"
    for number, tools in enumerate(job["agents"]):
        text += f"[agent.a{number}]\ntools = {cases.spelled('t', tools)}\n"
    for rule in job["rules"]:
        text += f"[[implies]]\nwhen = {calls(rule['needs'])}\ngives = 'calls:t{rule['gives']}'\n"
    return Policy.parse(text)


def test_the_closure(built):
    jobs = [team_job(Random(seed)) for seed in range(300)]
    answers = ask_model(built, jobs)
    for job, answer in zip(jobs, answers, strict=True):
        implies = [Implication(tuple(calls(r["needs"])), f"calls:t{r['gives']}") for r in job["rules"]]
        held = [name for agent in job["agents"] for name in calls(agent)]
        assert closure(held, implies) == set(calls(answer["closure"])), job
    for job, answer in zip(jobs[:30], answers, strict=False):
        assert isinstance(verify(team_policy(job)), Verified if answer["safe"] else Rejected), job
    assert 5 < sum(answer["safe"] for answer in answers[:30]) < 25
