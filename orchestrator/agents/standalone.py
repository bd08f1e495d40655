"""Running the agent loop outside any run, as a selector's `select()` does."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any, Self

from orchestrator import models
from orchestrator.agents.briefs import Brief
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.loop import try_to_answer
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import StepError, UsageError
from orchestrator.core.log import Log
from orchestrator.core.settings import default_model
from orchestrator.core.state_view import StateView
from orchestrator.core.step import Outage, Outcome, Park, PlannedCall


def ask_outside_a_run(
    agent: Agent, prompt: str, read: Callable[[str], Any], dry_answer: Callable[[], str]
) -> Any:
    """What `read` makes of the answer of an agent that has no tools, or None if it gave none."""
    if not (model := agent.model or default_model()):
        raise UsageError(
            "there is no model to ask. Give one, or set ORCHESTRATOR_MODEL.", code="NO_MODEL"
        )
    no_run: Any = _NoRun()
    site = CallSite(
        step=no_run,
        team=Team(agent.name, agents=[agent], model=model),
        agent=agent,
        inputs={},
        journal=no_run,
        view=StateView({}),
        make_context=no_run.ignore,
    )
    try:
        return try_to_answer(site, prompt, Brief(read=read, dry_answer=dry_answer))
    except Outage as outage:
        raise StepError(outage.message, code="MODEL_UNAVAILABLE") from None
    except Park as park:  # there is no run to pause
        assert park.cause is not None
        raise StepError(park.cause.message, code=park.cause.code) from None


class _NoRun:
    """The parts of a `Step` and a `Journal` that the agent loop uses. It stores nothing."""

    models = models
    attempt = Outcome.attempt
    key, tenant = "", None
    log, replay, made_with = Log(), None, None
    in_outage = has_outcome = has_succeeded = False

    def ignore(self, *args: Any, **kwargs: Any) -> None:
        return None

    note = pay = count_lost_try = accept_failure = commit = ignore
    has_stored = place_of_outcome = ignore

    def live_reply(self, place: Self) -> nullcontext[None]:
        return nullcontext()

    def named(self, name: str) -> Self:
        return self

    def call(self, plan: PlannedCall, body: Callable[[Self], Any]) -> Any:
        return body(self)

    def outcome(
        self, kind: str, name: str, request: Any, make: Callable[[], Outcome], **options: Any
    ) -> Outcome:
        if isinstance((outcome := make()).value, StepError):
            raise outcome.value
        return outcome

    def resolve(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def time_left(self) -> float:
        return math.inf

    def wait(self, future: Future[Any]) -> Any:
        return future.result()
