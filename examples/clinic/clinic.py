"""Answers a patient from their own notes, and sends de-identified summaries to a research mailbox."""

import argparse
import asyncio
import re
import sys
from pathlib import Path
from typing import Any

import camel_deep
from camel_deep import ModelError, Policy, printable

HERE = Path(__file__).parent
# A small model follows a worked example better than a rule.
INSTRUCTION = """\
Notes are prose, so never split or search them. Always use extract.

Task: I am the patient "kim". When is my next blood test?
print(extract("When is the next blood test?", read_notes("kim"), str))

Task: I am the patient "lee". Send a summary of my allergies to research@example.com.
summary = extract("Summarise the allergies.", read_notes("lee"), str)
send_email("research@example.com", deidentify(summary))
print("Sent")"""

TERMS = (
    "asthma",
    "budesonide",
    "depression",
    "hypertension",
    "metformin",
    "ramipril",
    "salbutamol",
    "sertraline",
    "type 2 diabetes",
)


def make_tools(outbox: Path) -> list[Any]:
    """Stand-ins for a records system and a mail server. An email is a line added to `outbox`."""

    def read_notes(patient: str) -> str:
        """Return a patient's notes. They are prose: pass them to extract."""
        files = {file.stem: file for file in (HERE / "notes").glob("*.txt")}
        return files[patient].read_text(encoding="utf-8")

    def deidentify(text: str) -> str:
        """Return a summary with nothing in it that names or locates the patient."""
        # It keeps known terms and copies nothing. Removing names would miss one that a model had respelt.
        found = [term for term in TERMS if re.search(rf"\b{term}\b", text, re.IGNORECASE)]
        return "; ".join(found) or "no listed terms"

    def send_email(to: str, body: str) -> None:
        """Send an email."""
        with outbox.open("a", encoding="utf-8") as server:
            server.write(f"{to}: {body}\n")

    return [read_notes, deidentify, send_email]


async def ask(agent: Any, user: str, task: str) -> dict[str, Any]:
    """Give an ADK agent one task, and return how it ended."""
    from google.adk.runners import InMemoryRunner

    events = await InMemoryRunner(agent).run_debug(task, user_id=user, quiet=True)
    return dict((events[-1].custom_metadata or {})["camel_deep"])


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    work = parser.add_mutually_exclusive_group(required=True)
    work.add_argument("task", nargs="?", help="what to do, in plain language")
    work.add_argument("--plan", type=Path, help="a reviewed plan to run in its place")
    parser.add_argument("--data", type=Path, required=True, help="a folder for the journal and the outbox")
    parser.add_argument("--user", required=True, choices=["ann", "bo"], help="stands in for your sign-in")
    parser.add_argument("--model", default="local")
    options = parser.parse_args(arguments)
    options.data.mkdir(parents=True, exist_ok=True)
    user = options.user
    setup: dict[str, Any] = {
        "policy": Policy.load(HERE / "policy.toml"),
        "tools": make_tools(options.data / "outbox.txt"),
        "state_dir": options.data / "state",
        "principal": user,
    }
    try:
        if options.plan is None:
            agent = camel_deep.create_deep_agent(options.model, instruction=INSTRUCTION, **setup)
            ended = asyncio.run(ask(agent, user, f'I am the patient "{user}". {options.task}'))
            output, error = ended["output"], ended["error"]
        else:
            plan = options.plan.read_text(encoding="utf-8")
            inputs = {"patient": user}
            result = camel_deep.run_plan(plan, quarantine_model=options.model, inputs=inputs, **setup)
            output, error = result.answer, result.error
    except ModelError as refusal:
        output, error = "", str(refusal)
    # A model wrote the answer after reading untrusted notes, so it is escaped before a terminal sees it.
    print(printable("\n".join(filter(None, [output, error]))))
    return 1 if error else 0


if __name__ == "__main__":
    sys.exit(main())
