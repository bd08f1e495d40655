"""A call of a tool whose arguments have been checked, and the forms in which they are shown."""

import functools
import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from orchestrator.agents.arguments import Arguments
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.functions import call_bound
from orchestrator.core import jsontext, values
from orchestrator.core.definitions.tool import (
    Tool,
    ToolOptions,
    arguments_by_name,
    hint_of,
    options_of,
)
from orchestrator.core.foreign.foreign_tool import foreign_tool_of
from orchestrator.core.made_on_the_spot import PLAIN_VALUES, values_inside
from orchestrator.core.secrets import redacted


@dataclass(frozen=True)
class BoundCall:
    """A call of a tool that is about to be made."""

    site: CallSite
    name: str
    function: Callable[..., Any]
    bound: inspect.BoundArguments
    """The arguments as the tool will get them, with its defaults."""
    request: Any
    """The arguments as the caller gave them: a model's JSON text, or a function's data."""
    originals: dict[str, Any] | None = None
    """The caller's own arguments, if the tool gets copies."""
    tool: Tool | None = None
    """What checks its arguments, for a model's call or one of an MCP server's tool."""
    edited: Collection[str] = ()
    """The parameters for which a person has given a value in place of the caller's."""

    @property
    def by_model(self) -> bool:
        return isinstance(self.request, str)

    @property
    def options(self) -> ToolOptions:
        return options_of(self.function)

    @property
    def arguments(self) -> dict[str, Any]:
        """The bound arguments by name, without `ctx`."""
        arguments: dict[str, Any] = {}
        for name, value in self.bound.arguments.items():
            if self.bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                arguments |= value
            elif name != "ctx":
                arguments[name] = value
        return arguments

    @property
    def defaults(self) -> dict[str, Any]:
        parameters = self.bound.signature.parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}

    @property
    def fixed(self) -> dict[str, Any]:
        """The arguments that a `functools.partial` around the tool supplies."""
        function, fixed = self.function, dict[str, Any]()
        while isinstance(function, functools.partial):
            signature = inspect.signature(function.func)
            fixed = signature.bind_partial(*function.args).arguments | function.keywords | fixed
            function = function.func
        given = arguments_in(self.request)
        return {name: value for name, value in fixed.items() if name not in (*given, "ctx")}

    @property
    def fixed_values(self) -> dict[str, Any]:
        """The fixed arguments that say what the call does, unlike a connection or a store."""
        return _masked({k: v for k, v in self.fixed.items() if isinstance(v, PLAIN_VALUES)})

    def changing_arguments(self) -> Arguments:
        def hint(name: str) -> Any:
            return hint_of(self.bound.signature.parameters[name].annotation, self.function)

        callers = self.request.keys() - self.edited
        given = {k: v for k, v in self.bound.arguments.items() if k in callers}
        return Arguments(given, hint, self.originals)

    def for_a_person(self) -> dict[str, Any]:
        """The arguments as an approver sees them."""
        fixed = {} if self.by_model else self.fixed
        return dict(stable_form(self.arguments) | _masked(fixed) | self.fixed_values)

    def run_hook(self, hook: Callable[..., Any], place: str = "guard") -> Any:
        """Call the tool's `approval` or `reconcile` function with this call's arguments and key."""
        site = self.site.at(self.site.journal.named_with_same_key(place))
        foreign = foreign_tool_of(self.function)
        arguments = dict(foreign.validate(self.arguments)) if foreign else self.arguments
        bound = arguments_by_name(hook, self.fixed | arguments, site.context_for(hook))
        return call_bound(site, hook, bound)


def arguments_in(request: Any) -> dict[str, Any]:
    """The arguments in a valid call's request. A model's are stored as the text that it wrote."""
    return dict(jsontext.decode(request.strip() or "{}") if isinstance(request, str) else request)


def variant_of(function: Callable[..., Any]) -> str | None:
    """What tells this function's calls from those of a namesake with other values inside it."""
    inside = values_inside(function)
    return jsontext.digest(_masked(inside)) if inside else None


def stable_form(value: Any) -> Any:
    """A JSON form that is the same in every process, since it leaves out objects' addresses."""
    return values.shown(value, describe=lambda odd: re.sub(r" at 0x[0-9a-f]+", "", str(odd)))


def _masked(fixed: dict[str, Any]) -> dict[str, Any]:
    """Hide secrets, because a partial is also how a tool is given an API key."""
    shown = dict(stable_form(fixed))
    texts = {name: jsontext.as_text(value) for name, value in shown.items()}
    return shown | {name: safe for name, text in texts.items() if (safe := redacted(text)) != text}
