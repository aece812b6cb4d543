"""Which calls a retry makes again, and what it is told of the others."""

from dataclasses import dataclass, field
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, SecretStr

from camel_deep import MemoryBackend, run_plan
from camel_deep.runtime.events import Replayed
from camel_deep.runtime.gating.structure import same, shown
from tests.runtime.support import ANY_DATA, OPEN, Office, allow, plan_and_run, policy

READS_SECRET = '[tool.secret]\neffect = "read"\n' + allow("secret", ANY_DATA)
SEND_IS_TRUSTED = '[[source]]\ntools = ["send"]\ntrusted = true\npublic = true\n'
CLEAN_SEND = policy(READS_SECRET, allow("send"), allow("observe"))


class Post(BaseModel):
    to: str
    body: str = Field(repr=False)


@dataclass
class Note:
    text: str = field(repr=False, compare=False)


@pytest.mark.parametrize("secret", ["01", "10"])
@pytest.mark.parametrize("between", [[], ["observe(1)"]])
def test_a_replay_in_a_secret_branch_decides_no_later_call(secret, between):
    office = Office(secret)
    probe = "s = secret()\nfor i in [0, 1]:\n    if s[i] == '1':\n        send(i)\n"
    plans = ["send(0)\nsend(1)\n1 / 0", *(probe + end for end in between), probe + "send(0)\nsend(1)"]
    plan_and_run([*plans, "1"], CLEAN_SEND, tools=office.tools)
    assert office.sent == [0, 1]


@pytest.mark.parametrize("secret", ["", "yes"])
def test_a_secret_change_to_a_file_does_not_repeat_a_host_tool_s_call(secret):
    mailed = []

    def mail(path: str) -> None:
        mailed.append(path)

    plans = ["mail('/t')\n1 / 0", "if secret():\n    write_file('/t', 'x')\nmail('/t')"]
    rules = policy(OPEN, '[tool.mail]\npaths = ["path"]')
    plan_and_run(plans, rules, tools=[mail, Office(secret).secret], backend=MemoryBackend())
    assert mailed == ["/t"]


@pytest.mark.parametrize("secret", ["", "yes"])
def test_a_different_write_in_a_secret_branch_does_not_hide_a_later_call(secret):
    plans = ["if secret():\n    send('a')\n1 / 0", "send('b')\nNone"]
    result, _ = plan_and_run(plans, policy(OPEN, "[answer]\naccepts = []"), tools=Office(secret).tools)
    assert [call.args["body"] for call in result.calls if call.tool == "send"] == ["b"]


def test_looking_around_after_a_failure_repeats_no_write_and_the_caller_is_told():
    office, events = Office(), []
    plans = ["send('a')\n1 / 0", "observe(1)", "send('a')"]
    plan_and_run(plans, CLEAN_SEND, tools=office.tools, on_event=events.append)
    assert office.sent == ["a"]
    assert [e.message for e in events if isinstance(e, Replayed)] == ["send: an earlier plan made this call"]


@pytest.mark.parametrize(("second", "made"), [("one", ["one"] * 3), ("two", ["one"] * 3 + ["two"] * 3)])
def test_writes_are_compared_by_all_that_they_hold(second, made):
    got = []

    def post(post: Post) -> None:
        got.append(post.body)

    def keep(notes: list[Note]) -> None:
        got.append(notes[0].text)

    def reset(password: SecretStr) -> None:
        got.append(password.get_secret_value())

    plan = "post({'to': 'a', 'body': 'X'})\nkeep([{'text': 'X'}])\nreset('X')\n"
    plans = [plan.replace("X", "one") + "1 / 0", plan.replace("X", second)]
    assert plan_and_run(plans, policy(OPEN), tools=[post, keep, reset])[0].status == "done"
    assert got == made


def test_an_approver_sees_every_field():
    def post(posts: list[Post]) -> None:
        raise AssertionError

    plan = "post([{'to': 'a', 'body': 'HIDDEN'}])"
    result = run_plan(plan, policy=policy(allow("post", kind="ask")), tools=[post])
    assert "posts = [Post(to='a', body='HIDDEN')]" in result.pending.text


@pytest.mark.parametrize("text", ["[1, (2,), {3}]", "{'a': (), 1: set()}", "float('nan')", "Decimal('sNaN')"])
def test_plain_values_are_shown_as_python_does_and_equal_their_copies(text):
    a, b = (eval(text, {"Decimal": Decimal}) for _ in range(2))
    assert shown(a) == repr(a) and same(a, b) and not same([a, 1], [b, True])


def test_the_planner_is_told_which_writes_ran():
    plans = ["write_file('/log', read_file('/log') + 'b', overwrite=True)\nwrite_file('/log', 'c')", "1"]
    _, planner = plan_and_run(plans, policy(OPEN), backend=MemoryBackend({"/log": "a"}))
    assert "do not redo them: write_file on line 1." in planner.prompts[1]


def test_that_list_tells_nothing_of_a_secret_branch():
    plans = ["pay(1)\nif secret():\n    send('a')\n1 / 0", "1"]
    told = {plan_and_run(plans, policy(OPEN), tools=Office(s).tools)[1].prompts[1] for s in ("", "yes")}
    assert len(told) == 1 and "pay on line 1" in told.pop()


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ("send(secret())", "write_file('/out/note', 'could not')", "denied"),
        ("read_file('/a')", "secret()", "denied"),
        ("read_file('/a')", "ls('/out')", "done"),
        ("delete_file('/a')", "write_file('/out/note', 'could not')", "denied"),
        ("edit_file('/a', 'x', 'y')", "write_file('/out/a', 'y')", "done"),
    ],
)
def test_only_a_tool_of_the_same_kind_gets_past_a_denial(first, second, status):
    files = f'[[allow]]\ntools = ["*_file", "ls"]\npaths = ["/out/**"]\n{ANY_DATA}'
    rules, backend = policy(READS_SECRET, allow("send"), files), MemoryBackend({"/out/b": ""})
    assert plan_and_run([first, second], rules, tools=Office().tools, backend=backend)[0].status == status


@pytest.mark.parametrize(
    ("says", "sink", "status"),
    [
        ('[[release]]\ntools = ["send"]\nremoves = ["private"]', 'trust = "any"', "done"),
        ('[[release]]\ntools = ["send"]\nremoves = ["private"]', 'trust = "chosen"', "denied"),
        (SEND_IS_TRUSTED + "lookup = true", 'trust = "chosen"\naccepts = ["*"]', "done"),
        (SEND_IS_TRUSTED + "lookup = true", 'accepts = ["*"]', "denied"),
        (SEND_IS_TRUSTED + "lookup = true", 'trust = "any"', "denied"),
        (SEND_IS_TRUSTED, 'trust = "chosen"\naccepts = ["*"]', "denied"),
    ],
)
@pytest.mark.parametrize("before", [[], ["send(secret())\n1 / 0"]])
def test_a_recorded_result_is_released_or_chosen_as_a_new_one_is(says, sink, status, before):
    office, rules = Office(), policy(READS_SECRET, allow("send", ANY_DATA), allow("pay", sink), says)
    result, _ = plan_and_run([*before, *["pay(send(secret()))"] * 2], rules, tools=office.tools)
    assert (result.status, office.sent) == (status, ["s3cret"])
