"""The conditions that keep nothing from one message to the next."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from orchestrator.core.code import Function, name_of
from orchestrator.core.definitions.agent import Names, name_of_member
from orchestrator.core.definitions.definition import (
    AS_LIST,
    FROZEN,
    Duration,
    PositiveCount,
    seconds,
)
from orchestrator.core.errors import Problem
from orchestrator.core.messages import Message
from orchestrator.core.signatures import call_alone, signature_problem
from orchestrator.core.text import mentions
from orchestrator.teams.chat.termination.condition import Condition, ConditionState, Moment, Stop


class MaxMessageTermination(Condition):
    """Stops at exactly this many messages, the task included."""

    tag = "max_messages"
    positional = ("max_messages",)

    max_messages: PositiveCount = Field(kw_only=False)

    def test(self, moment: Moment, memory: ConditionState) -> Stop | None:
        if moment.count < self.max_messages:
            return None
        return Stop(code="MAX_MESSAGES", reason=f"Reached {self.max_messages} messages")


class MaxRoundsTermination(Condition):
    """Stops after this many turns."""

    tag = "max_rounds"
    positional = ("max_rounds",)

    max_rounds: PositiveCount = Field(kw_only=False)

    def test(self, moment: Moment, memory: ConditionState) -> Stop | None:
        if moment.rounds < self.max_rounds:
            return None
        return Stop(code="MAX_ROUNDS", reason=f"Reached {self.max_rounds} rounds")


class TextMentionTermination(Condition):
    """Stops when the newest message holds the text, or one of the texts."""

    tag = "text_mention"
    positional = ("text",)

    text: Annotated[Sequence[str], AS_LIST, FROZEN] = Field(kw_only=False)
    ignore_case: bool = False
    whole_word: bool = False
    sources: Names = ()
    """Only these agents' messages count. Default: anyone's."""
    include_task: bool = False
    """Whether the task counts too. By default it doesn't, as it often names the stop word."""

    def test(self, moment: Moment, memory: ConditionState) -> Stop | None:
        message = moment.message if self.include_task else moment.reply
        if message is None or (self.sources and message.source not in self.sources):
            return None
        for text in self.text:
            if mentions(
                message.words, text, ignore_case=self.ignore_case, whole_word=self.whole_word
            ):
                return Stop(code="TEXT_MENTION", reason=f"{message.source} said {text!r}")
        return None

    def _problems(self) -> Iterator[Problem]:
        if not self.text or not all(t.strip() if self.whole_word else t for t in self.text):
            yield Problem("give the text to stop at. An empty one matches anything.", ("text",))


class TimeoutTermination(Condition):
    """Stops this long after the first turn, even in the middle of one.

    Time spent paused or waiting for a person does not count.
    """

    tag = "timeout"
    positional = ("timeout",)

    timeout: Duration = Field(kw_only=False)

    def test(self, moment: Moment, memory: ConditionState) -> Stop | None:
        if moment.seconds < seconds(self.timeout):
            return None
        return Stop(code="TIMEOUT", reason=f"Reached the time limit of {self.timeout:g} s")


class TokenUsageTermination(Condition):
    """Stops once turns and the choice of speakers have used this many tokens, in and out."""

    tag = "token_usage"
    positional = ("max_tokens",)

    max_tokens: PositiveCount = Field(kw_only=False)

    def test(self, moment: Moment, memory: ConditionState) -> Stop | None:
        if moment.tokens < self.max_tokens:
            return None
        return Stop(code="TOKEN_USAGE", reason=f"Used {moment.tokens} of {self.max_tokens} tokens")


class SourceMatchTermination(Condition):
    """Stops once one of these has spoken."""

    tag = "source_match"
    positional = ("sources",)

    sources: Names = Field(kw_only=False)

    def test(self, moment: Moment, memory: ConditionState) -> Stop | None:
        if moment.reply is None or moment.reply.source not in self.sources:
            return None
        return Stop(code="SOURCE_MATCH", reason=f"{moment.reply.source} has spoken")

    def _problems(self) -> Iterator[Problem]:
        if not self.sources:
            yield Problem("name whose message is to stop it.", ("sources",))


class HandoffTermination(Condition):
    """Stops at a handoff to `target`, or at any."""

    tag = "handoff"
    positional = ("target",)

    target: Annotated[str | None, BeforeValidator(name_of_member)] = Field(
        default=None, kw_only=False
    )

    def test(self, moment: Moment, memory: ConditionState) -> Stop | None:
        message = moment.reply
        if message is None or message.handoff is None or self.target not in (None, message.handoff):
            return None
        return Stop(code="HANDOFF", reason=f"{message.source} handed off to {message.handoff}")


class FunctionTermination(Condition):
    """Stops when `(messages, state) -> a reason or None` gives one."""

    tag = "function"
    positional = ("function",)

    function: Function = Field(kw_only=False)

    def stop_for(self, returned: Any) -> Stop | None:
        name = getattr(self.function, "label", None) or name_of(self.function)
        reason = returned if isinstance(returned, str) else f"{name} said to stop"
        return Stop(code="FUNCTION", reason=reason) if returned else None

    def test_alone(self, messages: Sequence[Message]) -> Stop | None:
        return self.stop_for(call_alone(self.function, list(messages), {}))

    def _problems(self) -> Iterator[Problem]:
        if problem := signature_problem(self.function, "messages", "state"):
            yield Problem(problem, ("function",))
