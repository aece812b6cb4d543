"""Loads the service with concurrent conversations over loopback, beside ADK's own server.

    python benchmarks/serve.py [--conversations 200] [--turns 5]

The server is a process of its own, and its model is scripted, so this measures the service and no model.
Each turn is one tool call and an answer. No conversation gets past its first call until all are in theirs.
The peer is `adk api_server` with an `LlmAgent` and sessions in memory: no token, policy or journal.
"""

import argparse
import asyncio
import json
import logging
import subprocess
import sys
import tempfile
import time

import httpx
import psutil

POLICY = 'version = 1\n[[allow]]\nname = "echo"\ntools = ["echo"]\n'
CALLERS = 20


def barrier_tool(conversations):
    arrived, everyone = [], asyncio.Event()

    async def echo(word: str) -> str:
        """Return the word."""
        arrived.append(None)
        if len(arrived) == conversations:
            everyone.set()
        await asyncio.wait_for(everyone.wait(), 120)
        return word

    return echo


def our_app(state, conversations):
    from camel_deep import Policy, create_deep_agent
    from camel_deep.serve import ServiceLimits, create_app
    from camel_deep.testing import ScriptedModel

    def plan(request):
        model.requests.clear()  # It would keep every prompt.
        first, *later = (text.partition("]")[0] for text in str(request.contents).split("word[")[1:])
        return f"print(kept, echo({later[-1]!r}))" if later else f"kept = echo({first!r})\nprint(kept, kept)"

    model, tools = ScriptedModel(plan), [barrier_tool(conversations)]
    agent = create_deep_agent(model, policy=Policy.parse(POLICY), tools=tools, state_dir=state, name="load")
    return create_app(agent, limits=ServiceLimits(runs=conversations, runs_per_caller=conversations))


def peer_app(state, conversations):
    from google.adk.agents import LlmAgent
    from google.adk.cli.fast_api import get_fast_api_app
    from google.adk.cli.utils.base_agent_loader import BaseAgentLoader
    from google.adk.models.llm_response import LlmResponse
    from google.genai import types

    from camel_deep.testing import ScriptedModel

    def reply(request):
        model.requests.clear()
        words = [text.partition("]")[0] for text in str(request.contents).split("word[")[1:]]
        if request.contents[-1].parts[0].function_response:
            return f"{words[0]} {words[-1]}"
        call = types.Part.from_function_call(name="echo", args={"word": words[-1]})
        return LlmResponse(content=types.ModelContent([call]))

    model = ScriptedModel(reply)
    agent = LlmAgent(name="load", model=model, tools=[barrier_tool(conversations)])

    class Loader(BaseAgentLoader):
        def load_agent(self, agent_name):
            return agent

        def list_agents(self):
            return ["load"]

    return get_fast_api_app(agents_dir=state, agent_loader=Loader(), web=False, use_local_storage=False)


def serve(which, state, conversations):
    import uvicorn

    from camel_deep.serve.server import Server, listen

    logging.disable(logging.WARNING)  # The peer warns at each reply that has no token counts.
    if which == "camel-deep":
        server = Server(our_app(state, conversations))
    else:
        config = uvicorn.Config(peer_app(state, conversations), log_level="error", timeout_keep_alive=75)
        server = uvicorn.Server(config)
    listener = listen("127.0.0.1", 0)
    print(listener.getsockname()[1], flush=True)
    server.run([listener])


async def over_sse(http, session, text):
    body = {"appName": "load", "userId": "u", "sessionId": session, "newMessage": {"parts": [{"text": text}]}}
    body["newMessage"]["role"] = "user"
    reply = (await http.post("/run_sse", json=body)).raise_for_status().text
    return reply, json.loads(reply.strip().rpartition("data: ")[2])["content"]["parts"][0]["text"]


async def over_a2a(http, session, text):
    message = {"messageId": "m", "contextId": session, "role": "ROLE_USER", "parts": [{"text": text}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    reply = await http.post("/a2a", json=body, headers={"A2A-Version": "1.0"})
    return reply.text, reply.json()["result"]["task"]["artifacts"][0]["parts"][0]["text"]


async def load(url, tokens, conversations, turns, protocols):
    """Return the seconds that each turn took. Raises at an error, or at another conversation's data."""

    async def converse(number):
        # Callers use the same ids for their sessions, so only the token keeps them apart.
        caller, session = number % len(tokens), f"s{number // len(tokens)}"
        headers, seconds = {"Authorization": f"Bearer {tokens[caller]}"}, []
        send = protocols[number // len(tokens) % len(protocols)]
        # A client each, since one pool of hundreds is slower than the server.
        async with httpx.AsyncClient(
            base_url=url, headers=headers, verify=False, trust_env=False, timeout=180
        ) as http:
            (await http.post("/apps/load/users/u/sessions", json={"sessionId": session})).raise_for_status()
            for turn in range(turns):
                mine, began = f"mark{number}x", time.perf_counter()
                whole, answer = await send(http, session, f"word[{mine}{turn}]")
                seconds.append(time.perf_counter() - began)
                if answer != f"{mine}0 {mine}{turn}" or whole.replace("markdown", "").count(
                    "mark"
                ) != whole.count(mine):
                    raise AssertionError(f"conversation {number} got {whole}")
        return seconds

    return await asyncio.gather(*map(converse, range(conversations)))


def measure(which, protocols, conversations, turns):
    from camel_deep.serve import create_token

    with tempfile.TemporaryDirectory() as state:
        names = [f"caller{n}" for n in range(CALLERS if which == "camel-deep" else 1)]
        tokens = [create_token(name, state_dir=state) for name in names]
        command = [sys.executable, "-W", "ignore", __file__, "--serve", which, state]
        with subprocess.Popen(
            [*command, "--conversations", str(conversations)], stdout=subprocess.PIPE
        ) as child:
            try:
                url, process = f"http://127.0.0.1:{int(child.stdout.readline())}", psutil.Process(child.pid)
                httpx.get(f"{url}/health", trust_env=False, timeout=60)
                sizes = [process.memory_info().rss]

                async def watched():
                    work = asyncio.ensure_future(load(url, tokens, conversations, turns, protocols))
                    while not (await asyncio.wait([work], timeout=0.1))[0]:
                        sizes.append(process.memory_info().rss)
                    return work.result()

                began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
                taken = asyncio.run(watched())
                elapsed, cpu = time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu
            finally:
                child.terminate()
    seconds = sorted(each for conversation in taken for each in conversation)
    p50, p99 = (seconds[int(share * (len(seconds) - 1))] for share in (0.5, 0.99))
    name = f"{which} {'+'.join(send.__name__.removeprefix('over_') for send in protocols)}"
    print(
        f"{name:<16}{len(seconds) / elapsed:>8.1f}{p50:>8.2f}{p99:>8.2f}{1000 * cpu / len(seconds):>13.1f}"
        f"{sizes[0] / 1e6:>9.0f}{max(sizes) / 1e6:>9.0f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(*options.serve, options.conversations)
    print(f"{options.conversations} conversations at once, {options.turns} turns each")
    print(f"{'':<16}{'turns/s':>8}{'p50 s':>8}{'p99 s':>8}{'CPU ms/turn':>13}{'idle MB':>9}{'peak MB':>9}")
    for which, send in (("camel-deep", over_sse), ("camel-deep", over_a2a), ("adk", over_sse)):
        measure(which, [send], options.conversations, options.turns)


if __name__ == "__main__":
    main()
