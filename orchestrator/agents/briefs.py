"""What a step wants of an agent, and what it gets back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.agents.history import Shared
from orchestrator.core.definitions.model import Model
from orchestrator.core.errors import StepError
from orchestrator.core.exchange import ToolResult
from orchestrator.core.messages import ContentType, Message


def read_text(answer: Any) -> str:
    if not isinstance(answer, str):
        message = f"the policy returned {type(answer).__name__}. Return text or a Reply."
        raise StepError(message, code="INVALID_REPLY", retry=False)
    return answer


@dataclass(frozen=True)
class Brief:
    """What a step wants of an agent, and how to read the agent's answer."""

    surroundings: str = ""
    """Text for a model's instructions about the team that it works in."""
    read: Callable[[Any], Any] = read_text
    """Turns a model's text, or what a function or an exit returned, into the answer's value."""
    exits: Sequence[Callable[..., Any]] = ()
    """Tools of ours, without effects, through which a model can give its answer."""
    tool_model: Model | str | None = None
    """The model to use in place of the agent's own when tools are offered."""
    takes_handoffs: bool = False
    """Whether the answer's value may be a `Handoff`."""
    task: Message | None = None
    """The message that trimming never drops. By default it is the last one."""
    shared: Shared = field(default_factory=Shared)
    dry_answer: Callable[[], str] | None = None
    """Gives what the model `echo` says, where only a certain form of answer will do."""
    takes_truncated: bool = False
    """Whether to accept text that the user's own `max_tokens` cut off, marked as truncated."""
    schema: Mapping[str, Any] | None = None
    """The JSON Schema that the answer was asked to fit."""
    takes_objects: bool = False
    """Whether `read` wants a pydantic-ai agent's output as it is, and not as JSON data."""


@dataclass(frozen=True)
class Answer:
    """What an agent answered. `value` is what the brief's `read` made of it."""

    value: Any
    text: str = ""
    """The answer as it was written, if it was text."""
    iterations: int = 1
    metadata: dict[str, Any] = field(default_factory=dict)
    content_type: ContentType = "text"
    truncated: bool = False
    results: Sequence[ToolResult] = ()
    """The results of the tools that the model called before it answered."""
