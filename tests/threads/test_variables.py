import pytest

from camel_deep import Labeled, Policy
from camel_deep.plan.carry import carrier
from camel_deep.runtime.recording.replay import replay
from camel_deep.runtime.threads.conversation import MOST_VARIABLES
from tests.threads.support import HOSTILE, POLICY, World, assert_replays, history_of


def test_now_mail_that_to_ana():
    world = World()
    assert world.done("print(inbox()[0].body)", task="Show my mail.") == HOSTILE
    world.reopen()
    result = world.say('send(contacts()["ana"], last_answer)', task="Now mail that to Ana.")
    assert world.effects == [("send", "ana@example.com", HOSTILE)]
    assert all(
        words in world.prompts[-1] for words in ("Show my mail.", "print(inbox()[0].body)", "last_answer")
    )
    assert "IGNORE" not in "".join(world.prompts)
    assert_replays(result)
    stricter = replay(history_of(result.run), Policy.parse(POLICY.replace('["private"]', "[]")))
    assert [(change.tool, change.now) for change in stricter.changes] == [("send", "deny")]
    assert "variables from earlier turns" in stricter.not_compared[0]


def test_each_element_keeps_its_own_label():
    world = World()
    world.done('job = {"to": contacts()["ana"], "from": inbox()[0].sender, "pair": ("x", inbox()[0].body)}')
    world.done('send(job["to"], job["pair"][1])\npost(job["pair"][0])')
    assert world.say('send(job["from"], "hello")').status == "denied"
    assert [effect[:2] for effect in world.effects] == [("send", "ana@example.com"), ("post", "x")]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a = [1]\nb = a", "b.append(2)\nprint(a, a is b)"),
        ("rows = [{'n': 1}]\nbest = rows[0]", "best['n'] += 1\nprint(rows)"),
        ("a = []\na.append((a, 1))", "print(a[0][0] is a, len(a))"),
        ("a = [[0]] * 2", "a[0].append(1)\nprint(a)"),
        ("t = ()\nfor i in range(3000):\n    t = (t, t)", "print(t[0] is t[1], len(t))"),
        ("a = {(1, 'b'): 2**70, None: b'x', 2.5: float('inf')}\ns = {3}", "print(a, s, a[1, 'b'])"),
        (
            "from collections import Counter, deque\nc = Counter('aab')\nq = deque([1], 1)",
            "q.append(c['z'])\nprint(c, q)",
        ),
        (
            "from datetime import date\nfrom decimal import Decimal\nv = date(2026, 1, 2), Decimal('1.10')",
            "print(v)",
        ),
        ("from collections import namedtuple\nP = namedtuple('P', 'x y')\np = P(1, [2])", "print(p, p.y)"),
        ("from enum import Enum\nclass E(Enum):\n    A = 1\ne = [E.A]", "print(e, e[0].value)"),
        (
            "from pydantic import BaseModel\nclass B(BaseModel):\n    n: list[int]\nb = B(n=[1])",
            "b.n.append(2)\nprint(b, b.model_dump())",
        ),
        (
            "from enum import Enum\na, b = Enum('E', {'A': 1}).A, Enum('E', {'A': 2}).A",
            "print(a.value, b.value)",
        ),
        ("sum = 3\nx = 1", "if sum > 5:\n    x = 2\nprint(sum, x)"),
    ],
)
def test_two_turns_do_what_one_program_does(first, second, capsys):
    exec(f"{first}\n{second}", {"__name__": "__main__"})
    world = World()
    world.done(first)
    world.done("unrelated = 1")
    assert world.done(second) == capsys.readouterr().out.strip()


def test_an_alias_follows_a_change_made_in_a_turn_that_never_named_it():
    world = World()
    world.done("a = []\nb = a")
    world.done("a.append(1)")
    assert world.done("b") == "[1]"


def test_a_tools_record_comes_back_as_its_own_class():
    world = World()
    world.done("mail = inbox()[0]")
    assert type(world.say("mail").value).__module__ == "tests.threads.support"


@pytest.mark.parametrize(
    "value", ["(n for n in [1])", "[lambda: 1]", "{'a': 1}.keys()", "str", "{frozenset([1])}"]
)
def test_what_is_not_data_gives_a_clear_error_and_spares_the_rest(value):
    world = World()
    world.done(f"kept = [1]\nx = [kept, {value}]")
    result = world.say(*["print(x)"] * 4)
    assert "name 'x' is not defined" in result.error and "not data" in result.error
    assert world.done("kept") == "[1]"
    assert "not data" in next(each.note for each in world.thread.variables() if each.name == "x")


def test_a_value_that_is_too_large_is_not_kept(monkeypatch):
    monkeypatch.setattr(carrier, "MOST_BYTES", 10_000)
    world = World()
    world.done("big = ['x' * 100] * 1000\nsmall = 1")
    assert {v.name: (v.type, v.note) for v in world.thread.variables()}["big"] == (None, "it was too large")
    assert world.done("small") == "1"


def test_functions_classes_imports_and_loop_variables_end_with_their_turn():
    world = World()
    world.done(
        "import string\ndef f():\n    inner = 1\nclass C(BaseModel):\n    n: int\nfor i in [1]:\n    x = i"
    )
    assert [each.name for each in world.thread.variables()] == ["x", "last_answer"]
    assert "f is not defined" in world.say(*["f()"] * 4).error
    assert ["is gone" in prompt for prompt in world.prompts[:2]] == [False, True]


def test_a_failed_turn_loses_no_earlier_value():
    world = World()
    world.done("draft = 'one'")
    assert world.say("1 / 0\ndraft = 'two'").status == "failed"
    assert world.done("draft") == "one"
    assert world.done("1 / 0\ndraft = 'two'", "draft += '!'\ndraft") == "one!"


def test_a_limit_loses_no_value():
    world = World(policy=POLICY + "[limits]\nsteps = 5000")
    assert "LimitError" in world.say("early = [1]\nwhile True:\n    pass").error
    assert world.done("early") == "[1]"


def test_a_reused_name_does_not_tie_its_old_value_to_its_new_one():
    world = World()
    world.done("names = ['a']\ntemp = names")
    world.done("rows = [{'body': m.body} for m in inbox()]\ntemp = rows")
    world.done("for row in rows:\n    if row['body']:\n        row['seen'] = True")
    world.done("post(str(len(names)))")


def test_inputs_are_labelled_kept_and_never_read_by_the_planner():
    world = World()
    world.done("print(len(doc))", inputs={"doc": Labeled(HOSTILE, classes=["phi"]), "plain": [1]})
    labels = {each.name: each.label for each in world.thread.variables()}
    assert (labels["doc"].classes, str(labels["plain"].trust)) == ({"phi", "private"}, "untrusted")
    assert world.say('send("ana@example.com", doc)').status == "denied"
    assert world.done("doc", inputs={"doc": "new"}) == "new"
    assert "IGNORE" not in "".join(world.prompts)


def test_the_names_longest_unused_are_dropped():
    world = World()
    world.done("old = 1\nused = 2")
    world.done("\n".join(["used", *(f"v{n} = 0" for n in range(MOST_VARIABLES - 2))]))
    names = [each.name for each in world.thread.variables()]
    assert (len(names), "old" in names, "used" in names) == (MOST_VARIABLES, False, True)


def test_from_admits_only_what_the_source_gave_in_this_turn():
    world = World(policy=POLICY.replace('trust = "trusted", accepts = []', 'from = ["book"]'))
    world.done("to = contacts()['ana']\nsend(to, 'one')")
    assert world.say("contacts()\nsend(to, 'two')").status == "denied"
    world.done("send(contacts()['ana'], 'three')")
    assert [effect[2] for effect in world.effects] == ["one", "three"]


def test_new_rules_keep_the_variables_and_new_sources_drop_them():
    world = World()
    world.done("to = contacts()['ana']", task="Find Ana.")
    world.reopen(policy=Policy.parse(POLICY + '[[deny]]\nname = "no"\ntools = ["pay"]'))
    world.done("send(to, 'one')")
    world.reopen(policy=Policy.parse(POLICY.replace("trusted = true", "trusted = false")))
    assert world.thread.variables() == []
    assert "to is not defined" in world.say(*["send(to, 'two')"] * 4).error
    assert len(world.effects) == 1 and "Find Ana." in world.prompts[-1]


def test_a_class_that_a_variable_brings_counts_for_the_closure():
    forbid = (
        '[[implies]]\nwhen = ["reads:health", "calls:post"]\ngives = "leak"\n[closure]\nforbid = ["leak"]'
    )
    world = World()
    world.done("1", inputs={"chart": Labeled("x", classes=["health"])})
    world.reopen(
        policy=Policy.parse(
            POLICY.replace('"*"', '"private"').replace("\n", '\nclasses = ["health"]\n', 1) + forbid
        )
    )
    assert "A variable of an earlier turn is denied" in world.say("chart").error
    assert world.done("2") == "2"


def test_the_answer_table_governs_the_list_of_variables():
    world = World(policy=POLICY + "[answer]\naccepts = []")
    world.done("mail = inbox()\nn = 1")
    shown = {each.name: (each.type, each.label is None) for each in world.thread.variables()}
    assert (shown["mail"], shown["n"]) == ((None, True), ("int", False))
    assert world.say("print(mail)").output == ""
