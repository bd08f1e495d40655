"""Chat Completions behind a gateway, which may report `stop` and give the real reason apart."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse

from orchestrator.models.endings import ending_for


class CompatibleModel(OpenAIChatModel):
    def validate_completion(self, response: ChatCompletion) -> Any:
        _correct_reasons(response.choices or ())
        return super().validate_completion(response)

    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _CompatibleStream


class _CompatibleStream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        async for chunk in super().validate_chunks():
            _correct_reasons(chunk.choices or ())
            yield chunk


def _correct_reasons(choices: Iterable[Any]) -> None:
    for choice in choices:
        upstream = str(getattr(choice, "native_finish_reason", None) or "")
        if getattr(choice, "error", None):
            choice.finish_reason = "error"
        elif ending_for(upstream) != "stop":
            choice.finish_reason = upstream
