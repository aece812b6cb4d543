import asyncio

from benchmarks.serve import CALLERS, load, our_app, over_a2a, over_sse
from camel_deep.audit.entries import load_run
from camel_deep.serve import create_token
from tests.serve.support import serving

CONVERSATIONS = 200


def test_two_hundred_conversations_at_once_keep_their_own_data(tmp_path):
    """The tool holds each first turn until all are in it, and `load` checks every reply."""
    tokens = [create_token(f"caller{n}", state_dir=tmp_path) for n in range(CALLERS)]
    app = our_app(tmp_path, CONVERSATIONS)
    with serving(app) as url:
        taken = asyncio.run(load(url, tokens, CONVERSATIONS, 2, [over_sse, over_a2a]))
    assert [len(turns) for turns in taken] == [2] * CONVERSATIONS
    journal = app.state.service.records.journal
    runs = [load_run(journal, summary.run) for summary in journal.runs()]
    assert [run.status for run in runs] == ["done"] * 2 * CONVERSATIONS
    for run in runs:
        number = int(run.start.task.removeprefix("word[mark").partition("x")[0])
        assert run.start.principal == f"caller{number % CALLERS}"
