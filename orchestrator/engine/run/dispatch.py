"""How the engine asks for work to be done. Any message may be lost, doubled or late."""

from dataclasses import dataclass
from typing import Protocol

from orchestrator.core.queues import DEFAULT_QUEUE, DEFAULT_RANK
from orchestrator.store.upkeep import Lost


@dataclass(frozen=True)
class Wakeup:
    """A message that asks for a step to be run or, with no step, the run's coordinator."""

    run_id: str
    step: int | None
    sent_at: float
    queue: str = DEFAULT_QUEUE
    rank: int = DEFAULT_RANK


class Dispatcher(Protocol):
    def send(self, wakeup: Wakeup) -> None:
        """Send a message. This never raises, since the sweep sends a lost message again."""

    def may_skip(self, wakeup: Wakeup) -> bool:
        """Whether the sender may act on this message itself, without overtaking other work."""

    def ring(self, run_id: str) -> None:
        """Tell processes that wait for this run that it has halted. Never raises."""

    def lost(self, now: float) -> Lost:
        """The times before which unanswered messages count as lost, and are sent again."""


class RecordOnly:
    """The dispatcher that sends nothing. With no broker, the next sweep finds the stored work."""

    def send(self, wakeup: Wakeup) -> None:
        pass

    def may_skip(self, wakeup: Wakeup) -> bool:
        return False

    def ring(self, run_id: str) -> None:
        pass

    def lost(self, now: float) -> Lost:
        return {}
