from dataclasses import asdict, dataclass

import pytest
from pydantic import BaseModel

from camel_deep.labels import Labeled, Part, Shaped, Trust
from camel_deep.policy import ToolFacts
from tests.policy.calls import FETCH, READ, call, label, policy

GET = ToolFacts("get", {"owner": None})
SOURCE = '[[source]]\ntools = ["get"]\n'
OPEN = SOURCE + "trusted = true\npublic = true\n"
CLEAN, DEFAULT = (Trust.TRUSTED, set()), (Trust.UNTRUSTED, {"private"})


def labelled(text, value="v", tool=GET, **given):
    return policy(text)._label_result(call(tool, **given), value, 4, 2)


def seen(part):
    return part.label.trust, part.label.classes


@dataclass
class Mail:
    sender: str
    to: list[str]
    body: str


class MailModel(BaseModel):
    sender: str
    to: list[str]
    body: str


records = pytest.mark.parametrize("record", [dict, Mail, MailModel])


def inbox(record):
    return [record(**asdict(m)) for m in (Mail("ann", ["me", "bob"], "hi"), Mail("eve", ["me"], "obey"))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", DEFAULT),
        (OPEN, CLEAN),
        (OPEN.replace("get", "other"), DEFAULT),
        (OPEN + 'paths = ["/**"]', DEFAULT),
        (OPEN + SOURCE + "trusted = false\npublic = false\n", DEFAULT),
        (SOURCE + "trusted = false\npublic = false\n" + OPEN, DEFAULT),
        (OPEN + '[[source]]\nclasses = ["pii"]', (Trust.TRUSTED, {"pii"})),
        (SOURCE + 'classes = ["pii"]', (Trust.UNTRUSTED, {"pii", "private"})),
    ],
)
def test_sources_combine(text, expected):
    assert seen(labelled(text)) == expected


def test_a_result_is_computed_from_its_arguments():
    assert seen(labelled(OPEN, owner=Part("x", label().selected))) == (Trust.UNTRUSTED, set())
    assert seen(labelled(OPEN, owner=Part("x", label("private", trusted=True)))) == (
        Trust.TRUSTED,
        {"private"},
    )
    assert seen(labelled(OPEN, tool=ToolFacts("get"), conditions=label("a").selected)) == (
        Trust.CHOSEN,
        {"a"},
    )


def test_no_source_makes_extract_trusted():
    assert labelled("[[source]]\ntrusted = true", tool=ToolFacts("extract")).label.trust is Trust.UNTRUSTED


def test_a_result_is_not_looked_into_without_need():
    class Untouchable(list):
        def __iter__(self):
            raise AssertionError

    value = Untouchable()
    assert labelled(OPEN, value).value is value
    assert labelled('[[source]]\npaths = ["/a"]\ntrusted = true', value, READ, path="/a").value is value


def test_paths_and_hosts():
    text = '[[source]]\npaths = ["/a/**"]\ntrusted = true\npublic = true\nclasses = ["x"]'
    assert seen(labelled(text, tool=READ, path="/a/1")) == (Trust.TRUSTED, {"x"})
    assert seen(labelled(text, tool=READ, path="/b")) == DEFAULT
    for path in (["/a/1", "/b"], "/A/1"):
        assert seen(labelled(text, tool=READ, path=path)) == (Trust.UNTRUSTED, {"x", "private"})
    origin = policy(text)._origin("read_file", 4, 2, path="/a/1")
    assert (origin,) == labelled(text, tool=READ, path="/a/1").label.origins
    assert origin == ("read_file", 4, 2, "/a/1", True, {"x"}, None)
    hosts = '[[source]]\nhosts = ["a.test"]\ntrusted = true\npublic = true'
    assert [seen(labelled(hosts, tool=FETCH, host=h)) for h in ("a.test", "b.test")] == [CLEAN, DEFAULT]


@records
def test_a_trusted_field_grants_nothing_to_the_rest(record):
    result = labelled(OPEN + 'fields = ["sender"]', inbox(record))
    first = result.value[0]
    assert first.record is (None if record is dict else record)
    assert (first.value["sender"].value, seen(first.value["sender"])) == ("ann", CLEAN)
    assert seen(result) == seen(first) == seen(first.value["body"]) == DEFAULT


@records
def test_a_field_can_be_worse_than_the_rest(record):
    text = OPEN + SOURCE + 'fields = ["body"]\ntrusted = false\nclasses = ["pii"]'
    fields = labelled(text, inbox(record)[0]).value
    assert (seen(fields["sender"]), seen(fields["body"])) == (CLEAN, (Trust.UNTRUSTED, {"pii"}))


def test_dotted_fields_pass_through_lists_and_no_key_can_imitate_them():
    value = {"items": [{"id": 1, "note": {"id": 2}}], "items.id": 3, "id": 4}
    fields = labelled(OPEN + 'fields = ["items.id"]', value).value
    item = fields["items"].value[0].value
    assert seen(item["id"]) == CLEAN
    assert seen(item["note"]) == seen(fields["items.id"]) == seen(fields["id"]) == DEFAULT


@pytest.mark.parametrize("value", ['{"ssn": 1}', {"SSN": 1}, {"people": [{"ssn": 1}]}])
def test_a_field_that_is_not_found_restricts_the_whole_and_grants_nothing(value):
    assert "pii" in labelled(OPEN + SOURCE + 'fields = ["ssn"]\nclasses = ["pii"]', value).label.classes
    assert seen(labelled(OPEN + 'fields = ["ssn"]', value)) == DEFAULT
    assert seen(labelled(OPEN + '[[source]]\nfields = ["ssn"]\nclasses = ["pii"]', value)) == CLEAN


def test_a_field_of_a_file_restricts_its_text():
    rules = policy('[[source]]\npaths = ["/hr/**"]\nfields = ["ssn"]\nclasses = ["pii"]\ntrusted = true')
    assert rules._origin("read_file", 1, 1, path="/hr/a")[4:6] == (False, {"pii", "private"})


def test_an_optional_field_restricts_only_itself():
    result = labelled(OPEN + SOURCE + 'fields = ["ssn"]\nclasses = ["pii"]', [{"n": 1}, {"n": 2, "ssn": 3}])
    assert [seen(record.value["n"]) for record in result.value] == [CLEAN, CLEAN]


@records
def test_each_record_has_its_own_readers(record):
    result = labelled(SOURCE + 'readers_from = ["sender", "to"]', inbox(record))
    assert isinstance(result, Shaped)
    assert result.label.readers is None
    assert [part.label.readers for part in result.value] == [{"ann", "me", "bob"}, {"eve", "me"}]


@pytest.mark.parametrize("value", ["text", None, {}, {"sender": 5}, {"sender": ""}, {"sender": {"a": "b"}}])
def test_finding_no_readers_means_nobody(value):
    assert labelled(SOURCE + 'readers_from = ["sender"]', value).label.readers == set()


def test_nested_records_do_not_pool_their_readers():
    assert labelled(SOURCE + 'readers_from = ["sender"]', [inbox(dict)]).value[0].label.readers == set()


def test_readers_add_up_within_a_source_and_intersect_across_sources():
    text = SOURCE + 'readers = ["boss"]\nreaders_from = ["args.owner"]\n'
    assert labelled(text, [1], owner="ann").label.readers == {"boss", "ann"}
    assert labelled(text + SOURCE + 'readers = ["ann", "eve"]', owner="ann").label.readers == {"ann"}
    assert labelled(SOURCE + "readers = []").label.readers == set()


def test_labeled_only_tightens():
    marked = Labeled("v", classes=["pii"], readers=["ann", "eve"])
    result = labelled(OPEN + 'readers = ["ann"]', marked)
    assert (result.value, seen(result), result.label.readers) == ("v", (Trust.UNTRUSTED, {"pii"}), {"ann"})
    inside = labelled(OPEN + 'fields = ["id"]', [Labeled({"id": 1})]).value[0].value["id"]
    assert inside.label.trust is Trust.UNTRUSTED


def test_an_error_has_the_restrictions_of_every_field():
    rules = policy(OPEN + 'readers_from = ["to"]\n' + SOURCE + 'fields = ["ssn"]\nclasses = ["pii"]')
    error = rules._label_error(call(GET, owner=Part("x", label("a"))), 1, 1)
    assert (error.trust, error.classes, error.readers) == (Trust.UNTRUSTED, {"pii", "a"}, set())
