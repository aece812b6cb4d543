"""What an A2A message gives a run, and what its reply carries."""

from __future__ import annotations

from typing import Any, NamedTuple

from a2a.types import a2a_pb2 as a2a
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from google.protobuf.json_format import MessageToDict, ParseDict

from camel_deep.adk.markdown import as_text
from camel_deep.runtime.jsonable import jsonable
from camel_deep.runtime.remote import replies
from camel_deep.runtime.remote.replies import whole_numbers
from camel_deep.serve import telling
from camel_deep.serve.limits import Declined
from camel_deep.serve.records import Report

METADATA_KEY = "camel_deep"
_RELAYED = "For context:"
"""How ADK's `RemoteA2aAgent` begins what other agents said, which it sends along as text."""


class Asked(NamedTuple):
    task: str
    """The caller's own words. The planner reads them."""
    inputs: dict[str, Any]
    """Untrusted, private variables. The planner reads only their names."""
    request: dict[str, Any]
    """JSON that is recorded with the run, and comes back as `Report.request`."""


def asked_in(message: a2a.Message, policy_digest: str) -> Asked:
    kinds = {part.WhichOneof("content") for part in message.parts}
    if not kinds <= {"text", "data"} or any(map(_adk_type, message.parts)):
        raise Declined(415, "A message is text and data. This service takes no files, and fetches none.")
    texts = [part for part in message.parts if part.HasField("text")]
    data = [whole_numbers(MessageToDict(part.data)) for part in message.parts if part.HasField("data")]
    if replies.REQUEST_KEY in (metadata := MessageToDict(message.metadata)):
        return _delegated([part.text for part in texts], data, metadata, policy_digest)
    marked = [_metadata(part).get("is_user_input") is True for part in texts]
    from_adk = any(marked) or any(part.text.startswith(_RELAYED) for part in texts)
    own = [part.text for part, is_users in zip(texts, marked, strict=True) if is_users or not from_adk]
    inputs: dict[str, Any] = {}
    if relayed := [
        part.text for part, is_users in zip(texts, marked, strict=True) if from_adk and not is_users
    ]:
        inputs["upstream"] = "\n".join(relayed)
    if data:
        inputs["data"] = data[0] if len(data) == 1 else data
    return Asked(telling.checked_task(own), inputs, {})


def _delegated(texts: list[str], data: list[Any], metadata: dict[str, Any], policy_digest: str) -> Asked:
    """Another of our agents sends only text and names that it trusts. Any other client's may be hostile."""
    named, asked = data[0] if data else {}, None
    if len(texts) == 1 and len(data) <= 1 and isinstance(named, dict):
        asked = replies.Asked.received(telling.checked_task(texts), named, metadata)
    if asked is None:  # As an ordinary message, it would run whatever policy it pins.
        raise Declined(
            400,
            f"Nothing was run: this service reads {replies.REQUEST_KEY} of version {replies.VERSION}, with "
            "one text part and at most one object as data. If the caller is newer, upgrade the service.",
        )
    if asked.policy not in (None, policy_digest):
        raise Declined(400, "Nothing was run: the caller has pinned another policy.")
    return Asked(asked.instructions, named, {"delegated": asked._asdict()})


def answer_in(message: a2a.Message) -> telling.Answer | None:
    """Return the answer to a request for confirmation, if the message is one. Text never is."""
    if not any(_adk_type(part) == "function_response" for part in message.parts):
        return None
    response = MessageToDict(message.parts[0].data)
    if len(message.parts) > 1 or not isinstance(response, dict):
        raise Declined(400, "An answer is one data part, with nothing beside it.")
    return telling.answer_in(response)


def artifact_of(report: Report, key: Ed25519PrivateKey | None) -> a2a.Artifact:
    """Make the answer of a run that is done. Its text is inert Markdown, and its metadata has it as it is."""
    assert report.result is not None
    answer = str(jsonable(report.result.answer))
    part = a2a.Part(text=as_text(answer), media_type="text/markdown")
    artifact = a2a.Artifact(artifact_id=f"{report.run}-answer", name="answer", parts=[part])
    artifact.metadata.update({METADATA_KEY: {"version": 1, "output": answer}})
    if "delegated" in report.request and report.result.label is not None:
        asked = replies.Asked(**report.request["delegated"])
        artifact.metadata.update(replies.reply_metadata(asked, report.result, report.policy, key))
    return artifact


def card_part(report: Report) -> a2a.Part:
    """Make ADK's request for confirmation, in the form that `RemoteA2aAgent` hands to its user."""
    assert report.card is not None
    part = a2a.Part()
    ParseDict(report.card.model_dump(mode="json", by_alias=True, exclude_none=True), part.data)
    part.metadata.update({"adk_type": "function_call", "adk_is_long_running": True})
    return part


def _metadata(part: a2a.Part) -> dict[str, Any]:
    return MessageToDict(part.metadata)


def _adk_type(part: a2a.Part) -> object:
    return _metadata(part).get("adk_type")
