"""Definitions as JSON data, with their functions replaced by names."""

import contextlib
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from orchestrator.core import code
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.definition import Definition, parts_of, trusted, walk
from orchestrator.core.definitions.mcp import MCPServer
from orchestrator.core.definitions.team import Team
from orchestrator.core.definitions.tool import tool_name
from orchestrator.core.errors import FieldPath

T = TypeVar("T")
Functions = dict[str, Callable[..., Any]]

GUEST = "guest"


def as_data(
    value: Any, functions: Functions, path: FieldPath = (), taken: Collection[str] = ()
) -> Any:
    """Return a definition as JSON data, with a name in the place of each function.

    Each live function that it meets is added to `functions`, under a name that isn't `taken`.
    """
    if isinstance(value, MCPServer):
        functions[value.permit] = value.__str__
    if isinstance(value, Definition):
        fields = {
            key: as_data(part, functions, (*path, key), taken)
            for key, part in parts_of(value)
            if part is not None or key not in value.stored_if_set
        }
        fields |= {"kind": value.kind} if isinstance(value, Team) else {}
        return {value.tag: fields} if value.tag else fields
    if isinstance(value, list | tuple):
        return [as_data(part, functions, (*path, key), taken) for key, part in parts_of(value)]
    if callable(value):
        name = code.reference_to(value) or code.LOCAL_PREFIX + ".".join(map(str, path))
        while name in taken and not code.reference_to(value):  # an amendment moved its namesake
            name += "'"
        if (function := code.live(value)) is not None:
            functions[name] = function
        return {code.STORED_KEY: name, "label": tool_name(value)}
    return value


def from_data(read: Callable[[Mapping[str, Any]], T], data: Mapping[str, Any]) -> T:
    """Read stored data with `read`. Nothing is imported: functions come back as references."""
    token = trusted.set(True)
    try:
        return read(data)
    finally:
        trusted.reset(token)


def guest_as_data(agent: Agent, functions: Functions) -> dict[str, Any]:
    """An agent that a tool hands off to, which its team need not list."""
    data: dict[str, Any] = as_data(agent, functions, (GUEST, agent.name))
    return data


def guest_from_data(data: Mapping[str, Any]) -> Agent:
    return from_data(lambda fields: Agent(**fields), data)


def functions_of_guests(team: Team) -> Functions:
    """The functions of the unlisted agents that the team's functions mention, and so may return.

    Knowing them from the start is what lets another process run one after a crash. A name that
    would stand for two functions is left out, so that no guest gets its namesake's.
    """
    functions: Functions = {}
    ambiguous = set[str]()
    parts = _all_parts(team)
    for inner in (part for part in parts if isinstance(part, Team)):
        for guest in _guests_of(parts) if inner is team else possible_guests(inner):
            guest_as_data(guest, own := Functions())
            ambiguous |= {name for name, f in own.items() if functions.setdefault(name, f) != f}
    return {
        name: function
        for name, function in functions.items()
        if not (name in ambiguous and name.startswith(code.LOCAL_PREFIX))
    }


def possible_guests(team: Team) -> list[Agent]:
    """Those whose names no agent of the team has, at any depth."""
    return _guests_of(_all_parts(team))


def _guests_of(parts: list[Any]) -> list[Agent]:
    known = {part.name for part in parts if isinstance(part, Agent)}
    guests: list[Agent] = []
    pending = [parts]
    while pending:
        for part in pending.pop():
            for found in _mentioned_by(part):
                if isinstance(found, Agent) and found.name not in known:
                    known.add(found.name)
                    guests.append(found)
                    pending.append(_all_parts(found))
    return guests


def _all_parts(definition: Definition) -> list[Any]:
    return [part for _, part in walk(definition)]


def _mentioned_by(part: Any) -> Iterable[Any]:
    function = inspect.unwrap(code.live(part) or part) if callable(part) else None
    if not inspect.isfunction(function):
        return ()
    values = [function.__globals__.get(name) for name in function.__code__.co_names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # its enclosing function has yet to assign it
            values.append(cell.cell_contents)
    tables = [value.values() for value in values if type(value) is dict]
    return [*values, *(value for table in tables for value in list(table))]
