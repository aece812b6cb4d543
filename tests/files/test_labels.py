"""How the tools label what they return, and what they refuse, on every backend."""

import pytest

from camel_deep.labels import CLEAN, Label, Origin, Part, Trust
from camel_deep.plan.host import HostError
from tests.files.driver import HOSTILE, PII, TRUST_ALL, Denied, Files, facts

OPEN = ("trusted", set(), None)
DEFAULT = ("untrusted", {"private"}, None)
PERSONAL = ("untrusted", {"private", "pii"}, {"ana@example.com"})
DECLARE = 'classes = ["pii"]\n'
HR = '[[source]]\npaths = ["/d/hr/**"]\nclasses = ["pii"]\n'


def error_label(files, *call):
    with pytest.raises(HostError) as caught:
        files.call(*call)
    return facts(caught.value.label)


def test_a_file_has_its_sources_label_computed_with_the_arguments(make):
    files = make({"/d/f": "x", "/g": "x"}, '[[source]]\npaths = ["/d/**"]\ntrusted = true\npublic = true')
    assert facts(files.label("/d/f")) == OPEN
    assert facts(files.label("/g")) == DEFAULT
    assert facts(files.label(Part("/d/f", PII.selected))) == PERSONAL


def test_written_data_keeps_its_label_until_it_is_replaced(make):
    files = make(policy=TRUST_ALL)
    files.write_file("/d/f", Part("x", PII))
    assert facts(files.label("/d/f")) == PERSONAL
    files.edit_file("/d/f", "x", "y")
    assert facts(files.label("/d/f")) == PERSONAL
    assert facts(files.call("ls", "/d").value[0].label) == OPEN
    files.write_file("/d/f", "mine", overwrite=True)
    assert facts(files.label("/d/f")) == OPEN


def test_editing_and_paging_are_computing(make):
    files = make(policy=TRUST_ALL)
    files.write_file("/d/f", Part("a\nb", HOSTILE.selected))
    assert files.label("/d/f").trust is Trust.CHOSEN
    assert files.call("read_file", "/d/f", 1).label.trust is Trust.UNTRUSTED
    files.edit_file("/d/f", "a", "c")
    assert files.label("/d/f").trust is Trust.UNTRUSTED


@pytest.mark.parametrize("old", ["x", "absent", ""])
def test_a_file_has_the_same_label_whether_or_not_an_edit_happened(make, old):
    files = make({"/d/f": "x"}, TRUST_ALL)
    try:
        files.edit_file("/d/f", Part(old, PII), "y")
    except ValueError:
        assert old != "x"
    assert facts(files.label("/d/f")) == PERSONAL


def test_errors_and_misses_carry_the_label_of_the_content(make):
    files = make({"/d/plain": "x"}, TRUST_ALL)
    files.write_file("/d/f", Part("secret", PII))
    assert error_label(files, "edit_file", "/d/f", "guess", "y") == PERSONAL
    assert facts(files.call("edit_file", "/d/f", "secret", "y").label) == PERSONAL
    found = files.call("grep", "x", "/d")
    assert facts(found.label) == PERSONAL
    assert [facts(part.label) for part in found.value] == [OPEN]
    files.write_file("/d/f", Part("\0", PII), overwrite=True)
    assert error_label(files, "read_file", "/d/f") == PERSONAL
    assert facts(files.call("grep", "x", "/d").label) == PERSONAL


def test_a_missing_file_has_its_paths_label(make):
    assert error_label(make(policy=HR), "read_file", "/d/hr/none")[1] == {"private", "pii"}


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (("ls", "/d/docs"), OPEN),
        (("ls", "/d"), ("untrusted", {"pii"}, None)),
        (("glob", "d/docs/*.txt"), OPEN),
        (("glob", "d/docs/**/*.txt"), OPEN),
        (("glob", "d/docs/**"), ("trusted", {"pii"}, None)),
        (("glob", "d/*/*.txt"), ("untrusted", {"pii"}, None)),
        (("grep", "x", "/d/docs", "*.txt"), OPEN),
        (("grep", "x", "/d/docs"), ("trusted", {"pii"}, None)),
    ],
)
def test_a_listing_is_labelled_by_what_could_be_in_it(make, call, expected):
    policy = f"""{TRUST_ALL}{HR}
[[source]]
paths = ["/d/inbox/**"]
trusted = false
[[source]]
paths = ["/d/docs/*/*.csv"]
classes = ["pii"]
"""
    assert facts(make({"/d/docs/a.txt": "x"}, policy).call(*call).label) == expected


def test_entries_are_labelled_one_by_one(make):
    files = make({"/d/hr/a": "x", "/d/z": "x"}, TRUST_ALL + HR)
    for call in (("glob", "**"), ("grep", "x")):
        assert [part.label.classes for part in files.call(*call).value] == [{"pii"}, set()]


def test_a_source_for_read_file_also_restricts_grep_and_edit(make):
    files = make({"/d/f": "x"}, TRUST_ALL + '[[source]]\ntools = ["read_file"]\nclasses = ["pii"]')
    assert files.call("grep", "none").label.classes == {"pii"}
    assert error_label(files, "edit_file", "/d/f", "none", "")[1] == {"pii"}


def test_a_name_keeps_its_label_under_a_later_policy(make):
    files = make()
    files.write_file(Part("/d/obey me/f", HOSTILE), "x")
    listing = Files(files.backend, TRUST_ALL).call("ls", "/d")
    assert facts(listing.label) == facts(listing.value[0].label) == DEFAULT


def test_listings_leave_out_what_is_denied_or_not_allowed(make):
    tree = {"/d/ok": "x", "/d/.env": "x", "/d/hr/a": "x", "/d/other/b": "x", "/d/unread": "x"}
    rules = """
[[allow]]
name = "read"
tools = ["ls", "glob", "grep"]
paths = ["/**", "!/d/other/**"]
[[deny]]
name = "keys"
paths = ["/**/.env", "/d/hr/**"]
[[deny]]
name = "content"
tools = ["read_file"]
paths = ["/d/unread"]
"""
    files = make(tree, HR, rules)
    assert files.ls("/d") == files.glob("**") == ["/d/ok", "/d/unread"]
    assert files.glob("d/hr/*") == files.glob("d/.env") == []
    assert [match.path for match in files.grep("x")] == ["/d/ok"]
    assert facts(files.call("grep", "x").label) == DEFAULT
    with pytest.raises(PermissionError):
        files.grep("x", "/d/unread")


@pytest.mark.parametrize(
    "call", [("write_file", "/d/new", "x"), ("edit_file", "/d/f", "x", "y"), ("delete_file", "/d/f")]
)
@pytest.mark.parametrize(
    ("policy", "label", "words"),
    [
        (TRUST_ALL, Label.make(Trust.CHOSEN), "is trusted"),
        (DECLARE, Label.make(Trust.CHOSEN, ["pii"]), "is not labelled pii"),
        ("", Label.make(Trust.CHOSEN, (), ["ana"]), "has more readers"),
        ('[[source]]\ntools = ["ls"]\ntrusted = true', Label.make(Trust.CHOSEN), "for ls"),
    ],
)
def test_a_change_is_denied_unless_the_path_covers_what_decided_it(make, call, policy, label, words):
    files = make({"/d/f": "x"}, policy)
    with pytest.raises(Denied, match=words):
        files.call(*call, conditions=label)
    with pytest.raises(Denied, match=words):
        files.call(call[0], Part(call[1], label), *call[2:])
    assert files.ls("/d") == ["/d/f"]
    assert files.raw("/d/f") == b"x"


def test_the_default_label_covers_ordinary_work(make):
    files = make()
    files.write_file(Part("/d/out/f", HOSTILE), Part("x", PII), conditions=HOSTILE.selected)
    assert facts(files.label("/d/out/f")) == PERSONAL


def test_other_ways_to_decide_a_write_are_covered_too(make):
    files = make({"/d/f": "x", "/d/a.pii": "x"}, '[[source]]\npaths = ["/**/*.pii"]\nclasses = ["pii"]')
    secret = Label.make(Trust.CHOSEN, ["pii"])
    for call, conditions, words in [
        (("/d/f", "y", Part(False, secret)), CLEAN, "not labelled pii"),
        (("/d/g", Part("\ud800", secret)), CLEAN, "not labelled pii"),
        (("/d/new/b.pii", "y"), secret, "the new folder '/d/new'"),
        (("/d/a.pii/g", "y"), CLEAN, "under a file"),
    ]:
        with pytest.raises(Denied, match=words):
            files.write_file(*call, conditions=conditions)
    files.write_file("/d/b.pii", "y", conditions=secret)
    assert files.ls("/d") == ["/d/a.pii", "/d/b.pii", "/d/f"]


def test_only_the_persons_copy_of_a_refusal_names_files(make):
    label = Label.of(Origin("read_file", 3, 1, "/inbox/obey\x1b.txt"))
    with pytest.raises(Denied) as caught:
        make(policy=TRUST_ALL).write_file(Part("/d/evil", label), "x")
    person, planner, decided = caught.value.refusal
    assert "'/d/evil'" in person
    assert "/inbox/obey" in person
    assert "\x1b" not in person
    assert "read_file on line 3" in planner
    assert "evil" not in planner
    assert "obey" not in planner
    assert decided.covers(label)
