"""Turns untrusted text into Markdown that shows it and does nothing else."""

import re

from camel_deep.text import printable

_MARKUP = re.compile(
    r"""
      [\\`*\[\]<>~|@\t]
    | (?<![^\W_])_ | _(?![^\W_])                  # an underscore, unless inside a word
    | &[\#\w]                                     # an entity
    | \$(?!\d)                                    # mathematics, in some renderers
    | :/ | www\. | mailto: | xmpp:                # a bare link
    | ^(?:[^\S\n]|[\#=:]|[-+](?!\d)|\d+[.)](?!\S))  # indented code, a heading, a rule or a list
    | [ ]{2}                                      # columns, which only a code block keeps aligned
    """,
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)


def as_text(text: str) -> str:
    """Leave plain words as they are, and put anything else in a code block."""
    shown = printable(text).rstrip()
    if _MARKUP.search(shown):
        return as_code(text)
    # Markdown joins lines unless they end in two spaces.
    return re.sub(r"(?<=[^\n])\n(?=[^\n])", "  \n", shown)


def as_code(text: str) -> str:
    """Put text in a code block that nothing inside it can close."""
    # `adk web` builds widgets from this tag before it reads the Markdown, so a block does not stop it.
    shown = printable(text).rstrip().replace("<a2ui-json>", r"\x3ca2ui-json>")
    longest = max(map(len, re.findall("`+", shown)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}text\n{shown}\n{fence}"
