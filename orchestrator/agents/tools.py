"""Calling a tool through the journal, for a model or for a user's function."""

import functools
import inspect
import io
import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from orchestrator.agents import tool_results
from orchestrator.agents.approval import ask_for_approval, pause_if_approved
from orchestrator.agents.bound_call import BoundCall
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.functions import call_bound, call_function
from orchestrator.agents.mcp.tools import tools_of_server
from orchestrator.agents.once import once_for
from orchestrator.agents.structured import reasons
from orchestrator.core import jsontext, values
from orchestrator.core.definitions import stored
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.definition import repeated_names
from orchestrator.core.definitions.tool import Tool, is_once, through_its_guards, tool_name, tool_of
from orchestrator.core.errors import StepError, ToolError, UsageError, describe, unknown
from orchestrator.core.exchange import ToolCall
from orchestrator.core.step import Outcome
from orchestrator.core.text import excerpt

LONGEST_RESULT_SHOWN = 20_000
"""The limit in characters. A longer result is stored whole, and a model sees its beginning."""


@dataclass(frozen=True)
class Handoff:
    """An answer that passes the turn to another agent."""

    name: str
    agent: dict[str, Any] | None = None
    """The agent as stored data, if a function returned the agent itself and not its name."""

    @classmethod
    def to(cls, agent: Agent, site: CallSite) -> "Handoff":
        functions: stored.Functions = {}
        data = stored.guest_as_data(agent, functions)
        site.step.keep(functions)
        return cls(agent.name, data)


def toolbox(site: CallSite) -> dict[str, Tool]:
    """The agent's tools by name, including those of its MCP servers."""
    tools = [tool_of(site.step.resolve(function)) for function in site.agent.tools]
    tools += [tool for server in site.agent.mcp for tool in tools_of_server(server, site.step)]
    for problem in repeated_names("tools", (tool.spec.name for tool in tools)):
        raise UsageError(f"{site.agent}: {problem} An MCP server's `tools` can leave one out.")
    # Only here is it known which of a server's tools are `once`.
    return {tool.spec.name: tool for tool in tools if site.may_act or not is_once(tool.function)}


def answer_call(
    site: CallSite, tools: Mapping[str, Tool], call: ToolCall
) -> str | Handoff | StepError:
    """Make a call that a model asked for. An error is returned too, for the model to act on."""
    inner = site.next_journalled_call()
    try:
        try:
            if call.name not in tools:
                raise ToolError(unknown("tool", call.name, tools))
            function = tools[call.name].function
            bound = checked_arguments(tools[call.name], call.arguments, inner)
        except ToolError as mistake:
            pause_if_approved(inner.journal, call.name, mistake)
            outcome = _refused(inner, call.name, call.arguments, mistake)
        else:
            outcome = _make(BoundCall(inner, call.name, function, bound, call.arguments))
    except StepError as error:
        inner.journal.accept_failure()
        return error
    if outcome.handoff:
        return Handoff(outcome.handoff["name"], outcome.handoff)
    return excerpt(jsontext.as_text(outcome.value), LONGEST_RESULT_SHOWN)


def call_tool(
    site: CallSite, tool: Callable[..., Any] | str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Make the call that a user's function asked for with `ctx.call`."""
    try:
        function = site.step.resolve(_named(site, tool) if isinstance(tool, str) else tool)
        bound, given = _bound(function, args, kwargs, site)
    except UsageError as mistake:
        pause_if_approved(site.journal, tool if isinstance(tool, str) else tool_name(tool), mistake)
        raise
    outcome = _make(BoundCall(site, tool_name(function), function, bound, given))
    if outcome.handoff:
        listed = (member for member in site.team.members if member.name == outcome.value)
        return next(listed, None) or stored.guest_from_data(outcome.handoff)
    return tool_results.restored(outcome, function)


def _named(site: CallSite, name: str) -> Callable[..., Any]:
    if name not in (tools := toolbox(site)):
        raise UsageError(f"ctx.call: {unknown('tool', name, tools)}")
    return tools[name].function


def _bound(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], site: CallSite
) -> tuple[inspect.BoundArguments, dict[str, Any]]:
    """The arguments as the function gets them, and as the journal stores them."""
    signature = inspect.signature(function)
    visible = [parameter for parameter in signature.parameters.values() if parameter.name != "ctx"]
    try:
        given = signature.replace(parameters=visible).bind(*args, **kwargs).arguments
        noted = values.shown(dict(given))
    except (TypeError, ValueError) as error:
        message = f"ctx.call: give {tool_name(function)} its arguments as JSON data ({error})."
        raise UsageError(message) from error
    bound = signature.bind_partial()
    bound.arguments.update(
        given, **({"ctx": site.context()} if "ctx" in signature.parameters else {})
    )
    bound.apply_defaults()
    return bound, noted


def _make(call: BoundCall) -> Outcome:
    """Get the approval that the call needs, if any, and then make it through the journal."""
    site = call.site
    try:
        once = ask_for_approval(call, once_for(call, functools.partial(_as_outcome, call)))
    except ToolError as refusal:
        return _refused(site, call.name, call.request, refusal)

    def run() -> Outcome:
        with site.view.in_use(), through_its_guards(call.function):
            return _as_outcome(call, call_bound(site.step, call.function, call.bound))

    side = None
    if not call.by_model:  # a model holds nothing that a tool could change
        given = {k: v for k, v in call.bound.arguments.items() if k in call.request}
        side = site.side_changes([call.function], given)
    return site.journal.outcome(
        "tool",
        call.name,
        call.request,
        run,
        agent=site.agent.name,
        once=once,
        state=site.view,
        side=side,
    )


def _refused(site: CallSite, name: str, request: Any, error: ToolError) -> Outcome:
    refusal = Outcome(StepError(str(error), code=error.code, retry=False))
    return site.journal.outcome("tool", name, request, lambda: refusal, agent=site.agent.name)


def checked_arguments(tool: Tool, arguments: str, site: CallSite) -> inspect.BoundArguments:
    try:
        return tool.bind(json.loads(arguments.strip() or "{}"), site.context_for(tool.function))
    except ValidationError as error:
        problem = reasons(error)
    except json.JSONDecodeError as error:
        problem = f"they are not valid JSON ({error})"
    except ToolError:
        raise
    except Exception as error:  # from the user's own validator
        problem = describe(error)
    raise ToolError(f"bad arguments for {tool.spec.name}: {problem}")


def _as_outcome(call: BoundCall, result: Any) -> Outcome:
    if isinstance(result, Agent):
        return Outcome(result.name, handoff=Handoff.to(result, call.site).agent)
    if isinstance(result, AsyncIterator):
        result = call_function(call.site, tool_results.collected_async, result)
    elif isinstance(result, Iterator) and not isinstance(result, io.IOBase):
        result = tool_results.collected(result)
    if call.by_model:
        return tool_results.for_a_model(result)
    return tool_results.for_a_function(result, tool_results.declared(call.function))
