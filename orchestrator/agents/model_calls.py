"""The one way in which a model is called, for a reply or for an embedding.

A call is journalled and paid for. It turns to the model's fallbacks when the model is unavailable,
and parks its step when they are too. A call for a reply also makes its prompt fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from threading import Timer
from typing import ClassVar, TypeVar

import tenacity

from orchestrator.agents import context_window
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.keys import with_key
from orchestrator.agents.prompt_log import PromptLog
from orchestrator.agents.summaries import Stretch, Window
from orchestrator.core.definitions.model import Model, Usage
from orchestrator.core.errors import StepError
from orchestrator.core.events import ContextTrimmed, ModelUnavailable, ReplyTruncated
from orchestrator.core.exchange import (
    CHARACTERS_A_TOKEN,
    Garbled,
    ModelReply,
    ModelRequest,
    Overflow,
    Turn,
    Unanswered,
    Unavailable,
    files_in,
    overhead,
    size,
)
from orchestrator.core.step import MODEL_CALL, Charge, Journal, Outage, Outcome, Park, Step
from orchestrator.models.failures import refusal

T = TypeVar("T")

LONGEST_WAIT_IN_A_WORKER = 2.0
_BACKOFF = tenacity.wait_exponential(multiplier=0.2) + tenacity.wait_random(0, 0.1)


@dataclass(frozen=True)
class Called:
    """A model's reply, with what the agent loop needs to know about the call."""

    reply: ModelReply
    usage: Usage
    model: Model
    """The model that was asked, or the fallback that answered for it."""
    attempt: int
    """The attempt of the step in which the call was made."""


def call_model(
    site: CallSite, place: Journal, request: ModelRequest, window: Window
) -> Called | None:
    """Get one reply, which may be left to the journal's next commit.

    It returns None if the call went to making the prompt fit. The caller then asks again.
    """
    room = _room_for(request, window)
    stretch = None if place.has_outcome else window.next_stretch(request, room)
    if stretch:
        outcome = SummaryCall(site, place, stretch).outcome()
    else:
        outcome = _ReplyCall(site, place, request, window).outcome(shares_commit=True)
    if "room" in outcome.value or "summary" in outcome.value:
        window.take(outcome.value, place.key)
        return None
    model = request.model
    served = (each for each in model.fallbacks if each.name == outcome.value.get("fallback"))
    reply = ModelReply.model_validate(outcome.value)
    return Called(reply, outcome.usage, next(served, model), outcome.attempt)


def contents_of(step: Step, turns: Sequence[Turn]) -> dict[str, bytes]:
    """The bytes of the turns' files, by digest."""
    distinct = {ref.digest: ref for ref in files_in(turns)}
    return {digest: step.file(ref).data for digest, ref in distinct.items()}


def _room_for(request: ModelRequest, window: Window) -> int | None:
    rooms = (window.room, context_window.declared_room(request))
    return min((room for room in rooms if room is not None), default=None)


def embed(site: CallSite, model: Model, text: str) -> tuple[str, list[float]]:
    """The name of the model that answered, and its vector, which compares only with its others."""
    made = site.journal.call(MODEL_CALL, lambda at: _EmbeddingCall(site, at, model, text).outcome())
    value = made.value
    return (value["fallback"], value["vector"]) if isinstance(value, dict) else (model.name, value)


def length_of(reply: ModelReply, used: Usage) -> int:
    """The reply's length in tokens. It is estimated if the server reported none."""
    return used.output_tokens or size([reply]) // CHARACTERS_A_TOKEN


class ModelCall(ABC):
    """What every call of a model does."""

    tries: ClassVar[int] = 1
    """How often the call is tried, with short waits between, before its step is parked."""

    def __init__(
        self, site: CallSite, place: Journal, model: Model, log: PromptLog | None = None
    ) -> None:
        self._log = log or PromptLog(site.step, site.agent.name)
        self._step, self._agent, self._place, self._model = site.step, site.agent.name, place, model
        self._is_paid = True  # storing the intent pays for the first try
        self._site = site
        self._keyed: dict[int, Model] = {}

    def outcome(self, *, shares_commit: bool = False) -> Outcome:
        # The key decides which rate limits apply, so it comes first. A replay needs none.
        is_stored, replay = self._place.has_outcome, self._step.replay
        is_answered = is_stored or (replay is not None and not replay.has_live_models)
        model = self._model if is_answered else self._with_key(self._model)
        name, charge = model.name, self._charge(model)
        sent = self._sent(self._model)
        outcome = self._place.outcome(
            "model",
            name,
            None if is_stored or sent is None else self._log.record(sent),
            self._make,
            agent=self._agent,
            charge=charge,
            shares_commit=shares_commit,
        )
        if sent is not None:
            self._log.note_stored(sent.turns, self._place.made_with)
        return outcome

    def _sent(self, model: Model) -> ModelRequest | None:
        """The request as this model gets it, if the call is for a reply."""
        return None

    @abstractmethod
    def _charge(self, model: Model) -> Charge:
        """An estimate of what one try with this model will use."""

    @abstractmethod
    def _send(self, model: Model) -> Outcome:
        """Make one try, which has been paid for."""

    def _with_key(self, model: Model) -> Model:
        """One key serves all the tries of a call, and stays masked while the call lasts."""
        if id(model) not in self._keyed:
            self._keyed[id(model)] = with_key(self._site, model)
        return self._keyed[id(model)]

    def _make(self) -> Outcome:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_worth_a_short_wait),
            stop=tenacity.stop_after_attempt(1 if self._step.in_outage else self.tries),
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
            return retrying(self._try_with_fallbacks)
        except Unavailable as unavailable:
            raise Outage(unavailable) from None

    def _try_with_fallbacks(self) -> Outcome:
        model = self._model
        for fallback in model.fallbacks:
            try:
                return self._try(model)
            except (Unavailable, Garbled) as error:
                message = str(error)
            except Park as park:
                if park.cause is None or park.cause.code != "MODEL_QUOTA":
                    raise
                message = park.cause.message
            self._step.note(ModelUnavailable, message=message, fallback=fallback.name)
            model = fallback
        return self._try(model)

    def _try(self, model: Model) -> Outcome:
        if not self._is_paid:
            self._step.pay(self._charge(self._with_key(model)))
        self._is_paid = False
        return self._send(model)

    def _result_of(self, model: Model, start: Callable[[Model], Future[T]]) -> T:
        """Start a request and wait for it. One that gets no whole answer may still be billed."""
        client = model.client and self._step.resolve(model.client)
        live = model.model_copy(update={"client": client}) if client else self._with_key(model)
        try:
            return self._step.wait(start(live))
        except (Garbled, Unanswered) as error:
            if error.was_sent:
                charge = self._charge(model)
                lost = replace(charge, tokens=max(charge.tokens, error.tokens))
                self._place.count_lost_try(lost, self._agent)
            raise

    def _sleep(self, seconds: float) -> None:
        """Unlike `time.sleep`, this ends when the step is interrupted."""
        over: Future[None] = Future()
        over.set_running_or_notify_cancel()
        timer = Timer(seconds, over.set_result, [None])
        timer.daemon = True
        timer.start()
        self._step.wait(over)


class _EmbeddingCall(ModelCall):
    def __init__(self, site: CallSite, place: Journal, model: Model, text: str) -> None:
        super().__init__(site, place, model)
        self._text = text

    def _charge(self, model: Model) -> Charge:
        return Charge(model, len(self._text) // CHARACTERS_A_TOKEN)

    def _send(self, model: Model) -> Outcome:
        start = self._step.models.start_embedding
        vector, usage = self._result_of(model, lambda live: start(live, self._text))
        if model is self._model:
            return Outcome(vector, usage)
        return Outcome({"fallback": model.name, "vector": vector}, usage, served_by=model.name)


class _ReplyCall(ModelCall):
    tries = 4
    _on_text: Callable[[str], None] | None = None

    def __init__(
        self, site: CallSite, place: Journal, request: ModelRequest, window: Window
    ) -> None:
        super().__init__(site, place, request.model, window.log)
        self._request, self._window, self._shown = request, window, window.shown(request.turns)

    def _make(self) -> Outcome:
        with self._step.live_reply(self._place) as self._on_text:
            return super()._make()

    def _charge(self, model: Model) -> Charge:
        characters = size(self._fitted(model).turns) + overhead(self._request)
        return Charge(model, characters // CHARACTERS_A_TOKEN + (model.max_tokens or 0))

    def _send(self, model: Model) -> Outcome:
        step, fitted = self._step, self._fitted(model)
        if fitted.dropped or fitted.shortened:
            step.note(
                ContextTrimmed, model=model.name, dropped=fitted.dropped, shortened=fitted.shortened
            )
        try:
            reply, usage = self._reply(model, fitted)
        except Overflow as overflow:
            room = size(fitted.turns) * 2 // 3
            if size(context_window.fit(self._shown, room).turns) < size(fitted.turns):
                return Outcome({"room": room})
            or_files = " or its files" if files_in(fitted.turns) else ""
            message = (
                f"{overflow} Nothing more can be left out: shorten the task{or_files}, or use a "
                "larger model."
            )
            raise StepError(message, code="MODEL_OVERFLOW", retry=False) from None

        fallback = None if model is self._model else model.name
        if reply.finish == "refusal":
            refused = refusal(f"{model.name} refused ({reply.text}).")
            return Outcome(refused, usage, served_by=fallback)
        if reply.finish == "length":
            step.note(ReplyTruncated, model=model.name, tokens=length_of(reply, usage))
        value = reply.model_dump(exclude_defaults=True)
        if fallback:
            value |= {"fallback": fallback, "sent": self._log.record(self._sent(model))}
        return Outcome(value, usage, served_by=fallback)

    def _reply(self, model: Model, fitted: context_window.FittedTurns) -> tuple[ModelReply, Usage]:
        start, listener = self._step.models.start_call, self._on_text
        contents = contents_of(self._step, fitted.turns)
        request = replace(self._request, turns=fitted.turns, on_text=listener, contents=contents)
        try:
            return self._result_of(model, lambda live: start(replace(request, model=live)))
        except Unanswered as unanswered:
            if listener and unanswered.was_sent:
                listener("")  # the reply broke off, so the text so far is taken back
            raise

    def _sent(self, model: Model) -> ModelRequest:
        return replace(self._request, model=model, turns=self._fitted(model).turns)

    def _fitted(self, model: Model) -> context_window.FittedTurns:
        room = _room_for(replace(self._request, model=model), self._window)
        return context_window.fit(self._shown, room)


class SummaryCall(ModelCall):
    """A summary that can't be had fails nothing: the prompt is trimmed instead."""

    tries = 4

    def __init__(self, site: CallSite, place: Journal, stretch: Stretch) -> None:
        super().__init__(site, place, stretch.request.model)
        self._stretch, self._request = stretch, stretch.request

    def _charge(self, model: Model) -> Charge:
        characters = size(self._request.turns) + overhead(self._request)
        return Charge(model, characters // CHARACTERS_A_TOKEN + (model.max_tokens or 0))

    def _sent(self, model: Model) -> ModelRequest:
        return self._request

    def _make(self) -> Outcome:
        try:
            return super()._make()
        except StepError:
            return Outcome(self._stretch.record(None))

    def _send(self, model: Model) -> Outcome:
        request = replace(self._request, contents=contents_of(self._step, self._request.turns))
        try:
            reply, usage = self._reply(model, request)
        except Overflow:
            return Outcome({"room": min(self._stretch.room * 2 // 3, size(self._request.turns))})
        fallback = None if model is self._model else model.name
        return Outcome(self._stretch.record(reply), usage, served_by=fallback)

    def _reply(self, model: Model, request: ModelRequest) -> tuple[ModelReply, Usage]:
        start = self._step.models.start_call
        return self._result_of(model, lambda live: start(replace(request, model=live)))


def _is_worth_a_short_wait(error: BaseException) -> bool:
    return isinstance(error, Unavailable) and (error.retry_after or 0) <= LONGEST_WAIT_IN_A_WORKER


def _unavailable(state: tenacity.RetryCallState) -> Unavailable:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Unavailable)
    return error
