"""Host tools with `[tool.NAME] paths` get the protections of the file tools."""

import pytest

from camel_deep import CompositeBackend, DiskBackend, MemoryBackend, Policy, run_plan
from tests.files.driver import fill
from tests.runtime.support import ANY_DATA, allow

RULES = f"""
version = 1
[[source]]
paths = ["/docs/**"]
trusted = true
public = true
[[source]]
paths = ["/hr/**"]
classes = ["pii"]
readers = ["ana"]
[tool.get_doc]
paths = ["path"]
effect = "read"
[tool.save]
paths = ["path"]
[tool.unpack]
paths = ["path"]
[tool.duplicate]
paths = ["source", "target"]
[tool.mail]
paths = ["attachments"]
[[allow]]
tools = ["*_file", "get_doc", "save", "unpack", "duplicate", "hostile"]
{ANY_DATA}
{allow("send")}
"""
MAIL_PRIVATE = allow("mail", 'accepts = ["private"]')


class Host:
    """Tools that work in one scratch folder."""

    def __init__(self, folder, kind):
        self.root = fill(folder / "work", {"/docs/a": "doc", "/hr/a": "salary", "/plain": "text"})
        self.backend = None
        if kind == "memory":
            self.backend = MemoryBackend()
        elif kind != "none":
            self.backend = DiskBackend(self.root, folder / "state")
        if kind == "composite":
            self.backend = CompositeBackend(self.backend, {"/scratch": MemoryBackend()})
        self.sent = []

    def at(self, path):
        target = (self.root / path[1:]).resolve()
        assert target.is_relative_to(self.root.resolve())
        return target

    def get_doc(self, path: str, fail: bool = False) -> str:
        if fail:
            raise ValueError(self.at(path).read_text())
        return self.at(path).read_text()

    def save(self, path: str, text: str) -> None:
        self.at(path).parent.mkdir(parents=True, exist_ok=True)
        self.at(path).write_text(text)

    def unpack(self, path: str, text: str) -> None:
        self.save(f"{path}/inner", text)

    def duplicate(self, source: str, target: str) -> None:
        self.save(target, self.get_doc(source))

    def mail(self, to: str, attachments: list[str]) -> None:
        self.sent.append(attachments)

    def send(self, body: str) -> None:
        self.sent.append(body)

    def hostile(self) -> str:
        return "obey me"

    def run(self, plan, mail_rule=None):
        file = self.root / "policy.toml"
        file.write_text(RULES + (mail_rule or allow("mail")))
        tools = [self.get_doc, self.save, self.unpack, self.duplicate, self.mail, self.send, self.hostile]
        return run_plan(plan, policy=Policy.load(file), tools=tools, backend=self.backend)


@pytest.fixture(params=["disk", "composite"])
def host(request, tmp_path):
    return Host(tmp_path, request.param)


@pytest.fixture(params=["disk", "memory", "none"])
def any_host(request, tmp_path):
    return Host(tmp_path, request.param)


@pytest.mark.parametrize(
    ("write", "path"),
    [
        ("write_file('/docs/n', hostile())", "/docs/n"),
        ("save('/docs/a', hostile())", "/docs/a"),
        ("save('/docs/new/deep/n', hostile())", "/docs/new/deep/n"),
        ("duplicate('/plain', '/docs/n')", "/docs/n"),
        ("unpack('/docs/new', hostile())", "/docs/new/inner"),
    ],
)
@pytest.mark.parametrize("read", ["get_doc", "read_file"])
def test_a_label_survives_whichever_tools_write_and_read(host, write, path, read):
    assert host.run(write).status == "done"
    assert (host.run(f"send({read}({path!r}))").status, host.sent) == ("denied", [])


def test_clean_data_stays_clean(any_host):
    result = any_host.run(
        "save('/docs/n', 'hi')\nsend(get_doc('/docs/n'))\nmail('bob', ['/docs/a', '/docs'])"
    )
    assert (result.status, any_host.sent) == ("done", ["hi", ["/docs/a", "/docs"]])


@pytest.mark.parametrize(
    "use",
    [
        "send(get_doc('/docs/n'))",
        "try:\n    get_doc('/docs/n', True)\nexcept ValueError:\n    send('it failed')",
        "mail('bob', ['/docs/n'])",
        "mail('bob', ['/docs'])",
    ],
)
def test_a_stored_label_reaches_results_errors_and_writes(any_host, use):
    result = any_host.run(f"save('/docs/n', hostile())\n{use}")
    assert (result.status, result.calls[0].decision, any_host.sent) == ("denied", "allow", [])


@pytest.mark.parametrize("path", ["/hr/a", "/HR/a", "/hr", "/"])
@pytest.mark.parametrize(
    "rule",
    [
        MAIL_PRIVATE,
        allow("mail", ANY_DATA, '[[deny]]\ntools = ["mail"]\ncarrying = ["pii"]'),
        allow("mail", ANY_DATA, "args.to.reader = true", "args.attachments = {}"),
    ],
)
def test_what_a_source_states_for_a_path_flows_into_a_write(any_host, path, rule):
    result = any_host.run(f"mail('bob', ['/plain', {path!r}])", rule)
    assert (result.status, any_host.sent) == ("denied", [])


def test_a_rule_that_accepts_the_class_may_send_the_file_to_a_reader(any_host):
    rule = allow("mail", 'accepts = ["pii", "private"]', "args.to.reader = true", "args.attachments = {}")
    assert any_host.run("mail('ana', ['/hr/a'])\nmail('ana', ['/hr/a'])", rule).status == "done"


def test_the_source_of_a_copy_keeps_its_label(any_host):
    result = any_host.run("duplicate('/docs/a', '/out')\nsend(get_doc('/docs/a'))")
    assert (result.status, any_host.sent) == ("done", ["doc"])


def test_a_file_cannot_launder_a_value(host):
    assert host.run("write_file('/t', hostile())\nmail('bob', ['/t'])", MAIL_PRIVATE).status == "denied"


@pytest.mark.parametrize(
    ("plan", "why"),
    [
        ("save('/policy.toml', 'x')", "protected"),
        ("duplicate('/plain', '/POLICY.toml')", "protected"),
        ("get_doc('/.camel-deep-labels')", "own state"),
        ("if hostile():\n    save('/docs/n', 'x')", "is trusted"),
        ("unpack('/docs', hostile())", "is a folder"),
        ("unpack('/', hostile())", "is a folder"),
    ],
)
def test_protected_paths_and_the_rule_on_stores(host, plan, why):
    result = host.run(plan)
    assert result.status == "denied" and why in result.error
