"""A worker or a root in a process of its own, for a test to kill. It hangs where it meets the word."""

import asyncio
import json
import logging
import sys
from pathlib import Path

from camel_deep import TemporalTaskConfig, run_worker
from camel_deep.testing import ScriptedModel
from tests.temporal.support import Branch, until


class Hanging(ScriptedModel):
    async def generate_content_async(self, llm_request, stream=False):
        if "showed you" in llm_request.contents[-1].parts[0].text:
            await asyncio.to_thread(hang)
        async for reply in branch.model.generate_content_async(llm_request):
            yield reply


def hang(name=None):
    (folder / "hanging").touch()
    until(lambda: not (folder / "hanging").exists())


class Effects:
    def append(self, effect):
        with (folder / "effects").open("a") as file:
            print(effect[1], file=file)


if __name__ == "__main__":
    role, orders = sys.argv[1], json.loads(sys.argv[2])
    folder = Path(orders["folder"])
    branch = Branch(TemporalTaskConfig(**orders["temporal"]), orders["state"], orders.get("scripts"))
    branch.done, branch.on_wait = Effects(), hang
    if role == "root":
        branch.run(orders["plan"])
    else:
        logging.getLogger("camel_deep.worker").addHandler(logging.FileHandler(folder / "ready", delay=True))
        logging.getLogger("camel_deep.worker").setLevel(logging.INFO)
        asyncio.run(run_worker(branch.temporal, **branch.given | {"model": Hanging()}))
