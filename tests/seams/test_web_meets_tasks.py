"""The web tools and the browser, with parallel tasks, approvals and resuming. This runs real Chromium."""

import threading

import pytest

from camel_deep import Policy, resume_run, run_plan
from camel_deep.testing import ScriptedModel
from tests.web.conftest import internet, real_browser  # noqa: F401
from tests.web.support import redirect

ANY = 'trust = "any"\naccepts = ["private"]'
FIELD = """<input aria-label=Name oninput="fetch(location.pathname + '/' + this.value)">"""


@pytest.mark.usefixtures("real_browser")
def test_a_task_does_not_type_into_the_page_that_another_opened(internet):  # noqa: F811
    site = internet.site({"/one": FIELD, "/two": FIELD}, "a.test")
    both_are_open = threading.Barrier(2, timeout=60)

    def meet() -> None:
        both_are_open.wait()

    policy = Policy.parse(f'version = 1\n[[allow]]\ntools = ["browser_*", "task", "meet"]\n{ANY}')
    child = 'browser_navigate("http://a.test/" + name)\nmeet()\nbrowser_type("Name", name)'
    plan = 'parallel([subtask("general_purpose", "Fill it in", name=n) for n in ["one", "two"]])'
    model = ScriptedModel(lambda _: child)
    result = run_plan(plan, policy=policy, tools=[meet], model=model)
    assert not {"/one/two", "/two/one"} & set(site.paths())
    assert result.status == "denied" and any("another task of this agent" in text for text in model.prompts)


REDIRECTS = f"""
version = 1
[[source]]
hosts = ["clinic.test"]
classes = ["pii"]
[[ask]]
tools = ["fetch_url"]
hosts = ["a.test", "clinic.test"]
[[ask]]
tools = ["publish"]
{ANY}
[[ask]]
tools = ["confirm"]
"""


def test_a_redirect_after_an_approval_keeps_its_label_through_another_pause(internet, tmp_path):  # noqa: F811
    first = internet.site({"/": redirect("http://clinic.test/")}, "a.test")
    internet.site({"/": "diagnosis"}, "clinic.test")

    def confirm() -> None: ...

    def publish(text: str) -> None: ...

    given = {"policy": Policy.parse(REDIRECTS), "tools": [confirm, publish], "state_dir": tmp_path}
    result = run_plan('text = fetch_url("http://a.test/")\nconfirm()\npublish(text)', **given)
    for _ in range(2):
        result = resume_run(result.run, answer="approve", pending_id=result.pending.id, approver="a", **given)
    assert (result.status, first.paths()) == ("denied", ["/"]) and "pii" in result.error
