"""orchestrator's everyday operations, timed one at a time."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

from benchmarks.contestants import our_teams, protocol
from benchmarks.contestants.ours import Ours
from orchestrator.core.queues import DEFAULT_QUEUE
from orchestrator.core.settings import Settings
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.step.services import Services
from orchestrator.engine.transport.broker import CeleryDispatcher, celery_app
from orchestrator_workers.node import Node
from orchestrator_workers.served_code import load_code

T = TypeVar("T")

_PAGE = 50


class KeepingDispatcher(CeleryDispatcher):
    """It looks at the broker as a worker's does, but keeps its messages for this thread."""

    def __init__(self, broker_url: str) -> None:
        super().__init__(celery_app(broker_url), [DEFAULT_QUEUE])
        self.kept: list[Wakeup] = []

    def send(self, wakeup: Wakeup) -> None:
        self.kept.append(wakeup)


def _timed(operation: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return operation(), (time.perf_counter() - started) * 1000


def main() -> None:
    # The client gets no broker, so that only the database's part of a submit is timed.
    dispatcher = KeepingDispatcher(os.environ.pop("ORCHESTRATOR_BROKER_URL"))
    settings, one_turn = Settings.load(), our_teams.brief_chat(1)
    ours = Ours(settings.database_url)
    # Never started, so that nothing sweeps or claims but what is being timed.
    node = Node(settings, load_code([one_turn]), [DEFAULT_QUEUE], 1, lambda: dispatcher, Services())

    def finish_brief_chat(length: int) -> str:
        result = ours.client.run(our_teams.brief_chat(length), "Go")
        if len(result.messages) != length + 1:
            raise ValueError(f"expected {length} turns, and got {len(result.messages) - 1}")
        return result.run_id

    def handle_messages() -> None:
        while dispatcher.kept:
            node.worker.handle(dispatcher.kept.pop(0))

    def time_each() -> dict[str, float]:
        run, submit = _timed(lambda: ours.client.submit(one_turn, "Go"))
        _, sweep = _timed(node.worker.sweeper.sweep)  # which sends the run's message
        _, claim = _timed(handle_messages)
        page, listing = _timed(lambda: ours.client.list(limit=_PAGE))
        if run.status != "completed" or len(page) != _PAGE or page[0].id != run.id:
            raise ValueError(f"the run is {run.status}, or doesn't head a full page")
        return {"submit": submit, "sweep": sweep, "claim and finish": claim, "list": listing}

    protocol.serve(ours.chats, finish_brief_chat=finish_brief_chat, time_each=time_each)


if __name__ == "__main__":
    main()
