"""Our turns as the provider library's messages, and its responses as our replies."""

import contextlib
import json
import mimetypes
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import groupby
from typing import Any, Literal, NamedTuple, TypeGuard

from pydantic_ai import messages as lib

from orchestrator.core.exchange import (
    ModelReply,
    ModelRequest,
    ToolCall,
    ToolResult,
    Turn,
    UserTurn,
)
from orchestrator.core.text import as_tool_name, encodable
from orchestrator.models.attachments import as_content
from orchestrator.models.reasoning import without_reasoning

_OPAQUE_FIELDS = ("id", "signature", "provider_name", "provider_details")
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_EMPTY = "(empty)"


class _History(NamedTuple):
    """Turns that have been converted. The last of them is never a reply."""

    turns: tuple[Turn, ...] = ()
    messages: Sequence[lib.ModelMessage] = ()
    call_ids: Set[str] = frozenset()

    def is_start_of(self, turns: tuple[Turn, ...]) -> bool:
        """Whether the turns add whole messages to these."""
        end = len(self.turns)
        return turns[:end] == self.turns and all(map(_is_reply, turns[end : end + 1]))


def to_messages(request: ModelRequest) -> list[lib.ModelMessage]:
    """The request as a history that strict providers accept.

    It starts and ends with a request, the roles alternate, and no text is empty. What the loop's
    last request had already is not converted again.
    """
    turns = tuple(request.turns)
    if not turns or _is_reply(turns[0]):
        turns = (UserTurn("Begin."), *turns)
    if _is_reply(turns[-1]):
        turns = (*turns, UserTurn("Continue."))

    key = request.model.name, request.instructions
    known: _History | None = request.converted.pop(key, None)
    if known is None or not known.is_start_of(turns):
        known = _History()
    messages, call_ids = list(known.messages), set(known.call_ids)
    new = _with_usable_call_ids(turns[len(known.turns) :], call_ids)
    for from_model, group in groupby(new, key=_is_reply):
        neighbours = list(group)
        if from_model:
            messages.append(_response(list(filter(_is_reply, neighbours)), request.model.name))
        else:
            system = "" if messages else request.instructions
            messages.append(_request(neighbours, system, request.contents))
    if not request.contents:  # files' bytes are not held between calls
        request.converted[key] = _History(turns, tuple(messages), call_ids)
    return messages


def _is_reply(turn: Turn) -> TypeGuard[ModelReply]:
    return isinstance(turn, ModelReply)


def to_reply(
    response: lib.ModelResponse, model: str, finish: Literal["stop", "length"]
) -> ModelReply:
    calls = [part for part in response.parts if isinstance(part, lib.ToolCallPart)]
    texts = [part for part in response.parts if isinstance(part, lib.TextPart)]
    thoughts = [part for part in response.parts if isinstance(part, lib.ThinkingPart)]
    opaque = {
        "model": model,
        "provider": response.provider_name,
        "thoughts": [{"content": part.content, **_opaque(part)} for part in thoughts],
        "text": _opaque(texts[0]) if texts else {},
        "calls": [_opaque(part) for part in calls],
    }
    reply = ModelReply(
        text="".join(part.content for part in texts),
        tool_calls=tuple(
            ToolCall(id=part.tool_call_id or "", name=part.tool_name, arguments=_arguments(part))
            for part in calls
        ),
        finish=finish,
        # Only a reply with tool calls is ever sent back as it came.
        opaque=opaque if calls else None,
    )
    return without_reasoning(reply)


def _request(turns: Sequence[Turn], system: str, contents: Mapping[str, bytes]) -> lib.ModelRequest:
    parts: list[lib.ModelRequestPart] = []
    if system.strip():
        parts.append(lib.SystemPromptPart(_sendable(system)))
    parts += [
        lib.ToolReturnPart(as_tool_name(turn.call.name), _result(turn, contents), turn.call.id)
        for turn in turns
        if isinstance(turn, ToolResult)
    ]
    if said := [turn for turn in turns if isinstance(turn, UserTurn)]:
        parts.append(lib.UserPromptPart(_joined([*_said(said, contents)])))
    return lib.ModelRequest(parts=parts)


def _result(turn: ToolResult, contents: Mapping[str, bytes]) -> str | list[lib.UserContent]:
    return _joined([turn.text, *as_content(turn.files, contents)])


def _said(turns: Sequence[UserTurn], contents: Mapping[str, bytes]) -> Iterator[lib.UserContent]:
    """Each file follows the words that it came with, under its name."""
    for turn in turns:
        yield from [turn.text] if turn.text or not turn.files else []
        yield from [_image(turn.image)] if turn.image else []
        for ref, content in zip(turn.files, as_content(turn.files, contents), strict=True):
            yield from [content] if ref.is_text else [ref.label, content]


def _joined(items: Sequence[lib.UserContent]) -> str | list[lib.UserContent]:
    """Neighbouring texts become one, and a lone text is no list, which some servers refuse."""
    joined: list[lib.UserContent] = []
    for is_text, group in groupby(items, key=lambda item: isinstance(item, str)):
        parts = list(group)
        joined += [_sendable("\n\n".join(map(str, parts)))] if is_text else parts
    return joined[0] if len(joined) == 1 and isinstance(joined[0], str) else joined


def _image(url: str) -> lib.BinaryContent | lib.ImageUrl:
    if url.startswith("data:"):
        return lib.BinaryContent.from_data_uri(url)
    return lib.ImageUrl(url, media_type=mimetypes.guess_type(url)[0] or "image/jpeg")


def _response(replies: Sequence[ModelReply], model: str) -> lib.ModelResponse:
    """Join neighbouring replies. Only the last can have tool calls, as results follow those."""
    last = replies[-1]
    opaque = last.opaque if last.opaque and last.opaque["model"] == model else {}
    parts: list[lib.ModelResponsePart] = [
        lib.ThinkingPart(**thought) for thought in opaque.get("thoughts", ())
    ]
    text = "\n\n".join(reply.text for reply in replies if reply.text.strip())
    if opaque and last.reasoning:  # some models lose their thread between tool calls without it
        text = f"{last.reasoning}\n\n{text}".rstrip()
    if text or not last.tool_calls:
        parts.append(lib.TextPart(_sendable(text), **opaque.get("text", {})))
    for index, call in enumerate(last.tool_calls):
        fields = opaque["calls"][index] if opaque else {}
        parts.append(
            lib.ToolCallPart(as_tool_name(call.name), _valid_json(call), call.id, **fields)
        )
    return lib.ModelResponse(parts=parts, provider_name=opaque.get("provider"))


def _with_usable_call_ids(turns: Sequence[Turn], seen: set[str]) -> Iterator[Turn]:
    """Give each call a unique id. Servers omit or repeat ids, and then reject such a history."""
    unanswered: list[ToolCall] = []
    for turn in turns:
        if isinstance(turn, ModelReply) and turn.tool_calls:
            for call in turn.tool_calls:
                usable = _CALL_ID.fullmatch(call.id) and call.id not in seen
                mended = call if usable else call.model_copy(update={"id": f"mended_{len(seen)}"})
                seen.add(mended.id)
                unanswered.append(mended)
            yield turn.model_copy(update={"tool_calls": tuple(unanswered)})
        elif isinstance(turn, ToolResult):
            yield ToolResult(unanswered.pop(0), turn.text, files=turn.files)
        else:
            yield turn


def _opaque(part: object) -> dict[str, Any]:
    return {name: value for name in _OPAQUE_FIELDS if (value := getattr(part, name, None))}


def _arguments(part: lib.ToolCallPart) -> str:
    text = part.args if isinstance(part.args, str) else json.dumps(part.args or {})
    if text.startswith('"{'):  # some servers encode them twice
        with contextlib.suppress(ValueError):
            return str(json.loads(text))
    return text


def _valid_json(call: ToolCall) -> str:
    """The arguments, or `{}` if they are broken: llama.cpp answers 500 to a history with those."""
    try:
        return _sendable(call.arguments) if isinstance(json.loads(call.arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"


def _sendable(text: str) -> str:
    """The text in a form that providers accept, which a blank one is not."""
    return encodable(text) if text.strip() else _EMPTY
