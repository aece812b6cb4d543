"""`output_schema`: holds the last expression of a task's plan to a type of the host's."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from camel_deep.text import printable

if TYPE_CHECKING:
    from camel_deep.runtime.recording.tape import Tape

FEEDBACK = (
    "The plan ran, and what it did has taken effect. But its last line is not an expression whose value "
    "fits the JSON Schema of the result. End with one, and give each field the right type."
)
_MOST_PROBLEMS = 5


class Verdict(NamedTuple):
    value: Any = None
    json: str | None = None
    problem: str | None = None
    """For the person. A key or a validator's message can quote data, so no planner may read it."""


class OutputSchema:
    def __init__(self, kind: Any) -> None:
        """Raises TypeError unless pydantic can validate and describe `kind`."""
        try:
            if isinstance(kind, str | dict):
                raise TypeError
            self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
            self.text = json.dumps(self._adapter.json_schema(), ensure_ascii=False)
        except (PydanticUserError, TypeError):
            raise TypeError(
                "output_schema must be a pydantic model, a dataclass or a type such as list[str]"
            ) from None

    def validate(self, value: Any) -> Verdict:
        try:
            valid = self._adapter.validate_python(_as_data(value))
            return Verdict(valid, self._adapter.dump_json(valid, by_alias=True).decode())
        except ValidationError as error:
            found = error.errors(include_input=False)[:_MOST_PROBLEMS]
            problem = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'the value'}: {e['msg']}" for e in found)
        except Exception as error:
            problem = f"validating it raised {type(error).__name__}"
        return Verdict(problem=printable(problem, keep_newlines=False))


def instruction_for(schema_text: str) -> str:
    return (
        "The plan's last line must be an expression, such as a dict, whose value is the result. Do not "
        f"print it. It must fit this JSON Schema:\n{schema_text}"
    )


def judge(schema: OutputSchema | None, value: Any, tape: Tape | None) -> Verdict:
    """Validate `value`, or say what the record says of it. A replay has no `schema`."""
    if tape is None:
        assert schema is not None
        return schema.validate(value)
    from camel_deep.audit.entries import Validated

    if past := tape.take(Validated):
        again = schema.validate(value).value if schema and past.json is not None else value
        return Verdict(again, past.json, past.problem)
    tape.go_live()
    assert schema is not None
    verdict = schema.validate(value)
    tape.write(Validated(json=verdict.json, problem=verdict.problem), "the result cannot be recorded")
    return verdict


def _as_data(value: Any) -> Any:
    """A plan may have changed a record's fields, and pydantic takes an instance on trust."""
    if isinstance(value, BaseModel):
        return {name: _as_data(item) for name, item in BaseModel.__iter__(value)}
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        return {name: _as_data(getattr(value, name)) for name in value.__dataclass_fields__ if name[0] != "_"}
    if isinstance(value, dict):
        return {key: _as_data(item) for key, item in value.items()}
    return type(value)(map(_as_data, value)) if type(value) in (list, tuple) else value
