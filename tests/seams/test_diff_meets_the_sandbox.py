"""`policy diff` reports each pair of policies between which a real command gains access to a file."""

from itertools import permutations

from camel_deep import DiskBackend, Policy, run_plan
from camel_deep.verify.diff import widenings
from tests.sandbox.conftest import bare, bubblewrap  # noqa: F401

RUN = '[[allow]]\ntools = ["execute"]\ntrust = "any"\naccepts = ["*"]\n'
BOUNDED = RUN + 'paths = ["/a/**", "!/a/key"]\n'
ALWAYS = "[[ask]]\nalways = true\n"
LOCK = 'tools = ["*"]\neffect = "write"\npaths = ["/a/**"]\n'
KEY = 'paths = ["/a/key"]\nargs.path = { starts_with = ["/a"] }\n'
ACCESS = {
    RUN: "see change",
    BOUNDED: "",
    BOUNDED + RUN: "see change",
    BOUNDED + RUN + "max_calls = 9\n": "",
    RUN + "max_calls = 9\n": "see change",
    RUN + "[[deny]]\n" + LOCK: "see",
    RUN + ALWAYS + LOCK: "see change",
    RUN + '[[deny]]\ntools = ["read_file"]\n' + KEY: "",
    RUN + "[[deny]]\n" + KEY: "see change",
}
PLAN = "execute('cat a/key && echo see; echo >> a/key && echo change').stdout"


def test_a_command_that_gains_access_to_a_file_is_a_widening(bubblewrap):  # noqa: F811
    bubblewrap.file("a/key", "")
    sandbox = '[sandbox]\nbackend = "bubblewrap"\nmounts = { "/a" = "rw" }'
    access = {}
    for rules, expected in ACCESS.items():
        policy = Policy.parse(f"version = 1\n{rules}{sandbox}")
        backend = DiskBackend(bubblewrap.root, bubblewrap.state)
        result = run_plan(PLAN, policy=policy, backend=backend, on_ask=lambda *_: True)
        assert result.value.split() == expected.split(), rules
        access[policy] = set(expected.split())
    for old, new in permutations(access, 2):
        if access[new] - access[old]:
            assert "mount" in {finding.kind for finding in widenings(old, new, 600)}, (old.text, new.text)
