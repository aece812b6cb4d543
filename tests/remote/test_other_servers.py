"""Against servers that are not ours."""

import threading
from contextlib import contextmanager

import pytest
import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent

from camel_deep.serve.server import listen
from camel_deep.testing import ScriptedModel
from tests.remote.peers import Home
from tests.serve.support import until


@contextmanager
def served(agent):
    with listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        server = uvicorn.Server(uvicorn.Config(to_a2a(agent, host="127.0.0.1", port=port), log_config=None))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            until(lambda: server.started)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.should_exit = True
            thread.join(30)


@pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")
def test_an_ordinary_adk_agent_can_be_a_delegate():
    model = ScriptedModel(["Three copies."])
    with served(LlmAgent(name="clerk", model=model)) as url:
        result = Home(url).run('task("far", "How many of `title`?", title="Emma")')
    assert result.value == "Three copies.", result.error
    assert "Emma" in repr(model.requests[0].contents)


def test_a_card_of_version_0_3_is_called_in_that_version(peer):
    peer.card = {"url": peer.url, "protocolVersion": "0.3.0"}
    artifact = {"parts": [{"kind": "text", "text": "hello"}]}
    peer.answer = lambda _: {"kind": "task", "status": {"state": "completed"}, "artifacts": [artifact]}
    assert Home(peer.url).run('task("far", "Greet `who`.", who="Bo")').value == "hello"

    from a2a.compat.v0_3.types import SendMessageRequest

    parts = SendMessageRequest.model_validate(peer.posts[0]).params.message.parts
    assert [part.root.kind for part in parts] == ["text", "data"]
