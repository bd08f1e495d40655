"""How the engine asks for work to be done. Any message may be lost, doubled or late."""

from dataclasses import dataclass
from typing import Protocol

from orchestrator.core.queues import DEFAULT_QUEUE, DEFAULT_RANK
from orchestrator.store.upkeep import Lost


@dataclass(frozen=True)
class Wakeup:
    """Run this step; or, with no step, the run's coordinator. It carries no data."""

    run_id: str
    step: int | None
    sent_at: float
    queue: str = DEFAULT_QUEUE
    rank: int = DEFAULT_RANK


class Dispatcher(Protocol):
    def send(self, wakeup: Wakeup) -> None:
        """Never raises: a failed send is a lost message, and the sweep makes it good."""

    def may_skip(self, wakeup: Wakeup) -> bool:
        """Whether the thread that would send this may act on it itself, and overtake nothing."""

    def ring(self, run_id: str) -> None:
        """Tell processes that wait for this run that it has halted. Never raises."""

    def lost(self, now: float) -> Lost:
        """Which messages that nobody has acted on should be sent again."""


class RecordOnly:
    """With no broker, a client only writes to the database, where the next sweep finds the work."""

    def send(self, wakeup: Wakeup) -> None:
        pass

    def may_skip(self, wakeup: Wakeup) -> bool:
        return False

    def ring(self, run_id: str) -> None:
        pass

    def lost(self, now: float) -> Lost:
        return {}
