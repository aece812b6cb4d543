"""Runs a skill's script from its pinned bytes, as one command of the sandbox."""

from __future__ import annotations

import base64
from dataclasses import replace
from pathlib import PurePosixPath

from camel_deep.labels import Part
from camel_deep.policy.match import whole_label
from camel_deep.tools.base import ToolRun
from camel_deep.tools.skills.skill import Skill

_PROGRAMS = {".py": "python3", ".sh": "bash", ".bash": "bash", ".js": "node", ".mjs": "node"}

# With -I the workspace is not on the import path, so none of its files can stand in for a module.
_PYTHON = ("python3", "-I", "-")
_START = """\
import base64, os, shutil, sys
top, files, argv = {data}
for path, data in files.items():
    os.makedirs(os.path.dirname(top + path), exist_ok=True)
    with open(top + path, "xb") as file:
        file.write(base64.b64decode(data))
    os.chmod(top + path, 0o555)
os.environ["SKILL_DIR"] = top.rstrip("/")
if argv[0] == "bash" and argv[1].endswith(".sh") and not shutil.which("bash"):
    argv[0] = "sh"
try:
    os.execvp(argv[0], argv)
except OSError as error:
    print(argv[0] + ": " + error.strerror, file=sys.stderr)
    sys.exit(127)
"""


def as_command(run: ToolRun, skill: Skill, script: str, args: list[str]) -> ToolRun:
    """Restate a call as the shell tools take it, with the same label. Raises ValueError."""
    if any("\0" in word for word in args):
        raise ValueError("args cannot hold a NUL character")
    top = f"/tmp/skills/{skill.name}/"
    files = {path: base64.b64encode(data).decode() for path, data in skill.files.items()}
    code = _START.format(data=ascii((top, files, [*_program(skill, script), top + script, *args])))
    label = whole_label(run.request)
    arguments = {"command": Part(list(_PYTHON), label), "code": Part(code, label)}
    return replace(run, request=run.request._replace(arguments=arguments))


def _program(skill: Skill, script: str) -> list[str]:
    if program := _PROGRAMS.get(PurePosixPath(script).suffix):
        return [program]
    first = skill.files[script].partition(b"\n")[0]
    if not first.startswith(b"#!") or not first[2:].strip():
        raise ValueError("that file is no script: it needs a #! line, or a name that ends in .py, .sh or .js")
    return first[2:].decode(errors="replace").strip().split(None, 1)
