"""One turn of our agent as a step of a pipeline: whether it begins, what it is given and what it hands on."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from google.adk.agents import InvocationContext, LoopAgent
from google.adk.events import Event
from google.adk.workflow import DEFAULT_ROUTE, Workflow

from camel_deep.adk import layout, seals
from camel_deep.adk.task import called_by_agent_tool, messages_sent, users_task
from camel_deep.adk.upstream import Data, Invocation, Ours
from camel_deep.labels import CLEAN, Label, Part, join
from camel_deep.runtime.handing import Handed, result_of

if TYPE_CHECKING:
    from google.adk.agents.context import Context

    from camel_deep.runtime.result import RunResult
    from camel_deep.runtime.threads.talk import Talk

UPSTREAM = "upstream"

_ABOUT = (
    f"You are one step of a pipeline. The variable `{UPSTREAM}` holds the result of the step before you: a "
    "dict by name if there were several, and None if there is none yet. Your plan's result goes to the next."
)
_AS_A_TOOL = f"Do what your standing instructions say, with the request in `{UPSTREAM}`."


class Node(NamedTuple):
    """How ADK's node runner started the agent."""

    ctx: Context
    given: Any


class Step:
    def __init__(self, agent: Ours, ctx: InvocationContext, node: Node | None) -> None:
        self._agent, self._ctx, self._node = agent, ctx, node
        self._so_far = Invocation(ctx)
        self._above = node and node.ctx.parent_ctx and node.ctx.parent_ctx.node
        self._loops = [(p, n) for p, n in layout.ancestry(agent) if layout.shell_of(p) is LoopAgent]
        self._key: str | None = None
        self.conditions: Label = CLEAN

    @property
    def _is_in_hidden_workflow(self) -> bool:
        """ADK does not show a shell's agents the Workflow that the shell is a node of."""
        return self._node is None and "/" in (self._ctx.node_path or "")

    @property
    def repeats(self) -> bool:
        """Whether a loop has come round to it again. A turn that is resumed must not run twice."""
        ctx, name, events = self._ctx, self._agent.name, self._so_far.events
        own = [place for place, event in enumerate(events) if event.author == name and event.content]
        if not own:
            return False
        if isinstance(self._above, Workflow) or self._is_in_hidden_workflow:
            here = self._node.ctx.node_path if self._node else ctx.node_path
            if all(events[place].node_info.path != here for place in own):
                return True
        if seals.facts_of(events[own[-1]]).get("status") != "done":
            return False
        if not ctx.is_resumable:
            return bool(self._loops) and len(messages_sent(ctx)) == 1
        for loop, place in self._loops:
            states = [e.actions.agent_state or {} for e in events[own[-1] :] if e.author == loop.name]
            if states and states[-1].get("current_sub_agent") == loop.sub_agents[place].name:
                return True
        return False

    def task(self, instruction: str | None) -> str:
        """Raises `NoTask`."""
        if instruction and called_by_agent_tool(self._ctx):
            return _AS_A_TOOL
        return users_task(self._ctx, None if self.repeats else self._agent.name)

    def still_asking(self) -> Event | None:
        """Ask an open question again, or a resumed ParallelAgent would take this step to be over."""
        endings = self._so_far.endings(self._agent.name)
        if not (
            self._ctx.is_resumable and self._node is None and endings and endings[-1].long_running_tool_ids
        ):
            return None
        fields = {"invocation_id", "author", "branch", "content", "custom_metadata", "long_running_tool_ids"}
        return Event(**{name: getattr(endings[-1], name) for name in fields})

    def begin(self, talk: Talk, resumes: bool) -> Talk:
        """Give a turn what came from upstream. It blocks, and raises `NoTask` or `JournalError`."""
        if self._above is None and self._agent.parent_agent is None and not called_by_agent_tool(self._ctx):
            return talk
        self._key = seals.load_key(Path(talk.setup.state_dir or ""))
        self.conditions = self._conditions()
        setup = replace(talk.setup, conditions=self.conditions)  # A resumed turn's follow-ups need them too.
        if resumes or (data := self._upstream()) is None:
            return replace(talk, setup=setup)
        setup = replace(setup, inputs={**(setup.inputs or {}), UPSTREAM: Handed(data)})
        return replace(talk, setup=setup, instruction="\n\n".join(filter(None, [talk.instruction, _ABOUT])))

    def _conditions(self) -> Label:
        so_far = self._so_far
        if self._is_in_hidden_workflow or called_by_agent_tool(self._ctx):
            return so_far.foreign.selected
        label = so_far.conditions_under_agents(self._agent)
        if self._node is not None:
            label = join(label, so_far.conditions_in_workflows(self._node.ctx, self._agent.name))
        return label

    def _upstream(self) -> Data | None:
        so_far, node = self._so_far, self._node
        if node is not None and node.ctx.parent_ctx is not None and self._above is not None:
            if isinstance(self._above, Workflow):
                data = so_far.delivered(node.ctx.parent_ctx, self._above, self._agent.name, node.given)
            else:
                data = None if self._agent.parent_agent else so_far.from_elsewhere(node.given)
        else:
            data = so_far.before(self._agent)
        if called_by_agent_tool(self._ctx) and (data is None or data == Part(None, CLEAN)):
            return so_far.from_elsewhere(self._ctx.user_content)
        return data

    def end(self, event: Event, result: RunResult | None = None) -> Event:
        """Add to a turn's last event what the pipeline goes by. With no `result` nothing was run."""
        if result is None or result.status != "done":
            if self._loops and not event.long_running_tool_ids:
                event.actions.escalate = True
            return event
        if self._key is None:
            return event
        value, label = result_of(result)
        seals.seal(self._ctx, event, Part(value, join(label, self.conditions)), self._key)
        route, exit_loop = self._agent.branching
        if self._above is not None:
            event.output = value
            event.actions.route = route(value) if route else None
            if value is None and event.actions.route is None:
                # With neither, ADK would hold the next step back: a branch that no label knows of.
                event.actions.route = DEFAULT_ROUTE
        if exit_loop and self._loops and exit_loop(value):
            event.actions.escalate = True
        return event
