"""The two ways that data leaves other than by a tool: to a model, and in the answer."""

from __future__ import annotations

from camel_deep.labels import Label
from camel_deep.paths import canonical_host
from camel_deep.policy.conditions import is_reader
from camel_deep.policy.errors import quoted
from camel_deep.policy.request import Explanation
from camel_deep.policy.schema import Document
from camel_deep.policy.voice import Voice, both, holds, not_accepted
from camel_deep.text import printable


def model_refusal(document: Document, label: Label, name: str, address: str | None) -> Explanation | None:
    """With any `[[model]]` present, one that selects the model must accept all the classes."""
    if not document.models:
        return None
    host = _known_host(address)
    selecting = [
        rule
        for rule in document.models
        if (rule.names is None or rule.names.has(name))
        and (rule.hosts is None or (host is not None and rule.hosts.has(host)))
    ]
    if any(rule.accepts.has_all(label.classes) for rule in selecting):
        return None
    closest = min(selecting, key=lambda rule: len(not_accepted(label, rule.accepts)), default=None)

    def write(voice: Voice) -> list[str]:
        place = "an unknown host" if host is None else quoted(host)
        model = f"the model {quoted(name)} at {place}" if voice.for_person else "the model"
        if closest is None:
            problem = "no [[model]] in the policy selects it"
            fix = f"add a [[model]] with names = [{quoted(name)}]"
        else:
            classes = not_accepted(label, closest.accepts)
            problem = f"the request holds {holds(nameless, label, classes)}"
            line = f" on policy line {closest.line}" if closest.line else ""
            fix = f"let accepts in the [[model]]{line} take {nameless.classes(classes)}"
        help = f"use a model that the policy lets read this; or, if this one is meant to, {fix}"
        if not voice.for_person:
            help = "do the task without showing that data to a model, or say that the policy forbids it"
        return [f"Nothing was sent to {model}: {problem}.", f"help: {help}"]

    # The message may itself go where the data may not, so neither copy names a place.
    nameless = Voice(document, for_person=False)
    return Explanation(*both(document, write), decided=label)


def _known_host(address: str | None) -> str | None:
    try:
        return None if address is None else canonical_host(address)
    except ValueError:
        return None


def answer_refusal(document: Document, label: Label, principal: str | None) -> Explanation | None:
    """Apply `[answer]`. Even the person's copy names no place and no reader."""
    readers = label.readers if document.answer_reader else None
    may_read = readers is None or (bool(principal) and is_reader(principal or "", readers))
    if may_read and document.answer_accepts.has_all(label.classes):
        return None
    voice = Voice(document, for_person=False)
    if classes := not_accepted(label, document.answer_accepts):
        data = holds(voice, label, classes)
        help = f"[answer] accepts does not take {voice.classes(classes)}; add it to show this"
    else:
        origins = voice.origins(label, lambda origin: origin.readers is not None)
        data = f"data that {'the principal may not' if principal else 'not everyone may'} read{origins}"
        help = "[answer] has reader = true, so only the data's own readers are shown it"
        if not principal:
            help += "; say who is asking, with principal= or --principal"
    text = f"The answer is withheld: it depends on {data}."
    planner = f"{text}\nhelp: do not print or return that data"
    return Explanation(printable(f"{text}\nhelp: {help}"), printable(planner), decided=label)
