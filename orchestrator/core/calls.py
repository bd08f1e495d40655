"""A model call or a tool call, as users look at it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from orchestrator.core.definitions.model import Usage
from orchestrator.core.events import Failure
from orchestrator.core.jsontext import as_text

NOT_RECORDED = "not recorded"

CallStatus = Literal["done", "failed", "running", "waiting", "in_doubt", "cancelled", "lost"]


class Call(BaseModel, frozen=True):
    """One start of a call. A call that was cut off and made again has two."""

    kind: Literal["model", "tool"]
    name: str
    agent: str
    task: str | None
    step: int
    place: str
    attempt: int
    status: CallStatus
    """`waiting` has not started, and `lost` was cut off or turned away."""
    request: Any
    """A tool's arguments, or a model's `instructions`, `messages`, `tools` and `settings`."""
    response: Any = None
    """A tool's result, or a model's `text` and `tool_calls`."""
    error: Failure | None = None
    usage: Usage
    started_at: datetime
    seconds: float | None = None

    @property
    def given(self) -> list[tuple[str, str]]:
        """The request for people, as texts with their headings."""
        if self.kind == "tool" or not isinstance(self.request, dict):
            return [("arguments" if self.kind == "tool" else "prompt", as_text(self.request))]
        head = [(name, self.request[name]) for name in ("settings", "tools", "instructions")]
        said = [(each["role"], _in_words(each, "content")) for each in self.request["messages"]]
        return [*((name, as_text(part)) for name, part in head if part), *said]

    @property
    def gave(self) -> str:
        """The response or the error for people."""
        if self.error or self.status != "done":
            return str(self.error or "")
        is_reply = (
            self.kind == "model" and isinstance(self.response, dict) and "text" in self.response
        )
        if is_reply:
            return self.response.get("summary") or _in_words(self.response, "text")
        return as_text(self.response)


def _in_words(message: dict[str, Any], key: str) -> str:
    calls = (f"{call['name']} {call['arguments']}" for call in message.get("tool_calls", ()))
    return "\n".join(filter(None, (message[key], *calls, *message.get("files", ()))))
