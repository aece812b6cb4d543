"""A call acts on the page that its plan takes to be open. This runs real Chromium."""

import pytest

from tests.runtime.support import plan_and_run
from tests.web.support import allowing

pytestmark = pytest.mark.usefixtures("real_browser")

FIELD = """<input aria-label=Name oninput="fetch(location.pathname + '/' + this.value)">"""
MORE = """
[[allow]]
name = "clinic"
tools = ["browser_*"]
hosts = ["a.test", "clinic.test"]
trust = "any"
accepts = ["*"]
[[allow]]
name = "publish"
tools = ["publish"]
trust = "any"
accepts = ["private"]
[[source]]
tools = ["browser_navigate"]
hosts = ["clinic.test"]
classes = ["pii"]
"""
POLICY = allowing("a.test", tools='"browser_*"', more=MORE)


def test_a_page_cannot_keep_the_browser_or_shed_its_source(internet):
    routes = {
        "/guarded": "<button>Go</button><script>onbeforeunload = event => event.preventDefault()</script>",
        "/nagging": "<p>nag<script>onload = () => setInterval(alert, 100)</script>",
        "/free": "<a href=http://clinic.test/>Clinic</a>",
    }
    internet.site(routes, "a.test")
    internet.site({"/": "<p>diagnosis"}, "clinic.test")
    published = []

    def publish(text: str) -> None:
        published.append(text)

    plan = """
browser_navigate("http://a.test/guarded")
browser_click("Go")
publish(browser_navigate("http://a.test/nagging").text)
publish(browser_navigate("http://a.test/free").text)
publish(browser_click("Clinic").text)"""
    result, _ = plan_and_run([plan, "1"], POLICY, tools=[publish])
    assert published == ["nag", "Clinic"]
    assert [call.decision for call in result.calls[-2:]] == ["allow", "deny"]


def test_a_retry_does_not_act_on_the_page_that_the_failed_plan_left_open(internet, tmp_path):
    site = internet.site({"/one": FIELD, "/two": FIELD}, "a.test")
    one, two = 'browser_navigate("http://a.test/one")\n', 'browser_navigate("http://a.test/two")\n'
    plans = [
        one + two + 'browser_type("Nmae", "x")',
        one + two + 'browser_type("Name", "second")\n1 / 0',
        one + 'browser_type("Name", "astray")',
        'browser_navigate("http://a.test/one#2")\nbrowser_type("Name", "first")',
    ]
    result, planner = plan_and_run(plans, POLICY, state_dir=tmp_path)
    assert result.status == "done", result.error
    assert [path for path in site.paths() if path.count("/") == 2] == ["/two/second", "/one/first"]
    assert "on another page" in planner.prompts[-1]
