"""All that came to a recorded run from outside: replies, signals, controls, and time itself."""

import contextlib
import math
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from orchestrator.client.client import Client
from orchestrator.client.run import Run
from orchestrator.core.errors import ConflictError, UsageError
from orchestrator.core.events import Event, RunCancelled, RunResumed
from orchestrator.core.log import Log
from orchestrator.core.recordings import RecordedRun
from orchestrator.core.requests import RequestAnswered
from orchestrator.core.state import StateChanged
from orchestrator.core.transcript import MessageReceived, StopRequested
from orchestrator.core.waits import SignalReceived
from orchestrator.engine.run import replies
from orchestrator.teams import views
from orchestrator.testing.replays.matches import Matches


class Input(NamedTuple):
    time: float
    give: Callable[[], object]


class Outside:
    def __init__(self, client: Client, found: Matches, move_clock: Callable[[float], None]) -> None:
        self.refused: dict[str, str] = {}
        """By request, why its recorded reply no longer fits."""
        self._client, self._found, self._move_clock = client, found, move_clock
        self._lines: dict[str, deque[Event]] = {}
        self._lock = threading.RLock()

    def catch_up(self, run_id: str, time: float) -> None:
        """Give the runs what had come by a time at which one of their calls or steps ended."""
        with self._lock:
            for each in {run_id, self._found.recording.runs[0].id}:
                line = self._line(each)
                while line and line[0].time.timestamp() < time and not self._must_wait(line[0]):
                    self._give(each)
            self._move_clock(time)

    def _must_wait(self, event: Event) -> bool:
        """A tree is cancelled once it is idle, since its other runs may not have got so far yet."""
        return isinstance(event.data, RunCancelled) and len(self._found.recording.runs) > 1

    def next_input(self, *, is_idle: bool) -> Input | None:
        """The earliest that can be given now. While code is at work, only what it may wait for."""
        with self._lock:
            inputs = self._replies()
            for run_id in list(self._found.runs):
                line = self._line(run_id)
                if line and (is_idle or isinstance(line[0].data, SignalReceived)):
                    inputs.append(Input(line[0].time.timestamp(), partial(self._give, run_id)))
            return min(inputs, key=lambda each: each.time, default=None)

    def _replies(self) -> list[Input]:
        inputs = []
        for request in self._client.requests():
            run = self._client.get(request.run_id)
            if request.kind == "in_doubt":  # made again, it gets its recorded result
                inputs.append(Input(-math.inf, partial(run.resolve, request.id, retry=True)))
            elif request.run_id in self._found.runs and request.id not in self.refused:
                recorded = self._found.request(request.run_id, request.id, request)
                if recorded and recorded.answer and recorded.answer.by:
                    reply = partial(self._reply, run, request.id, recorded.answer)
                    inputs.append(Input(recorded.answered or 0, reply))
        return inputs

    def _reply(self, run: Run, request_id: str, answer: RequestAnswered) -> None:
        try:
            if answer.decision == "approve":
                run.approve(request_id, arguments=answer.arguments, by=answer.by)
            elif answer.decision == "reject":
                run.reject(request_id, answer.value, by=answer.by)
            elif answer.files:  # it came as a conversation's message
                reply = partial(replies.reply, request_id=request_id, decision="answer")
                given = partial(reply, value=answer.value, by=answer.by or "", files=answer.files)
                self._client._backend.engine.change(run.id, given)  # noqa: SLF001
            else:
                run.answer(request_id, answer.value, by=answer.by)
        except (UsageError, ConflictError) as error:
            self.refused[request_id] = str(error)

    def _line(self, run_id: str) -> deque[Event]:
        if run_id not in self._lines:
            recorded = self._found.runs[run_id].recorded
            events = self._found.recording.events_of(recorded) if recorded else []
            self._lines[run_id] = deque(e for e in events if recorded and _is_input(e, recorded))
        return self._lines[run_id]

    def _give(self, run_id: str) -> None:
        with self._lock:
            if not (line := self._line(run_id)):
                return
            event, run = line.popleft(), self._client.get(run_id)
            nested = self._path_to(run_id, event.scope)
            with contextlib.suppress(ConflictError, UsageError):  # the replay has gone another way
                match fact := event.data:
                    case SignalReceived():
                        run.signal(fact.name, fact.data)
                    case MessageReceived():
                        run.send(fact.message, to=nested)
                    case StateChanged():
                        run.update_state(fact.values)
                    case StopRequested():
                        run.stop(fact.reason, to=nested)
                    case RunResumed():
                        run.resume()
                    case RunCancelled():
                        run.cancel()

    def _path_to(self, run_id: str, scope: int) -> str | None:
        recorded = self._found.runs[run_id].recorded
        assert recorded is not None
        return (
            "/".join(views.path_of(Log(self._found.recording.events_of(recorded)), scope)) or None
        )


def _is_input(event: Event, run: RecordedRun) -> bool:
    match fact := event.data:
        case SignalReceived():
            return event.id not in run.unplayed_signals
        case MessageReceived():
            return fact.sent
        case StateChanged():
            return fact.by_operator
        case RunResumed():  # a child is resumed by its parent
            return run.parent is None
        case RunCancelled():
            return not fact.by_parent
    return isinstance(fact, StopRequested)
