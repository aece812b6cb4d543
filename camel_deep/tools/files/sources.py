"""What a policy's sources say about one path, and about all the paths that a listing could hold."""

from __future__ import annotations

from camel_deep.labels import Label, join
from camel_deep.policy.mounts import claim_of
from camel_deep.policy.region import Region, glob_within
from camel_deep.policy.schema import Source
from camel_deep.policy.sources import Claim
from camel_deep.tools.base import ToolRun

_SHOW_CONTENT = ("grep", "edit_file")
_GREP_FIELDS = ("path", "line", "text")


class Sources:
    """The source labels of paths, as one call sees them.

    grep and edit_file reveal content, so a source that names only read_file restricts them too.
    """

    def __init__(self, run: ToolRun) -> None:
        self._run = run
        self._tool = tool = run.request.tool.name
        self._tools = (tool, "read_file") if tool in _SHOW_CONTENT else (tool,)
        self._by_field = tool == "grep" and any(source.fields for source in run.policy._document.sources)
        self._denied = [
            rule.paths
            for rule in run.policy._document.rules
            if rule.kind == "deny"
            and rule.paths is not None
            and rule.selects(run.request.tool, run.request.agent)
            and not (rule.hosts or rule.carrying or rule.args)
        ]

    def of_path(self, path: str) -> Label:
        """Return the label that the policy gives to what is at `path`."""
        run = self._run
        label = Label.of(run.policy._origin(self._tool, run.line, run.call, path))
        others = [(tool, None) for tool in self._tools[1:]]
        fields = [(self._tool, field) for field in _GREP_FIELDS if self._by_field]
        for tool, field in (*others, *fields):
            origin = run.policy._origin(tool, run.line, run.call, path, field=field)
            label = widen(label, Label.of(origin._replace(tool=self._tool)))
        return label

    def of_region(self, region: Region) -> Label:
        """Return a label that covers every path in `region`, present or not: a gap is information too."""
        label = self.of_region_for(self._tool, region)
        for tool in self._tools[1:]:
            label = widen(label, self.of_region_for(tool, region))
        return label

    def of_region_for(self, tool: str, region: Region) -> Label:
        """Return the label of `region` under the sources that select `tool`."""
        total = Claim()
        for source in self._run.policy._document.sources:
            if source.hosts is None and (source.tools is None or source.tools.has(tool)):
                total = total.merged(self._claim(source, tool, region))
        return Label.of(total.origin(self._tool, self._run.line, self._run.call, region.folder))

    def least_in(self, tool: str, region: Region) -> Label:
        """Return a label that `tool`'s label for each path in `region` covers."""
        total = Claim()
        for source in self._run.policy._document.sources:
            if source.hosts is not None or not (source.tools is None or source.tools.has(tool)):
                continue
            include, exclude = (
                (source.paths.include, source.paths.exclude) if source.paths else (("/**",), ())
            )
            everywhere = any(map(region.lies_within, include)) and not any(map(region.may_meet, exclude))
            if everywhere and source.fields is None:
                total = total.merged(claim_of(source))
            elif any(map(region.may_meet, include)):
                total = total.merged(Claim(source.trusted or None, source.public or None))
        return Label.of(total.origin(self._tool, self._run.line, self._run.call, region.folder))

    def is_all_denied(self, region: Region) -> bool:
        """Say whether one deny is sure to cover the whole of `region`."""
        return any(
            any(map(region.lies_within, paths.include)) and not any(map(region.may_meet, paths.exclude))
            for paths in self._denied
        )

    def _claim(self, source: Source, tool: str, region: Region) -> Claim:
        claim = claim_of(source)
        if source.fields is not None:
            named = source.tools is not None and tool in source.tools.include
            if not named and not (tool == "grep" and any(f[0] in _GREP_FIELDS for f in source.fields)):
                return Claim()
            claim = claim.without_grants()
        if source.paths is None:
            return claim
        include, exclude = source.paths.include, source.paths.exclude
        met = [pattern for pattern in include if region.may_meet(pattern) and not self._is_denied(pattern)]
        if not met or any(map(region.lies_within, exclude)):
            return Claim()
        if any(map(region.lies_within, met)) and not any(map(region.may_meet, exclude)):
            return claim
        return claim.without_grants()

    def _is_denied(self, pattern: str) -> bool:
        return any(
            glob_within(pattern, outer)
            for paths in self._denied
            if not paths.exclude
            for outer in paths.include
        )


def widen(label: Label, other: Label) -> Label:
    """Join two labels, but add no origin that would explain nothing."""
    return label if label.covers(other) else join(label, other)
