"""A pydantic-ai agent's messages as our turns, and our replies as its responses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as lib
from pydantic_ai.models import ModelRequestParameters

from orchestrator.core import jsontext
from orchestrator.core.definitions.model import Model
from orchestrator.core.exchange import (
    ModelReply,
    ModelRequest,
    ToolCall,
    ToolResult,
    ToolSpec,
    Turn,
    UserTurn,
)
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import MAX_BYTES, File

_REPLY = "orchestrator"
"""The key under which a response keeps the reply that it was made of, with its opaque fields."""
_FINISH: dict[str, lib.FinishReason] = {"stop": "stop", "length": "length"}


def as_request(
    model: Model, messages: Sequence[lib.ModelMessage], parameters: ModelRequestParameters
) -> ModelRequest:
    """A request in our terms. See `has_foreign_parts` for what this leaves out."""
    parts = [part for message in messages for part in message.parts]
    system = [part.content for part in parts if isinstance(part, lib.SystemPromptPart)]
    system += [part.content for part in parameters.instruction_parts or ()]
    tools = [
        ToolSpec(tool.name, tool.description or "", tool.parameters_json_schema)
        for tool in (*parameters.function_tools, *parameters.output_tools)
    ]
    return ModelRequest(model, "\n\n".join(system), tuple(turns_of(messages)), tools)


def has_foreign_parts(messages: Sequence[lib.ModelMessage]) -> bool:
    """Whether there is what a turn can't hold, such as a file that is only a URL."""
    return any(
        (isinstance(part, lib.ToolReturnPart) and len(_files(part.files)) < len(part.files))
        or (isinstance(part, lib.UserPromptPart) and len([*_said(part)]) < len(_items(part)))
        for message in messages
        for part in message.parts
    )


def as_reply(response: lib.ModelResponse) -> ModelReply:
    calls = tuple(
        ToolCall(id=call.tool_call_id, name=call.tool_name, arguments=arguments_of(call))
        for call in response.tool_calls
    )
    return ModelReply(text=response.text or "", tool_calls=calls)


def as_response(reply: ModelReply, key: str, **fields: Any) -> lib.ModelResponse:
    """`key` makes the ids of its calls unique, which some servers' are not."""
    parts: list[lib.ModelResponsePart] = [lib.TextPart(reply.text)] if reply.text else []
    parts += [
        lib.ToolCallPart(call.name, call.arguments, f"call_{key[:16]}_{number}")
        for number, call in enumerate(reply.tool_calls)
    ]
    kept = {_REPLY: reply.model_dump(exclude_defaults=True)}
    return lib.ModelResponse(parts, finish_reason=_FINISH[reply.finish], metadata=kept, **fields)


def arguments_of(call: lib.ToolCallPart) -> str:
    return call.args if isinstance(call.args, str) else jsontext.as_text(call.args or {})


def turns_of(messages: Sequence[lib.ModelMessage]) -> Iterator[Turn]:
    calls: Sequence[ToolCall] = ()
    for message in messages:
        if isinstance(message, lib.ModelResponse):
            reply, kept = as_reply(message), (message.metadata or {}).get(_REPLY)
            calls = reply.tool_calls
            is_unchanged = kept and len(kept.get("tool_calls", ())) == len(calls)
            yield ModelReply.model_validate(kept) if is_unchanged else reply
            continue
        results, files = {}, {}
        said = []
        for part in message.parts:
            if isinstance(part, lib.ToolReturnPart):
                results[part.tool_call_id] = part.model_response_str()
                files[part.tool_call_id] = _files(part.files)
            elif isinstance(part, lib.RetryPromptPart) and part.tool_name:
                results[part.tool_call_id] = part.model_response()
            elif isinstance(part, lib.RetryPromptPart):
                said.append(UserTurn(part.model_response(), is_remark=True))
            elif isinstance(part, lib.UserPromptPart):
                said += [replace(turn, pinned=message is messages[0]) for turn in _said(part)]
        # In the order of their calls, which is how our wire pairs them.
        yield from (
            ToolResult(call, results[call.id], files=files.get(call.id, ()))
            for call in calls
            if call.id in results
        )
        yield from said


def _items(part: lib.UserPromptPart) -> list[Any]:
    items = [part.content] if isinstance(part.content, str) else part.content
    return [item for item in items if not isinstance(item, lib.CachePoint)]


def _said(part: lib.UserPromptPart) -> Iterator[UserTurn]:
    """A turn for each item. All but the first stay or go with the one before."""
    for at, item in enumerate(_items(part)):
        item = item.content if isinstance(item, lib.TextContent) else item
        if isinstance(item, str):
            yield UserTurn(item, is_remark=at > 0)
        elif isinstance(item, lib.ImageUrl):
            yield UserTurn("(An image:)", image=item.url, is_remark=at > 0)
        elif files := _files([item]):
            yield UserTurn("", files=files, is_remark=at > 0)


def _files(items: Sequence[Any]) -> tuple[FileRef, ...]:
    binary = (item for item in items if isinstance(item, lib.BinaryContent))
    return tuple(
        File(item.data, item.media_type, item.identifier[:255]).ref
        for item in binary
        if 0 < len(item.data) <= MAX_BYTES
    )
