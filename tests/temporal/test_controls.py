"""A worker's task, where it meets the queue, `from`, `once_per` and a retry of the root."""

import asyncio

from camel_deep import approve_queued, queued_calls
from camel_deep.runtime.loop import run_task
from tests.team.support import RULES

CONTROLS = """defer = true
args.text = { from = ["book"] }

[[source]]
name = "book"
tools = ["contact"]
trusted = true

[[allow]]
name = "post-once"
tools = ["post"]
accepts = ["*"]
once_per = ["text"]
"""


def test_a_worker_queues_a_sourced_value_and_repeats_no_write_of_an_earlier_attempt(pair):
    scripts = {
        "Root": ["post(contact())\n1 / 0", "helper('Go', to=contact())"],
        "Go": "post(contact())\npay(to)",
    }
    root, worker = pair(scripts, rules=RULES + CONTROLS)
    with worker.working():
        result = asyncio.run(run_task("Root", dynamic_task_config=root.config(), **root.given))
    assert (result.status, len(result.queued), worker.done) == ("done", 1, []), result.error
    root.assert_replays(result)
    (call,) = queued_calls(root.state)
    given = {"policy": root.policy, "tools": root.tools, "state_dir": root.state}
    assert approve_queued(call.id, approver="ana", **given).status == "done"
    assert root.done == [("post", "ann@example.com"), ("pay", "ann@example.com")]
