"""Random policies, calls and plans, each as data for the Lean model and as text for camel-deep."""

import json

from camel_deep import Policy
from camel_deep.labels import Label, Trust

TRUST = ["trusted", "chosen", "untrusted"]
NAMES = [0, 1]
"""The classes, and the people."""
TOOLS = [0, 1, 2, 3]
PROBE = 4
"""A tool that admits anything, to which each plan ends by passing its variables."""
VARIABLES = [0, 1, 2, 3]


def some(rng, items, chance=0.5):
    return [item for item in items if rng.random() < chance]


def maybe(rng, value, chance=0.25):
    return value if rng.random() < chance else None


def spelled(prefix, numbers):
    return [f"{prefix}{number}" for number in numbers]


def label(rng, trust=TRUST):
    return {
        "trust": rng.choice(trust),
        "classes": some(rng, NAMES, 0.25),
        "readers": maybe(rng, some(rng, NAMES, 0.7)),
    }


def real_label(data):
    readers = None if data["readers"] is None else spelled("p", data["readers"])
    return Label.make(Trust[data["trust"].upper()], spelled("c", data["classes"]), readers)


def label_data(real):
    def numbers(names):
        return None if names is None else sorted(int(name[1:]) for name in names)

    return {"trust": str(real.trust), "classes": numbers(real.classes), "readers": numbers(real.readers)}


def table(rng, kind):
    grants = kind in ("allow", "ask")
    return {
        "kind": kind,
        "tools": some(rng, TOOLS, 0.7 if grants else 0.3) or [0],
        "trust": rng.choice([*TRUST, "untrusted"]),
        "accepts": some(rng, NAMES, 0.7),
        "carrying": maybe(rng, [rng.choice(NAMES)], 0.6) if kind == "deny" else None,
        "min": maybe(rng, rng.randint(-1, 1)),
        "max": maybe(rng, rng.randint(1, 3)),
        "max_calls": maybe(rng, rng.randint(0, 3)) if grants else None,
    }


def allow(tools, trust="untrusted", max_calls=None):
    return {"kind": "allow", "tools": tools, "trust": trust, "accepts": NAMES, "max_calls": max_calls}


def real_policy(tables, sources=()):
    lines = ["version = 1", f"classes = {json.dumps(spelled('c', NAMES))}"]

    def add(header, **keys):
        lines.append(f"[[{header}]]")
        lines.extend(f"{key} = {json.dumps(value)}" for key, value in keys.items() if value is not None)

    for index, rule in enumerate(tables):
        keys = {"name": f"r{index}", "tools": spelled("t", rule["tools"]), "max_calls": rule["max_calls"]}
        keys |= {"args.n.min": rule.get("min"), "args.n.max": rule.get("max")}
        if rule["kind"] == "always":
            add("ask", always=True, **keys)
        elif rule["kind"] == "deny":
            add("deny", carrying=rule["carrying"] and spelled("c", rule["carrying"]), **keys)
        else:
            trust = rule["trust"].replace("untrusted", "any")
            add(rule["kind"], trust=trust, accepts=spelled("c", rule["accepts"]) or None, **keys)
    for tool, source in enumerate(sources):
        add(
            "source",
            tools=[f"t{tool}"],
            trusted=source["trust"] == "trusted",
            public=True,
            classes=spelled("c", source["classes"]) or None,
            readers=None if source["readers"] is None else spelled("p", source["readers"]),
        )
    return Policy.parse("\n".join(lines))


def expression(rng, depth=2):
    roll = rng.random()
    if depth == 0 or roll < 0.55:
        return ["read", rng.choice(VARIABLES)] if rng.random() < 0.6 else ["literal", rng.randint(0, 2)]
    if roll < 0.8:
        return ["compute", rng.choice("+-<"), expression(rng, depth - 1), expression(rng, depth - 1)]
    return ["choose", *(expression(rng, depth - 1) for _ in range(3))]


def block(rng, depth):
    statements = []
    for _ in range(rng.randint(1, 3)):
        roll, target = rng.random(), rng.choice(VARIABLES)
        if depth == 0 or roll < 0.5:
            call = ["call", target, rng.choice(TOOLS), expression(rng)]
            statements.append(rng.choice([call, ["assign", target, expression(rng)]]))
        elif roll < 0.8:
            otherwise = maybe(rng, block(rng, depth - 1), 0.5) or []
            statements.append(["branch", expression(rng), block(rng, depth - 1), otherwise])
        else:
            # A counter of its own ends the loop. The bound, and its label, can change between rounds.
            counter = len(VARIABLES) + depth
            test = ["compute", "<", ["read", counter], ["compute", "%", expression(rng), ["literal", 3]]]
            step = ["assign", counter, ["compute", "+", ["read", counter], ["literal", 1]]]
            statements += [
                ["assign", counter, ["literal", 0]],
                ["loop", test, [*block(rng, depth - 1), step]],
            ]
    return statements


def plan(rng):
    start = [["assign", x, ["literal", 0]] for x in VARIABLES]
    start += [["call", x, x, ["literal", 1]] for x in VARIABLES[:2]]
    return [*start, *block(rng, 2), *(["call", x, PROBE, ["read", x]] for x in VARIABLES)]


def source_of(node):
    match node:
        case ["literal", n]:
            return str(n)
        case ["read", x]:
            return f"v{x}"
        case ["compute", "<", a, b]:
            return f"(({source_of(a)} < {source_of(b)}) + 0)"
        case ["compute", operator, a, b]:
            return f"({source_of(a)} {operator} {source_of(b)})"
        case ["choose", test, a, b]:
            return f"({source_of(a)} if {source_of(test)} else {source_of(b)})"
        case ["assign", x, value]:
            return f"v{x} = {source_of(value)}"
        case ["call", x, tool, value]:
            return f"v{x} = t{tool}({source_of(value)})"
        case ["branch", test, yes, no]:
            return f"if {source_of(test)}:{_indented(yes)}" + (f"\nelse:{_indented(no)}" if no else "")
        case ["loop", test, body]:
            return f"while {source_of(test)}:{_indented(body)}"
    return "\n".join(map(source_of, node))


def _indented(statements):
    return ("\n" + source_of(statements)).replace("\n", "\n    ")
