"""The tools that a pydantic-ai agent is offered: its own, through the journal, and ours."""

import sys
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_ai import ApprovalRequired, RunContext, ToolDefinition, ToolFailed, ToolReturn
from pydantic_ai.durable_exec import JSON_CODEC, CallToolResult
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset
from pydantic_core import PydanticSerializationError, SchemaValidator, core_schema

from orchestrator.agents import prompts
from orchestrator.agents.approval import note_of_changes
from orchestrator.agents.bound_call import arguments_in, stable_form
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.frameworks.files import as_theirs, with_bytes, without_bytes
from orchestrator.agents.frameworks.messages import arguments_of
from orchestrator.agents.frameworks.session import Session
from orchestrator.agents.model_calls import contents_of
from orchestrator.agents.tool_results import WITH_FILES, as_shown
from orchestrator.agents.tools import (
    Handoff,
    Returned,
    answer_call,
    checked_arguments,
    make_models_call,
)
from orchestrator.core import jsontext
from orchestrator.core.definitions.tool import Tool, is_once, new_tool
from orchestrator.core.errors import (
    OrchestratorError,
    StepError,
    ToolError,
    Unreadable,
    UsageError,
    describe,
)
from orchestrator.core.exchange import LONGEST_RESULT_SHOWN, ToolCall, ToolResult
from orchestrator.core.foreign.foreign_tool import ForeignTool, foreign_tool_of, guards_from_hints
from orchestrator.core.step import Outcome, PlannedCall
from orchestrator.core.text import as_tool_name, excerpt
from orchestrator.models.attachments import as_content

current_call: ContextVar[ToolCallPart] = ContextVar("current_call")
"""The call as the model wrote it. Validated arguments may hold a default that is made anew."""

Unit = Callable[[RunContext[Any], Callable[[RunContext[Any]], Awaitable[Any]]], Awaitable[Any]]
"""Runs a tool as the library's unit of work, which gives a `CallToolResult`."""

_ANYTHING = SchemaValidator(core_schema.any_schema())
_WHOLE = "$pydantic_ai"
"""The key of a stored result that is more than the tool's own JSON data, such as a `ModelRetry`."""
_WANTS_APPROVAL = "the tool asked for approval, and did nothing."


@dataclass
class JournalledToolset(WrapperToolset[Any]):
    session: Session
    unit: Unit
    result_of: Callable[[RunContext[Any], Any], Awaitable[Any]]
    """Gives or raises what a `CallToolResult` holds."""

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        session, agent = self.session, self.session.site.agent
        tools = {
            name: _with_own_schema(tool)
            for name, tool in (await super().get_tools(ctx)).items()
            if session.site.may_act or not is_once(_described(name, tool).as_function())
        }
        session.guarded |= tools.keys()
        for name, ours in {**session.tools, **session.exits}.items():
            if name in tools:
                raise UsageError(f"{agent} has two tools named {name}. Rename one of them.")
            definition = ToolDefinition(
                name=name,
                description=ours.spec.description,
                parameters_json_schema=ours.spec.parameters,
                sequential=not agent.parallel_tools,
            )
            tools[name] = ToolsetTool(
                toolset=self, tool_def=definition, max_retries=sys.maxsize, args_validator=_ANYTHING
            )
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        session, part = self.session, current_call.get()
        call = ToolCall(id=part.tool_call_id, name=name, arguments=arguments_of(part))
        try:
            if name in session.exits:
                return _take_exit(session, call)
            if name in session.tools:
                return await _call_ours(session, call)
            return await self._call_theirs(_TheirCall(call, tool_args, ctx, tool))
        except (ToolError, Unreadable) as error:
            text = excerpt(f"Error: {error}", LONGEST_RESULT_SHOWN)
            session.results += [] if name in session.exits else [ToolResult(call, text, True)]
            raise ToolFailed(str(error)) from None

    async def _call_theirs(self, made: "_TheirCall") -> Any:
        session, call = self.session, made.call
        needs_approval = made.ctx.tool_call_approved and call.id in session.to_approve
        described = _described(call.name, made.tool)
        guards = {**described.guards, **({"approval": True} if needs_approval else {})}
        invoke = partial(self._invoke, made, once=is_once(described.as_function()))
        described = replace(described, validate=made.validate, invoke=invoke, guards=guards)
        tools = {call.name: new_tool(described.as_function())}

        def make(site: CallSite) -> tuple[str, Outcome]:
            try:
                outcome = make_models_call(site, call, tools)
            except StepError as error:
                if error.code == StepError.code:  # the tool raised, which ends its agent's run
                    raise
                site.journal.accept_failure()
                note = note_of_changes(site.journal, call.arguments)
                raise ToolError(f"{note}{error}") from None
            return note_of_changes(site.journal, call.arguments), outcome

        try:
            note, outcome = await session.call(PlannedCall("tool", call.name, call.arguments), make)
        except ToolError as error:
            raise ApprovalRequired if str(error) == _WANTS_APPROVAL else error from None
        stored = payload = _whole(outcome.value) or {"kind": "tool_return", "result": outcome.value}
        if outcome.form == WITH_FILES:
            payload = with_bytes(stored, session.site.step.file)
        result = await self.result_of(made.ctx, JSON_CODEC.load(CallToolResult, payload))
        text, files = as_shown(replace(outcome, value=stored["result"]))
        text = excerpt(note + text, LONGEST_RESULT_SHOWN)
        session.results.append(ToolResult(call, text, files=files))
        if note and isinstance(result, ToolReturn):
            return replace(result, return_value=[note, result.return_value])
        return [note, result] if note else result

    async def _invoke(self, made: "_TheirCall", given: dict[str, Any], *, once: bool) -> Any:
        """Run the tool, and give what the journal is to store."""
        returned = None

        async def run(ctx: RunContext[Any]) -> Any:
            nonlocal returned
            arguments, tool = made.validate(given), made.tool
            if given != made.written and tool.args_validator_func:
                await _awaited(tool.args_validator_func(ctx, **arguments))
            # An adapter takes the arguments as they were given, and validates them itself.
            arguments = given if foreign_tool_of(_function_of(tool)) else arguments
            try:
                returned = await self.wrapped.call_tool(made.call.name, arguments, ctx, tool)
            except ApprovalRequired:
                if once:  # as its result, this would count as its one effect
                    raise ToolError(_WANTS_APPROVAL) from None
                raise
            return as_theirs(returned)

        try:
            recorded = await self.unit(made.ctx, run)
        except Exception as error:
            if once or isinstance(error, OrchestratorError):
                raise
            raise StepError(describe(error)) from error
        try:
            return _as_stored(without_bytes(JSON_CODEC.dump(CallToolResult, recorded)))
        except PydanticSerializationError:  # it has been made, and is shown in words if it has any
            return returned
        except UsageError as error:
            return f"The call was made, but its result can't be stored: {error}"


@dataclass
class _TheirCall:
    call: ToolCall
    validated: dict[str, Any]
    ctx: RunContext[Any]
    tool: ToolsetTool[Any]

    def __post_init__(self) -> None:
        try:
            self.written = arguments_in(self.call.arguments)
        except (TypeError, ValueError):  # one of the agent's hooks has mended them
            self.written = stable_form(self.validated)
            self.call = self.call.model_copy(update={"arguments": jsontext.as_text(self.written)})

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        """The arguments differ from those written only if a person has changed them."""
        if adapted := foreign_tool_of(_function_of(self.tool)):
            return dict(adapted.validate(given))
        if given == self.written:
            return self.validated
        text, context = jsontext.encode(given), self.ctx.validation_context
        return dict(self.tool.args_validator.validate_json(text, context=context))


def _function_of(tool: Any) -> Any:
    """The user's function behind a tool, if it has one."""
    while hasattr(tool, "source_tool"):  # a toolset that combines others wraps their tools
        tool = tool.source_tool
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None)


def _with_own_schema(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
    """The library can't read the types of `tool(theirs)` from its signature."""
    if adapted := foreign_tool_of(_function_of(tool)):
        return replace(tool, tool_def=replace(tool.tool_def, parameters_json_schema=adapted.schema))
    return tool


def _described(name: str, tool: ToolsetTool[Any]) -> ForeignTool:
    """The tool with its guards. Each call has its own `validate` and `invoke`."""
    return ForeignTool(
        name=as_tool_name(name),
        description=tool.tool_def.description or "",
        schema=tool.tool_def.parameters_json_schema,
        validate=dict,
        invoke=dict,
        inner=_function_of(tool),
        returns_as_inner=False,
        guards=guards_from_hints(tool.tool_def.annotations),
    )


def _as_stored(payload: dict[str, Any]) -> Any:
    """Plain data stays plain, like a result that a person or a `reconcile` function gives."""
    more = {key for key, value in payload.items() if value is not None} - {"kind", "result"}
    is_plain = payload["kind"] == "tool_return" and not more and not _whole(payload["result"])
    return payload["result"] if is_plain else {_WHOLE: payload}


def _whole(value: Any) -> Any:
    return value.get(_WHOLE) if isinstance(value, dict) else None


async def _awaited(result: Any) -> Any:
    return await result if isinstance(result, Awaitable) else result


async def _call_ours(session: Session, call: ToolCall) -> Any:
    result = await session.outcome_of(answer_call(session.site, session.tools, call))
    if isinstance(result, StepError):
        raise ToolError(str(result))
    if isinstance(result, Handoff):
        if not session.takes_handoffs:
            raise ToolError(prompts.NO_HANDOFFS)
        session.given.append(result)
        result = Returned(f"Transferred to {result.name}.")
    session.results.append(turn := ToolResult(call, result.text, files=result.files))
    attached = as_content(turn.files, contents_of(session.site.step, [turn]))
    return [turn.text, *attached] if attached else turn.text


def _take_exit(session: Session, call: ToolCall) -> str:
    way_out: Tool = session.exits[call.name]
    bound = checked_arguments(way_out, call.arguments, session.site)
    result = way_out.function(*bound.args, **bound.kwargs)
    session.given.append(result if isinstance(result, Handoff) else session.read(result))
    return "Done."
