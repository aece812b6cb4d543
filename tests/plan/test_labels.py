"""The join is a least upper bound, and provenance stays small."""

from hypothesis import given, settings
from hypothesis import strategies as st

from camel_deep.labels import CLEAN, KEPT_ORIGINS, Label, Origin, Trust, join, join_all

origins = st.builds(
    Origin,
    tool=st.just("tool"),
    call=st.integers(0, 30),
    trusted=st.booleans(),
    classes=st.frozensets(st.sampled_from("abc")),
    readers=st.none() | st.frozensets(st.sampled_from("xyz")),
)
labels = st.builds(
    lambda origin, picks: Label.of(origin).selected if picks else Label.of(origin), origins, st.booleans()
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(labels, max_size=30), st.lists(labels, max_size=30))
def test_a_join_has_exactly_what_its_parts_have(first, second):
    parts = first + second
    joined = join(join_all(first), join_all(second))
    limited = [part.readers for part in parts if part.readers is not None]
    assert joined.trust == max((part.trust for part in parts), default=Trust.TRUSTED)
    assert joined.classes == set().union(*(part.classes for part in parts))
    assert joined.readers == (frozenset.intersection(*limited) if limited else None)
    assert joined.classes == set().union(*(origin.classes for origin in joined.origins))
    assert all(joined.covers(part) for part in parts)
    assert joined.more_origins or set(joined.origins) == {part.origins[0] for part in parts}


def test_provenance_is_bounded_but_keeps_the_origin_that_explains_a_class():
    many = join_all(Label.of(Origin("mail", call=call)) for call in range(1000))
    joined = join(many, Label.of(Origin("vault", classes=frozenset({"pii"}))))
    assert joined.more_origins
    assert [origin.tool for origin in joined.origins] == ["mail"] * KEPT_ORIGINS + ["vault"]


def test_selecting_and_computing():
    untrusted = Label.of(Origin("mail", classes=frozenset({"pii"})))
    assert (untrusted.selected.trust, untrusted.selected.classes) == (Trust.CHOSEN, {"pii"})
    assert untrusted.selected.computed is untrusted
    assert CLEAN.selected is CLEAN.computed is CLEAN
    assert not untrusted.selected.covers(untrusted)


def test_a_record_joined_with_the_shape_of_its_list_keeps_its_own_label():
    shape = Label.of(Origin("get_mails", 1, 1, classes=frozenset({"private"})))
    record = Label.of(shape.origins[0]._replace(readers=frozenset({"ana"})))
    assert join(shape, record) is record is join(record, shape.selected)
    other = Label.of(shape.origins[0]._replace(readers=frozenset({"bo"})))
    assert (join(record, other).readers, len(join(record, other).origins)) == (frozenset(), 2)
