"""The stream of a run's events and streamed text, for `Client.stream` and the command line."""

import contextlib
from collections import deque
from collections.abc import Generator, Iterator
from datetime import UTC, datetime

from orchestrator.client.backend import Backend
from orchestrator.client.run import Run
from orchestrator.core.errors import WaitTimeout
from orchestrator.core.events import Event, TextStreamed
from orchestrator.core.result import Result
from orchestrator.engine.step.services import Listener

_POLL_SECONDS = 0.03


@contextlib.contextmanager
def listening(backend: Backend, run: Run, listener: Listener) -> Iterator[None]:
    """Have the models of a run that executes in this process stream their text to `listener`."""
    by_run = backend.services.listeners
    listeners = by_run.setdefault(run.id, [])
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.remove(listener)
        if not listeners:
            by_run.pop(run.id, None)


def stream(backend: Backend, owner: object, run: Run) -> Generator[Event, None, Result]:
    """Yield events until the run halts. With no broker, it executes meanwhile on other threads."""
    parts: deque[tuple[int, TextStreamed]] = deque()
    seen = 0

    def parts_up_to(position: int) -> Iterator[Event]:
        while parts and parts[0][0] <= position:
            yield Event.of(parts.popleft()[1], 0, datetime.now(UTC))

    with listening(backend, run, lambda position, part: parts.append((position, part))):
        try:
            while True:
                result = None
                with contextlib.suppress(WaitTimeout):
                    result = run.wait(_POLL_SECONDS)
                for event in run.events(after=seen):
                    yield from parts_up_to(seen)
                    seen = event.id
                    yield event
                yield from parts_up_to(seen)
                if result is not None:
                    return result
        except GeneratorExit:
            backend.leave(owner, run.id)
            raise
