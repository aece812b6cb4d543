"""The proofs build, rest on nothing extra, and are the ones that the docs name."""

import re

from tests.proofs.lean import PROOFS, tool

CHEATS = """
theorem CamelDeep.unfinished : False := sorry
axiom CamelDeep.wish : False
theorem CamelDeep.wished : 1 = 2 := CamelDeep.wish.elim
theorem CamelDeep.compiled : 2 + 2 = 4 := by native_decide
theorem CamelDeep.honest : 2 + 2 = 4 := by decide
#eval audit
"""


def audit(built, more=""):
    source = (built / "Audit.lean").read_text(encoding="utf-8") + more
    done = tool("lake", "env", "lean", "--stdin", cwd=built, stdin=source)
    return done, set(re.findall(r"proved CamelDeep\.(\S+)", done.stdout))


def test_each_documented_theorem_is_proved_from_the_standard_axioms(built):
    done, proved = audit(built)
    assert done.returncode == 0, done.stdout + done.stderr
    page = (PROOFS.parent / "docs/proofs.md").read_text(encoding="utf-8")
    section = page.partition("## What is proved")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    documented = {name for cell in cells for name in re.findall(r"`(.*?)`", cell)}
    assert {"default_deny", "closure_complete", "sink_noninterference"} <= documented <= proved


def test_the_audit_catches_sorry_an_axiom_and_native_decide(built):
    done, proved = audit(built, CHEATS)
    assert done.returncode != 0
    assert {"unfinished", "wished", "compiled"} <= set(re.findall(r"CamelDeep\.(\S+) rests on", done.stdout))
    assert "honest" in proved


def test_every_file_is_built_and_none_switches_the_kernel_off():
    modules = sorted((PROOFS / "CamelDeep").rglob("*.lean"))
    assert (PROOFS / "CamelDeep.lean").read_text() == "".join(f"import CamelDeep.{m.stem}\n" for m in modules)
    # The last four would also let the tests run other code than the theorems are about.
    banned = r"\b(sorry|axiom|native_decide|set_option|unsafe|partial|implemented_by|extern)\b"
    for module in modules:
        code = re.sub(r"/-.*?-/", "", module.read_text(encoding="utf-8"), flags=re.DOTALL)
        assert not re.findall(banned, code), module.name
        assert all(name.startswith("CamelDeep.") for name in re.findall(r"\bimport (\S+)", code))
