"""Plans that try to overspend, pay twice, launder a value or leak a secret through the business controls."""

from decimal import Decimal

import pytest

from camel_deep import queued_calls, run_plan
from tests.ledger.support import DEFER, ROUTINE, Office
from tests.runtime.support import ANY_DATA, allow, plan_and_run, policy

NO_SECRETS = '[answer]\naccepts = ["private"]\n'


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ("2027-001", "2027.001"),
        ("2027.001", "2027/001"),
        ("1234", "-1234"),
        (1234, ".1234"),
        ("12.50", 12.5),
        ("INV-7", "INV\u22127"),
        ("INV-7", "INV|7^"),
        (["1234", "a"], ["a", "12.34"]),
    ],
)
def test_punctuation_does_not_make_a_new_invoice(tmp_path, first, again):
    plan = f"pay({first!r}, 1)\npay('other', 1)\npay({again!r}, 1)"
    assert Office(tmp_path, ROUTINE).verdicts(plan) == ["allow", "allow", "deny"]


def test_each_value_of_a_combination_may_be_respelt_in_its_own_way(tmp_path):
    office = Office(tmp_path, ROUTINE.replace('["invoice"]', '["invoice", "to"]'))
    plan = "pay('1234', 1, 5)\npay(12.34, 1, 50)\npay('1.234', 1, '5.0')"
    assert office.verdicts(plan) == ["allow", "allow", "deny"]


@pytest.mark.parametrize(
    "amount",
    [
        *("-1", "float('nan')", "float('inf')", "True", "'50'", "None", "{'a': 50}", "[50, -50]", "[[50]]"),
        *("[30, 30]", "40.00000000000001", "Decimal('40.' + '0' * 60 + '1')", "Decimal('1e-999')"),
        *("Decimal('1e999')", "Decimal('sNaN')", "deque([50])", "Small.a", "Pair(30, 30)"),
    ],
)
def test_no_kind_of_amount_gets_past_a_budget(amount):
    paid = []

    def pay(amount) -> None:
        paid.append(amount)

    rules = policy('[budget.b]\nmax = 100\nper = "run"', allow("pay", 'args.amount = { budget = "b" }'))
    plan = (
        "from collections import deque, namedtuple\nfrom decimal import Decimal\nfrom enum import Enum\n"
        "class Small(Enum):\n    a = 1\nPair = namedtuple('Pair', 'a b')\n"
        f"pay(60)\npay({amount})"
    )
    assert (run_plan(plan, policy=rules, tools=[pay]).status, paid) == ("denied", [60])


@pytest.mark.parametrize("recorded", [False, True])
def test_neither_a_failure_nor_a_retry_gives_anything_back(tmp_path, recorded):
    tried = []

    def pay(amount: int) -> None:
        tried.append(amount)
        raise TimeoutError

    for limit in ("max_calls = 2", 'args.amount = { budget = "b" }\n[budget.b]\nmax = 100\nper = "run"'):
        tried.clear()
        rules, state = policy(allow("pay", ANY_DATA, limit)), tmp_path if recorded else None
        result, _ = plan_and_run(["pay(50)"] * 4, rules, tools=[pay], state_dir=state)
        assert (result.status, tried) == ("denied", [50, 50])


class Clinic:
    def __init__(self, note: str) -> None:
        self.note, self.posted, self.cleaned = note, [], []

    def read_note(self) -> str:
        return self.note

    def clean(self, text: str, style: str = "") -> str:
        self.cleaned.append(text)
        return text + style

    def post(self, text: str) -> None:
        self.posted.append(text)

    def run(self, plans, marks, *rules, **options):
        tables = [
            f'[[source]]\ntools = ["read_note"]\n{marks}\n[tool.read_note]\neffect = "read"',
            '[[source]]\ntools = ["none"]\nclasses = ["phi"]',
            '[[release]]\ntools = ["clean"]\nremoves = ["phi"]',
            allow("read_note", ANY_DATA),
            allow("post", 'trust = "any"\naccepts = ["private"]\nargs.text = { reader = true }'),
        ]
        tools = [self.read_note, self.clean, self.post]
        return plan_and_run(plans, policy(*tables, *rules), tools=tools, **options)[0]


PHI = 'classes = ["phi"]'
NO_PHI = 'trust = "any"\naccepts = ["private"]'
ASKS = f'[[ask]]\nname = "review"\ntools = ["clean"]\n{ANY_DATA}'


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize(
    ("marks", "rules", "call"),
    [
        (PHI, [allow("clean", NO_PHI), ASKS], "clean({})"),
        (PHI, [allow("clean", NO_PHI, 'args.text = { accepts = ["*"] }\nargs.style = {}')], "clean('', {})"),
        ('readers = ["ann"]', [allow("clean", NO_PHI, "args.text = { reader = true }")], "clean({})"),
    ],
)
def test_a_retry_cannot_release_a_secret_by_matching_it_to_guesses(tmp_path, recorded, marks, rules, call):
    guesses = f"for guess in 'ab':\n    {call.format('guess')}\n1 / 0"
    plans = [guesses, *[f"post({call.format('read_note()')})"] * 2]
    clinic = Clinic("b")
    result = clinic.run(plans, marks, *rules, state_dir=tmp_path if recorded else None)
    assert (result.status, clinic.posted) == ("denied", [])


@pytest.mark.parametrize("marks", [PHI, 'readers = ["ann"]'])
def test_a_retry_keeps_a_release_that_was_approved(marks):
    clinic, work = Clinic("b"), "text = clean(read_note())\n"
    result = clinic.run([work + "1 / 0", work + "post(text)"], marks, ASKS, on_ask=lambda _: True)
    assert (result.status, clinic.cleaned, clinic.posted) == ("done", ["b"], ["b"])


def pattern_of_ids(*results):
    ids = [call.queued for result in results for call in result.queued]
    return [ids.index(each) for each in ids]


@pytest.mark.parametrize(
    ("once", "plans"),
    [
        (True, ["pay(secret(), 1)\npay({}, 1)"]),
        (True, ["pay(secret(), 1)\npay({} + 0 * secret(), 1)"]),
        (False, ["pay(secret(), 1)", "pay({}, 1)"]),
        (False, ["pay(1, 1)", "if secret() == {}:\n    pay(1, 1)\npay(1, 1)"]),
    ],
)
def test_the_ids_of_queued_calls_do_not_confirm_a_guess(tmp_path, once, plans):
    seen = []
    for guess in (60, 61):
        state = tmp_path / str(guess)
        office = Office(state, DEFER + 'once_per = ["invoice"]\n' * once, NO_SECRETS)
        seen.append(pattern_of_ids(*(office.run(plan.format(guess)) for plan in plans)))
        assert queued_calls(state)
    assert seen[0] == seen[1] != []


def test_a_withheld_call_is_still_queued_once_however_often_the_plan_runs(tmp_path):
    office = Office(tmp_path, DEFER, NO_SECRETS)
    assert [len(office.run("pay(secret(), 1)").queued) for _ in range(2)] == [1, 1]
    (call,) = queued_calls(tmp_path)
    assert (office.approve(call.id).status, office.paid) == ("done", [(60, 1)])


@pytest.mark.parametrize("kind", [set[int], frozenset[int], list[set[int]] | set[int]])
def test_values_with_one_hash_are_not_made_into_a_set(kind):
    sizes = []

    def tag(ids: kind) -> None:
        sizes.append(len(ids))

    def run(ids):
        return run_plan(f"tag({ids})", policy=policy(allow("tag")), tools=[tag])

    assert run("[7] * 3000 + list(range(3000))").status == "done"
    assert "TypeError" in run("[n * (2**61 - 1) for n in range(3000)]").error
    assert sizes == [3000]


def test_keys_that_convert_to_one_hash_are_not_made_into_a_dict():
    def price(rates: dict[Decimal, int]) -> int:
        return len(rates)

    def run(step):
        plan = f"price({{str(n * {step}): n for n in range(3000)}})"
        return run_plan(plan, policy=policy(allow("price")), tools=[price])

    assert run(1).value == 3000
    assert "TypeError" in run(2**61 - 1).error
