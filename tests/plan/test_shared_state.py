"""Neither the state of Python's own objects nor a file that `with` closes carries data unlabelled."""

import inspect

import pytest

from camel_deep.labels import CLEAN, Part
from camel_deep.limits import Limits
from camel_deep.plan import HostFunction, Interpreter
from tests.plan.harness import SECRET, run

AUTO = """
from enum import auto
number = auto()
class First(Enum):
    SIZE = len(secret())
    NEXT = {member}
class Second(Enum):
    ONLY = number
sink(Second.ONLY.value)
"""
PATTERN_CACHE = """
first, second = "ab" + "c", "a" + "bc"
re.compile(first)
if secret() == "yes":
    [re.compile(f"x{n}") for n in range(20)]
sink(re.compile(second).pattern is first)
"""
STRING_CACHE = """
class Words(BaseModel):
    words: list[str]
text = '{"words": ["abcdef"]}'
first = Words.model_validate_json(text).words[0]
if secret() == "yes":
    Words.model_validate_json(json.dumps({"words": list(itertools.islice(map(str, range(10**6)), 60_000))}))
sink(Words.model_validate_json(text).words[0] is first)
"""
CLOSED_BY_WITH = """
a, b = io.StringIO("x"), io.StringIO("x")
def open(path):
    return a if secret() == "yes" else b
with open("x"):
    pass
try:
    a.read()
    closed = False
except ValueError:
    closed = True
sink(closed)
"""
CLOSED_BY_THE_SAME_WITH = """
files = []
def use(open):
    with open("x") as file:
        files.append(file)
        if len(files) < 3:
            raise KeyError
for _ in range(2):
    try:
        use(io.StringIO)
    except KeyError:
        pass
a, b = files
use(lambda path: a if secret() == "yes" else b)
try:
    a.read()
    closed = False
except ValueError:
    closed = True
sink(closed)
"""


def in_the_open(program, secret):
    trace = run(program, secret, limits=Limits())
    return trace.error, [values for values, label in trace.sunk if not label.classes]


@pytest.mark.parametrize(
    ("program", "seen"),
    [
        pytest.param(AUTO.format(member="number"), (None, [(1,)]), id="auto"),
        pytest.param(AUTO.format(member="number, 0"), (None, [(1,)]), id="auto-in-a-tuple"),
        pytest.param(PATTERN_CACHE, (None, [(True,)]), id="pattern-cache"),
        pytest.param(STRING_CACHE, (None, [(True,)]), id="string-cache"),
        pytest.param(CLOSED_BY_WITH, ("TypeError", []), id="with"),
        pytest.param(CLOSED_BY_THE_SAME_WITH, ("TypeError", []), id="same-with"),
    ],
)
def test_an_unlabelled_value_is_the_same_for_each_secret(program, seen):
    assert in_the_open(program, "yes") == in_the_open(program, "no") == seen


def test_what_picked_the_mode_of_a_file_is_a_condition_of_writing_it():
    writes = []

    def write_file(call):
        writes.append(call.conditions.classes)
        return Part(None, CLEAN)

    signature = inspect.signature(lambda path=None, content=None, overwrite=False: None)
    tools = {"secret": lambda call: Part("w", SECRET), "write_file": write_file}
    machine = Interpreter([HostFunction(name, signature, call) for name, call in tools.items()], Limits())
    assert machine.run('open = open\nwith open("/flag", secret()):\n    pass').status == "done"
    assert writes == [{"secret"}]
