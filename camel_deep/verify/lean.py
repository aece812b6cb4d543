"""Writes a team's verdict as one Lean file, which `lean FILE` checks with nothing else installed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.resources import files
from urllib.parse import quote

from camel_deep.policy.team import Implication

_FORMAT = 1

_HEADER = """\
-- camel-deep certificate, format {format}. Check it with Lean 4: lean FILE
-- Policy SHA-256: {digest}
-- Claim: {claim}.
-- Lean checks the claim about the team at the end of this file. It takes on trust that this team
-- is the policy's. Names are percent-encoded, and appear only in comments.
"""


def certificate(
    *,
    capabilities: Mapping[str, Collection[str]],
    implies: Sequence[Implication],
    forbid: Sequence[str],
    derivation: Sequence[Implication],
    digest: str,
) -> str:
    """Return a proof that the team is safe, or that it is not, whichever `derivation` shows.

    `derivation` is every implication that fires, in order. It is only a hint: with a wrong one Lean
    refuses the file, or the claim is true anyway.
    """
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError("digest must be a SHA-256 in lower-case hexadecimal, as Policy.digest is")
    granted = {name for own in capabilities.values() for name in own}
    mentioned = {name for rule in implies for name in (*rule.when, rule.gives)}
    numbers = {name: number for number, name in enumerate(sorted(granted.union(mentioned, forbid)))}
    closure = granted.union(rule.gives for rule in derivation) & numbers.keys()

    if closure.isdisjoint(forbid):
        claim, theorem = "nothing forbidden follows from the team's capabilities", "team_is_safe"
        fence = sum(1 << numbers[name] for name in closure)
        proof = f"team.Safe :=\n  team.safe_of_fence (Nat.testBit {fence:#x}) (by decide +kernel)"
    else:
        claim, theorem = "the team is UNSAFE, since a forbidden capability follows", "team_is_unsafe"
        proof = "team.Unsafe :=\n  team.unsafe_of_breach (by decide +kernel)"
        # The check makes one pass, so the rules that fire go first, in the order that they do.
        turn = {rule: index for index, rule in enumerate(dict.fromkeys(derivation))}
        implies = sorted(implies, key=lambda rule: turn.get(rule, len(turn)))

    def listed(names: Iterable[str]) -> str:
        return str(sorted(numbers[name] for name in names))

    def said(rule: Implication) -> str:
        return f"{' + '.join(map(_inert, rule.when))} gives {_inert(rule.gives)}"

    # Only the union counts, and Lean would take minutes to read fifty copies of a long list.
    agents, shown = [], set[str]()
    for agent, own in capabilities.items():
        shared = len(shown.intersection(own))
        note = f", which also holds {shared} of those above" if shared else ""
        agents.append((listed(set(own) - shown), f"agent {_inert(agent)}{note}"))
        shown.update(own)
    rules = [(f".mk {listed(rule.when)} {numbers[rule.gives]}", said(rule)) for rule in implies]
    lines = [
        _HEADER.format(format=_FORMAT, digest=digest, claim=claim),
        files(__package__).joinpath("Team.lean").read_text(encoding="utf-8"),
        "open CamelDeep\nset_option maxRecDepth 100000\nset_option maxHeartbeats 0\n",
        *(f"-- capability {number} is {_inert(name)}" for name, number in numbers.items()),
        f'\ndef policyDigest := "{digest}"\n',
        _definition("agents", "List Capability", agents),
        _definition("rules", "Implication", rules),
        _definition("forbid", "Capability", [(str(numbers[n]), f"no {_inert(n)}") for n in forbid]),
        "noncomputable def team : Team := { agents, rules, forbid }\n",
        f"theorem {theorem} : {proof}\n",
        f"#print axioms {theorem}\n",
    ]
    return "\n".join(lines)


def _definition(name: str, element: str, rows: list[tuple[str, str]]) -> str:
    # Only the kernel reads these, so "noncomputable" saves compiling them.
    body = "".join(f"  {term}, -- {comment}\n" for term, comment in rows)
    return f"noncomputable def {name} : List ({element}) := [\n{body}]\n"


def _inert(name: str) -> str:
    """Leave only letters, digits and `_.-~:*%`, so that no name can end its comment or pose as two."""
    return quote(name, safe=":*", errors="surrogatepass")
