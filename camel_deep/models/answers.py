"""The form of the quarantined model's reply: how it is asked for, and how it is validated."""

from __future__ import annotations

import json
import re
import typing
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from camel_deep.models.errors import NotEnoughInformation
from camel_deep.models.replies import without_thinking

# What every provider's constrained decoding takes. Other constraints become words, and pydantic checks all.
_PORTABLE = ("type", "enum", "description")
_UNSAID = ("title", "default", "required", "discriminator")
_DECIMAL = r"^-?[0-9]+(\.[0-9]+)?$"
_FENCED = re.compile(r"```(?:json)?\s*\n(.*)\n\s*```", re.DOTALL | re.IGNORECASE)


class InvalidReply(Exception):
    """Says what is wrong, for the quarantined model alone: it can quote the reply."""


def write_reply(answer: Any, answerable: bool = True) -> str:
    return json.dumps({"answerable": answerable, "answer": answer}, ensure_ascii=False)


class AnswerForm:
    """One `schema` of `extract`."""

    def __init__(self, schema: Any) -> None:
        try:
            _refuse_source(schema)
            self._adapter: TypeAdapter[Any] = TypeAdapter(schema)
            full = self._adapter.json_schema(schema_generator=_Generator)
        except (PydanticUserError, TypeError, AttributeError):
            raise TypeError(
                "extract's schema must be a type, such as str, float, list[str] or a BaseModel class"
            ) from None
        self.answer_schema = _portable(full)
        answer = {key: value for key, value in self.answer_schema.items() if key != "$defs"}
        self._choices: list[dict[str, Any]] = answer.get("anyOf", [answer])
        self._takes_none = {"type": "null"} in self._choices
        nullable = self._choices if self._takes_none else [*self._choices, {"type": "null"}]
        self.wants_reason = {"type": "boolean"} in self._choices
        """A small model judges yes or no better after a sentence of its own, which is then dropped."""
        properties: dict[str, Any] = {"reason": {"type": "string"}} if self.wants_reason else {}
        properties |= {"answerable": {"type": "boolean"}, "answer": {"anyOf": nullable}}
        self.reply_schema: dict[str, Any] = {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }
        if "$defs" in self.answer_schema:
            self.reply_schema["$defs"] = self.answer_schema["$defs"]

    def read(self, reply: str) -> Any:
        """The validated answer, or None if the model says that there is none. Raises `InvalidReply`."""
        found = _json_in(reply)
        if not isinstance(found, dict) or not isinstance(found.get("answerable"), bool):
            raise InvalidReply('It must be a JSON object with the keys "answerable" and "answer".')
        if not found["answerable"] or found.get("answer") is None:
            return None
        return self.validate(found["answer"])

    def nothing(self) -> None:
        """What `extract` does when the data holds no answer."""
        if not self._takes_none:
            raise NotEnoughInformation("the data does not hold the answer")

    def validate(self, answer: Any) -> Any:
        try:
            value = self._adapter.validate_json(json.dumps(answer, allow_nan=False))
            # The text "nan" is a valid float, and slips past a check such as `amount > limit`.
            json.dumps(
                self._adapter.dump_python(value, warnings=False),
                allow_nan=False,
                skipkeys=True,
                default=_members,
            )
            return value
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, ('answer', *problem['loc'])))}: {problem['msg']}"
                for problem in error.errors()[:5]
            ]
            raise InvalidReply("\n".join(problems)) from None
        except (ValueError, RecursionError):
            raise InvalidReply("The answer must hold only finite numbers, and not nest so deeply.") from None


def _members(value: Any) -> Any:
    return list(value) if isinstance(value, set | frozenset) else None


def _refuse_source(schema: Any) -> None:
    """Refuse a quoted type inside a generic, such as `list["x"]`, which pydantic would evaluate."""
    origin, arguments = typing.get_origin(schema), typing.get_args(schema)
    if isinstance(schema, str | typing.ForwardRef | dict | list):
        raise TypeError
    if origin is not typing.Literal:
        for argument in arguments[:1] if origin is typing.Annotated else arguments:
            _refuse_source(argument)


class _Generator(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        # As text, since a JSON number would pass through a float.
        return {"type": "string", "pattern": _DECIMAL}


def _portable(schema: Any) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return {}
    result: dict[str, Any] = {}
    notes = []
    for key, value in schema.items():
        if key in _PORTABLE or (key, value) in (("format", "date"), ("pattern", _DECIMAL)):
            result[key] = value
        elif key == "$ref":
            if str(value).startswith("#/$defs/"):  # A server might fetch any other.
                result[key] = value
        elif key == "const":
            result["enum"] = [value]
        elif key in ("properties", "$defs"):
            result[key] = {name: _portable(inner) for name, inner in value.items()}
        elif key in ("anyOf", "oneOf", "prefixItems"):
            result["anyOf" if key == "oneOf" else key] = [_portable(inner) for inner in value]
        elif key in ("items", "additionalProperties"):
            result[key] = value if isinstance(value, bool) else _portable(value)
        elif key not in _UNSAID:
            notes.append(f"{key}: {value}")
    if "properties" in result:
        result |= {"required": schema.get("required", []), "additionalProperties": False}
    if notes:
        result["description"] = "; ".join(filter(None, [result.get("description"), *notes]))
    return result


def _json_in(reply: str) -> Any:
    text = without_thinking(reply).strip()
    fenced = _FENCED.search(text)
    for candidate in (text, fenced[1] if fenced else "", text[text.find("{") : text.rfind("}") + 1]):
        try:
            return json.loads(candidate)
        except (ValueError, RecursionError):
            continue
    return None
