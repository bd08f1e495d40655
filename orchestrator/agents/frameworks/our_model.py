"""One of our `Model`s, in the place of a pydantic-ai agent's own."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import models as lib
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from orchestrator.agents.call_site import CallSite
from orchestrator.agents.frameworks import messages as forms
from orchestrator.agents.frameworks.session import Session
from orchestrator.agents.history import Shared
from orchestrator.agents.model_calls import call_model
from orchestrator.agents.summaries import Window
from orchestrator.core.definitions.model import Model
from orchestrator.core.errors import StepError
from orchestrator.core.exchange import Turn, files_in
from orchestrator.core.step import MODEL_CALL


class OurModel(lib.Model):
    """Its requests take the same path as those of our own loop, with keys, fallbacks and limits."""

    def __init__(self, session: Session, model: Model) -> None:
        super().__init__()
        self._session, self._model = session, model
        self._window: Window | None = None
        self._sent: Sequence[Turn] = ()

    @property
    def model_name(self) -> str:
        return self._model.model_id

    @property
    def system(self) -> str:
        return self._model.provider

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: lib.ModelRequestParameters,
    ) -> ModelResponse:
        _, parameters = self.prepare_request(None, model_request_parameters)
        if forms.has_foreign_parts(messages):
            message = (
                f"{self._session.site.agent} has a file that is a URL, empty or too large, which "
                "only its pydantic-ai agent's own model can be sent. Remove the other `model`."
            )
            raise StepError(message, code="MODEL_SETTINGS", retry=False)
        request = forms.as_request(self._model, messages, parameters)
        opening = self._session.opening
        if (rest := opening.rest_of(messages)) is not None:
            request = replace(request, turns=(*opening.turns, *forms.turns_of(rest)))
        window = self._window_for(request.turns, is_ours=rest is not None)

        def respond(site: CallSite) -> ModelResponse | None:
            site.step.keep_files(files_in(request.turns))
            called = call_model(self._session.site, site.journal, request, window)
            site.journal.commit()  # the agent's hooks and validators are a user's code
            if called is None:
                return None
            used = called.usage
            usage = RequestUsage(input_tokens=used.input_tokens, output_tokens=used.output_tokens)
            name = called.model.model_id
            return forms.as_response(called.reply, site.journal.key, usage=usage, model_name=name)

        response: ModelResponse | None = None
        while response is None:
            response = await self._session.call(MODEL_CALL, respond)
        return response

    def _window_for(self, turns: Sequence[Turn], *, is_ours: bool) -> Window:
        """A summary holds only while the agent adds to its history, and doesn't rewrite it."""
        said, earlier = [turn.text for turn in turns], [turn.text for turn in self._sent]
        if self._window is None and is_ours:
            self._window = self._session.opening.window
        elif self._window is None or said[: len(earlier)] != earlier:
            site = self._session.site
            self._window = Window(site.step, site.agent.name, (), Shared(), 0)
            self._window.log = self._session.opening.window.log
        self._sent = turns
        return self._window

    @contextlib.asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: lib.ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[lib.StreamedResponse]:
        response = await self.request(messages, model_settings, model_request_parameters)
        _, parameters = self.prepare_request(None, model_request_parameters)
        yield lib.CompletedStreamedResponse(
            response, model_request_parameters=parameters, replay_events=True
        )
