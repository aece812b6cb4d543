"""`has_link`: text that a mail, chat or Markdown client might turn into a link, or load something for."""

from __future__ import annotations

from fnmatch import fnmatchcase

_SPACE = " \t\r\n"
# What follows a full stop in prose. It lists what is safe, so an invisible character is not.
_IN_PROSE = f"]{_SPACE}0-9.,;!?)\"'\u2019\u201d"
_DOTS = ".\u2024\u3002\ufe52\uff0e\uff61"  # A browser reads each as the dot of a host name.
_HEX = "[0-9A-Fa-f]"


def _any_case(word: str) -> str:
    return "".join(f"[{letter}{letter.upper()}]" for letter in word)


LINKS = (
    f"*[{_DOTS}][!{_IN_PROSE}]*",  # example.com
    *(f"*[{_DOTS}]{'[0-9]' * digits}[{_DOTS}][0-9]*" for digits in (1, 2, 3)),  # 192.0.2.1
    f"*{_any_case('www')}[{_DOTS}]*",  # Markdown links it, whatever follows.
    f"*{_any_case('localhost')}*",
    f"*:[!{_SPACE}0-9]*",  # https://intranet, mailto:?to=bob, data:,text
    "*[!0-9]:[0-9]*",  # tel:5550100, but not 10:30
    "*:[0-9][0-9][0-9]*",  # web1:8080
    f"*[@\ufe6b\uff20][!{_SPACE}]*",  # bob@intranet, @everyone
    "*[/\\][/\\]*",  # //intranet, \\server
    "*][(:]*",  # Markdown
    f"*<[!{_SPACE}0-9=]*",  # HTML, and Slack's markup
    "*&[#a-z]*",  # Any of these, spelt as an HTML entity,
    f"*%{_HEX}{_HEX}*",  # with a URL's escapes,
    "*=[?]*",  # or as an encoded word, which a mail client decodes in a subject.
)
"""Globs, so that the verifier reasons about exactly what is tested here."""


def has_link(text: str) -> bool:
    return any(fnmatchcase(text, glob) for glob in LINKS)
