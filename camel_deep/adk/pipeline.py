"""`verify_pipeline`: the closure of all our agents in one ADK pipeline."""

from __future__ import annotations

from collections.abc import Iterator

from google.adk.agents import LoopAgent, ParallelAgent
from google.adk.workflow import START, BaseNode, Workflow

from camel_deep.adk import layout
from camel_deep.adk.agent import DeepAgent
from camel_deep.adk.create import ready_now
from camel_deep.policy.schema import PRIVATE
from camel_deep.policy.team import READS_UNTRUSTED
from camel_deep.runtime.job import check_setup
from camel_deep.verify.api import DEFAULT_SECONDS
from camel_deep.verify.joint import Party, verify_together
from camel_deep.verify.prover import Prover
from camel_deep.verify.solver import GaveUp
from camel_deep.verify.team import changed
from camel_deep.verify.verdicts import Inconclusive, UnsafeTeam, Verified

_FROM_ELSEWHERE = frozenset({READS_UNTRUSTED, f"reads:{PRIVATE}"})


def verify_pipeline(root: BaseNode, *, seconds: float = DEFAULT_SECONDS) -> Verified:
    """Prove that the agents from `create_deep_agent` under `root` reach nothing forbidden between them.

    Each agent's capabilities come from its own policy. What any of the policies implies or forbids holds
    for all. Raises `UnsafeTeam`, whose `verdict` is Rejected or Inconclusive, unless that is proved.
    """
    if not isinstance(root, BaseNode):
        raise TypeError("verify_pipeline takes a Workflow or an agent: for an App, pass app.root_agent")
    parties = [_party(agent, exposed) for agent, exposed in _agents(root, after_others=False)]
    if not parties:
        raise ValueError(f"{root.name} holds no agent from create_deep_agent, so there is nothing to verify")
    try:
        verdict = verify_together(parties, Prover(seconds))
    except GaveUp as error:
        verdict = Inconclusive(str(error))
    if not isinstance(verdict, Verified):
        raise UnsafeTeam(verdict)
    return verdict


def _agents(node: BaseNode, after_others: bool) -> Iterator[tuple[DeepAgent, bool]]:
    """Yield each of our agents, and whether a node that is not ours can come before it."""
    if isinstance(node, DeepAgent):
        yield node, after_others
        return
    shell, steps = layout.shell_of(node), layout.children(node)
    # An AgentTool's agent.
    steps += [
        tool.agent for tool in getattr(node, "tools", ()) if isinstance(getattr(tool, "agent", 0), BaseNode)
    ]
    for place, step in enumerate(steps):
        if isinstance(node, Workflow):
            earlier = [edge.from_node for edge in layout.leading_to(node, step.name, first_time=False)]
        elif shell is None:
            earlier = [node]
        else:
            earlier = [] if shell is ParallelAgent else steps if shell is LoopAgent else steps[:place]
        yield from _agents(step, after_others or any(map(_holds_others, earlier)))


def _holds_others(node: BaseNode) -> bool:
    return not all(
        isinstance(each, DeepAgent | Workflow) or layout.shell_of(each) or layout.is_join(each)
        for each in layout.within(node)
        if each.name != START.name
    )


def _party(agent: DeepAgent, after_others: bool) -> Party:
    setup = agent._settings.talk.setup
    ready = ready_now(setup)
    run = check_setup(ready)
    # A toolset lists its tools anew in each turn, so they may be any that the rules select.
    tools = run.loaded() if ready is setup else {}
    policy = setup.policy if run.roster is None else changed(setup.policy, team=run.roster.team)
    return Party(agent.name, policy, tools, _FROM_ELSEWHERE if after_others else frozenset())
