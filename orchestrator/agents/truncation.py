"""Replies that the token limit cut off. Such a reply is asked for again, never continued."""

from orchestrator.core.definitions.model import Model, Usage
from orchestrator.core.errors import StepError
from orchestrator.core.exchange import CHARACTERS_A_TOKEN, ModelReply, size

MOST_IN_A_ROW = 3


def length_of(reply: ModelReply, used: Usage) -> int:
    """The reply's length in tokens. It is estimated if the server reported none."""
    return used.output_tokens or size([reply]) // CHARACTERS_A_TOKEN


def truncated(agent: str, model: Model) -> StepError:
    limit, cure = "its token limit", "use a model that can write more"
    if model.max_tokens:
        limit, cure = f"max_tokens={model.max_tokens}", "raise max_tokens"
    message = (
        f"{model.name} cut off the reply of {agent} at {limit}, {MOST_IN_A_ROW} times in a row. "
        f"Ask for less at a time, or {cure}."
    )
    return StepError(message, code="OUTPUT_TRUNCATED", retry=False)
