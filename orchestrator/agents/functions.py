"""Calling users' functions, sync or async, from a step's thread."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from orchestrator.agents.call_site import CallSite
from orchestrator.agents.shared_loop import await_for
from orchestrator.core import django_connections
from orchestrator.core.forked_children import ending_forked_children
from orchestrator.core.signatures import arguments_for
from orchestrator.core.step import Interruption, Step


def call_function(site: CallSite, function: Callable[..., Any], *offered: Any) -> Any:
    """Call a user's function with as many of `offered` as it takes, and `ctx` if it asks."""
    function = site.step.resolve(function)
    bound = arguments_for(function, offered, site.context_for(function))
    return call_bound(site, function, bound)


def call_bound(site: CallSite, function: Callable[..., Any], bound: inspect.BoundArguments) -> Any:
    """Call a user's function at the site's place in the journal."""
    site.journal.commit()
    with site.journal.function(is_users=True):
        return call_unjournalled(site.step, function, bound, site.journal.watched)


def call_unjournalled(
    step: Step,
    function: Callable[..., Any],
    bound: inspect.BoundArguments,
    watched: Callable[[Awaitable[Any]], Awaitable[Any]] = lambda awaitable: awaitable,
) -> Any:
    django_connections.close_broken()
    with ending_forked_children():
        result = function(*bound.args, **bound.kwargs)
    if not inspect.isawaitable(result):
        return result
    value, escaped = await_for(step, django_connections.with_own_connections(watched(result)))
    if escaped is not None:
        raise _interruption_in(escaped) or escaped
    return value


def _interruption_in(error: BaseException) -> Interruption | None:
    """Find an interruption that a TaskGroup has wrapped, so that it isn't taken for an error."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_interruption_in, error.exceptions)), None)
    return error if isinstance(error, Interruption) else None
