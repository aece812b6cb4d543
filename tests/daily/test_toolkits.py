import pytest

from tests.daily.support import allow, rule


@pytest.mark.parametrize("tool", ["fetch_url", "execute", "remember"])
def test_a_star_loads_no_kit_and_hides_no_name_beside_it(desk, tool):
    for tools, loaded in ((["*"], False), (["*", tool], True), (["*", "!extract"], False)):
        desk.policy(allow(*tools))
        desk.task("pass", state_dir=None)
        assert (f"def {tool}(" in desk.prompts[0]) is loaded


EDIT = "edit_lines('/a', [{'op': 'append', 'text': 'b'}])"


@pytest.mark.parametrize(
    "more",
    [
        "",
        rule("deny", "write_file", more='paths = ["/b"]'),
        allow("read_*"),
        allow("edit_*"),
        allow("*", "!write_file"),
    ],
)
def test_a_star_has_the_tools_that_are_kept_in_files(desk, more):
    desk.policy(allow("*"), more)
    file = desk.file("a", "a\n")
    plan = f"{EDIT}\nadd_todo('c')\nremember('d')\nread_todos()[0]['content']"
    result = desk.task(plan, memory=["/AGENTS.md"])
    assert (result.value, file.read_text()) == ("c", "a\nb\n")
    assert desk.replayed(result).value == "c"
    desk.task("pass")
    assert "def remember(" not in desk.prompts[0]


@pytest.mark.parametrize(
    "policy",
    [
        allow("*", "!write_file", "!edit_file"),
        allow("*") + rule("deny", "write_file", "edit_file", more=""),
        allow("*") + rule("deny", more='args.content.starts_with = "#!"'),
        allow("*") + rule("ask", "edit_file", more="always = true"),
        allow("*") + '[agent.main]\ntools = ["*", "!edit_file"]',
    ],
)
def test_a_star_is_no_way_round_what_holds_the_plain_tools(desk, policy):
    desk.policy(policy)
    desk.file("a", "a\n")
    for plan in (EDIT, "add_todo('c')", "remember('d')"):
        assert "is not defined" in desk.task(*[plan] * 4, memory=["/AGENTS.md"]).error
    assert [(file.name, file.read_text()) for file in desk.root.glob("[!.]*")] == [("a", "a\n")]


@pytest.mark.parametrize("loading", [["*"], ["edit_lines", "*_todo*", "remember"]])
@pytest.mark.parametrize("plan", [EDIT, "add_todo('c')", "remember('d')"])
def test_a_rule_that_excludes_a_plain_tool_grants_none_that_does_its_work(desk, loading, plan):
    desk.policy(rule("ask", *loading), allow("*", "!write_file"))
    desk.file("a", "a\n")
    assert desk.task(plan, memory=["/AGENTS.md"]).status == "paused"
    desk.policy(allow("*", "!write_file", "edit_lines", "*_todo*", "remember"))
    assert desk.task(plan, memory=["/AGENTS.md"]).status == "done"
