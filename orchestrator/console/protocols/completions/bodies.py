"""A request for a chat completion. What a team can't honour is refused, and never ignored."""

from typing import Any

from pydantic import BaseModel, ConfigDict, StrictBool

from orchestrator.console.protocols.openings import ROLES, image_at, said
from orchestrator.console.uploads import decoded
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError
from orchestrator.core.files import File
from orchestrator.core.messages import Message
from orchestrator.core.values import is_same

_CHANGE_NOTHING: dict[str, list[Any]] = {
    "n": [1],
    "temperature": [1],
    "top_p": [1],
    "frequency_penalty": [0],
    "presence_penalty": [0],
    "logprobs": [False],
    "logit_bias": [{}],
    "stop": [[]],
    "tools": [[]],
    "functions": [[]],
    "tool_choice": ["none", "auto"],
    "parallel_tool_calls": [True],
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
    "service_tier": ["auto"],
    "store": [True],
    "include_obfuscation": [False],
    "detail": ["auto"],
    "tool_calls": [[]],
    "annotations": [[]],
}
"""The values, beside null, with which an option that we don't have asks for nothing."""


def refusal(param: str, message: str, code: str = "UNSUPPORTED") -> UsageError:
    return UsageError(message, code=code, param=param)


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow")

    def refuse_others(self, where: str = "") -> None:
        for name, value in (self.model_extra or {}).items():
            idle = _CHANGE_NOTHING.get(name, [])
            if value is not None and not any(is_same(value, each) for each in idle):
                raise refusal(
                    where + name,
                    f"{where}{name!s:.80} can't be honoured: a team has its own models, settings "
                    "and tools, and its run is stored. Leave it out.",
                )


class _Image(_Open):
    url: str


class _File(_Open):
    file_data: str | None = None
    filename: str | None = None


class _Part(_Open):
    type: str
    text: str | None = None
    image_url: _Image | None = None
    file: _File | None = None


class _Said(_Open):
    role: str
    content: str | list[_Part] | None = None
    name: str | None = None

    def messages(self, team: Team, where: str) -> list[Message]:
        if self.role not in ROLES:
            message = f"{where}role is {self.role!r:.40}. Give one of: {', '.join(ROLES)}."
            raise refusal(f"{where}role", message)
        self.refuse_others(where)
        texts = [self.content] if isinstance(self.content, str) else []
        attached: list[str | File] = []
        for at, part in enumerate(self.content if isinstance(self.content, list) else ()):
            inside = f"{where}content[{at}]"
            if part.type == "text" and part.text is not None:
                texts.append(part.text)
            elif part.type == "image_url" and part.image_url and self.role == "user":
                part.image_url.refuse_others(f"{inside}.image_url.")
                attached.append(image_at(part.image_url.url))
            elif part.type == "file" and part.file and part.file.file_data and self.role == "user":
                part.file.refuse_others(f"{inside}.file.")
                attached.append(decoded(part.file.file_data, name=part.file.filename))
            else:
                message = (
                    f"{inside} is not text, a user's image or a file's data, so no team reads it."
                )
                raise refusal(inside, message)
        role, text = ROLES[self.role], "\n".join(texts)
        named = f"{self.name}: {text}" if self.name and role == "user" and text else text
        return said(team, role, self.name, named, attached)


class _StreamOptions(_Open):
    include_usage: StrictBool | None = None


class Completion(_Open):
    model: str
    messages: list[_Said]
    stream: StrictBool | None = None
    stream_options: _StreamOptions | None = None
    metadata: dict[str, str] | None = None
    user: str | None = None
    safety_identifier: str | None = None
    inputs: dict[str, Any] | None = None
    """Our own addition: the run's inputs."""

    @property
    def wants_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    @property
    def labels(self) -> dict[str, str]:
        named = {"user": self.user, "safety_identifier": self.safety_identifier}
        return (self.metadata or {}) | {name: value for name, value in named.items() if value}

    def conversation(self, team: Team) -> list[Message]:
        """Check the request, and return its messages. The last is the user's text."""
        self.refuse_others()
        if self.stream_options:
            self.stream_options.refuse_others("stream_options.")
        each = [said.messages(team, f"messages[{at}].") for at, said in enumerate(self.messages)]
        if not (each and each[-1] and each[-1][-1].role == "user"):
            message = "the last message must be the user's, and not empty. It is the run's task."
            raise refusal("messages", message, "INVALID_USAGE")
        return [message for messages in each for message in messages]
