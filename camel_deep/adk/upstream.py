"""Works out what came to a step of a pipeline, and what decided that it runs.

Who comes before whom is read from the pipeline's shape. Events give only values, and a label only
under a seal. Whatever cannot be shown gets the label `foreign`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from google.adk.agents import BaseAgent, InvocationContext, LoopAgent, ParallelAgent
from google.adk.events import Event
from google.adk.workflow import START, BaseNode, Workflow
from google.genai import types

from camel_deep.adk import layout, seals
from camel_deep.adk.task import NoTask
from camel_deep.labels import CLEAN, Label, Part, Shaped, join, join_all
from camel_deep.runtime.gating.controls import joined
from camel_deep.runtime.handing import UNKNOWN, coming_from
from camel_deep.runtime.jsonable import jsonable

if TYPE_CHECKING:
    from collections.abc import Callable

    from google.adk.agents.context import Context

Data = Part | Shaped
_NOTHING = Part(None, CLEAN)


class Branching(NamedTuple):
    """`route=` and `exit_loop=`. Each is given the value that the step hands on."""

    route: Callable[[Any], Any] | None = None
    exit_loop: Callable[[Any], object] | None = None


class Ours(BaseAgent):
    """What a pipeline needs to know of an agent that `create_deep_agent` made."""

    @property
    def branching(self) -> Branching:
        raise NotImplementedError


class Invocation:
    """What has happened so far in one invocation."""

    def __init__(self, ctx: InvocationContext) -> None:
        self._ctx = ctx
        self.events = [event for event in ctx.session.events if event.invocation_id == ctx.invocation_id]

    @cached_property
    def foreign(self) -> Label:
        """Any other node may have read, and may repeat, all that our agents have said in the session."""
        said = filter(None, map(seals.claimed, self._ctx.session.events))
        return coming_from(join_all([UNKNOWN, *said]), "upstream", "another agent or node")

    def endings(self, name: str) -> list[Event]:
        return [e for e in self.events if e.author == name and "status" in seals.facts_of(e)]

    def done(self, name: str) -> list[Event]:
        return [event for event in self.endings(name) if seals.facts_of(event)["status"] == "done"]

    def handed(self, event: Event) -> Part:
        return seals.opened(self._ctx, event) or self.from_elsewhere(seals.facts_of(event).get("output"))

    def from_elsewhere(self, value: Any) -> Part:
        return Part(_text(value) if isinstance(value, types.Content) else jsonable(value), self.foreign)

    def _decided_by(self, node: BaseNode, chooses: str) -> Label:
        if not isinstance(node, Ours):
            return self.foreign.selected
        endings = self.done(node.name) if getattr(node.branching, chooses) else ()
        return join_all(self.handed(event).label for event in endings).selected

    # Under SequentialAgent, ParallelAgent and LoopAgent

    def before(self, agent: BaseAgent) -> Data | None:
        """Return None if nothing can come before it. Raises `NoTask` if a step of ours did not finish."""
        earlier: list[BaseAgent] = []
        for parent, place in layout.ancestry(agent):
            if (shell := layout.shell_of(parent)) is None:
                break
            if shell is not ParallelAgent:
                earlier += parent.sub_agents[:place][::-1]
            if shell is LoopAgent and self.done(agent.name):
                earlier += parent.sub_agents[place:][::-1]
        if not earlier:
            in_loop = any(layout.shell_of(parent) is LoopAgent for parent, _ in layout.ancestry(agent))
            return _NOTHING if in_loop else None
        data, passed_over = self._latest(earlier)
        return joined(data or _NOTHING, passed_over)

    def _latest(self, newest_first: Sequence[BaseAgent]) -> tuple[Data | None, Label]:
        """Return the first output among these, with what decided that the ones before it gave none."""
        decided = CLEAN
        for agent in newest_first:
            data, more = self._output(agent)
            decided = join(decided, more)
            if data is not None:
                return data, decided
        return None, decided

    def _output(self, agent: BaseAgent) -> tuple[Data | None, Label]:
        if isinstance(agent, Ours):
            endings = self.endings(agent.name)
            if endings and seals.facts_of(endings[-1])["status"] != "done":
                raise NoTask(f"The step {agent.name} did not finish, so the steps after it do not run.")
            return (self.handed(endings[-1]) if endings else None), CLEAN
        shell, steps = layout.shell_of(agent), agent.sub_agents
        if shell is None:
            names = {node.name for node in layout.within(agent)}
            said = [text for e in self.events if e.author in names and not e.partial and (text := _said(e))]
            return (self.from_elsewhere(said[-1]) if said else None), self.foreign.selected
        if shell is ParallelAgent:
            if self._was_cut_short(agent):
                raise NoTask(f"A lane of {agent.name} ended the others, so the steps after it do not run.")
            lanes = {step.name: self._output(step) for step in steps}
            values = {name: joined(data or _NOTHING, decided) for name, (data, decided) in lanes.items()}
            return Shaped(values, CLEAN), CLEAN
        if shell is not LoopAgent:
            return self._latest(steps[::-1])
        last = next((self._place_of(e.author, steps) for e in self.events[::-1] if self._is_in(e, steps)), -1)
        data, decided = self._latest([*steps[: last + 1][::-1], *steps[last + 1 :][::-1]])
        return data, join(decided, self._exits(steps))

    def _was_cut_short(self, parallel: BaseAgent) -> bool:
        """Which of our results there are is then that lane's choice. In a loop, `_exits` carries it."""
        if any(layout.shell_of(parent) is LoopAgent for parent, _ in layout.ancestry(parallel)):
            return False
        lanes = {lane.name for lane in parallel.sub_agents}
        ended = any(event.actions.escalate and event.author in lanes for event in self.events)
        return ended and any(isinstance(node, Ours) for node in layout.within(parallel))

    def _is_in(self, event: Event, steps: Sequence[BaseAgent]) -> bool:
        return event.content is not None and self._place_of(event.author, steps) >= 0

    @staticmethod
    def _place_of(name: str, steps: Sequence[BaseAgent]) -> int:
        return next((place for place, step in enumerate(steps) if step.find_agent(name)), -1)

    def _exits(self, steps: Sequence[BaseAgent]) -> Label:
        nodes = (node for step in steps for node in layout.within(step) if not layout.shell_of(node))
        return join_all(self._decided_by(node, "exit_loop") for node in nodes)

    def conditions_under_agents(self, agent: BaseAgent) -> Label:
        label, earlier = CLEAN, list[BaseAgent]()
        for parent, place in layout.ancestry(agent):
            if (shell := layout.shell_of(parent)) is None:
                return self.foreign.selected  # It chose this agent, as an LlmAgent does by a transfer.
            earlier += [] if shell is ParallelAgent else parent.sub_agents[:place]
            if shell is LoopAgent:
                label = join(label, self._exits(parent.sub_agents if self.done(agent.name) else earlier))
        return label

    # In a Workflow

    def delivered(self, ctx: Context, flow: Workflow, name: str, value: Any) -> Data | None:
        """Label what an edge gave the node `name` of `flow`, whose context is `ctx`."""
        sources = layout.predecessors(flow, name)
        is_outermost = ctx.parent_ctx is None or ctx.parent_ctx.node is None
        if is_outermost and all(source.name == START.name for source in sources):
            return None
        return self._through(ctx, flow, name, value)

    def _through(self, ctx: Context, flow: Workflow, name: str, value: Any) -> Data:
        first_time = not self.done(name)
        edges = [edge for edge in layout.leading_to(flow, name, first_time) if edge.to_node.name == name]
        found = [self._given_by(ctx, flow, edge.from_node, value) for edge in edges]
        matches = [data for data in found if data is not None]
        if len(matches) == 1:
            return matches[0]
        if matches and all(isinstance(data, Part) for data in matches):
            return Part(matches[0].value, join_all(data.label for data in matches))
        return self.from_elsewhere(value)

    def _given_by(self, ctx: Context, flow: Workflow, node: BaseNode, value: Any) -> Data | None:
        """Return None if it cannot have come from this node."""
        if node.name == START.name:
            if isinstance(value, types.Content) and value == self._ctx.user_content:
                return _NOTHING
            return None if value is not None or self._has_run(ctx) else _NOTHING
        if isinstance(node, Ours):
            place = f"{ctx.node_path}/{node.name}@"
            handed = [self.handed(e) for e in self.done(node.name) if e.node_info.path.startswith(place)]
            same = [part for part in handed if repr(part.value) == repr(value)]
            return Part(same[0].value, join_all(part.label for part in same)) if same else None
        sources = layout.predecessors(flow, node.name)
        if layout.is_join(node) and isinstance(value, dict) and value.keys() == {s.name for s in sources}:
            items = {
                s.name: self._given_by(ctx, flow, s, value[s.name]) or self.from_elsewhere(value[s.name])
                for s in sources
            }
            return Shaped(items, CLEAN)
        # Even to pass on one of our values unchanged is to choose it.
        return self.from_elsewhere(value)

    def _has_run(self, ctx: Context) -> bool:
        return any(event.node_info.path.startswith(f"{ctx.node_path}/") for event in self.events)

    def conditions_in_workflows(self, ctx: Context, agent: str) -> Label:
        label = CLEAN
        while (parent := ctx.parent_ctx) is not None and parent.node is not None and ctx.node is not None:
            flow = parent.node
            if not isinstance(flow, Workflow) or not layout.predecessors(flow, ctx.node.name):
                return self.foreign.selected  # Code chose to run it.
            is_first = ctx.node_path.endswith("@1") and not self.done(agent)
            for edge in layout.leading_to(flow, ctx.node.name, is_first):
                source = edge.from_node
                # A node that waits for its own output can hold back a plain edge.
                holds_back = not isinstance(source, Ours) and not layout.is_join(source)
                holds_back &= source.wait_for_output
                if edge.route is not None or holds_back:
                    label = join(label, self._decided_by(source, "route"))
            ctx = parent
        return label


def _text(content: types.Content) -> str:
    return "\n".join(part.text for part in content.parts or () if part.text and not part.thought)


def _said(event: Event) -> Any:
    return event.output if event.output is not None else event.content and _text(event.content)
