"""Coping with servers that refuse to stream, ignore the request to, or give no usage in a stream.

What is learnt of a server holds for this process.
"""

import contextlib
import functools
import logging
import math
import re
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from orchestrator.core.exchange import CHARACTERS_A_TOKEN, ModelRequest, overhead, size
from orchestrator.models import failures, wire
from orchestrator.models.endings import ending_of

logger = logging.getLogger(__name__)

_SECONDS_AFTER_A_REFUSAL = 600
_EVENT_STREAM = re.compile(r"event-?stream")
_SPEAKS_OF_STREAMS = re.compile(r"\bstream", re.IGNORECASE)


@dataclass
class Habits:
    """What one model's server has been seen to do."""

    plain_until: float = -math.inf
    counts_tokens: bool | None = None
    """Whether a reply that isn't streamed has its usage. It is known once a stream had none."""
    unended: int = 0
    """How many streams in a row have had no proper end."""

    @property
    def streams(self) -> bool:
        return time.monotonic() >= self.plain_until

    def note_refusal(self) -> None:
        """It is asked again later, since the cause may have been that one request."""
        self.plain_until = time.monotonic() + _SECONDS_AFTER_A_REFUSAL

    def note_plain(self, response: ModelResponse) -> None:
        if self.plain_until == math.inf and self.counts_tokens is None:
            self.counts_tokens = response.usage.has_values()
            self.plain_until = math.inf if self.counts_tokens else -math.inf

    def note_stream(self, request: ModelRequest, response: ModelResponse, has_ended: bool) -> None:
        """If a stream has no usage, estimate that, and have later requests get the real one."""
        self.unended = 0 if has_ended else self.unended + 1
        if self.unended > 1:  # perhaps it never marks the end of a stream
            self.note_refusal()
        is_whole = has_ended and ending_of(response) != "broken"
        if not is_whole or response.usage.has_values() or self.counts_tokens is False:
            return
        said = "%s gave no usage in a stream, so this call's is an estimate, and the next is plain."
        logger.warning(said, request.model.name)
        self.plain_until, reply = math.inf, wire.to_reply(response, request.model.name, "stop")
        read = size(request.turns) + overhead(request)
        response.usage = RequestUsage(
            input_tokens=math.ceil(read / CHARACTERS_A_TOKEN),
            output_tokens=math.ceil((size([reply]) + len(reply.reasoning)) / CHARACTERS_A_TOKEN),
        )


@functools.lru_cache(maxsize=256)
def habits_of(url: str, model: str, client: object) -> Habits:
    return Habits()


def may_be_refusal(error: Exception, meaning: BaseException) -> bool:
    """Whether a request was turned down unbilled, and is worth a try without a stream."""
    if not isinstance(error, ModelHTTPError) or error.in_stream:
        return False
    if error.status_code in (403, 500):
        return bool(_SPEAKS_OF_STREAMS.search(str(error.body)))
    return error.status_code == 501 or getattr(meaning, "code", None) == failures.REJECTED


@dataclass
class WholeAnswer:
    """The HTTP response of a server that was asked for a stream, if it gave a plain reply."""

    response: Any = None


_whole: ContextVar[WholeAnswer | None] = ContextVar("whole_answer", default=None)


@contextlib.contextmanager
def keeping_a_whole_answer(client: Any) -> Iterator[WholeAnswer]:
    """Keep a plain reply, which an SDK takes for an empty stream, and give it to the next request.

    That request is then never sent. No SDK has a hook for this, so its HTTP client is wrapped.
    """
    http: Any = getattr(client, "_client", None)
    if hasattr(http, "send") and not isinstance(http.send, _Sender):
        http.send = _Sender(http.send)
    token = _whole.set(whole := WholeAnswer())
    try:
        yield whole
    finally:
        _whole.reset(token)


@dataclass
class _Sender:
    send: Any

    async def __call__(self, request: Any, **options: Any) -> Any:
        if (whole := _whole.get()) and whole.response:
            return whole.response
        response = await self.send(request, **options)
        is_a_stream = _EVENT_STREAM.search(response.headers.get("content-type", ""))
        if whole and options.get("stream") and response.is_success and not is_a_stream:
            body = await response.aread()
            if not body.lstrip().startswith((b"data:", b"event:", b":")):
                whole.response = response
        return response
