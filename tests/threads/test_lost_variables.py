"""Data can decide whether a variable is fit to keep. A later turn cannot read that off unlabelled."""

import pytest

from tests.threads.support import World

FIRST = "{name} = [len if inbox()[0].body {test} '' else 1]"


@pytest.mark.parametrize(
    ("name", "probe"),
    [
        ("x", "try:\n    x\n    post('kept')\nexcept NameError:\n    pass"),
        ("x", "def f():\n    return x\ntry:\n    f()\n    post('kept')\nexcept NameError:\n    pass"),
        ("x", "try:\n    del x\n    post('kept')\nexcept NameError:\n    pass"),
        ("max", "if isinstance(max, list):\n    post('kept')"),
    ],
)
def test_a_turn_that_ends_makes_the_same_public_calls_either_way(name, probe):
    ended = []
    for test in ("==", "!="):
        world = World()
        world.done(FIRST.format(name=name, test=test))
        if world.say(*[probe] * 4).status == "done":
            ended.append(world.effects)
    assert ended in ([[]], [[("post", "kept")]])


def test_a_variable_that_was_never_set_can_still_be_tested_for():
    world = World()
    world.done("if False:\n    x = 1")
    assert world.done("try:\n    x\nexcept NameError:\n    print('unset')") == "unset"
