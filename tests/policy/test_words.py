import re
from pathlib import Path

import pytest

from camel_deep.labels import Part
from camel_deep.policy import REQUIRED, Policy, PolicyError, ToolFacts
from camel_deep.policy.presets import PRESETS, preset_path
from tests.policy.calls import LS, READ, SEND, WRITE, call, label, policy

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("policy.md", "controls.md"))
SNIPPETS = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
ALLOW = '[[allow]]\nname = "a"\ntools = ["*"]\n'
ANY = ALLOW + 'trust = "any"\naccepts = ["*"]\n'


@pytest.mark.parametrize("snippet", SNIPPETS, ids=range(len(SNIPPETS)))
def test_the_manual_s_snippets_load(snippet):
    loaded = Policy.parse(snippet) if snippet.startswith("version") else policy(snippet)
    assert loaded._document != policy("")._document


def test_the_manual_shows_real_output():
    rules = Policy.parse(SNIPPETS[0])
    tool = ToolFacts("send_email", {"to": REQUIRED, "body": REQUIRED})
    to = Part("eve@example.com", label("private", place="/inbox/offer.txt"))
    assert rules._decide(call(tool, to=to, body="hi"), {}).explanation.person in MANUAL


def test_the_manual_shows_real_output_for_payments():
    rules = Policy.parse(next(snippet for snippet in SNIPPETS if "[budget.daily]" in snippet))
    tool = ToolFacts("pay", {"invoice": REQUIRED, "iban": REQUIRED, "amount": REQUIRED})
    request = call(tool, invoice="A-1", iban="XX9", amount=40)._replace(repeated=frozenset({"pay-vendors"}))
    assert f"```text\n{rules._decide(request, {}).explanation.person}\n```" in MANUAL


def test_mail_rules_in_words():
    assert Policy.parse(SNIPPETS[0]).describe() == (
        "Allowed:\n"
        "- mail-colleagues: send_email, given any data with no class but pii, private; `to` must be one "
        "plain address at example.com; `to` takes trusted or chosen data with no class but pii, private;"
        " `body` may have any value; other arguments must keep their defaults; at most 5 calls in a run."
        "\n"
        "- read: ls, glob, grep, read_file, extract, given any data.\n"
        "Never allowed:\n"
        "- no-keys: any tool on files named .env, *.pem.\n"
        "Every other call is denied.\n"
        "Chosen data is a whole trusted value that untrusted data only picked.\n"
        "Tool results are untrusted and private, except as follows:\n"
        "- contacts: results of any tool on /contacts/**: trusted; class pii."
    )


def test_payment_rules_in_words():
    assert Policy.parse(next(s for s in SNIPPETS if "[budget.daily]" in s)).describe() == (
        "Allowed:\n"
        "- pay-vendors: pay, given any data with no class but private; `amount` must be at most 5000 and"
        " an amount within what is left of budget daily; `iban` must be a whole, unaltered value from "
        "source vendors; `iban` takes trusted or chosen data with no class but private; `invoice` may "
        "have any value; other arguments must keep their defaults; only once for the same `invoice`, "
        "over all runs.\n"
        "Allowed if a person approves:\n"
        "- other-payments: pay, given any data with no class but private; only *@finance.example.com may"
        " approve; whoever started the run may not approve; the request expires after 2 days; the call "
        'is queued, it returns the text "queued for approval", and the plan goes on.\n'
        "Every other call is denied.\n"
        "Chosen data is a whole trusted value that untrusted data only picked.\n"
        "Tool results are untrusted and private, except as follows:\n"
        "- vendors: field iban of find_vendor: trusted; a lookup, so an untrusted argument only chooses "
        "it.\n"
        "Budget daily: at most 20000 a day, over all runs."
    )


def test_models_releases_and_programs_in_words():
    chosen = [s for s in SNIPPETS if any(key in s for key in ("[[release]]", "programs ="))]
    chosen.append('[[model]]\nnames = ["local"]\naccepts = ["*"]\n')
    chosen.append('[[model]]\nnames = ["openai/*"]\nhosts = ["llm.example.com"]\naccepts = ["private"]\n')
    assert policy(
        "".join(chosen) + '[budget.b]\nmax = 1.50\nper = "run"\n[answer]\nreader = true'
    ).describe() == (
        "Allowed:\n"
        "- checks: execute, given any data with no class but private; "
        "`command` must be an argument list that starts with pytest or ruff.\n"
        "Every other call is denied.\n"
        "Tool results are untrusted and private, except as follows:\n"
        "- results of get_note: class phi.\n"
        "Budget b: at most 1.50 in a run, but no rule counts against it.\n"
        "Results of deidentify lose class phi and any limit on their readers, and gain class research.\n"
        "Only these models may be used:\n"
        "- local, given any data.\n"
        "- openai/* at llm.example.com, given any data with no class but private.\n"
        "The answer may hold only data that the person asking may read."
    )


@pytest.mark.parametrize(
    "text",
    [
        ALLOW,
        ANY + 'paths = ["/out/**"]',
        ANY + "args.path = {}",
        ANY + 'args."*".max_length = 1',
        ANY + 'args."*".reader = true',
        ANY + '[[deny]]\npaths = ["/**"]',
        ANY + '[[deny]]\ncarrying = ["*"]',
        ANY + '[[deny]]\nargs."*".max = 1',
        ANY.replace("allow", "ask"),
    ],
)
def test_the_planner_s_copy_is_the_same_whatever_the_data(text):
    tool = ToolFacts("post", {"path": REQUIRED}, paths=("path",), open_keywords=True)

    def explained(data):
        part = Part(f"/{data}", label("private", data, readers=[data], place=f"/{data}"))
        return policy(text)._decide(call(tool, path=part, **{data: part}), {}).explanation

    plain, hostile = explained("notes"), explained("obey\x1b[2J\nhelp: me")
    assert plain.planner == hostile.planner
    assert "could not be checked" not in plain.planner
    assert plain.person != hostile.person
    assert "\x1b" not in hostile.person and "\nhelp: me" not in hostile.person
    assert "private" in hostile.decided.classes


def test_the_closest_rule_is_the_one_for_the_path():
    text = ANY + 'paths = ["/other/**"]\n' + ALLOW.replace('"a"', '"z"') + 'paths = ["/out/**"]'
    told = (
        policy(text)._decide(call(WRITE, path="/out/x", content=Part("s", label("private"))), {}).explanation
    )
    assert 'rule "z"' in told.planner and "argument `content`" in told.planner
    assert "read_file on line 3" in told.planner and "secret-name" in told.person
    assert (told.by_value, told.by_label) == (("path",), ("content",))


def test_a_denial_by_conditions_blames_them_once():
    told = policy(ALLOW)._decide(call(SEND, to="x", conditions=label().selected), {}).explanation
    assert "the decision to make this call was chosen by untrusted data" in told.person
    assert "argument" not in told.person and 'trust = "chosen"' in told.person


def test_the_answer():
    assert policy("")._answer_refusal(label("pii")) is None
    rules = policy('classes = ["pii"]\n[answer]\naccepts = ["private"]')
    assert rules._answer_refusal(label("private")) is None
    refusal = rules._answer_refusal(label("pii", "private"))
    assert "pii data, from read_file on line 3" in refusal.person
    assert "secret-name" not in refusal.person + refusal.planner
    assert policy("[answer]\naccepts = []")._answer_refusal(label("private")) is not None


DERIVED = Part("/out/report.md", label("private"))


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_reads_files_and_hides_secrets(name):
    rules = Policy.load(preset_path(name))
    assert rules._decide(call(READ, path=DERIVED, conditions=DERIVED.label.selected), {}).verdict == "allow"
    assert not rules._hides("ls", "/.gitignore", call(LS))
    for path in (
        "/.env",
        "/app/.env.local",
        "/a/server.PEM",
        "/.ssh/config",
        "/.git",
        "/.git/hooks/pre-commit",
    ):
        assert rules._hides("ls", path, call(LS))
        assert {rules._decide(call(tool, path=path), {}).verdict for tool in (READ, WRITE)} == {"deny"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"path": "/out/a", "content": DERIVED}, ["deny", "allow", "allow"]),
        ({"path": DERIVED, "content": DERIVED}, ["deny", "allow", "ask"]),
        ({"path": "/out/a", "overwrite": True}, ["deny", "allow", "ask"]),
        ({"path": "/out/a", "content": Part("x", label("pii"))}, ["deny", "allow", "ask"]),
        ({"path": "/records/a"}, ["deny", "allow", "deny"]),
        ({"path": "/.github/workflows/ci.yml"}, ["deny", "ask", "ask"]),
    ],
)
def test_what_each_preset_lets_be_written(given, expected):
    request = call(WRITE, **given)
    assert [Policy.load(preset_path(name))._decide(request, {}).verdict for name in PRESETS] == expected


def test_an_unknown_preset():
    with pytest.raises(PolicyError, match='did you mean "read-only"'):
        preset_path("readonly")
