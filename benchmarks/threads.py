"""The time and memory of a turn as its thread grows: `python benchmarks/threads.py`.

The peer is ADK's own LlmAgent with an in-memory session, which keeps and sends its whole history and
stores nothing on disk. Both models are scripted, so this is the framework's cost alone. The two take
stretches of turns alternately.
"""

import asyncio
import gc
import logging
import statistics
import sys
import tempfile
import time

from google.adk.agents import LlmAgent
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from camel_deep import Policy, SummarizationConfig, Thread
from camel_deep.testing import ScriptedModel

TURNS, STRETCH, WINDOW = 200, 40, 4_000
POLICY = 'version = 1\n[[allow]]\nname = "read"\ntools = ["inbox"]'
TASK = "Read my mail, and tell me how long the first message is."


def inbox() -> list[str]:
    return ["Lunch at one? " * 40] * 5


def plan(request) -> str:
    return "mail = inbox()\nlen(mail[0])" if "# Tools" in request.config.system_instruction else "Notes."


def call_then_answer(request) -> str | LlmResponse:
    if request.contents[-1].parts[0].function_response:
        return "560"
    return LlmResponse(content=types.ModelContent(types.Part.from_function_call(name="inbox", args={})))


def prompt_bytes(model: ScriptedModel) -> int:
    size = max(len(request.model_dump_json(exclude_none=True)) for request in model.requests)
    model.requests.clear()
    return size


async def ours(folder: str):
    model, config = ScriptedModel(plan), SummarizationConfig(context_window=WINDOW)
    thread = Thread(model, policy=Policy.parse(POLICY), tools=[inbox], state_dir=folder, summarization=config)
    while True:
        yield model, (await thread.asend(TASK)).answer


async def peer():
    model = ScriptedModel(call_then_answer)
    runner = InMemoryRunner(LlmAgent(name="peer", model=model, tools=[inbox]), app_name="app")
    await runner.session_service.create_session(app_name="app", user_id="u", session_id="s")
    while True:
        turn = runner.run_async(user_id="u", session_id="s", new_message=types.UserContent(TASK))
        yield model, [event async for event in turn][-1].content.parts[0].text


def live_blocks() -> int:
    gc.collect()
    return sys.getallocatedblocks()


async def main(folder: str) -> None:
    sides = {"camel-deep": ours(folder), "LlmAgent": peer()}
    for turns in sides.values():
        await anext(turns)  # Imports.
    print(f"{'turns':<9}{'agent':<12}{'median ms':>10}{'largest request':>17}{'blocks kept a turn':>20}")
    for first in range(1, TURNS, STRETCH):
        for name, turns in sides.items():
            before, times, sizes = live_blocks(), [], []
            for _ in range(STRETCH):
                began = time.perf_counter()
                model, answer = await anext(turns)
                times.append(time.perf_counter() - began)
                assert answer == "560", answer
                sizes.append(prompt_bytes(model))
            stretch, kept = f"{first}-{first + STRETCH - 1}", (live_blocks() - before) // STRETCH
            print(
                f"{stretch:<9}{name:<12}{statistics.median(times) * 1e3:>10.1f}{max(sizes):>15,} B{kept:>20}"
            )


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(scratch))
