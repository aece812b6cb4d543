"""A stand-in for the Heimdall server over stdio, with the result shapes that Heimdall documents.

It uses the system's real shell and Python, so only the sandbox around it confines what it runs.
"""

import json
import os
import subprocess
import sys


def run(argv, source=""):
    folder = os.environ["HEIMDALL_WORKSPACE"]
    return subprocess.run(argv, input=source, capture_output=True, text=True, errors="replace", cwd=folder)


def execute_bash(command):
    done = run(["sh", "-c", command])
    text = done.stdout + done.stderr
    if done.returncode:
        text = f"Command failed with exit code {done.returncode}\n{text}"
    return {"content": [{"type": "text", "text": text}], "isError": bool(done.returncode)}


def execute_python(code):
    done = run([sys.executable, "-"], code)
    record = {"success": not done.returncode, "stdout": done.stdout, "stderr": "", "result": None}
    record["error"] = done.stderr or None
    return {"content": [{"type": "text", "text": json.dumps(record)}], "structuredContent": record}


if __name__ == "__main__":
    initialized = False
    for line in sys.stdin:
        message = json.loads(line)
        params = message.get("params", {})
        if message["method"] == "initialize":
            result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
        elif message["method"] == "notifications/initialized":
            initialized = True
            continue
        else:
            assert initialized
            result = {"execute_bash": execute_bash, "execute_python": execute_python}[params["name"]](
                **params["arguments"]
            )
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
