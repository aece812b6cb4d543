"""The fuzzers' targets on a fixed set of mutated inputs, without atheris."""

import random
from collections import Counter

from tests.fuzz import targets
from tests.fuzz.mutate import Mutator


def outcomes(target, seeds, words=(), rounds=1_500):
    chance, mutator, seen = random.Random(0), Mutator(seeds, words), Counter()
    for _ in range(rounds):
        data = chance.choice(seeds)
        for _ in range(chance.randint(1, 3)):
            data = mutator.mutate(data, chance)
        try:
            seen[target(data)] += 1
        except BaseException as error:
            error.add_note(f"input: {data!r}")
            raise
    return seen


def test_every_seed_is_valid():
    assert [seed for seed in targets.plan_seeds() if targets.run_plan_source(seed) != "done"] == []
    assert [seed for seed in targets.policy_seeds() if targets.parse_policy(seed) != "accepted"] == []


def test_mutated_plans_end_with_a_status():
    seen = outcomes(targets.run_plan_source, targets.plan_seeds(), targets.library_words())
    assert min(seen["done"], seen["failed"], seen["rejected"]) > 50


def test_mutated_policies_load_or_raise_policy_error():
    seen = outcomes(targets.parse_policy, targets.policy_seeds())
    assert min(seen["accepted"], seen["refused"]) > 50
