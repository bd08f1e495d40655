"""The part of `Run` that waits for a run and yields its events."""

import math
from collections.abc import AsyncGenerator, Collection, Generator, Iterator
from datetime import timedelta

from orchestrator.client.backend import Backend
from orchestrator.client.execution import Execution
from orchestrator.client.feed import Feed
from orchestrator.code.resolver import Functions
from orchestrator.core.direct_calls import in_step
from orchestrator.core.errors import UsageError, WaitTimeout, unknown
from orchestrator.core.events import Event, event_types
from orchestrator.core.result import Result
from orchestrator.engine.run.placement import span
from orchestrator.store import runs


class FollowedRun:
    def __init__(
        self, backend: Backend, client: object, run_id: str, functions: Functions | None = None
    ) -> None:
        self.id = run_id
        self._backend = backend
        self._client = client
        self._execution = Execution(backend, client, run_id, functions or {})

    def wait(self, timeout: float | timedelta | None = None) -> Result:
        """Return once the run is neither pending nor running. With no broker, execute it here.

        Raises WaitTimeout after `timeout`, and the run goes on.
        """
        feed, seconds = self._executing_feed("wait()"), _seconds(timeout)
        for _ in feed.follow(seconds):
            pass
        return self._result_of(feed, seconds)

    async def wait_async(self, timeout: float | timedelta | None = None) -> Result:
        """Like `wait`, but leave the event loop free. Cancelling it leaves the run going."""
        feed, seconds = self._executing_feed("wait_async()"), _seconds(timeout)
        async for _ in feed.follow_async(seconds):
            pass
        return self._result_of(feed, seconds)

    def stream(self, *, after: int = 0) -> Generator[Event, None, None]:
        """Yield the events after the id `after`, and the text of replies, until the run halts.

        With no broker, this executes the run, as `wait` does.
        """
        return self._executing_feed("stream()", after or 0).follow()

    def stream_async(self, *, after: int = 0) -> AsyncGenerator[Event, None]:
        """Like `stream`, but leave the event loop free. Cancelling it leaves the run going."""
        return self._executing_feed("stream_async()", after or 0).follow_async()

    def events(
        self, *, after: int = 0, types: Collection[str] | str | None = None, follow: bool = False
    ) -> Iterator[Event]:
        """Yield the events after the id `after`, in order. `follow` goes on until the run halts."""
        wanted = [types] if isinstance(types, str) else types
        for name in set(wanted or ()) - set(event_types()):
            raise UsageError(unknown("event type", name, event_types()))
        events = (
            Feed(self._backend, self.id, after=after).follow()
            if follow
            else self._backend.read(
                self.id, lambda tx, row: runs.log(tx, row.id, after=after, upto=row.last_event)
            )
        )
        yield from (event for event in events if wanted is None or event.type in wanted)

    def _executing_feed(self, what: str, after: int | None = None) -> Feed:
        refuse_inside_step(what)
        with_text, execution = after is not None, self._execution
        return Feed(self._backend, self.id, after=after, with_text=with_text, execution=execution)

    def _result_of(self, feed: Feed, seconds: float) -> Result:
        if not (feed.is_over and feed.result):
            raise WaitTimeout(
                f"run {self.id!r} has not ended after {seconds:g} s. It is not cancelled: "
                "wait again to go on.",
                run_id=self.id,
            )
        return feed.result


def refuse_inside_step(what: str) -> None:
    if in_step.get():
        raise UsageError(
            f"{what} can't be called inside a step: it would hold a worker, and be repeated after "
            "a crash. Use ctx.run(team, task) or ctx.ask(agent, prompt), or submit() it.",
            code="NESTED_RUN",
        )


def _seconds(timeout: float | timedelta | None) -> float:
    return math.inf if timeout is None else span("timeout", timeout)
