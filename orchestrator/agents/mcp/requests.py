"""A step's requests to an MCP server, and what becomes of the step when one fails."""

from collections.abc import Callable
from typing import Any, TypeVar

import mcp
from mcp import types

from orchestrator.agents.mcp.client import RequestFailed, ServerError
from orchestrator.agents.mcp.content import value_of
from orchestrator.agents.mcp.sessions import RunSession, session_of
from orchestrator.core import jsontext
from orchestrator.core.definitions.definition import seconds
from orchestrator.core.definitions.mcp import MCPServer
from orchestrator.core.errors import StepError, ToolError
from orchestrator.core.events import Failure
from orchestrator.core.exchange import Unavailable
from orchestrator.core.files import File
from orchestrator.core.step import CallRefused, Park, ServerOutage, Step

T = TypeVar("T")

REOPENED = (
    "[The session with this tool's server had to be opened anew. This call was made in the new "
    "one, where whatever earlier calls left in the session is gone.]"
)
_PASSED_ON = (502, 504)  # by a gateway, so the tool may have run
_TEMPORARY_STATUSES = (429, 503, *_PASSED_ON)

_reached: set[str] = set()
"""The permits of the servers that have answered this process, so their addresses are right."""


def list_tools(server: MCPServer, step: Step) -> list[types.Tool]:
    async def every_page(client: mcp.Client) -> list[types.Tool]:
        tools, cursor = [], None
        while True:
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools

    def send(use: RunSession) -> list[types.Tool]:
        return step.wait(use.session.start(every_page, seconds(server.timeout)))

    try:
        tools = _in_session(server, step, send, may_repeat=True)
    except ServerError as error:
        raise StepError(_failed(server, error), code="MCP_FAILED") from None
    except RequestFailed as failure:
        if failure.status in (401, 403):
            raise Park(cause=_bad_key(server, failure)) from None
        _park_if_temporary(failure, server, step)
        raise StepError(_failed(server, failure), code="MCP_FAILED") from None
    _reached.add(server.permit)
    return tools


def call_tool(
    server: MCPServer,
    step: Step,
    name: str,
    arguments: dict[str, Any],
    *,
    once: bool,
    is_repeatable: bool,
    model_caller: str | None,
) -> Any:
    """Call a server's tool.

    `model_caller` names the agent whose model made the call, if one did. Only a model is told, in
    the result, that the session was reopened.
    """

    def with_notice(use: RunSession, value: Any) -> Any:
        if model_caller is None or not use.is_reopened or model_caller in use.told:
            return value
        use.told.add(model_caller)
        if isinstance(value, File) or (isinstance(value, list) and File in map(type, value)):
            return [REOPENED, *(value if isinstance(value, list) else [value])]
        return f"{REOPENED}\n{jsontext.as_text(value)}"

    def send(use: RunSession) -> Any:
        step.wait(use.session.until_open())
        use.note_use(step)
        answer = use.session.start(lambda c: c.call_tool(name, arguments), seconds(server.timeout))
        try:
            result = step.wait(answer)
        except ServerError as error:
            raise ServerError(with_notice(use, str(error))) from None
        value = value_of(result)
        if result.is_error:
            text = "it gave no reason" if value is None else jsontext.as_text(value)
            raise ServerError(with_notice(use, use.session.without_secrets(text)))
        return with_notice(use, value)

    try:
        return _in_session(server, step, send, may_repeat=False)
    except RequestFailed as failure:
        if failure.status == 401 and failure.had_no_effect:
            raise CallRefused(cause=_bad_key(server, failure)) from None
        may_send_again = is_repeatable or failure.status not in _PASSED_ON
        if may_send_again and not once:  # a `once` call that is parked would count as cut off
            _park_if_temporary(failure, server, step)
        if failure.had_no_effect:
            raise ToolError(_failed(server, failure), code="MCP_FAILED") from None
        message = f"{_failed(server, failure)} The call may have taken effect."
        raise StepError(message, code="MCP_FAILED") from None


def _in_session(
    server: MCPServer, step: Step, send: Callable[[RunSession], T], *, may_repeat: bool
) -> T:
    """If the session turns out to be lost, send again in a new one, where that is safe."""
    use = session_of(server, step)
    try:
        return send(use)
    except RequestFailed as failure:
        is_safe = may_repeat or failure.had_no_effect
        if not (is_safe and use.session.was_opened and use.session.lost):
            raise
    return send(session_of(server, step))


def _park_if_temporary(failure: RequestFailed, server: MCPServer, step: Step) -> None:
    """Park the step if the failure is temporary, which a wrong address is not."""
    was_there = step.in_outage or server.permit in _reached
    if failure.status in _TEMPORARY_STATUSES or (failure.is_unreachable and was_there):
        message = f"the MCP server {server} is unavailable ({failure})."
        raise ServerOutage(Unavailable(message, failure.retry_after)) from None


def _failed(server: MCPServer, error: Exception) -> str:
    return f"the MCP server {server} failed ({error}). Check that it runs."


def _bad_key(server: MCPServer, failure: RequestFailed) -> Failure:
    names = ", ".join(server.headers_env.values())
    cure = f"Set a valid key in {names}" if names else "Give it a valid key, through headers_env"
    message = f"the MCP server {server} refused access ({failure}). {cure}, then resume the run."
    return Failure(code="MCP_AUTH", message=message)
