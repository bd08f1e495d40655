"""The tools of an MCP server, as tools like any other."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from orchestrator.core.code import Reference
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.mcp import MCPServer
from orchestrator.core.definitions.tool import Tool, tool
from orchestrator.core.errors import StepError, ToolError, unknown
from orchestrator.core.events import Failure
from orchestrator.core.exchange import ToolSpec
from orchestrator.core.step import CodeMissing, Park, Step
from orchestrator.core.text import as_tool_name

if TYPE_CHECKING:
    from mcp import types


@dataclass(frozen=True)
class _ServersTool(Tool):
    """A server's tool. Each caller gets a new one, and only a model's calls go through `bind`."""

    on_models_call: Callable[[str], None] = field(kw_only=True)

    def bind(self, given: Mapping[str, Any], ctx: Any, agent: str) -> inspect.BoundArguments:
        from orchestrator.agents.mcp.content import argument_problems

        self.on_models_call(agent)
        # Checked here, since a server's refusal wouldn't tell us that nothing happened.
        if problems := argument_problems(self.spec.parameters, given):
            raise ToolError(f"bad arguments for {self.spec.name}: {problems}")
        return self.signature.bind(**given)


def tools_of_server(server: MCPServer, step: Step) -> list[Tool]:
    try:
        step.resolve(Reference(server.permit))
        from orchestrator.agents.mcp import requests
    except CodeMissing:
        raise CodeMissing(f"the MCP server {server} is in no team that it loaded") from None
    except ImportError:
        message = "MCP servers need the extra `mcp`. Install it where the run executes, and resume."
        raise Park(cause=Failure(code="CODE_NOT_FOUND", message=message)) from None
    specs = {spec.name: spec for spec in requests.list_tools(server, step)}
    named = (server.tools, server.once, server.approval)
    for name in (name for which in named if not isinstance(which, bool) for name in which):
        if name not in specs:  # a misspelt name would leave the real tool unguarded
            message = f"the MCP server {server}: {unknown('tool', name, specs)}"
            raise StepError(message, code="MCP_FAILED", retry=False)
    return [_tool(server, specs[name], step) for name in server.tools or specs]


def recorded_tools(agent: Agent, step: Step, own: Collection[str]) -> list[Tool]:
    """In a replay, the tools that the agent's servers had. They are never called."""
    assert step.replay is not None

    def guarded(spec: ToolSpec) -> Tool:
        def call(**arguments: Any) -> None: ...

        def has(which: bool | tuple[str, ...]) -> bool:
            return which if isinstance(which, bool) else spec.name in map(as_tool_name, which)

        once, approval = (
            any(has(getattr(s, it)) for s in agent.mcp) for it in ("once", "approval")
        )
        marked = tool(call, name=spec.name, once=once, approval=approval)
        return _ServersTool(
            marked, spec, inspect.signature(call), BaseModel, on_models_call=lambda _: None
        )

    served = step.replay.served_tools(step.run_id, agent.name)
    return [guarded(spec) for spec in served if spec.name not in own]


def _tool(server: MCPServer, listed: "types.Tool", step: Step) -> Tool:
    from orchestrator.agents.mcp.requests import call_tool

    model_caller: str | None = None

    def is_among(which: bool | tuple[str, ...]) -> bool:
        return which if isinstance(which, bool) else listed.name in which

    def call(**arguments: Any) -> Any:
        return send(arguments, model_caller=model_caller)

    def on_models_call(agent: str) -> None:
        nonlocal model_caller
        model_caller = agent

    name, once = as_tool_name(listed.name), is_among(server.once) or _is_unsafe_to_repeat(listed)
    is_repeatable = _is_safe_to_repeat(listed)
    send = partial(call_tool, server, step, listed.name, once=once, is_repeatable=is_repeatable)
    marked = tool(call, name=name, once=once, approval=is_among(server.approval))
    offered = ToolSpec(name, listed.description or "", listed.input_schema)
    signature = inspect.signature(call)
    return _ServersTool(marked, offered, signature, BaseModel, on_models_call=on_models_call)


def _is_safe_to_repeat(listed: "types.Tool") -> bool:
    hints = listed.annotations
    return bool(hints and (hints.read_only_hint or hints.idempotent_hint))


def _is_unsafe_to_repeat(listed: "types.Tool") -> bool:
    """Whether the server marks the tool as destructive. One with no hints is not marked."""
    hints = listed.annotations
    if hints is None or _is_safe_to_repeat(listed):
        return False
    if hints.destructive_hint is None:  # by the protocol, a tool that writes is then destructive
        return hints.read_only_hint is False
    return hints.destructive_hint
