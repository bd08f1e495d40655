"""Conditions that end a conversation, and how files name them."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import PlainValidator

from orchestrator.core.definitions.definition import from_tagged
from orchestrator.core.file_forms import Tagged, written_as
from orchestrator.teams.chat.termination import presets, simple
from orchestrator.teams.chat.termination.condition import AllOf, AnyOf, Condition
from orchestrator.teams.chat.termination.consensus import ConsensusTermination

CONDITIONS: dict[str, Callable[..., Condition]] = {
    str(kind.tag): kind
    for kind in (
        simple.MaxMessageTermination,
        simple.MaxRoundsTermination,
        simple.TextMentionTermination,
        simple.TimeoutTermination,
        simple.TokenUsageTermination,
        simple.SourceMatchTermination,
        simple.HandoffTermination,
        simple.FunctionTermination,
        ConsensusTermination,
        AnyOf,
        AllOf,
    )
} | {
    "task_completion": presets.task_completion,
    "approval": presets.approval,
    "quick_discussion": presets.quick_discussion,
    "long_running": presets.long_running,
}


@written_as("termination", lambda: [list[ConditionLike], Tagged(CONDITIONS)])
def as_condition(value: Any) -> Condition:
    """A list means any."""
    if isinstance(value, Condition):
        if type(value) not in CONDITIONS.values():
            raise ValueError("conditions can't be subclassed. Use FunctionTermination.")
        return value
    if callable(value) and value in CONDITIONS.values():  # a preset without its brackets
        return value()  # type: ignore[no-any-return]
    if callable(value):
        return simple.FunctionTermination(value)
    return from_tagged(
        "condition", {"any": value} if isinstance(value, list | tuple) else value, CONDITIONS
    )


ConditionLike = Annotated[Condition, PlainValidator(as_condition)]
