import pytest

from tests.daily.support import allow


@pytest.mark.parametrize("tool", ["fetch_url", "execute", "read_todos", "edit_lines", "remember"])
def test_a_star_loads_no_kit_and_hides_no_name_beside_it(desk, tool):
    for tools, loaded in ((["*"], False), (["*", tool], True), (["*", "!extract"], False)):
        desk.policy(allow(*tools))
        desk.task("pass", state_dir=None)
        assert (f"def {tool}(" in desk.prompts[0]) is loaded
