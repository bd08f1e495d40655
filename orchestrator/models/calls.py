"""One request to a provider, which gives a finished reply and its usage."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as lib
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models import ModelRequestParameters, StreamedResponse
from pydantic_ai.tools import ToolDefinition

from orchestrator.core.definitions.definition import seconds
from orchestrator.core.definitions.model import Model, Usage
from orchestrator.core.errors import StepError
from orchestrator.core.exchange import ModelReply, ModelRequest, Overflow, Unavailable, UserTurn
from orchestrator.core.text import encodable
from orchestrator.models import attachments, causes, failures, streaming, wire
from orchestrator.models.endings import ending_of, stated_reason
from orchestrator.models.options import embedding_settings, higher_limit, settings_for
from orchestrator.models.prices import usage_of
from orchestrator.models.providers import (
    Endpoint,
    connect,
    embedder_on,
    endpoint_for,
    speaks_chat_completions,
)
from orchestrator.models.reasoning import AnswerFilter

_SHORTER = (
    "Your last reply hit the token limit, and was thrown away. "
    "Give the whole reply anew, but shorter: {words} words at most."
)
_PROMPT_CUT = (
    "it read only {read} tokens of a longer prompt. "
    "For Ollama, raise OLLAMA_CONTEXT_LENGTH where the server runs"
)


async def call(request: ModelRequest) -> tuple[ModelReply, Usage]:
    """Get a reply. If earlier ones were cut off, ask with a higher limit or for a shorter one."""
    endpoint, cuts = endpoint_for(request.model), request.cuts
    async with _attempt(request.model, endpoint):
        connected = await connect(endpoint)
    if not cuts:
        return await _call(request, endpoint, connected)
    words = max(min(cuts) // (2 * len(cuts)), 1)
    shorter = replace(request, turns=(*request.turns, UserTurn(_SHORTER.format(words=words))))
    if not request.model.max_tokens and (limit := higher_limit(cuts, connected)):
        # If a higher limit brought no more, the server has one of its own.
        asked = shorter if len(cuts) > 1 and cuts[-1] <= cuts[-2] else request
        roomier = request.model.model_copy(update={"max_tokens": limit})
        try:
            return await _call(replace(asked, model=roomier), endpoint, connected)
        except (Overflow, StepError) as error:
            if not _was_rejected(error):
                raise
    return await _call(shorter, endpoint, connected)


async def embed(model: Model, text: str) -> tuple[list[float], Usage]:
    endpoint = endpoint_for(model)
    async with _attempt(model, endpoint):
        embedder = embedder_on(await connect(endpoint), endpoint)
        result = await embedder.embed(
            encodable(text), input_type="document", settings=embedding_settings(model)
        )
    return list(result.embeddings[0]), usage_of(model, result.usage)


@contextlib.asynccontextmanager
async def _attempt(model: Model, endpoint: Endpoint) -> AsyncIterator[None]:
    """Apply the model's timeout to the block, and translate the library's errors into ours."""
    try:
        # The SDKs' own timeout is for each read, so a reply that trickles would never end.
        async with asyncio.timeout(seconds(model.timeout)):
            yield
    except Exception as error:
        # The cause is dropped because it may hold the key.
        raise causes.translated(error, model, endpoint) from None


def _was_rejected(error: Overflow | StepError) -> bool:
    return not error.was_sent if isinstance(error, Overflow) else error.code == failures.REJECTED


async def _call(
    request: ModelRequest, endpoint: Endpoint, connected: LibraryModel
) -> tuple[ModelReply, Usage]:
    model = request.model
    takes_office = connected.system != "anthropic" and not speaks_chat_completions(connected)
    attachments.refuse_unusable(request, takes_office=takes_office)
    try:
        async with _attempt(model, endpoint):
            response, has_ended = await _send(request, endpoint, connected)
    except (StepError, Unavailable) as error:
        raise attachments.blamed(request, error) or error from None

    usage, ending = usage_of(model, response.usage), ending_of(response)
    tokens = usage.input_tokens + usage.output_tokens
    if ending == "broken" or (ending == "stop" and not has_ended):
        said = f"its reply broke off: {stated_reason(response) or 'it has no proper end'}"
        raise Unavailable(causes.failed(model, endpoint, said), was_sent=True, tokens=tokens)
    if ending == "stop" and usage.output_tokens == model.max_tokens and _hides_cuts(response):
        ending = "length"
    if await _has_cut_the_prompt(request, usage.input_tokens, endpoint, connected):
        said = _PROMPT_CUT.format(read=usage.input_tokens)
        raise Overflow(causes.failed(model, endpoint, said), was_sent=True, tokens=tokens)
    if ending == "refusal":
        reason = (response.provider_details or {}).get("refusal") or "no reason given"
        return ModelReply(text=str(reason), finish=ending), usage
    return wire.to_reply(response, model.name, ending), usage


async def _send(
    request: ModelRequest, endpoint: Endpoint, connected: LibraryModel
) -> tuple[ModelResponse, bool]:
    """The response, and whether it came to its end."""
    tools = [
        ToolDefinition(
            name=tool.name, description=tool.description, parameters_json_schema=tool.parameters
        )
        for tool in request.tools
    ]
    messages = wire.to_messages(request)
    options: dict[str, Any] = {
        "model_settings": settings_for(request, connected),
        "model_request_parameters": ModelRequestParameters(function_tools=tools),
    }
    habits = streaming.habits_of(endpoint.url, request.model.name, endpoint.client)

    async def plain() -> tuple[ModelResponse, bool]:
        response = await model_request(connected, messages, **options)
        habits.note_plain(response)
        # The library streams from Anthropic even where nobody listens.
        return response, connected.system != "anthropic" or bool(stated_reason(response))

    if request.on_text is None or not habits.streams:
        return await plain()
    with streaming.keeping_a_whole_answer(getattr(connected, "client", None)) as whole:
        try:
            async with model_request_stream(connected, messages, **options) as stream:
                answer = AnswerFilter(request.on_text)
                counted_early = await _relay(stream, answer.feed)
                answer.close()
        except Exception as error:
            if whole.response:
                habits.note_refusal()
                return await plain()
            if not streaming.may_be_refusal(
                error, causes.translated(error, request.model, endpoint)
            ):
                raise
            answered = await plain()
            habits.note_refusal()
            return answered
    response = stream.get()
    has_ended = _has_ended(response, connected, counted_early)
    habits.note_stream(request, response, has_ended)
    return response, has_ended


def _has_ended(response: ModelResponse, connected: LibraryModel, counted_early: bool) -> bool:
    if stated_reason(response) or response.provider_url is None:  # or it came over no wire
        return True
    if speaks_chat_completions(connected):
        # The library makes up a reason where none came. Some servers never give one, but a count
        # of tokens that only follows the last of the text marks the end just as well.
        return response.usage.output_tokens > 0 and not counted_early
    return response.finish_reason is not None


async def _relay(stream: StreamedResponse, on_text: Callable[[str], None]) -> bool:
    """Stream the text on. Return whether tokens were counted before the reply's last part."""
    counted_early = False
    async for event in stream:
        if isinstance(event, lib.PartStartEvent | lib.PartDeltaEvent):
            counted_early = stream.usage.output_tokens > 0
        match event:
            case lib.PartStartEvent(part=lib.TextPart(content=text)) if text:
                on_text(text)
            case lib.PartDeltaEvent(delta=lib.TextPartDelta(content_delta=text)) if text:
                on_text(text)
    return counted_early


def _hides_cuts(response: ModelResponse) -> bool:
    """llama.cpp's Responses API calls a reply completed even where the limit has ended it."""
    return stated_reason(response) == "completed"


async def _has_cut_the_prompt(
    request: ModelRequest, read: int, endpoint: Endpoint, connected: Any
) -> bool:
    if not speaks_chat_completions(connected):
        return False
    from orchestrator.models import ollama

    return await ollama.has_cut(request, read, endpoint, connected.client)
