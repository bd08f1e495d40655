"""What agents say."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orchestrator.core.definitions.definition import AS_DATA, Count, Definition
from orchestrator.core.errors import Problem
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import File, with_labels

USER = "user"
_IMAGE_URL = re.compile(r"https?://\S+\Z|data:image/[\w.+-]+;base64,[A-Za-z0-9+/]+={0,2}\Z")


class ReadOnly(dict[str, Any]):
    """Steps share a transcript's messages, so a change to one would be seen but never stored."""

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a message can't be changed. Keep notes in ctx.state, or in a Reply.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadOnly, (dict(self),)


Role = Literal["user", "assistant", "system", "tool"]
ContentType = Literal["text", "code", "image", "function_call", "function_result"]


def _as_refs(given: Any) -> Any:
    is_list = isinstance(given, list | tuple)
    return [each.ref if isinstance(each, File) else each for each in given] if is_list else given


class Message(Definition):
    positional = ("source", "content")

    source: str = Field(kw_only=False)
    content: str = Field(kw_only=False)
    """For an image: its URL, which may be a `data:` one."""
    role: Role = "assistant"
    """Default: `user` if that is the source."""
    content_type: ContentType = "text"
    status: Literal["complete", "truncated", "defaulted"] = "complete"
    """`truncated` was cut off by a token limit, and `defaulted` is a deadline's default."""
    handoff: str | None = None
    """Who it hands the conversation to."""
    tokens: Count = 0
    """What the turn behind it used, in and out."""
    metadata: Annotated[dict[str, Any], AS_DATA, AfterValidator(ReadOnly)] = Field(
        default_factory=ReadOnly
    )
    files: Annotated[tuple[FileRef, ...], BeforeValidator(_as_refs)] = ()
    """Its images and documents. `ctx.file` and `run.file` read one."""
    id: str = ""
    time: datetime | None = None
    """This and `id` are set when the message is stored."""

    @model_validator(mode="before")
    @classmethod
    def _role_of_a_user(cls, fields: Any) -> Any:
        from_user = isinstance(fields, dict) and fields.get("source") == USER
        return {"role": "user", **fields} if from_user else fields

    @property
    def is_call(self) -> bool:
        """A tool call or its result, which is no part of the talk."""
        return self.content_type in ("function_call", "function_result")

    @property
    def words(self) -> str:
        """The content, unless it is an image's data, in which any word may turn up."""
        return "[an image]" if self.content_type == "image" else self.content

    @property
    def quote(self) -> str:
        """Its words for use in another text, where no `status` says that they were cut off."""
        words = with_labels(self.words, self.files)
        return f"{words} [cut off by a token limit]" if self.is_truncated else words

    @property
    def is_truncated(self) -> bool:
        return self.status == "truncated"

    @property
    def only_hands_off(self) -> bool:
        """Its author handed off without a word, so the content is ours."""
        return self.handoff is not None and self.content == transfer_notice(self.handoff)

    def without(self, files: Collection[FileRef], why: str = "") -> "Message":
        """The message with only a mention of these files, and of the reason."""
        if not (gone := [ref for ref in self.files if ref in files]):
            return self
        words = self.content if self.content_type == "image" else with_labels(self.content, gone)
        said = f"{words} ({why})" if why and self.content_type != "image" else words
        kept = tuple(ref for ref in self.files if ref not in files)
        return self.model_copy(update={"content": said, "files": kept})

    def _problems(self) -> Iterator[Problem]:
        if self.content_type == "image" and not _IMAGE_URL.match(self.content):
            message = "give an image as an http(s) URL, or as data:image/png;base64,..."
            yield Problem(message, ("content",))


class Reply(Definition):
    """What a policy returns when it has more to report than text."""

    positional = ("content",)

    content: str = Field(kw_only=False)
    content_type: Literal["text", "code", "image"] = "text"
    handoff: str | None = None
    """The participant who is to speak next, or "user"."""
    input_tokens: Count = 0
    output_tokens: Count = 0
    metadata: dict[str, Any] = Field(default_factory=dict)


def files_of(messages: Iterable[Message]) -> list[FileRef]:
    return [file for message in messages for file in message.files]


def as_script(messages: Iterable[Message]) -> str:
    """Messages as one text, each under its speaker's name."""
    return "\n".join(f"{message.source}: {message.quote}" for message in messages)


def transfer_notice(name: str) -> str:
    """The content of a message whose author handed off without a word."""
    return f"Transferring to {name}."


def gap_notice(count: int) -> str:
    """What tells a model that it is shown only the end of a conversation."""
    return f"({count:,} earlier {'message is' if count == 1 else 'messages are'} left out here.)"


def message_behind(output: Any, messages: Sequence[Message]) -> Message | None:
    """The message that a conversation's output was taken from."""
    return next((message for message in reversed(messages) if message.content == output), None)
