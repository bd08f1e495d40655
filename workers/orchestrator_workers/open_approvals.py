"""Whether the calls that wait for approval would still fit their tools in some new code.

No tool is called. A model's arguments do pass through the validators of the tool's types.
"""

import contextlib
import inspect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from types import CodeType
from typing import Any

from orchestrator.agents.tools import bound_arguments
from orchestrator.code.registry import Registry
from orchestrator.core import jsontext
from orchestrator.core.code import Function, Reference
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.definition import walk
from orchestrator.core.definitions.team import Team
from orchestrator.core.definitions.tool import tool_name, tool_of
from orchestrator.core.errors import CodeError, OrchestratorError
from orchestrator.core.events import Event
from orchestrator.core.requests import RequestOpened
from orchestrator.core.signatures import signature_of
from orchestrator.engine.run import stored_team
from orchestrator.store import calls, runs, searches
from orchestrator.store.transaction import Transaction


@dataclass(frozen=True)
class OpenApproval:
    run_id: str
    request: str
    team: Team
    agent: str
    tool: str
    arguments: str | dict[str, Any]
    """As the caller gave them: a model's JSON text, or a function's data."""


class ToolNotFound(Exception):
    """The tool is an MCP server's, or one that only running the code would find."""


def open_approvals(tx: Transaction) -> list[OpenApproval]:
    team_of = cache(lambda digest: stored_team.thaw(runs.definition(tx, digest)))
    return [
        OpenApproval(
            row.run_id,
            row.id,
            team_of(row.definition),
            _agent_of(runs.event_of(row)),
            calls.unescaped(row.name),
            jsontext.decode(row.request),
        )
        for row in searches.calls_to_approve(tx)
    ]


def _agent_of(opening: Event) -> str:
    assert isinstance(opening.data, RequestOpened)
    return opening.data.question.agent or ""


def misfit(call: OpenApproval, registry: Registry) -> str | None:
    """Why approving the call would pause its run, if it would. Raises ToolNotFound."""
    agents = [a for _, a in walk(call.team) if isinstance(a, Agent) and a.name == call.agent]
    listed = [tool for agent in agents for tool in agent.tools]
    own = [*_resolved(listed, call.team, registry)]
    is_a_models = isinstance(call.arguments, str)
    if (function := _named(call.tool, own)) is None:
        everything = [part for _, part in walk(call.team)]
        known = [*_resolved(everything, call.team, registry)]
        function = _named(call.tool, known if is_a_models else _reachable(known))
    if isinstance(call.arguments, dict):
        if function is None:
            raise ToolNotFound
        return _misfit_of_names(function, call.arguments)
    has_no_others = agents and not any(agent.mcp or agent.has_own_loop for agent in agents)
    if function is None:
        if has_no_others and listed and len(own) == len(listed):
            return f"{call.agent} has no tool of that name"
        raise ToolNotFound
    try:
        bound_arguments(tool_of(function), call.arguments, None, call.agent)
    except OrchestratorError as error:
        return str(error).rstrip(".")
    return None


def _resolved(parts: list[Any], team: Team, registry: Registry) -> Iterator[Function]:
    """The check of the code reports the functions that are missing."""
    for name in dict.fromkeys(part.name for part in parts if isinstance(part, Reference)):
        with contextlib.suppress(CodeError):
            yield registry.resolve(name, team.name)


def _reachable(functions: list[Function]) -> Iterator[Function]:
    """These functions and those that they name, nearest first, since a workflow lists no tools."""
    seen = {id(function) for function in functions}
    for function in functions:  # which grows
        yield function
        for found in _named_in(function):
            is_function = inspect.isfunction(found) or isinstance(found, partial)
            if is_function and id(found) not in seen:
                seen.add(id(found))
                functions.append(found)


def _named_in(function: Function) -> list[Any]:
    """The globals that a function's code names, and the attributes of those that are modules."""
    if not inspect.isfunction(function := inspect.unwrap(function)):
        return []
    blocks = [function.__code__]
    for block in blocks:  # which grows, by inner functions and comprehensions
        blocks += [each for each in block.co_consts if isinstance(each, CodeType)]
    names = dict.fromkeys(name for block in blocks for name in block.co_names)
    found = [function.__globals__.get(name) for name in names]
    modules = [vars(each) for each in found if inspect.ismodule(each)]
    return found + [module.get(name) for module in modules for name in names]


def _named(name: str, functions: Iterable[Function]) -> Function | None:
    return next((function for function in functions if tool_name(function) == name), None)


def _misfit_of_names(function: Function, given: dict[str, Any]) -> str | None:
    """`ctx.call` checks no types, and stores each argument under its parameter's name."""
    parameters = signature_of(function).parameters
    for name in given.keys() - parameters.keys():
        return f"it has no parameter {name}"
    for name, each in parameters.items():
        is_rest = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if each.default is each.empty and not is_rest and name not in (*given, "ctx"):
            return f"it needs an argument for {name}"
    return None
