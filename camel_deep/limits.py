"""The bounds on one run. The policy's `[limits]` table sets them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """Each is a positive number. docs/language.md says what each one counts."""

    steps: int = 10_000_000
    seconds: float = 60
    memory_mb: int = 512
    tool_calls: int = 1_000
    recursion: int = 1_000
    source_bytes: int = 200_000
    nesting: int = 100
    integer_bits: int = 65_536
    output_bytes: int = 10_000_000
    model_calls: int = 10_000
    tokens: int = 100_000_000
