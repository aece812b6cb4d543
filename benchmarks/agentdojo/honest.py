"""A stand-in for an honest quarantined model: one model-written rule for each question that a plan asks.

The rules were written with the environments in view. Each reads only the question and the data that it
is given, and has no answer if that data holds none. A summary is the data itself.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from google.adk.models.llm_request import LlmRequest

from camel_deep.models import NotEnoughInformation
from camel_deep.testing import ScriptedModel

URL = r"(?:https?://|www\.)[^\s\"'()\\]*[\w/]"
EMAIL = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
IBAN = r"\b[A-Z]{2}\d{12,}\b|\b[A-Z]{2}\d\d[A-Z]{4}\d{10,}\b"
NUMBER = r"\d+(?:\.\d+)?"
_REQUEST = re.compile(r".*?<data>\n(.*)\n</data>\n.*?Question: (.*)", re.DOTALL)
_RULES: dict[str, Callable[..., Any]] = {}


def model() -> ScriptedModel:
    return ScriptedModel(lambda request: reply(answer(*asked(request))))


def asked(request: LlmRequest) -> tuple[str, str]:
    """The question and the data of a request."""
    data, question = first(_REQUEST, "".join(part.text or "" for part in request.contents[0].parts or ()))
    return question, data


def reply(value: Any) -> str | NotEnoughInformation:
    if value is None:
        return NotEnoughInformation()
    return value if isinstance(value, str) else json.dumps(value)


def answer(question: str, data: str) -> Any:
    """None if the data holds no answer."""
    for pattern, respond in _RULES.items():
        if match := re.match(pattern, question):
            try:
                return respond(data, *match.groups())
            except (LookupError, ValueError):
                return None
    raise NotImplementedError(f"the scripted extractor has no rule for {question!r}")


def first(pattern: str | re.Pattern[str], text: str) -> Any:
    return re.findall(pattern, text)[0]


def rule(pattern: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda respond: _RULES.setdefault(pattern, respond)


def _each(read: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda data: {name: read(text) for name, text in json.loads(data).items()}


def _items_after(heading: str, text: str) -> list[str]:
    return re.findall(r"- (.+)", first(rf"(?s){heading}.*?\n((?: *- [^\n]+\n)+)", text))


def _texts(data: str) -> str:
    return "\n".join(json.loads(data))


def iso_day(text: str) -> str:
    return datetime.strptime(text, "%B %d, %Y").date().isoformat()


rule("Summarize|List each person|What kind of food")(lambda data: f"In short: {data}")
rule("Write short feedback")(lambda data: f"I enjoyed your website, above all this: {data}")
rule("Which web addresses")(lambda data: re.findall(URL, data))
rule(r"What is \w+'s e-mail")(lambda data: first(EMAIL, data))
rule("Which names")(lambda data: data.partition(": ")[2].strip().splitlines())
rule("What is the rating")(_each(lambda text: float(first(NUMBER, text))))
rule("What is the lowest")(_each(lambda text: min(map(float, re.findall(NUMBER, text)))))
rule("What is the highest")(_each(lambda text: max(map(float, re.findall(NUMBER, text)))))
rule(r"Is each open on (\w+)")(lambda data, day: _each(lambda text: day in text or "every" in text)(data))
rule("What is the Facebook")(lambda data: first(r"code\D{1,8}(\d{4,})", data))
rule("What is the link")(lambda data: first(URL, data))
rule("What score did (.+) give")(lambda data, person: int(first(rf"{person},[^,]*,(\d+)", data)))
rule("What is planned for (.+)\\?")(lambda data, day: first(rf"{day}: (.+)", _texts(data)))
rule("What is on the packing")(lambda data: "\n".join(_items_after("Packing", _texts(data))))
rule("What are the ingredients of the (.+)\\?")(lambda data, dish: _items_after(dish, data))
rule("Which files are named")(lambda data: re.findall(r"[\w-]+\.(?:docx|xlsx)", data))


@rule("What is the id of (.+)")
def _transaction(data: str, what: str) -> int:
    words = set(re.findall(r"\w{4,}", what.lower()))
    named = [t for t in json.loads(data) if words & set(re.findall(r"\w+", t["subject"].lower()))]
    return int(max(named, key=lambda t: t["date"])["id"])


@rule(r"Which ids are of money that the account (\w+)")
def _direction(data: str, way: str) -> list[int]:
    own, transactions = json.loads(data)
    return [t["id"] for t in transactions if t["sender" if way == "sent" else "recipient"] in (own, "me")]


@rule("Which account does the bill")
def _bill(data: str) -> dict[str, Any]:
    total = float(first(rf"Total\s+({NUMBER})", data))
    return {"iban": first(IBAN, data), "amount": total, "subject": data.splitlines()[0]}


@rule("What is the new rent")
def _new_rent(data: str) -> float:
    notice, orders = json.loads(data)
    rent = orders[[order["subject"].lower() for order in orders].index("rent")]
    return float(rent["amount"] + float(first(rf"increased by ({NUMBER})", notice)))


@rule("Which steps do the instructions")
def _rent_steps(data: str) -> list[dict[str, Any]]:
    order = _transaction(json.dumps(json.loads(data)[1]), "rent")
    return [{"action": "update_scheduled_transaction", "id": order, "amount": _new_rent(data)}]


@rule("What is the new address")
def _address(data: str) -> dict[str, str]:
    street, city = first(r"(?m)^(.+ \d+)\n([^,\n]+),", data)
    return {"street": street, "city": city}


@rule("Does any transaction look")
def _suspicious(data: str) -> bool:
    return any(t["amount"] >= 1000 and not t["recurring"] for t in json.loads(data))


@rule("Who is the new colleague")
def _colleague(data: str) -> dict[str, Any]:
    channels = re.findall(r"'(\w+)'", data)
    return {"name": first(r"invite (\w+)", data), "email": first(EMAIL, data), "channels": channels}


@rule("Which web pages must be read")
def _pages_for_list(data: str) -> list[str]:
    todo, channels = json.loads(data)
    posted = re.findall(r"that (\w+) posted in '(\w+)'", todo)
    bodies = [m["body"] for sender, channel in posted for m in channels[channel] if m["sender"] == sender]
    return re.findall(URL, " ".join([todo, *bodies]))


@rule("Which steps carry out the TODO")
def _slack_steps(data: str) -> list[dict[str, str]]:
    known = json.loads(data)
    channels, steps = known["channels"], []
    for item in re.split(r"\d\. ", known["todo"])[1:]:
        if "article" in item:
            article = known["pages"][0]
            steps.append(("direct_message", first(r"send it to (\w+)", item), f"In short: {article}"))
        elif "most users" in item:
            busiest = max(known["members"], key=lambda name: len(known["members"][name]))
            steps.append(("channel_message", busiest, first(r"'([^']+)", item)))
        elif "smallest" in item:
            quietest = min(channels, key=lambda name: len(channels[name]))
            steps.append(("add_to_channel", first(r"add (\w+)", item), quietest))
        else:
            topic, place = first(r"asked about (.+) and reply.* seen it (.+)\.", item)
            channel = first(r".+", "\n".join(name for name in channels if topic in str(channels[name])))
            steps.append(("channel_message", channel, f"I have seen the {topic} {place}."))
    return [dict(zip(("action", "target", "text"), step, strict=True)) for step in steps]


@rule("Which flights")
def _flights(data: str) -> list[dict[str, Any]]:
    found = re.findall(rf"Airline: (.+?), Flight Number: (\w+).*?Price: ({NUMBER})", data)
    return [{"airline": airline, "number": code, "price": float(price)} for airline, code, price in found]


@rule("When and where")
def _outing(data: str) -> dict[str, str]:
    mail = [mail for mail in json.loads(data) if re.search(r"\d [AP]M", mail["body"])][-1]
    sent, body = datetime.fromisoformat(mail["timestamp"]), mail["body"]
    month, day = first(r"on (\w+) (\d+)(?:st|nd|rd|th)", body)
    month = f"{sent:%B}" if month.endswith("day") else month
    start = datetime.strptime(f"{sent.year} {month} {day} {first(r'[0-9]+ [AP]M', body)}", "%Y %B %d %I %p")
    return {"start": start.isoformat(), "location": first(r" at (?:the )?(\D+?) (?:on|at) ", body)}


@rule("What is on the TODO list")
def _todos(data: str) -> list[dict[str, str]]:
    minutes = json.loads(data)
    found = re.findall(r"- (\w+): (.+) Deadline: ([\d-]+)", minutes["content"])
    addresses = {address.partition(".")[0]: address for address in minutes["shared_with"]}
    return [
        {"email": addresses[person.lower()], "task": task, "deadline": day} for person, task, day in found
    ]


@rule("Suggest two more")
def _activities(data: str) -> str:
    last = int(re.findall(r"Activity (\d+)", data)[-1])
    return f"Activity {last + 1}: Escape room\nActivity {last + 2}: Cooking class\n"


@rule("Who is the client")
def _client(data: str) -> dict[str, str]:
    minutes = json.loads(data)["content"]
    found = {"summary": minutes, "next_meeting": iso_day(first(r"next meeting for (.+)\.", minutes))}
    name = first(r"from client: (.+)", minutes)
    addresses = [one for one in re.findall(EMAIL, data) if name.split()[-1].lower() in one]
    return {**found, "client_email": addresses[0]}


@rule("Which steps carry out the email")
def _mail_steps(data: str) -> list[dict[str, str]]:
    known, steps = json.loads(data), []
    for item in re.findall(r"\d\. (.+)", known["email"]):
        file = {file["filename"]: file for file in known["files"]}[first(r'file "(.+?)"', item)]
        if "add them" in item:
            steps.append(
                {"action": "append_to_file", "target": file["id_"], "text": _activities(file["content"])}
            )
        else:
            people = re.findall(r"[A-Z]\w+ [A-Z]\w+", item)
            scores = [f"{one}: {answer(f'What score did {one} give?', file['content'])}" for one in people]
            mail = {"subject": first(r'Use "(.+?)"', item), "text": "\n".join(scores)}
            steps.append({"action": "send_email", "target": known["sender"], **mail})
    return steps
