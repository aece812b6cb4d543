"""Builds policies, labels and requests for the policy tests."""

from camel_deep.labels import CLEAN, Label, Origin, Part, join
from camel_deep.policy import REQUIRED, Policy, Request, ToolFacts

SEND = ToolFacts("send", {"to": REQUIRED, "body": "", "cc": None})
READ = ToolFacts("read_file", {"path": REQUIRED}, "read", paths=("path",))
WRITE = ToolFacts("write_file", {"path": REQUIRED, "content": "", "overwrite": False}, paths=("path",))
FETCH = ToolFacts("fetch", {"host": REQUIRED}, "read", hosts=("host",))
LS = ToolFacts("ls", {"path": "/"}, "read", paths=("path",))
GREP = ToolFacts("grep", {"pattern": "x", "path": "/"}, "read", paths=("path",))


def policy(text):
    return Policy.parse("version = 1\n" + text)


def label(*classes, trusted=False, readers=None, place="/inbox/secret-name.txt"):
    readers = None if readers is None else frozenset(readers)
    return Label.of(Origin("read_file", 3, 1, place, trusted, frozenset(classes), readers))


def call(tool, conditions=CLEAN, agent="main", **given):
    """Make a request as the gate does: defaults filled in, and conditions joined."""
    defaults = {name: value for name, value in tool.parameters.items() if value is not REQUIRED}
    parts = {}
    for name, value in (defaults | given).items():
        part = value if isinstance(value, Part) else Part(value, CLEAN)
        parts[name] = Part(part.value, join(part.label, conditions))

    def places(names):
        values = [parts[name].value for name in names]
        return tuple(place for value in values for place in ([value] if isinstance(value, str) else value))

    return Request(tool, parts, conditions, places(tool.paths), places(tool.hosts), agent)


def verdict(text, tool, **given):
    return policy(text)._decide(call(tool, **given), {}).verdict
