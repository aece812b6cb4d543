"""Calls the file tools under a real policy with labelled arguments. It stands in for the gate."""

from pathlib import Path

from camel_deep.labels import CLEAN, Label, Part, Shaped, Trust, join
from camel_deep.paths import canonical_path
from camel_deep.plan.host import HostError
from camel_deep.policy import Policy, Request
from camel_deep.tools.base import ToolRun
from camel_deep.tools.files import CompositeBackend, DiskBackend, MemoryBackend, file_tools

ALLOW_ALL = '[[allow]]\nname = "all"\ntools = ["*"]\ntrust = "any"\naccepts = ["*"]\n'
TRUST_ALL = '[[source]]\npaths = ["/**"]\ntrusted = true\npublic = true\n'
HOSTILE = Label.make(Trust.UNTRUSTED, ["private"])
PII = Label.make(Trust.UNTRUSTED, ["private", "pii"], ["ana@example.com"])
KINDS = ["memory", "disk", "composite"]


class Denied(Exception):
    def __init__(self, refusal):
        super().__init__(refusal.person)
        self.refusal = refusal


class Files:
    """`files.read_file(...)` gives a plain value, and `files.call("read_file", ...)` a labelled one."""

    def __init__(self, backend, policy="", rules=ALLOW_ALL, protected=()):
        self.backend = backend
        self.policy = (
            policy if isinstance(policy, Policy) else Policy.parse(f"version = 1\n{policy}\n{rules}")
        )
        self.tools = {tool.name: tool for tool in file_tools(backend, protected)}

    def call(self, name, *args, conditions=CLEAN, **keywords):
        tool = self.tools[name]
        bound = tool.signature.bind(*args, **keywords)
        bound.apply_defaults()
        parts = {}
        for key, given in bound.arguments.items():
            value, label = given if isinstance(given, Part) else (given, CLEAN)
            parts[key] = Part(canonical_path(value) if key == "path" else value, join(label, conditions))
        request = Request(tool.facts, parts, conditions, (parts["path"].value,))
        assert self.policy._decide(request, {}).verdict == "allow"
        run = ToolRun({k: p.value for k, p in parts.items()}, parts, conditions, 1, 1, self.policy, request)
        if refusal := tool.precheck(run):
            raise Denied(refusal)
        return tool.run(run)

    def __getattr__(self, name):
        def plain(*args, **keywords):
            try:
                result = self.call(name, *args, **keywords)
            except HostError as failure:
                raise failure.error from None
            return [part.value for part in result.value] if isinstance(result, Shaped) else result.value

        return plain

    def label(self, path):
        return self.call("read_file", path).label

    def raw(self, path):
        with self.backend.open(path) as opened:
            return opened.stream.read()


def make_backend(kind: str, folder: Path, files: dict):
    if kind == "memory":
        return MemoryBackend(files)
    if kind == "disk":
        return DiskBackend(fill(folder / "work", files), folder / "state")
    routed = {path[2:]: data for path, data in files.items() if path.startswith("/d/")}
    rest = {path: data for path, data in files.items() if not path.startswith("/d/")}
    return CompositeBackend(MemoryBackend(rest), {"/d": make_backend("disk", folder, routed)})


def fill(root: Path, files: dict) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    for path, data in files.items():
        target = root / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data.encode() if isinstance(data, str) else data)
    return root


def facts(label: Label):
    return str(label.trust), set(label.classes), label.readers and set(label.readers)


def tree(root: Path) -> list[str]:
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))
