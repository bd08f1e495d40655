"""One journalled call of a model, through trimming, fallbacks and short waits."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from threading import Timer
from typing import TYPE_CHECKING

import tenacity

from orchestrator.agents import trimming
from orchestrator.core.errors import StepError
from orchestrator.core.events import ContextTrimmed, ModelUnavailable
from orchestrator.core.exchange import ModelReply, ModelRequest, Overflow, Turn, Unavailable
from orchestrator.core.model import Model
from orchestrator.core.step import Charge, Journal, Outage, Outcome, Park, Step

if TYPE_CHECKING:
    from orchestrator.agents.context import StepContext

LONGEST_WAIT_IN_A_WORKER = 2.0
_TRIES_IN_A_WORKER = 4
_BACKOFF = tenacity.wait_exponential(multiplier=0.2) + tenacity.wait_random(0, 0.1)


@dataclass(frozen=True)
class Called:
    reply: ModelReply
    attempt: int
    room: int | None
    """The characters that turned out to fit, if the model has refused more."""


def call_model(ctx: "StepContext", request: ModelRequest, room: int | None) -> Called:
    place, agent = ctx.journal.next(), ctx.agent.name
    call = _Call(ctx.step, place, agent, replace(request, on_text=ctx.step.listener(agent)), room)
    # The prompt is left out of the entry: it is rebuilt, and its wording may change in a release.
    charge = call.charge(request.model)
    outcome = place.outcome(
        "model", request.model.name, None, call.make, agent=agent, charge=charge
    )
    return Called(ModelReply.model_validate(outcome.value), outcome.attempt, call.room)


def with_live_client(model: Model, step: Step) -> Model:
    return (
        model.model_copy(update={"client": step.resolve(model.client)}) if model.client else model
    )


class _Call:
    def __init__(
        self, step: Step, place: Journal, agent: str, request: ModelRequest, room: int | None
    ) -> None:
        self._step, self._place, self._agent, self._request = step, place, agent, request
        self._is_paid = True  # the intent pays for the first try
        self._trims, self.room = 0, room
        while place.aside(f"room{self._trims}").has_outcome:
            self._narrow(0)

    def charge(self, model: Model) -> Charge:
        characters = trimming.size(self._turns(model)) + trimming.overhead(self._request)
        return Charge(model, characters // trimming.CHARACTERS_A_TOKEN + (model.max_tokens or 0))

    def make(self) -> Outcome:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_worth_a_short_wait),
            stop=tenacity.stop_after_attempt(1 if self._step.in_outage else _TRIES_IN_A_WORKER),
            wait=lambda state: _unavailable(state).retry_after or _BACKOFF(state),
            before_sleep=lambda state: self._step.note(
                ModelUnavailable,
                message=str(_unavailable(state)),
                delay=round(state.upcoming_sleep, 3),
            ),
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retrying(self._ask_each)
        except Unavailable as unavailable:
            raise Outage(unavailable) from None

    def _narrow(self, room: int) -> None:
        """Journalled, or a step that is parked before its next try would overflow for ever."""
        place, self._trims = self._place.aside(f"room{self._trims}"), self._trims + 1
        self.room = place.outcome("recall", "room", None, lambda: Outcome(room)).value

    def _turns(self, model: Model) -> Sequence[Turn]:
        declared = trimming.declared_room(replace(self._request, model=model))
        rooms = (room for room in (self.room, declared) if room is not None)
        return trimming.fit(self._request.turns, min(rooms, default=None))

    def _ask_each(self) -> Outcome:
        model = self._request.model
        for fallback in model.fallbacks:
            try:
                return self._ask(model)
            except Unavailable as unavailable:
                message = str(unavailable)
            except Park as park:
                if park.cause is None or park.cause.code != "MODEL_QUOTA":
                    raise
                message = park.cause.message
            self._step.note(ModelUnavailable, message=message, fallback=fallback.name)
            model = fallback
        return self._ask(model)

    def _ask(self, model: Model) -> Outcome:
        step, whole = self._step, replace(self._request, model=with_live_client(model, self._step))
        turns = self._turns(model)
        if not self._is_paid:
            step.pay(self.charge(model))
        self._is_paid = False
        if turns is not whole.turns and trimming.size(turns) < trimming.size(whole.turns):
            step.note(ContextTrimmed, model=model.name, dropped=len(whole.turns) - len(turns))
        try:
            reply, usage = step.wait(step.models.start_call(replace(whole, turns=turns)))
        except Unavailable as unavailable:
            if unavailable.was_sent:
                self._place.lose(self.charge(model), self._agent)
            raise
        except Overflow as overflow:
            self._narrow(trimming.size(turns) * 2 // 3)
            if trimming.size(self._turns(model)) < trimming.size(turns):
                return self._ask(model)
            message = (
                f"{overflow} Nothing more can be left out: shorten the task, or use a larger model."
            )
            raise StepError(message, code="MODEL_OVERFLOW", retry=False) from None

        value: object = reply.model_dump(exclude_defaults=True)
        if reply.finish == "refusal":
            message = f"{model.name} refused ({reply.text}). Reword the prompt."
            value = StepError(message, code="MODEL_REFUSED", retry=False)
        return Outcome(value, usage, served_by=None if model is self._request.model else model.name)

    def _sleep(self, seconds: float) -> None:
        """Unlike `time.sleep`, this ends when the step is interrupted."""
        over: Future[None] = Future()
        over.set_running_or_notify_cancel()
        timer = Timer(seconds, over.set_result, [None])
        timer.daemon = True
        timer.start()
        self._step.wait(over)


def _is_worth_a_short_wait(error: BaseException) -> bool:
    return isinstance(error, Unavailable) and (error.retry_after or 0) <= LONGEST_WAIT_IN_A_WORKER


def _unavailable(state: tenacity.RetryCallState) -> Unavailable:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Unavailable)
    return error
