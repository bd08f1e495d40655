"""A run's updates as AG-UI's events, with a copy of what the client holds after them."""

import re
from collections.abc import Iterator
from typing import Any

from orchestrator.console.protocols.agui.bodies import RunInput
from orchestrator.console.protocols.progress import (
    Called,
    Ended,
    StateNow,
    Update,
    Withdrawn,
    Words,
)

Event = dict[str, Any]

_ATTEMPT = re.compile(r"~\d+$")


def event(kind: str, **fields: Any) -> Event:
    """The protocol has a field with no value left out, and never null."""
    return {"type": kind.upper(), **{k: v for k, v in fields.items() if v is not None}}


class Window:
    """The client's messages and state. Nothing that it has is sent again, so nothing is doubled."""

    def __init__(self, body: RunInput) -> None:
        self._messages = {
            each.id: each.model_dump(by_alias=True, exclude_unset=True) for each in body.messages
        }
        own = [each for each in body.messages if each.role == "assistant"]
        self.held = {_ATTEMPT.sub("", m.id): m.content for m in own if isinstance(m.content, str)}
        self._ids = {_ATTEMPT.sub("", each.id): each.id for each in own}
        """The id of each text's message, which is new whenever the text begins again."""
        self.calls = {call.id for each in own for call in each.tool_calls or ()}
        self._answered = {message.get("toolCallId") for message in self._messages.values()}
        self._state = body.state or {}
        self._open: str | None = None
        self._pieces: list[str] = []

    def show(self, update: Update) -> Iterator[Event]:
        match update:
            case Words(key=key, speaker=speaker, text=text):
                message_id = self._ids.setdefault(key, key)
                if self._open != message_id:
                    yield from self._start(message_id, speaker)
                self._pieces.append(text)
                yield event("text_message_content", messageId=message_id, delta=text)
            case Ended():
                yield from self.close()
            case Withdrawn(key=key):
                yield from self.close()
                wrong = self._ids.get(key, key)
                self._ids[key] = f"{key}~{int(wrong.removeprefix(key).lstrip('~') or 1) + 1}"
                self._messages.pop(wrong, None)
                yield self.snapshot()
            case Called(key=key, result_key=result_key, call=call):
                yield from self.announce(key, call.tool, call.arguments)
                yield from self.result(key, result_key, call.result)
            case StateNow(state=state):
                yield from self._patch(state)

    def _start(self, message_id: str, speaker: str) -> Iterator[Event]:
        yield from self.close()
        new = {"id": message_id, "role": "assistant", "name": speaker, "content": ""}
        self._open, self._pieces = (
            message_id,
            [self._messages.setdefault(message_id, new)["content"]],
        )
        yield event("text_message_start", messageId=message_id, role="assistant", name=speaker)

    def close(self) -> Iterator[Event]:
        if self._open is not None:
            message_id, self._open = self._open, None
            self._messages[message_id]["content"] = "".join(self._pieces)
            yield event("text_message_end", messageId=message_id)

    def announce(self, call_id: str, tool: str, arguments: str) -> Iterator[Event]:
        if call_id in self.calls:
            return
        self.calls.add(call_id)
        call = {
            "id": call_id,
            "type": "function",
            "function": {"name": tool, "arguments": arguments},
        }
        self._messages[call_id] = {"id": call_id, "role": "assistant", "toolCalls": [call]}
        yield event(
            "tool_call_start", toolCallId=call_id, toolCallName=tool, parentMessageId=call_id
        )
        if arguments:
            yield event("tool_call_args", toolCallId=call_id, delta=arguments)
        yield event("tool_call_end", toolCallId=call_id)

    def result(self, call_id: str, message_id: str, content: str) -> Iterator[Event]:
        if call_id not in self._answered:
            self._answered.add(call_id)
            fields = {"role": "tool", "toolCallId": call_id, "content": content}
            self._messages[message_id] = {"id": message_id, **fields}
            yield event("tool_call_result", messageId=message_id, **fields)

    def snapshot(self) -> Event:
        """A client drops each of its messages that a snapshot lacks."""
        return event("messages_snapshot", messages=[dict(m) for m in self._messages.values()])

    def whole_state(self, state: dict[str, Any]) -> Iterator[Event]:
        if state or self._state:
            self._state = state
            yield event("state_snapshot", snapshot=state)

    def _patch(self, state: dict[str, Any]) -> Iterator[Event]:
        old, self._state = self._state, state
        changed = (key for key in state if key not in old or old[key] != state[key])
        patch = [{"op": "remove", "path": _pointer(key)} for key in old if key not in state]
        patch += [{"op": "add", "path": _pointer(key), "value": state[key]} for key in changed]
        if patch:
            yield event("state_delta", delta=patch)


def _pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")
