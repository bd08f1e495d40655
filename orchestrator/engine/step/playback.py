"""What the engine asks of a recording, when a run is played against one. See `testing/replays/`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from orchestrator.core.conversations import History
from orchestrator.core.step import Outcome, Replay


@dataclass(frozen=True)
class PlayedOutcome(Outcome):
    """An outcome as the journal has stored it before, with the call's changes to the state."""

    record: dict[str, Any] = field(default_factory=dict)


class Playback(Replay, Protocol):
    """Each `claim` is a `Claim`, and `entry` a `CallIntent`, whose modules import this one."""

    def started_at(self, claim: Any) -> datetime: ...

    def conversation(self, claim: Any) -> tuple[str | None, History | None]: ...

    def call(
        self, claim: Any, place: str, entry: Any, live: Any
    ) -> AbstractContextManager[Callable[[], Outcome] | None]:
        """It lasts until the outcome is stored. With None, the call is really made."""

    def step_ends(self, claim: Any) -> None:
        """Hold a step's result back until the work that ended before it has done so again."""

    def claim_ended(self, claim: Any) -> None:
        """Take note that its ending is committed."""
