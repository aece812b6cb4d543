"""`Policy`: a loaded policy file, and the questions that the runtime asks of it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from camel_deep.labels import Label, Origin, Part, Shaped
from camel_deep.limits import Limits
from camel_deep.policy import outlets
from camel_deep.policy.approval import Approval
from camel_deep.policy.cited import source_values
from camel_deep.policy.decide import ToolRules, decide
from camel_deep.policy.errors import PolicyError, did_you_mean, quoted
from camel_deep.policy.match import takes
from camel_deep.policy.parse import parse_document
from camel_deep.policy.reach import hides, reaches
from camel_deep.policy.remote import with_pinned_text
from camel_deep.policy.request import Decision, Explanation, Request, ToolFacts
from camel_deep.policy.schema import Document, Release, Rule
from camel_deep.policy.servers import pins_files
from camel_deep.policy.sources import ToolSources
from camel_deep.policy.words import describe
from camel_deep.text import decode_source, read_source_text

_SAVE_AS_TEXT = "a policy is a TOML file; save it as UTF-8"
_READ_FILE = ToolFacts("read_file", effect="read")
_File = str | os.PathLike[str]


def signature_path(policy: Path) -> Path:
    """Return where the signature of a policy file is kept."""
    return Path(f"{policy}.sig")


def skill_pins_path(policy: Path) -> Path:
    """Return where the digests of the reviewed skills are kept."""
    return Path(f"{policy}.skills")


def _with_pinned_policies(document: Document, folder: Path, file: str) -> Document:
    agents = dict(document.team.agents)
    for name, agent in agents.items():
        if agent.remote is not None and agent.remote.policy is not None:
            agents[name] = replace(agent, remote=with_pinned_text(agent.remote, folder, file, agent.line))
    return replace(document, team=replace(document.team, agents=agents))


class Policy:
    """What an agent may do, and with which data. It never changes, so runs and threads can share it.

    Make one with `Policy.load` or `Policy.parse`.
    """

    def __init__(self, document: Document, text: str, digest: str, file: str, path: Path | None) -> None:
        self._document = document
        """The parsed form."""
        self.text = text
        """The text, with `\\n` line ends."""
        self.digest = digest
        """The SHA-256 of the text in UTF-8 with `\\n` line ends, in hexadecimal."""
        self.path = path
        """The absolute path of the file, or None for parsed text."""
        self._files: tuple[Path, ...] = () if path is None else (path, signature_path(path))
        """What no tool may change: the file, its signature, its pins and the keys that were trusted."""
        self._files += pins_files(document.servers, path)
        self._files += () if path is None else (skill_pins_path(path),)
        self._signed = False
        """Whether a trusted key's signature was checked."""
        self._file = file
        self._rules: dict[tuple[str, str, str], ToolRules] = {}
        self._stateful: dict[tuple[str, str], bool] = {}
        self._sources: dict[str, ToolSources] = {}

    @classmethod
    def load(cls, path: _File, *, trust_key: _File | Iterable[_File] | None = None) -> Policy:
        """Read a policy file. Raises PolicyError.

        `trust_key` is the file of a public key, or several. One of them must have signed the policy.
        """
        file = os.fspath(path)
        given = [trust_key] if isinstance(trust_key, str | os.PathLike) else trust_key or ()
        keys = [Path(key).absolute() for key in given]
        try:
            if trust_key is None:
                text = read_source_text(file)
            else:
                from camel_deep.policy.signature import read_signed

                text = decode_source(read_signed(file, signature_path(Path(file)), keys))
        except PolicyError:
            raise
        except OSError as error:
            help = "check the path, or write a policy with: camel-deep init"
            raise PolicyError(f"cannot read it: {error.strerror}", help, file) from None
        except ValueError as error:
            raise PolicyError(f"cannot read it: {error}", _SAVE_AS_TEXT, file) from None
        policy = cls._from_text(text, file, Path(file).absolute())
        policy._files += tuple(keys)
        policy._signed = trust_key is not None
        return policy

    @classmethod
    def parse(cls, text: str | bytes) -> Policy:
        """Read the text of a policy. Raises PolicyError."""
        if isinstance(text, bytes):
            try:
                text = decode_source(text)
            except ValueError as error:
                raise PolicyError(f"cannot read it: {error}", _SAVE_AS_TEXT) from None
        if not isinstance(text, str):
            raise PolicyError(
                f"Policy.parse takes text, not {type(text).__name__}", "for a file, use Policy.load"
            )
        return cls._from_text(text, "policy", None)

    @classmethod
    def _from_text(cls, text: str, file: str, path: Path | None) -> Policy:
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        try:
            digest = hashlib.sha256(text.encode()).hexdigest()
        except UnicodeEncodeError as error:
            line = text.count("\n", 0, error.start) + 1
            raise PolicyError("it holds a broken Unicode character", _SAVE_AS_TEXT, file, line) from None
        document = parse_document(text, file)
        document = document if path is None else _with_pinned_policies(document, path.parent, file)
        return cls(document, text, digest, file, path)

    def __repr__(self) -> str:
        return f"<Policy {self._file} {self.digest[:12]}>"

    @property
    def _limits(self) -> Limits:
        """The `[limits]` table, with its defaults."""
        return self._document.limits

    @property
    def _limits_answer(self) -> bool:
        """Whether `[answer]` keeps anything from the caller."""
        return self._document.answer_reader or not self._document.answer_accepts.is_everything

    @property
    def _needs_state(self) -> str | None:
        """What in the policy must outlast a run, and so needs a state directory, or None."""
        for name, budget in self._document.budgets.items():
            if budget.per != "run":
                return f"budget {quoted(name)} is per {budget.per}"
        for rule in self._document.rules:
            if rule.once_per or rule.defer:
                return f"rule {quoted(rule.name)} has {'once_per' if rule.once_per else 'defer'}"
        return None

    def describe(self) -> str:
        """Return the policy in plain words."""
        return describe(self._document)

    def _describe_tool(self, facts: ToolFacts) -> ToolFacts:
        """Add what `[tool.NAME]` says. It takes nothing away from a tool that comes described."""
        note = self._document.tools.get(facts.name)
        if note is None:
            return facts
        where = f"[tool.{facts.name}]"
        self._check_arguments(where, note.line, note.paths + note.hosts, facts)
        if (facts.paths or facts.hosts) and note.effect not in (None, facts.effect):
            problem = f'in {where}: this tool comes described, with effect = "{facts.effect}"'
            raise PolicyError(problem, "remove effect", self._file, note.line)
        return replace(
            facts,
            effect=note.effect or facts.effect,
            paths=tuple(dict.fromkeys(facts.paths + note.paths)),
            hosts=tuple(dict.fromkeys(facts.hosts + note.hosts)),
        )

    def _check_tools(self, tools: Iterable[ToolFacts]) -> None:
        """Raise PolicyError if the policy names an argument that one of these tools lacks."""
        loaded = [self._describe_tool(facts) for facts in tools]
        for rule in self._document.rules:
            where = f"rule {quoted(rule.name)}"
            named = (*(rule.args or ()), *(rule.once_per or ()))
            selected = list(filter(rule.selects_tool, loaded)) if named else []
            if rule.tools is None:
                # A deny for every tool applies to those that take its arguments, but one must.
                selected = [t for t in selected if all(takes(t, n) for n in named)] or selected
            for facts in selected:
                self._check_arguments(where, rule.line, named, facts)
        for source in self._document.sources:
            for facts in loaded:
                if source.tools is not None and source.tools.has(facts.name):
                    names = [path[0] for path in source.reader_arguments]
                    self._check_arguments("readers_from of a source", source.line, names, facts)

    def _check_arguments(self, where: str, line: int | None, names: Iterable[str], tool: ToolFacts) -> None:
        for name in names:
            if not takes(tool, name):
                help = (
                    f"{did_you_mean(name, tool.parameters)}it takes {', '.join(tool.parameters) or 'none'}; "
                    "tools with different arguments need separate rules"
                )
                problem = f"in {where}: {tool.name} has no argument {quoted(name)}"
                raise PolicyError(problem, help, self._file, line)

    def _could_allow(self, facts: ToolFacts, agent: str = "main") -> bool:
        """Say False if no call to this tool can run, whatever its arguments."""
        return self._tool_refusal(facts, agent) is None

    def _tool_refusal(self, facts: ToolFacts, agent: str = "main") -> str | None:
        """Say why no call to this tool can run, or None if one might. The text holds no data."""
        rules = self._rules_for(facts, agent)
        if not rules.available:
            return f"agent {quoted(agent)} does not have {facts.name}; it is not in that agent's tools"
        for rule in rules.denies:
            if not (rule.paths or rule.hosts or rule.carrying or rule.args):
                return f"the policy's rule {quoted(rule.name)} denies every call to {facts.name}"
        if not rules.grants:
            return f"no rule allows {facts.name}; the policy needs an [[allow]] with it in tools"
        return None

    def _decide(self, request: Request, counts: Mapping[str, int]) -> Decision:
        """Decide a call, given how many calls each rule has been charged with in this run."""
        return decide(self._document, self._rules_for(request.tool, request.agent), request, counts)

    def _is_stateful(self, tool: ToolFacts) -> bool:
        """Say whether a request to this tool needs its `sources`, `spent` and `repeated` filled in."""
        key = (tool.name, tool.effect)
        if key not in self._stateful:
            rules = filter(lambda rule: rule.selects_tool(tool), self._document.rules)
            self._stateful[key] = any(r.once_per or r.budgets or r.cited_sources for r in rules)
        return self._stateful[key]

    def _once_values(self, request: Request) -> dict[str, tuple[Any, ...]]:
        """Return, by rule, the combination of values that this call would use up."""
        values = {name: part.value for name, part in request.arguments.items()}
        rules = self._rules_for(request.tool, request.agent).once
        return {rule.name: tuple(map(values.get, rule.once_per or ())) for rule in rules}

    def _source_values(self, request: Request, value: Any) -> Iterator[tuple[str, Any]]:
        """Yield each part of a call's result that a source named in some `from` selects, with that name."""
        return source_values(self._document, request, value)

    def _approval(self, asks: Iterable[str]) -> Approval:
        """Return the terms for a decision with these `asks`. A name that is no rule's raises KeyError."""
        rules = {rule.name: rule for rule in self._document.rules if rule.kind in ("ask", "always")}
        return Approval.under(rules[name] for name in asks)

    def _rule_is_secret(self, request: Request) -> bool:
        """Say whether the name of the rule that grants a call could tell of calls that `[answer]` hides.

        It can if another rule takes over because of earlier calls. The answer must not depend on
        whether that has happened, or it would tell the same.
        """
        if not self._limits_answer:
            return False
        grants = self._rules_for(request.tool, request.agent).grants
        return len(grants) > 1 and any(map(self._tells_of_hidden_calls, grants))

    def _tells_of_hidden_calls(self, rule: Rule) -> bool:
        if rule.once_per or rule.budgets or rule.cited_sources:
            return True
        # Only the calls that it matches count against max_calls, and no rule bounds their readers.
        flows = [rule.flow, *(argument.flow for argument in (rule.args or {}).values())]
        may_be_hidden = self._document.answer_reader or any(flow.accepts.include for flow in flows)
        return rule.max_calls is not None and may_be_hidden

    def _hides(self, tool: str, path: str, request: Request) -> bool:
        """Say whether the running call `request`, to the listing tool `tool`, must leave `path` out.

        grep shows contents, so it also leaves out a path that a rule keeps from read_file.
        """
        facts = request.tool if tool == request.tool.name else replace(request.tool, name=tool)
        rules = self._rules_for(facts, request.agent)
        borrowed: tuple[Rule, ...] = ()
        if tool == "grep":
            reading = self._rules_for(_READ_FILE, request.agent)
            borrowed = tuple(
                rule
                for rule in reading.denies + reading.always
                if (rule.paths or "path" in (rule.args or ())) and not rule.selects(facts, request.agent)
            )
        return hides(self._document, rules, request, path, borrowed)

    def _reaches(self, request: Request, address: str) -> bool:
        """Say whether the running call `request` may go on to a host or URL, as in a redirect."""
        rules = self._rules_for(request.tool, request.agent)
        return reaches(self._document, rules, request, address, by_name=False)

    def _names_host(self, request: Request, address: str) -> bool:
        """Say whether `request` reaches a host or URL under a rule that spells the host out.

        A bare host may be another name for where the call goes, such as the address that it resolved to.
        """
        rules = self._rules_for(request.tool, request.agent)
        return reaches(self._document, rules, request, address, by_name=True)

    def _origin(
        self,
        tool: str,
        line: int | None,
        call: int | None,
        path: str | None = None,
        host: str | None = None,
        field: str | None = None,
    ) -> Origin:
        """Return the origin of what `tool` gives from one place, or of one dotted field of it."""
        return self._sources_for(tool).origin(line, call, path, host, field)

    def _label_result(
        self, request: Request, value: Any, line: int | None, call: int | None
    ) -> Part | Shaped:
        """Label a tool's result from its sources and from the call's arguments and conditions."""
        return self._sources_for(request.tool.name).label(request, value, line, call)

    def _label_error(self, request: Request, line: int | None, call: int | None) -> Label:
        """Label the failure of a call: as its result, under the restrictions of all its fields."""
        return self._sources_for(request.tool.name).label_error(request, line, call)

    def _release_of(self, tool: str) -> Release | None:
        """Return the release that `label_result` applies to every result of this tool, if any."""
        return self._sources_for(tool).release

    def _model_refusal(self, label: Label, name: str, host: str | None) -> Explanation | None:
        """Say why data with this label may not be sent to a model at a host or URL, or None if it may."""
        return outlets.model_refusal(self._document, label, name, host)

    def _answer_refusal(self, label: Label, principal: str | None = None) -> Explanation | None:
        """Say why data with this label may not be shown to the caller, or None if it may."""
        return outlets.answer_refusal(self._document, label, principal)

    def _rules_for(self, tool: ToolFacts, agent: str) -> ToolRules:
        key = (tool.name, tool.effect, agent)
        rules = self._rules.get(key)
        if rules is None:
            rules = self._rules[key] = ToolRules.of(self._document, tool, agent)
        return rules

    def _sources_for(self, tool: str) -> ToolSources:
        sources = self._sources.get(tool)
        if sources is None:
            sources = self._sources[tool] = ToolSources(self._document, tool)
        return sources
