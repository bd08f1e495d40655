"""What is sent to a model and what comes back, the same for every provider."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from orchestrator.core.definitions.model import Model
from orchestrator.core.errors import StepError
from orchestrator.core.file_refs import FileRef

CHARACTERS_A_TOKEN = 3  # on the low side, as for code and most languages but English
LONGEST_RESULT_SHOWN = 20_000
"""The limit in characters. A longer result is stored whole, and a model sees its beginning."""


class ToolCall(BaseModel, frozen=True):
    id: str
    name: str
    arguments: str
    """The arguments as the model wrote them, which need not be valid JSON."""


class ModelReply(BaseModel, frozen=True):
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish: Literal["stop", "length", "refusal"] = "stop"
    opaque: Any = None
    """The provider's own fields, such as reasoning signatures, which must go back unchanged."""
    reasoning: str = ""
    """What was taken out of the text as reasoning, with its tags."""


@dataclass(frozen=True)
class UserTurn:
    text: str
    image: str | None = None
    pinned: bool = False
    """Whether this turn is the task, which trimming never drops."""
    is_remark: bool = False
    """Whether this turn comments on the one before it, and is kept or dropped with that one."""
    files: tuple[FileRef, ...] = ()


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str
    failed: bool = False
    is_excerpt: bool = False
    files: tuple[FileRef, ...] = ()


Turn = UserTurn | ModelReply | ToolResult


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class ModelRequest:
    model: Model
    instructions: str
    turns: Sequence[Turn]
    tools: Sequence[ToolSpec] = ()
    on_text: Callable[[str], None] | None = None
    """Gets the reply's text as it streams, and "" when the text so far must be thrown away."""
    dry_answer: Callable[[], str] | None = None
    """What `echo` says where only a certain form of answer will do."""
    cuts: tuple[int, ...] = ()
    """The lengths, in tokens, of earlier replies to this request that the token limit cut off."""
    contents: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """The bytes of the turns' files, by digest. They are loaded only as the request is sent."""
    converted: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)
    """Where `models/wire.py` keeps the turns in a provider's form. A loop's requests share one."""


def files_in(turns: Sequence[Turn]) -> list[FileRef]:
    return [file for turn in turns if not isinstance(turn, ModelReply) for file in turn.files]


def size(turns: Sequence[Turn]) -> int:
    """The length of the turns. It is in characters, since tokenizers differ."""
    calls = (call for turn in turns if isinstance(turn, ModelReply) for call in turn.tool_calls)
    written = sum(len(turn.text) for turn in turns) + sum(len(call.arguments) for call in calls)
    return written + sum(file.weight for file in files_in(turns))


def overhead(request: ModelRequest) -> int:
    """The characters that a request takes besides its turns."""
    return len(request.instructions) + sum(len(str(vars(tool))) for tool in request.tools)


class Unanswered(Exception):
    """A request got no reply that can be used."""

    def __init__(self, message: str, *, was_sent: bool = False, tokens: int = 0) -> None:
        super().__init__(message)
        self.was_sent = was_sent  # it was sent and not rejected, so it may have been billed
        self.tokens = tokens  # as far as the provider has reported them


class Unavailable(Unanswered):
    """The provider is down, slow or over its limit. The same request may work later."""

    def __init__(
        self,
        message: str,
        retry_after: float | None = None,
        *,
        was_sent: bool = False,
        tokens: int = 0,
    ) -> None:
        super().__init__(message, was_sent=was_sent, tokens=tokens)
        self.retry_after = retry_after


class Overflow(Unanswered):
    """The prompt doesn't fit the model's context."""


class Garbled(StepError):
    """The provider answered, and may have billed it, but its response can't be read."""

    code = "MODEL_FAILED"
    was_sent, tokens = True, 0
