import codecs
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from camel_deep.paths import canonical_address, canonical_host, canonical_path, fold_path, glob_matches
from camel_deep.policy.patterns import Paths
from camel_deep.text import decode_source, printable, read_source_text

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


@pytest.mark.parametrize(
    ("path", "expected"),
    [("", "/"), (".", "/"), ("a/b/", "/a/b"), ("//a/./b/../c", "/a/c"), ("a\\b", "/a\\b"), ("...", "/...")],
)
def test_canonical_path(path, expected):
    assert canonical_path(path) == expected


@pytest.mark.parametrize("path", ["..", "/secret/../../b", "secret\0"])
def test_bad_path_is_refused_and_not_quoted(path):
    with pytest.raises(ValueError, match="a path cannot") as caught:
        canonical_path(path)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("/a/**", "/a", True),
        ("/a/**", "/ab", False),
        ("/**", "/", True),
        ("/*", "/", False),
        ("/*", "/.env", True),
        ("/*", "/a/b", False),
        ("/**/*.pem", "/x\ny/a\n.pem", True),
        ("/*.txt", "/a.txt\n", False),
        ("/[a-c]?", "/bz", True),
        ("/[!a-c]", "/b", False),
        ("/A", "/a", False),
        ("/" + "*a" * 30 + "b", "/" + "a" * 5000, False),
        ("/**/a" * 30 + "/b", "/a" * 2000, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_glob(pattern, path, expected):
    assert glob_matches(pattern, path) is expected


def plainly_matches(parts, names):
    if not parts:
        return not names
    if parts[0] == "**":
        return any(plainly_matches(parts[1:], names[i:]) for i in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], parts[0]) and plainly_matches(parts[1:], names[1:])


@seeded
@given(
    st.lists(st.sampled_from(["**", "*", "a", "b", "a*", "?b", "[ab]", "[*]b", "a["]), max_size=5),
    st.lists(st.sampled_from(["a", "b", "ab", "*b", "a["]), max_size=5),
)
def test_glob_agrees_with_its_definition(parts, names):
    pattern, path = "/" + "/".join(parts), "/" + "/".join(names)
    assert glob_matches(pattern, path) == plainly_matches(parts, names) == Paths((pattern,)).surely_has(path)


def test_folding_joins_the_spellings_of_one_file():
    assert fold_path("/Cafe\u0301/.G\u200cIT. /X") == fold_path("/caf\xe9/.git/x")
    assert fold_path("/cafe") != fold_path("/caf\xe9")


@pytest.mark.parametrize(
    ("address", "host", "whole"),
    [
        ("Example.COM.", "example.com", "example.com"),
        ("HTTPS://Example.com:8443/A?b=C@d", "example.com", "https://example.com:8443/A?b=C@d"),
        ("http://[2001:DB8:0::1]/", "2001:db8::1", "http://[2001:db8::1]/"),
        ("::ffff:192.0.2.1", "192.0.2.1", "192.0.2.1"),
    ],
)
def test_canonical_host(address, host, whole):
    assert (canonical_host(address), canonical_address(address)) == (host, whole)
    assert canonical_host(whole) == host


@pytest.mark.parametrize(
    "address",
    [
        *("", "a..example", "example.com\n", "https://example.com@evil.example/", "ex%61mple.com"),
        *("https://example.com\\.evil.example", "ex\u0430mple.com", "0xc0.0.2.1", "3221225985", "192.0.02.1"),
        "https://example.com:80@evil.example",
    ],
)
def test_ambiguous_host_is_refused(address):
    with pytest.raises(ValueError, match="not a"):
        canonical_host(address)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_source_in_any_usual_encoding(encoding, tmp_path):
    (tmp_path / "f").write_bytes("# caf\xe9 \u20ac\r\nx = 1\r\n".encode(encoding))
    assert read_source_text(tmp_path / "f") == "# caf\xe9 \u20ac\nx = 1\n"


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x00\x00", b"ab\x81", codecs.BOM_UTF8 + b"\xff"])
def test_binary_is_not_source(data):
    with pytest.raises(ValueError, match="not text"):
        decode_source(data)


def test_printable():
    assert printable("a\x1b[2J\rb\u202e\u200b\U000e0041\udc80") == r"a\x1b[2J\rb\u202e\u200b\U000e0041\udc80"
    assert printable("a\r\n\tb") == "a\n\tb"
    assert printable("a\n\tb", keep_newlines=False) == r"a\n\tb"
    assert printable("a\u200db") == r"a\u200db"
    everyday = "\u0645\u06cc\u200c\u0631\u0648\u0645 \u2764\ufe0f\u200d\U0001f525 \u65e5\u672c caf\xe9"
    assert printable(everyday) == everyday


@seeded
@given(st.text(st.characters()))
def test_printable_is_idempotent_and_encodable(text):
    shown = printable(text)
    assert printable(shown) == shown.encode().decode()
    assert not set(shown) & set("\x1b\x9b\r\x07\u202e")
