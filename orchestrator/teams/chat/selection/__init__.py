"""Ways to choose who speaks next, and how files name them."""

from typing import Annotated, Any

from pydantic import PlainValidator

from orchestrator.core import import_hook
from orchestrator.core.code import Function
from orchestrator.core.definitions.definition import from_tagged
from orchestrator.core.errors import CodeError
from orchestrator.core.file_forms import Tagged, written_as
from orchestrator.teams.chat.selection import asked, custom, fixed, priority
from orchestrator.teams.chat.selection.selector import Method, Selector

METHODS: dict[str, type[Method]] = {
    str(method.tag): method
    for method in (
        fixed.RoundRobinSelector,
        fixed.RandomSelector,
        fixed.WeightedSelector,
        priority.PrioritySelector,
        asked.LLMSelector,
        asked.ManualSelector,
        asked.AutoSelector,
        custom.FunctionSelector,
        custom.CustomSelector,
    )
}


@written_as("selection", lambda: [Tagged(METHODS), Function])
def as_method(value: Any) -> Method:
    if isinstance(value, str) and ":" in value:
        try:
            value = import_hook.import_object(value)
        except CodeError as error:
            raise ValueError(str(error)) from error
    if isinstance(value, type) and issubclass(value, Method):
        value = value()
    if isinstance(value, Method):
        if type(value) not in METHODS.values():
            raise ValueError("built-in selectors can't be subclassed. Subclass Selector.")
        return value
    if isinstance(value, Selector | type):
        return custom.CustomSelector(custom.StoredSelector.of(value))
    if callable(value):
        return custom.FunctionSelector(value)
    return from_tagged("selection", value, METHODS)


MethodLike = Annotated[Any, PlainValidator(as_method)]
"""A name, a `Selector` or a function. Held as a `Method`."""
