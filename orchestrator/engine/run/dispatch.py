"""How the engine asks for work to be done. Any message may be lost, doubled or late."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from orchestrator.core.queues import DEFAULT_QUEUE, DEFAULT_RANK
from orchestrator.engine.run.depths import Depths
from orchestrator.engine.run.news import News
from orchestrator.store.upkeep import Lost, Sent


@dataclass(frozen=True)
class Wakeup:
    """A message that asks for a step to be run or, with no step, the run's coordinator."""

    run_id: str
    step: int | None
    sent_at: float
    queue: str = DEFAULT_QUEUE
    rank: int = DEFAULT_RANK
    tenant: str = ""

    @classmethod
    def of(cls, sent: Sent, at: float) -> "Wakeup":
        return cls(sent.run_id, sent.step, at, sent.queue, sent.rank, sent.tenant)

    @property
    def as_sent(self) -> Sent:
        return Sent(self.run_id, self.step, self.queue, self.rank, self.tenant)


class Dispatcher(Protocol):
    depths: Depths | None
    """How full its queues are, or None if they have room for everything."""
    is_shared: bool
    """Whether other workers take from the same queues."""

    @property
    def news(self) -> News:
        """The way to those who follow runs."""

    def send(self, wakeup: Wakeup) -> None:
        """Send a message. This never raises, since the sweep sends a lost message again."""

    def may_skip(self, wakeup: Wakeup) -> bool:
        """Whether the sender may act on this message itself, without overtaking other work."""

    def lost(self, now: float) -> Lost:
        """The times before which unanswered messages count as lost, and are sent again."""

    def drop_submits(self, tenant: str, queues: Collection[str]) -> None:
        """Remove a tenant's submits that workers are keeping for a database that was down."""


class RecordOnly:
    """The dispatcher that sends nothing. With no broker, the next sweep finds the stored work."""

    is_shared = False

    def __init__(self, news: News | None = None) -> None:
        self.news = news or News()
        self.depths: Depths | None = Depths(lambda queue: None, lambda *_: None, capacity=0)

    def drop_submits(self, tenant: str, queues: Collection[str]) -> None:
        pass

    def send(self, wakeup: Wakeup) -> None:
        pass

    def may_skip(self, wakeup: Wakeup) -> bool:
        return False

    def lost(self, now: float) -> Lost:
        return {}


def sort_by_room(depths: Depths | None, wakeups: list[Wakeup]) -> tuple[list[Wakeup], list[Wakeup]]:
    """Those that may be sent, and those that must join the backlog."""
    sent, held = list[Wakeup](), list[Wakeup]()
    for wakeup in dict.fromkeys(wakeups):
        has_room = depths is None or depths.take_room(wakeup.queue, wakeup.rank)
        (sent if has_room else held).append(wakeup)
    return sent, held
