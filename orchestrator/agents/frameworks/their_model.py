"""A request to a pydantic-ai agent's own model, as one of our model calls."""

import inspect
import re
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from pydantic_ai import exceptions as lib
from pydantic_ai.durable_exec import DurableOperation
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from orchestrator.agents.call_site import CallSite
from orchestrator.agents.frameworks import messages as forms
from orchestrator.agents.frameworks.session import Session
from orchestrator.agents.functions import call_unjournalled
from orchestrator.agents.model_calls import ModelCall
from orchestrator.agents.prompt_log import PromptLog
from orchestrator.core.background import in_thread
from orchestrator.core.definitions.model import Model
from orchestrator.core.errors import StepError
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
from orchestrator.models import attachments, causes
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
        call = _TheirCall(site, session.log, model, operation, params, falls_back)
        stored = call.outcome().value
        if _RESPONSE not in stored:  # one of our models answered, before an amendment
            return forms.as_response(ModelReply.model_validate(stored), site.journal.key)
        return operation.result_codec.load(stored[_RESPONSE])

    try:
        return await session.call(MODEL_CALL, respond)
    except StepError as error:
        if status := re.search(r" failed \(HTTP ([45]\d\d):", str(error)):
            raise ModelAnsweredWithError(int(status[1]), model.model_name, str(error)) from error
        raise ModelFailed(model.model_name, str(error)) from error


class _TheirCall(ModelCall):
    """It is tried once, since the agent's client makes the quick retries."""

    def __init__(
        self,
        site: CallSite,
        log: PromptLog,
        model: LibraryModel,
        operation: Operation,
        params: Any,
        falls_back: bool,
    ) -> None:
        self._members = list(_members_of(model))
        self._request = getattr(params, "request_context", params)
        most = (self._request.model_settings or {}).get("max_tokens")
        self._named = [
            Model.model_construct(name=f"{each.system}:{each.model_name}", max_tokens=most)
            for each in self._members
        ]
        super().__init__(site, site.journal, self._named[0], log)
        self._operation, self._params, self._falls_back = operation, params, falls_back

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
        try:
            result = self._result_of(model, self._start)
        except Overflow as overflow:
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

    def _start(self, model: Model) -> Future[Any]:
        # On the loop of users' coroutines, to which the agent's client belongs.
        def send() -> Any:
            return call_unjournalled(self._step, self._translated, _NO_ARGUMENTS)

        return in_thread(send, "orchestrator-model")

    async def _translated(self) -> Any:
        keys = (getattr(getattr(each, "client", None), "api_key", None) for each in self._members)
        masked = [secret_of(key) for key in keys if isinstance(key, str)]
        try:
            return await self._operation.handler(self._params)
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


def _members_of(model: LibraryModel) -> Iterator[LibraryModel]:
    """The models that may answer for this one, in the order in which they are tried."""
    if isinstance(model, WrapperModel):
        yield from _members_of(model.wrapped)
    elif isinstance(model, FallbackModel):
        yield from (member for each in model.models for member in _members_of(each))
    else:
        yield model
