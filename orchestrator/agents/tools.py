"""Calling a tool through the journal, for a model or for a user's function."""

import inspect
import io
import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from orchestrator.agents import tool_results
from orchestrator.agents.approval import ask_for_approval, note_of_changes, pause_if_approved
from orchestrator.agents.arguments import snapshot
from orchestrator.agents.bound_call import BoundCall, variant_of
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.functions import call_bound, call_function
from orchestrator.agents.mcp.tools import recorded_tools, tools_of_server
from orchestrator.agents.once import once_for
from orchestrator.agents.quoted_json import unquoted
from orchestrator.agents.structured import reasons
from orchestrator.core import values
from orchestrator.core.background import in_coroutine
from orchestrator.core.definitions import stored
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.definition import repeated_names
from orchestrator.core.definitions.team import Team
from orchestrator.core.definitions.tool import Tool, is_once, through_its_guards, tool_name, tool_of
from orchestrator.core.errors import StepError, ToolError, UsageError, describe, unknown
from orchestrator.core.exchange import LONGEST_RESULT_SHOWN, ToolCall
from orchestrator.core.file_refs import FileRef
from orchestrator.core.foreign.adapters import adapted, is_foreign_agent
from orchestrator.core.foreign.foreign_tool import foreign_tool_of
from orchestrator.core.signatures import signature_of
from orchestrator.core.step import Outcome, PlannedCall
from orchestrator.core.text import excerpt


@dataclass(frozen=True)
class Handoff:
    """An answer that passes the turn to another agent."""

    name: str
    agent: dict[str, Any] | None = None
    """The agent as stored data, if a function returned the agent itself and not its name."""

    @classmethod
    def to(cls, agent: Agent, site: CallSite) -> "Handoff":
        functions: stored.Functions = {}
        data = stored.guest_as_data(agent.with_composed_texts_escaped(), functions)
        site.step.keep(functions)
        return cls(agent.name, data)


@dataclass(frozen=True)
class Returned:
    """A tool's result, as its model is shown it."""

    text: str
    files: tuple[FileRef, ...] = ()


def toolbox(site: CallSite) -> dict[str, Tool]:
    """The agent's tools by name, including those of its MCP servers."""
    tools = [tool_of(site.step.resolve(function)) for function in site.agent.tools]
    if site.step.replay and site.agent.mcp:
        tools += recorded_tools(site.agent, site.step, {tool.spec.name for tool in tools})
    else:
        tools += [tool for server in site.agent.mcp for tool in tools_of_server(server, site.step)]
    for problem in repeated_names("tools", (tool.spec.name for tool in tools)):
        raise UsageError(f"{site.agent}: {problem} An MCP server's `tools` can leave one out.")
    # Only here is it known which of a server's tools are `once`.
    return {tool.spec.name: tool for tool in tools if site.may_act or not is_once(tool.function)}


def answer_calls(
    site: CallSite, tools: Mapping[str, Tool], calls: Sequence[ToolCall]
) -> Iterator[Returned | Handoff | StepError]:
    """Make the calls that a model asked for. An error is a result too, for the model to act on.

    Each is made as its result is asked for, or all at once if the agent has `parallel_tools`.
    """
    in_order = len(calls) < 2 or not site.agent.parallel_tools
    answer = partial(_answer_call, tools=tools, shares_commit=in_order)
    planned = (
        (
            PlannedCall("tool", call.name, call.arguments),
            site.for_a_call(partial(answer, call=call)),
        )
        for call in calls
    )
    if in_order:
        return (site.journal.call(plan, body) for plan, body in planned)
    return iter(site.journal.call_all(list(planned)))


def answer_call(site: CallSite, tools: Mapping[str, Tool], call: ToolCall) -> Any:
    """Like `answer_calls`, for one call of another framework's loop. It gives a future."""
    answer = partial(_answer_call, call=call, tools=tools, shares_commit=False)
    plan = PlannedCall("tool", call.name, call.arguments)
    return site.journal.call(plan, site.for_a_call(answer))


def make_models_call(
    inner: CallSite, call: ToolCall, tools: Mapping[str, Tool], *, shares_commit: bool = False
) -> Outcome:
    """Check a model's call, and make it at its own site. Raises StepError if it fails."""
    try:
        if (tool := tools.get(call.name)) is None:
            raise ToolError(unknown("tool", call.name, tools))
        bound = checked_arguments(tool, call.arguments, inner)
    except ToolError as mistake:
        pause_if_approved(inner.journal, call.name, mistake)
        return _refused(inner, call.name, call.arguments, mistake)
    made = BoundCall(inner, call.name, tool.function, bound, call.arguments, tool=tool)
    return _make(made, shares_commit=shares_commit)


def _answer_call(
    inner: CallSite, call: ToolCall, tools: Mapping[str, Tool], shares_commit: bool
) -> Returned | Handoff | StepError:
    try:
        outcome = make_models_call(inner, call, tools, shares_commit=shares_commit)
    except StepError as error:
        inner.journal.accept_failure()
        note = note_of_changes(inner.journal, call.arguments)
        return StepError(f"{note}{error}", code=error.code) if note else error
    if outcome.handoff:
        return Handoff(outcome.handoff["name"], outcome.handoff)
    note = note_of_changes(inner.journal, call.arguments)
    text, files = tool_results.as_shown(outcome)
    return Returned(excerpt(note + text, LONGEST_RESULT_SHOWN), files)


def call_tool(
    site: CallSite, tool: Callable[..., Any] | str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Make the call that a user's function asked for. In a coroutine, this gives a future."""
    if is_foreign_agent(tool):
        raise UsageError(
            "ctx.call takes a function or a tool. Give a pydantic-ai agent to ctx.ask."
        )
    if not isinstance(tool := adapted(tool), str) and not callable(tool):
        cure = "Run a team with ctx.run." if isinstance(tool, Team) else "Give one of those."
        raise UsageError(f"ctx.call takes a function or a tool's name, not {tool!r:.60}. {cure}")
    name = tool if isinstance(tool, str) else tool_name(tool)
    try:
        known = _unless_served(site, tool)
        given, request = _given(known or _served, name, args, kwargs)
    except UsageError as mistake:
        for place in site.journal.unreached(name):
            pause_if_approved(place, name, mistake)
        raise
    name = tool_name(known) if known else name
    # The tool starts later, and a coroutine goes on at once, perhaps to change what it has given.
    originals, given = (given, snapshot(given)) if in_coroutine() else (None, given)

    def make(inner: CallSite) -> Any:
        try:
            served = {} if known else toolbox(inner)
            function = known or _named(name, served)
        except UsageError as mistake:
            pause_if_approved(inner.journal, name, mistake)
            raise
        bound = _bound(function, given, inner)
        described = tool_of(function) if foreign_tool_of(function) else served.get(name)
        outcome = _make(BoundCall(inner, name, function, bound, request, originals, described))
        if outcome.handoff:
            listed = (member for member in site.team.members if member.name == outcome.value)
            return next(listed, None) or stored.guest_from_data(outcome.handoff)
        return tool_results.restored(outcome, function, inner.step)

    variant = None if isinstance(tool, str) else variant_of(tool)
    plan = PlannedCall.by_user("tool", name, request, variant)
    return site.journal.call(plan, site.for_a_call(make))


def _unless_served(site: CallSite, tool: Callable[..., Any] | str) -> Callable[..., Any] | None:
    """The function, or None if an MCP server may have it. Asking one would block a coroutine."""
    if not isinstance(tool, str):
        return site.step.resolve(tool)
    own = toolbox(replace(site, agent=site.agent.model_copy(update={"mcp": ()})))
    return None if site.agent.mcp and tool not in own else _named(tool, own)


def _served(**arguments: Any) -> None:
    """This has the signature of every MCP server's tool."""


def _named(name: str, tools: Mapping[str, Tool]) -> Callable[..., Any]:
    if name not in tools:
        raise UsageError(f"ctx.call: {unknown('tool', name, tools)}")
    return tools[name].function


def _given(
    function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments by name: as they were given, and as the journal stores them."""
    signature = signature_of(function)
    visible = [parameter for parameter in signature.parameters.values() if parameter.name != "ctx"]
    try:
        given = signature.replace(parameters=visible).bind(*args, **kwargs).arguments
        return given, values.shown(dict(given))
    except (TypeError, ValueError) as error:
        raise UsageError(f"ctx.call: give {name} its arguments as JSON data ({error}).") from error


def _bound(
    function: Callable[..., Any], given: dict[str, Any], site: CallSite
) -> inspect.BoundArguments:
    signature = signature_of(function)
    bound = signature.bind_partial()
    bound.arguments.update(
        given, **({"ctx": site.context()} if "ctx" in signature.parameters else {})
    )
    if not foreign_tool_of(function):  # which has only the JSON forms of its defaults
        bound.apply_defaults()
    return bound


def _make(call: BoundCall, *, shares_commit: bool = False) -> Outcome:
    """Get the approval that the call needs, if any, and then make it through the journal."""
    site = call.site
    try:
        call, once = ask_for_approval(
            call, partial(once_for, as_outcome=partial(_as_outcome, call))
        )
    except ToolError as refusal:
        return _refused(site, call.name, call.request, refusal)

    def run() -> Outcome:
        with site.view.in_use(), through_its_guards(call.function):
            return _as_outcome(call, call_bound(site, call.function, call.bound))

    side = None
    if not call.by_model:  # a model holds nothing that a tool could change
        side = site.side_changes([call.function], call.changing_arguments())
    return site.journal.outcome(
        "tool",
        call.name,
        call.request,
        run,
        agent=site.agent.name,
        once=once,
        state=site.view,
        side=side,
        shares_commit=shares_commit,
    )


def _refused(site: CallSite, name: str, request: Any, error: ToolError) -> Outcome:
    refusal = Outcome(StepError(str(error), code=error.code, retry=False))
    return site.journal.outcome("tool", name, request, lambda: refusal, agent=site.agent.name)


def checked_arguments(tool: Tool, arguments: str, site: CallSite) -> inspect.BoundArguments:
    return bound_arguments(tool, arguments, site.context_for(tool.function), site.agent.name)


def bound_arguments(tool: Tool, arguments: str, ctx: Any, agent: str) -> inspect.BoundArguments:
    try:
        given = unquoted(json.loads(arguments.strip() or "{}"), tool.spec.parameters)
        return tool.bind(given, ctx, agent)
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
        return tool_results.for_a_model(result, call.site.step)
    return tool_results.for_a_function(result, tool_results.declared(call.function), call.site.step)
