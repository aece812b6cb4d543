"""Mutates source by tokens and lines. Changing bytes at random seldom gets past a parser."""

import random
import re

_TOKEN = re.compile(rb"""\w+|"[^"\n]*"|\s+|.""", re.DOTALL)
_ODD_VALUES = (
    *(b"0", b"-1", b"1e999", b"nan", b"inf", b"9" * 30, b"None", b"true", b"[]", b"{}", b"[[]]", b"()"),
    *(b'""', b'"*"', b'"!"', b'"/.."', b'"["', b'"\\u0000"', b'"\xc3\xa9"', b"1979-05-27", b"..."),
)


def _kind(token: bytes) -> str:
    if token[:1] == b'"' or token.isdigit():
        return "value"
    return "name" if re.match(rb"\w", token) else "space" if token.isspace() else "sign"


class Mutator:
    """Swaps in tokens and lines from the seeds, mostly like for like."""

    def __init__(self, seeds: list[bytes], words: tuple[bytes, ...] = ()) -> None:
        self._lines = [line for seed in seeds for line in seed.splitlines()]
        self._pools: dict[str, list[bytes]] = {"value": list(_ODD_VALUES) * 4}
        for token in (*words, *(token for seed in seeds for token in _TOKEN.findall(seed))):
            self._pools.setdefault(_kind(token), []).append(token)

    def mutate(self, data: bytes, chance: random.Random) -> bytes:
        if chance.random() < 0.25:
            lines = data.split(b"\n")
            at = chance.randrange(len(lines))
            lines[at : at + chance.randrange(2)] = chance.choices(self._lines, k=chance.randrange(3))
            return b"\n".join(lines)
        tokens = _TOKEN.findall(data) or [b"0"]
        at = chance.choice([i for i, token in enumerate(tokens) if not token.isspace()] or [0])
        kind = _kind(tokens[at]) if chance.random() < 0.8 else chance.choice(sorted(self._pools))
        # A name that the input already has is more likely to be defined.
        own = [token for token in tokens if _kind(token) == kind]
        tokens[at] = chance.choice(own if own and chance.random() < 0.4 else self._pools[kind])
        return b"".join(tokens)
