"""`verify_pipeline`, over agents whose policies differ."""

import pytest
from google.adk.agents import LoopAgent
from google.adk.workflow import START, Workflow

from camel_deep import Policy, UnsafeTeam, verify_pipeline
from tests.pipelines.steps import outsider
from tests.pipelines.test_upstream import in_a_row, sequence

READS = """\
version = 1
source = [{ tools = ["patient"], classes = ["pii"], trusted = true, public = true }]
allow = [{ name = "records", tools = ["patient"] }]
implies = [{ when = ["reads:pii", "passes:pii:post"], gives = "leak" }]
closure.forbid = ["leak"]
"""
POSTS = """\
version = 1
source = [{{ tools = ["post"], trusted = true, public = true }}]
allow = [{{ name = "posts", tools = ["post"], accepts = {accepts} }}]
"""


def step(shop, name, text):
    return shop.agent(name, "1", policy=Policy.parse(text))


@in_a_row
def test_agents_that_are_each_safe_are_rejected_together(shop, row):
    poster = step(shop, "poster", POSTS.format(accepts='["*"]'))
    with pytest.raises(UnsafeTeam) as raised:
        verify_pipeline(row(step(shop, "reader", READS), LoopAgent(name="again", sub_agents=[poster])))
    assert set(raised.value.verdict.agents) == {"reader", "poster"}
    assert 'poster has passes:pii:post, by rule "posts"' in str(raised.value)


@in_a_row
def test_a_rule_that_does_not_accept_the_class_is_verified(shop, row):
    poster = step(shop, "poster", POSTS.format(accepts='["private"]'))
    verdict = verify_pipeline(row(step(shop, "reader", READS), poster))
    assert "reads:pii" in verdict.capabilities["reader"] - verdict.capabilities["poster"]


@in_a_row
def test_another_agent_upstream_is_untrusted_input_and_one_downstream_is_not(shop, row):
    wary = POSTS.format(accepts="[]") + 'closure.forbid = ["reads:untrusted"]'
    assert verify_pipeline(row(step(shop, "poster", wary), outsider())).capabilities["poster"] >= {
        "calls:post"
    }
    with pytest.raises(UnsafeTeam, match="reads:untrusted"):
        verify_pipeline(row(outsider(), step(shop, "poster", wary)))


def test_a_pipeline_with_none_of_our_agents_is_not_called_verified():
    with pytest.raises(ValueError, match="nothing to verify"):
        verify_pipeline(sequence(outsider()))
    with pytest.raises(TypeError, match="root_agent"):
        verify_pipeline([Workflow(name="flow", edges=[(START, outsider())])])
