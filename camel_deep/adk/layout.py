"""Reads the shape of a pipeline from ADK's own objects, which no client can change."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from google.adk.agents import BaseAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.workflow import START, BaseNode, JoinNode, Workflow

if TYPE_CHECKING:
    from google.adk.workflow import Edge

_SHELLS: tuple[type[BaseAgent], ...] = (SequentialAgent, ParallelAgent, LoopAgent)


def shell_of(node: Any) -> type[BaseAgent] | None:
    """Say which of ADK's three shells a node is. A subclass that runs its agents its own way is none."""
    runs = getattr(type(node), "_run_async_impl", None)
    return next((shell for shell in _SHELLS if runs is shell._run_async_impl), None)


def is_join(node: BaseNode) -> bool:
    return type(node) is JoinNode and node.input_schema is None and node.output_schema is None


def children(node: BaseNode) -> list[BaseNode]:
    if isinstance(node, Workflow):
        return [each for each in (node.graph.nodes if node.graph else ()) if each.name != START.name]
    wrapped = getattr(node, "_node", None)  # A parallel worker's.
    return [*getattr(node, "sub_agents", ()), *([wrapped] if isinstance(wrapped, BaseNode) else [])]


def within(node: BaseNode) -> Iterator[BaseNode]:
    """Yield a node and all below it."""
    yield node
    for child in children(node):
        yield from within(child)


def ancestry(agent: BaseAgent) -> Iterator[tuple[BaseAgent, int]]:
    """Yield each agent above this one, nearest first, with the place of the child that leads to it."""
    while (parent := agent.parent_agent) is not None:
        yield parent, [child.name for child in parent.sub_agents].index(agent.name)
        agent = parent


def edges(flow: Workflow) -> list[Edge]:
    return flow.graph.edges if flow.graph else []


def predecessors(flow: Workflow, name: str) -> list[BaseNode]:
    return list({e.from_node.name: e.from_node for e in edges(flow) if e.to_node.name == name}.values())


def leading_to(flow: Workflow, name: str, first_time: bool) -> list[Edge]:
    """Return the edges on any way to a node. The `first_time`, none of those ways has passed through it."""
    reached = {START.name}
    usable = [edge for edge in edges(flow) if not (first_time and edge.from_node.name == name)]
    while new := {edge.to_node.name for edge in usable if edge.from_node.name in reached} - reached:
        reached |= new
    usable = [edge for edge in usable if edge.from_node.name in reached]
    leading = {name}
    while new := {edge.from_node.name for edge in usable if edge.to_node.name in leading} - leading:
        leading |= new
    return [edge for edge in usable if edge.to_node.name in leading]
