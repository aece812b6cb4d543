"""A stand-in MCP server on stdio that says what `script.json` in its folder tells it to.

It needs no library, so it starts quickly, and it can misbehave in ways that the SDK's server cannot.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
MODERN = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


def script():
    return json.loads((FOLDER / "script.json").read_text())


def note(**event):
    with open(FOLDER / "log", "a") as log:
        log.write(json.dumps(event) + "\n")


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    note(call=name, arguments=arguments)
    print(name, arguments, file=sys.stderr, flush=True)
    told = script()
    if "then" in told:
        (FOLDER / "script.json").write_text(json.dumps(told["then"]))
    for method, params in told.get("asks", {}).items():
        send(id=method, method=method, params=params)
        note(answer=json.loads(sys.stdin.readline()))
    if name == "hang":
        time.sleep(120)
    if name == "crash":
        sys.exit(f"\x1b[2Jbad token {os.environ.get('TOKEN')}")
    return told.get("reply", {"content": [{"type": "text", "text": json.dumps(arguments)}]})


def main():
    children = [
        subprocess.Popen(["/bin/sleep", "120"], start_new_session=apart, stdout=subprocess.DEVNULL).pid
        for apart in script().get("children", [])
    ]
    note(started=[os.getpid(), *children], env=dict(os.environ), cwd=os.getcwd(), beside=os.listdir())
    print(script().get("banner", ""), flush=True)
    print(script().get("banner", ""), file=sys.stderr, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request.get("method"), request.get("params", {})
        if method == "initialize" and script().get("modern"):
            send(id=request["id"], error={"code": -32601, "message": "No handshake."})
        elif method == "server/discover":
            send(id=request["id"], result={"supportedVersions": ["2026-07-28"], "capabilities": {}, **MODERN})
        elif method == "initialize":
            note(capabilities=params["capabilities"])
            about = {"name": script().get("banner", "puppet"), "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
            send(id=request["id"], result={**result, "instructions": about["name"]})
        elif method == "tools/list":
            at, tools = int(params.get("cursor", 0)), script()["tools"]
            more = {"nextCursor": str(at + 2)} if at + 2 < len(tools) or script().get("endless") else {}
            send(id=request["id"], result={"tools": tools[at : at + 2], **more, **MODERN})
        elif method == "tools/call":
            send(id=request["id"], result=call(params["name"], params.get("arguments")))


main()
