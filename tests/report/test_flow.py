"""What the picture says of real runs."""

from itertools import pairwise

import pytest

from camel_deep import run_plan
from camel_deep.audit.report.flow import CONDITIONS, flows
from camel_deep.audit.report.picture import draw
from tests.report.support import long_run, office, short_run, viewed


def reaching(sink) -> dict:
    return {
        name: (str(inlet.trust), sorted({o.place for source in inlet.sources for o in source.origins}))
        for inlet in sink.inlets
        for name in inlet.names
    }


def test_a_denied_argument_is_traced_to_its_file():
    _, sinks = flows(viewed(short_run()).calls)
    assert [sink.calls[0].mark for sink in sinks] == ["allowed", "allowed", "denied"]
    assert [reaching(sink) for sink in sinks] == [{}, {}, {"account": ("untrusted", ["/inbox/007.txt"])}]


def test_a_condition_is_drawn_once_and_not_for_each_argument():
    plan = 'if "changed" in read_file("/inbox/007.txt"):\n    write_file("/out/a", "x")'
    _, sinks = flows(viewed(run_plan(plan, **office()).run).calls)
    assert reaching(sinks[-1]) == {CONDITIONS: ("chosen", ["/inbox/007.txt"])}


def test_among_three_hundred_calls_the_denied_one_still_names_its_file():
    calls = viewed(long_run()).calls
    _, sinks = flows(calls)
    assert len(calls) == sum(len(sink.calls) for sink in sinks) == 300
    assert [sink.calls[0].mark for sink in sinks if sink.calls[0].tool == "pay"] == ["approved", "denied"]
    assert reaching(sinks[-1]) == {"account": ("untrusted", ["/inbox/007.txt"])}
    assert len(sinks) == 8


@pytest.mark.parametrize("lines", [1, 4, 9, 150])
def test_the_picture_stays_small_and_no_boxes_overlap(lines):
    plan = "\n".join(f'write_file("/out/{n}", read_file("/inbox/{n:03}.txt"))' for n in range(1, lines + 1))
    calls = viewed(run_plan(plan, **office(lines)).run).calls
    picture = draw(calls)
    assert len(calls) == 2 * lines
    assert picture.height < 1600
    for column in (picture.sources, picture.calls):
        assert all(above.y + above.height < below.y for above, below in pairwise(column))
        assert column[-1].y + column[-1].height <= picture.height
