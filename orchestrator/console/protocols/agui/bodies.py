"""AG-UI's `RunAgentInput`. As the protocol asks, members that we don't know are let through."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from orchestrator.console.protocols.openings import ROLES, image_at, said
from orchestrator.console.uploads import decoded
from orchestrator.core import jsontext
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError
from orchestrator.core.files import File
from orchestrator.core.messages import Message


class _Wire(BaseModel):
    model_config = ConfigDict(extra="allow", alias_generator=to_camel, populate_by_name=True)


class _Source(_Wire):
    type: str
    value: str
    mime_type: str | None = None


class _Part(_Wire):
    type: str
    text: str | None = None
    source: _Source | None = None
    metadata: Any = None

    def attachment(self, of_message: str) -> str | File:
        """Its file, or the URL of its image. Raises UsageError if it has neither."""
        if (source := self.source) and self.type in ("image", "document"):
            if source.type == "data":
                name = self.metadata.get("filename") if isinstance(self.metadata, dict) else None
                return decoded(
                    source.value, source.mime_type, name if isinstance(name, str) else ""
                )
            if source.type == "url" and self.type == "image":
                return image_at(source.value)
        raise UsageError(
            f"the message {of_message!r:.80} has a part of the type {self.type!r:.40}, which no "
            "team can read. Send text, an image by its URL or its data, or a document's data.",
            code="UNSUPPORTED",
        )


class _ToolCall(_Wire):
    id: str


class Said(_Wire):
    id: str
    role: str
    content: str | list[_Part] | dict[str, Any] | None = None
    name: str | None = None
    tool_calls: list[_ToolCall] | None = None

    @property
    def key(self) -> str:
        """What is the same whenever the client sends this message."""
        return jsontext.digest([self.id, self.model_dump(include={"content"}, exclude_none=True)])

    @property
    def is_instruction(self) -> bool:
        return ROLES.get(self.role) == "system"

    def messages(self, team: Team, *, is_last: bool = False) -> list[Message]:
        """Only the last is refused for a part that we can't read, or a thread would be stuck."""
        texts = [self.content] if isinstance(self.content, str) else []
        attached: list[str | File] = []
        for part in self.content if isinstance(self.content, list) else ():
            if part.type == "text" and part.text is not None:
                texts.append(part.text)
                continue
            try:
                attached.append(part.attachment(self.id))
            except UsageError:
                if is_last:
                    raise
                texts.append(f"[A part of the type {part.type:.40} is left out here.]")
        role = ROLES.get(self.role)
        return said(team, role, self.name, "\n".join(texts), attached) if role else []


class _Context(_Wire):
    description: str
    value: str


class ResumeEntry(_Wire):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class _Forwarded(_Wire):
    inputs: dict[str, Any] | None = None


class RunInput(_Wire):
    thread_id: str
    run_id: str
    parent_run_id: str | None = None
    messages: list[Said]
    state: dict[str, Any] | None = None
    tools: list[Any] | None = None
    context: list[_Context] | None = None
    forwarded_props: _Forwarded | None = None
    resume: list[ResumeEntry] | None = None

    def check(self) -> None:
        if self.tools:
            message = "a team can't call a front end's tools. Send none, and give the team its own."
            raise UsageError(message, code="UNSUPPORTED")
        if not (self.resume or any(each.role == "user" for each in self.messages)):
            raise UsageError("there is nothing to do. Send a user's message, or `resume`.")

    def instructions(self, team: Team) -> list[Message]:
        """The client sends these anew each time, so they hold for one run and are not history."""
        own = (each for each in self.messages if each.is_instruction)
        context = (f"{each.description}: {each.value}" for each in self.context or ())
        return [
            *(message for each in own for message in each.messages(team)),
            *(Message("system", text, role="system") for text in context),
        ]
