"""What the interpreter tells its host: labels of the answer and of failures, and plans in a row."""

from dataclasses import dataclass

import pytest

from camel_deep.labels import CLEAN, Label, Labeled, Origin, Part, Shaped, Trust
from camel_deep.limits import Limits
from camel_deep.plan import Halt, HostError, Interpreter
from tests.plan.harness import OTHER, SECRET, Trace, interpreter


def run(*plans, conditions=CLEAN, secret="yes", **tools):
    """Run plans in a row, the last under `conditions`. Return its outcome and the labels at sink()."""
    trace = Trace()
    machine = interpreter(trace, secret, **tools)
    for plan in plans[:-1]:
        machine.run(plan)
    return machine.run(plans[-1], conditions), [label for _, label in trace.sunk]


@pytest.mark.parametrize("secret", ["yes", "no"])
def test_a_print_that_did_not_run_labels_the_output(secret):
    outcome, _ = run("if secret() == 'yes':\n    print('hello')\nNone", secret=secret)
    assert outcome.output.label.classes == {"secret"}
    assert outcome.value.label is CLEAN


@pytest.mark.parametrize(("secret", "value"), [("yes", 1), ("no", None)])
def test_the_last_expression_can_be_in_a_closing_branch(secret, value):
    outcome, _ = run("if secret() == 'yes':\n    1", secret=secret)
    assert outcome.value.value == value
    assert (outcome.value.label.trust, outcome.value.label.classes) == (Trust.CHOSEN, {"secret"})


def test_printed_data_labels_the_output():
    assert run("print([secret()])")[0].output.label.covers(SECRET)


@pytest.mark.parametrize(
    ("plan", "text_is_clean", "decided_by_secret"),
    [
        ("{}['a']", True, False),
        ("s = secret()\n{'b': s}['a']", True, False),
        ("{}[secret()]", False, True),
        ("int(secret())", False, True),
        ("secret().missing", False, True),
        ("raise ValueError(secret())", False, True),
        ("assert False, secret()", False, False),
        ("assert secret() == 'no', 'fixed'", True, True),
        ("if secret():\n    raise ValueError('fixed')", True, True),
        ("[1 // 0 for n in [1] if secret()]", True, True),
        ("if secret() == 'no':\n    x = 1\nx", True, True),
        ("check(2)", False, False),
    ],
)
def test_a_failure_says_what_its_text_quotes_and_what_decided_it(plan, text_is_clean, decided_by_secret):
    failure = run(plan)[0].failure
    assert (failure.text.label is CLEAN) == text_is_clean
    assert ("secret" in failure.decided.classes) == decided_by_secret


def test_all_that_was_received_may_have_decided_a_limit():
    failure = run("for c in secret():\n    x = 1\nwhile True:\n    pass")[0].failure
    assert failure.is_limit
    assert failure.text.label is CLEAN
    assert "secret" in failure.decided.classes


def test_a_plan_s_conditions_reach_its_calls_and_all_that_it_might_change():
    trace = Trace()
    machine = interpreter(trace)
    machine.run("kept, xs, n = 'a', [], 0")
    machine.run("sink(kept)\nif False:\n    xs.append(1)\n    n = 1", SECRET)
    machine.run("sink(kept)\nsink(len(xs))\nsink(n)")
    assert [label.classes for _, label in trace.sunk] == [{"secret"}, set(), {"secret"}, {"secret"}]


@pytest.mark.parametrize("secret", ["yes", "no"])
def test_an_earlier_plan_s_function_is_analysed_with_a_later_plan_s_objects(secret):
    first = "def mark(lists):\n    if secret() == 'yes':\n        lists[0].append(1)\nmark([[]])"
    _, labels = run(first, "a = []\nmark([a])\nsink(len(a))", secret=secret)
    assert [label.classes for label in labels] == [{"secret"}]


def test_names_come_from_the_source_and_not_from_what_ran():
    machine = interpreter(Trace())
    machine.bind("stdin", Part("text", SECRET))
    machine.run("if secret() == 'no':\n    a = 1\nb = 1 // 0\nc = 2")
    machine.run("d = undefined")
    assert machine.names == ["stdin", "a", "b", "c"]


def test_a_global_that_a_later_plan_deletes_stops_the_plan():
    plan = "del x\ntry:\n    f()\nexcept NameError:\n    sink(1)"
    outcome, labels = run("x = 1\ndef f():\n    return x", plan)
    assert (outcome.failure.kind, labels) == ("NameError", [])


def test_a_plan_sees_neither_a_halt_nor_the_host_s_own_error():
    plan = "try:\n    stop()\nexcept BaseException:\n    sink(1)\nfinally:\n    sink(2)"

    def raising(error):
        def stop(call):
            raise error

        return stop

    outcome, labels = run(plan, stop=raising(Halt()))
    assert (outcome.status, outcome.halted_at.line, labels) == ("halted", 2, [])
    with pytest.raises(ZeroDivisionError):
        run(plan, stop=raising(ZeroDivisionError()))


@pytest.mark.parametrize("fails", [False, True])
def test_a_tool_that_could_have_failed_conditions_the_rest_of_a_try(fails):
    def tool(call):
        if fails:
            raise HostError(ValueError(), OTHER)
        return Part(None, OTHER)

    _, labels = run("x = 0\ntry:\n    tool()\n    x = 1\nexcept ValueError:\n    pass\nsink(x)", tool=tool)
    assert [label.classes for label in labels] == [{"other"}]


def readable_by(reader):
    return Label.of(Origin("mail", readers=frozenset({reader})))


def mails(call):
    return Shaped([Part({"to": name}, readable_by(name)) for name in ("ana", "bob")], OTHER)


@pytest.mark.parametrize(
    "plan",
    [
        "for m in mails():\n    if m['to']:\n        sink(m)",
        "for m in mails():\n    if not m['to']:\n        continue\n    sink(m)",
        "[sink(m) for m in mails() if m['to']]",
    ],
)
def test_one_record_s_readers_do_not_spread_to_the_next(plan):
    assert [label.readers for label in run(plan, mails=mails)[1]] == [{"ana"}, {"bob"}]


def test_what_kind_of_thing_a_tool_returned_is_data():
    assert run("sink(mails() is None)", mails=mails)[1][0].covers(OTHER)
    whole = Shaped({"a": Part(1, OTHER)}, OTHER)
    assert run("sink(tool() is None)", tool=lambda call: whole)[1][0].covers(OTHER)


@dataclass
class Mail:
    id: int
    body: str


@pytest.mark.parametrize(("record", "read"), [(None, "m['id']"), (Mail, "m.id")])
def test_a_field_can_be_more_trusted_than_its_record(record, read):
    mail = Shaped({"id": Part(1, CLEAN), "body": Part("hi", SECRET)}, SECRET, record)
    _, labels = run(f"m = tool()\nsink({read})\nsink(m)", tool=lambda call: mail)
    assert labels[0] is CLEAN
    assert labels[1].covers(SECRET)


def test_a_mark_inside_a_result_tightens_only_its_part():
    result = Part({"a": 1, "b": [Labeled(2, classes=["pii"], readers=["ana"])]}, CLEAN)
    _, (first, second) = run("r = tool()\nsink(r['a'])\nsink(r['b'][0])", tool=lambda call: result)
    assert first is CLEAN
    assert (second.trust, second.classes, second.readers) == (Trust.UNTRUSTED, {"pii"}, {"ana"})


def test_the_host_can_stop_a_plan_that_only_computes():
    def poll():
        raise Halt

    assert Interpreter([], Limits(), poll=poll).run("while True:\n    pass").status == "halted"


@pytest.mark.parametrize(
    ("change", "container", "expected"),
    [
        ("held.clear(); held[s] = 1", "{'a': map(meddle, [1])}", {"a": [1]}),
        ("held.extend([0] * len(s))", "[map(meddle, [1])]", [[1]]),
    ],
)
def test_an_argument_is_copied_as_it_was_when_its_labels_were_read(change, container, expected):
    trace = Trace()
    interpreter(trace).run(
        f"s = secret()\ndef meddle(x):\n    {change}\n    return x\nheld = {container}\nsink(held)"
    )
    assert [values for values, _ in trace.sunk] == [(expected,)]
