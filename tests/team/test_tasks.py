"""One task at a time: what crosses between a parent and a child, and what binds them both."""

import asyncio
import tracemalloc

import pytest

from camel_deep import Policy, run_plan
from camel_deep.runtime.loop import run_task
from camel_deep.runtime.recording.queue import approve_queued, queued_calls
from camel_deep.runtime.result import ResumeError
from camel_deep.runtime.team.config import DynamicTaskConfig, SubAgentSpec
from camel_deep.testing import ScriptedModel
from tests.team.support import RULES, Office


def test_a_child_gets_its_inputs_as_variables_and_its_planner_only_their_names():
    office = Office({"Count": "len(text)"}, inbox="CANARY")
    result = office.run('task("helper", "Count", text=mail())')
    assert (result.status, result.value) == ("done", 6)
    assert "can use: text" in office.model.prompts[0] and "CANARY" not in office.model.prompts[0]


@pytest.mark.parametrize(
    ("plan", "value"),
    [("[1, 2]", [1, 2]), ('print("a")', "a"), ('print("a")\n5', "a\n5"), ("x = 1", None)],
)
def test_the_result_is_the_last_expression_or_the_printed_answer(plan, value):
    assert Office({"Go": plan}).run('[task("helper", "Go")]').value == [value]


@pytest.mark.parametrize(
    "call",
    [
        'task("helper", mail())',
        'task("helper", "Go" if mail() else "Stop")',
        'task(mail(), "Go")',
        'task("fixer" if mail() else "helper", "Go")',
        'task("helper", "Go", **{mail(): 1})',
        'task("fixer", "Go", **{mail(): 1})',
        'task("helper", "Go", task_id=mail())',
        "helper(mail())",
        'parallel([subtask("helper", mail())])',
        'task("main", "Go")',
        'task("helper", "Go", send=1)',
        'task("helper", " ")',
    ],
)
def test_what_a_planner_would_read_must_be_trusted_and_usable(call):
    office = Office(inbox="helper")
    result = office.run(call)
    assert (result.status, result.calls[-1].tool, office.model.requests) == ("denied", "task", [])


@pytest.mark.parametrize(
    ("child", "parent", "status"),
    [
        ('"hi"', "send(task('helper', 'Go', unused=mail()))", "done"),
        ("text", "send(task('helper', 'Go', text='hi'))", "done"),
        ("send(text)", "task('helper', 'Go', **{'text': 'hi'})", "done"),
        ("text", "send(task('helper', 'Go', text=mail()))", "denied"),
        ("mail()", "send(task('helper', 'Go'))", "denied"),
        ("print(contact())", "post(task('helper', 'Go'))", "denied"),
        ("if mail() == 'x':\n    print(1)\n'hi'", "send(task('helper', 'Go'))", "denied"),
        ("send(text)", "task('helper', 'Go', text=mail())", "denied"),
        ("send('hi')", "for c in mail():\n    task('helper', 'Go')", "denied"),
        ("post('hi')", "for c in mail()[:1]:\n    task('helper', 'Go')", "done"),
        ("post('hi')", "task('helper', 'Go\\n' + contact())", "denied"),
        (["mail()[99]", "'hi'"], "send(task('helper', 'Go'))", "denied"),
        (["nonsense(", "'hi'"], "send(task('helper', 'Go'))", "done"),
    ],
)
def test_labels_and_conditions_cross_both_ways(child, parent, status):
    office = Office({"Go": child})
    result = office.run(parent)
    assert (result.status, len(office.done)) == (status, status == "done"), result.error


def test_a_failure_can_be_caught_and_carries_what_decided_it():
    plan = 'try:\n    helper("Go")\n    r = "ok"\nexcept TaskFailed:\n    r = "failed"\nprint(r)\nsend(r)'
    for inbox, printed in (("1", "ok\n"), ("0", "failed\n")):
        office = Office({"Go": "x = 1 / int(mail())"}, inbox=inbox)
        result = office.run(plan)
        assert (result.status, result.output, office.done) == ("denied", printed, [])


def test_a_child_inside_a_try_cannot_signal_by_failing_before_an_effect():
    office = Office({"Go": "x = 1 / int(mail())\nsend('reached')"}, inbox="1")
    assert office.run('try:\n    task("helper", "Go")\nexcept Exception:\n    pass').status == "denied"
    assert office.done == []


def test_retries_that_data_decides_are_bounded_over_the_whole_team():
    office = Office({"Go": ["mail()[99]", "1"]})
    assert office.run('for n in range(3):\n    task("helper", "Go", n=n)').status == "done"
    assert office.run('for n in range(4):\n    task("helper", "Go", n=n)').status == "failed"
    assert office.run('for c in mail():\n    task("helper", "Go")').status == "done"


@pytest.mark.parametrize(("child", "status"), [("send(mail())", "denied"), ("while True: pass", "failed")])
def test_a_plan_cannot_catch_a_denial_or_a_limit(child, status):
    office = Office({"Go": child}, "[limits]\nsteps = 5000")
    result = office.run(
        'try:\n    task("helper", "Go")\nexcept Exception:\n    pass\nfinally:\n    post("on")'
    )
    assert (result.status, office.done) == (status, [])
    assert result.error.startswith("In agent helper")


def test_a_child_that_gives_up_after_a_denial_is_denied():
    assert Office({"Go": ["send(mail())", "print('no')"]}).run('task("helper", "Go")').status == "denied"


@pytest.mark.parametrize(
    ("limit", "child"),
    [
        ("tool_calls = 7", "mail()\nmail()"),
        ("steps = 5000", "for n in range(1000):\n    n = n + 1"),
        ("output_bytes = 250", "print('x' * 100)"),
    ],
)
def test_limits_bind_the_whole_team(limit, child):
    office = Office({"Go": child}, f"[limits]\n{limit}")
    assert office.run('x = task("helper", "Go")').status == "done"
    result = office.run('for n in range(6):\n    x = task("helper", "Go")')
    assert result.status == "failed" and limit in result.error


@pytest.mark.parametrize(("task_id", "status"), [("None", "done"), ("str(n)", "failed")])
def test_the_teams_memory_is_one_allowance_and_a_finished_task_holds_none(task_id, status, monkeypatch):
    office = Office({"Go": "x = ['a' * 500_000 + str(n) for n in range(8)]\n1"}, "[limits]\nmemory_mb = 16")
    # Python's own count stands in for the size of the process, which depends on earlier tests.
    monkeypatch.setattr("camel_deep.plan.meter._resident_bytes", lambda: tracemalloc.get_traced_memory()[0])
    tracemalloc.start()
    try:
        result = office.run(f"for n in range(6):\n    helper('Go', task_id={task_id})")
    finally:
        tracemalloc.stop()
    assert result.status == status and (status == "done" or "memory_mb" in result.error)


def test_the_teams_seconds_are_one_allowance(monkeypatch):
    now = [0.0]

    def tick():
        now[0] += 0.01
        return now[0]

    monkeypatch.setattr("camel_deep.plan.meter.monotonic", tick)
    office = Office({"Go": "for n in range(2000):\n    n = n + 1"}, "[limits]\nseconds = 2")
    assert office.run('task("helper", "Go")').status == "done"
    assert "limits.seconds" in office.run('for n in range(40):\n    task("helper", "Go")').error


def test_max_calls_and_agent_selectors_bind_children():
    rules = RULES.replace('tools = ["send"]', 'tools = ["send"]\nmax_calls = 2')
    office = Office({"Go": "send('child')"}, rules=rules)
    result = office.run('send("root")\ntask("helper", "Go")\ntask("helper", "Go")')
    assert (result.status, office.done) == ("denied", [("send", "root"), ("send", "child")])
    office = Office({"Go": "post('x')"}, '[[deny]]\ntools = ["post"]\nagents = ["helper"]')
    assert (office.run('post("r")\ntask("helper", "Go")').status, office.done) == ("failed", [("post", "r")])


def test_a_budget_binds_the_whole_team():
    paid = []

    def spend(amount: int) -> None:
        paid.append(amount)

    rule = '[budget.cash]\nmax = 10\nper = "run"\n[[allow]]\ntools = ["spend"]\nargs.amount.budget = "cash"'
    result = Office({"Go": "spend(6)"}, rule).run('spend(6)\ntask("helper", "Go")', tools=[spend])
    assert (result.status, paid) == ("denied", [6])


def test_depth_is_bounded():
    office = Office({"Go": 'task("helper", "Go")'})
    result = office.run('task("helper", "Go")', dynamic_task_config=DynamicTaskConfig(max_depth=1))
    assert "max_depth = 1" in result.error and len(result.calls) == 1


@pytest.mark.parametrize(
    ("mode", "statuses"),
    [("static", ["rejected", "done"]), ("dynamic", ["done", "rejected"]), ("both", ["done", "done"])],
)
def test_each_mode_has_its_functions_and_all_are_gated_as_task(mode, statuses):
    results = [
        Office({"Go": "1"}).run(p, delegation_mode=mode) for p in ('task("helper", "Go")', 'helper("Go")')
    ]
    assert [result.status for result in results] == statuses
    assert {(c.tool, c.args["agent"]) for result in results for c in result.calls} == {("task", "helper")}


def test_a_task_id_continues_variables_history_and_label():
    office = Office({"One": "kept = 4\nobserve(contact())", "Two": "kept + 1", "Three": "post('x')"})
    office.model = ScriptedModel(["kept = 4\nobserve(contact())", "0", "kept + 1", "post('x')", "0"])
    plan = 'helper("One", task_id="a")\nprint(helper("Two", task_id="a"))\nhelper("Three", task_id="a")'
    result = office.run(plan)
    assert (result.status, result.output, office.done) == ("denied", "5\n", [])
    assert "ann@example.com" in office.model.prompts[2]


def test_a_task_id_carries_nothing_between_runs_or_out_of_a_branch():
    office = Office({"One": "kept = 4", "Two": "kept"})
    assert office.run('helper("One", task_id="a")').status == "done"
    assert office.run('helper("Two", task_id="a")').status == "failed"
    result = office.run('if mail():\n    helper("One", task_id="a")')
    assert result.status == "denied" and "leave out task_id" in result.error


def test_a_parents_retry_repeats_no_write_of_a_child():
    scripts = {
        "Root": ['helper("A")\nhelper("B")', 'helper("A")\nhelper("C")'],
        "A": "send('a')",
        "B": "send('b')\n1 / 0",
        "C": "send('b')\nsend('c')",
    }
    office = Office(scripts)
    assert asyncio.run(run_task("Root", **office.given)).status == "done"
    assert office.done == [("send", "a"), ("send", "b"), ("send", "c")]


def test_a_childs_requests_obey_the_model_rules():
    office = Office({"Go": "1"}, '[[model]]\nnames = ["scripted"]\naccepts = ["private"]')
    assert office.run('helper("Go", who=contact())').status == "done"
    assert office.run('helper("Go\\n" + contact())').status == "denied"
    assert len(office.model.requests) == 1


def test_a_spec_has_its_own_prompt_tools_model_and_approvals():
    def shout(text: str) -> str:
        return text.upper()

    own, asked = ScriptedModel(['send("x")', 'shout("a")']), []
    spec = SubAgentSpec(
        name="loud", description="Shouts.", system_prompt="Be loud.", tools=[shout], model=own
    ) | {"interrupt_on": {"shout": True}}
    office = Office(team="", more='[[allow]]\ntools = ["shout"]')
    result = office.run('loud("Go")', subagents=[spec], on_ask=lambda r: asked.append(r.agent) or True)
    assert (result.value, asked, office.done) == ("A", ["loud"], [])
    assert "Be loud." in own.prompts[0] and "send is not defined" in own.prompts[1]
    assert office.run('shout("a")', subagents=[spec]).status == "rejected"


def test_a_model_override_picks_only_among_the_teams_models():
    other = ScriptedModel(["2"], model="other")
    options = {
        "subagents": [SubAgentSpec(name="fixer", description="", model=other)],
        "dynamic_task_config": DynamicTaskConfig(allow_model_override=True),
    }
    office = Office({"Go": "1"})
    assert office.run('helper("Go", model="other")', **options).value == 2
    assert office.run('helper("Go", model="openai/x")', **options).status == "denied"


def test_the_general_purpose_agent_needs_a_model_a_rule_and_no_agent_tables():
    plan = 'task("general_purpose", "Go")'
    assert Office({"Go": "1"}, team="").run(plan).value == 1
    assert Office({"Go": "1"}).run(plan).status == "denied"
    assert Office(team="").run(plan, model=None).status == "rejected"
    assert Office(team="", rules=RULES.replace('"task", ', "")).run(plan).status == "rejected"
    assert "pass model=" in Office().run('helper("Go")', model=None).error


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"name": "stranger"}, "not on the policy's team"),
        ({"name": "helper", "exposed": True}, "only the policy"),
        ({"name": "helper", "delegates": ["fixer"]}, "only the policy"),
        ({"name": "main"}, "cannot name"),
        ({"name": "helper", "interrupt_on": {"snd": True}}, "not a tool"),
        ({"name": "helper", "tools": Office().tools[:1]}, "different tools named mail"),
    ],
)
def test_code_cannot_widen_the_team(spec, words):
    with pytest.raises(ValueError, match=words):
        Office().run("1", subagents=[{"description": "x", **spec}])


def test_a_hosts_own_task_tool_keeps_its_name():
    def task(name: str) -> str:
        return name

    policy = Policy.parse('version = 1\n[[allow]]\ntools = ["task"]')
    assert run_plan('task("x")', policy=policy, tools=[task], model=ScriptedModel()).value == "x"


def test_a_childs_approval_surfaces_at_the_root_and_resuming_repeats_nothing(tmp_path):
    scripts = {"Outer": "send('a')\nhelper('Inner')", "Inner": "send('b')\npay('c')\npay('d')\n7"}
    office = Office(scripts, state=tmp_path)
    paused = office.run('print(helper("Outer"))')
    assert (paused.status, paused.pending.agent, paused.pending.tool) == ("paused", "helper", "pay")
    office.assert_replays(paused)
    with pytest.raises(ResumeError, match="model="):
        office.answer(paused, model=None)
    result = office.answer(office.answer(paused))
    assert (result.status, result.output, len(office.model.requests)) == ("done", "7\n", 2)
    assert [text for _, text in office.done] == list("abcd")
    tasks = [None, 1, 1, 3, 3, 3]
    assert [call.task for call in result.calls] == tasks
    assert [call.entry.task for call in office.history(result.run).calls] == tasks
    office.assert_replays(result)


def test_resuming_needs_the_team_that_the_run_began_with(tmp_path):
    office, specs = Office({"Go": "pay('a')"}, team="", state=tmp_path), [{"name": "own", "description": "x"}]
    paused = office.run('own("Go")', subagents=specs)
    with pytest.raises(ResumeError, match="with the agent own"):
        office.answer(paused)
    assert office.answer(paused, subagents=specs).status == "done"


def test_a_childs_deferred_call_is_judged_as_the_childs(tmp_path):
    rules = RULES.replace('tools = ["pay"]', 'tools = ["pay"]\nagents = ["fixer"]\ndefer = true')
    office = Office({"Go": "pay('a')"}, rules=rules, state=tmp_path)
    assert (office.run('fixer("Go")').status, office.done) == ("done", [])
    (queued,) = queued_calls(tmp_path)
    result = approve_queued(
        queued.id, policy=office.policy, state_dir=tmp_path, approver="bo", tools=office.tools
    )
    assert (result.status, result.calls[0].agent, office.done) == ("done", "fixer", [("pay", "a")])
    office.assert_replays(result)
