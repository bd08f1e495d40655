"""The route of AG-UI. One of its runs is a stretch of one of ours, up to where that halts."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from functools import partial
from typing import Any

from fastapi import APIRouter, Response
from sse_starlette import EventSourceResponse
from starlette.concurrency import run_in_threadpool

from orchestrator.client.feed import Feed
from orchestrator.client.operator import OperatorClient
from orchestrator.console.addresses import TheClient, TheTeamName
from orchestrator.console.protocols.agui.bodies import RunInput
from orchestrator.console.protocols.agui.events import Event, Window, event
from orchestrator.console.protocols.agui.interrupts import interrupt_of
from orchestrator.console.protocols.agui.threads import Stretch, Thread
from orchestrator.console.protocols.endings import failure_in
from orchestrator.console.protocols.openings import TheTenant
from orchestrator.console.protocols.progress import Halted, Progress, Words, call_key
from orchestrator.core import jsontext
from orchestrator.core.definitions.model import Usage
from orchestrator.core.errors import ConflictError, OrchestratorError
from orchestrator.core.requests import Request
from orchestrator.core.result import ENDED, Result
from orchestrator.queries import turns
from orchestrator.queries.conversations import run_ahead

router = APIRouter(prefix="/api/agui", include_in_schema=False)

_VERSION = "1.0"
_Calls = dict[str, tuple[str, int, str]]
"""Tool calls by their ids, each with its run, step and place."""


@router.post("/{team}")
def run_agent(client: TheClient, team: TheTeamName, tenant: TheTenant, body: RunInput) -> Response:
    """The input takes effect before the stream opens, so that a client may leave at once."""
    thread, exchange = Thread(client, team, tenant, body), _Exchange(client, body)
    try:
        resumed = thread.resume()
        stretch = resumed or thread.send()
        events = exchange.events(stretch, thread if resumed else None)
    except OrchestratorError as error:
        if not (body.resume or isinstance(error, ConflictError)):
            raise
        events = exchange.refusal(error)  # the protocol has these travel in the stream
    return EventSourceResponse(({"data": jsontext.portable(e)} async for e in events), sep="\n")


class _Exchange:
    def __init__(self, client: OperatorClient, body: RunInput) -> None:
        self._client, self._backend, self._window = client, client.backend, Window(body)
        self._ids = {"threadId": body.thread_id, "runId": body.run_id}
        self._started = event(
            "run_started", **self._ids, parentRunId=body.parent_run_id, protocolVersion=_VERSION
        )
        self._used: defaultdict[str, list[Usage]] = defaultdict(list)
        self._last, self._has_ended = event("run_finished", **self._ids), False

    async def refusal(self, error: OrchestratorError) -> AsyncIterator[Event]:
        yield self._started
        yield _error(error)

    async def events(self, stretch: Stretch | None, then: Thread | None) -> AsyncIterator[Event]:
        """Show a stretch. If it was resumed, a new message of the thread `then` follows it."""
        yield self._started
        try:
            while stretch is not None:
                ahead = await self._held_up_ahead_of(stretch.run_id)
                async for each in self._shown(Stretch(ahead) if ahead else stretch):
                    yield each
                if not self._has_ended:
                    break
                if not ahead:
                    thread, then, ended = then, None, stretch.run_id
                    stretch = await run_in_threadpool(thread.send, ended) if thread else None
        except OrchestratorError as error:
            for each in self._window.close():
                yield each
            self._last = _error(error)
        yield self._last

    async def _held_up_ahead_of(self, run_id: str) -> str | None:
        """Wait for the run's turn, or return the run before it that can't go on by itself.

        The client may have left that one's stream, and so know nothing of its interrupts.
        """
        while ahead := await run_in_threadpool(self._backend.read, run_id, run_ahead):
            feed = Feed(self._backend, ahead)
            async for _ in feed.follow_async():
                pass
            if feed.result and feed.result.status not in ENDED:
                return ahead
        return None

    async def _shown(self, stretch: Stretch) -> AsyncIterator[Event]:
        window, text = self._window, None
        asked = await run_in_threadpool(self._calls_of, stretch.replied)
        window.calls.update(asked)
        below = {key: call for key, call in asked.items() if call[0] != stretch.run_id}
        progress = Progress(self._backend, stretch.run_id, stretch.after, window.held)
        async for update in progress.updates():
            events = []
            if below and isinstance(update, Words) and update.key != text:
                events, text = await run_in_threadpool(self._results_of, below), update.key
            events += window.show(update)
            if isinstance(update, Halted):
                events += await run_in_threadpool(self._results_of, asked)
                *more, self._last = await run_in_threadpool(self._ending, stretch, update.result)
                self._has_ended = update.result.status in ("completed", "cancelled")
                events += more
            for each in events:
                yield each

    def _ending(self, stretch: Stretch, result: Result) -> list[Event]:
        window, interrupts = self._window, []
        events = [*window.close(), *window.whole_state(result.state)]
        for entry in self._client.get(result.run_id).ledger():
            if entry.status == "served" and not (
                stretch.since and entry.started_at <= stretch.since
            ):
                self._used[entry.model or ""].append(entry.usage)
        usage = [_usage(model, Usage.total(parts)) for model, parts in self._used.items()] or None
        finished = partial(event, "run_finished", **self._ids, usage=usage)

        if result.status == "completed":
            return [*events, finished(outcome={"type": "success"}, result=result.output)]
        if result.status == "cancelled":
            return [*events, finished(outcome={"type": "cancelled"})]
        if failure := failure_in(result):
            return [*events, event("run_error", **failure.model_dump(), usage=usage)]
        if not result.requests:
            message = f"run {result.run_id!r} waits for a signal, and goes on once that has come."
            return [*events, event("run_error", code="RUN_WAITING", message=message, usage=usage)]
        for request in result.requests:
            call_id = next(iter(self._calls_of([request])), None)
            if call_id and request.tool:
                events += window.announce(
                    call_id, request.tool, jsontext.as_text(request.arguments)
                )
            interrupts.append(interrupt_of(result.run_id, request, call_id))
        outcome = {"type": "interrupt", "interrupts": interrupts}
        return [*events, window.snapshot(), finished(outcome=outcome)]

    def _results_of(self, calls: _Calls) -> list[Event]:
        """A child's calls are not shown, but one that was asked about must not be left open."""
        events: list[Event] = []
        for call_id, (run_id, step, place) in calls.items():
            if call := self._backend.read(run_id, partial(turns.tool_call, step=step, place=place)):
                events += self._window.result(call_id, f"{call_id}/result", call.result)
        return events

    def _calls_of(self, requests: Iterable[Request]) -> _Calls:
        """The tool calls that these requests are about."""
        found = {}
        for each in (request for request in requests if request.tool):
            look = partial(turns.asked_call, run_id=each.run_id, request_id=each.id)
            if where := self._backend.query(look):
                found[call_key(each.run_id, *where)] = (each.run_id, *where)
        return found


def _error(error: OrchestratorError) -> Event:
    message = str(error)
    if error.code == "CONVERSATION_BUSY":
        message = (
            f"this thread's run {error.details['run_id']!r} is held up, so the message was not "
            "stored. Answer its interrupts with `resume`, or have it resumed or cancelled."
        )
    return event("run_error", code=error.code, message=message)


def _usage(name: str, used: Usage) -> dict[str, Any]:
    provider, _, model = name.partition(":")
    named = {"provider": provider, "model": model} if model else {"model": name} if name else {}
    counts = {"inputTokens": used.input_tokens, "outputTokens": used.output_tokens}
    return named | counts | {"totalTokens": used.input_tokens + used.output_tokens}
