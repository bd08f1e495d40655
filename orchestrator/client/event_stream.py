"""The stream of a run's events and streamed text."""

import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from datetime import UTC, datetime

from orchestrator.client.backend import Backend
from orchestrator.core.errors import WaitTimeout
from orchestrator.core.events import Event, TextStreamed
from orchestrator.engine.step.services import Listener

POLL_SECONDS = 0.03


@contextlib.contextmanager
def listening(backend: Backend, run_id: str, listener: Listener) -> Iterator[None]:
    """Have the models of a run that executes in this process stream their text to `listener`."""
    by_run = backend.services.listeners
    listeners = by_run.setdefault(run_id, [])
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.remove(listener)
        if not listeners:
            by_run.pop(run_id, None)


def batches(
    backend: Backend,
    run_id: str,
    wait: Callable[[], object],
    events: Callable[..., Iterator[Event]],
    seen: int,
) -> Generator[list[Event], None, None]:
    """Yield what is new after each `wait`, until the run halts."""
    parts: deque[tuple[int, TextStreamed]] = deque()

    def parts_up_to(position: int) -> Iterator[Event]:
        while parts and parts[0][0] <= position:
            yield Event.of(parts.popleft()[1], 0, datetime.now(UTC))

    with listening(backend, run_id, lambda position, part: parts.append((position, part))):
        result = None
        while result is None:
            with contextlib.suppress(WaitTimeout):
                result = wait()
            batch: list[Event] = []
            for event in events(after=seen):
                batch += [*parts_up_to(seen), event]
                seen = event.id
            yield [*batch, *parts_up_to(seen)]
