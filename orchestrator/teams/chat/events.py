"""What a conversation's log holds, beside its messages."""

from typing import Any, Literal

from orchestrator.core.events import Fact, Failure
from orchestrator.core.result import Reflection


class ChatStarted(Fact):
    type = "chat:started"


class RoundStarted(Fact):
    type = "round:started"
    is_routine = True
    round: int

    def describe(self) -> str:
        return str(self.round)


class RoundEnded(Fact):
    type = "round:ended"
    is_routine = True
    round: int
    speaker: str
    outcome: Literal["spoke", "failed", "withdrawn"] = "spoke"
    """A round in which nobody spoke is played again under the same number."""

    def describe(self) -> str:
        return f"{self.round}" + ("" if self.outcome == "spoke" else f", {self.outcome}")


class SpeakerProposed(Fact):
    """What a model or the user's code chose. The flow checks that it still may speak."""

    type = "speaker:proposed"
    speaker: str
    reason: str
    confidence: float
    fallback: bool = False
    tokens: int = 0
    selector: str | None = None
    """A digest that identifies the user's `Selector`, if one chose."""
    fields: dict[str, Any] | None = None
    """That selector's fields after the choice, from which the next choice starts."""

    def describe(self) -> str:
        return self.speaker


class SpeakerSelected(Fact):
    type = "speaker:selected"
    is_routine = True
    speaker: str
    round: int
    reason: str = "round robin"
    confidence: float = 1.0
    alternatives: tuple[str, ...] = ()
    fallback: bool = False

    def describe(self) -> str:
        return f"{self.speaker} ({self.reason})"


class StepOutdated(Fact):
    """An amendment came before the step began, and left it nothing to do."""

    type = "chat:outdated"


class ConditionsChecked(Fact):
    type = "termination:checked"
    reasons: dict[str, str]
    """The reasons of the functions that said to stop, by the key of their condition."""


class Ending(Fact):
    code: str
    reason: str

    def describe(self) -> str:
        return self.reason


class TerminationTriggered(Ending):
    type = "termination:triggered"


class NestedBriefed(Fact):
    type = "nested:briefed"
    name: str | None = None
    """The nested chat or the team to start, or None if no trigger fired."""
    prompt: str = ""
    seen: int = 0
    """The last event that had happened when the prompt was written."""

    def describe(self) -> str:
        return self.name or ""

    def text(self) -> str:
        return self.prompt


class ChatSummarised(Fact):
    type = "chat:summarised"
    summary: str
    reflection: Reflection | None = None

    def describe(self) -> str:
        return self.summary


class ChatEnded(Ending):
    type = "chat:ended"


class ChatFailed(Fact):
    type = "chat:error"
    error: Failure
