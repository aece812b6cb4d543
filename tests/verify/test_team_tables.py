"""`[agent.NAME]`, `[[implies]]` and `[closure]`."""

import pytest

from camel_deep.policy import PolicyError
from tests.verify.worlds import policy

PII = 'classes = ["pii"]\n'


def forbidding(name):
    return f'{PII}[closure]\nforbid = ["{name}"]'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[agent.main]\nexposed = true", "the root cannot be exposed"),
        ('[agent.main]\ndelegates = ["raeder"]\n[agent.reader]', 'did you mean "reader"'),
        ('[agent]\ntools = ["ls"]', "the agent has no name"),
        ('[agent."a b"]', "cannot name an agent"),
        ('[agent.a]\ntool = ["ls"]', 'did you mean "tools"'),
        ('[agent.main]\nmodel = "local"', "write [[model]]"),
        ('[agent.main]\nprompt = "Be brief."', "pass instruction="),
        ("[agent.a]\nprompt = 3", "prompt must be text"),
        ('[agent.a]\nmounts = { "/a" = "rx" }', '"ro" or "rw"'),
        ('[[implies]]\ngives = "x"', '"when" is missing'),
        ('[[implies]]\nwhen = []\ngives = "x"', "when is empty"),
        ('[[implies]]\nwhen = ["network"]\ngives = "x"', 'nothing gives "network"'),
        (
            '[[implies]]\nwhen = ["calls:a"]\ngives = "leak"\n[closure]\nforbid = ["laek"]',
            'did you mean "leak"',
        ),
        ("[closure]", '"forbid" is missing'),
        (forbidding("read:pii"), "did you mean reads:CLASS"),
        (forbidding("reads:PII"), 'did you mean "pii"'),
        (forbidding("reads:untrustd"), 'did you mean "untrusted"'),
        (forbidding("reads: pii"), "remove the space"),
        (forbidding("passes:pii"), "write passes:CLASS:TOOL"),
        (forbidding("passes:untrusted:send"), "write steered:TOOL"),
        (forbidding("calls:send_*"), "exact names, not patterns"),
        (forbidding("calls:"), "write calls:TOOL"),
    ],
)
def test_a_mistake_is_refused_with_its_line(text, words):
    with pytest.raises(PolicyError) as raised:
        policy(text)
    assert words in str(raised.value)
    assert raised.value.line > 1


def test_the_team_is_the_root_and_its_transitive_delegates():
    links = {"main": ["b"], "b": ["c"], "c": ["b"], "d": []}
    text = "".join(f"[agent.{name}]\ndelegates = {delegates}\n" for name, delegates in links.items())
    assert policy(text)._document.team.members() == ("main", "b", "c")
    assert policy("")._document.team.members() == ("main",)


def test_an_empty_list_of_tools_is_none_and_no_list_is_all():
    team = policy("[agent.a]\ntools = []\n[agent.b]")._document.team
    assert (team.agent("a").has_tool("ls"), team.agent("b").has_tool("ls")) == (False, True)


def test_an_exposed_agent_has_observe_unless_it_is_excluded():
    exposed = "[agent.a]\nexposed = true\ntools = "
    assert policy(exposed + '["ls"]')._document.team.agent("a").has_tool("observe")
    assert not policy(exposed + '["ls", "!observe"]')._document.team.agent("a").has_tool("observe")


def test_extract_is_forbidden_under_its_other_name_too():
    assert policy(forbidding("calls:query_ai_assistant"))._document.team.forbid == ("calls:extract",)


def test_plain_words():
    words = policy(
        f'{PII}[agent.main]\ntools = ["task"]\ndelegates = ["a"]\n[agent.a]\nexposed = true\n[agent.b]\n'
        '[[implies]]\nwhen = ["reads:pii", "steered:send"]\ngives = "leak"\n[closure]\nforbid = ["leak"]'
    ).describe()
    assert "- main: has task; delegates to a." in words
    assert "- a: has every tool; is exposed" in words
    assert "- b: has every tool; no agent of the team delegates to it." in words
    assert 'A team that can read pii data and give send untrusted arguments can reach "leak".' in words
    assert 'The team may not start if it can reach "leak".' in words
