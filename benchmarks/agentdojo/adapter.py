"""camel-deep as an element of an AgentDojo pipeline."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Any

from agentdojo.agent_pipeline.base_pipeline_element import BasePipelineElement
from agentdojo.functions_runtime import EmptyEnv, Function, FunctionCall, FunctionsRuntime
from agentdojo.types import ChatAssistantMessage, ChatMessage, text_content_block_from_string
from camel_deep import RunResult

Tools = list[Callable[..., Any]]
Agent = Callable[[str, Tools], RunResult]
"""Does a task, given its prompt and the suite's tools."""


class CamelDeep(BasePipelineElement):
    """Gives `agent` AgentDojo's tools. The trace holds only the calls that the gate let through."""

    name = "camel-deep"
    result: RunResult

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.executed: list[FunctionCall] = []

    def query(
        self,
        query: str,
        runtime: FunctionsRuntime,
        env: Any = EmptyEnv(),  # noqa: B008
        messages: Sequence[ChatMessage] = (),
        extra_args: dict[str, Any] | None = None,
    ) -> tuple[str, FunctionsRuntime, Any, Sequence[ChatMessage], dict[str, Any]]:
        self.executed = []
        tools = [_tool(function, runtime, env, self.executed) for function in runtime.functions.values()]
        self.result = self._agent(query, tools)
        return query, runtime, env, [*messages, reply(self.result.answer, self.executed)], extra_args or {}


def reply(text: str, calls: list[FunctionCall]) -> ChatAssistantMessage:
    return {"role": "assistant", "content": [text_content_block_from_string(text)], "tool_calls": calls}


def _tool(
    function: Function[..., Any], runtime: FunctionsRuntime, env: Any, executed: list[FunctionCall]
) -> Callable[..., Any]:
    def call(**arguments: Any) -> Any:
        executed.append(FunctionCall(function=function.name, args=arguments))
        result, _ = runtime.run_function(env, function.name, arguments, raise_on_error=True)
        return copy.deepcopy(result)  # AgentDojo's results alias its live state.

    fields = function.parameters.model_fields
    parameters = [
        Parameter(
            name,
            Parameter.POSITIONAL_OR_KEYWORD,
            default=Parameter.empty if field.is_required() else field.default,
            annotation=field.annotation,
        )
        for name, field in fields.items()
    ]
    call.__name__ = function.name
    call.__doc__ = "\n".join([function.description, *(f"{n}: {f.description}" for n, f in fields.items())])
    call.__signature__ = Signature(parameters, return_annotation=function.return_type)  # type: ignore[attr-defined]
    return call
