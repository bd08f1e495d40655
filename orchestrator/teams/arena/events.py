"""What an arena's steps do, and what its log holds beside messages."""

from typing import Any

from orchestrator.core.commands import Work
from orchestrator.core.events import Fact, Failure


class PlayStep(Work):
    type = "arena:step"
    shows_replies = True
    follows_amendments = True
    number: int


class ArenaStepped(Fact):
    type = "arena:stepped"
    number: int
    done: bool = False
    terminal: bool = False
    saved: dict[str, dict[str, Any]]
    """The fields of the orchestrator and of the environment, each only if they changed."""

    def describe(self) -> str:
        return str(self.number)


class ArenaEnded(Fact):
    type = "arena:ended"
    code: str
    reason: str

    def describe(self) -> str:
        return self.reason


class ArenaFailed(Fact):
    type = "arena:error"
    error: Failure
