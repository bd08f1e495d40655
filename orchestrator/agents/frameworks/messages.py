"""A pydantic-ai agent's messages as our turns, and our replies as its responses."""

from collections.abc import Iterator, Sequence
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

_REPLY = "orchestrator"
"""The key under which a response keeps the reply that it was made of, with its opaque fields."""
_FINISH: dict[str, lib.FinishReason] = {"stop": "stop", "length": "length"}


def as_request(
    model: Model, messages: Sequence[lib.ModelMessage], parameters: ModelRequestParameters
) -> ModelRequest:
    """The text of a request. See `has_more_than_text` for what this leaves out."""
    parts = [part for message in messages for part in message.parts]
    system = [part.content for part in parts if isinstance(part, lib.SystemPromptPart)]
    system += [part.content for part in parameters.instruction_parts or ()]
    tools = [
        ToolSpec(tool.name, tool.description or "", tool.parameters_json_schema)
        for tool in (*parameters.function_tools, *parameters.output_tools)
    ]
    return ModelRequest(model, "\n\n".join(system), tuple(_turns(messages)), tools)


def has_more_than_text(messages: Sequence[lib.ModelMessage]) -> bool:
    return any(
        (isinstance(part, lib.ToolReturnPart) and part.files)
        or (isinstance(part, lib.UserPromptPart) and len(_texts(part)) < len(_items(part)))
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


def _turns(messages: Sequence[lib.ModelMessage]) -> Iterator[Turn]:
    calls: Sequence[ToolCall] = ()
    for message in messages:
        if isinstance(message, lib.ModelResponse):
            reply, kept = as_reply(message), (message.metadata or {}).get(_REPLY)
            calls = reply.tool_calls
            is_unchanged = kept and len(kept.get("tool_calls", ())) == len(calls)
            yield ModelReply.model_validate(kept) if is_unchanged else reply
            continue
        results = {}
        said = []
        for part in message.parts:
            if isinstance(part, lib.ToolReturnPart):
                results[part.tool_call_id] = part.model_response_str()
            elif isinstance(part, lib.RetryPromptPart) and part.tool_name:
                results[part.tool_call_id] = part.model_response()
            elif isinstance(part, lib.RetryPromptPart):
                said.append(UserTurn(part.model_response(), is_remark=True))
            elif isinstance(part, lib.UserPromptPart):
                said.append(UserTurn("\n\n".join(_texts(part)), pinned=message is messages[0]))
        # In the order of their calls, which is how our wire pairs them.
        yield from (ToolResult(call, results[call.id]) for call in calls if call.id in results)
        yield from said


def _items(part: lib.UserPromptPart) -> list[Any]:
    items = [part.content] if isinstance(part.content, str) else part.content
    return [item for item in items if not isinstance(item, lib.CachePoint)]


def _texts(part: lib.UserPromptPart) -> list[str]:
    texts = (item.content if isinstance(item, lib.TextContent) else item for item in _items(part))
    return [text for text in texts if isinstance(text, str)]
