import gzip

import pytest

from camel_deep import run_plan
from camel_deep.tools.web.charsets import decode
from camel_deep.tools.web.readable import readable
from tests.web.support import allowing, answer

PAGE = """<!doctype html><title>Prices</title><style>p { color: red }</style><!-- <p>hidden -->
<h2>Tea &amp; cake</h2><script>if (1 < 2) document.write("<p>no")</script>
<p>See   the <a title="a > b" href='../menu?a=1&amp;b=2'>full <b>menu</b></a>, or
<a href="javascript:go()">call</a>.<br>1 < 2 <img alt="A cup" src=c.png></p>
<ul><li>Green<li><p>Black</p><li></ul>
<table><tr><th>Item<th>Note<th>EUR<tr><td><div>Tea</div><td><td>2</table><pre>a
  b</pre>"""
TEXT = """Prices

## Tea & cake

See the [full menu](http://a.test/menu?a=1&b=2), or call.
1 < 2 A cup

- Green

- Black

Item | Note | EUR
Tea | | 2

a
  b"""


def test_a_page_comes_as_readable_text_unless_raw(internet):
    internet.site({"/shop/": answer(gzip.compress(PAGE.encode()), content_encoding="gzip")}, "a.test")
    source = '[fetch_url("http://a.test/shop/"), fetch_url("http://a.test/shop/", raw=True)]'
    assert run_plan(source, policy=allowing("a.test")).value == [TEXT, PAGE]


@pytest.mark.parametrize("piece", ["<a ", '<a b="', "<!--", "<script>", "<?", "<a =  ", "<a href= "])
def test_broken_markup_is_read_in_one_pass(piece):
    assert readable("start " + piece * 100_000, "http://a.test/") == "start"


def test_a_run_of_empty_cells_is_cut_short():
    assert readable("a<td>" + "<td>" * 100_000 + "b", "http://a.test/") == "a " + "| " * 1000 + "b"


def test_a_huge_number_and_a_bad_link_are_no_error():
    assert readable(f"<a href='http://['>x</a> &#{'9' * 5000}", "http://a.test/") == "x \ufffd"


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [
        ("é€".encode("cp1252"), "text/plain; charset=ISO-8859-1", "é€"),
        ("日本".encode("shift_jis"), 'text/plain; charset="Shift_JIS"', "日本"),
        ("é".encode("utf-16"), "text/plain; charset=utf-8", "é"),
        ("<meta charset=koi8-r>я".encode("koi8-r"), "text/html", "<meta charset=koi8-r>я"),
        (b"\\ud800", "text/plain; charset=unicode_escape", "\\ud800"),
        (b"a-b", "text/plain; charset=punycode", "a-b"),
        (b"a\xff", "text/plain; charset=iso8859-99", "a\ufffd"),
        (b"%PDF-1.7", "application/pdf", None),
    ],
)
def test_character_sets(body, kind, text):
    assert decode(body, kind) == text
