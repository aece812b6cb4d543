"""What the web and browser tools share: being described by a function, and refusing a URL."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from camel_deep.policy import Effect, Request, ToolFacts
from camel_deep.policy.match import whole_label
from camel_deep.tools.base import Refusal, Tool, ToolRun
from camel_deep.tools.functions import defaults_of
from camel_deep.tools.web import addresses
from camel_deep.tools.web.urls import parse_url


def declare(
    function: Callable[..., Any],
    effect: Effect,
    run: Callable[[ToolRun], Any],
    precheck: Callable[[ToolRun], Refusal | None],
    widen: Callable[[Request, int], Request] | None = None,
) -> Tool:
    """Make a tool that labels itself. Plans do not see the function's first parameter."""
    whole = inspect.signature(function, eval_str=True)
    parameters = list(whole.parameters.values())[1:]
    hosts = ("url",) if "url" in whole.parameters else ()
    return Tool(
        name=function.__name__,
        description=inspect.getdoc(function) or "",
        signature=whole.replace(parameters=parameters),
        facts=ToolFacts(function.__name__, defaults_of(parameters), effect, hosts=hosts),
        run=run,
        labels_itself=True,
        precheck=precheck,
        widen=widen,
    )


def check_url(run: ToolRun) -> Refusal | None:
    """Refuse a `url` argument that is ambiguous, not for the web, or local and not named."""
    given = run.arguments["url"]
    try:
        problem = addresses.refusal(parse_url(given), lambda _: run.policy._names_host(run.request, given))
    except ValueError as error:
        problem = str(error)
    if problem is None:
        return None
    text = f"{run.request.tool.name} is denied.\n- argument `url`: {problem}"
    return Refusal(text, text, whole_label(run.request))
