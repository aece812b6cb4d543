"""What one agent's planner is given before its task: memory, and the list of skills."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from camel_deep.labels import CLEAN, Label, Part, join
from camel_deep.policy import ToolFacts
from camel_deep.policy.errors import quoted
from camel_deep.policy.kits import spelt_out, switched_on
from camel_deep.policy.team import ROOT
from camel_deep.runtime.events import Event, Notice
from camel_deep.text import printable
from camel_deep.tools.base import Tool, Workbench

if TYPE_CHECKING:
    from camel_deep.runtime.guidance.skills import Shelf
    from camel_deep.runtime.recording.tape import Tape

VERSION = 1
_USE_SKILL = ToolFacts("use_skill", effect="read")
_MEMORY = "# Memory\nThese are standing notes from the user. Follow them, unless the task says otherwise."


class Guidance(NamedTuple):
    """The caller's `memory=`, `skills=` and `skills_config=`, for one agent."""

    memory: Any = None
    skills: Any = None
    skills_config: Any = None


def guidance_of(memory: list[str] | None, skills: list[str] | None, *, has_planner: bool) -> Guidance:
    """Check the command line's `--memory` and `--skills`. Raises ValueError."""
    from camel_deep.tools.memory import DEFAULT_PATH, memory_paths

    if "" in (*(memory or ()), *(skills or ())):
        raise ValueError("--memory or --skills is empty.\nhelp: give it a value, or leave it out")
    return Guidance(memory_paths(memory or [DEFAULT_PATH] * has_planner), skills)


class Briefings:
    """Those of one run, each made once. Ask for them all before a new run's start is recorded."""

    def __init__(
        self, root: Guidance, subagents: Iterable[Mapping[str, Any]], tape: Tape | None, has_planner: bool
    ) -> None:
        self._root, self._tape, self._has_planner = root, tape, has_planner
        self._specs = {spec["name"]: spec for spec in subagents}
        self._made: dict[str, Briefing] = {}

    def of(self, bench: Workbench) -> Briefing:
        """Only the root's planner reads the memory."""
        if bench.agent not in self._made:
            has_planner = self._has_planner or bench.agent != ROOT
            self._made[bench.agent] = Briefing(bench, self._guidance(bench), self._tape, has_planner)
        return self._made[bench.agent]

    def _guidance(self, bench: Workbench) -> Guidance:
        """A sub-agent has skills of its own, or else the root's along with the root's tools."""
        spec = self._specs.get(bench.agent, {})
        if "skills" in spec:
            return self._root._replace(skills=spec["skills"])
        if bench.agent == ROOT or (
            "tools" not in spec and bench.policy._could_allow(_USE_SKILL, bench.agent)
        ):
            return self._root
        return Guidance(self._root.memory)


class Briefing:
    """Reads the files once, for a new run. A resumed or replayed one has what its record says.

    Raises TypeError, ValueError or `PolicyError` for a mistake in `options`.
    """

    def __init__(self, bench: Workbench, options: Guidance, tape: Tape | None, has_planner: bool) -> None:
        self.text = ""
        self.label = CLEAN
        """A condition of every plan. Where a file was skipped, it covers what decided that."""
        self._bench, self._options, self._has_planner = bench, options, has_planner
        self._warnings: list[Part] = []
        self._memory: tuple[str, ...] = ()
        self._folders: list[Path] = []
        self._objects: list[Any] = []
        self._digests: dict[str, str] = {}
        self._skills_label = CLEAN
        self._shelf: Shelf | None = None
        if options.skills is not None or options.skills_config is not None:
            from camel_deep.tools.skills.config import sources_of

            self._folders, self._objects = sources_of(options.skills, options.skills_config)
        if tape is not None and tape.history is not None:
            if recorded := tape.history.start.briefings.get(bench.agent):
                self._restore(recorded)
        elif options.memory or self._folders or self._objects:
            self._read()
            if tape is not None:
                tape.briefings[bench.agent] = self._packed()

    def after(self, instruction: str | None) -> str | None:
        """Return the planner's standing guidance."""
        return "\n\n".join(filter(None, [instruction, self.text])) if self.text else instruction

    def warn(self, tell: Callable[[Event, Label], None]) -> None:
        """Hand over each warning once, with its label. They are for a person, and never for a planner."""
        while self._warnings:
            text, label = self._warnings.pop(0)
            first, *helps = text.split("\nhelp: ")
            text = "\nhelp: ".join(printable(line, keep_newlines=False) for line in (first, *helps))
            logging.getLogger("camel_deep").warning("%s", text)
            tell(Notice(text), label)

    def tools(self, taken: Collection[str], execution: Any) -> list[Tool]:
        """Return `remember` and the skill tools. A host tool keeps its name."""
        bench, tools = self._bench, []
        document = bench.policy._document
        wanted = "remember" in switched_on(document) if self._memory else spelt_out(document, "remember")
        if bench.backend is not None and wanted:
            from camel_deep.runtime.guidance.memory import as_endorsed
            from camel_deep.tools.files.guard import Guard
            from camel_deep.tools.files.rewriting import make_tool
            from camel_deep.tools.memory import remembering

            spec = remembering(self._memory, partial(as_endorsed, bench.backend))
            tools.append(make_tool(spec, bench.backend, Guard(bench.backend, bench.protected)))
        if self._digests:
            from camel_deep.runtime.guidance.skills import SkillTools

            skills = SkillTools((self._shelf or self._reopened()).skills, self._digests, self._skills_label)
            # With no planner to go on, use_skill would end a plan early and call it done.
            tools += [tool for tool in skills.reading() if self._has_planner or tool.name != "use_skill"]
            if execution is not None or "run_script" in switched_on(document):
                tools.append(skills.running(bench, execution))
        return [tool for tool in tools if tool.name not in taken]

    def _read(self) -> None:
        from camel_deep.runtime.guidance.memory import load_memory
        from camel_deep.tools.memory import memory_paths

        bench, sections = self._bench, []
        self._memory = memory_paths(self._options.memory)
        if self._memory and bench.backend is None:
            raise ValueError("memory names files in the workspace, so it needs backend=")
        for path in self._memory if self._has_planner and bench.agent == ROOT else ():
            assert bench.backend is not None
            text, label, warning = load_memory(bench, bench.backend, path)
            sections += [f"## {path}\n{text}"] if text else []
            self._warnings += [warning] if warning else []
            fix = f'give it a [[source]] with paths = ["{path}"] and public = true'
            self._carry(label, f"the memory file {path}", fix)
        sections = [_MEMORY, *sections] if sections else []
        if self._folders or self._objects:
            sections.append(self._read_skills())
        self.text = "\n\n".join(filter(None, sections))

    def _read_skills(self) -> str:
        from camel_deep.runtime.guidance.skills import Shelf
        from camel_deep.tools.skills import SkillsConfig
        from camel_deep.tools.skills.pins import pins_of

        bench = self._bench
        if self._has_planner and (refusal := bench.policy._tool_refusal(_USE_SKILL, bench.agent)):
            self._warnings.append(Part(f"The skills were skipped: {refusal}.", CLEAN))
            return ""
        config = self._options.skills_config or SkillsConfig()
        shelf = Shelf(bench, self._folders, self._objects, config, pins_of(bench.policy))
        self._shelf, self._skills_label = shelf, shelf.label
        self._digests = {name: skill.digest for name, skill in sorted(shelf.skills.items())}
        self._warnings += shelf.warnings
        fix = 'move them out of the workspace, or add a [[deny]] with their paths and effect = "write"'
        self._carry(shelf.label, "the skills in the workspace", fix)
        return shelf.listing()

    def _reopened(self) -> Shelf:
        """The digests that the run began with are its pins."""
        from camel_deep.runtime.guidance.skills import Shelf
        from camel_deep.tools.skills import SkillsConfig

        config = SkillsConfig(extra={"strict_validation": False}, pins=self._digests)
        return Shelf(self._bench, self._folders, self._objects, config, {})

    def _carry(self, label: Label, subject: str, fix: str) -> None:
        """Make `label` a condition, and say which rules can no longer match because of it."""
        self.label = join(self.label, label)
        refusing = [
            quoted(rule.name)
            for rule in self._bench.policy._document.rules
            if rule.grants and (rule.agents is None or rule.agents.has(self._bench.agent))
            if not rule.flow.accepts.has_all(label.classes)
            or not all(each.flow.accepts.has_all(label.classes) for each in (rule.args or {}).values())
        ]
        if refusing:
            classes, rules = ", ".join(sorted(label.classes)), ", ".join(refusing)
            helps = [f"add {classes} to their accepts", *([f"or {fix}"] if classes == "private" else [])]
            text = (
                f"Every plan is labelled {classes} because of {subject}, so these rules never match: {rules}."
            )
            self._warnings.append(Part("\nhelp: ".join([text, *helps]), label))

    def _packed(self) -> dict[str, Any]:
        from camel_deep.audit.values import pack_label

        return {
            "version": VERSION,
            "text": self.text,
            "label": pack_label(self.label),
            "memory": list(self._memory),
            "folders": list(map(str, self._folders)),
            "skills": self._digests,
            "skills_label": pack_label(self._skills_label),
        }

    def _restore(self, recorded: dict[str, Any]) -> None:
        from camel_deep.audit.errors import JournalError
        from camel_deep.audit.values import unpack_label

        if recorded["version"] > VERSION:
            raise JournalError("this run was recorded by a newer camel-deep. Upgrade to read it.")
        self.text, self.label = recorded["text"], unpack_label(recorded["label"])
        self._memory, self._digests = tuple(recorded["memory"]), recorded["skills"]
        self._folders = self._folders or list(map(Path, recorded["folders"]))
        self._skills_label = unpack_label(recorded["skills_label"])
