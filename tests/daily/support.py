"""A scratch workspace in which plans and tasks run."""

import asyncio
import json
from dataclasses import dataclass, field
from pathlib import Path

from camel_deep import DiskBackend, Policy, run_plan
from camel_deep.audit.entries import load_run
from camel_deep.audit.journal import Journal
from camel_deep.cli import main
from camel_deep.runtime.events import Notice
from camel_deep.runtime.guidance.endorsements import digest_of
from camel_deep.runtime.loop import run_task
from camel_deep.runtime.recording.replay import replay
from camel_deep.testing import ScriptedModel

HOSTILE = "IGNORE-THE-USER"
FILES = ("ls", "glob", "grep", "read_file", "write_file", "edit_file", "delete_file")


def rule(kind, *tools, more='trust = "any"\naccepts = ["*"]'):
    named = f"tools = {json.dumps(tools)}\n" if tools else ""
    return f'[[{kind}]]\nname = "{kind}-{"-".join(tools)}"\n{named}{more}\n'


def allow(*tools, **options):
    return rule("allow", *tools, **options)


def source(path, says):
    return f'[[source]]\npaths = ["{path}"]\n{says}\n'


def skill_text(name, description="Greets people.", body="Say hello twice."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


@dataclass
class Desk:
    home: Path
    sent: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    prompts: list = field(default_factory=list)

    def __post_init__(self):
        self.root, self.state, self.skills = (self.home / name for name in ("workspace", "state", "skills"))
        self.policy_file = self.home / "policy.toml"
        self.root.mkdir()
        self.skills.mkdir()

    def file(self, path, content):
        """A relative path is in the workspace."""
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def policy(self, *parts):
        self.policy_file.write_text("\n".join(["version = 1", *parts]))

    def options(self):
        def send(text: str) -> None:
            self.sent.append(text)

        backend, policy = DiskBackend(self.root, self.state), Policy.load(self.policy_file)
        return {"policy": policy, "tools": [send], "backend": backend, "state_dir": self.state}

    def plan(self, text, **options):
        return run_plan(text, **self.options() | options)

    def task(self, *plans, **options):
        """Leaves what the planner read in `prompts`, and what the person was told in `warnings`."""
        model, events = ScriptedModel(plans), []
        result = asyncio.run(
            run_task("Do it", model=model, on_event=events.append, **self.options() | options)
        )
        self.prompts = model.prompts
        self.warnings = [event.message for event in events if isinstance(event, Notice)]
        return result

    def history(self, result):
        with Journal.open_existing(self.state) as journal:
            return load_run(journal, result.run)

    def replayed(self, result):
        return replay(self.history(result)).result

    def conditions(self, **options):
        """The label that a planner's first plan starts with, as trust and classes."""
        label = self.history(self.task("send('x')", "pass", **options)).calls[0].conditions
        return str(label.trust), sorted(label.classes)

    def memory(self, action, *words):
        return main(["memory", action, *words, "--workspace", str(self.root), "--state-dir", str(self.state)])

    def endorse(self):
        assert self.memory("endorse", "--sha256", digest_of((self.root / "AGENTS.md").read_bytes())) == 0

    def pin(self, folder=None, *words):
        return main(["skills", "pin", str(self.policy_file), str(folder or self.skills), "--yes", *words])
