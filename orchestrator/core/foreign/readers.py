"""Reading a tool of pydantic-ai, LangChain or CrewAI, and refusing what we can't honour."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from pydantic import BaseModel

from orchestrator.core.errors import DefinitionError, StepError, unknown
from orchestrator.core.foreign.foreign_tool import ForeignTool, guards_from_hints
from orchestrator.core.text import as_tool_name

_USE_CTX = "Write a function that takes `ctx`, and have it call this tool."
_NO_FINAL_ANSWER = "A tool's result goes back to the model here. Remove it, or use ctx.call."


def descends_from(value: Any, package: str, *names: str) -> bool:
    return any(
        kind.__name__ in names and kind.__module__.partition(".")[0] == package
        for kind in type(value).__mro__
    )


def reader_for(value: Any) -> Callable[[Any], ForeignTool] | None:
    if descends_from(value, "pydantic_ai", "Tool"):
        return _of_pydantic_ai
    if descends_from(value, "langchain_core", "BaseTool"):
        return _of_langchain
    # CrewAI has several classes of tool, which have moved between its packages.
    shape = ("name", "description", "args_schema", "result_as_answer", "_run")
    is_crewai = not isinstance(value, type) and hasattr(type(value), "_run")
    return _of_crewai if is_crewai and all(hasattr(value, name) for name in shape) else None


def _refuse(tool: Any, what: str, cure: str) -> NoReturn:
    raise DefinitionError(f"the tool {tool.name} {what}, which can't be honoured here. {cure}")


def _of_pydantic_ai(tool: Any) -> ForeignTool:
    in_its_agent = "Give it to a pydantic-ai agent, and use that as Agent(policy=...); or"
    if tool.takes_ctx:
        _refuse(tool, "takes a RunContext", f"{in_its_agent} use our `ctx`, which has `deps`.")
    for hook in ("prepare", "args_validator"):
        if getattr(tool, hook):
            _refuse(tool, f"has `{hook}`", f"{in_its_agent} make that check inside the tool.")
    described = tool.function_schema

    def validate(given: dict[str, Any]) -> Mapping[str, Any]:
        return dict(described.validator.validate_python(given))

    async def invoke(given: dict[str, Any]) -> Any:
        async with asyncio.timeout(tool.timeout):
            result = await described.call(validate(given), None)
        if not descends_from(result, "pydantic_ai", "ToolReturn"):
            return result
        return [result.return_value, result.content] if result.content else result.return_value

    return ForeignTool(
        name=as_tool_name(tool.name),
        description=tool.description or "",
        schema=described.json_schema,
        validate=validate,
        invoke=invoke,
        inner=tool.function,
        guards=guards_from_hints(tool.annotations)
        | ({"approval": True} if tool.requires_approval else {}),
        runs_alone=tool.sequential,
    )


def _of_langchain(tool: Any) -> ForeignTool:
    if tool.return_direct:
        _refuse(tool, "has return_direct", _NO_FINAL_ANSWER)
    coroutine, declared = getattr(tool, "coroutine", None), tool.args_schema
    takes_text = declared is None and descends_from(tool, "langchain_core", "Tool")
    model = None if takes_text or isinstance(declared, dict) else tool.get_input_schema()
    if takes_text:
        schema = {"type": "object", "properties": tool.args, "required": list(tool.args)}
    else:
        schema = _schema_of(declared if model is None else tool.tool_call_schema)
    # Its arguments' model has the injected ones, unless the user wrote that model.
    fields = getattr(model, "model_fields", {}).items()
    injected = {name for name, field in fields if not {name, field.alias} & tool.args.keys()}
    if injected := injected | getattr(tool, "_injected_args_keys", frozenset()):
        _refuse(tool, f"needs {', '.join(sorted(injected))} injected", _USE_CTX)
    overrides = [kind for kind in type(tool).__mro__ if "_arun" in vars(kind)]
    is_async = coroutine or not overrides[0].__module__.startswith("langchain_core.")
    return ForeignTool(
        name=as_tool_name(tool.name),
        description=tool.description,
        schema=schema,
        validate=_validator(schema, model),
        invoke=tool.ainvoke if is_async else tool.invoke,
        inner=coroutine or getattr(tool, "func", None) or tool._run,  # noqa: SLF001
        returns_as_inner=tool.response_format == "content",
    )


def _of_crewai(tool: Any) -> ForeignTool:
    if tool.result_as_answer:
        _refuse(tool, "has result_as_answer", _NO_FINAL_ANSWER)
    if getattr(tool, "max_usage_count", None) is not None:
        cure = "Its count is one process's, for all runs. Remove it, and use `once` or `approval`."
        _refuse(tool, "has max_usage_count", cure)
    inner = getattr(tool, "func", None) or tool._run  # noqa: SLF001
    schema = _schema_of(tool.args_schema)

    def unless_failed(result: Any) -> Any:
        if type(result).__name__ == "ToolFailure":
            raise StepError(result.message, code="TOOL_FAILED")
        return result

    def invoke(given: dict[str, Any]) -> Any:
        return unless_failed(tool.run(**given) if hasattr(tool, "run") else tool.invoke(given))

    async def invoke_async(given: dict[str, Any]) -> Any:
        return unless_failed(await tool.arun(**given))

    # Its `run` would start a loop for each call, on which a shared client would break.
    is_async = inspect.iscoroutinefunction(getattr(tool, "func", None)) and hasattr(tool, "arun")
    is_valid = as_tool_name(tool.name) == tool.name
    return ForeignTool(
        name=tool.name if is_valid else as_tool_name(tool.name.strip().lower()),
        # Older releases put the name and the schema before the user's own words.
        description=tool.description.rpartition("\nTool Description: ")[2],
        schema=schema,
        validate=_validator(schema, tool.args_schema),
        invoke=invoke_async if is_async else invoke,
        inner=inner,
    )


def _schema_of(declared: Any) -> dict[str, Any]:
    if declared is not None and not isinstance(declared, dict):
        is_current = issubclass(declared, BaseModel)
        declared = declared.model_json_schema() if is_current else declared.schema()
    schema = {"type": "object", "properties": {}} | (declared or {})
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


def _validator(schema: dict[str, Any], model: Any) -> Callable[[dict[str, Any]], Mapping[str, Any]]:
    def validate(given: dict[str, Any]) -> Mapping[str, Any]:
        # Both frameworks would drop a misspelt argument, and make the call with its default.
        if (known := schema["properties"]) and not schema.get("additionalProperties"):
            for name in given.keys() - known.keys():
                raise ValueError(unknown("argument", name, known))
        if model is not None:
            return dict(
                model.model_validate(given) if issubclass(model, BaseModel) else model(**given)
            )
        import jsonschema
        import referencing

        # An empty registry, so that a schema's references are never fetched from the network.
        kind = jsonschema.validators.validator_for(schema)
        for error in kind(schema, registry=referencing.Registry()).iter_errors(given):
            raise ValueError(error.message)
        return given

    return validate
