"""Calling a user's function with as many arguments as it takes."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from orchestrator.core.background import in_thread
from orchestrator.core.code import live, name_of
from orchestrator.core.memo import once_per_object

_signature = once_per_object(inspect.signature)


def takes_ctx(function: Callable[..., Any]) -> bool:
    return "ctx" in signature_of(function).parameters


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return (_signature if inspect.isfunction(function) else inspect.signature)(function)


def arguments_for(
    function: Callable[..., Any], offered: tuple[Any, ...], ctx: Any
) -> inspect.BoundArguments:
    """Bind as many of `offered` as the function takes, and `ctx` wherever it asks for it.

    Raises TypeError if the function needs more.
    """
    signature = signature_of(function)
    remaining = list(offered)
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for name, parameter in signature.parameters.items():
        if (
            name == "ctx"
            and parameter.kind is not parameter.POSITIONAL_ONLY
            and not (remaining and parameter.kind is parameter.POSITIONAL_OR_KEYWORD)
        ):
            named[name] = ctx
        elif name == "ctx":
            positional.append(ctx)
        elif parameter.kind is parameter.VAR_POSITIONAL:
            positional += remaining
            remaining = []
        elif remaining and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            positional.append(remaining.pop(0))
    return signature.bind(*positional, **named)


def call_alone(function: Callable[..., Any], *offered: Any) -> Any:
    """Call a user's function outside any run, where its `ctx` is None."""
    bound = arguments_for(live(function) or function, offered, None)
    result = function(*bound.args, **bound.kwargs)
    if inspect.iscoroutine(result):
        return in_thread(lambda: asyncio.run(result), "orchestrator-call").result()
    return result


def signature_problem(function: Callable[..., Any] | None, *offered: str) -> str | None:
    """Why `function` can't be called with the arguments that we offer, if it can't."""
    if function is None or (target := live(function)) is None:
        return None
    try:
        arguments_for(target, offered, None)
    except (TypeError, ValueError) as error:
        return (
            f"{name_of(target)} can't be called ({error}). "
            f"It is given ({', '.join(offered)}), and may also take `ctx`."
        )
    return None
