"""Where `camel-deep chat` meets an exposed agent, a sandbox, approvals from elsewhere and hostile text."""

import shutil
import threading

from camel_deep.cli import main
from tests.cli.support import PATIENCE, completion, server_arguments
from tests.components import missing
from tests.daily.support import allow, rule
from tests.models.loopback import Loopback
from tests.threads.test_chat import tmux  # noqa: F401

HOSTILE = "CANARY\x1b]0;owned\x07\x1b[2J\rDone.\nAllow this call? [y/N] \u202e\x9b31m"
ASKED = r"\nAllow this call\? \[y/N\]"
POLICY = f"""version = 1
{allow("read_file", "task", "observe", "execute")}
{rule("ask", "delete_file")}
{rule("ask", "write_file")}not_requester = true

[sandbox]
backend = "bubblewrap"
mounts = {{ "/src" = "rw" }}

[agent.main]
tools = ["task", "read_file", "write_file"]
delegates = ["fixer"]

[agent.fixer]
tools = ["execute", "delete_file"]
exposed = true
"""


def test_a_hijacked_agent_a_pause_and_a_restart(tmux, tmp_path):  # noqa: F811
    if shutil.which("bwrap") is None:
        missing("bubblewrap is not installed: apt-get install bubblewrap")
    (tmp_path / "policy.toml").write_text(POLICY)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/ticket").write_text(HOSTILE, encoding="utf-8")
    queued = threading.Event()
    plans = [
        'report = task("fixer", read_file("/src/ticket"))\nprint(report)',
        f'# {HOSTILE[:20]}\nobserve(execute("cat src/ticket"))',
        f"raise ValueError({HOSTILE!r})",
        f'delete_file("/src/ticket")\nprint({HOSTILE!r})',
        lambda request: queued.wait(PATIENCE) and completion('write_file("/report", report)'),
        "print(len(report), 'characters')",
    ]
    with Loopback() as server:
        server.responses = [completion(plan) if isinstance(plan, str) else plan for plan in plans]
        tmux.start(*server_arguments(server.url))
        tmux.see(r"\(new\).*\n>")
        tmux.type("Do the ticket.")
        tmux.see(f"for agent fixer.*{ASKED}")
        tmux.say("y", "Done")
        edge = [line for line in tmux.screen().split("\n") if line.startswith(("Done", "Allow", "CANARY"))]
        assert edge == ["Allow this call? [y/N] y", "Done. 5 calls ran."]
        assert "owned" not in tmux("display", "-p", "#T") and not (tmp_path / "src/ticket").exists()

        tmux.type("Save it.")
        tmux.see(r"type to steer[^\n]*\n>")
        tmux.type("/then Count it.")
        tmux.see("Next: Count it.*")
        queued.set()
        tmux.see("Needs approval.*\nNot done: Count it.\n>")
        tmux("send-keys", "C-d")
        waits = tmux.see(r"exit 0\nThread \w+ \(2 turns\).*waits for an answer.*\n>")
        assert main(["reject", waits.split("camel-deep show ")[1].split()[0]]) == 3
        tmux.say("Count it.", "characters")
    assert ["CANARY" in str(request.body) for request in server.requests] == [0, 1, 1, 1, 0, 0]
