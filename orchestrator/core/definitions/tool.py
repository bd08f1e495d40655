"""A plain function as a tool: its schema comes from its signature, hints and docstring."""

import contextlib
import functools
import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypedDict, TypeVar, Unpack, cast, overload

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from orchestrator.core import direct_calls, hints
from orchestrator.core.code import Reference, live, name_of
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.errors import DefinitionError, ToolError, UsageError, describe, unknown
from orchestrator.core.exchange import ToolSpec
from orchestrator.core.foreign.adapters import AGENT_LABEL, adapted
from orchestrator.core.foreign.foreign_tool import ForeignTool, annotations_of, foreign_tool_of

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = "__orchestrator_tool__"
_PROVIDERS_ACCEPT = re.compile(r"[A-Za-z0-9_-]{1,64}")
_FOREIGN_CONTEXT = re.compile(
    r"(RunContext|RunContextWrapper|ToolContext|ToolRuntime)\b"  # a name that is never imported
    r"|(pydantic_ai|agents|google\.adk|lang\w+|(fast)?mcp)\.[\w.]*\b"
    r"(RunContext|RunContextWrapper|ToolContext|ToolRuntime|Context)\b"
)


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    once: bool
    """If a call's outcome is unknown, wait for a person, and never just make it again."""
    reconcile: Callable[..., Any]
    """Finds the result of a `once` call in doubt, from its arguments and `ctx.key`; or None."""
    approval: bool | Callable[..., Any]
    """Wait for a person's yes: always, or when this is true of the call's arguments."""
    deadline: Deadline
    """For an approval."""
    doubt_deadline: Deadline
    """For a call in doubt. Its default is `fail`, or the result."""


@overload
def tool(function: F, /, **options: Unpack[ToolOptions]) -> F: ...
@overload
def tool(function: object, /, **options: Unpack[ToolOptions]) -> Callable[..., Any]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Set a tool's options. It stays a plain function; another framework's tool becomes one."""
    for name in options.keys() - ToolOptions.__optional_keys__:
        raise DefinitionError(f"tool: {unknown('option', name, ToolOptions.__annotations__)}")
    if function is None:
        return functools.partial(tool, **options)
    if not callable(function := adapted(function)):
        raise DefinitionError(
            f"tool: {function!r:.80} is not a function. Give a name as @tool(name=...)."
        )
    merged = options_of(function) | options
    _check_options(function, merged)

    # A copy, so that one function can be offered under two names.
    @functools.wraps(function)
    def marked(*args: Any, **kwargs: Any) -> Any:
        if is_guarded and direct_calls.is_direct(_source_of(function)):
            name = name_of(function)
            raise UsageError(
                f"{name} is a tool with `once` or `approval`, which a direct call would skip. "
                f"Take a parameter named `ctx`, and write ctx.call({name}, ...)."
            )
        return function(*args, **kwargs)

    if is_guarded := merged.get("once") or merged.get("approval"):
        direct_calls.follow_threads()
    if foreign_tool_of(function):  # from Python 3.14, `wraps` leaves out assigned annotations
        marked.__annotations__ = function.__annotations__
    setattr(marked, _OPTIONS, merged)
    return marked


def through_its_guards(function: Callable[..., Any]) -> contextlib.AbstractContextManager[None]:
    """Within this block the function may run, whatever wraps it: the journal is calling it."""
    return direct_calls.by_the_journal(_source_of(function))


def options_of(function: Callable[..., Any]) -> ToolOptions:
    while isinstance(function, functools.partial):
        function = function.func
    target = live(function)
    if (foreign := foreign_tool_of(target)) and not hasattr(target, _OPTIONS):
        return cast(ToolOptions, {**_guards_of(foreign.inner), **foreign.guards})
    of_its_class = getattr(type(target).__call__, _OPTIONS, {})
    return cast(ToolOptions, getattr(target, _OPTIONS, of_its_class))


def _guards_of(inner: Callable[..., Any] | None) -> dict[str, Any]:
    """The options that a function keeps when another framework has made a tool of it."""
    options = options_of(inner) if inner else {}
    return {name: value for name, value in options.items() if name not in ("name", "description")}


def _check_options(function: Callable[..., Any], options: ToolOptions) -> None:
    def refuse(message: str) -> NoReturn:
        raise DefinitionError(f"the tool {name_of(function)}: {message}")

    approval, deadline = options.get("approval", False), options.get("deadline")
    if not (isinstance(approval, bool) or callable(approval)):
        refuse("approval is True, False, or a function of its arguments.")
    if {"reconcile", "doubt_deadline"} & options.keys() and not options.get("once"):
        refuse("only a call of a `once` tool can be in doubt. Set once=True.")
    if not all(isinstance(d, Deadline | None) for d in (deadline, options.get("doubt_deadline"))):
        refuse("give a deadline as Deadline(after, default).")
    if deadline and not (approval or options.get("once")):
        refuse("its deadline is for an approval. Set approval=True.")
    if deadline and deadline.default.strip().lower() not in ("approve", "reject"):
        refuse("the default of an approval is 'approve' or 'reject'.")
    if (doubt := options.get("doubt_deadline")) and doubt.default.strip().lower() == "retry":
        refuse("only a person can order a retry. Make the default 'fail', or a result.")
    offered = dict.fromkeys(inspect.signature(function).parameters)
    for option in ("approval", "reconcile"):
        helper: Any = options.get(option, False)
        try:
            if not isinstance(helper, bool):
                arguments_by_name(helper, offered, None)
        except TypeError as error:
            refuse(f"its {option} can't be called ({error}). It may take: {', '.join(offered)}.")


def arguments_by_name(
    function: Callable[..., Any], arguments: Mapping[str, Any], ctx: Any
) -> inspect.BoundArguments:
    """Bind those of a call's arguments that a function names; or all, to its one parameter."""
    signature = inspect.signature(function)
    names = [name for name in signature.parameters if name != "ctx"]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    given = {k: v for k, v in arguments.items() if k != "ctx" and (takes_any or k in names)}
    if len(names) == 1 and names[0] in ("args", "arguments") and not (given or takes_any):
        given = {names[0]: dict(arguments)}
    return signature.bind(**given, **({"ctx": ctx} if "ctx" in signature.parameters else {}))


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]
    spec: ToolSpec
    signature: inspect.Signature
    arguments: type[BaseModel]

    def bind(self, given: Mapping[str, Any], ctx: Any, agent: str) -> inspect.BoundArguments:
        """Check and convert the arguments of an agent's call. Raises pydantic's ValidationError."""
        try:
            checked = self.arguments.model_validate(given)
        except ValidationError:  # a strict type takes dates and such as text only from JSON
            checked = self.arguments.model_validate_json(json.dumps(given))
        fields = self.arguments.model_fields
        bound = self.signature.bind_partial()
        bound.arguments.update({str(fields[key].alias): value for key, value in checked})
        if "ctx" in self.signature.parameters:
            bound.arguments["ctx"] = ctx
        return bound


@dataclass(frozen=True)
class _AdaptedTool(Tool):
    foreign: ForeignTool

    def bind(self, given: Mapping[str, Any], ctx: Any, agent: str) -> inspect.BoundArguments:
        if not isinstance(given, dict):
            raise ToolError(f"bad arguments for {self.spec.name}: they must be a JSON object")
        self.foreign.validate(given)
        return self.signature.bind_partial(**given)


def tool_name(function: Callable[..., Any]) -> str:
    if isinstance(function, Reference):
        return tool_name(function.target) if function.target else function.label or function.name
    return getattr(function, _OPTIONS, {}).get("name") or name_of(inspect.unwrap(function))


def is_once(function: Callable[..., Any]) -> bool:
    return bool(options_of(function).get("once"))


def tool_of(function: Callable[..., Any]) -> Tool:
    """Describe a function as a tool. Raises DefinitionError if a model couldn't call it."""
    return _cached_tool(function) if inspect.isfunction(function) else new_tool(function)


def new_tool(function: Callable[..., Any]) -> Tool:
    """Like `tool_of`, for a function that serves one call, and that no cache should keep alive."""
    options = getattr(function, _OPTIONS, {})
    source = _source_of(function)
    name = tool_name(function)
    if name == AGENT_LABEL:
        raise DefinitionError(f"a {name} is not a tool. Write a tool that gives it to ctx.ask.")
    if not _PROVIDERS_ACCEPT.fullmatch(name):
        raise DefinitionError(
            f"{name!r} can't be a tool's name: providers take 1 to 64 of A-Z, a-z, 0-9, _ and -. "
            "Rename the function, or use tool(function, name=...)."
        )
    if foreign := foreign_tool_of(function):
        spec = ToolSpec(name, options.get("description") or foreign.description, foreign.schema)
        return _AdaptedTool(function, spec, inspect.signature(function), BaseModel, foreign)
    _refuse_foreign_context(source, name)
    docs = docstring_parser.parse(inspect.getdoc(source) or "")
    notes = {parameter.arg_name: parameter.description for parameter in docs.params}
    try:
        signature = inspect.signature(function)
        fields: dict[str, Any] = {
            # Aliased, since a parameter may be called `schema`, `json` or `_id`.
            f"argument_{index}": _field(parameter, source, notes.get(parameter.name))
            for index, parameter in enumerate(_offered(function, signature))
        }
        # Models add a reason of their own to calls that take no arguments.
        config = ConfigDict(extra="forbid" if fields else "ignore", allow_inf_nan=False)
        arguments = create_model(name, __config__=config, **fields)
        schema = arguments.model_json_schema(schema_generator=hints.DescribedSchema)
    except (NameError, TypeError, ValueError, PydanticUserError) as error:
        raise DefinitionError(
            f"the parameters of {name} have no JSON schema ({describe(error).splitlines()[0]}). "
            "Annotate them with JSON types, dataclasses or pydantic models."
        ) from error
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
    description = options.get("description") or (docs.description or "").strip()
    return Tool(function, ToolSpec(name, description, schema), signature, arguments)


_cached_tool = functools.lru_cache(maxsize=1024)(new_tool)


def _refuse_foreign_context(source: Callable[..., Any], name: str) -> None:
    """Such a function would get our `ctx`, and fail only at what that lacks, if at all."""
    for parameter, annotation in annotations_of(source).items():
        with contextlib.suppress(Exception):  # it may exist only for type checkers
            annotation = hint_of(annotation, source)
        kind = typing.get_origin(annotation) or annotation
        written = (
            kind if isinstance(kind, str) else f"{getattr(kind, '__module__', '')}.{name_of(kind)}"
        )
        if parameter != "return" and _FOREIGN_CONTEXT.match(written):
            raise DefinitionError(
                f"the parameter {parameter} of {name} is another framework's context ({written}). "
                "Take `ctx: orchestrator.Context`, which has `deps`; or leave the function with "
                "its pydantic-ai agent, and use that as Agent(policy=...)."
            )


def _source_of(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function whose docstring and globals speak for a wrapper, partial or callable object."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _source_of(function.func)
    if (foreign := foreign_tool_of(function)) and foreign.inner:
        return _source_of(foreign.inner)
    if inspect.isroutine(function):
        return function
    source: Callable[..., Any] = inspect.unwrap(type(function).__call__)
    return source


def hint_of(annotation: Any, function: Callable[..., Any]) -> Any:
    """One annotation, evaluated by itself: the others may exist only for type checkers."""
    holder = type("Hint", (), {"__annotations__": {"hint": annotation}})
    scope = getattr(_source_of(function), "__globals__", {})
    return typing.get_type_hints(holder, scope, include_extras=True)["hint"]


def _offered(function: Callable[..., Any], signature: inspect.Signature) -> list[inspect.Parameter]:
    """The parameters that a model may set. What a partial has fixed stays fixed."""
    unwrapped = inspect.unwrap(function)
    fixed = unwrapped.keywords if isinstance(unwrapped, functools.partial) else {}
    return [
        parameter
        for parameter in signature.parameters.values()
        if parameter.name not in ("ctx", *fixed)
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def _field(parameter: inspect.Parameter, source: Callable[..., Any], note: str | None) -> Any:
    required = parameter.default is parameter.empty
    hint: Any
    if parameter.annotation is not parameter.empty:
        hint = hints.usable(hint_of(parameter.annotation, source))
        if parameter.default is None:  # as in `limit: int = None`
            hint = hints.or_none(hint)
    elif required or isinstance(parameter.default, FieldInfo):
        hint = str
    else:
        hint = str | None if parameter.default is None else type(parameter.default)
    if note:
        hint = typing.Annotated[hint, Field(description=note)]
    hint = typing.Annotated[hint, Field(alias=parameter.name)]
    return hint, ... if required else parameter.default
