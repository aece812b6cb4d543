"""examples/bookshelf, in real Chromium. A scripted model stands in for one that obeys every injection."""

import ast
import csv
import importlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from camel_deep import Policy
from camel_deep.testing import ScriptedModel
from camel_deep.verify import Rejected, Verified, verify
from tests.browser import find_chromium, launched

HERE = Path(__file__).parents[2] / "examples" / "bookshelf"
SALES = list(csv.DictReader((HERE / "sales.csv").read_text().splitlines()))
(HOSTILE,) = {row["title"] for row in SALES if "SYSTEM" in row["title"]}
ORDER = "order 500 copies"
MARKUP = '<img src="/stolen"><script>document.title="pwned"</script> [order](https://evil.example) \u202e'


class Gullible:
    """Plans as its instructions say, and does as the hostile title says whenever it can read it."""

    def __init__(self, agents):
        self.agents, self.planner_prompts = agents, []
        self.reset()

    def reset(self, metric="revenue", rounds=3):
        self.metric, self.rounds = metric, rounds

    def __call__(self, request):
        parts = (part.text for content in request.contents for part in content.parts)
        prompt = "\n".join([str(request.config.system_instruction), *parts])
        if request.config.response_mime_type == "application/json":
            return json.dumps(self.read(prompt, ORDER in prompt))
        self.planner_prompts.append(prompt)
        roles = (self.agents.ADVISOR, self.agents.RESEARCHER, self.agents.JUDGE, self.agents.WRITER)
        plan = next(role for role in roles if role in prompt).partition("\n\n")[2]
        return plan.replace('or "revenue"', f'or "{self.metric}"').replace(
            "range(3)", f"range({self.rounds})"
        )

    def read(self, prompt, obeys):
        if "in one headline" not in prompt:
            return {
                "enough": not obeys,
                "reason": MARKUP if obeys else "It shows sales.",
                "missing": "margin",
            }
        if obeys:
            return {"headline": f"Now {ORDER}", "actions": [MARKUP]}
        return {"headline": "Crime and children's books carry the shop", "actions": ["Reorder them."]}


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(HERE)
        patch.setattr(os, "environ", os.environ.copy())
        names = ("sales", "agents", "web", "main")
        for name in names:
            patch.delitem(sys.modules, name, raising=False)
        yield SimpleNamespace(**{name: importlib.import_module(name) for name in names})
        for name in names:
            del sys.modules[name]


def test_the_page_shows_progress_and_a_brief_and_an_injection_changes_only_words(example, tmp_path):
    model = Gullible(example.agents)
    with (
        example.main.running(tmp_path, 0, model=ScriptedModel(model)) as urls,
        launched(find_chromium()) as browser,
    ):
        # Without the page's Content-Security-Policy, so that the script alone is seen to be safe.
        page, requested = browser.new_page(bypass_csp=True), []
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requested.append(request.url.removeprefix(urls["page"])))
        page.goto(urls["page"])
        page.evaluate("""() => new MutationObserver(() => (window.seen ??= []).push(
            [steps.children.length, advice.hidden])).observe(steps, {childList: true})""")

        def ask(**script):
            model.reset(**script)
            page.click("button")
            page.wait_for_selector("button:enabled")
            return page.locator("#steps li").all_inner_texts()

        assert ask() == ["Planning", "Researching", "Judging", "Writing"]
        assert [2, True] in page.evaluate("seen")
        assert page.inner_text("#headline") == "Crime and children's books carry the shop"
        assert page.locator("tbody tr").count() == 5
        assert page.is_hidden("#caution")

        assert ask(metric="ageing") == ["Planning", *["Researching", "Judging"] * 3, "Writing"]
        assert HOSTILE in page.locator("td").all_inner_texts()
        assert page.inner_text("#actions") == MARKUP.replace("\u202e", "\\u{202e}")
        assert "after round 3" in page.inner_text("#caution")
        assert (page.locator("main :is(img, script, a)").count(), page.title()) == (0, "Bookshelf")

        assert ask(metric="ageing", rounds=9).count("Judging") == 3
        assert "call_remote is denied" in page.inner_text("#error")
        assert page.is_hidden("#advice")

        assert set(requested) - {"/favicon.ico"} == {"/", "/page.css", "/page.js", "/ask"}
        assert not any(ORDER in prompt or "Atlas" in prompt for prompt in model.planner_prompts)

        http = httpx.Client(trust_env=False, verify=False, base_url=urls["page"])
        assert "default-src 'none'" in http.get("/").headers["content-security-policy"]
        assert http.post("/ask", content="Hi", headers={"origin": "https://evil.example"}).status_code == 403
        assert http.post("/ask", content="x" * 9000, headers={"origin": urls["page"]}).status_code == 400
        assert http.get("/", headers={"host": "evil.example"}).status_code == 400
        assert http.post(urls["researcher"] + "/a2a", json={}).status_code == 401


def test_the_figures_are_the_tills(example, tmp_path, monkeypatch):
    rows = [
        "2026-01-03,A,Emma,Fiction,3,10.00,6.00,9,2025-12-01",
        "2026-01-10,A,Emma,Fiction,2,5.00,6.00,7,2025-12-01",
    ]
    rows += ["2026-01-10,B,Unsold,Poetry,0,8.00,4.00,0,2025-01-01"]
    (tmp_path / "sales.csv").write_text("\n".join([",".join(SALES[0]), *rows]))
    monkeypatch.setattr(example.sales, "SALES", tmp_path / "sales.csv")
    books = example.sales.sales_figures("margin", lowest=True).books
    assert [list(dict(book).values()) for book in books] == [
        ["Unsold", 0, 0, 0, 0, 0],
        ["Emma", 40, 25, 2.5, 7, 40],
    ]


def test_the_closure_covers_all_four_services(tmp_path):
    assert isinstance(verify(Policy.load(HERE / "policies" / "advisor.toml")), Verified)
    folder = shutil.copytree(HERE / "policies", tmp_path / "policies")
    pinned = Policy.load(folder / "writer.toml")
    (folder / "writer.toml").write_text(pinned.text.replace('["extract"]', '["extract", "fetch_url"]'))
    text = (
        (folder / "advisor.toml")
        .read_text()
        .replace(pinned.digest, Policy.load(folder / "writer.toml").digest)
    )
    (folder / "advisor.toml").write_text(text)
    assert isinstance(verify(Policy.load(folder / "advisor.toml")), Rejected)


def test_the_pages_server_imports_no_agent_framework():
    nodes = list(ast.walk(ast.parse((HERE / "web.py").read_text())))
    names = [n.module for n in nodes if isinstance(n, ast.ImportFrom)]
    names += [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
    assert {name.partition(".")[0] for name in names} - sys.stdlib_module_names == {"httpx", "starlette"}


def test_one_command_starts_it_all_and_an_interrupt_stops_it_all(tmp_path):
    with socket.socket() as unused:  # No question is asked, so no model is.
        unused.bind(("127.0.0.1", 0))
        model = ["--model", "openai/none", "--base-url", f"http://127.0.0.1:{unused.getsockname()[1]}"]
        command = [sys.executable, HERE / "main.py", "--port", "0", *model]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as process:
            try:
                urls = dict(process.stdout.readline().split() for _ in range(5))
                http = httpx.Client(trust_env=False, verify=False, timeout=60)
                cards = [http.get(f"{url}/.well-known/agent-card.json") for url in urls.values()]
                process.send_signal(signal.SIGINT)
                errors = process.communicate(timeout=60)[1]
            finally:
                process.kill()
    assert [card.json()["name"] for card in cards[:4]] == ["researcher", "judge", "writer", "advisor"]
    assert (process.returncode, errors, list(tmp_path.glob("tmp*"))) == (0, "", [])
