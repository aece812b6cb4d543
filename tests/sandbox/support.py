import json
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from camel_deep import DiskBackend, Policy, run_plan
from camel_deep.tools.shell import CommandResult

ALLOW = """
[[allow]]
name = "run"
tools = ["execute", "run_python"]
trust = "any"
accepts = ["*"]
"""
FILES = """
[[allow]]
name = "files"
tools = ["ls", "read_file", "write_file", "delete_file", "secret"]
trust = "any"
accepts = ["*"]

[[source]]
tools = ["secret"]
classes = ["pii"]
"""


def secret() -> str:
    """Give something of class pii."""
    return "S3CRET"


def deny(*paths, more=""):
    return f'[[deny]]\nname = "no-{len(more)}"\npaths = {json.dumps(paths)}\n{more}\n'


def source(path, says):
    return f'[[source]]\npaths = ["{path}"]\n{says}\n'


def running(marker):
    """The processes whose command line holds `marker`."""
    return [p for p in psutil.process_iter(["cmdline"]) if marker in " ".join(p.info["cmdline"] or ())]


@dataclass
class Box:
    """A scratch workspace, and the `[sandbox]` keys that pick a backend."""

    root: Path
    state: Path
    keys: dict = field(default_factory=dict)

    def file(self, name, text="text"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def text(self, rules=ALLOW, mounts=None, **keys):
        lines = [f"{key} = {json.dumps(value)}" for key, value in (self.keys | keys).items()]
        pairs = ", ".join(f'"{path}" = "{mode}"' for path, mode in (mounts or {}).items())
        lines += [f"mounts = {{ {pairs} }}"] if mounts else []
        return "\n".join(["version = 1", rules, FILES, "[sandbox]", *lines])

    def given(self, rules=ALLOW, mounts=None, **keys):
        policy = Policy.parse(self.text(rules, mounts, **keys))
        return {"policy": policy, "backend": DiskBackend(self.root, self.state), "tools": [secret]}

    def plan(self, plan, rules=ALLOW, mounts=None, **keys):
        return run_plan(plan, **self.given(rules, mounts, **keys))

    def execute(self, command, *setup, tool="execute", **keys):
        result = self.plan(f"r = {tool}({command!r})\n[r.stdout, r.stderr, r.exit_code]", *setup, **keys)
        assert result.status == "done", result.error
        return CommandResult(*result.value)

    def python(self, code, *setup, **keys):
        return self.execute(code, *setup, tool="run_python", **keys)

    def succeeding(self, commands, *setup, **keys):
        """Try each shell line in one sandbox, and give those that exit with 0."""
        script = "\n".join(f"({line}) >/dev/null 2>&1 && echo {n}" for n, line in enumerate(commands))
        return [commands[int(n)] for n in self.execute(script + "\ntrue", *setup, **keys).stdout.split()]
