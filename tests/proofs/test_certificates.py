"""Lean accepts a true certificate and refuses a false one, in a folder that holds nothing else."""

import re
import subprocess
import sys
from importlib.resources import files

import pytest

from camel_deep import Policy
from camel_deep.policy.team import Implication
from camel_deep.verify.lean import certificate
from tests.proofs.lean import PROOFS, tool

DIGEST = "ab" * 32
LEAK = Implication(("reads:pii", "calls:fetch_url"), "leak")
FINE = Implication(("leak",), "fine")
CYCLE = [Implication(("a",), "b"), Implication(("b",), "a"), Implication(("a",), "fine")]
ALONE = {"main": ["calls:task"], "reader": ["reads:pii"]}
TOGETHER = ALONE | {"fetcher": ["calls:fetch_url"]}

POLICY = """version = 1
[[allow]]
tools = ["task", "read_file", "fetch_url"]
[agent.main]
tools = ["task"]
delegates = {delegates}
[agent.reader]
tools = ["read_file"]
[agent.fetcher]
tools = ["fetch_url"]
[[implies]]
when = ["reads:private", "calls:fetch_url"]
gives = "leak"
[closure]
forbid = ["leak"]
"""


def written(capabilities, derivation, implies=(FINE, LEAK, *CYCLE), forbid=("fine",), digest=DIGEST):
    return certificate(
        capabilities=capabilities, implies=implies, forbid=forbid, derivation=derivation, digest=digest
    )


def check(folder, text):
    (folder / "team.lean").write_text(text, encoding="utf-8")
    return tool("lean", "team.lean", cwd=folder)


def proved(folder, text):
    """Return the theorem of a certificate that Lean accepts with nothing else to say."""
    done = check(folder, text)
    said = re.fullmatch(r"'(\w+)' depends on axioms: \[(.*)\]\n", done.stdout)
    assert done.returncode == 0 and said, done.stdout + done.stderr
    assert set(said[2].split(", ")) <= {"propext", "Classical.choice", "Quot.sound"}
    return said[1]


def test_it_carries_the_definitions_that_the_theorems_are_about():
    source = (PROOFS / "CamelDeep/Team.lean").read_text(encoding="utf-8")
    shipped = files("camel_deep.verify").joinpath("Team.lean").read_text(encoding="utf-8")
    assert shipped == source, "run: cp proofs/CamelDeep/Team.lean camel_deep/verify/"
    assert source in written(ALONE, [])


def test_a_team_with_nothing_to_check(tmp_path):
    assert proved(tmp_path, written({"main": []}, [], [], [])) == "team_is_safe"


@pytest.mark.parametrize(
    ("capabilities", "derivation", "claim"),
    [
        pytest.param(TOGETHER, [LEAK], "team_is_safe", id="a step is left out"),
        pytest.param(ALONE, CYCLE, "team_is_unsafe", id="a cycle supports itself"),
        pytest.param(ALONE, [Implication(("reads:pii",), "fine")], "team_is_unsafe", id="an invented rule"),
    ],
)
def test_a_false_claim_is_refused(tmp_path, capabilities, derivation, claim):
    text = written(capabilities, derivation)
    assert f"theorem {claim}" in text
    done = check(tmp_path, text)
    assert done.returncode == 1 and "is false" in done.stdout


def test_a_safe_proof_does_not_carry_over_to_a_larger_team(tmp_path):
    safe, unsafe = written(ALONE, []), written(TOGETHER, [LEAK, FINE])
    marker = "theorem team_is_"
    done = check(tmp_path, unsafe[: unsafe.index(marker)] + safe[safe.index(marker) :])
    assert done.returncode == 1 and "is false" in done.stdout


def test_names_stay_text(tmp_path):
    names = [
        '"',
        "\\",
        "-/",
        "/-",
        "/-!",
        "x\n#exit",
        "x\r#exit",
        "\u202e",
        "«a»",
        "{x}",
        "\ud800",
        "é",
        "%C3%A9",
        "",
    ]
    rules = [Implication((name,), name + "+") for name in names]
    text = written({name: [name] for name in names}, rules, rules, [name + "?" for name in names])
    assert proved(tmp_path, text) == "team_is_safe"
    data = text.partition("end CamelDeep")[2]
    assert re.fullmatch(r"[\n -~]*", data) and "#exit" not in data
    assert len(set(re.findall(r"-- capability \d+ is (.*)", data))) == 3 * len(names)


def test_a_digest_cannot_hold_code():
    with pytest.raises(ValueError, match="SHA-256"):
        written(ALONE, [], digest=DIGEST + "\n")


@pytest.mark.parametrize(("forbid", "claim"), [("other", "team_is_safe"), ("step1000", "team_is_unsafe")])
def test_fifty_agents_and_a_chain_of_a_thousand_implications(tmp_path, forbid, claim):
    team = {f"agent{a}": [f"calls:t{t}" for t in range(a * 60 + 60)] for a in range(50)} | {"main": ["step0"]}
    chain = [Implication((f"step{n}", f"calls:t{n * 3}"), f"step{n + 1}") for n in range(1000)]
    assert proved(tmp_path, written(team, chain, chain[::-1], [forbid])) == claim


@pytest.mark.parametrize(
    ("delegates", "code", "claim"),
    [(["reader"], 0, "team_is_safe"), (["reader", "fetcher"], 1, "team_is_unsafe")],
)
def test_the_documented_commands(tmp_path, delegates, code, claim):
    page = (PROOFS.parent / "docs/proofs.md").read_text(encoding="utf-8")
    command = re.search(r"^camel-deep (verify .*)\nlean team.lean$", page, re.MULTILINE)[1]
    (tmp_path / "policy.toml").write_text(POLICY.format(delegates=delegates))
    done = subprocess.run(
        [sys.executable, "-m", "camel_deep", *command.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert Policy.load(tmp_path / "policy.toml").digest in (tmp_path / "team.lean").read_text("utf-8")
    checked = tool("lean", "team.lean", cwd=tmp_path)
    assert checked.returncode == 0 and checked.stdout.startswith(f"'{claim}'")
    assert f"`{checked.stdout.strip()}`" in page
