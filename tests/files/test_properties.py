"""The streaming and glob code against simple models of it."""

import io
import itertools
import re
from unittest import mock

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from camel_deep.paths import glob_matches
from camel_deep.policy.region import Region
from camel_deep.tools.files import content, encoding

quick = settings(derandomize=True, max_examples=200, deadline=None, database=None)
lines = st.lists(st.sampled_from(["a", "b", "é", "😀", "\n", "\r", "\r\n"]), max_size=20).map("".join)
steps = st.sampled_from(["a", "b", "ab", "*", "**", "a*", "*b", "a*b", "?", "[ab]", "[!a]*", "[", "]"])
globs = st.lists(steps, min_size=1, max_size=3).map("/".join)
NAMES = ["a", "b", "ab", "ba", "c", "[", "]"]
PATHS = ["/" + "/".join(parts) for depth in (1, 2, 3) for parts in itertools.product(NAMES, repeat=depth)]


@quick
@given(lines, st.sampled_from(["utf-8", "utf-16"]), st.integers(0, 5), st.integers(0, 5), st.integers(1, 7))
def test_a_page_is_what_python_reads_wherever_the_chunks_fall(text, codec, offset, limit, chunk):
    data = text.encode(codec)
    expected = io.TextIOWrapper(io.BytesIO(data), codec).readlines()
    with mock.patch.object(encoding, "CHUNK", chunk), mock.patch.object(content, "_SMALL_PAGE", 3):
        page = content.read_page(io.BytesIO(data), offset, limit, 1000)
        batches = list(content.line_batches(io.BytesIO(data), 1000))
    assert page == "".join(expected[offset : offset + limit])
    assert [line for batch in batches for line in batch] == [line.removesuffix("\n") for line in expected]


@quick
@given(lines, st.sampled_from(["a", "a\n", "\nb", "\n", "é\n\n"]))
def test_an_edit_changes_only_the_match(text, old):
    spelt = old.replace("\n", r"(?>\r\n|\r|\n)")
    assume(re.search(spelt, text))
    data = content.edit(io.BytesIO(text.encode()), old, "X", replace_all=True, most=1000)
    assert data == re.sub(spelt, "X", text).encode()


@quick
@given(globs, globs)
def test_a_region_errs_only_on_the_safe_side(pattern, source):
    region = Region.of("/", pattern)
    inside = [path for path in PATHS if region.holds(path)]
    assert inside == [path for path in PATHS if glob_matches(re.sub(r"\*\*$", "**/*", pattern), path)]
    matched = [glob_matches(source, path) for path in inside]
    assert region.may_meet(source) or not any(matched)
    assert all(matched) or not region.lies_within(source)


@pytest.mark.parametrize("text", ["Привет, мир\n", "你好，世界\n第二行\n", "a"])  # noqa: RUF001
@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_utf16_without_a_mark_is_found_in_any_script(text, codec):
    assert content.read_page(io.BytesIO(text.encode(codec)), 0, None, 1000) == text


@pytest.mark.parametrize(
    "data",
    [
        b"abc\0def\0",
        b"hello\n\0world!\n",
        b"\0" * 64,
        bytes(range(1, 256)),
        b"\x01\0\x02\0\x03\0",
        b"text\n" * 100_000 + b"\0",
        b"\xff\xfea\0b",
    ],
    ids=lambda data: ascii(data[:12]),
)
def test_binary_data_is_not_taken_for_text(data):
    with pytest.raises(encoding.NotTextError):
        content.read_page(io.BytesIO(data), 0, None, 10**7)


def test_the_end_of_a_file_decides_the_encoding_of_its_first_page():
    data = "Ã©\n".encode("cp1252") + b"x\n" * 200_000 + "déjà vu, été, café\n".encode("cp1252")
    assert content.read_page(io.BytesIO(data), 0, 1, 1000) == "Ã©\n"


@pytest.mark.parametrize("text", ["„groß“", "“CAFÉ”", "5 €"])
def test_windows_1252_that_is_partly_valid_utf8_is_read_rightly(text):
    assert content.read_page(io.BytesIO(text.encode("cp1252")), 0, None, 1000) == text
