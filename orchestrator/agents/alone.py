"""Asking a model one question outside any run, where nothing is stored or waited for."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import tenacity

from orchestrator import models
from orchestrator.agents import cuts, prompts
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.errors import StepError, Unreadable, UsageError
from orchestrator.core.exchange import (
    ModelReply,
    ModelRequest,
    Overflow,
    Turn,
    Unavailable,
    UserTurn,
)
from orchestrator.core.model import Usage, as_model
from orchestrator.core.settings import default_model
from orchestrator.core.step import Park

T = TypeVar("T")

_TRIES = 3  # for a reply that breaks off


def ask_alone(agent: Agent, prompt: str, read: Callable[[str], T]) -> T | None:
    """None if no answer could be read."""
    if not (model := agent.model or default_model()):
        raise UsageError(
            "there is no model to ask. Give one, or set ORCHESTRATOR_MODEL.", code="NO_MODEL"
        )
    turns: list[Turn] = [UserTurn(prompt)]
    for _ in range(agent.max_iterations):
        request = ModelRequest(as_model(model), prompts.instructions(agent), tuple(turns))
        reply = _whole_reply(request, agent)
        try:
            return read(reply.text)
        except Unreadable as error:
            turns += [reply, UserTurn(f"{prompts.UNREADABLE} {error}")]
    return None


def _whole_reply(request: ModelRequest, agent: Agent) -> ModelReply:
    while len(request.cuts) < cuts.MOST_IN_A_ROW:
        reply, used = _reply(request)
        if reply.finish == "refusal":
            return ModelReply()  # the words of a refusal are no answer
        if reply.finish == "stop":
            return reply
        request = replace(request, cuts=(*request.cuts, cuts.length_of(reply, used)))
    raise cuts.truncated(agent.name, request.model)


def _reply(request: ModelRequest) -> tuple[ModelReply, Usage]:
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda e: isinstance(e, Unavailable) and e.was_sent),
        stop=tenacity.stop_after_attempt(_TRIES),
        reraise=True,
    )
    try:
        return retrying(lambda: models.start_call(request).result())
    except (Unavailable, Overflow) as error:
        raise StepError(str(error), code="MODEL_UNAVAILABLE") from None
    except Park as park:  # there is no run to pause
        assert park.cause is not None
        raise StepError(park.cause.message, code=park.cause.code) from None
