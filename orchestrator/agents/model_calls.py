"""One journalled call of a model, through trimming, fallbacks and short waits."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from threading import Timer

import tenacity

from orchestrator.agents import context_window, cuts
from orchestrator.agents.call_site import CallSite
from orchestrator.core.errors import StepError
from orchestrator.core.events import ContextTrimmed, ModelUnavailable, ReplyTruncated
from orchestrator.core.exchange import (
    CHARACTERS_A_TOKEN,
    Garbled,
    ModelReply,
    ModelRequest,
    Overflow,
    Unanswered,
    Unavailable,
    overhead,
    size,
)
from orchestrator.core.model import Model, Usage
from orchestrator.core.step import Charge, Journal, Outage, Outcome, Park, Step
from orchestrator.models.failures import refusal

LONGEST_WAIT_IN_A_WORKER = 2.0
_TRIES_IN_A_WORKER = 4
_BACKOFF = tenacity.wait_exponential(multiplier=0.2) + tenacity.wait_random(0, 0.1)


@dataclass(frozen=True)
class Called:
    reply: ModelReply
    usage: Usage
    model: Model
    """The one that was asked, or the fallback that answered for it."""
    attempt: int
    room: int | None
    """The characters that turned out to fit, if the model has refused more."""


def call_model(site: CallSite, place: Journal, request: ModelRequest, room: int | None) -> Called:
    agent, model = site.agent.name, request.model
    call = _Call(site.step, place, agent, request, room)
    # The prompt is left out of the entry: it is rebuilt, and its wording may change in a release.
    outcome = place.outcome(
        "model", model.name, None, call.make, agent=agent, charge=call.charge(model)
    )
    served = (each for each in model.fallbacks if each.name == outcome.value.get("fallback"))
    reply = ModelReply.model_validate(outcome.value)
    return Called(reply, outcome.usage, next(served, model), outcome.attempt, call.room)


def embed(site: CallSite, model: Model, text: str) -> tuple[str, list[float]]:
    """One journalled call of an embedding model: the name of the one that answered, and its
    vector, which can be compared only with others of that model."""
    step, place, agent = site.step, site.journal.next(), site.agent.name
    charge = Charge(model, len(text) // CHARACTERS_A_TOKEN)

    def ask(each: Model) -> Outcome:
        its_charge = replace(charge, model=each)
        if each is not model:  # the intent pays for the first
            step.pay(its_charge)
        with _counted_if_lost(place, its_charge, agent):
            started = step.models.start_embedding(with_live_client(each, step), text)
            vector, usage = step.wait(started)
        if each is model:
            return Outcome(vector, usage)
        return Outcome({"fallback": each.name, "vector": vector}, usage, served_by=each.name)

    def make() -> Outcome:
        try:
            return _ask_in_turn(step, model, ask)
        except Unavailable as unavailable:
            raise Outage(unavailable) from None

    value = place.outcome("model", model.name, None, make, agent=agent, charge=charge).value
    return (value["fallback"], value["vector"]) if isinstance(value, dict) else (model.name, value)


def _ask_in_turn(step: Step, model: Model, ask: Callable[[Model], Outcome]) -> Outcome:
    """The answer of the model, or else of the first of its fallbacks that is available."""
    for fallback in model.fallbacks:
        try:
            return ask(model)
        except (Unavailable, Garbled) as error:
            message = str(error)
        except Park as park:
            if park.cause is None or park.cause.code != "MODEL_QUOTA":
                raise
            message = park.cause.message
        step.note(ModelUnavailable, message=message, fallback=fallback.name)
        model = fallback
    return ask(model)


@contextlib.contextmanager
def _counted_if_lost(place: Journal, charge: Charge, agent: str) -> Iterator[None]:
    """A try that was sent and got no whole answer may have been billed."""
    try:
        yield
    except (Garbled, Unanswered) as error:
        if error.was_sent:
            place.lose(replace(charge, tokens=max(charge.tokens, error.tokens)), agent)
        raise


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
        while place.named(f"room{self._trims}").has_outcome:
            self._narrow(0)

    def charge(self, model: Model) -> Charge:
        characters = size(self._fitted(model).turns) + overhead(self._request)
        return Charge(model, characters // CHARACTERS_A_TOKEN + (model.max_tokens or 0))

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
            return retrying(_ask_in_turn, self._step, self._request.model, self._ask)
        except Unavailable as unavailable:
            raise Outage(unavailable) from None

    def _narrow(self, room: int) -> None:
        """Journalled, or a step that is parked before its next try would overflow for ever."""
        place, self._trims = self._place.named(f"room{self._trims}"), self._trims + 1
        self.room = place.outcome("recall", "room", None, lambda: Outcome(room)).value

    def _fitted(self, model: Model) -> context_window.Fitted:
        declared = context_window.declared_room(replace(self._request, model=model))
        rooms = (room for room in (self.room, declared) if room is not None)
        return context_window.fit(self._request.turns, min(rooms, default=None))

    def _ask(self, model: Model) -> Outcome:
        step, fitted = self._step, self._fitted(model)
        if not self._is_paid:
            step.pay(self.charge(model))
        self._is_paid = False
        if fitted.dropped or fitted.shortened:
            step.note(
                ContextTrimmed, model=model.name, dropped=fitted.dropped, shortened=fitted.shortened
            )
        try:
            reply, usage = self._send(model, fitted)
        except Overflow as overflow:
            self._narrow(size(fitted.turns) * 2 // 3)
            if size(self._fitted(model).turns) < size(fitted.turns):
                return self._ask(model)
            message = (
                f"{overflow} Nothing more can be left out: shorten the task, or use a larger model."
            )
            raise StepError(message, code="MODEL_OVERFLOW", retry=False) from None

        fallback = None if model is self._request.model else model.name
        if reply.finish == "refusal":
            return Outcome(
                refusal(f"{model.name} refused ({reply.text})."), usage, served_by=fallback
            )
        if reply.finish == "length":
            step.note(ReplyTruncated, model=model.name, tokens=cuts.length_of(reply, usage))
        value = reply.model_dump(exclude_defaults=True) | (
            {"fallback": fallback} if fallback else {}
        )
        return Outcome(value, usage, served_by=fallback)

    def _send(self, model: Model, fitted: context_window.Fitted) -> tuple[ModelReply, Usage]:
        step, listener = self._step, self._step.listener(self._agent)
        if listener and self._request.cuts:
            listener("")
        live = with_live_client(model, step)
        request = replace(self._request, model=live, turns=fitted.turns, on_text=listener)
        with _counted_if_lost(self._place, self.charge(model), self._agent), _taken_back(listener):
            return step.wait(step.models.start_call(request))

    def _sleep(self, seconds: float) -> None:
        """Unlike `time.sleep`, this ends when the step is interrupted."""
        over: Future[None] = Future()
        over.set_running_or_notify_cancel()
        timer = Timer(seconds, over.set_result, [None])
        timer.daemon = True
        timer.start()
        self._step.wait(over)


@contextlib.contextmanager
def _taken_back(listener: Callable[[str], None] | None) -> Iterator[None]:
    """Whoever has heard part of a reply that then broke off is told to drop it."""
    try:
        yield
    except Unanswered as unanswered:
        if listener and unanswered.was_sent:
            listener("")
        raise


def _is_worth_a_short_wait(error: BaseException) -> bool:
    return isinstance(error, Unavailable) and (error.retry_after or 0) <= LONGEST_WAIT_IN_A_WORKER


def _unavailable(state: tenacity.RetryCallState) -> Unavailable:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Unavailable)
    return error
