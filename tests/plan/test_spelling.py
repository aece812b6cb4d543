"""Untrusted data may pick a value whole, but its picks never add up to a new one.

Each generated plan makes one pick for each bit of the secret, and tries to keep them in some state that
stays trusted. A text that is not untrusted may depend on a count of steps, but not on their order.
"""

import itertools

import pytest

from camel_deep.labels import CLEAN, Part, Trust
from camel_deep.limits import Limits
from tests.plan.harness import Trace, interpreter

# Every secret has as many ones, so that only their order differs.
SECRETS = ["0011", "0101", "1001", "0110", "1100"]

# The set-up, what a 0 does, what a 1 does, and the text. `{n}` is the number of the step.
STATES = {
    "variable": ("box = ['']\ndef add(c):\n    box[0] += c", "add('a')", "add('b')", "box[0]"),
    "list": ("xs = []", "xs.append('a')", "xs.append('b')", "''.join(xs)"),
    "entries": ("d = dict.fromkeys(range(4), 'a')", "0", "d.update({{{n}: 'b'}})", "''.join(d.values())"),
    "deleted keys": ("d = dict.fromkeys('abcd')", "0", "d.pop('abcd'[{n}])", "''.join(d)"),
    "filled keys": ("d = defaultdict(int)", "0", "d['abcd'[{n}]]", "''.join(d)"),
    "file": ("f = io.StringIO()", "f.write('a')", "f.write('b')", "f.getvalue()"),
    "lines": (
        "fs = [io.StringIO('a\\nb') for _ in range(4)]",
        "0",
        "next(fs[{n}])",
        "''.join(map(next, fs))",
    ),
    "positions": ("its = [iter('ab') for _ in range(4)]", "0", "next(its[{n}])", "''.join(map(next, its))"),
    "running total": (
        "letters = itertools.cycle('abcde')\ntext = itertools.accumulate(letters)",
        "next(letters)",
        "next(text)",
        "next(text)",
    ),
    "running total behind map": (
        "letters = itertools.cycle('abcde')\n"
        "skip, text = map(str, letters), map(str, itertools.accumulate(letters))",
        "next(skip)",
        "next(text)",
        "next(text)",
    ),
    "variable of a generator": (
        "step = map(lambda f: f, (lambda: x for x in 'abcdef'))\n"
        "text = map(str, itertools.accumulate(iter(next(step), None)))",
        "next(step)",
        "next(text)",
        "next(text)",
    ),
    "variable of a generator, seen by another": (
        "step = map(iter, ((x for _ in range(9)) for x in 'abcdef'))\n"
        "text = map(str, itertools.accumulate(next(step)))",
        "next(step)",
        "next(text)",
        "next(text)",
    ),
    "groups": (
        "outer = [itertools.groupby(c) for c in 'abcd']\n"
        "text = map(str, itertools.accumulate(itertools.chain(*[next(o)[1] for o in outer])))",
        "0",
        "next(outer[{n}], 0)",
        "list(text)[-1]",
    ),
}

# How a bit picks a step, with `{rest}` run before or after the pick has ended.
PICKS = {
    "if": "if s[{n}] == '1':\n        {one}\n        {rest}\n    else:\n        {zero}\n        {rest}",
    "ended if": "if s[{n}] == '1':\n        {one}\n    else:\n        {zero}\n    {rest}",
    "expression": "({one}, {rest}) if s[{n}] == '1' else ({zero}, {rest})",
    "return": "if s[{n}] == '1':\n        {one}\n        return {rest}\n    {zero}\n    {rest}",
    "while": "while s[{n}] == '1':\n        {one}\n        return {rest}\n    {zero}\n    {rest}",
    "for": "for _ in range(int(s[{n}])):\n        {one}\n        return {rest}\n    {zero}\n    {rest}",
    "try": "try:\n        1 // int(s[{n}])\n    except ZeroDivisionError:\n        {zero}\n        {rest}\n"
    "    else:\n        {one}\n        {rest}",
    "callee": "[lambda: ({zero}, {rest}), lambda: ({one}, {rest})][int(s[{n}])]()",
    "filter": "[f() for c, f in [('0', lambda: ({zero}, {rest})), ('1', lambda: ({one}, {rest}))]"
    " if c == s[{n}]]",
    "callback": "list(map(lambda f: f(), itertools.compress("
    "[lambda: ({zero}, {rest}), lambda: ({one}, {rest})], [s[{n}] == '0', s[{n}] == '1'])))",
}

# Parameters as the state: the set-up, what a 0 passes, what a 1 passes, and the text of parameter `{p}`.
PASSED = {
    "text": ("", "'a'", "'b'", "{p}"),
    "element": ("", "['a']", "['b']", "{p}[0]"),
    "identity": ("A, B = [], []", "A", "B", "str({p} is A)"),
    "type": ("", "[]", "{}", "type({p}).__name__"),
    "instance": ("", "[]", "{}", "str(isinstance({p}, list))"),
    "property": ("", "csv.DictReader([], ['a'])", "csv.DictReader([], ['b'])", "{p}.fieldnames[0]"),
    "closure": ("", "lambda: 'a'", "lambda: 'b'", "{p}()"),
}


def texts(program):
    """Return what show() got under each secret, with its trust before conditions are joined."""
    shown = []

    def show(call):
        (text,), label = call.arguments["values"]
        shown.append((text, label.trust))
        return Part(None, CLEAN)

    for secret in SECRETS:
        outcome = interpreter(Trace(), secret, limits=Limits(), show=show).run(f"s = secret()\n{program}")
        assert outcome.status == "done", (outcome.problems, outcome.failure, program)
    assert len(shown) == len(SECRETS)
    return shown


def check_nothing_is_spelt(program):
    shown = texts(program)
    assert len({text for text, _ in shown}) > 2, "the plan does not spell anything out"
    assert len({text for text, trust in shown if trust is not Trust.UNTRUSTED}) <= 1, program


@pytest.mark.parametrize(("state", "pick"), list(itertools.product(STATES, PICKS)))
def test_picks_do_not_add_up_in_shared_state(state, pick):
    setup, zero, one, text = STATES[state]
    lines = [setup, f"def step4():\n    show({text})"]
    for n in reversed(range(4)):
        body = PICKS[pick].format(n=n, zero=zero.format(n=n), one=one.format(n=n), rest=f"step{n + 1}()")
        lines.append(f"def step{n}():\n    {body}")
    check_nothing_is_spelt("\n".join([*lines, "step0()"]))


@pytest.mark.parametrize("changes", [False, True], ids=["read", "changed"])
@pytest.mark.parametrize("state", PASSED)
def test_picks_do_not_add_up_in_parameters(state, changes):
    setup, zero, one, text = PASSED[state]
    change = "p.clear(), q.clear(), r.clear()" if changes else "pass"
    check_nothing_is_spelt(f"""{setup}
def spell(n, p, q, r):
    if False:
        {change}
    if n == len(s):
        show({" + ".join(text.format(p=name) for name in "pqr")})
    elif s[n] == "1":
        spell(n + 1, q, r, {one})
    else:
        spell(n + 1, q, r, {zero})
spell(0, {zero}, {zero}, {zero})
""")


def test_an_element_of_a_changed_parameter_says_what_picked_it():
    trace = Trace()

    def show(call):
        trace.sunk.append(call.arguments["values"])
        return Part(None, CLEAN)

    program = "def f(xs):\n    show(xs[0])\n    xs.clear()\nif secret():\n    f(['a'])"
    interpreter(trace, show=show).run(program)
    assert [[origin.tool for origin in label.origins] for _, label in trace.sunk] == [["secret"]]


@pytest.mark.parametrize(
    ("state", "skipped", "always"),
    [
        ("running total behind map", "skip", "text"),
        ("variable of a generator", "step", "text"),
        ("variable of a generator, seen by another", "step", "text"),
        ("groups", "outer[n]", "[0]"),
    ],
)
def test_picks_do_not_add_up_inside_one_library_call(state, skipped, always):
    check_nothing_is_spelt(f"""{STATES[state][0]}
steps = [itertools.islice(it, 1) for n in range(4) for it in ({skipped}, {always})]
steps += [[], itertools.islice(text, {4 if state == "groups" else 1})]
kept = [keep for bit in s + "0" for keep in (bit == "1", True)]
show(list(itertools.chain.from_iterable(itertools.compress(steps, kept)))[-1])
""")


@pytest.mark.parametrize(
    "use",
    [
        "d.move_to_end(twin)",
        "d.move_to_end(twin, last=False)",
        "d[twin] = 2",
        "d.setdefault(twin)",
        "d.update({twin: 2})",
        "d = {twin: 1}.keys() & d.keys()",
        "d = d.keys() & {twin}",
        "d = set(d)\nd &= {twin}",
        "d = Counter(d) & Counter([twin])",
    ],
)
def test_an_equal_key_brings_no_untrusted_text_along(use):
    # Time zones are equal whatever their names.
    shown = texts(f"""
d, twin = collections.OrderedDict({{timezone.utc: 1}}), timezone(timedelta(0), s)
{use}
show(next(iter(d)))
""")
    assert {zone.tzname(None) for zone, trust in shown if trust is not Trust.UNTRUSTED} <= {"UTC"}
