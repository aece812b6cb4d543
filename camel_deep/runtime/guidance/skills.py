"""An agent's pinned skills, and the tools that use them. Nothing of any other skill gets past here."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from camel_deep.labels import CLEAN, Label, Origin, Part, Trust, join
from camel_deep.plan.host import HostError
from camel_deep.policy import ToolFacts
from camel_deep.policy.errors import quoted
from camel_deep.policy.mounts import mounted_label
from camel_deep.policy.region import Region, child
from camel_deep.policy.sandbox import Mount, Sandbox
from camel_deep.policy.schema import PRIVATE, Flow
from camel_deep.policy.stores import write_flows
from camel_deep.runtime.builtins import Observed
from camel_deep.runtime.gating.provenance import label_of
from camel_deep.runtime.guidance.memory import hidden_by, with_trust
from camel_deep.text import decode_source
from camel_deep.tools.base import Refusal, Tool, ToolRun, Workbench
from camel_deep.tools.files.guard import refusal_for
from camel_deep.tools.functions import defaults_of
from camel_deep.tools.skills import SkillsConfig
from camel_deep.tools.skills.pins import Pin
from camel_deep.tools.skills.skill import (
    MAIN,
    MOST_SHOWN_CHARACTERS,
    BadSkill,
    Skill,
    from_adk,
    read_folder,
    skill_folders,
)

_MOST_WARNINGS = 20
_HOW = (
    "# Skills\nIf one of these fits the task, make your first plan only use_skill(NAME), to read its "
    "instructions. Then write the plan that follows them."
)


class Shelf:
    """Reads the skills once. `pins` are those beside the policy."""

    def __init__(
        self,
        bench: Workbench,
        folders: Sequence[Path],
        objects: Sequence[Any],
        config: SkillsConfig,
        pins: Mapping[str, Pin],
    ) -> None:
        self.skills: dict[str, Skill] = {}
        self.label = CLEAN
        """That of the folders which the workspace shows, and of what decided which skills are here."""
        self.warnings: list[Part] = []
        self._bench = bench
        self._strict = config.extra.get("strict_validation", True)
        self._pins = {**pins, **{name: Pin(digest) for name, digest in config.pins.items()}}
        for folder in folders:
            self._add_folder(folder)
        for given in objects:
            name = given.frontmatter.name
            try:
                self._admit(from_adk(given), "--skill MODULE:NAME")
            except BadSkill as error:
                self._warn(f"The skill {name!r} was skipped: {error}", CLEAN)
        if config.pins.keys() - self.skills.keys() - {given.frontmatter.name for given in objects}:
            # The host's pins name no folder, so a command may have removed that skill from any of these.
            for folder in filter(self._flows, folders):
                self.label = join(self.label, self._unsettled(folder, self._shown(folder, CLEAN)))

    def _add_folder(self, folder: Path) -> None:
        label, found = self._shown(folder, CLEAN), set()
        argument = shlex.quote(str(folder))
        try:
            places = skill_folders(folder)
        except OSError as error:
            self._warn(f"No skills were read from {folder}: {error.strerror}.", label)
            places = []
        else:
            if not places:
                self._warn(f"No skills were read from {folder}: no {MAIN} is in it or its subfolders.", label)
        for place in places:
            try:
                if place.name not in self._pins:
                    raise BadSkill(f"it is not pinned.\n{self._fix(argument)}")
                skill = read_folder(place)
                own = self._shown(place, label)
                self._check_shown(place, skill, own)
                self._admit(skill, argument)
                found.add(place)
                label = own
            except BadSkill as error:
                self._warn(f"The skill {str(place)!r} was skipped: {error}", label)
        expected = self._expected(folder)
        for place in expected - found:
            label = self._shown(place, label)
        if found != expected and any(self._flows(place) for place in found ^ expected):
            label = self._unsettled(folder, label)
        if self._pins:
            self.label = join(self.label, label)

    def _unsettled(self, folder: Path, label: Label) -> Label:
        """A plan may have picked which skills the planner gets."""
        label = with_trust(label, Trust.CHOSEN)
        lines = [
            f'Until the skills in {folder} match their pins, plans count as "chosen".',
            self._fix(shlex.quote(str(folder))),
            'help: or add a [[deny]] with their paths and effect = "write"',
        ]
        self._warn("\n".join(lines), label)
        return label

    def _expected(self, folder: Path) -> set[Path]:
        """Return where pinned skills should be. A pin from the host names no folder, so its name must do."""
        places = set()
        for name, pin in self._pins.items():
            place = Path(pin.folder) if pin.folder else folder if folder.name == name else folder / name
            if folder in (place, place.parent) and (pin.folder or os.path.lexists(place)):
                places.add(place)
        return places

    def _admit(self, skill: Skill, argument: str) -> None:
        pin = self._pins.get(skill.name)
        if pin is None or pin.digest != skill.digest:
            state = "is not pinned" if pin is None else "has changed since it was pinned"
            raise BadSkill(f"it {state}.\n{self._fix(argument)}")
        if skill.page.departures and self._strict:
            raise BadSkill(f"{skill.page.departures[0]}.")
        self.skills[skill.name] = skill

    def _fix(self, argument: str) -> str:
        if (policy := self._bench.policy.path) is None:
            return (
                f"help: review it with: camel-deep skills show {argument}; then pass SkillsConfig(pins=...)"
            )
        return f"help: review it with: camel-deep skills pin {shlex.quote(str(policy))} {argument}"

    def _warn(self, text: str, label: Label) -> None:
        if len(self.warnings) < _MOST_WARNINGS and all(text != each.value for each in self.warnings):
            self.warnings.append(Part(text, label))

    def _paths(self, folder: Path) -> list[str]:
        return [] if self._bench.backend is None else self._bench.backend.locate(folder)

    def _flows(self, folder: Path) -> list[Flow]:
        document = self._bench.policy._document
        return [flow for path in self._paths(folder) for flow in write_flows(document, Region.tree(path))]

    def _shown(self, folder: Path, label: Label) -> Label:
        """Add the label of a folder's files, if the workspace shows them.

        A pin is a review for the planner, so they are `private` only if private data could decide a change.
        """
        backend, document = self._bench.backend, self._bench.policy._document
        for path in self._paths(folder):
            assert backend is not None
            held = mounted_label(document, [Mount(path, False)], "skills")
            writable = any(flow.accepts.has(PRIVATE) for flow in self._flows(folder))
            classes = held.classes if writable else held.classes - {PRIVATE}
            held = Label.of(Origin("skills", place=path, trusted=True, classes=classes, readers=held.readers))
            try:
                held = join(held, with_trust(backend.stored_label(path), Trust.TRUSTED))
            except OSError:
                held = Label.make(Trust.CHOSEN, document.classes, (), held.origins)
            label = label if label.covers(held) else join(label, held)
        return label

    def _check_shown(self, place: Path, skill: Skill, label: Label) -> None:
        for path in (child(top, name) for top in self._paths(place) for name in skill.files):
            if rule := hidden_by(self._bench, path, label):
                raise BadSkill(f"rule {quoted(rule.name)} keeps {path!r} from being read.")

    def listing(self) -> str:
        """Return what the planner is first told."""
        lines = [f"- {name}: {skill.page.description}" for name, skill in sorted(self.skills.items())]
        return "\n".join([_HOW, *lines]) if lines else ""


class SkillTools:
    """`digests` are the skills that the run began with, and `label` is what its planner was given."""

    def __init__(self, skills: Mapping[str, Skill], digests: Mapping[str, str], label: Label) -> None:
        self._skills = {name: skill for name, skill in skills.items() if digests.get(name) == skill.digest}
        self._digests = digests
        self._label = label

    def reading(self) -> list[Tool]:
        """Return `use_skill` and `read_reference`."""
        use = "End this plan, read a skill's instructions or one of its files, and then write the next plan."
        read = "The text of one of a skill's files, such as a template, for the plan to use."
        file = _parameter("file", str, MAIN)
        return [
            self._tool("use_skill", use, [_parameter("name", str), file], None, self._use),
            self._tool("read_reference", read, [_SKILL, _parameter("reference", str)], str, self._read),
        ]

    def running(self, bench: Workbench, execution: Any) -> Tool:
        """Return `run_script`, which is `run_python` with a program that the plan cannot write."""
        from camel_deep.sandbox.choice import backend_name
        from camel_deep.tools.shell import CommandResult, shell_tools
        from camel_deep.tools.skills.scripts import as_command

        shell = shell_tools(bench, execution)[0]
        backend = backend_name(bench.policy._document.sandbox or Sandbox(), execution)

        def check(run: ToolRun) -> Refusal | None:
            if backend in ("local", "heimdall"):
                problem, fix = "scripts run only in Docker or bubblewrap", 'set backend = "auto" in [sandbox]'
                return refusal_for(run, problem, fix, CLEAN, "")
            assert shell.precheck is not None
            return self._unchanged(run) or shell.precheck(run)

        def start(run: ToolRun) -> Any:
            skill = self._skill(run.arguments["skill"])
            script = _find(skill, run.arguments["script"], "scripts")
            return shell.run(as_command(run, skill, script, run.arguments["args"] or []))

        parameters = [_SKILL, _parameter("script", str), _parameter("args", list[str] | None, None)]
        return replace(
            shell,
            name="run_script",
            description="Run one of a skill's scripts, in the workspace's root: write /a.txt as a.txt.",
            signature=Signature(parameters, return_annotation=CommandResult),
            facts=ToolFacts("run_script", defaults_of(parameters), "write"),
            run=start,
            precheck=check,
        )

    def _tool(
        self, name: str, words: str, parameters: list[Parameter], returns: Any, work: Callable[..., Part]
    ) -> Tool:
        def run(call: ToolRun) -> Part:
            # The arguments only pick among pinned texts.
            origin = Label.of(Origin(name, call.line, call.call, trusted=True))
            label = join(join(origin, self._label), label_of(call.request).selected)
            try:
                return work(label, *(call.arguments[parameter.name] for parameter in parameters))
            except ValueError as error:
                raise HostError(error, label_of(call.request).computed) from None

        facts = ToolFacts(name, defaults_of(parameters), "read")
        signature = Signature(parameters, return_annotation=returns)
        return Tool(name, words, signature, facts, run, labels_itself=True, precheck=self._unchanged)

    def _unchanged(self, run: ToolRun) -> Refusal | None:
        name = run.parts.get("skill") or run.parts["name"]
        if name.value in self._digests and name.value not in self._skills:
            problem = "that skill is missing, or has changed since the run began"
            return refusal_for(run, problem, "restore it, or start a new run", name.label, "")
        return None

    def _skill(self, name: str) -> Skill:
        if name not in self._skills:
            raise ValueError(f"there is no such skill. The skills are: {', '.join(self._digests) or 'none'}")
        return self._skills[name]

    def _read(self, label: Label, name: str, reference: str) -> Part:
        skill = self._skill(name)
        path = _find(skill, reference, "references", "assets")
        try:
            return Part(decode_source(skill.files[path]), label)
        except ValueError:
            raise ValueError("that file is not text, so only the skill's scripts can use it") from None

    def _use(self, label: Label, name: str, file: str) -> Part:
        skill = self._skill(name)
        if file == MAIN:
            others = ", ".join(ascii(path) for path in skill.files if path != MAIN) or "none"
            text = f"The instructions of the skill {name}, whose other files are: {others}\n\n"
            raise Observed(Part(text + skill.page.instructions, label))
        shown = self._read(label, name, file)
        if len(shown.value) > MOST_SHOWN_CHARACTERS:
            raise ValueError("that file is too long for you to read: use read_reference() in the plan")
        raise Observed(shown)


def _find(skill: Skill, given: str, *folders: str) -> str:
    given = given.removeprefix("./")
    for path in (given, *(f"{folder}/{given}" for folder in folders)):
        if path in skill.files:
            return path
    raise ValueError("the skill has no such file: use_skill() lists its files")


def _parameter(name: str, annotation: Any, default: Any = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation, default=default)


_SKILL = _parameter("skill", str)
