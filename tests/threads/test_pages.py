import re

from camel_deep import Policy
from camel_deep.cli.arguments import build_parser
from camel_deep.cli.chat.commands import COMMANDS
from tests.cli.support import ROOT


def page(name: str) -> str:
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)


def test_the_examples_of_conversations_run_one_after_another():
    names, examples = {"__name__": "example"}, blocks("conversations.md", "python")
    for example in examples:
        exec(example, names)
    assert len(examples) == 4
    assert Policy.parse("version = 1\n" + blocks("conversations.md", "toml")[0])._limits.model_calls == 20


def test_the_example_of_moving_over_makes_an_agent():
    names = {"__name__": "example"}
    exec(blocks("moving-over.md", "python")[0], names)
    assert names["root_agent"].name == "writer"


def test_the_chat_page_has_every_command_and_its_command_lines_parse():
    assert all(f"`{name}" in page("chat.md") for name in COMMANDS)
    lines = blocks("chat.md", "sh")[0].splitlines()
    assert [build_parser().parse_args(line.split()[1:]).command for line in lines] == ["init", "chat"]
