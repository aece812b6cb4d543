"""What the tools do, which is the same on every backend."""

import codecs

import pytest

from tests.files.driver import Denied

TREE = {
    "/a.txt": "alpha\nbeta\n",
    "/d/.hidden.txt": "beta\n",
    "/d/b.txt": "one\ntwo beta\n",
    "/d/c.csv": "x,y\n",
    "/d/sub/e.txt": "Beta\n",
}
TEXT = "Café €5\nsecond “line”\n"
STYLES = {
    "utf-8": lambda text: text.encode(),
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16-le with a mark": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "utf-16-be with a mark": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-le": lambda text: text.encode("utf-16-le"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "utf-32 with a mark": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: text.encode("cp1252"),
}


def test_ls_gives_sorted_full_paths(make):
    files = make(TREE)
    assert files.ls() == ["/a.txt", "/d"]
    assert files.ls("d/") == ["/d/.hidden.txt", "/d/b.txt", "/d/c.csv", "/d/sub"]


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("*.txt", "/", ["/a.txt"]),
        ("*", "/d", ["/d/.hidden.txt", "/d/b.txt", "/d/c.csv"]),
        ("**/*.txt", "/", ["/a.txt", "/d/.hidden.txt", "/d/b.txt", "/d/sub/e.txt"]),
        ("**", "/d/sub", ["/d/sub/e.txt"]),
        ("/d/?.*", "/", ["/d/b.txt", "/d/c.csv"]),
        ("/d/[!b].*", "/d", ["/d/c.csv"]),
        ("./*/*/e.txt", "/", ["/d/sub/e.txt"]),
        ("**/", "/", ["/d", "/d/sub"]),
        ("*.TXT", "/", []),
        ("missing/*", "/d", []),
        ("b.txt/*", "/d", []),
    ],
)
def test_glob(make, pattern, path, expected):
    assert make(TREE).glob(pattern, path) == expected


def test_grep(make):
    files = make({**TREE, "/d/image.png": b"\x89PNG\0\0beta\n"})

    def found(*args, **keywords):
        return [(m.path, m.line, m.text) for m in files.grep(*args, **keywords)]

    assert found("beta") == [
        ("/a.txt", 2, "beta"),
        ("/d/.hidden.txt", 1, "beta"),
        ("/d/b.txt", 2, "two beta"),
    ]
    assert found("(?i)^beta$", "/d", glob="e.*") == [("/d/sub/e.txt", 1, "Beta")]
    assert found("e", glob="d/sub/*") == [("/d/sub/e.txt", 1, "Beta")]
    assert found(r"one|\d", "/d/b.txt") == [("/d/b.txt", 1, "one")]
    assert found("one", "/d/b.txt", glob="*.csv") == []
    assert found(r"\(?555\)?|\(?x,[[:alpha:]]") == [("/d/c.csv", 1, "x,y")]


@pytest.mark.parametrize(
    ("offset", "limit", "expected"),
    [(0, None, "a\nb\n\nc"), (1, 2, "b\n\n"), (3, 5, "c"), (4, None, ""), (0, 0, ""), (10**30, 10**30, "")],
)
def test_pages_count_lines(make, offset, limit, expected):
    assert make({"/d/f": b"a\r\nb\r\rc"}).read_file("/d/f", offset, limit) == expected


def test_write_edit_and_delete(make):
    files = make()
    files.write_file("/d/new/deep/f.txt", "a a b")
    files.edit_file("/d/new/deep/f.txt", "b", "c")
    files.edit_file("/d/new/deep/f.txt", "a", "aa", replace_all=True)
    assert files.raw("/d/new/deep/f.txt") == b"aa aa c"
    files.write_file("/d/new/deep/f.txt", "", overwrite=True)
    assert files.read_file("/d/new/deep/f.txt") == ""
    files.delete_file("/d/new/deep/f.txt")
    assert files.ls("/d/new/deep") == []


@pytest.mark.parametrize(
    "name",
    [
        "a b",
        "line\nbreak",
        "[x]*?",
        "-rf",
        "é",
        "e\u0301",
        "日本語",
        "x" * 255,
        "bad\udcff",
        "a\\b",
        "1",
        "...",
    ],
    ids=ascii,
)
def test_any_legal_name_works(make, name):
    files = make()
    path = f"/d/{name}/{name}"
    files.write_file(path, "old")
    files.edit_file(path, "old", "new")
    assert files.ls(f"/d/{name}") == files.glob("*", f"/d/{name}") == files.glob("**") == [path]
    assert [m.path for m in files.grep("new", f"/d/{name}")] == [path]
    files.delete_file(path)
    assert files.glob("**") == []


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (("read_file", "/d/none"), FileNotFoundError, "'/d/none'"),
        (("read_file", "/d/f/inner"), FileNotFoundError, "'/d/f/inner'"),
        (("read_file", "/d"), IsADirectoryError, "'/d'"),
        (("read_file", "/"), IsADirectoryError, "'/'"),
        (("read_file", "/d/bin"), ValueError, "binary"),
        (("read_file", "/d/f", -1), ValueError, "negative"),
        (("read_file", "/d/" + "x" * 256), OSError, "too long"),
        (("read_file", "/d/\udcc3\udca9"), OSError, "not valid text"),
        (("glob", "d/\udcc3\udca9/*"), OSError, "not valid text"),
        (("ls", "/d/none"), FileNotFoundError, "'/d/none'"),
        (("ls", "/d/f"), NotADirectoryError, "'/d/f'"),
        (("glob", "sub/*", "/d/none"), FileNotFoundError, "'/d/none'"),
        (("glob", "../*", "/d"), ValueError, "cannot contain .."),
        (("glob", "/other/*", "/d"), ValueError, "must start with path"),
        (("glob", ""), ValueError, "a glob has"),
        (("grep", "a", "/d/none"), FileNotFoundError, "'/d/none'"),
        (("grep", "a", "/d/bin"), ValueError, "binary"),
        (("grep", "(a"), ValueError, "re.escape"),
        (("grep", "(a{1000}){1000}"), ValueError, "repeats too much"),
        (("grep", "(" * 30 + "a" + ")+" * 30), ValueError, "repeats too much"),
        (("grep", "(?x)(a{1 000}) {1 000}"), ValueError, "the flags"),
        (("grep", r"(?V1i)[\0-\uffff]{5000}"), ValueError, "the flags"),
        (("grep", "((?1)a?)"), ValueError, "cannot call itself"),
        (("write_file", "/d/f", "x"), FileExistsError, "overwrite=True"),
        (("write_file", "/d", "x", True), IsADirectoryError, "'/d'"),
        (("write_file", "/d/f/inner", "x"), NotADirectoryError, "'/d/f/inner'"),
        (("write_file", "/d/new/g", "\ud800"), ValueError, "surrogate"),
        (("edit_file", "/d/none/g", "a", "b"), FileNotFoundError, "'/d/none/g'"),
        (("edit_file", "/d/f", "", "b"), ValueError, "old_string is empty"),
        (("edit_file", "/d/f", "z", "b"), ValueError, "not found"),
        (("edit_file", "/d/f", "a", "b"), ValueError, "appears 3 times"),
        (("edit_file", "/d/f", "aa", "b"), ValueError, "appears 2 times"),
        (("edit_file", "/d/f", "aaa", "日"), ValueError, "windows-1252"),
        (("edit_file", "/d/f", "aaa", "\0"), ValueError, "read back"),
        (("edit_file", "/d/bin", "a", "b"), ValueError, "binary"),
        (("delete_file", "/d/none"), FileNotFoundError, "'/d/none'"),
        (("delete_file", "/d"), IsADirectoryError, "'/d'"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_bad_input_gets_a_clear_error_and_changes_nothing(make, tmp_path, call, kind, words):
    before = {"/d/bin": b"a\0\x01\x02\xff", "/d/f": b"aaa \xe9"}
    files = make(before)
    with pytest.raises(kind) as caught:
        getattr(files, call[0])(*call[1:])
    assert words in str(caught.value)
    assert str(tmp_path) not in str(caught.value)
    assert {path: files.raw(path) for path in files.ls("/d")} == before


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=ascii)
@pytest.mark.parametrize("style", STYLES)
def test_encoding_and_endings_are_read_and_kept(make, style, ending):
    def saved(text):
        return STYLES[style](text.replace("\n", ending))

    files = make({"/d/f": saved(TEXT)})
    assert files.read_file("/d/f") == TEXT
    assert [(m.line, m.text) for m in files.grep("”$")] == [(2, "second “line”")]
    files.edit_file("/d/f", "€5\nsecond", "€6\nnew\nthird")
    assert files.raw("/d/f") == saved("Café €6\nnew\nthird “line”\n")
    files.write_file("/d/f", "née\nagain\n", overwrite=True)
    assert files.raw("/d/f") == saved("née\nagain\n")


def test_an_edit_keeps_mixed_endings_and_stray_bytes(make):
    files = make({"/d/f": b"x \xc3\xa9\r\nx \xe9\nx"})
    assert files.read_file("/d/f") == "x é\nx é\nx"
    files.edit_file("/d/f", "x", "y\nz", replace_all=True)
    assert files.raw("/d/f") == b"y\r\nz \xc3\xa9\r\ny\nz \xe9\ny\nz"


def test_context_in_an_edit_keeps_its_own_endings(make):
    files = make({"/d/f": b"a\r\nb\nc\r\nd"})
    files.edit_file("/d/f", "a\nb\nc\nd", "a\nB\nB\nc\nd")
    assert files.raw("/d/f") == b"a\r\nB\nB\nc\r\nd"


@pytest.mark.parametrize("text", ["日本語", "Ã©"])
def test_overwrite_falls_back_to_utf8_where_the_old_encoding_would_misread(make, text):
    files = make({"/d/f": b"caf\xe9"})
    files.write_file("/d/f", text, overwrite=True)
    assert files.raw("/d/f") == text.encode()


def test_results_past_the_memory_limit_are_errors_and_never_cut(make):
    files = make({"/d/f": "0123456789\n" * 30_000, "/d/line": "x" * 600_000}, "[limits]\nmemory_mb = 1")
    for call in (
        lambda: files.read_file("/d/f"),
        lambda: files.read_file("/d/line", limit=1),
        lambda: files.grep("5", "/d/f"),
        lambda: files.grep("y", "/d/line"),
        lambda: files.edit_file("/d/f", "0", "1", True),
    ):
        with pytest.raises(OSError, match="memory_mb"):
            call()
    assert files.read_file("/d/f", 29_999) == "0123456789\n"


def test_a_listing_past_the_memory_limit_is_an_error(make):
    files = make({f"/d/{n}": "" for n in range(500)}, "[limits]\nmemory_mb = 1")
    with pytest.raises(OSError, match="The listing would take over"):
        files.ls("/d")


def test_a_runaway_pattern_is_stopped(make):
    files = make({"/d/f": "a" * 80 + "!"}, "[limits]\nseconds = 0.05")
    with pytest.raises(TimeoutError, match="simpler pattern"):
        files.grep("(a|aa)+$")


@pytest.mark.parametrize("path", ["/.camel-deep-labels", "/d/x/.CAMEL-deep-labels/y", "/d/.camel-deep-tmp-1"])
def test_reserved_names_are_refused(make, path):
    files = make()
    for call in (lambda: files.write_file(path, "{}"), lambda: files.read_file(path)):
        with pytest.raises(Denied, match="own state"):
            call()
