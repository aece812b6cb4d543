"""The four agents. Each has its own policy, and is told the shape of its plan so that a small model copes."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel
from sales import Metric, Table, sales_figures

from camel_deep import SubAgentSpec, create_deep_agent

POLICIES = Path(__file__).with_name("policies")


class Verdict(BaseModel):
    enough: bool
    reason: str
    missing: Metric


class Brief(BaseModel):
    headline: str
    actions: list[str]


class Advice(BaseModel):
    brief: Brief
    tables: list[Table]
    verdicts: list[Verdict]


RESEARCHER = """\
You look up a bookshop's sales figures. `wanted` is None, or the metric that a reviewer has asked for.
Reply with this plan, with "revenue" changed to the metric that suits the task best:

sales_figures(wanted or "revenue", lowest=False)"""

JUDGE = """\
You decide whether `tables` are enough to answer `question`. Reply with this plan:

from typing import Literal
from pydantic import BaseModel
class Verdict(BaseModel):
    enough: bool
    reason: str
    missing: Literal["revenue", "margin", "velocity", "ageing"]
extract("Are these figures enough to answer the question? Say why in one sentence, and which metric \
would help most.", {"question": question, "tables": tables}, Verdict)"""

WRITER = """\
You write a brief for a bookshop's owner from `question` and `tables`. Reply with this plan:

from pydantic import BaseModel
class Brief(BaseModel):
    headline: str
    actions: list[str]
extract("Answer the question in one headline, and give up to three actions that name books and figures.", \
{"question": question, "tables": tables}, Brief)"""

ADVISOR = """\
You advise a bookshop's owner. Reply with this plan, with the owner's own question on its first line:

question = "..."
tables, verdicts, wanted = [], [], None
for _ in range(3):
    tables.append(task("researcher", "Get the figures for: " + question, wanted=wanted))
    verdict = task("judge", "Judge the figures.", question=question, tables=tables)
    verdicts.append(verdict)
    if verdict["enough"]:
        break
    wanted = verdict["missing"]
brief = task("writer", "Write the brief.", question=question, tables=tables)
{"brief": brief, "tables": tables, "verdicts": verdicts}"""

SPECIALISTS: dict[str, dict[str, Any]] = {
    "researcher": {"instruction": RESEARCHER, "output_schema": Table, "tools": [sales_figures]},
    "judge": {"instruction": JUDGE, "output_schema": Verdict},
    "writer": {"instruction": WRITER, "output_schema": Brief},
}


def specialist(name: str, **options: Any) -> Any:
    return create_deep_agent(name=name, policy=POLICIES / f"{name}.toml", **SPECIALISTS[name], **options)


def advisor(urls: dict[str, str], **options: Any) -> Any:
    """The policy names the three delegates. `urls` says on which ports they listen this time."""
    return create_deep_agent(
        name="advisor",
        policy=POLICIES / "advisor.toml",
        instruction=ADVISOR,
        output_schema=Advice,
        subagents=[SubAgentSpec(name=name, description="", url=url) for name, url in urls.items()],
        delegation_mode="dynamic",
        **options,
    )
