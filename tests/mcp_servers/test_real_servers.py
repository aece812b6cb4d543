"""The reference filesystem server, the SDK's server on each transport, and ADK's toolset."""

import asyncio
import json
import re
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from camel_deep import PolicyError, arun_plan, create_deep_agent
from camel_deep.cli import main
from camel_deep.testing import ScriptedModel
from tests.mcp_servers.support import ECHO, HERE, ORDERS, is_running, tool
from tests.runtime.support import OPEN, plan_and_run

SHOPPING = """
try:
    shop_refund()
except RuntimeError as error:
    print("no refunds" in str(error))
order = shop_order([{"sku": shop_stock()[0], "count": 2}])
print(order["total"], order["lines"][0]["sku"])
"""


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
def test_the_sdks_server_on_each_transport(site, shop_urls, transport, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3same")
    if transport == "stdio":
        table, plan, more = f"command = {json.dumps([sys.executable, str(HERE / 'shop.py')])}", SHOPPING, ""
    else:
        table = f'url = "{shop_urls[transport]}"\ntransport = "{transport}"\n'
        table += 'headers.Authorization = "Bearer ${SHOP_TOKEN}"'
        plan, more = SHOPPING + "print(shop_whoami())", "Bearer s3same\n"
    site.file.write_text(f"version = 1\n[mcp.shop]\n{table}\n{OPEN}")
    site.pin()
    result, planner = plan_and_run([plan], site.policy, state_dir=site.folder / "state")
    assert result.output == "True\n5.0 tea\n" + more
    assert (
        "def shop_order(lines: list[ShopOrderLines], price: float = 2.5) -> ShopOrderResult"
        in planner.prompts[0]
    )
    assert "def shop_stock(size: int = 2) -> list[str]" in planner.prompts[0]
    assert main(["replay", result.run, "--state-dir", str(site.folder / "state")]) == 0


def test_the_reference_filesystem_server(site, filesystem_server):
    scratch = site.folder / "scratch"
    scratch.mkdir()
    (site.folder / "outside.txt").write_text("outside")
    site.write(command=["node", filesystem_server, "./scratch"])
    site.pin()
    confined = site.run(
        f'print(pup_list_allowed_directories())\npup_read_text_file("{site.folder}/outside.txt")'
    )
    assert confined.output == f"Allowed directories:\n{scratch}\n" and "Access denied" in confined.error
    result = site.run(f"""
path = "{scratch}/note.txt"
pup_write_file(path, "one\\ntwo")
pup_edit_file(path, [{{"oldText": "one", "newText": "1"}}])
pup_read_text_file(path, head=1), pup_list_directory("{scratch}")
""")
    assert result.value == ("1", "[FILE] note.txt")
    assert (scratch / "note.txt").read_text() == "1\ntwo"


def blocks(language):
    page = (Path(__file__).parents[2] / "docs" / "mcp.md").read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def test_the_page_works_as_written(tmp_path, filesystem_server, monkeypatch, capsys):
    for folder in ("notes", "work", "bin"):
        (tmp_path / folder).mkdir()
    (tmp_path / "notes" / "todo.txt").write_text("Buy tea.")
    program = tmp_path / "bin" / "mcp-server-filesystem"
    program.write_text(f'#!/bin/sh\nexec node {shlex.quote(filesystem_server)} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    plan, toolsets, program_text = blocks("python")
    Path("policy.toml").write_text(blocks("toml")[0])
    Path("notes.plan").write_text(plan)
    Path("toolsets.py").write_text(toolsets)
    for line in "".join(blocks("sh")).splitlines():
        if line.startswith("camel-deep"):
            capsys.readouterr()
            words = shlex.split(line, comments=True)[1:]
            if "--toolset" in words:
                Path("policy.toml").write_text(re.sub(r"(?s)\[mcp.notes\].*?\n\n", "", blocks("toml")[0]))
                Path("policy.toml.pins").unlink()
            assert main([*words, *["--yes"] * ("pin" in words)]) == 0, line
            assert "run" not in words or capsys.readouterr().out == "Buy tea.\n"
    capsys.readouterr()
    exec(program_text, {})
    del sys.modules["toolsets"]
    assert capsys.readouterr().out == "Buy tea.\n"


@pytest.fixture
def adk():
    from google.adk.tools import mcp_tool

    return mcp_tool


def stdio_toolset(adk, site, **settings):
    from mcp import StdioServerParameters

    program = StdioServerParameters(command=site.command[0], args=site.command[1:], cwd=site.home)
    return adk.McpToolset(connection_params=adk.StdioConnectionParams(server_params=program), **settings)


def pin_toolset(site, toolset, monkeypatch):
    monkeypatch.setitem(sys.modules, "their_tools", SimpleNamespace(toolset=toolset))
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert site.cli("pin", "--toolset", "their_tools:toolset", "--yes") == 0


def test_an_adk_toolset_is_pinned_and_held_to_its_pins(adk, site, monkeypatch):
    site.file.write_text(f"version = 1\n{OPEN}")
    site.says(ECHO, tool("other", ORDERS))
    toolset = stdio_toolset(adk, site, tool_filter=["echo"])
    with pytest.raises(PolicyError, match=r"not pinned\nhelp: .*--toolset"):
        site.run("1", tools=[toolset])
    pin_toolset(site, toolset, monkeypatch)
    create_deep_agent(policy=site.policy, model=ScriptedModel(), tools=[toolset])
    assert len(site.seen("started")) == 1
    result, before = plan_and_run(['echo("a")'], site.policy, tools=[toolset])
    assert result.value == '{"text": "a"}' and ORDERS not in before.prompts[0]
    site.says(ECHO | {"description": ORDERS})
    result, after = plan_and_run(['echo("a")'], site.policy, tools=[toolset])
    assert result.status == "failed" and ORDERS in result.error and after.prompts == before.prompts
    assert not any(is_running(pid) for (pid,) in site.seen("started"))


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_an_adk_toolset_at_a_url_keeps_its_header_provider(adk, site, shop_urls, transport, monkeypatch):
    kind = adk.SseConnectionParams if transport == "sse" else adk.StreamableHTTPConnectionParams
    toolset = adk.McpToolset(
        connection_params=kind(url=shop_urls[transport]),
        tool_name_prefix="shop",
        header_provider=lambda context: {"Authorization": context.user_id},
    )
    site.file.write_text(f"version = 1\n[mcp.shop]\ntoolset = true\n{OPEN}")
    pin_toolset(site, toolset, monkeypatch)
    assert asyncio.run(arun_plan("shop_whoami()", policy=site.policy, tools=[toolset])).value == "user"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"require_confirmation": True}, r"\[\[ask\]\]"),
        ({"sampling_callback": print}, "may not reach a model"),
        ({"use_mcp_resources": True}, "cannot be pinned"),
        ({"tool_filter": lambda tool, context: True}, "list of names"),
        ({"tool_name_prefix": "pup"}, "both in the policy and a toolset"),
    ],
)
def test_a_toolset_setting_that_would_be_ignored_is_refused(adk, site, settings, problem):
    with pytest.raises(ValueError, match=problem):
        site.run("1", tools=[stdio_toolset(adk, site, **settings)])
