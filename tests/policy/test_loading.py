import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from camel_deep.limits import Limits
from camel_deep.policy import REQUIRED, Policy, PolicyError, ToolFacts
from camel_deep.policy.presets import preset_text
from tests.policy.calls import READ, SEND, WRITE, policy

seeded = settings(derandomize=True, deadline=None, max_examples=400, database=None)
ALLOW = '[[allow]]\nname = "a"\ntools = ["send"]\n'


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("[[alow]]", 2, 'did you mean "allow"?'),
        (
            ALLOW + 'acepts = ["x"]',
            5,
            'in [[allow]] "a": unknown key "acepts"\nhelp: did you mean "accepts"?',
        ),
        (ALLOW + "args.to = { maxx = 1 }", 5, 'args.to: unknown key "maxx"'),
        (ALLOW + "[allow.args.to]\nmax = true", 6, "finite number"),
        (ALLOW + "args.to.max = nan", 5, "finite number"),
        (ALLOW + "args.to = { min = 2, max = 1 }", 5, "min is above max"),
        (ALLOW + 'args.to = "x"', 5, "must be a table"),
        (ALLOW + 'args.to.domains = ["@example.com"]', 5, "write only the host"),
        (ALLOW + 'trust = "untrusted"', 5, '"trusted" or "chosen" or "any"'),
        (ALLOW + "max_calls = true", 5, "whole number"),
        (ALLOW + 'accepts = ["!private"]', 5, '["*", "!private"]'),
        (ALLOW + 'accepts = ["*", "!privat"]', 5, 'did you mean "private"?'),
        (ALLOW + 'classes = ["x"]', 5, "top of the file"),
        (ALLOW + ALLOW, 6, "another rule has this name"),
        ("[[allow]]", 2, "must name its tools"),
        ("[allow]", 2, "double brackets"),
        ('[[allow]]\ntools = "send"', 3, 'write tools = ["send"]'),
        ("[[deny]]\ntools = []", 3, "would match nothing"),
        ('[[deny]]\ntrust = "any"', 3, "a deny cannot have"),
        ("[[deny]]\nargs.to.reader = true", 3, "cannot have"),
        ('[[deny]]\ncarrying = ["pii"]', 3, "nothing declares"),
        ('[[deny]]\npaths = ["*.pem"]', 3, '"/**/*.pem"'),
        ('[[deny]]\npaths = ["/keys/"]', 3, '"/keys/**"'),
        ('[[deny]]\npaths = ["/**.pem"]', 3, "stands alone"),
        ('[[deny]]\npaths = ["/*.{pem,key}"]', 3, "alternatives"),
        ('[[deny]]\npaths = ["/a/../b"]', 3, "no //"),
        ('[[deny]]\npaths = ["C:\\Users"]', 3, "paths use /"),
        ('[[deny]]\nhosts = ["https://a.test/"]', 3, "write only the host"),
        ('[[source]]\ntrusted = "false"', 3, "true or false"),
        ('[[source]]\nfields = ["items[0]"]', 3, "not a field"),
        ('[tool.send]\npaths = ["/a/**"]', 3, "not the name of an argument"),
        ("[limits]\nsteps = 0", 3, "from 1"),
        ("[limits]\nseconds = inf", 3, "finite"),
    ],
)
def test_an_error_gives_the_line_and_the_fix(text, line, words):
    with pytest.raises(PolicyError) as caught:
        policy(text)
    assert str(caught.value).startswith(f"policy:{line}: ")
    assert words in str(caught.value)
    assert "\nhelp: " in str(pickle.loads(pickle.dumps(caught.value)))


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "version = 2",
            "version = true",
            "version = 1.0",
            'version = "1"',
            "version = 1\n# \ud800",
            None,
        ),
        *("x = " + "[" * 50_000, "x = " + "{a=" * 50_000, "a." * 200_000 + "a = 1", "#" * 2_000_000),
        *(
            "version = " + "9" * 5000,
            "version = 0x" + "f" * 50_000,
            "version = 1e" + "9" * 30,
            b"\xff\xfe\x00",
        ),
        f"version = 1\n{ALLOW}args.to.max = 1e999999999",
        f"version = 1\n{ALLOW}args.to.one_of = [0x{'f' * 50_000}]",
    ],
    ids=lambda text: ascii(text)[:30],
)
def test_hostile_text_is_a_policy_error(text):
    with pytest.raises(PolicyError) as caught:
        Policy.parse(text)
    assert len(str(caught.value)) < 500


def loads_or_is_refused(text):
    try:
        shown = Policy.parse(text).describe()
    except PolicyError as error:
        shown = str(error)
    assert shown.encode() and "\x1b" not in shown


@seeded
@given(st.binary() | st.text(st.characters()))
def test_any_input_loads_or_is_refused(text):
    loads_or_is_refused(text)


def test_any_value_under_any_key_loads_or_is_refused():
    rule = ["name", "tools", "agents", "paths", "hosts", "effect", "trust", "accepts", "carrying", "always"]
    rule += ["max_calls", "args", "args.x", 'args."*"', 'args.""']
    conditions = [
        "one_of",
        "min",
        "max",
        "max_length",
        "starts_with",
        "domains",
        "has_link",
        "reader",
        "trust",
        "accepts",
    ]
    rule += [f"args.x.{key}" for key in conditions]
    source = ["name", "tools", "paths", "hosts", "fields", "trusted", "classes", "readers", "readers_from"]
    keys = {
        "": [
            "classes",
            "source",
            "tool",
            "tool.x",
            "tool.x.paths",
            "tool.x.effect",
            "allow",
            "limits",
            "answer",
        ],
        "[limits]": ["steps", "seconds"],
        "[answer]": ["accepts"],
        '[[ask]]\ntools = ["a"]': rule,
        "[[deny]]": rule,
        "[[source]]": source,
    }
    atoms = [
        "1",
        "-1",
        "0.0",
        "1e-400",
        "nan",
        "true",
        '""',
        '"!"',
        '"["',
        '"/[z-a]"',
        '"\\u001b"',
        '"args."',
    ]
    atoms += ["{}", "{a = {}}", "[]", "1979-05-27", "07:32:00", '"::"']
    for header, names in keys.items():
        for name in names:
            for value in [*atoms, *(f"[{atom}]" for atom in atoms)]:
                loads_or_is_refused(f"version = 1\n{header}\n{name} = {value}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_is_the_same_policy(encoding, tmp_path):
    text = preset_text("regulated") + "# caf\xe9\n"
    (tmp_path / "p.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    loaded, parsed = Policy.load(tmp_path / "p.toml"), Policy.parse(text)
    assert (loaded._document, loaded.digest) == (parsed._document, parsed.digest)
    assert (loaded.path, parsed.path) == (tmp_path / "p.toml", None)
    assert loaded.digest != policy("").digest


def test_a_file_s_error_names_it(tmp_path):
    (tmp_path / "binary").write_bytes(b"\x89PNG\0\0")
    (tmp_path / "bad").write_text("version = ")
    for path in (tmp_path / "missing", tmp_path, tmp_path / "binary", tmp_path / "bad"):
        with pytest.raises(PolicyError) as caught:
            Policy.load(path)
        assert str(caught.value).startswith(f"{path}:")


def test_limits():
    assert policy("[limits]\nsteps = 5\nseconds = 0.5")._limits == Limits(steps=5, seconds=0.5)


@pytest.mark.parametrize(
    "text",
    [
        ALLOW + "args.too = {}",
        '[[allow]]\ntools = ["*"]\nargs.to = {}',
        '[[deny]]\ntools = ["send", "read_file"]\nargs.to = {}',
        "[[deny]]\nargs.too = {}",
        '[tool.send]\npaths = ["too"]',
        '[[source]]\ntools = ["send"]\nreaders_from = ["args.too"]',
    ],
)
def test_an_argument_that_a_loaded_tool_lacks(text):
    with pytest.raises(PolicyError, match=r"policy:2: .* has no argument"):
        policy(text)._check_tools([SEND, READ])
    policy(text)._check_tools([])


def test_a_deny_for_every_tool_needs_only_one_with_the_argument():
    policy("[[deny]]\nargs.to = {}")._check_tools([SEND, READ])
    with pytest.raises(PolicyError):
        policy("[[deny]]\nargs.to = {}")._check_tools([READ])


def test_a_tool_table_only_adds():
    rules = policy('[tool.get]\nhosts = ["url"]\neffect = "read"\n[tool.write_file]\npaths = []')
    described = rules._describe_tool(ToolFacts("get", {"url": REQUIRED}))
    assert (described.effect, described.hosts) == ("read", ("url",))
    assert rules._describe_tool(WRITE) == WRITE
    with pytest.raises(PolicyError, match="comes described"):
        policy('[tool.write_file]\neffect = "read"')._describe_tool(WRITE)
