"""What to write in place of the names and modules that plans lack."""

from camel_deep.plan.library import MODULES as _AVAILABLE

FILE_TOOLS = "Use the tools for files: ls, glob, read_file and write_file."
_TOOLS_ONLY = "A plan acts only through the listed tools."
_NO_REFLECTION = "Name fields directly, as in item.name, or keep the data in a dict."
_NO_CODE = "A plan cannot run text as code. Use json.loads(text) or extract(...) to read data."

NAMES = {
    **dict.fromkeys(("eval", "exec", "compile", "__import__"), _NO_CODE),
    **dict.fromkeys(("setattr", "delattr", "vars", "dir", "globals", "locals"), _NO_REFLECTION),
    **dict.fromkeys(("exit", "quit", "SystemExit"), "Use if and else, or raise ValueError to give up."),
    **dict.fromkeys(("id", "hash"), "Its value differs between runs. Compare with `is` or `==`."),
    **dict.fromkeys(("bytearray", "memoryview"), "Use bytes or a list."),
    **dict.fromkeys(("super", "property", "staticmethod", "classmethod"), "Write a plain function."),
    **dict.fromkeys(("dataclass", "TypedDict"), "Derive the class from BaseModel."),
    "input": "A plan cannot ask questions. print() what is missing.",
    "Path": f"Paths are plain strings. {FILE_TOOLS}",
    "KeyboardInterrupt": "A plan cannot catch this. Remove the handler.",
    "reduce": "Use a for loop.",
}

MODULES = {
    "os": f'{FILE_TOOLS} Paths are plain strings: the file name is path.split("/")[-1].',
    **dict.fromkeys(("pathlib", "shutil", "glob", "fnmatch", "tempfile"), f"Paths are strings. {FILE_TOOLS}"),
    **dict.fromkeys(("sys", "subprocess", "socket", "requests", "urllib", "http", "smtplib"), _TOOLS_ONLY),
    **dict.fromkeys(("pandas", "numpy"), "Use lists and dicts, with csv.DictReader(text.splitlines())."),
    **dict.fromkeys(("random", "secrets", "uuid"), "A plan is deterministic. Use a counter."),
    **dict.fromkeys(("functools", "operator"), "Use a lambda or a loop."),
    "dataclasses": NAMES["dataclass"],
    "time": "Use datetime.now().",
}


def importable() -> list[str]:
    """Return the modules worth naming to a planner."""
    return sorted(name for name in _AVAILABLE if not name.startswith("_"))
