"""A request to a pydantic-ai agent's own model, as one of our model calls."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import exceptions as lib
from pydantic_ai.direct import model_request
from pydantic_ai.durable_exec import DurableOperation, ModelRequestParams
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from orchestrator.agents import context_window
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.frameworks import messages as forms
from orchestrator.agents.frameworks.opening import Opening
from orchestrator.agents.frameworks.session import Session, delegating_site
from orchestrator.agents.functions import call_unjournalled
from orchestrator.agents.model_calls import ModelCall, SummaryCall
from orchestrator.agents.summaries import Stretch
from orchestrator.core.background import in_thread
from orchestrator.core.definitions.model import Model, Usage
from orchestrator.core.errors import StepError
from orchestrator.core.events import ContextTrimmed
from orchestrator.core.exchange import (
    CHARACTERS_A_TOKEN,
    ModelReply,
    ModelRequest,
    Overflow,
    Unavailable,
    overhead,
    size,
)
from orchestrator.core.secrets import redacted, secret_of
from orchestrator.core.step import MODEL_CALL, Charge, Outcome, Park
from orchestrator.models import attachments, causes, wire
from orchestrator.models.prices import usage_of
from orchestrator.models.providers import Endpoint

_RESPONSE = "pydantic_ai"
"""The key of the library's own form of a response, beside the fields of a `ModelReply`."""
_OFFLINE = ("function", "test")
_NO_ARGUMENTS = inspect.Signature().bind()

Operation = DurableOperation[Any, Any, Any]


class ModelFailed(lib.ModelAPIError):
    """A stored failure, in the form that the agent's fallbacks and error hooks expect."""


class ModelAnsweredWithError(ModelFailed, lib.ModelHTTPError):
    pass


async def request(
    session: Session, model: LibraryModel, operation: Operation, params: Any, *, falls_back: bool
) -> Any:
    """Get the operation's result. With `falls_back`, an outage is the agent's to deal with."""

    def respond(site: CallSite) -> Any:
        call = _TheirCall(site, session.opening, model, operation, params, falls_back)
        stored = (call.summary_first() or call).outcome().value
        if "room" in stored or "summary" in stored:
            session.opening.window.take(stored, site.journal.key)
            return None
        if _RESPONSE not in stored:  # one of our models answered, before an amendment
            return forms.as_response(ModelReply.model_validate(stored), site.journal.key)
        return operation.result_codec.load(stored[_RESPONSE])

    try:
        while (result := await session.call(MODEL_CALL, respond)) is None:
            pass  # that call went to making the prompt fit
        return result
    except StepError as error:
        if status := re.search(r" failed \(HTTP ([45]\d\d):", str(error)):
            raise ModelAnsweredWithError(int(status[1]), model.model_name, str(error)) from error
        raise ModelFailed(model.model_name, str(error)) from error


class _TheirCall(ModelCall):
    """It is tried once, since the agent's client makes the quick retries."""

    def __init__(
        self,
        site: CallSite,
        opening: Opening,
        model: LibraryModel,
        operation: Operation,
        params: Any,
        falls_back: bool,
    ) -> None:
        self._theirs, self._members = model, list(_members_of(model))
        is_for_a_reply = isinstance(params, ModelRequestParams)
        rest = opening.rest_of(params.messages) if is_for_a_reply else None
        self._opening, self._may_shorten = opening, rest is not None
        if self._may_shorten and opening.window.room is not None:
            params = replace(params, messages=opening.shortened_in(params.messages))
        self._request = getattr(params, "request_context", params)
        most = (self._request.model_settings or {}).get("max_tokens")
        self._named = [
            Model.model_construct(name=f"{each.system}:{each.model_name}", max_tokens=most)
            for each in self._members
        ]
        super().__init__(site, site.journal, self._named[0], opening.window.log)
        self._operation, self._params, self._falls_back = operation, params, falls_back

    def summary_first(self) -> ModelCall | None:
        """The call for a summary, once the model has refused the conversation as too long."""
        window = self._opening.window
        if self._place.has_outcome or not self._may_shorten or window.room is None:
            return None
        whole = ModelRequest(self._model, "", self._opening.turns)
        stretch = window.next_stretch(whole, window.room)
        return _TheirSummaryCall(self._site, stretch, self) if stretch else None

    def _sent(self, model: Model) -> ModelRequest:
        asked = self._request
        return forms.as_request(model, asked.messages, asked.model_request_parameters)

    def _charge(self, model: Model) -> Charge:
        request = self._sent(model)
        characters = size(request.turns) + overhead(request)
        return Charge(model, characters // CHARACTERS_A_TOKEN + (model.max_tokens or 0))

    def _send(self, model: Model) -> Outcome:
        for named in self._named:
            if named.provider not in _OFFLINE:
                self._step.models.admit_foreign(named)
        fitted = self._opening.fitted()
        if self._may_shorten and fitted.dropped:
            self._step.note(ContextTrimmed, model=model.name, dropped=fitted.dropped, shortened=0)
        try:
            result = self._sending(partial(self._operation.handler, self._params))
        except Overflow as overflow:
            # Only the opening can give way, so it makes up for all that should go.
            room = max(size(fitted.turns) - size(self._sent(model).turns) // 3, 0)
            shown = self._opening.window.shown(self._opening.turns)
            is_shorter = size(context_window.fit(shown, room).turns) < size(fitted.turns)
            if self._may_shorten and is_shorter:
                return Outcome({"room": room})
            cure = "Shorten its task, or have the pydantic-ai agent compact its history."
            raise StepError(f"{overflow} {cure}", code="MODEL_OVERFLOW", retry=False) from None
        except Unavailable as unavailable:
            if not self._falls_back:
                raise
            raise StepError(str(unavailable), code="MODEL_UNAVAILABLE") from None
        except Park as park:
            if not (self._falls_back and park.cause and park.cause.code == "MODEL_QUOTA"):
                raise
            raise StepError(park.cause.message, code=park.cause.code) from None
        response: ModelResponse = getattr(result, "response", result)
        response.provider_url = response.provider_url and redacted(response.provider_url)
        name = response.model_name or ""
        alike = (each for each in self._named if name.startswith(each.model_id))
        served = max(alike, key=lambda each: len(each.model_id), default=model)
        value = forms.as_reply(response).model_dump(exclude_defaults=True)
        value[_RESPONSE] = self._operation.result_codec.dump(result)
        usage = usage_of(served, response.usage)
        return Outcome(value, usage, served_by=None if served is model else served.name)

    def plain_reply(self, request: ModelRequest) -> tuple[ModelReply, Usage]:
        """The model's reply to a request of ours, which has no tools."""
        messages = wire.to_messages(request)
        response = self._sending(partial(model_request, self._theirs, messages))
        finish: Any = "length" if response.finish_reason == "length" else "stop"
        reply = wire.to_reply(response, self._model.name, finish)
        return reply, usage_of(self._model, response.usage)

    def _sending(self, ask: Callable[[], Awaitable[Any]]) -> Any:
        async def translated() -> Any:
            delegating_site.set(None)  # whatever the model runs is a part of this call
            return await self._translated(ask)

        # On the loop of users' coroutines, to which the agent's client belongs.
        def send() -> Any:
            return call_unjournalled(self._step, translated, _NO_ARGUMENTS)

        return self._result_of(self._model, lambda _: in_thread(send, "orchestrator-model"))

    async def _translated(self, ask: Callable[[], Awaitable[Any]]) -> Any:
        keys = (getattr(getattr(each, "client", None), "api_key", None) for each in self._members)
        masked = [secret_of(key) for key in keys if isinstance(key, str)]
        try:
            return await ask()
        except Exception as error:
            while isinstance(error, lib.FallbackExceptionGroup):
                error = error.exceptions[-1]
            endpoint = Endpoint(self._model.provider, self._model.model_id)
            endpoint = replace(endpoint, key_cure="Give the pydantic-ai agent a valid key")
            # The cause is dropped because it may hold the key.
            ours = causes.translated(error, self._model, endpoint)
            if isinstance(ours, StepError | Unavailable):
                ours = attachments.blamed(self._sent(self._model), ours) or ours
            raise ours from None
        finally:
            masked.clear()  # each is masked for as long as it is held


class _TheirSummaryCall(SummaryCall):
    tries = 1

    def __init__(self, site: CallSite, stretch: Stretch, delayed: _TheirCall) -> None:
        super().__init__(site, site.journal, stretch)
        self._delayed = delayed

    def _reply(self, model: Model, request: ModelRequest) -> tuple[ModelReply, Usage]:
        return self._delayed.plain_reply(request)


def _members_of(model: LibraryModel) -> Iterator[LibraryModel]:
    """The models that may answer for this one, in the order in which they are tried."""
    if isinstance(model, WrapperModel):
        yield from _members_of(model.wrapped)
    elif isinstance(model, FallbackModel):
        yield from (member for each in model.models for member in _members_of(each))
    else:
        yield model
