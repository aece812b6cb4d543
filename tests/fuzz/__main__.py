"""Runs a fuzzer: `python -m tests.fuzz plan|policy [libFuzzer options]`. Needs the `fuzz` extra.

For example, `python -m tests.fuzz plan -max_total_time=120`. A crashing input is saved in the
current folder, and is run again by giving its path in place of the options.
"""

import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["camel_deep"]):
    from tests.fuzz import targets
from tests.fuzz.mutate import Mutator

TARGETS = {
    "plan": (targets.run_plan_source, targets.plan_seeds),
    "policy": (targets.parse_policy, targets.policy_seeds),
}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    (target, read_seeds), options = TARGETS[sys.argv[1]], sys.argv[2:]
    seeds = read_seeds()
    mutator = Mutator(seeds, targets.library_words() if sys.argv[1] == "plan" else ())

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        chance = random.Random(seed)
        return atheris.Mutate(data, most) if chance.random() < 0.2 else mutator.mutate(data, chance)[:most]

    if all(option.startswith("-") for option in options):
        # libFuzzer ends the process itself, so this folder stays. Name it to go on from its inputs.
        corpus = Path(tempfile.mkdtemp(prefix="camel-deep-fuzz-"))
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)
        options.append(str(corpus))
    defaults = ["-max_len=4000", "-timeout=10", "-rss_limit_mb=2048", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *defaults, *options], target, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
