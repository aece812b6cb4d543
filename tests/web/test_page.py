"""The snippets of docs/web.md."""

import re
from pathlib import Path

from camel_deep import Policy, run_plan
from camel_deep.tools.browser.programs import SERVER_VERSION
from tests.web.support import Authority

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "web.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_first_policy_runs_the_first_plan(internet, tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    internet.site({"/install": "<h1>Install</h1>"}, "docs.example.com", authority.server("docs.example.com"))
    policy = Policy.parse(blocks("toml")[0])
    assert run_plan(blocks("python")[0], policy=policy).output == "# Install\n"
    leak = run_plan('fetch_url("https://docs.example.com/?" + key)', policy=policy, inputs={"key": "k"})
    assert leak.status == "denied"


def test_the_other_policies_fit_the_tools():
    for text in blocks("toml")[1:]:
        assert (
            run_plan('browser_navigate("http://127.0.0.1:9/")', policy=Policy.parse(text)).status == "denied"
        )


def test_one_release_of_the_server_is_named_everywhere():
    assert f"@playwright/mcp@{SERVER_VERSION}\n" in PAGE
    assert f"version={SERVER_VERSION}\n" in (ROOT / ".ci" / "browser").read_text()
