"""A tool of another framework, in one shape for all of them."""

import inspect
import keyword
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrator.core.errors import ToolError, text_of

ATTRIBUTE = "__orchestrator_foreign_tool__"
_OTHERS = "_others"


@dataclass(frozen=True, kw_only=True, eq=False)
class ForeignTool:
    """Arguments stay as their caller gave them until the tool is invoked.

    Its framework validates them then, and a validator that converts must not be applied twice.
    """

    name: str
    description: str
    schema: dict[str, Any]
    validate: Callable[[dict[str, Any]], Mapping[str, Any]]
    """Gives the arguments as the tool's code will get them, or raises."""
    invoke: Callable[[dict[str, Any]], Any]
    """Makes the call. It may return an awaitable."""
    inner: Callable[..., Any] | None = None
    """The user's function that it runs, which `tool` may have marked."""
    returns_as_inner: bool = True
    guards: Mapping[str, Any] = field(default_factory=dict)
    """Its framework's guards, as options of `tool`."""
    runs_alone: bool = False

    def as_function(self) -> Callable[..., Any]:
        signature = self._signature()

        def function(*args: Any, **kwargs: Any) -> Any:
            given = dict(signature.bind_partial(*args, **kwargs).arguments)
            given |= given.pop(_OTHERS, {})
            try:
                self.validate(given)
            except Exception as error:
                raise ToolError(f"bad arguments for {self.name}: {text_of(error)}") from error
            return self.invoke(given)

        function.__name__ = function.__qualname__ = self.name
        function.__doc__ = self.description
        function.__annotations__ = dict.fromkeys(signature.parameters, Any)
        vars(function).update({"__signature__": signature, ATTRIBUTE: self})
        return function

    def _signature(self) -> inspect.Signature:
        returns: Any = inspect.Signature.empty
        if self.inner and self.returns_as_inner:
            returns = annotations_of(self.inner).get("return", returns)
        others = inspect.Parameter(_OTHERS, inspect.Parameter.VAR_KEYWORD, annotation=Any)
        return inspect.Signature([*self._parameters(), others], return_annotation=returns)

    def _parameters(self) -> Iterator[inspect.Parameter]:
        kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
        has_optional = False
        for name, part in self.schema.get("properties", {}).items():
            is_required = name in self.schema.get("required", ())
            fits = name.isidentifier() and not keyword.iskeyword(name) and name != "ctx"
            if not fits or (is_required and has_optional):
                kind = inspect.Parameter.KEYWORD_ONLY
            has_optional |= not is_required
            default = part.get("default") if isinstance(part, dict) else None
            if fits:
                default = inspect.Parameter.empty if is_required else default
                yield inspect.Parameter(name, kind, default=default, annotation=Any)


def annotations_of(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return getattr(function, "__annotations__", {})
    except NameError:  # from Python 3.14, for a name that exists only for type checkers
        return {}


def foreign_tool_of(function: Any) -> ForeignTool | None:
    """The tool behind a function that `as_function` has made, or that wraps such a one."""
    return vars(function).get(ATTRIBUTE) if inspect.isfunction(function) else None


def guards_from_hints(hints: Any) -> dict[str, Any]:
    """A tool that pydantic-ai's `annotations` call destructive is `once`, as an MCP server's is."""
    if hints is None or hints.read_only or hints.idempotent:
        return {}
    is_unsafe = hints.read_only is False if hints.destructive is None else hints.destructive
    return {"once": True} if is_unsafe else {}
