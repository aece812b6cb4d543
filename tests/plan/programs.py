"""A Hypothesis strategy for whole plans, with mutation, aliases, functions, iterators and exceptions.

A program is grown from a grammar, by choices that Hypothesis draws and can shrink. In a rule, `<kind>`
stands for anything of that kind. Most rules keep to their types, so that programs run for a while.
"""

# The rules are a table, and read best in long lines.
# ruff: noqa: E501

import re

from hypothesis import strategies as st

PRELUDE = """\
i, j, a, b, v = 0, 1, "a", "yes", None
xs, ys, zs = [0, 1], [2], []
d, e = {"a": 1, "b": 2}, {}
s, t = secret(), other()
"""

# A line of the prelude is only there when the program uses its name.
OPTIONAL = {
    "rows": "rows = [[1], [2, 3], xs]",
    "table": 'table = {"a": [1], "b": ys}',
    "seen": "seen = {1}",
    "it": "it = iter([3, 1, 2, 0, 5])",
    "jt": "jt = (n + 1 for n in xs)",
    "view": "view = d.values()",
    "groups": "from collections import defaultdict\ngroups = defaultdict(list)",
    "tally": "from collections import Counter\ntally = Counter()",
    "queue": "from collections import deque\nqueue = deque([1, 2], 3)",
    "buffer": "import io\nbuffer = io.StringIO()",
    "rec": "class Rec(BaseModel):\n    n: int\n    tags: list\nrec = Rec(n=1, tags=[4])",
    "fn": "fn = lambda n: n",
    "push": "push = zs.append",
    "bump": "def counter():\n    c = 0\n    def up(n):\n        nonlocal c\n        c += n\n        return c\n"
    "    return up\nbump = counter()",
    "add": "def add(target, n):\n    target.append(n)\n    return n",
    "fresh": "def fresh():\n    return []",
    "twin": "twin, mate = [[n] for n in (1, 2)]",
    "trim": "def trim(target, n):\n    if len(target) > n:\n        target.pop()\n    return n",
    "itertools": "import itertools",
    "copy": "import copy",
    "json": "import json",
    "re": "import re",
}
SHOWN = {
    **{name: name for name in ("i", "j", "a", "b", "xs", "ys", "zs", "d", "e", "rows", "table", "seen")},
    **{name: f"len({name})" for name in ("xs ", "ys ", "zs ", "d ", "e ")},
    "v": "v",
    "twin": "twin",
    "twin ": "mate",
    "d  ": 'd.get("a")',
    "d   ": 'd.get("c")',
    "rows ": "rows[0] if rows else 0",
    "table ": 'table.get("a")',
    "view": "list(view)",
    "groups": "dict(groups)",
    "groups ": "len(groups)",
    "tally": "dict(tally)",
    "queue": "list(queue)",
    "buffer": "buffer.getvalue()",
    "rec": "rec.n",
    "rec ": "rec.tags",
    "bump": "bump(0)",
    "it": "next(it, -1)",
    "jt": "next(jt, -1)",
    "fn": "fn(1)",
}

# The first rule of each kind ends the growth.
RULES = {
    kind: [rule.strip().replace("\\n", "\n") for rule in rules.split("¦")]
    for kind, rules in {
        "ivar": "i ¦ j",
        "svar": "a ¦ b",
        "lvar": "xs ¦ ys ¦ zs",
        "dvar": "d ¦ e",
        "small": "0 ¦ 1 ¦ 2 ¦ -1",
        "key": '"a" ¦ "b" ¦ "c" ¦ "a" ¦ <svar> ¦ s ¦ ("a" if <cond> else "b")',
        "index": "0 ¦ -1 ¦ 0 ¦ len(s) - 3 ¦ <int> % 2 - 1",
        "cond": """s == "yes" ¦ s == "yes" ¦ s != "yes" ¦ t == "x" ¦ len(s) > 2 ¦ "y" in s ¦ <int> < <int> ¦ <int> == <int>
            ¦ <list> ¦ not <lvar> ¦ (<cond> and <cond>) ¦ (<cond> or <cond>) ¦ <int> in <iterable> ¦ <key> in <dict>
            ¦ (<int> < <int> <= <int>) ¦ any(n > <int> for n in <iterable>) ¦ all(map(<fn>, <iterable>)) ¦ v is None
            ¦ <list> == <list> ¦ <int> in seen ¦ <str> == <str> ¦ isinstance(<any>, int) ¦ <lvar> is <list> ¦ <ivar>""",
        "int": """1 ¦ <small> ¦ <ivar> ¦ <ivar> ¦ <ivar> ¦ len(s) ¦ len(t) ¦ len(<list>) ¦ len(<dict>) ¦ (<int> + <int>) ¦ (<int> % 3)
            ¦ (6 // <int>) ¦ <list>[<index>] ¦ <dict>[<key>] ¦ <dict>.get(<key>, <int>) ¦ (<int> if <cond> else <int>)
            ¦ (<int> or <int>) ¦ (<int> and <int>) ¦ sum(<iterable>) ¦ max(<iterable>, default=0) ¦ min(<int>, <int>)
            ¦ max([0, 1], key=<fn>) ¦ next(<iterator>, 0) ¦ next(<iterator>) ¦ <list>.pop() ¦ <dict>.pop(<key>, 0)
            ¦ <dict>.setdefault(<key>, <int>) ¦ <fn>(<int>) ¦ <call> ¦ <call> ¦ rec.n ¦ tally[<key>] ¦ add(<list>, <int>)
            ¦ <list>.count(<int>) ¦ <list>.index(<int>) ¦ int(<str>) ¦ <pair>[<index>] ¦ max(0, *<iterable>) ¦ -<int>
            ¦ len(groups[<key>]) ¦ queue.popleft() ¦ int(bool(<cond>)) ¦ <walrus> ¦ len(<set>) ¦ echo(<int>)""",
        "str": """"a" ¦ "7" ¦ <svar> ¦ <svar> ¦ s ¦ t ¦ (<str> + <str>)[:4] ¦ str(<int>) ¦ f"{<ivar>}{<svar>}"[:5] ¦ <str>.upper()
            ¦ (<str> if <cond> else <str>) ¦ "%d" % (<int>,) ¦ "{}".format(<list>)[:6] ¦ "".join(map(str, <iterable>))
            ¦ next(iter(<dict>), "a") ¦ json.dumps(<dict>) ¦ re.sub("[ae]", lambda m: str(<int>), <str>) ¦ {"yes": "7"}.get(s, "a")""",
        "list": """xs ¦ <lvar> ¦ <lvar> ¦ <lvar> ¦ <lvar> ¦ <lvar> ¦ [] ¦ [<int>] ¦ [<int>, <int>] ¦ (<list> if <cond> else <list>) ¦ rows[<index>]
            ¦ table[<key>] ¦ table.get(<key>, <list>) ¦ table.setdefault(<key>, <list>) ¦ groups[<key>] ¦ rec.tags ¦ twin ¦ (<list> or <list>)
            ¦ list(<iterable>) ¦ sorted(<iterable>) ¦ sorted(<iterable>, key=<fn>) ¦ <list>[:<int>] ¦ (<list> + <list>) ¦ <list>.copy()
            ¦ [<item> for n in <iterable>] ¦ [<item> for n in <iterable> if <test>] ¦ [n for row in <nest> for n in row] ¦ fresh()
            ¦ [*<iterable>, <int>] ¦ max(<nest>, key=len) ¦ next(iter(<nest>), []) ¦ copy.deepcopy(<nest>)[0] ¦ <nest>[<index>]
            ¦ sorted(<set>) ¦ (lambda *rest: rest[-1])(<list>, *<nest>) ¦ (lambda **named: named["k"])(k=<list>) ¦ echo(<list>)
            ¦ sum(<nest>, []) ¦ dict(zip("ab", <nest>))["a"] ¦ list(enumerate(<nest>))[0][1] ¦ ([0] * <index>) ¦ (<list>, <list>)[<index>]""",
        "nest": """rows ¦ rows ¦ [<list>, <list>] ¦ list(table.values()) ¦ sorted(<nest>, key=len) ¦ [row for row in <nest> if <cond>]
            ¦ <nest>[::-1] ¦ copy.copy(<nest>) ¦ list(map(list, <nest>)) ¦ list(groups.values()) ¦ list(filter(None, <nest>))""",
        "dict": """d ¦ <dvar> ¦ <dvar> ¦ <dvar> ¦ {<key>: <int>, "b": <int>} ¦ (<dict> if <cond> else <dict>) ¦ dict(<dict>) ¦ <dict>.copy()
            ¦ {**<dict>, "c": <int>} ¦ (<dict> | <dict>) ¦ {k: <int> for k in <dict> if <cond>} ¦ dict(zip("abc", <iterable>))""",
        "set": "seen ¦ seen ¦ {<int>, <int>} ¦ set(<iterable>) ¦ (<set> & <set>) ¦ (<set> | <set>) ¦ (<set> - <set>)",
        "pair": "(1, 2) ¦ (<int>, <int>) ¦ divmod(<int>, 2) ¦ tuple(<iterable>)[:2] ¦ (<pair> if <cond> else <pair>)",
        "iterator": """it ¦ it ¦ jt ¦ iter(<iterable>) ¦ (<item> for n in <iterable>) ¦ (n for n in <iterable> if <test>)
            ¦ map(<fn>, <iterable>) ¦ filter(<fn>, <iterable>) ¦ (<iterator> if <cond> else <iterator>) ¦ reversed(<list>)
            ¦ (p + q for p, q in zip(<iterable>, <iterable>)) ¦ (p for p, q in enumerate(<iterable>))
            ¦ itertools.chain(<iterable>, <iterable>) ¦ itertools.islice(<iterable>, abs(<int>)) ¦ itertools.takewhile(<fn>, <iterable>)
            ¦ itertools.accumulate(<iterable>) ¦ (k for k, g in itertools.groupby(<iterable>, <fn>)) ¦ [<iterator>][0]
            ¦ itertools.chain.from_iterable(<nest>)""",
        "iterable": """[1, 2] ¦ <list> ¦ <list> ¦ <list> ¦ <iterator> ¦ <iterator> ¦ range(<int> % 4) ¦ range(len(s) - 2) ¦ view
            ¦ <dict>.values() ¦ <pair> ¦ queue ¦ (<iterable> if <cond> else <iterable>)""",
        "item": "n ¦ n ¦ (n + <int>) ¦ <int> ¦ <fn>(n) ¦ (sink(n) or n)",
        "test": "n ¦ n > <int> ¦ <cond> ¦ n == len(s) - 2 ¦ <fn>(n)",
        "fn": """abs ¦ fn ¦ fn ¦ bump ¦ (lambda n: <item>) ¦ (lambda n: <test>) ¦ (<fn> if <cond> else <fn>) ¦ (lambda n: push(n) or n)
            ¦ (lambda n, kept=<list>: add(kept, n)) ¦ [<fn>, <fn>][<index>] ¦ [lambda m: n for n in [0, *<iterable>]][0]""",
        "any": "0 ¦ <int> ¦ <str> ¦ <list> ¦ <dict> ¦ <pair> ¦ None ¦ v",
        "error": "ValueError ¦ KeyError ¦ ValueError(<int>) ¦ (ValueError if <cond> else KeyError)",
        "caught": """Exception ¦ Exception ¦ Exception ¦ ValueError ¦ (KeyError, IndexError) ¦ ArithmeticError
            ¦ (ValueError if <cond> else LookupError)""",
        "simple": """pass ¦ sink(<any>) ¦ sink(<int>) ¦ sink(0) ¦ sink(*<iterable>) ¦ <ivar> = <int> ¦ <ivar> = <int> ¦ <ivar> = <small> ¦ <ivar> += <int>
            ¦ <svar> = <str> ¦ v = <any> ¦ <lvar> = <list> ¦ <lvar> = <list> ¦ <dvar> = <dict> ¦ <lvar> += <iterable> ¦ i, j = <pair>
            ¦ xs, ys = ys, xs ¦ i, *zs = <iterable> ¦ <list>.append(<int>) ¦ <list>.append(<int>) ¦ <lvar>.append(1) ¦ <list>.extend(<iterable>)
            ¦ <list>.insert(<int>, <int>) ¦ <list>.remove(<int>) ¦ <list>.clear() ¦ <list>.reverse() ¦ <list>.sort(key=<fn>)
            ¦ <list>[<index>] = <int> ¦ <list>[<index>] += 1 ¦ <list>[:1] = <iterable> ¦ del <list>[<index>] ¦ <dict>[<key>] = <int>
            ¦ <dvar>["a"] = <int> ¦ <dvar>["c"] = <int> ¦ <dvar>["a"] += 1 ¦ del <dict>[<key>] ¦ <dict>.update(<dict>) ¦ <dict>.popitem()
            ¦ <dvar> |= <dict> ¦ rows.append(<list>) ¦ rows[<index>] = <list> ¦ table[<key>] = <list> ¦ rows[<index>] += [<int>]
            ¦ seen.add(<int>) ¦ seen.discard(<int>) ¦ seen |= <set> ¦ seen.intersection_update(<list>) ¦ it = <iterator> ¦ jt = <iterator>
            ¦ next(<iterator>, 0) ¦ fn = <fn> ¦ push = <list>.append ¦ push(<int>) ¦ view = <dict>.values() ¦ rec.n = <int> ¦ rec.tags = <list>
            ¦ rec = Rec(n=<int>, tags=<list>) ¦ groups[<key>] ¦ tally[<key>] += 1 ¦ tally.update([<key>]) ¦ queue.append(<int>)
            ¦ buffer.write(<str>) ¦ <cond> and <list>.append(1) ¦ <cond> or sink(2) ¦ <int> ¦ <call> ¦ print(<any>) ¦ <lvar> *= <small>
            ¦ list(map(<list>.append, [1] * len(<list>))) ¦ (<list>.append if <cond> else push)(1) ¦ v = <int> + v ¦ add(<lvar>, 1)
            ¦ add(twin, <int>) ¦ trim(twin, <int>) ¦ trim(<list>, <int>) ¦ twin.append(*[<int>]) ¦ (add if <cond> else trim)(<lvar>, 0)
            ¦ <list>[slice(0, 1)] = <iterable> ¦ rec = Rec(n=1, tags=list(<iterable>))""",
        "risky": """<simple> ¦ raise <error> ¦ assert <cond> ¦ assert <cond>, <int> ¦ {"yes": 1}[s] ¦ int(<str>) ¦ w = <int> ¦ j = w
            ¦ del w ¦ 1 // (len(s) - 2) ¦ i, j = <iterable> ¦ <any> + 1 ¦ (<int> if <cond> else None).real ¦ check(<int>)""",
    }.items()
}
FORMS = ("simple",) * 7 + ("if",) * 5 + ("for", "for", "while", "try", "try", "jump", "jump", "def")
SHARED = "i, j, a, b, v, w, xs, ys, zs, d, e, it, jt, fn, push, view, rec, seen"


class Grower:
    def __init__(self, choices):
        self.choices = iter(choices)
        self.functions = []
        self.loops = 0
        self.nested = 0

    def pick(self, options):
        return options[next(self.choices, 0) % len(options)]

    def grow(self, kind, depth):
        if kind == "call":
            if not self.functions:
                return "1"
            return (
                f"{self.pick(self.functions)}({self.grow('int', depth - 1)}, {self.grow('list', depth - 1)})"
            )
        if kind == "walrus":
            return f"({self.grow('ivar', 1)} := {self.grow('int', depth - 1)})"
        rules = RULES[kind]
        if depth <= 0:
            rules = [rule for rule in rules if not re.search("<(?!.var|small)[a-z]+>", rule)]
        return re.sub("<([a-z]+)>", lambda slot: self.grow(slot[1], depth - 1), self.pick(rules))

    def piece(self, kind):
        return self.grow(kind, self.pick((1, 1, 2, 2, 3)))

    def block(self, depth, jumps, risky=False):
        lines = []
        self.nested += 1
        for _ in range(self.pick((1, 1, 2))):
            lines += self.statement(depth - 1, jumps, risky)
        self.nested -= 1
        return ["    " + line for line in lines]

    def statement(self, depth, jumps, risky):
        form = self.pick(FORMS) if depth > 0 else self.pick(("simple", "simple", "simple", "jump"))
        if form == "jump" and jumps:
            jump = self.pick(jumps)
            jump += f" {self.piece('int')}" if jump == "return" else ""
            return self.pick(([f"if {self.piece('cond')}:", f"    {jump}"], [jump])[: 1 + (depth < 1)])
        if form in ("simple", "jump"):
            return [self.piece(self.pick(("simple", "risky")) if risky else "simple")]
        return getattr(self, f"_{form}")(depth, jumps, risky)

    def _else(self, depth, jumps, risky):
        return ["else:", *self.block(depth, jumps, risky)] if self.pick((0, 0, 1)) else []

    def _if(self, depth, jumps, risky):
        return [
            f"if {self.piece('cond')}:",
            *self.block(depth, jumps, risky),
            *self._else(depth, jumps, risky),
        ]

    def _for(self, depth, jumps, risky):
        target, kind = self.pick(
            (("<ivar>", "iterable"), ("<ivar>", "iterable"), ("<lvar>", "nest"), ("<svar>", "dict"))
        )
        head = f"for {self.grow(target[1:-1], 1)} in {self.piece(kind)}:"
        return [
            head,
            *self.block(depth, (*jumps, "break", "continue"), risky),
            *self._else(depth, jumps, risky),
        ]

    def _while(self, depth, jumps, risky):
        self.loops += 1
        name = f"round{self.loops}"
        head = [f"{name} = 0", f"while {name} < 2 and {self.piece('cond')}:", f"    {name} += 1"]
        return [
            *head,
            *self.block(depth, (*jumps, "break", "continue"), risky),
            *self._else(depth, jumps, risky),
        ]

    def _try(self, depth, jumps, risky):
        lines = ["try:", *self.block(depth, jumps, risky=True)]
        ending = self.pick(("except", "except", "as", "both", "finally"))
        if ending != "finally":
            lines.append(f"except {self.piece('caught')}{' as error' if ending == 'as' else ''}:")
            lines += ["    v = type(error).__name__"] * (ending == "as") + self.block(depth, jumps, risky)
            lines += self.pick(([], [], [], [f"    if {self.piece('cond')}:", "        raise"]))
            lines += self._else(depth, jumps, risky)
        return lines + (
            ["finally:", *self.block(depth, jumps, risky)] if ending in ("both", "finally") else []
        )

    def _def(self, depth, jumps, risky):
        if self.nested:
            return self._if(depth, jumps, risky)
        name = f"f{len(self.functions)}"
        # Half the functions work on their own copies of some names, so that frames matter too.
        own = self.pick((False, True))
        shared = SHARED.replace("i, j, ", "").replace("xs, ys, ", "") if own else SHARED
        head = [f"def {name}({'i, xs' if own else 'first, second'}):", f"    global {shared}"]
        head += ["    j, ys = 1, [5]"] if own else ["    second.append(first)"] * self.pick((0, 1))
        body = self.block(depth, ("return",), self.pick((False, False, True)))
        self.functions.append(name)
        return [*head, *body, f"    return {self.piece('int')}"]


def build(choices):
    grower = Grower(choices)
    lines = []
    for _ in range(grower.pick((1, 2, 2, 3, 3, 4))):
        statement = grower.statement(grower.pick((1, 2, 2, 3)), (), False)
        # Most errors are swallowed, so that the end of the program shows what they left behind.
        if not statement[0].startswith("def") and grower.pick((0, 0, 0, 1)):
            statement = ["try:", *(f"    {line}" for line in statement), "except Exception:", "    pass"]
        lines += statement
    body = "\n".join(lines)
    used = set(re.findall(r"\w+", re.sub(r"global .*", "", body).replace("Rec(", "rec(")))
    setup = [line for name, line in OPTIONAL.items() if name in used]
    setup += ["if i:\n    w = 0"] * ("w" in used)
    shown = [f"sink({shown})" for name, shown in SHOWN.items() if name.strip() in used]
    return PRELUDE + "\n".join([*setup, body, *shown]) + "\n"


def is_python(program):
    """A walrus cannot stand everywhere that the grammar can put it."""
    try:
        compile(program, "<plan>", "exec")
    except SyntaxError:
        return False
    return True


programs = st.binary(min_size=250, max_size=250).map(build).filter(is_python)
