"""Fails when the policy or the built-in tools gain something that the proofs do not know."""

import dataclasses
import inspect
import typing
from contextlib import ExitStack

from camel_deep.labels import CLEAN
from camel_deep.policy import Request, ToolFacts, builtin, schema
from camel_deep.runtime.builtins import OBSERVE, extract_tool
from camel_deep.runtime.guidance.skills import SkillTools
from camel_deep.runtime.remote.tool import remote_tool
from camel_deep.runtime.toolkits import KitOptions, built_in_tools
from camel_deep.tools.base import Workbench
from camel_deep.tools.files import MemoryBackend, file_tools
from camel_deep.tools.files.rewriting import make_tool
from camel_deep.tools.memory import remembering
from camel_deep.verify.shapes import BUILT_IN
from tests.verify.worlds import policy

# To add a field: teach it to the encoding and the diff, give it a case in test_diff.py and in
# worlds.py, and only then list it here. Limits and CommandLimits are compared field by field, as
# upper bounds, and Server as a whole.
KNOWN = {
    "Document": "rules sources tools classes limits answer_accepts answer_reader budgets models releases "
    "sandbox servers team skills_digest",
    "Rule": "kind name tools agents effect paths hosts carrying flow args max_calls once_per programs "
    "approvers not_requester expires defer",
    "Argument": "flow one_of min max max_length starts_with domains has_link reader sources budget",
    "Flow": "trust accepts",
    "Names": "include exclude",
    "Paths": "include exclude",
    "Source": "name tools paths hosts fields trusted public classes readers reader_fields reader_arguments "
    "lookup",
    "ToolNote": "paths hosts effect",
    "Budget": "max per",
    "ModelRule": "names hosts accepts",
    "Release": "tools removes adds",
    "Limits": "steps seconds memory_mb tool_calls recursion source_bytes nesting integer_bits output_bytes "
    "model_calls tokens",
    "Sandbox": "backend mounts limits image host_folders heimdall_command heimdall_url unsafe_run_on_host",
    "CommandLimits": "seconds memory_mb processes cpus file_mb output_kb",
    "Mount": "path writable",
    "Server": "command url transport env headers proxy cwd prefix tools pins digest timeout start_timeout "
    "unsafe_shared_files",
    "Team": "agents implies forbid",
    "Agent": "tools delegates exposed mounts description prompt model remote",
    "Remote": "url token_env keys policy policy_digest timeout policy_text",
    "Implication": "when gives",
    "ToolFacts": "name parameters effect paths hosts open_keywords lists",
}


def fields_within(kind, found):
    for part in typing.get_args(kind):
        fields_within(part, found)
    if inspect.isclass(kind) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")):
        hints = typing.get_type_hints(kind)
        found[kind.__name__] = hints.keys() - {"line"}
        for hint in hints.values():
            fields_within(hint, found)
    return found


def test_the_proofs_know_every_field_of_the_parsed_form():
    found = fields_within(schema.Document | ToolFacts, {})
    assert found == {name: set(fields.split()) for name, fields in KNOWN.items()}


def test_the_proofs_know_all_that_a_request_holds():
    known = "tool arguments conditions paths hosts agent sources spent repeated"
    assert set(Request._fields) == set(known.split())


def test_the_table_of_built_in_tools_is_true():
    rules = policy(f"[sandbox]\n[[allow]]\ntools = {list(BUILT_IN)}")
    with ExitStack() as cleanup:
        bench = Workbench(rules, MemoryBackend(), (), None, None, None, cleanup)
        skills = SkillTools({}, {}, CLEAN)
        tools = [
            *file_tools(bench.backend),
            *built_in_tools(bench, KitOptions(), ()),
            *skills.reading(),
            skills.running(bench, None),
            make_tool(remembering(("/AGENTS.md",), None), bench.backend, None),
            extract_tool(*[None for _ in inspect.signature(extract_tool).parameters]),
            OBSERVE,
            remote_tool({}),
        ]
    assert {tool.name: tool.facts for tool in tools} == BUILT_IN


def test_no_built_in_tool_is_missing_from_the_table():
    assert {name for name in builtin._BUILT_IN.include if "*" not in name} <= {*BUILT_IN, "task"}
