"""`has_link`: text that a mail, chat or Markdown client might turn into a link, or load something for."""

from __future__ import annotations

from fnmatch import fnmatchcase

_SPACE = " \t\r\n"
# What follows a full stop or a colon in prose. It lists what is safe, so an invisible character is not.
_IN_PROSE = f"]{_SPACE}0-9.,;!?)\"'\u2019\u201d"
_DOTS = ".\u2024\u3002\ufe52\uff0e\uff61"  # A browser reads each as the dot of a host name.

LINKS = (
    f"*[{_DOTS}][!{_IN_PROSE}]*",  # example.com
    *(f"*[{_DOTS}]{'[0-9]' * digits}[{_DOTS}][0-9]*" for digits in (1, 2, 3)),  # 192.0.2.1
    f"*:[!{_IN_PROSE}]*",  # https://intranet, mailto:bob
    "*[A-Za-z]:[0-9]*",  # tel:5550100, but not 10:30
    f"*@[!{_SPACE}]*",  # bob@intranet, @everyone
    "*[/\\][/\\]*",  # //intranet, \\server
    "*][(:]*",  # Markdown
    f"*<[!{_SPACE}0-9=]*",  # HTML, and Slack's markup
    "*&[#a-z]*",  # Any of these, spelt as an HTML entity
)
"""Globs, so that the verifier reasons about exactly what is tested here."""


def has_link(text: str) -> bool:
    return any(fnmatchcase(text, glob) for glob in LINKS)
