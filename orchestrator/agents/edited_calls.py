"""A call whose arguments a person has changed while approving it."""

import contextlib
import inspect
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from orchestrator.agents.bound_call import BoundCall, arguments_in, stable_form
from orchestrator.agents.structured import reasons
from orchestrator.core import jsontext, values
from orchestrator.core.definitions.inputs import Schema, schema_of
from orchestrator.core.definitions.tool import Tool, hint_of
from orchestrator.core.errors import ToolError, describe
from orchestrator.core.values import Annotation


def arguments_schema(call: BoundCall) -> Schema:
    """What other arguments must fit. It goes with the request, since a client has no tool code."""
    schema = _schema_of_tool(call.tool) if call.tool else _schema_of_function(call)
    properties, shown = dict(schema.get("properties", {})), call.for_a_person()
    for name, value in shown.items():
        declared = properties.get(name)
        is_secret = isinstance(declared, dict) and declared.get("writeOnly")
        if is_secret or name in call.fixed or (declared is None and not _rest_of(call)):
            properties[name] = {"const": value}
        elif declared is None:
            properties[name] = schema.get("additionalProperties") or {}
    # A function gets each of its parameters, so leaving one out could only mean its default.
    named = (name for name in shown if name in call.bound.arguments)
    required = [*dict.fromkeys((*schema.get("required", ()), *named))]
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return closed | schema | {"type": "object", "properties": properties, "required": required}


def edited(call: BoundCall, approved: Mapping[str, Any], names: Collection[str]) -> BoundCall:
    """The call with the arguments of these names as approved. Raises ToolError if they don't fit.

    The others stay the caller's own objects, which their JSON form may not restore.
    """
    changes = {name: approved[name] for name in names if name in approved}
    try:
        if call.by_model:
            return _models_call(call, _changed(arguments_in(call.request), names, changes))
        return _functions_call(call, names, changes)
    except ToolError:
        raise
    except ValidationError as error:
        raise ToolError(reasons(error)) from None
    except Exception as error:  # from the user's own validator
        raise ToolError(describe(error)) from None


def _changed(
    given: Mapping[str, Any], names: Collection[str], changes: Mapping[str, Any]
) -> dict[str, Any]:
    return {k: v for k, v in {**given, **changes}.items() if k in changes or k not in names}


def _models_call(call: BoundCall, given: dict[str, Any]) -> BoundCall:
    assert call.tool is not None
    bound = call.tool.bind(given, call.site.context_for(call.function), call.site.agent.name)
    return replace(call, bound=bound, request=jsontext.as_text(given))


def _functions_call(call: BoundCall, names: Collection[str], changes: dict[str, Any]) -> BoundCall:
    hints, rest, typed = _hints(call), _rest_of(call), {}
    for name in (name for name in names if name in call.bound.arguments and name != rest):
        if name not in hints or name not in changes:
            raise ToolError(f"{name} can't be changed")
        try:
            typed[name] = Annotation(hints[name]).read(changes[name], exactly=True)
        except ValidationError as error:
            raise ToolError(f"{name}: {error.errors()[0]['msg']}") from None
    if others := [name for name in names if name not in typed]:
        if rest is None:
            raise ToolError(f"it has no argument {others[0]}")
        more = {name: changes[name] for name in others if name in changes}
        typed[rest] = _changed(call.bound.arguments[rest], others, more)
    bound = call.bound.signature.bind_partial()
    bound.arguments.update(call.bound.arguments | typed)
    return replace(call, bound=bound, request=call.request | stable_form(typed), edited=[*typed])


def _schema_of_tool(tool: Tool) -> Schema:
    whole = schema_of(Annotation(tool.arguments)) if tool.arguments.model_fields else None
    if whole is None:
        return tool.spec.parameters
    defined = dict(whole["$defs"])
    own: Schema = defined.pop(whole["$ref"].rpartition("/")[2])
    return own | ({"$defs": defined} if defined else {})


def _schema_of_function(call: BoundCall) -> Schema:
    hints, given = _hints(call), call.arguments
    defaults = {name: value for name, value in call.defaults.items() if given.get(name) is value}
    whole = schema_of(Annotation(tuple[*hints.values()])) or {}  # type: ignore[misc]
    properties = {
        name: schema | ({"default": stable_form(defaults[name])} if name in defaults else {})
        for name, schema in zip(hints, whole.get("prefixItems", ()), strict=False)
    }
    defined = {"$defs": whole["$defs"]} if "$defs" in whole else {}
    return {"properties": properties, "additionalProperties": bool(_rest_of(call))} | defined


def _hints(call: BoundCall) -> dict[str, Any]:
    """The type of each parameter that JSON data can stand for. Without one, its value's decides."""
    hints = {}
    for name, value in call.bound.arguments.items():
        if name in ("ctx", _rest_of(call), *call.fixed):
            continue
        parameter = call.bound.signature.parameters[name]
        with contextlib.suppress(Exception):  # it may exist only for type checkers
            hint = hint_of(parameter.annotation, call.function)
            hint = (Any if value is None else type(value)) if hint is parameter.empty else hint
            hint = tuple if parameter.kind is parameter.VAR_POSITIONAL else hint
            is_data = values.data_problem(value) is None
            if schema_of(Annotation(hint)) or (hint is Any and is_data):
                hints[name] = hint
    return hints


def _rest_of(call: BoundCall) -> str | None:
    """The name of the tool's `**` parameter, if it has one that this call can fill."""
    parameters = call.bound.signature.parameters.values()
    rest = (each.name for each in parameters if each.kind is inspect.Parameter.VAR_KEYWORD)
    return next((name for name in rest if name in call.bound.arguments), None)
