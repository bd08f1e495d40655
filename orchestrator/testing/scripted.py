"""A model that says what a test tells it to."""

import itertools
import threading
from collections import deque
from dataclasses import dataclass, field
from typing import Any, Self

from orchestrator.core import jsontext
from orchestrator.core.definitions.model import SCRIPTED, Model, Usage
from orchestrator.core.errors import StepError, UsageError
from orchestrator.core.exchange import ModelReply, ModelRequest, ToolCall, overhead, size
from orchestrator.models import failures, stand_ins

_numbers = itertools.count(1)


@dataclass(frozen=True)
class ProviderError:
    status: int
    message: str
    retry_after: float | None


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """Return a reply that calls a tool. A list of them, with or without text, is one reply."""
    return ToolCall(id="", name=tool, arguments=jsontext.as_text(arguments))


def error(
    status: int, message: str = "scripted", *, retry_after: float | None = None
) -> ProviderError:
    """Return an HTTP error as a reply. 402 is a spent quota, and 413 a prompt that is too long."""
    return ProviderError(status, message, retry_after)


@dataclass
class Script:
    replies: deque[Any]
    requests: list[ModelRequest] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __call__(self, request: ModelRequest) -> tuple[ModelReply, Usage]:
        with self._lock:
            self.requests.append(request)
            if not self.replies:
                asked = request.turns[-1].text if request.turns else ""
                raise self._failure(
                    f"it has no reply left for request {len(self.requests)}: {asked!r:.300}"
                )
            reply = self.replies.popleft()
        try:
            reply = reply(request) if callable(reply) else reply
        except AssertionError as failed:
            raise self._failure(
                f"request {len(self.requests)} failed an assertion: {failed}"
            ) from None
        if isinstance(reply, ProviderError):
            what = f"{request.model.name} failed (HTTP {reply.status}: {reply.message})."
            raise failures.of_status(reply.status, what, reply.retry_after)
        has_calls = isinstance(reply, list | tuple) and any(isinstance(p, ToolCall) for p in reply)
        parts = reply if has_calls else [reply]
        said = ModelReply(
            text="".join(
                jsontext.as_text(part) for part in parts if not isinstance(part, ToolCall)
            ),
            tool_calls=tuple(part for part in parts if isinstance(part, ToolCall)),
        )
        sizes = size(request.turns) + overhead(request), size([said])
        return said, Usage(input_tokens=sizes[0] // 4 + 1, output_tokens=sizes[1] // 4 + 1)

    def verify(self) -> None:
        unused = [f"it was never asked for {list(self.replies)!r:.300}"] if self.replies else []
        if problems := self.problems + unused:
            raise AssertionError(f"the scripted model: {'; '.join(problems)}")

    def _failure(self, problem: str) -> StepError:
        self.problems.append(problem)
        return StepError(f"the scripted model: {problem}", code="UNEXPECTED_REQUEST", retry=False)


class ScriptedModel(Model):
    """A model that gives its replies in order: text, data, `call`, `error`, or a function.

    A function is given the request. `settings` are those of a `Model`. A token is four characters.
    """

    def __init__(self, *replies: Any, **settings: Any) -> None:
        if "name" not in settings:  # else it is a copy
            settings["name"] = f"{SCRIPTED}:{next(_numbers)}"
            stand_ins.scripts[settings["name"]] = Script(deque(replies))
        elif settings["name"] not in stand_ins.scripts:
            raise UsageError("a scripted model is given its name. Remove `name`.")
        super().__init__(**settings)

    @property
    def requests(self) -> list[ModelRequest]:
        """What it has been asked: each has `instructions`, `turns` and `tools`."""
        return script_of(self).requests

    def verify(self) -> None:
        """Raises AssertionError if a request was unexpected or a reply is unused."""
        script_of(self).verify()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if exc_info[1] is None:
            self.verify()


def script_of(model: Model) -> Script:
    script = stand_ins.scripts[model.name]
    assert isinstance(script, Script)
    return script
