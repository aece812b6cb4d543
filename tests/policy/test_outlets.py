"""Lookups, releases, models and the answer's reader."""

import pytest

from camel_deep import run_plan
from camel_deep.labels import CLEAN, Labeled, Part, Shaped, Trust
from camel_deep.policy import ToolFacts
from tests.policy.calls import call, label, policy

GET = ToolFacts("get", {"key": None})
SOURCE = '[[source]]\ntools = ["get"]\n'
LOOKUP = SOURCE + "trusted = true\nlookup = true\n"
KEY = Part("k", label("phi", "private", readers=["ann"]))


def result(text, value="v", tool=GET, **given):
    return policy(text)._label_result(call(tool, **({"key": KEY} | given)), value, 4, 2)


def labels(part):
    inner = part.value.values() if isinstance(part.value, dict) else part.value
    return [part.label, *(x for item in (inner if isinstance(part, Shaped) else ()) for x in labels(item))]


def test_a_lookup_is_chosen_and_keeps_classes_and_readers():
    found = result(LOOKUP).label
    assert (found.trust, found.classes, found.readers) == (Trust.CHOSEN, {"phi", "private"}, {"ann"})
    assert result(LOOKUP, key="k").label.trust is Trust.TRUSTED
    assert result(LOOKUP + SOURCE + "trusted = true").label.trust is Trust.CHOSEN


def test_what_a_lookup_does_not_vouch_for():
    untrusted = [
        result(SOURCE + "trusted = true").label,
        result(LOOKUP + SOURCE + "trusted = false").label,
        result(LOOKUP + SOURCE + "lookup = false").label,
        result(LOOKUP, Labeled("v")).label,
        result(LOOKUP, conditions=label()).label,
        result(LOOKUP.replace('"get"', '"g*"'), tool=ToolFacts("grep", {"key": None})).label,
        policy(LOOKUP)._label_error(call(GET, key=KEY), 4, 2),
    ]
    assert [found.trust for found in untrusted] == [Trust.UNTRUSTED] * 7


def test_a_lookup_holds_only_for_its_fields_and_paths():
    fields = result(
        SOURCE + "trusted = true\n" + LOOKUP + 'fields = ["iban"]', {"iban": "x", "echo": "k"}
    ).value
    assert (fields["iban"].label.trust, fields["echo"].label.trust) == (Trust.CHOSEN, Trust.UNTRUSTED)
    text = SOURCE + "trusted = true\n" + LOOKUP + 'paths = ["/a"]'
    tool = ToolFacts("get", {"key": None}, paths=("key",))
    found = [result(text, tool=tool, key=Part(key, label())).label for key in ("/a", "/A", ["/a", "/b"])]
    assert [each.trust for each in found] == [Trust.CHOSEN, Trust.UNTRUSTED, Trust.UNTRUSTED]


def release(removes='"phi", "private"', tools='"get"'):
    return f'classes = ["phi"]\n[[release]]\ntools = [{tools}]\nremoves = [{removes}]\nadds = ["research"]\n'


STATED = SOURCE + 'classes = ["phi"]\npublic = false\nreaders_from = ["who"]\n'
STATED += SOURCE + 'fields = ["text"]\nclasses = ["phi"]\nreaders = []\n'


@pytest.mark.parametrize("sources", ["", STATED])
@pytest.mark.parametrize("value", ["text", [{"who": "bob", "text": "t"}, {"text": "u"}]])
def test_every_part_of_a_result_is_released_but_stays_untrusted(sources, value):
    for found in labels(result(release() + sources, value)):
        assert (found.trust, found.classes, found.readers) == (Trust.UNTRUSTED, {"research"}, None)
        assert {name for origin in found.origins for name in origin.classes} == found.classes
        assert [origin.tool for origin in found.origins] == ["get", "read_file"]
        assert all(o.readers is None and "secret-name" not in (o.place or "") for o in found.origins)


def test_what_a_release_leaves():
    assert result(release('"phi"')).label.classes == {"private", "research"}
    assert result(release() + SOURCE + "trusted = true").label.trust is Trust.UNTRUSTED
    marked = result(release(), Labeled("v", classes=["phi", "private"], readers=["bob"])).label
    assert (marked.classes, marked.readers) == ({"phi", "private", "research"}, {"bob"})
    error = policy(release())._label_error(call(GET, key=KEY), 4, 2)
    assert (error.classes, error.readers) == ({"phi", "private"}, {"ann"})


def test_releases_of_one_tool_unite_and_adding_wins():
    text = release() + '[[release]]\ntools = ["g*"]\nremoves = []\nadds = ["phi"]'
    assert policy(text)._release_of("get").removes == {"private"}
    assert result(text).label.classes == {"phi", "research"}


@pytest.mark.parametrize("name", ["extract", "execute", "edit_file", "task", "fetch_url", "browser_click"])
def test_a_pattern_never_releases_a_built_in_tool(name):
    text = release(tools='"[a-z]*"')
    assert policy(text)._release_of(name) is None and policy(text)._release_of("get") is not None
    assert "phi" in result(text, tool=ToolFacts(name, {"key": None})).label.classes


def test_a_release_and_a_lookup_in_a_plan():
    def note() -> str:
        return Labeled("Ann coughs", classes=["phi"], readers=["ann"])

    def get(key: str) -> str:
        return "lab@example.com"

    def send(to: str) -> None: ...

    rules = policy(
        release() + LOOKUP + '[[allow]]\ntools = ["note", "get"]\ntrust = "any"\naccepts = ["*"]\n'
        '[[allow]]\ntools = ["send"]\ntrust = "chosen"\naccepts = ["research"]\nargs.to.reader = true'
    )
    plans = ["send(get(note()))", "send(note())", "send(get(note()) + '')", "if note(): send(get('x'))"]
    found = [run_plan(plan, policy=rules, tools=[note, get, send]).status for plan in plans]
    assert found == ["done", "denied", "denied", "denied"]


MODELS = """classes = ["phi"]
[[model]]
names = ["local"]
accepts = ["*"]
[[model]]
names = ["openai/*"]
hosts = ["llm.example"]
accepts = ["private"]
[[model]]
hosts = ["!evil.example"]
"""


@pytest.mark.parametrize(
    ("classes", "name", "host", "sent"),
    [
        (["phi"], "local", None, True),
        (["private"], "openai/x", "https://LLM.example:8000/v1", True),
        (["private", "phi"], "openai/x", "llm.example", False),
        (["private"], "openai/x", "other.example", False),
        (["private"], "gemini-x", "llm.example", False),
        ([], "gemini-x", "other.example", True),
        ([], "gemini-x", "evil.example", False),
        ([], "gemini-x", None, False),
        ([], "gemini-x", "https://key@other.example", False),
    ],
)
def test_which_model_may_read_what(classes, name, host, sent):
    data = label(*classes)
    refusal = policy(MODELS)._model_refusal(data, name, host)
    assert (refusal is None) is sent
    assert policy("")._model_refusal(data, name, host) is None
    if refusal:
        assert name in refusal.person and "\nhelp: " in refusal.person and refusal.decided is data
        assert "example" not in refusal.planner and "key@" not in refusal.person
        assert "secret-name" not in refusal.person + refusal.planner


@pytest.mark.parametrize(
    ("readers", "principal", "shown"),
    [
        (None, None, True),
        (["ann@x.example"], "ann@X.example", True),
        (["ann@x.example"], "Ann@x.example", False),
        (["ann@x.example"], None, False),
        ([""], "", False),
        ([], "ann@x.example", False),
    ],
)
def test_the_answer_s_reader(readers, principal, shown):
    data = label(readers=readers)
    refusal = policy("[answer]\nreader = true")._answer_refusal(data, principal)
    assert (refusal is None) is shown
    assert policy("")._answer_refusal(data, principal) is None
    if refusal:
        assert ("--principal" in refusal.person) == (not principal)
        assert not any(word in refusal.person + refusal.planner for word in ("x.example", "secret-name"))


def test_a_reader_is_still_held_to_accepts():
    rules = policy("[answer]\nreader = true\naccepts = []")
    assert rules._answer_refusal(label("private", readers=["ann"]), "ann") and not rules._answer_refusal(
        CLEAN
    )
    limited = [policy(f"[answer]\n{line}")._limits_answer for line in ("", "reader = true", "accepts = []")]
    assert limited == [False, True, True]
