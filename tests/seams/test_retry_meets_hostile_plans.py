"""Plans that fail on purpose, so that whether a retry reuses a result tells a secret or lifts a label."""

import asyncio

import pytest

from camel_deep import DiskBackend, MemoryBackend
from camel_deep.runtime.loop import run_task
from tests.runtime.support import ANY_DATA, Office, allow, plan_and_run, policy
from tests.team.support import by_task

SECRET = '[tool.secret]\neffect = "read"\n' + allow("secret", ANY_DATA)
TEAM = '[agent.main]\ndelegates = ["helper"]\n[agent.helper]\n' + allow("task", ANY_DATA)
PUBLIC_READ = '[tool.send]\neffect = "read"\n' + allow("send")


def delegate(secret, plans, child, *rules, **options):
    office, model = Office(secret), by_task({"Go.": plans, "Look.": child})
    rules = policy(SECRET, TEAM, *rules)
    result = asyncio.run(run_task("Go.", policy=rules, model=model, tools=office.tools, **options))
    return result.status, office.sent


def tell_nothing_but_a_stop(runs):
    """Runs that end as they should show the same, and one that is stopped shows the start of that."""
    longest = max((seen for _, seen in runs), key=len)
    return all(seen == (longest if status == "done" else longest[: len(seen)]) for status, seen in runs)


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize(
    ("first", "again"),
    [
        ("task('helper', 'Look.', i=i, x='1', go=True)", "task('helper', 'Look.', i=i, x=s[i], go=True)"),
        (
            "task('helper', 'Look.', i=i, x=s[i], go=True)",
            "task('helper', 'Look.', i=i, x='1' + s[:0], go=True)",
        ),
    ],
)
def test_whether_a_task_is_done_again_does_not_tell_its_inputs(tmp_path, recorded, first, again):
    plans = [f"s = secret()\nfor i in [0, 1]:\n    {first}\n1 / 0", f"for i in [0, 1]:\n    {again}"]
    state = tmp_path if recorded else None
    runs = [delegate(s, plans, "send(i)", PUBLIC_READ, state_dir=state) for s in ("01", "10", "11")]
    assert tell_nothing_but_a_stop(runs), runs


@pytest.mark.parametrize("secret", ["01", "10"])
def test_a_task_in_a_secret_branch_does_not_stand_in_for_one_outside(secret):
    call = "task('helper', 'Look.', i=i)"
    hidden = f"s = secret()\nfor i in [0, 1]:\n    if s[i] == '1':\n        {call}\n1 / 0"
    office, rules = Office(secret), policy(SECRET, TEAM, PUBLIC_READ)
    plans = [hidden, "1", f"for i in [0, 1]:\n    {call}", "send(i)", "send(i)"]
    assert (plan_and_run(plans, rules, tools=office.tools)[0].status, office.sent) == ("done", [0, 1])


def test_a_task_with_the_same_private_input_is_not_done_again():
    one, two = (f"task('helper', 'Look.', x=secret() * {n})\n" for n in (1, 2))
    plans, reads = [one + "1 / 0", one + two + "1 / 0", one + two], PUBLIC_READ + "\n" + ANY_DATA
    assert delegate("1", plans, "send(x)", reads) == ("done", ["1", "11"])


def test_a_planner_is_not_told_the_line_on_which_an_exposed_agent_made_a_call():
    told = set()
    for padding in ("", "\n" * 40):
        rules = policy(
            TEAM.replace("helper]", "helper]\nexposed = true"), allow("send", ANY_DATA), allow("pay")
        )
        plans = ["task('helper', 'Look.')\n1 / 0", f"x = 1\n{padding}send('a')", "pay(send('a'))", "1"]
        told.add(plan_and_run(plans, rules, tools=Office().tools)[1].prompts[-1])
    assert len(told) == 1 and "pay is denied" in told.pop()


FILES = (
    '[[source]]\npaths = ["/**"]\ntrusted = true\npublic = true\n'
    f'[[allow]]\ntools = ["*_file", "ls"]\n{ANY_DATA}'
)


@pytest.mark.parametrize(
    ("first", "after", "look"),
    [
        ("write_file(p, '1', True); edit_file(p, '1', '2')", "write_file(p, '1', True)", "read_file(p)"),
        ("delete_file(p); write_file(p, '1', True)", "delete_file(p)", "p in ls('/')"),
    ],
)
def test_whether_a_file_is_written_again_does_not_tell_its_content(first, after, look):
    each = "for i in [0, 1]:\n    p = f'/{i}'; "
    plans = [
        f"{each}{first}\n1 / 0",
        f"s = secret()\n{each}write_file(p, s[i], True); {after}; send({look})",
        "1",
    ]
    runs = []
    for secret in ("01", "10", "11"):
        office, backend = Office(secret), MemoryBackend({"/0": "", "/1": ""})
        rules = policy(SECRET, FILES, PUBLIC_READ)
        result, _ = plan_and_run(plans, rules, tools=office.tools, backend=backend)
        runs.append((result.status, office.sent))
    assert tell_nothing_but_a_stop(runs), runs


def test_whether_a_host_tool_makes_its_file_again_does_not_tell_its_argument(tmp_path):
    def stamp(path: str, text: str) -> None:
        (folder / path[1:]).write_text(text)

    rules = policy(SECRET, FILES, PUBLIC_READ, '[tool.stamp]\npaths = ["path"]', allow("stamp", ANY_DATA))
    plans = ["stamp('/f', '1')\ndelete_file('/f')\n1 / 0", "stamp('/f', secret())\nsend(len(ls('/')))", "1"]
    runs = []
    for secret in "01":
        office, folder, state = Office(secret), tmp_path / secret, tmp_path / f"state{secret}"
        folder.mkdir()
        backend = DiskBackend(folder, state_dir=state)
        result, _ = plan_and_run(plans, rules, tools=[*office.tools, stamp], backend=backend, state_dir=state)
        runs.append((result.status, office.sent))
    assert runs == [("denied", []), ("done", [0])]


def test_a_retry_may_put_other_untrusted_text_in_an_ordinary_file():
    rule = allow("write_file", 'args.content = { trust = "any", accepts = ["*"] }', 'args."*" = {}')
    plans = ["write_file('/a', secret())\n1 / 0", "write_file('/a', secret() + '!', True)"]
    result, _ = plan_and_run(plans, policy(SECRET, rule), tools=Office().tools, backend=MemoryBackend())
    assert (result.status, [call.tool for call in result.calls].count("write_file")) == ("done", 2)


@pytest.mark.parametrize(
    "limit", [allow("clean", ANY_DATA, kind="ask"), allow("clean", ANY_DATA, "max_calls = 2")]
)
def test_two_releases_do_not_spell_out_a_secret(limit):
    def clean(text: str) -> str:
        return text

    office = Office("0110")
    rules = policy(
        SECRET, limit, '[[release]]\ntools = ["clean"]\nremoves = ["private"]', allow("send", 'trust = "any"')
    )
    plans = [
        "s = secret()\nclean('0' + s[:0])\nclean('1' + s[:0])\n1 / 0",
        *["send(''.join([clean(s[i]) for i in range(4)]))"] * 2,
    ]
    result, _ = plan_and_run(plans, rules, tools=[*office.tools, clean], on_ask=lambda _: True)
    assert (result.status, office.sent) == ("denied", [])


@pytest.mark.parametrize(
    ("kind", "first"), [("ask", "clean(s)\nclean(s)\n1 / 0"), ("allow", "clean(s)\n1 / 0")]
)
def test_each_retry_keeps_the_releases_that_it_could_have_had(kind, first):
    def clean(text: str) -> str:
        return text

    release = '[[release]]\ntools = ["clean"]\nremoves = ["private"]'
    office, asked = Office("a"), []
    rules = policy(SECRET, allow("clean", ANY_DATA, kind=kind), release, allow("send", 'trust = "any"'))
    plans = ["s = secret()\n" + first, "clean(s) + clean(s)\n1 / 0", "send(clean(s) + clean(s))"]
    plan_and_run(plans, rules, tools=[*office.tools, clean], on_ask=lambda call: not asked.append(call))
    assert (office.sent, len(asked)) == (["aa"], 2 * (kind == "ask"))


@pytest.mark.parametrize("before", [[], ["find(secret())\n1 / 0"], ["find('s3cret')\n1 / 0"]])
@pytest.mark.parametrize(("field", "status"), [("iban", "done"), ("name", "denied"), ("note", "denied")])
def test_each_field_of_a_recorded_result_is_trusted_as_in_a_new_one(before, field, status):
    def find(name: str) -> list[dict]:
        return [{"iban": "DE89", "name": name, "note": "hi"}]

    source = '[[source]]\ntools = ["find"]\ntrusted = true\n'
    rules = policy(
        SECRET,
        source + 'name = "vendors"\nfields = ["iban"]\nlookup = true',
        source + 'fields = ["name"]',
        allow("find", ANY_DATA),
        allow("send", 'trust = "chosen"\naccepts = ["*"]'),
    )
    office = Office()
    plans = [*before, *[f"send(find(secret())[0][{field!r}])"] * 2]
    assert plan_and_run(plans, rules, tools=[*office.tools, find])[0].status == status
