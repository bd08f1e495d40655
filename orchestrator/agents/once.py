"""What the journal needs to know about a call of a `once` tool, so that it never repeats one."""

import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from orchestrator.agents import approval, tool_results
from orchestrator.agents.bound_call import BoundCall, arguments_in, stable_form
from orchestrator.core import jsontext, values
from orchestrator.core.step import Once, Outcome


def once_for(call: BoundCall, as_outcome: Callable[[Any], Outcome]) -> Once | None:
    """How to recognise this call and settle it when in doubt, or None if the tool isn't `once`."""
    if not call.options.get("once"):
        return None

    def reconcile() -> Outcome | None:
        finder = call.options.get("reconcile")
        found = None if finder is None else call.run_hook(finder, "reconcile")
        return None if found is None else as_outcome(found)

    def identity(arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments that tell one call from another. One at its default tells nothing."""
        return {
            name: _comparable(value)
            for name, value in arguments.items()
            if name not in defaults or _comparable(value) != _comparable(defaults[name])
        }

    given, defaults = arguments_in(call.request), call.defaults
    declared = tool_results.declared(call.function)
    omitted = defaults.keys() - given.keys()
    chosen = identity({k: v for k, v in call.arguments.items() if k not in omitted})
    chosen |= {} if call.by_model else _comparable(call.fixed_values)
    return Once(
        # Agents that share a task each word the arguments in their own way.
        effect=jsontext.digest([call.name, None if call.site.is_shared_task else chosen]),
        is_same=lambda other: identity(arguments_in(jsontext.decode(other))) == identity(given),
        by_model=call.by_model,
        was_asked_about=approval.was_answered(call.site.journal),
        reconcile=reconcile,
        deadline=call.options.get("doubt_deadline"),
        result_schema=tool_results.result_schema(declared),
        misfit=lambda result: tool_results.misfit(result, declared),
    )


def _comparable(value: Any) -> Any:
    """A form that is equal for the same argument in any process, without generated defaults.

    5, 5.0 and "5.00" are equal too. At worst, a person is asked about a call that was no repeat.
    """
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_unset=True, exclude_defaults=True)
    if isinstance(value, dict):
        return {str(key): _comparable(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return values.in_order(map(_comparable, value))
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    shown = stable_form(value)
    text = shown if isinstance(shown, str) else json.dumps(shown, sort_keys=True)
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d*", text) else text
